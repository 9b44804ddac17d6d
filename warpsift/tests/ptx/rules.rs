//! Bounds of single variables, and the rules of single instructions, in both passes. Where a name
//! says "on a GPU", an H200 gave the result.

use warpsift::ir::{Job, Launch, TensorMap, Type};
use warpsift::launch::{Code, find_kernel};
use warpsift::sim::{Options, Report};
use warpsift::{Case, Heading, Input};

/// A kernel in which `%t` is the thread's id, `%out` has 4,096 bytes and `%map` describes them.
#[derive(Clone)]
struct Kernel {
    body: String,
    outside: &'static str,
    directives: &'static str,
    threads: u32,
    ctas: u32,
    element: Type,
    words: Vec<u32>,
}

fn kernel(body: &str) -> Kernel {
    let (outside, directives, words) = Default::default();
    Kernel {
        body: body.into(),
        outside,
        directives,
        threads: 1,
        ctas: 1,
        element: Type::F32,
        words,
    }
}

impl Kernel {
    fn threads(self, threads: u32) -> Self {
        Kernel { threads, ..self }
    }

    fn in_a_pair(self) -> Self {
        Kernel { directives: ".reqnctapercluster 2", ctas: 2, ..self }
    }

    fn run(&self, options: &Options) -> (Report, Vec<u32>) {
        let Kernel { body, outside, directives, element, .. } = self;
        let text = format!(
            ".version 9.0\n.target sm_90a\n.address_size 64\n{outside}
            .entry k(.param .u64 out, .param .align 64 .b8 map[128]) {directives} {{
                .reg .b32 %t, %r<9>; .reg .b64 %out, %map, %d<3>; .reg .pred %p;
                mov.u32 %t, %tid.x; ld.param.u64 %out, [out]; cvta.param.u64 %map, map;
                {body}
                ret;
            }}"
        );
        let code = Code::new(Input::new("k.ptx", &text)).unwrap();
        let mut job = Job::new(code.target().unwrap().into());
        let words = self.words.iter().copied().chain(std::iter::repeat(0)).take(1024);
        let address =
            job.add_buffer("out", Type::U32, words.flat_map(u32::to_le_bytes).collect()).address;
        let map = TensorMap {
            address,
            element: *element,
            rank: 1,
            dims: [64, 1, 1, 1, 1],
            strides: [0; 4],
            box_dims: [32 / element.bytes() as u32, 1, 1, 1, 1],
            element_strides: [1; 5],
            swizzle_bytes: 0,
            fills_with_nan: false,
            ..TensorMap::default()
        };
        let module = job.add_module(code.read(&job.target, &["k"]).unwrap());
        let id = find_kernel(&module.program, "k").unwrap();
        let mut launch = Launch::new(module, id, [self.ctas, 1, 1], [self.threads, 1, 1]);
        launch.arguments = [&address.to_le_bytes()[..], &[0; 56], &map.encode()].concat();
        launch.dynamic_shared_bytes = if outside.contains(".extern") { 64 } else { 0 };
        job.launches.push(launch);
        let mut case = Case::new(Heading::of_file("k.ptx"), job);
        let report = case.check(options).result.unwrap();
        let words = case.job.buffers[0].bytes.as_chunks().0.iter();
        (report, words.map(|&word| u32::from_le_bytes(word)).collect())
    }

    /// The kinds of its findings, which the fast pass must not hide.
    #[track_caller]
    fn kinds(&self) -> Vec<&'static str> {
        let [both, precise] = [true, false].map(|sieve| {
            let (report, _) = self.run(&Options { sieve, ..Options::default() });
            let mut kinds = Vec::from_iter(report.all_findings().map(|it| it.kind.name()));
            kinds.dedup();
            kinds
        });
        assert_eq!(both, precise, "{}", self.body);
        both
    }
}

const CLEAN: [&str; 0] = [];
const INVALID: [&str; 1] = ["invalid-operation"];
const OUTSIDE: [&str; 1] = ["out-of-bounds"];
const MISALIGNED: [&str; 1] = ["misaligned"];

/// `%r0`, `%r1` and `%r2` are the addresses of three arrays of 128 bytes, and `%r3` is `4 * %t`.
fn arrays(space: &str, body: &str) -> Kernel {
    kernel(&format!(
        ".{space} .align 128 .b8 a[128], b[128], c[128];
        mov.u32 %r0, a; mov.u32 %r1, b; mov.u32 %r2, c; shl.b32 %r3, %t, 2; {body}"
    ))
}

