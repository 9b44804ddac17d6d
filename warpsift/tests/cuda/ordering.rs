//! Bugs in kernels and between them, each beside its repair.

use crate::{Run, SHARED, build, calls, findings, folder, or_skip, warpsift};

#[test]
fn the_planted_bugs_are_found_at_their_lines() {
    let options = [SHARED[0], SHARED[1], "-arch=compute_80"];
    let bugs = or_skip!(build("examples/cuda/bugs.cu", "bugs", &options));
    for bug in ["scratch", "fence", "stream"] {
        bugs.finds(bug, "race", &[bug]);
    }
    bugs.finds("free", "out-of-bounds", &["free"]);
}

#[test]
fn waiting_for_one_stream_does_not_order_another() {
    or_skip!(calls()).finds("wrong-wait", "race", &["fill", "add"]);
}

#[test]
fn a_copy_races_with_a_kernel_in_another_stream() {
    or_skip!(calls()).finds("early-copy", "race", &["fill"]);
}

#[test]
fn a_non_blocking_stream_does_not_follow_a_memset() {
    or_skip!(calls()).finds("non-blocking", "race", &["fill"]);
}

#[test]
fn each_thread_has_a_default_stream_of_its_own() {
    or_skip!(calls()).finds("threads", "race", &["fill", "add"]);
}

#[test]
fn a_dependent_launch_overlaps_the_one_before() {
    or_skip!(calls()).finds("dependent", "race", &["dependent", "trigger"]);
}

#[test]
fn memory_freed_in_a_stream_is_gone_for_what_follows() {
    or_skip!(calls()).finds("free-in-stream", "out-of-bounds", &["fill"]);
}

#[test]
fn a_saved_launch_gives_the_same_finding_to_check() {
    let calls = or_skip!(calls());
    let cases: [(&str, &[&str]); 3] =
        [("repeat", &["collide"]), ("wrong-wait", &["fill", "add"]), ("non-blocking", &["fill"])];
    for (case, marks) in cases {
        let folder = folder();
        Run::of(calls.command(&format!("--save-launch saved -- {case}")).current_dir(&folder));
        let line = ["check", "saved/launch-1/launch.toml", "--format", "json"];
        let check = Run::of(warpsift().args(line).current_dir(&folder));
        let expected = [("race".to_owned(), calls.lines(marks))];
        assert_eq!(findings(&check.stdout, &calls.source), expected, "{check:?}");
    }
}
