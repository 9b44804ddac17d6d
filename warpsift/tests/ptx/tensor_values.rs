//! The values of `tcgen05`'s products and copies, on random operands, in both passes. Each test lays
//! its operands out by the ISA's rules, and computes what it expects in `f64`.

use std::iter::zip;

use warpsift::sim::Options;
use warpsift::{Input, Loader};

const LANES: usize = 128;
const COLUMNS: usize = 64;
const SHARED_BYTES: usize = 16 << 10;
/// Where `b` starts in shared memory, and `a` and the scales in tensor memory.
const B_AT: usize = 8 << 10;
const A_COLUMN: usize = 32;
const SCALE_COLUMNS: [usize; 2] = [48, 56];
/// A descriptor's steps: to the next 16 bytes along a line, and to the next 8 lines.
const STEPS: [usize; 2] = [128, 512];

/// What one CTA holds.
#[derive(Clone)]
struct Memories {
    shared: Vec<u8>,
    cells: Vec<[u32; COLUMNS]>,
}

/// The bits of an element, and its value.
type Element = (u32, f64);

#[derive(Clone, Copy)]
struct Format {
    /// In an instruction's descriptor.
    code: u32,
    bits: usize,
    /// Of the exponent; an integer has none.
    exponent: u32,
}

const F16: Format = Format { code: 0, bits: 16, exponent: 5 };
const BF16: Format = Format { code: 1, bits: 16, exponent: 8 };
const TF32: Format = Format { code: 2, bits: 32, exponent: 8 };
const E4M3: Format = Format { code: 0, bits: 8, exponent: 4 };
const E5M2: Format = Format { code: 1, bits: 8, exponent: 5 };
const E2M3: Format = Format { code: 3, bits: 6, exponent: 2 };
const E3M2: Format = Format { code: 4, bits: 6, exponent: 3 };
const E2M1: Format = Format { code: 5, bits: 4, exponent: 2 };
const PACKED_E2M1: Format = Format { code: 1, ..E2M1 };
const U8: Format = Format { code: 0, bits: 8, exponent: 0 };
const S8: Format = Format { code: 1, ..U8 };

