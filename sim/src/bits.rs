//! Masks of lanes or of bytes, bytes as numbers, and a hash that never changes.

use std::ops::Range;

/// The indices of the set bits, rising.
#[inline(always)]
pub fn ones(bits: impl Into<u64>) -> impl Iterator<Item = usize> + Clone {
    let mut bits: u64 = bits.into();
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let index = std::num::NonZero::new(bits)?.trailing_zeros();
            bits &= bits - 1;
            Some(index as usize)
        },
    )
}

pub fn lowest(mask: u64) -> usize {
    mask.trailing_zeros() as usize
}

/// A word with this many of its lowest bits set; all of them from 64 on.
#[inline(always)]
pub fn low_bits(count: usize) -> u64 {
    if count >= 64 { u64::MAX } else { (1 << count) - 1 }
}

/// `count` set bits from `start`, cut off at bit 63.
pub fn span(start: usize, count: usize) -> u64 {
    low_bits(count).checked_shl(start as u32).unwrap_or(0)
}

/// The words of a bitmap that a range of bytes falls in, each with the bits of those bytes.
#[inline(always)]
pub fn bitmap_words(bytes: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    (bytes.start / 64..bytes.end.div_ceil(64)).map(move |word| {
        let below = |end: usize| low_bits(end.saturating_sub(64 * word));
        (word, below(bytes.end) & !below(bytes.start))
    })
}

/// The first sixteen bytes at most, as a number.
#[inline]
pub fn little_endian(bytes: &[u8]) -> u128 {
    bytes.iter().take(16).rev().fold(0, |value, &byte| value << 8 | u128::from(byte))
}

/// Unlike the standard hashers, this gives the same value in every release and on every host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest(pub u64);

impl Digest {
    pub fn word(self, word: u64) -> Self {
        let mixed =
            (self.0.rotate_left(23) ^ word).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Digest(mixed ^ mixed >> 29)
    }

    pub fn bytes(self, bytes: &[u8]) -> Self {
        let (words, rest) = bytes.as_chunks();
        let last = rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
        words.iter().map(|&word| u64::from_le_bytes(word)).fold(self, Digest::word).word(last)
    }
}