#[test]
fn an_access_is_held_to_the_variable_that_its_address_came_from() {
    let ways = [
        "add.u32 %r4, %r1, %r3;",
        "mad.lo.u32 %r4, %t, 4, %r1;",
        "add.u32 %r4, %r1, 127; and.b32 %r4, %r4, -128; or.b32 %r4, %r4, %r3;",
        "add.u32 %r4, %r1, %r3; shr.u32 %r5, %r4, 3; and.b32 %r5, %r5, 16; xor.b32 %r4, %r4, %r5;",
        "add.u32 %r4, %r0, %r3; sub.u32 %r4, %r4, %r0; add.u32 %r4, %r4, %r1;",
        "mov.u32 %r4, %r1; mov.u32 %r5, 0; again: setp.lt.u32 %p, %r5, %t; @!%p bra done;
         add.u32 %r4, %r4, 4; add.u32 %r5, %r5, 1; bra again; done:",
    ];
    for (space, way) in ["shared", "local"].iter().flat_map(|space| ways.map(|way| (space, way))) {
        let generic = format!("cvt.u64.u32 %d0, %r4; cvta.{space}.u64 %d0, %d0; st.u32 [%d0");
        for store in [format!("st.{space}.u32 [%r4"), generic] {
            let at = |offset| arrays(space, &format!("{way} {store} + {offset}], 1;")).threads(32);
            assert_eq!(
                [0, 4, -4].map(|offset| at(offset).kinds()),
                [&CLEAN[..], &OUTSIDE, &OUTSIDE]
            );
        }
    }
}

#[test]
fn the_same_bytes_through_their_own_variable_do_not_hide_an_overrun() {
    for (space, access) in [
        ("shared", "ld.shared.u32 %r5, [%r4 + 128];"),
        ("shared", "st.shared.u32 [%r4 + 128], 1;"),
        ("shared", "red.shared.add.u32 [%r4 + 128], 1;"),
        ("shared", "cp.async.ca.shared.global [%r4 + 128], [%out], 4; cp.async.wait_all;"),
        ("local", "ld.local.u32 %r5, [a + 128];"),
    ] {
        let fill = format!("st.{space}.u32 [b], 1; add.u32 %r4, %r0, %r3;");
        assert_eq!(arrays(space, &format!("{fill} {access}")).kinds(), OUTSIDE, "{access}");
    }
}

#[test]
fn an_address_from_two_variables_or_from_memory_is_held_to_the_whole() {
    for way in [
        "setp.eq.u32 %p, %t, 0; selp.u32 %r4, %r0, %r1, %p;",
        "sub.u32 %r4, %r1, %r0; mad.lo.u32 %r4, %r4, %t, %r0;",
        "xor.b32 %r4, %r1, %r0; xor.b32 %r4, %r4, %r0; add.u32 %r4, %r4, %r3;",
        "add.u32 %r5, %r2, %r3; st.shared.u32 [%r5], %r1; ld.shared.u32 %r4, [%r5];
         sub.u32 %r4, %r4, %r0; add.u32 %r4, %r4, %r0; add.u32 %r4, %r4, %r3;",
    ] {
        let body = format!("{way} st.shared.u32 [%r4], %t;");
        assert_eq!(arrays("shared", &body).threads(2).kinds(), CLEAN, "{way}");
    }
}

#[test]
fn all_dynamic_arrays_are_one_block() {
    let store = |to: &str| Kernel {
        outside: ".extern .shared .align 4 .b8 one[]; .extern .shared .align 16 .b8 other[];",
        ..arrays("shared", &format!("st.shared.u32 [one + 60], 1; st.shared.u32 [{to}], 1;"))
    };
    assert_eq!(store("other + 60").kinds(), CLEAN);
    for outside in ["other + 64", "other + -4", "c + 128"] {
        assert_eq!(store(outside).kinds(), OUTSIDE);
    }
    let (report, _) = store("c + 128").run(&Options::default());
    assert!(report.findings[0].message.ends_with("past the end of `c`, which has 128 bytes"));
}

/// `%r0` and `%r1` are a CTA's own barrier and its peer's, and `%d1` is the peer's, as generic.
fn with_peer(body: &str) -> Kernel {
    let meet = "barrier.cluster.arrive; barrier.cluster.wait;";
    let start = ".shared .align 8 .b64 m[2]; mov.u32 %r0, m; mbarrier.init.shared.b64 [m], 9;
        st.shared.u32 [m + 8], 0; mov.u32 %r2, %cluster_ctarank; xor.b32 %r2, %r2, 1;
        mapa.shared::cluster.u32 %r1, %r0, %r2; cvta.shared.u64 %d0, m; mapa.u64 %d1, %d0, %r2;";
    kernel(&format!("{start} {meet} {body} {meet}")).in_a_pair()
}