fn random(seed: [usize; 3]) -> u32 {
    let mix = |state: u64, it: usize| {
        let state = (state ^ it as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        state ^ state >> 29
    };
    (seed.into_iter().chain([0]).fold(1, mix) >> 32) as u32
}

impl Format {
    /// Floats have few digits and lie near 1, so that every sum is exact.
    fn draw(self, random: u32) -> Element {
        if self.exponent == 0 {
            let byte = random as u8;
            return (byte.into(), if self.code == 1 { (byte as i8).into() } else { byte.into() });
        }
        let (sign, power, half) = (random & 1, random >> 1 & 1, random >> 2 & 1);
        let digits = self.bits as u32 - 1 - self.exponent;
        let exponent = (1 << (self.exponent - 1)) - 1 + power;
        let value = f64::from((2 + half) << power) / if sign == 1 { -2.0 } else { 2.0 };
        (sign << (self.bits - 1) | exponent << digits | half << (digits - 1), value)
    }
}

impl Memories {
    fn random(rank: usize) -> Self {
        Memories {
            shared: (0..SHARED_BYTES).map(|at| random([rank, 0, at]) as u8).collect(),
            cells: (1..=LANES).map(|it| std::array::from_fn(|at| random([rank, it, at]))).collect(),
        }
    }
}

/// The bit of an unswizzled matrix at which a line has this one.
fn bit_in_shared(line: usize, bit: usize) -> usize {
    8 * (line / 8 * STEPS[1] + line % 8 * 16 + bit / 128 * STEPS[0]) + bit % 128
}

fn put(bytes: &mut [u8], first: usize, count: usize, bits: u32) {
    for (bit, at) in (first..first + count).enumerate() {
        bytes[at / 8] = bytes[at / 8] & !(1 << (at % 8)) | ((bits >> bit & 1) as u8) << (at % 8);
    }
}

/// One thread issues the instruction for one CTA or two. `%d` is the first column, and `%a` and `%b`
/// describe shared memory. Returns the cells that each is left with.
fn issue(target: &str, instruction: &str, ctas: &[Memories]) -> Vec<[u32; COLUMNS]> {
    let listed = |words: Vec<u32>| Vec::from_iter(words.iter().map(u32::to_string)).join(",");
    let bytes = Vec::from_iter(ctas.iter().flat_map(|it| it.shared.clone()));
    let inputs = listed(bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect());
    let cells = listed(ctas.iter().flat_map(|it| it.cells.concat()).collect());
    let each =
        |count: usize, text: &dyn Fn(usize) -> String| String::from_iter((0..count).map(text));
    let fill = each(SHARED_BYTES / 512, &|row| {
        format!("ld.global.u32 %v, [%from+{0}]; st.shared.u32 [%to+{0}], %v;", 512 * row)
    });
    let store = each(COLUMNS, &|at| {
        format!("ld.global.u32 %v, [%row+{}]; tcgen05.st.{SHAPE} [%own+{at}], {{%v}};", 4 * at)
    });
    let load = each(COLUMNS, &|at| {
        format!("tcgen05.ld.{SHAPE} {{%v}}, [%own+{at}]; st.global.u32 [%row+{}], %v;", 4 * at)
    });
    const SHAPE: &str = "sync.aligned.32x32b.x1.b32";
    let (count, [leading, stride]) = (ctas.len(), STEPS.map(|it| it / 16));
    let (group, meet) =
        (format!("cta_group::{count}"), "barrier.cluster.arrive; barrier.cluster.wait;");
    let text = format!(
        ".version 9.0\n.target {target}\n.address_size 64
        .global .u32 cells[] = {{{cells}}}; .global .u32 inputs[] = {{{inputs}}};
        .entry k() .reqntid {LANES} .reqnctapercluster {count} {{
            .reg .b32 %t, %c, %v, %d, %to, %own; .reg .b64 %a, %b, %from, %row; .reg .pred %p, %first;
            .shared .align 1024 .b8 tile[{SHARED_BYTES}]; .shared .b32 slot; .shared .b64 done;
            mov.u32 %t, %tid.x; mov.u32 %c, %ctaid.x; setp.lt.u32 %first, %t, 32;
            setp.ge.u32 %p, %c, {count}; @%p ret;
            setp.eq.u32 %p, %t, 0; @%p mbarrier.init.shared.b64 [done], 1; {meet}
            @%first tcgen05.alloc.{group}.sync.aligned.shared::cta.b32 [slot], {COLUMNS};
            bar.sync 0; ld.shared.u32 %d, [slot];
            and.b32 %own, %t, 96; mad.lo.u32 %own, %own, 65536, %d;
            mov.u64 %from, inputs; mad.wide.u32 %from, %c, {SHARED_BYTES}, %from;
            mad.wide.u32 %from, %t, 4, %from; mov.u32 %to, tile; mad.lo.u32 %to, %t, 4, %to;
            mad.lo.u32 %t, %c, {LANES}, %t; mov.u64 %row, cells; shl.b32 %v, %t, 2;
            mad.wide.u32 %row, %v, {COLUMNS}, %row;
            {fill} {store} tcgen05.wait::st.sync.aligned; fence.proxy.async; {meet}
            mov.u32 %v, tile; bfe.u32 %v, %v, 4, 14; mad.lo.u32 %v, {leading}, 65536, %v;
            or.b32 %c, {stride}, 0x4000; mov.b64 %a, {{%v, %c}}; add.u64 %b, %a, {};
            setp.eq.u32 %p, %t, 0; @%p {instruction};
            @%p tcgen05.commit.{group}.mbarrier::arrive::one.multicast::cluster.b64 [done], {};
            again: mbarrier.try_wait.parity.shared.b64 %p, [done], 0; @!%p bra again;
            {load} tcgen05.wait::ld.sync.aligned; {meet}
            @%first tcgen05.dealloc.{group}.sync.aligned.b32 %d, {COLUMNS};
            ret;
        }}",
        B_AT / 16,
        (1 << count) - 1,
    );
    let [fast, precise] = [true, false].map(|sieve| {
        let mut cases = Loader::default().load_text(&Input::new("k.ptx", &text)).unwrap();
        let report = cases[0].check(&Options { sieve, ..Options::default() }).result.unwrap();
        assert!(
            report.findings.is_empty() && report.stopped.is_none(),
            "{instruction}: {report:?}"
        );
        let cells = cases[0].job.buffers.iter().find(|it| it.name == "cells").unwrap();
        Vec::from_iter(cells.bytes.chunks(4 * COLUMNS).map(bytemuck::pod_read_unaligned))
    });
    assert!(fast == precise, "{instruction}");
    fast
}

#[derive(Clone, Copy)]
struct Product {
    kind: &'static str,
    formats: [Format; 2],
    ctas: usize,
    m: usize,
    /// For each factor.
    is_mn_major: [bool; 2],
    has_a_in_cells: bool,
    /// How many each line has, the byte at which they start, and whether they are powers of two.
    scales: Option<(usize, usize, bool)>,
    negates: bool,
    /// What the old sums are multiplied by.
    keeps: f64,
    /// Of each quarter.
    disabled_lanes: u32,
}

const N: usize = 32;

fn product(kind: &'static str, a: Format, b: Format) -> Product {
    Product {
        kind,
        formats: [a, b],
        ctas: 1,
        m: 128,
        is_mn_major: [false; 2],
        has_a_in_cells: false,
        scales: None,
        negates: false,
        keeps: 1.0,
        disabled_lanes: 0,
    }
}

impl Product {
    fn k(self) -> usize {
        if self.kind.starts_with("mxf4") { 64 } else { 256 / self.formats[0].bits.max(8) }
    }

    /// A line is a row of `a` or a column of `b`.
    fn element(self, factor: usize, line: usize, k: usize) -> Element {
        self.formats[factor].draw(random([2 + factor, line, k]))
    }

    fn scale(self, factor: usize, line: usize, k: usize) -> Element {
        let Some((count, _, are_powers)) = self.scales else { return (0, 1.0) };
        let random = random([4 + factor, line, k * count / self.k()]);
        let power = (126 + random % 3, f64::from(1 << (random % 3)) / 2.0);
        if are_powers { power } else { E4M3.draw(random & !1) }
    }

    /// The CTA, the lane and the column of a sum (T27).
    fn cell(self, row: usize, column: usize) -> (usize, usize, usize) {
        match (self.ctas, self.m) {
            (1, 64) => (0, row / 16 * 32 + row % 16, column),
            (2, 128) => (row / 64, row % 64 + column / (N / 2) * 64, column % (N / 2)),
            _ => (row / LANES, row % LANES, column),
        }
    }

    fn lay_out(self, factor: usize, ctas: &mut [Memories]) {
        let (bits, lines) = (self.formats[factor].bits, [self.m, N][factor] / self.ctas);
        let in_piece = self.k() / 2;
        for (line, k) in pairs(lines * self.ctas, self.k()) {
            let (own, element) = (&mut ctas[line / lines], self.element(factor, line, k).0);
            if factor == 0 && self.has_a_in_cells {
                let width = 256 / self.k();
                let cells = &mut own.cells[self.cell(line, 0).1][A_COLUMN..];
                let shift = if (bits, width) == (4, 8) { 2 } else { 0 };
                put(bytemuck::cast_slice_mut(cells), k * width, width, element << shift);
                continue;
            }
            let at = match self.is_mn_major[factor] {
                false => bit_in_shared(line % lines, k / in_piece * 128 + k % in_piece * bits),
                true => {
                    let bit = line % lines * bits;
                    8 * (bit / 128 * STEPS[1] + k % 8 * 16 + k / 8 * STEPS[0]) + bit % 128
                }
            };
            put(&mut own.shared[factor * B_AT..], at, bits, element);
        }
        let Some((count, first, _)) = self.scales else { return };
        // Every quarter has its own copy, and each CTA the scales of all of `b` (T29).
        for (rank, own) in ctas.iter_mut().enumerate() {
            for (line, block) in pairs([lines, N][factor], count) {
                let k = block * self.k() / count;
                let (byte, _) = self.scale(factor, line + [rank * lines, 0][factor], k);
                for cells in own.cells.iter_mut().skip(line % 32).step_by(32) {
                    let cell = &mut cells[SCALE_COLUMNS[factor] + line / 32];
                    put(bytemuck::bytes_of_mut(cell), 8 * (first + block), 8, byte);
                }
            }
        }
    }

    fn instruction(self) -> String {
        let Product { kind, ctas, formats: [a, b], .. } = self;
        let [a_major, b_major] = self.is_mn_major.map(u32::from);
        let mut fields = a.code << 7 | b.code << 10 | u32::from(self.negates) << 13;
        fields |= a_major << 15 | b_major << 16 | (N as u32 / 8) << 17 | (self.m as u32 / 16) << 24;
        let (form, more) = match self.scales {
            Some((count, first, are_powers)) => {
                fields |= (first as u32) << 4 | (first as u32) << 29 | u32::from(are_powers) << 23;
                let [a, b] = SCALE_COLUMNS;
                (format!(".block_scale.scale_vec::{count}X"), format!("[%d+{a}], [%d+{b}]"))
            }
            None => {
                fields |= if kind == "i8" { 2 << 4 } else { 1 << 4 };
                let mask = vec![self.disabled_lanes.to_string(); 4 * ctas];
                (String::new(), format!("{{{}}}", mask.join(", ")))
            }
        };
        let a = if self.has_a_in_cells { format!("[%d+{A_COLUMN}]") } else { "%a".into() };
        let last = match self.keeps {
            0.0 | 1.0 => self.keeps.to_string(),
            part => format!("1, {}", -part.log2()),
        };
        format!(
            "tcgen05.mma.cta_group::{ctas}.kind::{kind}{form} [%d], {a}, %b, {fields}, {more}, {last}"
        )
    }

    fn check(self) {
        let mut ctas = Vec::from_iter((0..self.ctas).map(Memories::random));
        (0..2).for_each(|factor| self.lay_out(factor, &mut ctas));
        let encode = |sum: f64| match self.kind {
            "i8" => (sum as i32).cast_unsigned(),
            _ => (sum as f32).to_bits(),
        };
        let mut wanted = ctas.clone();
        for (row, column) in pairs(self.m, N) {
            let term = |k| {
                let scaled =
                    |factor, line| self.element(factor, line, k).1 * self.scale(factor, line, k).1;
                scaled(0, row) * scaled(1, column) * if self.negates { -1.0 } else { 1.0 }
            };
            // No sum is zero, whose sign would depend on the order.
            let old = f64::from(4096 + random([6, row, column]) % 64) * 4.0;
            let sum = old * self.keeps + (0..self.k()).map(term).sum::<f64>();
            let (rank, lane, column) = self.cell(row, column);
            let is_disabled = self.disabled_lanes >> (lane % 32) & 1 == 1;
            ctas[rank].cells[lane][column] = encode(old);
            wanted[rank].cells[lane][column] = encode(if is_disabled { old } else { sum });
        }
        expect(&self.instruction(), &ctas, &wanted);
    }
}

fn pairs(outer: usize, inner: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..outer * inner).map(move |it| (it / inner, it % inner))
}

