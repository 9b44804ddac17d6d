//! Races in global memory, within a CTA and between CTAs.

use warpsift_sim::Doubt::*;

use crate::twins;

#[test]
fn two_ctas_may_not_write_different_values_to_one_byte() {
    twins(
        Race,
        "global x: u8[100]
        kernel k grid 3 block 33 { x[cta * (bug ? 32 : 33) + tid] = u8(tid) }",
    );
}

#[test]
fn a_read_that_went_unrecorded_still_meets_a_much_later_write() {
    twins(
        Race,
        "global x: i32[2]
        global out: i32[300]
        kernel k grid 300 block 1 {
            if cta == 0 { out[0] = x[0] }
            if cta == 299 { x[bug ? 0 : 1] = 1 }
        }",
    );
}

#[test]
fn an_update_in_place_must_keep_to_its_own_element() {
    twins(
        Race,
        "global x: i32[200] = iota
        kernel k grid 2 block 100 {
            let i = cta * 100 + tid
            x[i] = x[bug ? i ^ 1 : i] + 1
            assert bug || x[i] == i + 1
        }",
    );
}

#[test]
fn a_cta_sees_its_own_writes_after_a_barrier_that_fences_them() {
    twins(
        Race,
        "global x: u16[64]
        kernel k block 64 {
            x[tid] = u16(tid)
            barrier cta when !bug
            barrier cta fences=shared
            assert view(x, u8)[2 * (63 - tid)] == u8(63 - tid)
        }",
    );
}

#[test]
fn ctas_may_raise_one_flag_only_from_one_step() {
    twins(
        Race,
        "global found: i32
        kernel k grid 4 block 64 {
            if tid % 7 == 0 && cta < 3 { found = 1 }
            if bug && cta == 3 { found = 1 }
        }",
    );
}

#[test]
fn equal_stores_of_two_ctas_must_be_all_that_they_stored() {
    twins(
        Race,
        "global x: i32
        kernel k grid 2 block 1 {
            for value in (bug ? cta : 1)..2 { x = value }
        }",
    );
}

#[test]
fn a_reduction_must_have_the_scope_of_all_its_writers() {
    twins(
        Race,
        "global sum: i32
        kernel k grid 2 block 64 {
            atomic_add(sum, 1, cta) when bug
            atomic_add(sum, 1, device) when !bug
        }",
    );
}

#[test]
fn a_reduced_word_may_not_be_read() {
    twins(
        Race,
        "global x: i32[2]
        kernel k grid 2 block 1 {
            if cta == 0 { atomic_add(x[0], 1) } else { assert x[bug ? 0 : 1] < 2 }
        }",
    );
}

#[test]
fn float_sums_depend_on_their_order() {
    twins(
        Schedule,
        "global sum: f32[2]
        kernel k grid 2 block 1 { atomic_add(sum[bug ? 0 : cta], 0.1) }",
    );
}

#[test]
fn a_non_coherent_load_may_not_meet_even_its_own_lanes_write() {
    twins(
        RestrictScope,
        "global x: i32[64]
        kernel k block 32 { x[tid] = load(x[bug ? tid : tid + 32], nc) + 1 }",
    );
}

#[test]
fn restricted_bytes_may_not_be_shared_even_across_a_barrier() {
    twins(
        RestrictScope,
        "global x: i32[64]
        fn swap(restrict p) {
            p[tid] = 1
            barrier cta
            assert p[bug ? tid ^ 1 : tid + 32] < 2
        }
        kernel k block 32 { swap(x) }",
    );
}

#[test]
fn global_bounds_are_exact() {
    twins(
        OutOfBounds,
        "global x: i32[50]
        kernel k block 50 { assert x[tid - (bug ? 1 : 0)] == 0 }",
    );
}

#[test]
fn an_address_must_be_aligned() {
    twins(
        Misaligned,
        "global x: u8[256]
        kernel k block 32 { view(&x[4 * tid + (bug && tid == 17 ? 2 : 0)], u32)[0] = 1 }",
    );
}

#[test]
fn a_poll_of_what_another_cta_stores_depends_on_the_schedule() {
    twins(
        Schedule,
        "global flag: i32 = 1
        kernel k grid 2 block 1 {
            if bug && cta == 0 { store(flag, 1, release) }
            spin until load(flag, acquire) == 1
        }",
    );
}

#[test]
fn a_plain_spin_is_given_up_long_before_the_step_limit() {
    twins(
        Schedule,
        "global flag: i32 = bug ? 0 : 1
        kernel k block 1 { spin until flag == 1 }",
    );
}
