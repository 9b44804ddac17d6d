//! What the cells hold, and which of their bytes are uninitialised (T5).

use std::ops::Range;

use bytemuck::{cast_mut, cast_ref};
use warpsift_arith::Slab;

use super::{COLUMNS, QUARTER, QUARTERS};

/// For each byte of a word, the lanes in which it is uninitialised.
pub type Undefined = [u32; 4];

/// By quarter, then column. Empty until some are allocated.
#[derive(Default)]
pub struct Cells {
    pub(super) slabs: Vec<Slab>,
    pub(super) undefined: Vec<Undefined>,
}

/// Where some columns of a quarter lie.
pub fn slabs_of(quarter: usize, first: u32, count: usize) -> Range<usize> {
    let first = quarter * COLUMNS as usize + first as usize;
    first..first + count
}

#[inline(always)]
pub fn words(slab: &Slab) -> &[u32; QUARTER] {
    cast_ref(slab)
}

#[inline(always)]
pub fn words_mut(slab: &mut Slab) -> &mut [u32; QUARTER] {
    cast_mut(slab)
}

/// The lanes in which any byte of these words is uninitialised.
#[inline]
pub fn lanes_undefined(words: &[Undefined]) -> u32 {
    words.as_flattened().iter().fold(0, |lanes, byte| lanes | byte)
}

impl Cells {
    pub(super) fn clear(&mut self, columns: &Range<u32>) {
        self.slabs.resize(QUARTERS * COLUMNS as usize, Slab::default());
        self.undefined.resize(self.slabs.len(), Undefined::default());
        for quarter in 0..QUARTERS {
            let slabs = slabs_of(quarter, columns.start, columns.len());
            self.slabs[slabs.clone()].fill(Slab::default());
            self.undefined[slabs].fill([u32::MAX; 4]);
        }
    }

    /// `None` if no column has ever been allocated.
    pub fn word_mut(&mut self, (lane, column): (u32, u32)) -> Option<&mut u32> {
        let slab = self.slabs.get_mut(slabs_of(lane as usize / QUARTER, column, 1).start)?;
        Some(&mut words_mut(slab)[lane as usize % QUARTER])
    }

    /// Gives a cell a word, of which these bytes are uninitialised.
    pub(super) fn set(&mut self, slab: usize, lane: usize, word: u32, undefined: u32) {
        words_mut(&mut self.slabs[slab])[lane] = word;
        for (byte, lanes) in self.undefined[slab].iter_mut().enumerate() {
            *lanes = *lanes & !(1 << lane) | (undefined >> byte & 1) << lane;
        }
    }
}

/// The uninitialised bytes of one lane's word.
pub fn bytes_undefined(undefined: Undefined, lane: usize) -> u32 {
    (0..4).fold(0, |bytes, byte| bytes | (undefined[byte] >> lane & 1) << byte)
}
