//! What a product's descriptor says of an operand in shared memory.

use super::tensor::{ROW_BYTES, swizzled};

/// A descriptor's addresses wrap here.
pub const ADDRESS_MASK: u32 = 0x3_ffff;

/// Where lines of adjacent elements lie: along `k` if the operand is K-major, else along `m` or `n`.
/// Lines come in groups of eight, and each is cut into spans.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Descriptor {
    pub start: u32,
    pub span_bytes: u32,
    pub span_step: u32,
    pub group_step: u32,
    /// The line of a swizzle's pattern at which it starts.
    pub phase: u32,
    /// The bytes that its swizzle moves together. With 32, lines come in groups of four (T26).
    pub atom: u32,
}

impl Descriptor {
    /// From the words of a [`warpsift_ir::MatrixInput::Shared`].
    #[inline]
    pub fn decode([low, high]: [u32; 2], k_major: bool) -> Self {
        let bytes = |units: u32| units << 4 & ADDRESS_MASK;
        let (start, leading, stride) = (bytes(low), bytes(low >> 16), bytes(high));
        let (span_bytes, atom) = match high >> 29 {
            1 => (128, 2 * ROW_BYTES),
            swizzle => ([ROW_BYTES, 128, 64, 32][swizzle as usize / 2], ROW_BYTES),
        };
        let is_swapped = !k_major && span_bytes == ROW_BYTES;
        let (span_step, group_step) =
            if is_swapped { (stride, leading) } else { (leading, stride) };
        Descriptor { start, span_bytes, span_step, group_step, phase: high >> 17 & 7, atom }
    }

    /// Of the row that starts so many bytes along a line.
    #[inline(always)]
    pub fn offset(&self, line: u32, byte: u32) -> u32 {
        let Descriptor { start, span_bytes, span_step, group_step, phase, atom } = *self;
        let shift = 7 - atom.trailing_zeros();
        let along = (byte >> span_bytes.trailing_zeros()) * span_step + (byte & (span_bytes - 1));
        let across = (line >> shift) * group_step + (line & ((1 << shift) - 1)) * span_bytes;
        swizzled((start + along + across) & ADDRESS_MASK, (span_bytes, atom), phase)
    }
}