#[test]
fn only_some_instructions_reach_a_peer_on_a_gpu() {
    for (body, kinds) in [
        ("ld.shared.u32 %r3, [%r0 + 8]; ld.shared.u32 %r3, [m + 8];", &CLEAN[..]),
        ("ld.shared::cluster.u32 %r3, [%r1 + 8];", &CLEAN),
        ("ld.shared.u32 %r3, [%r1 + 8];", &INVALID),
        ("and.b32 %r0, %r0, 0xffffff; ld.shared.u32 %r3, [%r0 + 8];", &INVALID),
        ("mbarrier.arrive.release.cluster.b64 _, [%d1];", &CLEAN),
        ("mbarrier.expect_tx.relaxed.cluster.b64 [%d1], 16;", &CLEAN),
        ("mbarrier.arrive.release.cluster.b64 %d2, [%d1];", &["barrier-misuse"]),
        ("mbarrier.test_wait.parity.b64 %p, [%d1], 1;", &["barrier-misuse"]),
        ("cp.async.mbarrier.arrive.b64 [%d1];", &["barrier-misuse"]),
    ] {
        assert_eq!(with_peer(body).kinds(), kinds, "{body}");
    }
}

#[test]
fn a_kernel_cannot_write_the_constants_that_it_names() {
    let with = |access: &str| Kernel {
        outside: ".const .align 4 .u32 table[2] = {1, 2};",
        ..kernel(&format!("cvta.const.u64 %d0, table; {access}"))
    };
    assert_eq!(with("ld.u32 %r0, [%d0];").kinds(), CLEAN);
    for write in ["st.u32 [%d0], 5;", "st.volatile.u32 [%d0], 5;", "red.add.u32 [%d0], 5;"] {
        assert_eq!(with(write).kinds(), INVALID, "{write}");
    }
}

fn load_box(from: i32) -> String {
    format!(
        ".shared .align 128 .b8 box[32]; .shared .align 8 .b64 m;
        mbarrier.init.shared.b64 [m], 1; mbarrier.arrive.expect_tx.shared.b64 _, [m], 32;
        cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes
            [box], [%map, {{{from}}}], [m];
        wait: mbarrier.try_wait.parity.shared.b64 %p, [m], 0; @!%p bra wait;"
    )
}

fn store_box(kind: &str, to: i32) -> Kernel {
    kernel(&format!(
        ".shared .align 128 .b8 box[32];
        st.shared.v4.u32 [box], {{1, 1, 1, 1}}; st.shared.v4.u32 [box + 16], {{1, 1, 1, 1}};
        fence.proxy.async;
        cp{kind}.async.bulk.tensor.1d.global.shared::cta.bulk_group [%map, {{{to}}}], [box];
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
    ))
}

#[test]
fn a_box_starts_where_it_may_on_a_gpu() {
    let loads = [-4, 60, 1].map(|from| kernel(&load_box(from)).kinds());
    assert_eq!(loads, [&CLEAN[..], &CLEAN, &MISALIGNED]);
    let stores = [-4, 60, 1].map(|to| store_box("", to).kinds());
    assert_eq!(stores, [&INVALID[..], &CLEAN, &MISALIGNED]);
}

#[test]
fn a_tensor_takes_the_reductions_that_it_does_on_a_gpu() {
    use Type::*;
    for (op, taken, refused) in [
        (".reduce.add", &[Tf32, F64][..], &[U8, U16, I64][..]),
        (".reduce.min", &[], &[U16, F32, F64]),
        (".reduce.inc", &[], &[I32]),
        (".reduce.and", &[I32], &[I64, F16, F32]),
    ] {
        let kinds = |&element: &Type| Kernel { element, ..store_box(op, 0) }.kinds();
        assert!(taken.iter().map(kinds).all(|kinds| kinds == CLEAN), "{op}");
        assert!(refused.iter().map(kinds).all(|kinds| kinds == INVALID), "{op}");
    }
}

#[test]
fn a_map_of_tf32_rounds_as_on_a_gpu() {
    let pairs = [
        (0x3f80_1000, 0x3f80_0000),
        (0x3f80_3000, 0x3f80_4000),
        (0x3f80_1001, 0x3f80_2000),
        (0x7f7f_ffff, 0x7f80_0000),
        (0x7f80_0001, 0x7fff_e000),
        (0xffc0_0001, 0x7fff_e000),
        (0x0000_1800, 0x0000_2000),
        (0x807f_ffff, 0x8080_0000),
    ];
    let show = |at| {
        let words = "{%r0, %r1, %r2, %r3}";
        format!(
            "ld.shared.v4.u32 {words}, [box + {at}]; st.global.v4.u32 [%out + {}], {words};",
            256 + at
        )
    };
    let (words, rounded): (Vec<u32>, Vec<u32>) = pairs.into_iter().unzip();
    let load =
        Kernel { element: Type::Tf32, words, ..kernel(&(load_box(0) + &show(0) + &show(16))) };
    for sieve in [true, false] {
        assert_eq!(load.run(&Options { sieve, ..Options::default() }).1[64..72], rounded);
    }
}

