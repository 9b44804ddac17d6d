//! Copies, matrix instructions and mbarriers.

use warpsift_sim::Doubt::*;

use crate::twins;

#[test]
fn a_copy_is_in_flight_until_its_group_is_waited_for() {
    twins(
        InFlight,
        "global x: i32[64][4] = iota
        kernel k block 64 {
            shared s: i32[64][4]
            copy_async(s[tid], x[tid])
            commit_group()
            wait_group(bug ? 1 : 0)
            assert s[tid][3] == 4 * tid + 3
        }",
    );
}

#[test]
fn a_barrier_before_the_wait_does_not_publish_a_copy() {
    twins(
        Race,
        "global x: i32[64][4] = iota
        kernel k block 64 {
            shared s: i32[64][4]
            copy_async(s[tid], x[tid])
            commit_group()
            barrier cta
            wait_group(0)
            barrier cta when !bug
            assert s[tid ^ 1][0] == 4 * (tid ^ 1)
        }",
    );
}

#[test]
fn a_cta_may_not_exit_with_a_copy_in_flight() {
    twins(
        InFlight,
        "global x: i32[64][4] = iota
        kernel k block 64 {
            shared s: i32[64][4]
            copy_async(s[tid], x[tid])
            commit_group()
            wait_group(0) when !bug
        }",
    );
}

#[test]
fn a_short_copy_pads_with_zeros_and_reads_no_further() {
    twins(
        OutOfBounds,
        "global x: i32[5] = iota
        kernel k block 1 {
            shared s: i32[4]
            copy_async(s, x[4], read=(bug ? 8 : 4))
            wait_all()
            assert s == [4, 0, 0, 0]
        }",
    );
}

#[test]
fn a_bulk_copy_lands_only_at_the_wait() {
    twins(
        InFlight,
        "global x: i32[2][32] = iota
        kernel k block 32 {
            shared s: i32[32]
            shared full: mbarrier
            if tid == 0 { mbarrier_init(full, 1) }
            barrier cta
            for row in 0..2 {
                if tid == 0 {
                    arrive(full, expect_tx=128)
                    copy_bulk(s, x[row], mbarrier=full)
                }
                wait(full, row) when !bug
                assert s[tid] == 32 * row + tid
                fence proxy
                barrier cta
            }
        }",
    );
}

#[test]
fn a_bulk_copy_over_bytes_that_were_read_needs_a_proxy_fence() {
    twins(
        Note,
        "global x: i32[2][32] = iota
        kernel k block 32 {
            shared s: i32[32]
            shared full: mbarrier
            if tid == 0 { mbarrier_init(full, 1) }
            barrier cta
            for row in 0..2 {
                if tid == 0 {
                    arrive(full, expect_tx=128)
                    copy_bulk(s, x[row], mbarrier=full)
                }
                wait(full, row)
                assert s[tid] == 32 * row + tid
                fence proxy when !bug
                barrier cta
            }
        }",
    );
}

#[test]
fn a_phase_may_not_begin_while_a_lane_can_still_wait_for_the_last() {
    twins(
        Schedule,
        "kernel k block 64 {
            shared m: mbarrier
            if tid == 0 { mbarrier_init(m, 1) }
            barrier cta
            for phase in 0..2 {
                if tid == 0 { arrive(m) }
                wait(m, phase)
                barrier cta when !bug
            }
        }",
    );
}

#[test]
fn an_mbarrier_must_be_published_before_it_is_used() {
    twins(
        Race,
        "kernel k block 64 {
            shared m: mbarrier
            if tid == 0 { mbarrier_init(m, 64) }
            barrier cta when !bug
            arrive(m)
            wait(m, 0)
        }",
    );
}

#[test]
fn a_product_needs_a_proxy_fence_after_its_operands_are_stored() {
    twins(
        Proxy,
        "kernel k block 128 {
            shared a: f16[2][64][8]
            shared b: f16[2][8][8]
            for i in 0..4 { view(a, u32)[4 * tid + i] = 0x3c003c00 }
            if tid < 64 { view(b, u32)[tid] = 0x3c003c00 }
            fence proxy when !bug
            barrier cta
            let sums: f32[4] = 0
            fence matrix
            mma_async(sums, a, b)
            commit_group(matrix)
            wait_group(0, matrix)
            view(a, u32)[tid] = 0
            assert sums[0] == 16.0
        }",
    );
}

#[test]
fn operands_may_not_change_until_the_product_is_waited_for() {
    twins(
        InFlight,
        "kernel k block 128 {
            shared a: f16[2][64][8]
            shared b: f16[2][8][8]
            for i in 0..4 { view(a, u32)[4 * tid + i] = 0x3c003c00 }
            if tid < 64 { view(b, u32)[tid] = 0x3c003c00 }
            fence proxy
            barrier cta
            let sums: f32[4] = 0
            fence matrix
            mma_async(sums, a, b)
            commit_group(matrix)
            view(a, u32)[tid] = 0 when bug
            wait_group(0, matrix)
            view(a, u32)[tid] = 0
            assert sums[0] == 16.0
        }",
    );
}

#[test]
fn the_rows_of_a_matrix_belong_to_the_whole_warp() {
    twins(
        Race,
        "kernel k block 32 {
            shared s: u32[8][4]
            s[lane / 4][lane % 4] = u32(lane)
            barrier warp when !bug
            assert load_matrix(s[lane % 8]) == u32(lane)
        }",
    );
}
