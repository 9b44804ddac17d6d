//! No finding depends on whether the fast pass has proved the launches around it.

use warpsift_sim::{Options, Search};

use crate::case_of;

/// The characters of a replay token that come before its schedule.
const TOKEN_PREFIX: usize = 10;

#[test]
fn the_cost_of_an_earlier_launch_does_not_pick_the_schedule_that_is_shown() {
    let schedule = |fill: &str, sieve| {
        let mut case = case_of(&format!(
            "global x: u32[256]
            global out: u32[32]
            {fill}
            kernel k grid 4 block 32 {{ out[tid] = x[tid] + u32(cta) }}"
        ));
        let options = Options { sieve, search: Search::Schedules(4), ..Options::default() };
        case.check(&options).result.unwrap().findings[0].replay.split_off(TOKEN_PREFIX)
    };
    let (alone, fill) =
        (schedule("", true), "kernel fill grid 8 block 32 { x[32 * cta + tid] = 0 }");
    assert_eq!(schedule(fill, true), alone);
    assert_eq!(schedule(fill, false), alone);
}
