//! Instructions from after Hopper, and rare ones from before, in both passes.

use warpsift::sim::{Kind, Options};
use warpsift::{Input, Loader};

/// A warp runs `body`, and then `%r0` must hold `wanted` in every lane. `Err` if the check stops.
fn check(target: &str, body: &str, wanted: u32) -> Result<Vec<Kind>, String> {
    let text = format!(
        ".version 9.0\n.target {target}\n.address_size 64\n.global .align 128 .u32 words[32];
        .const .u32 table[2];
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
fn both_halves_of_a_warp_may_store_a_word_with_unset_padding() {
    let body = |mask| {
        with_columns(&format!(
            "{{ .reg .b16 %low, %unset; mov.b16 %low, 7; mov.b32 %r1, {{%low, %unset}}; }}
            tcgen05.st.sync.aligned.16x32bx2.x1.b32 [%r8], 0, {{%r1}};
            tcgen05.wait::st.sync.aligned;
            tcgen05.ld.sync.aligned.16x32bx2.x1.b32 {{%r0}}, [%r8], 0; tcgen05.wait::ld.sync.aligned;
            and.b32 %r0, %r0, {mask};"
        ))
    };
    gives(&body("0xffff"), 7);
    assert_eq!(check("sm_100a", &body("0xffff0000"), 0), Ok(vec![Kind::Uninitialised]));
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

/// `a` is all one pair of halves. Down each chunk of its rows, `b` is 1, 2 and then this pair.
fn sparse_product(form: &str, a: u32, b: u32, metadata: u32) -> String {
    format!(
        "and.b32 %r1, %t, 1; setp.eq.u32 %p, %r1, 0; selp.b32 %r1, 0x40003c00, {b}, %p;
        mov.b32 %r2, {a}; mov.b32 %r3, 0; mov.b32 %r7, {metadata};
        mma.{form}.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32
            {{%r0, %r4, %r5, %r6}}, {{%r2, %r2}}, {{%r1, %r1}}, {{%r3, %r3, %r3, %r3}}, %r7, 0;"
    )
}

const ONES: u32 = 0x3c00_3c00;
const FOUR_AND_EIGHT: u32 = 0x4800_4400;

#[test]
fn metadata_picks_the_rows_that_a_sparse_factor_meets() {
    let product = |metadata| sparse_product("sp::ordered_metadata", ONES, FOUR_AND_EIGHT, metadata);
    gives(&product(0x4444_4444), 12f32.to_bits());
    gives(&product(0xdddd_dddd), 40f32.to_bits());
}

#[test]
fn metadata_must_name_two_positions_unless_the_elements_are_zero() {
    let invalid = |form, metadata| {
        let body = sparse_product(form, ONES, FOUR_AND_EIGHT, metadata) + "mov.u32 %r0, 0;";
        check("sm_100a", &body, 0) == Ok(vec![Kind::InvalidOperation])
    };
    assert!(invalid("sp", 0x4445_4444));
    assert!(invalid("sp::ordered_metadata", 0x4444_4441));
    gives(&sparse_product("sp", ONES, FOUR_AND_EIGHT, 0x1111_1111), 12f32.to_bits());
    gives(&sparse_product("sp", 0, FOUR_AND_EIGHT, 0), 0);
}

/// An H200 does the same.
#[test]
fn a_sparse_product_meets_only_the_infinities_that_it_keeps() {
    let product = |a, metadata| sparse_product("sp", a, 0x7c00_7c00, metadata);
    gives(&product(ONES, 0x4444_4444), 12f32.to_bits());
    gives(&product(ONES, 0xeeee_eeee), f32::INFINITY.to_bits());
    gives(&product(0, 0xeeee_eeee), 0x7fff_ffff);
}

#[test]
fn scales_that_cancel_leave_a_product_as_it_is() {
    // Each sum is of 32 ones.
    for (left, right, wanted) in [(254, 0, 32f32), (0, 254, 32.0), (129, 126, 64.0)] {
        let body = format!(
            "mov.b32 %r1, 0x38383838; mov.b32 %r2, {left}; mov.b32 %r7, {right}; mov.b32 %r3, 0;
            mma.sync.aligned.m16n8k32.row.col.kind::mxf8f6f4.block_scale.scale_vec::1X.f32.e4m3.e4m3.f32.ue8m0
                {{%r0, %r4, %r5, %r6}}, {{%r1, %r1, %r1, %r1}}, {{%r1, %r1}}, {{%r3, %r3, %r3, %r3}},
                %r2, {{0, 0}}, %r7, {{0, 0}};"
        );
        assert_eq!(check("sm_120a", &body, wanted.to_bits()), Ok(vec![]), "{left} {right}");
    }
}

#[test]
fn random_bits_round_a_subnormal_half_either_way() {
    // One and three quarters of the least half, with both signs.
    let round = |random: u32| format!("cvt.rs.f16x2.f32 %r0, 0f33E00000, 0fB3E00000, {random};");
    gives(&round(0x07ff_0800), 0x0001_8002);
    gives(&round(0x0800_0000), 0x0002_8001);
}

#[test]
fn memory_is_zeroed_in_bulk() {
    let zeroed = "setp.eq.u32 %p, %t, 0; @%p st.bulk.weak.shared::cta [tile], 64, 0; bar.sync 0;";
    gives(&format!("{zeroed} ld.shared.u32 %r0, [tile+60];"), 0);
    let beyond = check("sm_100a", &format!("{zeroed} ld.shared.u32 %r0, [tile+64];"), 0);
    assert_eq!(beyond, Ok(vec![Kind::Uninitialised]));
}

#[test]
fn an_allocation_on_the_stack_has_bounds_and_a_life() {
    let stack = "alloca.u64 %d0, 8; stacksave.u64 %d2; alloca.u64 %d1, 12;
        st.local.u32 [%d0], 5; st.local.u32 [%d1+8], 6; ld.local.u32 %r0, [%d0];";
    let then = |more: &str| check("sm_100a", &format!("{stack} {more}"), 5).unwrap();
    assert_eq!(then("stackrestore.u64 %d2; ld.local.u32 %r0, [%d0];"), []);
    for stray in ["[%d1+12]", "[%d1+16]", "[%d1+-4]", "[%d0+8]", "[%d0+-4]"] {
        assert_eq!(then(&format!("st.local.u32 {stray}, 1;")), [Kind::OutOfBounds], "{stray}");
    }
    assert_eq!(then("stackrestore.u64 %d2; st.local.u32 [%d1], 1;"), [Kind::OutOfBounds]);
    let again = "stackrestore.u64 %d2; alloca.u64 %d1, 12; ld.local.u32 %r0, [%d1+8];";
    assert_eq!(then(again)[0], Kind::Uninitialised);
}

#[test]
#[expect(clippy::disallowed_methods, reason = "a launch file needs its source beside it")]
fn only_multimem_takes_a_multicast_address_and_it_takes_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let kinds = |body: &str, is_multicast: bool| {
        let kernel = format!(
            ".version 9.0\n.target sm_90\n.address_size 64
            .entry k(.param .u64 sum) {{ .reg .b64 %d; ld.param.u64 %d, [sum]; {body} [%d], 1; ret; }}"
        );
        let launch = format!(
            "source = 'k.ptx'
            buffers.sum = {{ dtype = 'u32', values = [10] }}
            expect.sum = {{ values = [42] }}
            [[launch]]
            kernel = 'k'
            grid = [1, 1, 1]
            block = [32, 1, 1]
            args = [{{ buffer = 'sum', multicast = {is_multicast} }}]"
        );
        std::fs::write(folder.path().join("k.ptx"), kernel).unwrap();
        std::fs::write(folder.path().join("k.toml"), launch).unwrap();
        let path = folder.path().join("k.toml");
        let mut cases = Loader::default().load(path.to_str().unwrap()).unwrap();
        let report = cases[0].check(&Options::default()).result.unwrap();
        report.findings.first().map(|finding| finding.kind)
    };
    assert_eq!(kinds("multimem.red.relaxed.sys.global.add.u32", true), None);
    assert_eq!(kinds("multimem.red.relaxed.sys.add.u32", false), Some(Kind::InvalidOperation));
    assert_eq!(kinds("red.global.add.u32", true), Some(Kind::OutOfBounds));
}

#[test]
fn a_load_reduces_and_packs_what_it_reads() {
    let stored = |load: &str| {
        with_columns(&format!(
            "mov.b32 %r1, 0x50007; mov.b32 %r2, 0x30009;
            tcgen05.st.sync.aligned.32x32b.x2.b32 [%r8], {{%r1, %r2}}; tcgen05.wait::st.sync.aligned;
            {load} tcgen05.wait::ld.sync.aligned;"
        ))
    };
    gives(&stored("tcgen05.ld.sync.aligned.32x32b.x1.pack::16b.b32 {%r0}, [%r8];"), 0x9_0007);
    for (op, wanted) in [("min", 0x3_0009), ("max", 0x5_0007)] {
        let load =
            format!("tcgen05.ld.red.sync.aligned.32x32b.x2.{op}.u32 {{%r3, %r4}}, %r0, [%r8];");
        assert_eq!(check("sm_103a", &stored(&load), wanted), Ok(vec![]));
    }
}

/// Every word of `tile` is this one, and `%d0` describes it with no strides. Lane 0 runs `issue`
/// after all have run `before`, and `%r0` is then the cell of each lane in this column.
fn through_the_pipe(word: u32, before: &str, issue: &str, column: u32) -> String {
    with_columns(&format!(
        ".shared .align 8 .b64 done;
        shl.b32 %r1, %t, 2; mov.u32 %r2, tile; add.u32 %r1, %r1, %r2; st.shared.u32 [%r1], {word};
        shr.u32 %r2, %r2, 4; mov.b64 %d0, {{%r2, 0x4000}}; setp.eq.u32 %p, %t, 0;
        @%p mbarrier.init.shared.b64 [done], 1;
        {before}
        tcgen05.wait::st.sync.aligned; fence.proxy.async; bar.sync 0;
        @%p {issue};
        @%p tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [done];
        again: mbarrier.try_wait.parity.shared.b64 %p, [done], 0; @!%p bra again;
        tcgen05.ld.sync.aligned.32x32b.x1.b32 {{%r0}}, [%r8+{column}]; tcgen05.wait::ld.sync.aligned;"
    ))
}

#[test]
fn a_shift_moves_each_row_but_the_last_to_the_lane_before() {
    let before = "tcgen05.st.sync.aligned.32x32b.x1.b32 [%r8+7], {%t};";
    let shifted = through_the_pipe(0, before, "tcgen05.shift.cta_group::1.down [%r8]", 7);
    gives(
        &format!("{shifted} add.u32 %r1, %t, 1; min.u32 %r1, %r1, 31; sub.u32 %r0, %r0, %r1;"),
        0,
    );
}

#[test]
fn a_copy_gives_each_narrow_element_a_byte() {
    for (format, wanted) in [("b4x16_p64", 0x302c_3438), ("b6x16_p32", 0x2a3c_2f1e)] {
        let copy = format!("tcgen05.cp.cta_group::1.32x128b.warpx4.b8x16.{format} [%r8], %d0");
        gives(&through_the_pipe(0xab_cbde, "", &copy, 0), wanted);
    }
}

#[test]
fn a_stationary_product_spreads_its_columns_and_zeroes_those_of_its_mask() {
    // 32 rows by 64 columns, of which this quarter has 16. Two are zeroed and three kept, in turn.
    let description = 2 << 24 | 8 << 17 | 1 << 4;
    let before = format!("mov.u32 %r3, {description}; mov.b64 %d1, 0x2018f00000000;");
    let product = "tcgen05.mma.ws.cta_group::1.kind::f16 [%r8], %d0, %d0, %r3, 0, %d1";
    for (column, wanted) in [(1, 0f32), (2, 16.0), (4, 16.0), (5, 0.0)] {
        gives(&through_the_pipe(ONES, &before, product, column), wanted.to_bits());
    }
    let beyond = check("sm_100a", &through_the_pipe(ONES, &before, product, 16), 0);
    assert_eq!(beyond, Ok(vec![Kind::Uninitialised]));
}

#[test]
fn a_sparse_product_in_tensor_memory_skips_infinities_and_needs_valid_metadata() {
    // Down each chunk of its rows, `b` is 1, 1 and two infinities. `a` is all ones, and lies after it.
    let product = |metadata: u32| {
        let description = 8 << 24 | 1 << 17 | 1 << 4 | 1 << 2;
        let before = format!(
            "st.shared.u32 [%r1+128], {ONES}; add.u64 %d1, %d0, 8;
            and.b32 %r3, %t, 1; mad.lo.u32 %r3, %r3, 0x40004000, {ONES}; st.shared.u32 [%r1], %r3;
            mov.u32 %r3, {description}; mov.u32 %r4, {metadata};
            tcgen05.st.sync.aligned.32x32b.x1.b32 [%r8+16], {{%r4}};"
        );
        let issue = "tcgen05.mma.sp.cta_group::1.kind::f16 [%r8], %d1, %d0, [%r8+16], %r3, 0";
        through_the_pipe(0, &before, issue, 0)
    };
    gives(&product(0x4444_4444), 16f32.to_bits());
    gives(&product(0xeeee_eeee), f32::INFINITY.to_bits());
    let invalid = check("sm_100a", &(product(0x4444_4445) + "mov.u32 %r0, 0;"), 0);
    assert_eq!(invalid, Ok(vec![Kind::TensorMemoryMisuse]));
}

#[test]
fn a_multicast_request_to_cancel_answers_every_cta_of_its_cluster() {
    let kinds = |form: &str| {
        let text = format!(
            ".version 9.0\n.target sm_100a\n.address_size 64
            .entry k() .reqntid 1 .reqnctapercluster 2 {{
                .reg .b32 %r; .reg .b128 %answer; .reg .pred %p;
                .shared .align 16 .b8 answer[16]; .shared .align 8 .b64 done;
                mbarrier.init.shared.b64 [done], 1; mbarrier.arrive.expect_tx.shared.b64 _, [done], 16;
                barrier.cluster.arrive; barrier.cluster.wait;
                mov.u32 %r, %cluster_ctarank; setp.eq.u32 %p, %r, 0;
                @%p clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes{form}.b128
                    [answer], [done];
                again: mbarrier.try_wait.parity.shared.b64 %p, [done], 0; @!%p bra again;
                barrier.cluster.arrive; barrier.cluster.wait;
                ld.shared.b128 %answer, [answer];
                clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 %p, %answer; @!%p ret;
                // Whichever CTA asks, it is told the first CTA of a cluster.
                clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 %r, %answer;
                and.b32 %r, %r, 1; setp.ne.u32 %p, %r, 0; @%p trap;
                ret;
            }}"
        );
        let mut cases = Loader::default().load_text(&Input::new("k.ptx", &text)).unwrap();
        let report = cases[0].check(&Options::default()).result.unwrap();
        Vec::from_iter(report.findings.iter().map(|finding| finding.kind))
    };
    assert_eq!(kinds(".multicast::cluster::all"), []);
    assert_eq!(kinds(""), [Kind::Deadlock]);
}

#[test]
fn constant_memory_is_told_from_global() {
    let is_constant = |space: &str, name: &str| {
        format!("cvta.{space}.u64 %d0, {name}; isspacep.const %p, %d0; selp.u32 %r0, 1, 0, %p;")
    };
    gives(&is_constant("const", "table"), 1);
    gives(&is_constant("global", "words"), 0);
}

/// The magnitudes of a format with no infinity, in the order of their codes.
fn magnitudes(exponent_bits: u32, digits: u32) -> Vec<f32> {
    let least = 0.5f32.powi((1 << (exponent_bits - 1)) - 2 + digits as i32);
    let steps = |code: u32| match code >> digits {
        0 => code,
        exponent => (code % (1 << digits) + (1 << digits)) << (exponent - 1),
    };
    (0..1 << (exponent_bits + digits)).map(|code| least * steps(code) as f32).collect()
}

#[test]
fn every_code_of_four_and_six_bits_is_converted_both_ways_and_ties_go_to_even() {
    for (exponent_bits, digits) in [(2, 1), (2, 3), (3, 2)] {
        let (values, name) =
            (magnitudes(exponent_bits, digits), format!("e{exponent_bits}m{digits}x2"));
        let (pair, shift) = if digits == 1 { ("%b", 4) } else { ("%h", 8) };
        let mut body = String::from("mov.u32 %r0, 0;");
        for (code, &value) in values.iter().enumerate() {
            let next = values.get(code + 1).unwrap_or(&f32::INFINITY);
            let even = (code + code % 2).min(values.len() - 1);
            // The second source has the sign, and goes to the low half.
            let [first, second] = [value, -(value + next) / 2.0].map(f32::to_bits);
            let bits = code << shift | values.len() | even;
            let [high, low] = [value, -values[even]].map(f32::to_bits);
            let pair_as_word =
                if digits == 1 { "cvt.u32.u8 %r1, %b" } else { "cvt.u32.u16 %r1, %h" };
            body += &format!(
                "cvt.rn.satfinite.{name}.f32 {pair}, 0f{first:08x}, 0f{second:08x}; {pair_as_word};
                cvt.rn.f16x2.{name} %r2, {pair}; shr.u32 %r3, %r2, 16;
                cvt.u16.u32 %h, %r2; cvt.f32.f16 %r2, %h; cvt.u16.u32 %h, %r3; cvt.f32.f16 %r3, %h;"
            );
            for (register, wanted) in [(1, bits as u32), (2, low), (3, high)] {
                body += &format!("setp.ne.u32 %p, %r{register}, {wanted}; @%p trap;\n");
            }
        }
        gives(&body, 0);
    }
}

#[test]
fn a_scale_is_rounded_to_a_power_of_two() {
    // 3 and 0.25, which come back as `bf16`.
    for (rounding, wanted) in [("rz", 0x4000_3e80), ("rp", 0x4080_3e80)] {
        let scales = format!("cvt.{rounding}.satfinite.ue8m0x2.f32 %h, 0f40400000, 0f3E800000;");
        gives(&format!("{scales} cvt.rn.bf16x2.ue8m0x2 %r0, %h;"), wanted);
    }
}

#[test]
fn a_warps_product_finds_each_narrow_type_and_each_scale_in_its_place() {
    let product = |form: &str, [a, b]: [u32; 2], scales: &str, wanted: f32| {
        let body = format!(
            "mov.b32 %r1, {a}; mov.b32 %r2, {b}; mov.b32 %r3, 0; mov.b32 %r7, 0x81807f7e;
            mov.b32 %r8, 0x48403830;
            mma.sync.aligned.{form} {{%r0, %r4, %r5, %r6}}, {{%r1, %r1, %r1, %r1}}, {{%r2, %r2}},
                {{%r3, %r3, %r3, %r3}} {scales};"
        );
        assert_eq!(check("sm_120a", &body, wanted.to_bits()), Ok(vec![]), "{form}");
    };
    // In every byte, 3 times -1.5.
    for (types, bytes) in [("e2m1.e3m2", [0x14, 0x2e]), ("e2m3.e2m1", [0x14, 0x2c])] {
        let form = format!("m16n8k32.row.col.kind::f8f6f4.f32.{types}.f32");
        product(&form, bytes.map(|it| it * 0x0101_0101), "", 32.0 * -4.5);
    }
    // In every nibble, 3 times 1. Both registers of scales hold 0.5, 1, 2 and 4.
    let scaled = |kind: &str, ty: &str, scales: &str, wanted: f32| {
        let form = format!("m16n8k64.row.col.kind::{kind}.f32.e2m1.e2m1.f32.{ty}");
        product(&form, [0x5555_5555, 0x2222_2222], scales, 3.0 * wanted);
    };
    scaled("mxf4.block_scale", "ue8m0", ", %r7, {0, 0}, %r7, {2, 0}", 32.0 * (1.0 + 4.0));
    let all = ", %r8, {0, 0}, %r8, {0, 0}";
    scaled("mxf4nvf4.block_scale.scale_vec::4X", "ue4m3", all, 16.0 * (0.25 + 1.0 + 4.0 + 16.0));
}