fn expect(instruction: &str, ctas: &[Memories], wanted: &[Memories]) {
    let wanted = wanted.iter().flat_map(|it| &it.cells);
    for (lane, (left, wanted)) in zip(issue("sm_100a", instruction, ctas), wanted).enumerate() {
        assert_eq!(&left, wanted, "lane {lane} after {instruction}");
    }
}

#[test]
fn each_kind_multiplies_each_of_its_types() {
    for (kind, a, b) in [
        ("f16", F16, F16),
        ("f16", BF16, BF16),
        ("tf32", TF32, TF32),
        ("f8f6f4", E4M3, E5M2),
        ("f8f6f4", E2M3, E2M1),
        ("f8f6f4", E2M1, E3M2),
        ("i8", U8, S8),
        ("i8", S8, U8),
    ] {
        product(kind, a, b).check();
        Product { has_a_in_cells: true, ..product(kind, a, b) }.check();
    }
}

#[test]
fn each_shape_has_its_own_cells() {
    for (ctas, m) in [(1, 64), (2, 128), (2, 256)] {
        Product { ctas, m, ..product("f16", F16, F16) }.check();
    }
    for (ctas, m) in [(1, 64), (2, 256)] {
        Product { ctas, m, has_a_in_cells: true, ..product("f16", F16, F16) }.check();
    }
}

