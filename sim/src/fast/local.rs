//! Each lane's local memory, held as planes so that lanes at one offset move together.

use fearless_simd::prelude::*;
use fearless_simd::{mask32x16, u32x16};
use warpsift_arith::{CHUNK_LANES, Chunk};

use super::lanes::Lanes;
use super::places::Places;
use super::transfer::Word;
use crate::exec::chunk::{blend, equal_lanes, vector};

/// Both hold one plane for each word, and grow as deeper words are touched.
pub struct Local {
    words: Vec<Chunk>,
    /// All ones in each byte that is initialised.
    defined: Vec<Chunk>,
    stride: usize,
}

impl Local {
    pub fn new(threads: usize) -> Self {
        Local { words: Vec::new(), defined: Vec::new(), stride: threads.div_ceil(CHUNK_LANES) }
    }

    pub fn reset(&mut self) {
        self.words.clear();
        self.defined.clear();
    }

    /// The chunk that holds a lane's byte, and the shift to that byte.
    #[inline(always)]
    fn locate(&mut self, lane: usize, byte: usize) -> (usize, usize) {
        let end = (byte / 4 + 1) * self.stride;
        if self.words.len() < end {
            self.words.resize(end, Chunk::default());
            self.defined.resize(end, Chunk::default());
        }
        (end - self.stride + lane / CHUNK_LANES, 8 * (byte % 4))
    }

    /// The value of up to four bytes, and whether all are initialised.
    #[inline(always)]
    fn get(&mut self, lane: usize, byte: usize, width: usize) -> (u32, bool) {
        let (index, shift) = self.locate(lane, byte);
        let here = Word { at: 0, width: width.min(4 - byte % 4) };
        let value = self.words[index].0[lane % CHUNK_LANES] >> shift & here.mask();
        let is_defined = !self.defined[index].0[lane % CHUNK_LANES] >> shift & here.mask() == 0;
        if here.width == width {
            return (value, is_defined);
        }
        let (rest, rest_is_defined) = self.get_rest(lane, byte + here.width, width - here.width);
        (value | rest << (8 * here.width), is_defined && rest_is_defined)
    }

    #[cold]
    fn get_rest(&mut self, lane: usize, byte: usize, width: usize) -> (u32, bool) {
        self.get(lane, byte, width)
    }

    #[inline(always)]
    fn set(
        &mut self,
        lane: usize,
        mut byte: usize,
        mut width: usize,
        mut value: u32,
        defined: u32,
    ) {
        while width > 0 {
            let (index, shift) = self.locate(lane, byte);
            let here = Word { at: 0, width: width.min(4 - byte % 4) };
            let bits = here.mask() << shift;
            for (chunks, new) in [(&mut self.words, value << shift), (&mut self.defined, defined)] {
                let word = &mut chunks[index].0[lane % CHUNK_LANES];
                *word = *word & !bits | new & bits;
            }
            value = value.unbounded_shr(8 * here.width as u32);
            (byte, width) = (byte + here.width, width - here.width);
        }
    }

    /// Returns the lanes whose word is not wholly initialised.
    #[inline(always)]
    pub fn load<S: Simd>(
        &mut self,
        simd: S,
        places: &Places,
        word: Word,
        into: &mut [Chunk],
    ) -> Lanes {
        let mut undefined = Lanes::NONE;
        for chunk in places.chunks.clone() {
            if let Some(row) = self.common_row(places, chunk, word) {
                let lanes = places.lanes.chunks()[chunk];
                blend(simd, &mut into[chunk], lanes, vector(simd, &self.words[row]));
                let defined = equal_lanes(vector(simd, &self.defined[row]), u32::MAX);
                undefined.chunks_mut()[chunk] = lanes & !defined;
                continue;
            }
            for lane in places.lanes_in(chunk) {
                let (value, is_defined) = self.get(lane, places.offset(lane) + word.at, word.width);
                into[chunk].0[lane % CHUNK_LANES] = value;
                if !is_defined {
                    undefined.insert(lane);
                }
            }
        }
        undefined
    }

    #[inline(always)]
    pub fn store<S: Simd>(
        &mut self,
        simd: S,
        places: &Places,
        word: Word,
        from: &[Chunk],
        marked: &Lanes,
    ) {
        for chunk in places.chunks.clone() {
            let marked = mask32x16::from_bitmask(simd, marked.chunks()[chunk].into());
            let defined = marked.select(u32x16::splat(simd, 0), u32x16::splat(simd, u32::MAX));
            if let Some(row) = self.common_row(places, chunk, word) {
                let lanes = places.lanes.chunks()[chunk];
                blend(simd, &mut self.words[row], lanes, vector(simd, &from[chunk]));
                blend(simd, &mut self.defined[row], lanes, defined);
                continue;
            }
            for lane in places.lanes_in(chunk) {
                let (byte, within) = (places.offset(lane) + word.at, lane % CHUNK_LANES);
                self.set(lane, byte, word.width, from[chunk].0[within], defined.to_array()[within]);
            }
        }
    }

    /// Where a chunk's words lie, if all its lanes move the same aligned word.
    #[inline(always)]
    fn common_row(&mut self, places: &Places, chunk: usize, word: Word) -> Option<usize> {
        let offset =
            places.common_offset(chunk).filter(|offset| offset % 4 == 0 && word.width == 4)?;
        Some(self.locate(CHUNK_LANES * chunk, offset + word.at).0)
    }
}
