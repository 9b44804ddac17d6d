//! Instructions from after Hopper, and rare ones from before, in both passes.

use warpsift::sim::{Kind, Options};
use warpsift::{Input, Loader};

/// A warp runs `body`, and then `%r0` must hold `wanted` in every lane. `Err` if the check stops.
fn check(target: &str, body: &str, wanted: u32) -> Result<Vec<Kind>, String> {
    let text = format!(
        ".version 9.0\n.target {target}\n.address_size 64\n.global .align 128 .u32 words[32];
        .entry k() .reqntid 32 {{
            .reg .b32 %t, %r<9>; .reg .b64 %d<3>; .reg .b16 %h; .reg .b8 %b; .reg .pred %p;
            .shared .align 1024 .b8 tile[4096]; .shared .b32 slot;
            mov.u32 %t, %tid.x;
            {body}
            setp.ne.u32 %p, %r0, {wanted}; @%p trap;
            ret;
        }}"
    );
    let [fast, precise] = [true, false].map(|sieve| {
        let cases = Loader::default().load_text(&Input::new("k.ptx", &text));
        let outcome = cases.unwrap()[0].check(&Options { sieve, ..Options::default() });
        let report = outcome.result.unwrap();
        let kinds = Vec::from_iter(report.findings.iter().map(|finding| finding.kind));
        report.stopped.map_or(Ok(kinds), |stopped| Err(stopped.reason))
    });
    assert_eq!(fast, precise, "{body}");
    fast
}

fn gives(body: &str, wanted: u32) {
    assert_eq!(check("sm_100a", body, wanted), Ok(vec![]), "{body}");
}

fn with_columns(body: &str) -> String {
    format!(
        "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [slot], 32;
        ld.shared.u32 %r8, [slot];
        {body}
        tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r8, 32;"
    )
}

#[test]
fn pairs_of_singles_and_narrow_floats_are_computed() {
    let pair = "mov.b64 %d0, {0f3F800000, 0f40000000}; fma.rn.f32x2 %d0, %d0, %d0, %d0;";
    gives(&format!("{pair} mov.b64 {{%r1, %r0}}, %d0;"), 6f32.to_bits());
    // 100 saturates to 6, and -1.25 ties to -1.
    let narrow = "cvt.rn.satfinite.e2m1x2.f32 %b, 0f42C80000, 0fBFA00000;";
    gives(&format!("{narrow} cvt.rn.f16x2.e2m1x2 %r0, %b;"), 0x4600_bc00);
}

#[test]
fn both_halves_of_a_warp_may_store_to_one_cell_only_what_is_equal() {
    let body = |value| {
        with_columns(&format!(
            "and.b32 %r1, %t, 15;
            tcgen05.st.sync.aligned.16x32bx2.x1.b32 [%r8], 0, {{{value}}};
            tcgen05.wait::st.sync.aligned;
            tcgen05.ld.sync.aligned.16x32bx2.x1.b32 {{%r0}}, [%r8], 0; tcgen05.wait::ld.sync.aligned;
            and.b32 %r0, %r0, 15; sub.u32 %r0, %r0, %r1;"
        ))
    };
    gives(&body("%r1"), 0);
    assert_eq!(check("sm_100a", &body("%t"), 0), Ok(vec![Kind::InvalidOperation]));
}

#[test]
fn a_load_of_another_shape_finds_the_cells_that_were_stored() {
    // Thread `t` gets lane `t / 4 + t % 2 * 8`, at column `t / 2 % 2`.
    let body = "add.u32 %r1, %t, 100;
        tcgen05.st.sync.aligned.32x32b.x2.b32 [%r8], {%t, %r1}; tcgen05.wait::st.sync.aligned;
        tcgen05.ld.sync.aligned.16x64b.x1.b32 {%r0}, [%r8]; tcgen05.wait::ld.sync.aligned;
        shfl.sync.idx.b32 %r0, %r0, 7, 31, -1;";
    gives(&with_columns(body), 109);
}

#[test]
fn a_descriptor_that_is_wrong_is_a_finding_and_one_that_is_not_modelled_is_named() {
    let product = |form: &str, metadata: &str, description: u32| {
        let text = format!(
            "mov.b64 %d0, 0x400000000000; setp.eq.u32 %p, %t, 0; mov.u32 %r0, 0;
            mov.u32 %r1, {description};
            @%p tcgen05.mma{form}.cta_group::1.kind::f16 [%r8], %d0, %d0, {metadata} %r1, 0;"
        );
        check("sm_100a", &with_columns(&text), 0)
    };
    let of_rows = |rows: u32| (rows / 16) << 24 | 1 << 17 | 1 << 4;
    assert_eq!(product("", "", of_rows(48)), Ok(vec![Kind::TensorMemoryMisuse]));
    let message = product(".sp", "[%r8],", of_rows(64) | 1 << 2).unwrap_err();
    assert!(message.contains("sparse") && message.contains("not modelled"), "{message}");
}

#[test]
fn metadata_picks_the_rows_that_a_sparse_factor_meets() {
    // Every chunk of `b` is 1, 2, 4, 8 down its rows, and `a` is all ones.
    let product = |metadata: u32| {
        format!(
            "and.b32 %r1, %t, 1; setp.eq.u32 %p, %r1, 0; selp.b32 %r1, 0x40003c00, 0x48004400, %p;
            mov.b32 %r2, 0x3c003c00; mov.b32 %r3, 0; mov.b32 %r7, {metadata};
            mma.sp::ordered_metadata.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32
                {{%r0, %r4, %r5, %r6}}, {{%r2, %r2}}, {{%r1, %r1}}, {{%r3, %r3, %r3, %r3}}, %r7, 0;"
        )
    };
    gives(&product(0x4444_4444), 12f32.to_bits());
    gives(&product(0xdddd_dddd), 40f32.to_bits());
}

#[test]
fn memory_is_zeroed_in_bulk_taken_from_the_stack_and_reduced() {
    let zeroed = "setp.eq.u32 %p, %t, 0; @%p st.bulk.weak.shared::cta [tile], 64, 0; bar.sync 0;";
    gives(&format!("{zeroed} ld.shared.u32 %r0, [tile+60];"), 0);
    let beyond = check("sm_100a", &format!("{zeroed} ld.shared.u32 %r0, [tile+64];"), 0);
    assert_eq!(beyond, Ok(vec![Kind::Uninitialised]));

    let stack = "alloca.u64 %d0, 8; stacksave.u64 %d2; alloca.u64 %d1, 8;
        st.local.u32 [%d0], 5; st.local.u32 [%d1], 6; stackrestore.u64 %d2;
        ld.local.u32 %r0, [%d0];";
    gives(stack, 5);
    for again in ["", "alloca.u64 %d1, 8;"] {
        let stale = format!("{stack} {again} ld.local.u32 %r0, [%d1];");
        assert_eq!(check("sm_100a", &stale, 0), Ok(vec![Kind::Uninitialised]));
    }

    let stray =
        "cvta.shared.u64 %d0, slot; multimem.red.relaxed.gpu.add.u32 [%d0], 1; mov.u32 %r0, 0;";
    assert_eq!(check("sm_100a", stray, 0), Ok(vec![Kind::OutOfBounds]));

    let sum = "multimem.red.relaxed.gpu.global.add.u32 [words], 0; bar.sync 0;
        multimem.ld_reduce.relaxed.gpu.global.add.u32 %r0, [words];";
    gives(sum, 0);
}
