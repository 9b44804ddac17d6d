//! Sets of bytes, one bit for each.

use std::ops::Range;

use super::run::BLOCK_LINES;
use crate::bits::{bitmap_words, low_bits};

/// The bytes that one operation touches, from the word that holds the first.
#[derive(Clone, Default)]
pub struct Footprint {
    first: usize,
    words: Vec<u64>,
}

/// A set over the whole of a CTA's shared memory.
#[derive(Clone, Default)]
pub struct ByteSet(Vec<u64>);

impl Footprint {
    /// Empty, with room for the bytes of `hull`.
    pub fn around(hull: &Range<usize>) -> Self {
        let first = hull.start / 64;
        Footprint { first, words: vec![0; hull.end.div_ceil(64).saturating_sub(first)] }
    }

    pub fn of(bytes: Range<usize>) -> Self {
        let mut footprint = Footprint::around(&bytes);
        footprint.insert_long(bytes);
        footprint
    }

    fn span(&self) -> Range<usize> {
        self.first..self.first + self.words.len()
    }

    pub fn has(&self, byte: usize) -> bool {
        self.span().contains(&(byte / 64))
            && self.words[byte / 64 - self.first] >> (byte % 64) & 1 != 0
    }

    #[inline]
    pub fn meets(&self, other: &Footprint) -> bool {
        let first = self.first.max(other.first);
        first < self.span().end.min(other.span().end) && {
            let pairs =
                self.words[first - self.first..].iter().zip(&other.words[first - other.first..]);
            pairs.into_iter().any(|(own, theirs)| own & theirs != 0)
        }
    }

    #[inline]
    pub fn covers(&self, other: &Footprint) -> bool {
        self.first <= other.first && other.span().end <= self.span().end && {
            let pairs = self.words[other.first - self.first..].iter().zip(&other.words);
            pairs.fold(0, |missing, (own, theirs)| missing | theirs & !own) == 0
        }
    }

    pub fn extend(&mut self, other: &Footprint) {
        let span = hull(&self.span(), &other.span());
        self.words.splice(..0, std::iter::repeat_n(0, self.first - span.start));
        self.words.resize(span.len(), 0);
        self.first = span.start;
        self.words[other.first - self.first..]
            .iter_mut()
            .zip(&other.words)
            .for_each(|(own, more)| *own |= more);
    }

    #[inline(always)]
    pub fn insert(&mut self, bytes: Range<usize>) {
        let count = bytes.end - bytes.start;
        if count < 64 && bytes.start % 64 + count <= 64 {
            self.words[bytes.start / 64 - self.first] |= low_bits(count) << (bytes.start % 64);
        } else {
            self.insert_long(bytes);
        }
    }

    #[inline(never)]
    fn insert_long(&mut self, bytes: Range<usize>) {
        bitmap_words(bytes).for_each(|(word, bits)| self.words[word - self.first] |= bits);
    }

    /// `None` if a range ends past `limit`.
    pub fn within(
        limit: usize,
        ranges: impl Iterator<Item = Range<usize>> + Clone,
    ) -> Option<Self> {
        let hull = ranges.clone().reduce(|a, b| hull(&a, &b)).unwrap_or(0..0);
        let mut footprint = (hull.end <= limit).then(|| Footprint::around(&hull))?;
        ranges.for_each(|bytes| footprint.insert(bytes));
        Some(footprint)
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        self.words.iter().map(|word| word.count_ones() as usize).sum()
    }
}

pub fn hull(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.min(b.start)..a.end.max(b.end)
}

impl ByteSet {
    pub fn new(bytes: usize) -> Self {
        ByteSet(vec![0; bytes.div_ceil(64)])
    }

    pub fn clear(&mut self) {
        self.0.fill(0);
    }

    #[inline]
    pub fn covers(&self, bytes: &Footprint) -> bool {
        let pairs = self.0[bytes.first..].iter().zip(&bytes.words);
        pairs.fold(0, |missing, (held, asked)| missing | asked & !held) == 0
    }

    pub fn meets(&self, bytes: &Footprint) -> bool {
        let pairs = self.0[bytes.first..].iter().zip(&bytes.words);
        pairs.fold(0, |both, (held, asked)| both | asked & held) != 0
    }

    #[inline]
    pub fn insert(&mut self, bytes: &Footprint) {
        self.0[bytes.first..].iter_mut().zip(&bytes.words).for_each(|(held, new)| *held |= new);
    }

    pub fn remove(&mut self, bytes: &Footprint) {
        self.0[bytes.first..].iter_mut().zip(&bytes.words).for_each(|(held, old)| *held &= !old);
    }

    pub fn covers_range(&self, bytes: Range<usize>) -> bool {
        let words = bytes.start / 64..bytes.end.div_ceil(64);
        self.0[words].iter().fold(u64::MAX, |all, word| all & word) == u64::MAX
            || bitmap_words(bytes).all(|(word, bits)| bits & !self.0[word] == 0)
    }

    pub fn set_range(&mut self, bytes: Range<usize>, value: bool) {
        for (word, bits) in bitmap_words(bytes) {
            self.0[word] = if value { self.0[word] | bits } else { self.0[word] & !bits };
        }
    }
}

/// A bit for each byte, as far as any is set.
#[derive(Default)]
pub struct Bitmap(Vec<u64>);

impl Bitmap {
    #[inline(always)]
    pub fn of(&self, line: usize) -> u64 {
        self.0.get(line).copied().unwrap_or(0)
    }

    /// Returns the bits that the line had.
    #[inline(always)]
    pub fn add(&mut self, line: usize, bits: u64) -> u64 {
        if self.0.len() <= line {
            self.grow(line);
        }
        let before = self.0[line];
        self.0[line] |= bits;
        before
    }

    #[cold]
    fn grow(&mut self, line: usize) {
        self.0.resize(if line < 16 { 16 } else { BLOCK_LINES }, 0);
    }

    /// Only the bits of each line that a mask has.
    pub fn masked(&self, mask: u64) -> Bitmap {
        Bitmap(self.0.iter().map(|bits| bits & mask).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn meets(&self, other: &Bitmap) -> bool {
        self.0.iter().zip(&other.0).any(|(own, theirs)| own & theirs != 0)
    }

    pub fn join(&mut self, other: &Bitmap) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(own, more)| *own |= more);
    }
}