#[test]
fn a_warp_loads_one_aligned_wmma_matrix() {
    let load = |address: &str, stride: &str| {
        kernel(&format!(
            "mul.wide.u32 %d0, %t, 16; add.u64 %d0, %d0, %out;
            wmma.load.a.sync.aligned.row.m16n16k16.bf16 {{%r0, %r1, %r2, %r3}}, [{address}], {stride};"
        ))
        .threads(32)
    };
    assert_eq!([load("%out + 16", "24").kinds(), load("%out", "0").kinds()], [CLEAN; 2]);
    assert_eq!([load("%out + 8", "16").kinds(), load("%out", "20").kinds()], [MISALIGNED; 2]);
    assert_eq!([load("%d0", "16").kinds(), load("%out", "16").threads(16).kinds()], [INVALID; 2]);
}

#[test]
fn rows_and_prefetches_fail_where_they_do_on_a_gpu() {
    let rows = kernel("ldmatrix.sync.aligned.m8n8.x1.b16 {%r0}, [%out];").threads(32);
    assert_eq!(rows.kinds(), INVALID);
    let prefetch = |at| kernel(&format!("cp.async.bulk.prefetch.L2.global [%out + {at}], 16;"));
    assert_eq!([prefetch(16).kinds(), prefetch(4).kinds()], [&CLEAN[..], &MISALIGNED]);
}

#[test]
fn a_product_needs_four_warps_with_the_same_descriptors() {
    let product = |mask: u32| {
        kernel(&format!(
            ".shared .align 128 .b8 tile[256]; mov.u32 %r0, tile; and.b32 %r1, %t, 63;
            mad.lo.u32 %r0, %r1, 4, %r0; st.shared.u32 [%r0], 0; fence.proxy.async; bar.sync 0;
            and.b32 %r1, %t, {mask}; min.u32 %r1, %r1, 1; mul.wide.u32 %d0, %r1, 8;
            wgmma.fence.sync.aligned;
            wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {{%r4, %r5}}, %d0, %d0, 0, 1, 1, 0, 0;
            wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
        ))
    };
    assert_eq!(product(0).threads(128).kinds(), CLEAN);
    assert_eq!(product(0).threads(64).kinds(), INVALID);
    assert_eq!(product(1).threads(128).kinds(), INVALID);
    assert_eq!(product(64).threads(128).kinds(), ["barrier-misuse"]);
}

#[test]
fn registers_are_handed_over_as_on_a_gpu() {
    let changes = |list: &[(&str, u32)]| -> String {
        list.iter()
            .map(|(way, count)| format!("setmaxnreg.{way}.sync.aligned.u32 {count};"))
            .collect()
    };
    // The warps that take come first, so they must wait.
    let specialised = |directives, takers: &[_], givers: &[_]| Kernel {
        directives,
        ..kernel(&format!(
            "setp.ge.u32 %p, %t, 256; @%p bra give; {} ret; give: {}",
            changes(takers),
            changes(givers)
        ))
        .threads(384)
    };
    let bounds = ".maxntid 384 .minnctapersm 1";
    for (directives, takers, givers, kinds) in [
        (bounds, &[("inc", 232)][..], &[("dec", 40)][..], &CLEAN[..]),
        (bounds, &[("inc", 168), ("inc", 240)], &[("dec", 24)], &CLEAN),
        (".maxnreg 168", &[("inc", 240)], &[("dec", 40)], &["deadlock"]),
        (bounds, &[("inc", 240)], &[("dec", 40)], &["deadlock"]),
        (bounds, &[("inc", 232)], &[], &["deadlock"]),
        (bounds, &[("inc", 232), ("inc", 200)], &[("dec", 40)], &INVALID),
        (bounds, &[], &[("dec", 40), ("dec", 64)], &INVALID),
        // With no count to start from, the assembler drops them.
        (".maxntid 384", &[("inc", 240)], &[("dec", 40)], &CLEAN),
    ] {
        assert_eq!(specialised(directives, takers, givers).kinds(), kinds, "{takers:?} {givers:?}");
    }
}

#[test]
fn recursion_has_the_stack_that_it_has_on_a_gpu() {
    let descend = |depth: u32| {
        Kernel {
        outside: ".func down(.reg .b32 left) { .reg .pred %q; .reg .b32 less;
            setp.eq.u32 %q, left, 0; @%q ret; sub.u32 less, left, 1; call down, (less); membar.cta; ret; }",
        ..kernel(&format!("mov.u32 %r0, {depth}; call down, (%r0);"))
    }
    };
    assert_eq!([descend(50).kinds(), descend(130).kinds()], [&CLEAN[..], &["assertion"]]);
}
