//! The scales of a product's blocks along `k`: where they lie, and what they stand for (T29).

use warpsift_arith::Slab;

use super::cells::{slabs_of, words, words_mut};
use super::{Cells, QUARTER};

/// From this power on, a scaled element may be too large for an `f32`.
const FIRST_HUGE_POWER: u8 = 127 + 112;

#[derive(Clone, Copy)]
pub struct Scales {
    pub a: Place,
    pub b: Place,
    /// For each line.
    pub count: usize,
    pub are_powers: bool,
}

/// Of one factor's scales. Each group of 32 lines has the next column.
#[derive(Clone, Copy)]
pub struct Place {
    pub column: u32,
    pub first_byte: usize,
    /// Scales that pass the end of a cell go on so many columns further.
    pub word_step: u32,
}

impl Place {
    /// Those of the first group, which has so many scales.
    pub fn columns(self, count: usize) -> impl Iterator<Item = u32> {
        let words = (self.first_byte + count).div_ceil(4) as u32;
        (0..words).map(move |word| self.column + word * self.word_step)
    }

    /// One block's scales for a group, as a quarter holds them, and the lines that have none.
    #[inline(always)]
    fn bytes(
        self,
        cells: &Cells,
        (quarter, group): (usize, usize),
        block: usize,
    ) -> ([u8; QUARTER], u32) {
        let (word, byte) = ((self.first_byte + block) / 4, (self.first_byte + block) % 4);
        let slab = slabs_of(quarter, self.column + word as u32 * self.word_step, 1).start + group;
        (words(&cells.slabs[slab]).map(|it| (it >> (8 * byte)) as u8), cells.undefined[slab][byte])
    }
}

#[inline(always)]
pub fn scale(slab: &mut Slab, factors: &[f32; QUARTER]) {
    for (word, factor) in words_mut(slab).iter_mut().zip(factors) {
        *word = (f32::from_bits(*word) * factor).to_bits();
    }
}

impl Scales {
    #[inline(always)]
    fn value(&self, byte: u8) -> f32 {
        let byte = u32::from(byte);
        match (self.are_powers, byte & 0x7f) {
            (true, _) if byte == 0xff => f32::NAN,
            (true, _) => f32::from_bits((byte << 23).max(1 << 22)),
            (false, 0x7f) => f32::NAN,
            // An `e4m3` moved to the top of an `f32` has a bias that is 120 too high.
            (false, magnitude @ 8..) => f32::from_bits((magnitude << 20) + (120 << 23)),
            (false, subnormal) => subnormal as f32 / 512.0,
        }
    }

    /// By block. `group` is a quarter and a group of lines.
    pub fn values(
        &self,
        place: Place,
        cells: &Cells,
        group: (usize, usize),
    ) -> Vec<[f32; QUARTER]> {
        let of_block = |block| place.bytes(cells, group, block).0.map(|it| self.value(it));
        (0..self.count).map(of_block).collect()
    }

    pub fn has_huge(&self, place: Place, cells: &Cells, group: (usize, usize)) -> bool {
        let largest = |block| place.bytes(cells, group, block).0.into_iter().fold(0, u8::max);
        self.are_powers && (0..self.count).any(|block| largest(block) >= FIRST_HUGE_POWER)
    }

    /// Scales a group of lines. Returns those with an uninitialised scale.
    pub fn apply(
        &self,
        place: Place,
        cells: &Cells,
        group: (usize, usize),
        lines: &mut [Slab],
    ) -> u32 {
        let mut undefined = 0;
        for (block, slabs) in lines.chunks_mut(lines.len() / self.count).enumerate() {
            let (bytes, lacking) = place.bytes(cells, group, block);
            let factors = bytes.map(|it| self.value(it));
            slabs.iter_mut().for_each(|slab| scale(slab, &factors));
            undefined |= lacking;
        }
        undefined
    }
}
