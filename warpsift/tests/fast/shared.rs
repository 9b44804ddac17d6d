//! Races in shared memory, and the barriers that rule them out.

use warpsift_sim::Doubt::*;

use crate::twins;

#[test]
fn a_read_needs_a_barrier_after_the_write() {
    twins(
        Race,
        "kernel k grid 3 block 100 {
            shared s: i32[100]
            s[tid] = tid
            barrier cta when !bug
            assert s[(tid + 1) % 100] == (tid + 1) % 100
        }",
    );
}

#[test]
fn a_race_in_only_the_last_cta_is_not_hidden_by_what_is_remembered() {
    twins(
        Race,
        "kernel k grid 40 block 64 {
            shared s: i32[64]
            s[tid] = 1
            barrier cta
            let x = s[bug && cta == 39 && tid == 63 ? 0 : tid]
            s[tid] = x + 1
        }",
    );
}

#[test]
fn a_store_under_a_condition_is_judged_by_its_own_lanes() {
    twins(
        Race,
        "kernel k grid 3 block 64 {
            shared s: i32[64]
            s[tid] = tid
            barrier cta
            let own = s[tid]
            if tid < (bug ? 33 : 32) { s[tid] = own + s[32] }
        }",
    );
}

#[test]
fn neighbouring_bytes_do_not_race_but_a_word_over_them_does() {
    twins(
        Race,
        "kernel k block 32 {
            shared s: u8[128]
            view(s, u32)[tid] = 0
            barrier cta
            s[tid] = u8(tid)
            assert view(s, u32)[bug ? 7 : 8] < 0x7f000000
        }",
    );
}

#[test]
fn a_warp_barrier_orders_only_its_own_warp() {
    twins(
        Race,
        "kernel k block 64 {
            shared s: i32[64]
            s[tid] = 1
            barrier warp
            assert s[tid ^ (bug ? 32 : 16)] == 1
        }",
    );
}

#[test]
fn a_barrier_of_half_a_warp_orders_only_that_half() {
    twins(
        Race,
        "kernel k block 32 {
            shared s: i32[32]
            s[tid] = 1
            barrier warp mask=(lane < 16 ? 0xffff : 0xffff0000)
            assert s[tid ^ (bug ? 16 : 8)] == 1
        }",
    );
}

#[test]
fn lanes_may_store_to_one_place_only_if_they_agree() {
    twins(
        Race,
        "kernel k block 64 {
            shared s: i32[2]
            s[warp] = bug ? tid / 31 : warp
        }",
    );
}

#[test]
fn equal_stores_are_given_up_when_their_idiom_is_denied() {
    twins(
        Race,
        "deny equal-stores when bug
        kernel k block 64 {
            shared s: i32
            s = 1
        }",
    );
}

#[test]
fn reductions_of_different_kinds_do_not_commute() {
    twins(
        Schedule,
        "kernel k block 64 {
            shared s: u32[2]
            if tid < 2 { s[tid] = 0 }
            barrier cta
            atomic_add(s[0], 2)
            atomic_max(s[bug ? 0 : 1], u32(tid))
            barrier cta
            assert bug || (s[0] == 128 && s[1] == 63)
        }",
    );
}

#[test]
fn a_lanes_own_reduction_does_not_hide_its_plain_store() {
    twins(
        Race,
        "kernel k block 64 {
            shared s: u32
            if tid == 0 { s = 0 }
            barrier cta when !bug
            atomic_add(s, 1)
        }",
    );
}

#[test]
fn an_atomic_whose_result_is_used_must_be_ordered() {
    twins(
        Schedule,
        "kernel k block 32 {
            shared s: u32[32]
            s[tid] = 0
            barrier cta
            assert atomic_add(s[bug ? 0 : tid], 1) < 32
        }",
    );
}

#[test]
fn a_race_is_found_across_the_parts_of_a_very_long_interval() {
    twins(
        Race,
        "kernel k block 32 {
            shared s: u32[64]
            s[tid] = 0
            s[tid + 32] = 0
            for i in 0..9000 { s[tid + 32] += 1 }
            assert s[bug ? tid ^ 1 : tid] == 0 && s[tid + 32] == 9000
        }",
    );
}

#[test]
fn a_bare_barrier_needs_both_of_its_fences() {
    twins(
        Race,
        "target gfx942
        kernel k block 128 {
            shared s: i32[128]
            s[tid] = 1
            fence release cta
            barrier bare
            fence acquire cta when !bug
            assert s[tid ^ 64] == 1
        }",
    );
}

#[test]
fn nothing_between_the_halves_of_a_split_barrier_is_ordered() {
    twins(
        Race,
        "target gfx1200
        kernel k block 64 {
            shared s: i32[64]
            s[tid] = 1 when !bug
            fence release cta
            barrier bare arrive
            s[tid] = 1 when bug
            barrier bare wait
            fence acquire cta
            assert s[tid ^ 32] == 1
        }",
    );
}

#[test]
fn a_barrier_needs_every_lane() {
    twins(
        Barrier,
        "kernel k block 64 {
            if tid < (bug ? 63 : 64) { barrier cta }
            assert barrier_count(tid < 5) == 5
        }",
    );
}

#[test]
fn a_barrier_does_not_excuse_lanes_that_have_exited() {
    twins(
        Note,
        "kernel k block 64 {
            if bug && warp == 1 { exit }
            barrier cta
        }",
    );
}

#[test]
fn a_shuffle_needs_every_lane_of_its_mask() {
    twins(
        Barrier,
        "global out: i32[32]
        kernel k block 32 {
            if lane < 16 { assert shuffle_xor(lane, 1, mask=(bug ? 0x1ffff : 0xffff)) == lane ^ 1 }
            barrier warp
            out[tid] = 1
        }",
    );
}

#[test]
fn shared_bounds_are_exact() {
    twins(
        OutOfBounds,
        "kernel k block 33 {
            shared s: u8[bug ? 32 : 33]
            s[tid] = 1
        }",
    );
}

#[test]
fn a_promise_about_shared_memory_is_not_proved() {
    twins(
        RestrictScope,
        "fn put(restrict(bug) p) { p[tid] = 1 }
        kernel k block 32 {
            shared s: i32[32]
            put(s)
        }",
    );
}