#[test]
fn either_factor_may_be_transposed() {
    for is_mn_major in [[true, false], [false, true]] {
        Product { is_mn_major, ..product("f16", BF16, BF16) }.check();
        Product { is_mn_major, ..product("f8f6f4", E5M2, E4M3) }.check();
    }
}

#[test]
fn a_product_may_be_negated_or_masked_and_its_old_sums_halved_or_dropped() {
    let plain = product("f16", F16, F16);
    Product { negates: true, ..plain }.check();
    Product { disabled_lanes: 0x8001_0ff0, ctas: 2, m: 256, ..plain }.check();
    Product { keeps: 0.125, ..plain }.check();
    Product { keeps: 0.0, ..plain }.check();
}

#[test]
fn each_block_takes_its_own_scale() {
    let nibbles = |kind| product(kind, PACKED_E2M1, PACKED_E2M1);
    for (plain, scales) in [
        (product("mxf8f6f4", E4M3, E2M1), (1, 0, true)),
        (product("mxf8f6f4", E3M2, E5M2), (1, 3, true)),
        (nibbles("mxf4"), (2, 2, true)),
        (nibbles("mxf4nvf4"), (4, 0, true)),
        (nibbles("mxf4nvf4"), (4, 0, false)),
    ] {
        Product { scales: Some(scales), ..plain }.check();
        Product { scales: Some(scales), ctas: 2, m: 256, ..plain }.check();
    }
}

