//! When a verdict may say "all schedules".

use serde_json::Value;

use crate::folder::Folder;

fn check(scenario: &str, flags: &str) -> (i32, Value) {
    let folder = Folder::new();
    folder.write("case.sift", scenario);
    folder.json(format!("check case.sift {flags}").trim_end())
}

/// Both CTAs can read 1, unless their accesses keep their order.
fn exchange(read: &str, write: &str) -> String {
    format!(
        "global flags: i32[2]
        global won: i32
        kernel exchange grid 2 block 1 {{
            let seen = atomic_xchg(flags[cta], 0, {read})
            store(flags[1 - cta], 1, {write})
            if seen == 1 {{ assert atomic_add(won, 1) == 0 }}
        }}"
    )
}

#[test]
fn load_buffering_is_run_or_else_the_verdict_is_a_sample() {
    let verdict = |read, write| {
        let (status, report) = check(&exchange(read, write), "--exhaustive");
        (status, report["coverage"].as_str().unwrap().to_owned())
    };
    assert_eq!(verdict("relaxed", "relaxed").0, 1);
    assert_eq!(verdict("acquire", "release"), (0, "all".into()));
    // The model allows the cycle with either half alone, and the machine does not run it.
    assert_eq!(verdict("acquire", "relaxed"), (0, "sampled".into()));
    assert_eq!(verdict("relaxed", "release"), (0, "sampled".into()));
}

fn exhaustive_coverage(scenario: &str) -> Value {
    let (status, report) = check(scenario, "--exhaustive");
    assert_eq!(status, 0, "{report}");
    report["coverage"].clone()
}

#[test]
fn a_write_of_another_lane_may_overtake_a_read_unless_their_meeting_orders_memory() {
    let coverage = |meeting: &str| {
        exhaustive_coverage(&format!(
            "global x: u32
            kernel add block 3 {{
                let first: u32 = 0
                if tid == 0 {{ first = atomic_add(x, 1) }}
                {meeting}
                if tid == 2 {{ atomic_add(x, 1) }}
                assert first == 0
            }}"
        ))
    };
    assert_eq!(coverage("barrier cta"), "all");
    assert_eq!(coverage("barrier cta relaxed"), "sampled");
    assert_eq!(coverage("let votes = ballot(true, mask=7)"), "sampled");
    let in_turn = "if tid < 2 { let low = ballot(true, mask=3) }
        if tid > 0 { let high = ballot(true, mask=6) }";
    assert_eq!(coverage(in_turn), "sampled");
}

#[test]
fn so_may_a_write_of_a_dependent_launch_that_does_not_wait() {
    let coverage = |wait: &str| {
        exhaustive_coverage(&format!(
            "global x: u32
            kernel first {{ let seen = atomic_add(x, 1); launch_dependents(); assert seen == 0 }}
            kernel second {{ {wait} atomic_add(x, 1) }}
            launch first() block 1
            launch second() block 1 dependent"
        ))
    };
    assert_eq!(coverage("dependency_wait();"), "all");
    assert_eq!(coverage(""), "sampled");
}

#[test]
fn a_finding_by_load_buffering_replays() {
    let folder = Folder::new();
    folder.write("case.sift", exchange("relaxed", "relaxed"));
    for search in ["--seed 0", "--exhaustive"] {
        let (_, report) = folder.json(&format!("check case.sift {search}"));
        let token = report["findings"][0]["replay"].as_str().unwrap();
        let run = folder.run(&format!("replay case.sift {token}"));
        assert!(run.stdout.contains("error[assertion]"), "{search}: {run:?}");
    }
}

#[test]
fn an_exhaustive_search_finds_any_lane_that_runs_ahead() {
    let rounds = |leader: u32, gathering: &str| {
        format!(
            "kernel rounds block 32 {{
                shared started: mbarrier
                mbarrier_init(started, 1) when tid == 0
                barrier cta
                for round in 0..2 {{
                    arrive(started) when lane == {leader}
                    spin until try_wait(started, round & 1)
                    {gathering}
                }}
            }}"
        )
    };
    for leader in [0, 13, 31] {
        let (status, report) = check(&rounds(leader, ""), "--exhaustive");
        assert_eq!((status, &report["findings"][0]["kind"]), (1, &"deadlock".into()), "{leader}");
        let (status, report) = check(&rounds(leader, "barrier warp"), "--exhaustive");
        assert_eq!((status, &report["coverage"]), (0, &"all".into()), "{leader}");
    }
}

#[test]
fn no_search_tries_every_multiprocessor() {
    let scenario = "global out: u32[4]\nkernel place grid 4 block 1 { out[cta] = sm }";
    for flags in ["", "--no-sieve", "--exhaustive"] {
        let (status, report) = check(scenario, flags);
        assert_eq!((status, &report["coverage"]), (0, &"sampled".into()), "{flags}");
    }
}
