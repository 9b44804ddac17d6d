//! Compiled kernels that check their own results, for lowerings that need a whole warp to show.

mod blackwell;
mod hardware_maps;
mod hopper;
mod rules;
mod tensor_values;

use warpsift::ir::Job;
use warpsift::launch::{Call, Code, add_launch, find_kernel};
use warpsift::sim::{Kind, Options};
use warpsift::{Case, Heading, Input};

fn findings(kernel: &str) -> Vec<Kind> {
    let code = Code::new(Input::new("checks.ptx", include_str!("checks.ptx"))).unwrap();
    let mut job = Job::new(code.target().unwrap().into());
    let module = job.add_module(code.read(&job.target, &[kernel]).unwrap());
    let call = Call { grid: [1, 1, 1], block: [32, 1, 1], ..Call::default() };
    add_launch(&mut job, &module, find_kernel(&module.program, kernel).unwrap(), &call).unwrap();
    let outcome = Case::new(Heading::of_file("checks.ptx"), job).check(&Options::default());
    outcome.result.unwrap().findings.iter().map(|finding| finding.kind).collect()
}

fn kinds_in(text: &str) -> Vec<Kind> {
    let mut cases = warpsift::Loader::default().load_text(&Input::new("k.ptx", text)).unwrap();
    let report = cases[0].check(&Options::default()).result.unwrap();
    report.findings.iter().map(|finding| finding.kind).collect()
}

#[test]
fn a_check_that_does_not_hold_is_found() {
    assert_eq!(findings("wrong"), [Kind::Assertion]);
}

#[test]
fn wmma_multiplies_in_every_shape_and_order() {
    for kernel in ["wmma_square", "wmma_tall", "wmma_wide"] {
        assert_eq!(findings(kernel), [], "{kernel}");
    }
}

#[test]
fn collectives_keep_to_their_segments() {
    assert_eq!(findings("shuffles"), []);
}

#[test]
fn calls_recurse_pass_structs_and_go_through_tables() {
    assert_eq!(findings("calls"), []);
}

#[test]
fn only_a_true_predicate_hides_an_uninitialised_one_from_or() {
    assert_eq!(findings("or_true"), []);
    assert_eq!(findings("or_false"), [Kind::Uninitialised]);
}

#[test]
fn a_product_of_single_bits_reads_32_bytes_of_each_line() {
    // Every row of both tiles is this core matrix's, whose bytes have three bits set.
    let text = ".version 8.0\n.target sm_90a\n.address_size 64
        .entry k() .reqntid 128 {
            .reg .b32 %d<4>, %at; .reg .pred %p; .shared .align 128 .b8 tile[128];
            mov.u32 %at, tile; mov.u32 %d0, %tid.x; add.u32 %at, %at, %d0;
            st.shared.u8 [%at], 0x38; fence.proxy.async; bar.sync 0;
            wgmma.fence.sync.aligned;
            wgmma.mma_async.sync.aligned.m64n8k256.s32.b1.b1.and.popc {%d0, %d1, %d2, %d3}, 0, 0, 0;
            wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
            setp.ne.u32 %p, %d3, 96; @%p trap;
            ret;
        }";
    assert_eq!(kinds_in(text).len(), 0);
}

#[test]
fn a_branch_that_only_computes_passes_a_racing_read_on_to_its_results() {
    // The second warp reads what thread 0 overwrites, as a replica of a small tile does.
    let findings = |test: &str, side: &str, storer: u32| {
        let text = format!(
            ".version 8.0\n.target sm_90\n.address_size 64\n.global .u32 cell; .global .u32 out;
            .entry k() .reqntid 64 {{
                .reg .b32 %t, %v, %w; .reg .pred %p;
                mov.u32 %t, %ctaid.x; setp.ne.u32 %p, %t, 0; @%p ret;
                mov.u32 %t, %tid.x; mov.u32 %w, %t; ld.global.u32 %v, [cell];
                bar.warp.sync -1;
                setp.{test}.u32 %p, %v, 100; @%p bra JOIN;
                mul.lo.u32 %w, %w, %t; add.u32 %w, %w, 3; {side}
            JOIN:
                setp.eq.u32 %p, %t, 0; @%p st.global.u32 [cell], 7;
                setp.eq.u32 %p, %t, {storer}; @%p st.global.u32 [out], %w;
                ret;
            }}"
        );
        kinds_in(&text).len()
    };
    for test in ["lt", "gt"] {
        assert_eq!(findings(test, "", 0), 0, "{test}");
        assert_eq!(findings(test, "", 32), 1, "{test}");
        assert_eq!(findings(test, "red.global.add.u32 [out], 1;", 64), 1, "{test}");
    }
}