#[test]
fn each_shape_of_copy_gives_each_lane_its_row() {
    type RowOf = fn(usize) -> Option<usize>;
    let shapes: [(&str, RowOf); 6] = [
        ("128x256b", Some),
        ("128x128b", Some),
        ("64x128b.warpx2::02_13", |lane| Some(lane % 64)),
        ("64x128b.warpx2::01_23", |lane| Some(lane / 64 * 32 + lane % 32)),
        ("32x128b.warpx4", |lane| Some(lane % 32)),
        ("4x256b", |lane| (lane % 32 == 0).then_some(lane / 32)),
    ];
    for ((shape, row_of), count) in zip(shapes, [1, 2].into_iter().cycle()) {
        let ctas = Vec::from_iter((0..count).map(Memories::random));
        let mut wanted = ctas.clone();
        for Memories { shared, cells } in &mut wanted {
            for (lane, word) in pairs(LANES, if shape.ends_with("256b") { 8 } else { 4 }) {
                let Some(at) = row_of(lane).map(|row| bit_in_shared(row, 32 * word) / 8) else {
                    continue;
                };
                cells[lane][8 + word] = bytemuck::pod_read_unaligned(&shared[at..at + 4]);
            }
        }
        expect(&format!("tcgen05.cp.cta_group::{count}.{shape} [%d+8], %a"), &ctas, &wanted);
    }
}
