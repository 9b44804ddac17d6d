//! One bit for each byte of a buffer.

use std::ops::{Deref, DerefMut};

use bitvec::slice::BitSlice;

/// It is kept in words of 64 bits, one for each line, which bitvec has only on a 64-bit host.
#[derive(Clone, Debug, Default)]
pub struct ByteMask {
    words: Vec<u64>,
    len: usize,
}

impl ByteMask {
    pub fn repeat(bit: bool, len: usize) -> Self {
        ByteMask { words: vec![if bit { !0 } else { 0 }; len.div_ceil(64)], len }
    }

    pub fn resize(&mut self, len: usize, bit: bool) {
        let kept = self.len.min(len);
        self.words.resize(len.div_ceil(64), 0);
        self.len = len;
        self[kept..].fill(bit);
    }

    /// The bits past the end mean nothing.
    #[inline]
    pub fn as_raw_slice(&self) -> &[u64] {
        &self.words
    }

    #[inline]
    pub fn as_raw_mut_slice(&mut self) -> &mut [u64] {
        &mut self.words
    }
}

impl Deref for ByteMask {
    type Target = BitSlice;

    #[inline]
    fn deref(&self) -> &BitSlice {
        &BitSlice::from_slice(bytemuck::cast_slice(&self.words))[..self.len]
    }
}

impl DerefMut for ByteMask {
    #[inline]
    fn deref_mut(&mut self) -> &mut BitSlice {
        &mut BitSlice::from_slice_mut(bytemuck::cast_slice_mut(&mut self.words))[..self.len]
    }
}

impl From<&BitSlice> for ByteMask {
    fn from(bits: &BitSlice) -> Self {
        let mut mask = ByteMask::repeat(false, bits.len());
        mask.copy_from_bitslice(bits);
        mask
    }
}

impl PartialEq for ByteMask {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}
