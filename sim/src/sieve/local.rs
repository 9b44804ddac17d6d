//! Each lane's local memory, held as planes so that lanes at one offset move together.

use warpsift_arith::{CHUNK_LANES, Chunk};

use super::lanes::Lanes;
use super::transfer::{Places, Word};

/// Both hold word `w` of lane `l` at `w * lanes + l`, and grow as deeper words are touched.
pub struct Local {
    words: Vec<u32>,
    /// All ones in each byte that is initialised.
    defined: Vec<u32>,
    lanes: usize,
}

impl Local {
    pub fn new(lanes: usize) -> Self {
        Local { words: Vec::new(), defined: Vec::new(), lanes }
    }

    pub fn reset(&mut self) {
        self.words.clear();
        self.defined.clear();
    }

    /// The index of the word that holds a lane's byte, and the shift to that byte.
    #[inline(always)]
    fn locate(&mut self, lane: usize, byte: usize) -> (usize, usize) {
        let end = (byte / 4 + 1) * self.lanes;
        if self.words.len() < end {
            self.words.resize(end, 0);
            self.defined.resize(end, 0);
        }
        (end - self.lanes + lane, 8 * (byte % 4))
    }

    /// The value of up to four bytes, and whether all are initialised.
    #[inline(always)]
    fn get(&mut self, lane: usize, byte: usize, width: usize) -> (u32, bool) {
        let (index, shift) = self.locate(lane, byte);
        let here = Word { at: 0, width: width.min(4 - byte % 4) };
        let value = self.words[index] >> shift & here.mask();
        let is_defined = !self.defined[index] >> shift & here.mask() == 0;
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
            self.words[index] = self.words[index] & !bits | value << shift & bits;
            self.defined[index] = self.defined[index] & !bits | defined & bits;
            value = value.unbounded_shr(8 * here.width as u32);
            (byte, width) = (byte + here.width, width - here.width);
        }
    }

    /// Returns the lanes whose word is not wholly initialised.
    pub fn load(&mut self, places: &Places, word: Word, into: &mut [Chunk]) -> Lanes {
        let mut undefined = Lanes::NONE;
        for chunk in places.chunks.clone() {
            if let Some(row) = self.whole_row(places, chunk, word)
                && self.defined[row.clone()].iter().fold(u32::MAX, |all, bits| all & bits)
                    == u32::MAX
            {
                into[chunk].0.copy_from_slice(&self.words[row]);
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

    pub fn store(&mut self, places: &Places, word: Word, from: &[Chunk], marked: &Lanes) {
        for chunk in places.chunks.clone() {
            let marked = marked.chunks()[chunk];
            if let Some(row) = self.whole_row(places, chunk, word).filter(|_| marked == 0) {
                self.words[row.clone()].copy_from_slice(&from[chunk].0);
                self.defined[row].fill(u32::MAX);
                continue;
            }
            for lane in places.lanes_in(chunk) {
                let defined = if marked >> (lane % CHUNK_LANES) & 1 == 0 { u32::MAX } else { 0 };
                let value = from[chunk].0[lane % CHUNK_LANES];
                self.set(lane, places.offset(lane) + word.at, word.width, value, defined);
            }
        }
    }

    /// Where a chunk's words lie, if all its lanes move the same aligned word.
    #[inline(always)]
    fn whole_row(
        &mut self,
        places: &Places,
        chunk: usize,
        word: Word,
    ) -> Option<std::ops::Range<usize>> {
        let offset =
            places.common_offset(chunk).filter(|offset| offset % 4 == 0 && word.width == 4)?;
        let (start, _) = self.locate(CHUNK_LANES * chunk, offset + word.at);
        Some(start..start + CHUNK_LANES)
    }
}
