//! A matrix in shared memory, as a descriptor lays it out (T25, T26).
//!
//! Its rows are those of `a`, or the columns of `b`. It is read in pieces of 16 bytes.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use warpsift_arith::Slab;

use super::cells::words_mut;
use super::{Flaw, QUARTER, misuse_unless};
use crate::exec::Descriptor;

const PIECE_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tile {
    descriptor: Descriptor,
    k_major: bool,
    /// A row that passes the end of its span goes on at the address in `span_step`.
    continues_elsewhere: bool,
    pub(super) first_row: u32,
    rows: u32,
    /// Of each row, along `k`.
    row_bytes: u32,
    /// Of an element. Sixteen of 4 or 6 bits start each piece, and the rest is not read.
    pub(super) bits: u32,
}

/// One CTA's shared memory.
pub struct SharedBytes<'a> {
    pub bytes: &'a [u8],
    /// Whether a byte is uninitialised, unless none that is read is.
    pub is_undefined: Option<&'a dyn Fn(usize) -> bool>,
}

impl SharedBytes<'_> {
    /// What lies outside reads as zero.
    #[inline(always)]
    pub(super) fn piece(&self, offset: usize) -> [u8; PIECE_BYTES] {
        *self.bytes.as_chunks().0.get(offset / PIECE_BYTES).unwrap_or(&[0; _])
    }
}

impl Tile {
    pub(super) fn new(
        words: [u32; 2],
        k_major: bool,
        [rows, row_bytes, bits]: [u32; 3],
    ) -> Result<Self, Flaw> {
        let high = words[1];
        misuse_unless(
            high >> 14 & 7 == 1,
            "bits 46 to 48 of a descriptor of shared memory must hold 1",
        )?;
        misuse_unless(
            matches!(high >> 29, 0 | 1 | 2 | 4 | 6),
            "a descriptor names no known swizzle",
        )?;
        let continues_elsewhere = high >> 20 & 1 == 1;
        misuse_unless(
            !continues_elsewhere || (k_major && high >> 29 == 2 && high >> 17 & 7 == 0),
            "a leading offset that is an address needs a K-major factor, a swizzle of 128 bytes and no base offset",
        )?;
        let has_wide_atoms = high >> 29 == 1;
        let rule = "an MN-major factor must have 8 or 16 bits and atoms of 16 bytes, or be of TF32 with atoms of 32";
        misuse_unless(k_major || (bits >= 8 && has_wide_atoms == (bits == 32)), rule)?;
        let rule = "an MN-major factor must have a multiple of 16 bytes along M or N";
        misuse_unless(k_major || (rows * bits).is_multiple_of(128), rule)?;
        let descriptor = Descriptor::decode(words, k_major);
        Ok(Tile { descriptor, k_major, continues_elsewhere, first_row: 0, rows, row_bytes, bits })
    }

    fn element_bytes(&self) -> u32 {
        self.bits.div_ceil(8)
    }

    /// Lines of adjacent bytes, and the pieces of each.
    fn extents(&self) -> [Range<u32>; 2] {
        let pieces = |bytes: u32| 0..bytes / PIECE_BYTES as u32;
        match self.k_major {
            true => [self.first_row..self.first_row + self.rows, pieces(self.row_bytes)],
            false => {
                [0..self.row_bytes / self.element_bytes(), pieces(self.rows * self.element_bytes())]
            }
        }
    }

    #[inline(always)]
    pub(super) fn offset(&self, line: u32, piece: u32) -> usize {
        let (mut descriptor, mut byte) = (self.descriptor, piece * PIECE_BYTES as u32);
        if self.continues_elsewhere {
            let room = descriptor.span_bytes - descriptor.start % descriptor.span_bytes;
            if byte >= room {
                (descriptor.start, byte) = (descriptor.span_step, byte - room);
            }
        }
        descriptor.offset(line, byte) as usize
    }

    fn places(&self) -> impl Iterator<Item = (u32, u32)> + Clone + use<> {
        let [lines, pieces] = self.extents();
        lines.flat_map(move |line| pieces.clone().map(move |piece| (line, piece)))
    }

