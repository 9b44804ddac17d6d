//! Races between tasks and with the host, each beside its repair; graphs, peers and repeats.

use std::sync::OnceLock;

use crate::{Program, SHARED, build, or_skip};

fn tasks() -> Option<&'static Program> {
    static BUILT: OnceLock<Option<Program>> = OnceLock::new();
    let options =
        [SHARED[0], SHARED[1], "-l:libcublas.so.13", "-arch=compute_90", "-Xcompiler=-g1"];
    BUILT.get_or_init(|| build("warpsift/tests/cuda/tasks.cu", "tasks", &options)).as_ref()
}

#[test]
fn nothing_that_comes_between_two_tasks_hides_their_race() {
    for case in ["host-function", "long-queue", "many-waits", "query", "missing-edge"] {
        or_skip!(tasks()).finds(case, "race", &["fill", "add"]);
    }
    let summary = or_skip!(tasks()).run("-- many-waits").stderr;
    assert!(summary.contains("22 launches: 20 clean under all schedules, 2 with"), "{summary}");
}

/// The thread for host functions may or may not be in a call when the program exits.
#[test]
fn a_race_is_reported_whenever_the_exit_meets_a_host_function() {
    for _ in 0..30 {
        assert_eq!(or_skip!(tasks()).run("-- host-function").status, 1);
    }
}

#[test]
fn atomics_of_two_streams_do_not_race() {
    assert_eq!(or_skip!(tasks()).run("-- counters").status, 0);
}

#[test]
fn a_copy_an_allocation_and_a_product_are_tasks_of_their_stream() {
    let tasks = or_skip!(tasks());
    tasks.finds("in-flight", "race", &["in-flight", "add"]);
    tasks.finds("allocation", "race", &["allocation", "fill"]);
    tasks.finds("product", "race", &["product", "fill"]);
    tasks.finds("large-product", "race", &["large-product", "add"]);
    tasks.finds("device-scales", "race", &["device-scales", "fill"]);
    let blocking = tasks.run("-- host-product");
    assert!(
        blocking.status == 0 && blocking.stdout.starts_with("8 11 16 23\n"),
        "{}",
        blocking.stderr
    );
}

#[test]
fn the_host_races_only_on_the_bytes_that_unfinished_work_touches() {
    let tasks = or_skip!(tasks());
    tasks.finds("early-result", "race", &["early-result", "fill"]);
    if cfg!(target_arch = "x86_64") {
        tasks.finds("early-refill", "race", &["early-refill", "add"]);
        tasks.finds("halves", "race", &[]);
    }
    assert_eq!(tasks.run("-- halves fixed").stdout, "127\n");
}

#[test]
fn managed_memory_starts_uninitialised() {
    or_skip!(tasks()).finds("unset", "uninitialised", &["add"]);
}

#[test]
fn host_functions_and_kernels_can_wait_for_the_host() {
    let run = or_skip!(tasks()).run("-- callbacks");
    assert_eq!((run.status, &*run.stdout), (0, "42\n5\n"), "{run:?}");
}

#[test]
fn a_host_function_can_end_the_program() {
    assert_eq!(or_skip!(tasks()).run("-- exit").status, 7);
}

#[test]
fn flags_between_devices_need_the_system_scope() {
    let tasks = or_skip!(tasks());
    let (narrow, wide) =
        (tasks.run("--devices 2 -- all-reduce"), tasks.run("--devices 2 -- all-reduce fixed"));
    assert!(narrow.status == 1 && narrow.stderr.contains("error[race]"), "{narrow:?}");
    assert_eq!((wide.status, &*wide.stdout), (0, "21 21\n"), "{wide:?}");
    assert!(!wide.stderr.contains("note["), "{wide:?}");
}

#[test]
fn another_device_s_memory_needs_peer_access() {
    let tasks = or_skip!(tasks());
    let run = tasks.run("--devices 2 -- abroad");
    assert!(run.status == 1 && run.stderr.contains("to which device 1 has no access"), "{run:?}");
    assert_eq!(tasks.run("--devices 2 -- abroad fixed").status, 0);
}

#[test]
fn a_repeated_launch_is_run_again_only_on_other_inputs() {
    let run = or_skip!(tasks()).run("--profile -- repeats");
    assert_eq!((run.status, &*run.stdout), (0, "000000000100"), "{run:?}");
    assert!(run.stderr.contains("12 launches: 12 clean"), "{run:?}");
    assert_eq!(run.stderr.matches("fast pass").count(), 3, "{run:?}");
}

#[test]
fn a_query_of_earlier_work_does_not_make_the_next_one_a_wait() {
    for case in ["later-query", "stale-query"] {
        or_skip!(tasks()).finds(case, "race", &["fill", "add"]);
    }
}

#[test]
fn a_dependent_node_overlaps_just_the_kernel_that_it_was_captured_after() {
    or_skip!(tasks()).finds("dependent-node", "race", &["fill", "add"]);
}

#[test]
fn a_graphs_allocation_need_be_live_only_when_its_user_runs() {
    or_skip!(tasks()).finds("freeing-graph", "out-of-bounds", &[]);
}

#[test]
fn a_choice_of_launches_that_leaves_none_does_not_pass() {
    assert_eq!(or_skip!(tasks()).run("--kernel misspelt -- query").status, 2);
}

#[test]
fn the_host_races_with_a_kernel_that_finds_pinned_memory_in_a_table() {
    or_skip!(tasks()).finds("indirect", "race", &["indirect"]);
}

#[test]
fn a_kernel_is_run_again_on_what_a_large_fill_has_since_replaced() {
    or_skip!(tasks()).finds("large-fill", "race", &["fill", "scatter"]);
}

#[test]
fn what_fails_only_in_another_order_of_two_launches_is_found() {
    let tasks = or_skip!(tasks());
    let run = tasks.run("-- tickets");
    assert!(run.status == 1 && run.stderr.contains("error[assertion]"), "{run:?}");
    assert_eq!(tasks.run("-- tickets fixed").status, 0);
}

#[test]
fn a_kernel_is_run_again_on_pinned_memory_that_a_copy_has_since_replaced() {
    or_skip!(tasks()).finds("pinned-index", "race", &["fill", "scatter"]);
}

#[test]
fn a_race_with_the_first_of_many_launches_on_one_buffer_is_found() {
    or_skip!(tasks()).finds("chunks", "race", &["fill", "scatter"]);
}

#[test]
fn a_kernel_that_was_waited_for_still_synchronises_with_one_that_was_not() {
    let tasks = or_skip!(tasks());
    tasks.finds("pushed", "race", &["fill", "add"]);
    tasks.finds("met", "race", &["fill", "meet"]);
}

#[test]
fn the_host_races_with_a_kernel_behind_a_host_function_that_does_not_wait_for_it() {
    let tasks = or_skip!(tasks());
    tasks.finds("held-up", "race", &["early-result", "fill"]);
    let run = tasks.run("-- gated");
    assert_eq!((run.status, &*run.stdout), (0, "63\n"), "{run:?}");
}

#[test]
fn the_host_is_trusted_only_with_a_kernel_whose_flag_it_can_read() {
    or_skip!(tasks()).finds("announced", "race", &["announce"]);
}

#[test]
fn a_forked_child_has_a_device() {
    or_skip!(tasks()).finds("fork", "race", &["collide"]);
}

#[test]
fn leaks_are_findings_on_request() {
    let tasks = or_skip!(tasks());
    let statuses = ["-- leak", "--leak-check -- leak", "--leak-check -- leak fixed"]
        .map(|it| tasks.run(it).status);
    assert_eq!(statuses, [0, 1, 0]);
}
