//! The operands that products read from shared memory.
//!
//! An operand is made of core matrices: a row of 16 bytes from each of eight lines. That is one
//! word for each of 32 lanes, so it is fetched as if it were a register.

use warpsift_arith::Slab;
use warpsift_ir::{Layout, MatrixInput, MatrixProduct};

use super::Registers;
use super::descriptor::{ADDRESS_MASK, Descriptor};
use super::tensor::{ROW_BYTES, swizzled};
use crate::code::plane;

/// Warps that share a left operand in shared memory.
const WARPS_PER_GROUP: usize = 4;
/// A bit that only the products of tensor memory read.
const WIDE_ATOMS: u32 = 1 << 29;
const CORE_ROWS: usize = 8;
const ROW_WORDS: usize = 4;
const ROW_BITS: usize = 8 * ROW_BYTES as usize;

type Row = [u8; ROW_BYTES as usize];

/// One warp's part of an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SharedTile {
    descriptor: Descriptor,
    /// The range of its core matrices, along the lines and then across them.
    cores: [[u16; 2]; 2],
}

/// One of a product's two factors.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    A,
    B,
}

impl Side {
    pub fn input(self, product: &MatrixProduct) -> &MatrixInput {
        if self == Side::A { &product.a } else { &product.b }
    }

    pub fn stored_k(self, product: &MatrixProduct) -> usize {
        product.k >> usize::from(self == Side::A && product.is_compressed())
    }

    /// Its size along `m` or `n`, and the bits of an element.
    fn size_and_bits(self, product: &MatrixProduct) -> (usize, usize) {
        match self {
            Side::A => (product.m, product.a_type.bits() as usize),
            Side::B => (product.n, product.b_type.bits() as usize),
        }
    }
}

impl SharedTile {
    /// `None` for a factor in registers.
    #[inline(always)]
    pub fn of(
        product: &MatrixProduct,
        side: Side,
        registers: &Registers,
        (first_lane, warp): (usize, usize),
    ) -> Option<Self> {
        let &MatrixInput::Shared { descriptor, k_major } = side.input(product) else {
            return None;
        };
        let (size, bits) = side.size_and_bits(product);
        let first = if side == Side::A { size * (warp % WARPS_PER_GROUP) } else { 0 };
        let (outer, inner) = ([first, first + size], [0, side.stored_k(product)]);
        let (elements, lines) = if k_major { (inner, outer) } else { (outer, inner) };
        let word = |at: usize| registers.plane(plane(descriptor[at]))[first_lane];
        let cores = |[first, end]: [usize; 2], each: usize| {
            [(first >> each.ilog2()) as u16, (end >> each.ilog2()) as u16]
        };
        Some(SharedTile {
            descriptor: Descriptor::decode([word(0), word(1) & !WIDE_ATOMS], k_major),
            cores: [cores(elements, ROW_BITS >> bits.ilog2()), cores(lines, CORE_ROWS)],
        })
    }

    /// Which element each lane would hold, if the core matrices were its words.
    pub fn layout(product: &MatrixProduct, side: Side, k: usize, k_major: bool) -> Layout {
        let (size, bits) = side.size_and_bits(product);
        let (per_lane, per_word) = (size * k / (CORE_ROWS * ROW_WORDS), 32 / bits);
        let groups = if k_major { size } else { k } / CORE_ROWS;
        let index = |entry: usize| {
            let (lane, item) = (entry / per_lane, entry % per_lane);
            let (along, group) = (item / per_word / groups, item / per_word % groups);
            let line = group * CORE_ROWS + lane / ROW_WORDS;
            let element = (along * ROW_WORDS + lane % ROW_WORDS) * per_word + item % per_word;
            let (outer, inner) = if k_major { (line, element) } else { (element, line) };
            (if side == Side::A { outer * k + inner } else { inner * size + outer }) as u16
        };
        Layout { per_lane, indices: (0..size * k).map(index).collect() }
    }

    /// Appends the offsets of its rows, core matrix by core matrix.
    pub fn rows(&self, rows: &mut Vec<u32>) {
        let Descriptor { start, span_bytes, span_step, group_step, phase, .. } = self.descriptor;
        let [along, groups] = self.cores.map(|[first, end]| u32::from(first)..end.into());
        for byte in along.map(|row| row * ROW_BYTES) {
            let span = start + (byte >> span_bytes.trailing_zeros()) * span_step;
            for group in groups.clone() {
                let first = span + (byte & (span_bytes - 1)) + group * group_step;
                let mut offsets = [first; CORE_ROWS];
                for (line, at) in (0..).zip(&mut offsets) {
                    *at = swizzled(
                        (*at + line * span_bytes) & ADDRESS_MASK,
                        (span_bytes, ROW_BYTES),
                        phase,
                    );
                }
                rows.extend_from_slice(&offsets);
            }
        }
    }
}

/// The core matrices that these rows make. Rows that lie outside `shared` read as zero.
pub fn fetch<'a>(shared: &[u8], rows: &[u32], room: &'a mut Vec<Slab>) -> &'a [Slab] {
    let (shared, cores): (&[Row], _) = (shared.as_chunks().0, rows.len() / CORE_ROWS);
    room.resize(room.len().max(cores), Slab::default());
    for (row, offset) in bytemuck::cast_slice_mut::<_, Row>(room).iter_mut().zip(rows) {
        *row = *shared.get((offset / ROW_BYTES) as usize).unwrap_or(&[0; _]);
    }
    &room[..cores]
}
