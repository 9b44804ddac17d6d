//! What the runtime's calls compute and return, and the flags that choose launches.

use crate::{calls, or_skip};

#[test]
fn managed_pinned_and_named_memory_hold_what_a_gpu_leaves() {
    let run = or_skip!(calls()).run("-- memory");
    let expected = "managed 164\npinned 7\nsymbols 15 20\nrows 0 58\ncallback 64\ndevice 9\n";
    assert_eq!((run.status, run.stdout), (0, format!("{expected}cudaSuccess\n")));
}

#[test]
fn a_refused_call_returns_its_code_and_says_why() {
    let run = or_skip!(calls()).run("-- errors");
    let expected = [
        "cudaErrorInvalidValue",
        "cudaSuccess",
        "cudaErrorInvalidValue",
        "cudaSuccess",
        "cudaErrorMemoryAllocation",
        "cudaErrorInvalidDevice",
    ];
    assert_eq!(Vec::from_iter(run.stdout.lines()), expected);
    assert!(run.stderr.contains("so the kernel does not run"), "{run:?}");
}

#[test]
fn a_refused_copy_and_a_refused_launch_that_goes_unheard_are_findings() {
    for case in ["wrong-way", "unfetched", "retry"] {
        or_skip!(calls()).finds(case, "invalid-operation", &[]);
    }
}

#[test]
fn a_note_is_shown_once_however_often_it_is_hit() {
    let run = or_skip!(calls()).run("-- equal");
    assert_eq!((run.status, run.stderr.matches("note[equal-stores]").count()), (0, 1), "{run:?}");
}

#[test]
fn unwritten_bytes_get_a_note_when_they_reach_the_host() {
    let calls = or_skip!(calls());
    for case in ["unwritten", "unwritten-overlapping"] {
        let run = calls.run(&format!("-- {case}"));
        assert_eq!((run.status, run.stderr.matches("note[").count()), (0, 1), "{run:?}");
        assert!(run.stderr.contains("takes 128 unwritten bytes of `device_3`"), "{run:?}");
        assert_eq!(calls.run(&format!("--deny unwritten-output -- {case}")).status, 1);
        assert_eq!(calls.run(&format!("--strict -- {case} fixed")).status, 0);
    }
}

#[test]
fn recursion_has_the_stack_that_the_program_sets() {
    or_skip!(calls()).finds("deep", "assertion", &["descend"]);
}

#[test]
fn a_bad_pointer_in_a_call_is_a_finding() {
    let calls = or_skip!(calls());
    calls.finds("long-copy", "out-of-bounds", &[]);
    calls.finds("double-free", "out-of-bounds", &[]);
}

#[test]
fn properties_and_occupancy_come_from_the_target() {
    let calls = or_skip!(calls());
    assert_eq!(calls.run("-- properties").stdout, "9.0 132 232448 1 5\n");
    let smaller = "--set limits.multiprocessors=7 --set limits.ctas_per_multiprocessor=2";
    assert_eq!(calls.run(&format!("{smaller} -- properties")).stdout, "9.0 7 232448 1 2\n");
    let older = calls.run("--target sm_80 -- properties");
    assert!(older.status == 2 && older.stderr.contains("--target sm_90"), "{older:?}");
}

#[test]
fn a_tensor_map_is_held_to_the_driver_s_rules() {
    let calls = or_skip!(calls());
    assert_eq!(calls.run("-- tensor-map").stdout, "1\n");
    assert_eq!(calls.run("-- tensor-map fixed").stdout, "0\n");
}

#[test]
fn a_call_that_is_not_modelled_stops_the_run_and_names_itself() {
    let run = or_skip!(calls()).run("-- texture");
    assert_eq!((run.status, &*run.stdout), (2, ""));
    assert!(run.stderr.contains("`cudaDestroyTextureObject`, which is not modelled"), "{run:?}");
}

#[test]
fn a_host_that_polls_pinned_memory_sees_the_kernel_s_write() {
    assert_eq!(or_skip!(calls()).run("-- poll").status, 0);
}

#[test]
fn ten_thousand_launches_are_all_checked() {
    let run = or_skip!(calls()).run("-- many");
    assert_eq!(run.stdout, format!("{}\n", 0x0101_0101_i32.wrapping_mul(10_000)));
    assert!(run.stderr.contains("10000 launches: 10000 clean under all schedules"), "{run:?}");
}

#[test]
fn a_finding_is_shown_once_however_often_it_is_hit() {
    let run = or_skip!(calls()).run("-- repeat");
    assert_eq!((run.status, run.stderr.matches("error[race]").count()), (1, 1));
    assert!(run.stderr.contains("3 with 1 distinct finding"), "{run:?}");
}

#[test]
fn flags_choose_the_launches_and_the_exit_status() {
    let calls = or_skip!(calls());
    let cases = [
        ("--kernel fill", 42),
        ("--kernel coll", 1),
        ("--skip-kernel collide", 42),
        ("--launch-count 1", 42),
        ("--launch-skip 1 --launch-count 1", 1),
        ("--kernel collide --launch-skip 3", 42),
        ("--error-exitcode 9", 9),
        ("--error-exitcode 0", 42),
    ];
    for (flags, status) in cases {
        assert_eq!(calls.run(&format!("{flags} -- repeat")).status, status, "{flags}");
    }
}

#[test]
fn input_into_a_page_that_a_copy_uses_arrives_and_is_checked() {
    let fixed = or_skip!(calls()).run("-- input fixed");
    assert_eq!((fixed.status, fixed.stdout.as_str()), (0, "256 0\n"), "{fixed:?}");
    let racy = or_skip!(calls()).run("-- input");
    assert!(racy.status == 1 && racy.stderr.contains("error[race]"), "{racy:?}");
}
