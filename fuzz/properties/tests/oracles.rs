//! The engines held to one another on seeded random programs. `WARPSIFT_CASES` runs more.

use warpsift_properties::{
    Passed, fast_pass_agrees, other_contents_agree, placement_agrees, reduction_agrees,
    routes_agree, seeded_bytes,
};

fn passes(count: u64, property: fn(&[u8]) -> Result<Passed, String>) -> Vec<Passed> {
    let count = std::env::var("WARPSIFT_CASES").map_or(count, |count| count.parse().unwrap());
    let (mut passed, mut failures) = (Vec::new(), Vec::new());
    for seed in 0..count {
        match property(&seeded_bytes(seed)) {
            Ok(pass) => passed.push(pass),
            Err(problem) => failures.push(format!("seed {seed}: {problem}")),
        }
    }
    failures.sort_by_key(String::len);
    assert!(
        failures.is_empty(),
        "{} failed; the shortest:\n{}",
        failures.len(),
        failures[..failures.len().min(4)].join("\n")
    );
    passed
}

/// A property says little unless many programs fall on each side of it.
fn assert_varied(passed: &[Passed], percent: usize) {
    let share =
        |wanted: fn(&&Passed) -> bool| passed.iter().filter(wanted).count() * 100 / passed.len();
    let shares = [share(|pass| pass.took_shortcut), share(|pass| !pass.is_clean)];
    assert!(
        shares.iter().all(|&share| share >= percent),
        "shortcuts and findings, in percent: {shares:?}"
    );
}

#[test]
fn the_fast_pass_never_passes_what_the_precise_pass_flags() {
    assert_varied(&passes(3000, fast_pass_agrees), 5);
}

#[test]
fn the_fast_pass_changes_no_verdict_or_value_of_programs_that_synchronise() {
    assert_varied(&passes(300, routes_agree), 25);
}

#[test]
fn a_verdict_for_any_contents_holds_for_others() {
    assert_varied(&passes(1000, other_contents_agree), 5);
}

#[test]
fn the_reduced_search_and_a_single_run_agree_with_brute_force() {
    assert_varied(&passes(600, reduction_agrees), 5);
}

#[test]
fn both_passes_and_the_analysis_agree_on_which_placements_race() {
    for seed in 0..500 {
        placement_agrees(&seeded_bytes(seed)).unwrap_or_else(|problem| panic!("{problem}"));
    }
}