    fn bytes_read(&self, line: u32, piece: u32) -> Range<usize> {
        let offset = self.offset(line, piece);
        offset..offset + 2 * self.bits.min(8) as usize
    }

    /// All the bytes that are read.
    pub fn pieces(&self) -> impl Iterator<Item = Range<usize>> + Clone {
        self.places().map(|(line, piece)| self.bytes_read(line, piece))
    }

    pub(super) fn words_in_row(&self) -> usize {
        self.row_bytes as usize / 4
    }

    /// Gives each row a lane, which `place` counts through groups of 32. Each group has a slab for
    /// each word of a row, and a mask of the lanes that hold anything uninitialised. An element of 4
    /// or 6 bits gets the top of a byte's low six.
    pub(super) fn gather(
        &self,
        shared: &SharedBytes,
        place: impl Fn(u32) -> usize,
        slabs: &mut [Slab],
        undefined: &mut [u32],
    ) {
        match (self.k_major, self.bits) {
            (true, _) => self.gather_rows(shared, &place, slabs),
            (false, 8) => self.gather_across::<1, 4>(shared, &place, slabs),
            (false, 16) => self.gather_across::<2, 2>(shared, &place, slabs),
            (false, _) => self.gather_across::<4, 1>(shared, &place, slabs),
        }
        let Some(is_undefined) = shared.is_undefined else { return };
        for (line, piece) in self.places() {
            for (byte, _) in
                (16 * piece..).zip(self.bytes_read(line, piece)).filter(|it| is_undefined(it.1))
            {
                let lane = place(if self.k_major {
                    line - self.first_row
                } else {
                    byte / self.element_bytes()
                });
                undefined[lane / QUARTER] |= 1 << (lane % QUARTER);
            }
        }
    }

    #[inline(always)]
    fn gather_rows(&self, shared: &SharedBytes, place: impl Fn(u32) -> usize, slabs: &mut [Slab]) {
        let [lines, pieces] = self.extents();
        for line in lines {
            let lane = place(line - self.first_row);
            let row = &mut slabs[lane / QUARTER * self.words_in_row()..];
            for (piece, slabs) in pieces.clone().zip(row.as_chunks_mut::<4>().0) {
                let mut bytes = shared.piece(self.offset(line, piece));
                if self.bits < 8 {
                    bytes = spread(bytes, self.bits);
                }
                for (slab, word) in slabs.iter_mut().zip(bytemuck::cast::<_, [u32; 4]>(bytes)) {
                    words_mut(slab)[lane % QUARTER] = word;
                }
            }
        }
    }

    /// A word takes an element of `SIZE` bytes from each of so many `LINES`.
    #[inline(always)]
    fn gather_across<const SIZE: usize, const LINES: usize>(
        &self,
        shared: &SharedBytes,
        place: impl Fn(u32) -> usize,
        slabs: &mut [Slab],
    ) {
        let [_, pieces] = self.extents();
        for piece in pieces {
            let lane = place(piece * (PIECE_BYTES / SIZE) as u32);
            let row = &mut slabs[lane / QUARTER * self.words_in_row()..][..self.words_in_row()];
            for (first, slab) in (0..).step_by(LINES).zip(row) {
                let lines: [_; LINES] = std::array::from_fn(|line| {
                    shared.piece(self.offset(first + line as u32, piece))
                });
                let words = &mut words_mut(slab)[lane % QUARTER..][..PIECE_BYTES / SIZE];
                for (at, byte) in cast_slice_mut::<_, u8>(words).iter_mut().enumerate() {
                    *byte = lines[at % 4 / SIZE][at / 4 * SIZE + at % SIZE];
                }
            }
        }
    }
}

pub(super) fn spread(piece: [u8; PIECE_BYTES], bits: u32) -> [u8; PIECE_BYTES] {
    let packed = u128::from_le_bytes(piece);
    std::array::from_fn(|at| {
        ((packed >> (at as u32 * bits)) as u8 & ((1 << bits) - 1)) << (6 - bits)
    })
}
