//! Tensor maps in the GPU's own layout, as CuTe DSL writes and edits them.

use warpsift::ir::{TensorMap, Type, hardware_map};
use warpsift::sim::{Options, Report};
use warpsift::{Input, Loader};

type Words = [u32; 16];

/// Of 256 rows of 512 singles, in boxes of 64 by 32, as CuTe DSL 4.9 wrote it.
const OF_CUTE: Words =
    [0, 0x1_0040, 0x25_63a2, 0x80, 0x8000, 0, 0, 0, 511, 255, 0, 0, 0, 31 << 24, 63, 0];

fn bytes_of(words: Words) -> [u8; TensorMap::BYTES] {
    bytemuck::cast([words, [0; 16]])
}

fn padded<const N: usize>(values: &[u64], padding: u64) -> [u64; N] {
    std::array::from_fn(|at| values.get(at).copied().unwrap_or(padding))
}

/// What a driver was asked for, with the code that kernels have for its type, and what it wrote.
/// `tools/vectors/maps.py` recorded them.
fn recorded() -> impl Iterator<Item = (TensorMap, usize, Words)> {
    include_str!("hardware_maps.txt").lines().map(|line| {
        let numbers = |field: &str| {
            Vec::from_iter(field.split_whitespace().flat_map(|it| u64::from_str_radix(it, 16)))
        };
        let fields = Vec::from_iter(line.split(';').map(numbers));
        let axes = |field: usize| padded(&fields[field], 1).map(|it| it as u32);
        let [address, element, swizzle, fill] = padded(&fields[0], 0);
        let code = [0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 8, 11, 12][element as usize];
        let map = TensorMap {
            address,
            element: TensorMap::ELEMENTS[code],
            rank: fields[1].len(),
            dims: axes(1),
            strides: padded(&fields[2], 0),
            box_dims: axes(3),
            element_strides: axes(4),
            swizzle_bytes: TensorMap::SWIZZLES[swizzle as usize],
            fills_with_nan: fill == 1,
            ..TensorMap::default()
        };
        (map, code, padded(&fields[5], 0).map(|it| it as u32))
    })
}

/// A warp puts these words in shared memory, where one lane edits them, and publishes them as `map`.
/// That lane then runs `rest`. Returns the bytes of `map` too.
fn publish(words: Words, edits: &[String], rest: &str) -> (Report, Vec<u8>) {
    let stores = (0..16).map(|at| format!("@%p st.shared.u32 [own+{}], {};", 4 * at, words[at]));
    let edits = edits.iter().map(|edit| {
        let (field, operands) = edit.split_once(' ').unwrap();
        let ty = if matches!(field, "global_address" | "global_stride") { "b64" } else { "b32" };
        format!("@%p tensormap.replace.tile.{field}.shared::cta.b1024.{ty} [own], {operands};")
    });
    let text = format!(
        ".version 9.0\n.target sm_90a\n.address_size 64
        .global .align 128 .b8 map[128]; .global .align 16 .u32 words[8];
        .entry k() .reqntid 32 {{
            .reg .b32 %t; .reg .b64 %map, %words; .reg .pred %p; .shared .align 128 .b8 own[128];
            mov.u32 %t, %ctaid.x; setp.ne.u32 %p, %t, 0; @%p ret;
            mov.u32 %t, %tid.x; setp.eq.u32 %p, %t, 0;
            cvta.global.u64 %map, map; cvta.global.u64 %words, words;
            {}
            tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned
                [map], [own], 128;
            @!%p ret; fence.proxy.tensormap::generic.acquire.gpu [%map], 128;
            {rest}
            ret;
        }}",
        String::from_iter(stores.chain(edits))
    );
    let [fast, precise] = [true, false].map(|sieve| {
        let mut cases = Loader::default().load_text(&Input::new("k.ptx", &text)).unwrap();
        let report = cases[0].check(&Options { sieve, ..Options::default() }).result.unwrap();
        assert!(report.findings.is_empty(), "{report:?}");
        (report, cases[0].job.buffers.iter().find(|it| it.name == "map").unwrap().bytes.clone())
    });
    assert_eq!((fast.0.verdict, &fast.1), (precise.0.verdict, &precise.1));
    fast
}

