//! Uninitialised values, assertions, and what only the precise pass can run.

use warpsift::Loader;
use warpsift_readers::Input;
use warpsift_sim::Doubt::*;
use warpsift_sim::{Options, first_doubt};

use crate::{case_of, contents, doubt_with, twins};

#[test]
fn uninitialised_shared_bytes_may_be_loaded_but_not_used() {
    twins(
        Uninitialised,
        "global out: i32[32]
        kernel k block 32 {
            shared s: i32[32]
            if tid < 31 { s[tid] = 1 }
            let x = s[tid] + 1
            if tid < (bug ? 32 : 31) { out[tid] = x }
        }",
    );
}

#[test]
fn shared_bytes_do_not_stay_initialised_for_the_next_cta() {
    twins(
        Uninitialised,
        "kernel k grid 2 block 32 {
            shared s: i32[32]
            if !bug || cta == 0 { s[tid] = 1 }
            assert s[tid] == 1
        }",
    );
}

#[test]
fn a_mark_follows_a_shuffle() {
    twins(
        Uninitialised,
        "kernel k block 32 {
            shared s: i32[32]
            if tid != 5 { s[tid] = 1 }
            assert shuffle(s[tid], bug ? 5 : 6) == 1
        }",
    );
}

#[test]
fn a_mark_follows_a_store_over_initialised_bytes() {
    twins(
        Uninitialised,
        "kernel k block 32 {
            shared s: i32[32]
            local l: i32[2]
            l[0] = 1
            s[tid] = 1
            assert s[tid] == 1
            s[tid] = l[bug ? tid % 2 : 0]
            assert s[tid] == 1
        }",
    );
}

#[test]
fn local_bytes_are_initialised_one_by_one() {
    twins(
        Uninitialised,
        "kernel k block 40 {
            local l: u8[8]
            for i in 0..(bug ? 3 : 4) { l[4 * (tid % 2) + i] = u8(i) }
            assert view(l, u32)[tid % 2] == 0x03020100
        }",
    );
}

#[test]
fn a_buffer_is_initialised_only_where_a_launch_wrote_it() {
    twins(
        Uninitialised,
        "global x: i32[33] = uninitialised
        kernel fill block 32 { x[tid] = 1 }
        kernel use block 32 { assert x[bug ? tid + 1 : tid] == 1 }",
    );
}

#[test]
fn a_reduction_reads_its_bytes() {
    twins(
        Uninitialised,
        "global x: i32[2] = uninitialised
        kernel fill block 1 { x[0] = 0 }
        kernel add block 32 { atomic_add(x[bug ? 1 : 0], 1) }",
    );
}

#[test]
fn an_assertion_must_hold_in_every_lane() {
    twins(Assertion, "kernel k grid 3 block 70 { assert cta * 70 + tid < (bug ? 209 : 210) }");
}

#[test]
fn a_clock_depends_on_the_schedule() {
    twins(
        Schedule,
        "global out: u64
        kernel k block 1 { out = bug ? u64(clock()) : 0 }",
    );
}

#[test]
fn printing_is_left_to_the_precise_pass() {
    twins(Unsupported, "kernel k block 32 { if tid == (bug ? 31 : 32) { print(\"here\") } }");
}

#[test]
fn a_limit_ends_the_run() {
    let source = "global x: i32\nkernel k block 1 { for i in 0..5000 { x += i } }";
    let (hurried, stopped) =
        (Options { step_limit: 4000, ..Options::default() }, Options::default());
    stopped.monitor.stop.store(true, std::sync::atomic::Ordering::Relaxed);
    let doubts = [Options::default(), hurried, stopped].map(|options| doubt_with(source, &options));
    assert_eq!(doubts, [None, Some(Limit), Some(Limit)]);
}

#[test]
fn giving_up_restores_memory_and_the_count_of_ctas() {
    let source = "global x: i32[4000] = iota
        global y: i32[4000] = uninitialised
        kernel k grid 40 block 100 {
            x[cta * 100 + tid] = 7
            y[cta * 100 + tid] = 7
            assert cta < 39
        }";
    let (mut case, options) = (case_of(source), Options::default());
    assert_eq!(first_doubt(&mut case.job, &options).unwrap(), Some(Assertion));
    assert_eq!(contents(&case), contents(&case_of(source)));
    assert!(case.job.buffers[1].unwritten.as_ref().unwrap().all());
    assert_eq!(options.monitor.ctas_done.load(std::sync::atomic::Ordering::Relaxed), 0);
}

#[test]
fn the_written_half_of_a_word_can_be_taken_from_it() {
    let doubt = |selector: &str| {
        let text = format!(
            ".version 8.0\n.target sm_90\n.address_size 64\n.global .u32 out[32];
            .entry k() .reqntid 32 {{
                .reg .b32 %t, %never, %half, %copy, %taken, %s; .reg .b64 %at, %offset;
                mov.u32 %t, %tid.x; prmt.b32 %half, %t, %never, 0x5410; mov.b32 %copy, %half;
                {selector}; prmt.b32 %taken, %t, %copy, %s;
                mov.u64 %at, out; mul.wide.u32 %offset, %t, 4; add.u64 %at, %at, %offset;
                st.global.u32 [%at], %taken;
                ret;
            }}"
        );
        let mut cases = Loader::default().load_text(&Input::new("k.ptx", &text)).unwrap();
        first_doubt(&mut cases[0].job, &Options::default()).unwrap()
    };
    assert_eq!(doubt("mov.u32 %s, 0x5410"), None);
    assert_eq!(doubt("mov.u32 %s, 0x6410"), Some(Uninitialised));
    assert_eq!(doubt("add.u32 %s, %t, 0x5410"), Some(Uninitialised));
}