#[test]
fn the_kernels_of_a_file_share_its_code_and_not_its_variables() {
    let kernel = |name| format!(".entry {name}() {{ red.global.add.u32 [count], 1; ret; }}\n");
    let head = ".version 8.0\n.target sm_90\n.address_size 64\n.global .u32 count = 5;\n";
    let input = Input::new("two.ptx", &format!("{head}{}{}", kernel("a"), kernel("b")));
    let mut cases = warpsift::Loader::default().load_text(&input).unwrap();
    assert!(std::ptr::eq(cases[0].program().unwrap(), cases[1].program().unwrap()));
    for case in &mut cases {
        case.check(&Options::default()).result.unwrap();
        assert_eq!(case.job.buffers[0].bytes, (5u32 + 4 * 256).to_le_bytes());
    }
}

#[test]
fn edits_of_two_fields_of_a_tensor_map_race() {
    let kinds = |between: &str| {
        kinds_in(&format!(
            ".version 8.8\n.target sm_90a\n.address_size 64
            .entry k() .reqntid 64 {{
                .reg .b32 %t; .reg .pred %p; .shared .align 128 .b8 map[128];
                mov.u32 %t, %tid.x; and.b32 %t, %t, 31; shl.b32 %t, %t, 2;
                .reg .b32 %at; mov.u32 %at, map; add.u32 %at, %at, %t; st.shared.u32 [%at], 0;
                bar.sync 0; mov.u32 %t, %tid.x;
                setp.eq.u32 %p, %t, 0; @%p tensormap.replace.tile.swizzle_mode.shared::cta.b1024.b32 [map], 3;
                {between}
                setp.eq.u32 %p, %t, 32; @%p tensormap.replace.tile.elemtype.shared::cta.b1024.b32 [map], 6;
                ret;
            }}"
        ))
    };
    assert_eq!([kinds("bar.sync 0;"), kinds("")], [vec![], vec![Kind::Race]]);
}

#[test]
fn a_store_that_lanes_may_skip_does_not_settle_a_load_of_tensor_memory() {
    let kinds = |guard: &str| {
        kinds_in(&format!(
            ".version 8.8\n.target sm_100a\n.address_size 64
            .entry k() .reqntid 160 {{
                .reg .b32 %t, %w, %base, %v, %at; .reg .pred %p, %never;
                .shared .align 4 .u32 slot; .shared .align 4 .u32 out[32];
                mov.u32 %t, %tid.x; shr.u32 %w, %t, 5; setp.gt.u32 %never, %t, 999;
                setp.eq.u32 %p, %w, 4; @%p bra OTHER;
                setp.ne.u32 %p, %w, 0; @%p ret;
                mov.u32 %at, out; mad.lo.u32 %at, %t, 4, %at;
                tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [slot], 32;
                ld.shared.u32 %base, [slot];
                tcgen05.st.sync.aligned.32x32b.x1.b32 [%base], {{%t}}; tcgen05.wait::st.sync.aligned;
                tcgen05.ld.sync.aligned.32x32b.x1.b32 {{%v}}, [%base];
                {guard} st.shared.u32 [%at], %v;
                bar.sync 1, 64; st.shared.u32 [%at], %v; bar.sync 2, 64;
                tcgen05.dealloc.cta_group::1.sync.aligned.b32 %base, 32;
                ret;
            OTHER:
                bar.sync 1, 64; ld.shared.u32 %base, [slot];
                tcgen05.st.sync.aligned.32x32b.x1.b32 [%base], {{%t}}; tcgen05.wait::st.sync.aligned;
                bar.sync 2, 64;
                ret;
            }}"
        ))
    };
    assert_eq!([kinds(""), kinds("@%never")], [vec![], vec![Kind::Race]]);
}