#[test]
fn a_map_of_cute_dsl_has_the_shape_that_it_was_given() {
    let wanted = TensorMap {
        address: 0x1_0040 << 32,
        element: Type::Tf32,
        rank: 3,
        dims: [512, 256, 1, 1, 1],
        strides: [2048, 256 * 2048, 0, 0],
        box_dims: [32, 64, 1, 1, 1],
        swizzle_bytes: 128,
        ..TensorMap::default()
    };
    assert_eq!(TensorMap::decode(&bytes_of(OF_CUTE)), Some(wanted));
}

#[test]
fn the_maps_of_a_real_driver_say_what_it_was_asked() {
    for (wanted, _, words) in recorded() {
        assert_eq!(hardware_map::decode(&bytes_of(words)), Some(wanted));
    }
}

#[test]
fn a_kernel_may_copy_half_of_a_map_and_replace_each_field() {
    for (wanted, code, _) in recorded().step_by(3) {
        let swizzle = TensorMap::SWIZZLES.iter().position(|&it| it == wanted.swizzle_bytes);
        let mut edits = vec![
            format!("global_address {}", wanted.address),
            format!("rank {}", wanted.rank - 1),
            format!("elemtype {code}"),
            format!("swizzle_mode {}", swizzle.unwrap()),
            format!("fill_mode {}", u32::from(wanted.fills_with_nan)),
            "interleave_layout 0".into(),
        ];
        for axis in 0..5 {
            edits.extend([
                format!("global_dim {axis}, {}", wanted.dims[axis]),
                format!("global_stride {axis}, {}", wanted.strides.get(axis).unwrap_or(&16)),
                format!("box_dim {axis}, {}", wanted.box_dims[axis]),
                format!("element_stride {axis}, {}", wanted.element_strides[axis]),
            ]);
        }
        let (_, bytes) = publish(OF_CUTE, &edits, "");
        assert_eq!(TensorMap::decode(bytes.first_chunk().unwrap()), Some(wanted));
    }
}

#[test]
fn a_copy_follows_a_map_unless_a_bit_of_it_is_not_understood() {
    let edits =
        ["global_address %words", "rank 0", "global_dim 0, 4", "box_dim 0, 8", "swizzle_mode 0"];
    // The tensor ends half way through the box.
    let store = "st.shared.v4.u32 [own], {1, 2, 3, 4}; st.shared.v4.u32 [own+16], {5, 6, 7, 8};
        fence.proxy.async;
        cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%map, {0}], [own];
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;
        ld.global.u32 %t, [words+12]; setp.ne.u32 %p, %t, 4; @%p trap;
        ld.global.u32 %t, [words+16]; setp.ne.u32 %p, %t, 0; @%p trap;";
    let stopped = |words| publish(words, &edits.map(String::from), store).0.stopped;
    assert!(stopped(OF_CUTE).is_none());
    // Among the modes: im2col, interleaving, rounded integers and a swizzle that flips bytes.
    let modes = [0, 11, 12, 9, 20, 22, 31].map(|bit| (2, bit));
    for (word, bit) in modes.into_iter().chain([(13, 15), (13, 23)]) {
        let mut words = OF_CUTE;
        words[word] ^= 1 << bit;
        let reason = stopped(words).map(|it| it.reason);
        assert!(reason.is_some_and(|it| it.contains("own layout")), "bit {bit} of word {word}");
    }
}

#[test]
fn a_bad_stride_does_not_pass_for_the_gpus_layout() {
    let map = TensorMap { rank: 2, strides: [130, 0, 0, 0], ..TensorMap::default() };
    assert_eq!(TensorMap::decode(&map.encode()), Some(map));
}
