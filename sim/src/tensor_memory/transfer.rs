//! Loads and stores between a warp's registers and its quarter of the lanes (T6, T9, T17).

use warpsift_ir::{CellShape, NoteClass, TensorCells};

use super::cells::{bytes_undefined, lanes_undefined, slabs_of, words, words_mut};
use super::{Area, Cells, Flaw, QUARTER, QUARTERS, Undefined, Verdicts, lane_and_column};

pub struct Transfer {
    shape: CellShape,
    /// The columns that one word takes.
    width: u32,
    quarter: usize,
    /// Within the quarter.
    lane: u32,
    column: u32,
    words: u32,
}

impl Transfer {
    /// Of so many words for each thread. After a flaw it goes on in the warp's own quarter.
    pub fn new(
        cells: &TensorCells,
        words: usize,
        address: u32,
        warp: usize,
        verdicts: &mut Verdicts,
    ) -> Self {
        let ((lane, column), quarter) = (lane_and_column(address), warp % QUARTERS);
        let (named, within) = (lane as usize / QUARTER, lane % QUARTER as u32);
        let start = if cells.shape == CellShape::Lanes32 { 0 } else { within & 16 };
        if named == 0 && quarter != 0 {
            verdicts.notes.push(NoteClass::ImpliedLanes);
        }
        if (named != 0 && named != quarter) || within != start {
            let (first, last) = (QUARTER * quarter, QUARTER * quarter + QUARTER - 1);
            verdicts.flaws.push(Flaw::Misuse(format!(
"a warp that reaches only lanes {first} to {last} of tensor memory starts at lane {lane}")));
        }
        Transfer {
            shape: cells.shape,
            width: 1 + u32::from(cells.packs),
            quarter,
            lane: start,
            column,
            words: words as u32,
        }
    }

    pub fn areas(&self) -> impl Iterator<Item = Area> {
        let (lanes, count, second) = match self.shape {
            CellShape::Lanes32 => (u32::MAX, self.words, None),
            CellShape::Lanes16 { .. } => (0xffff, 2 * self.words, None),
            CellShape::Halves { distance } => {
                (0xffff, self.words, (distance > 0).then_some(u32::from(distance)))
            }
        };
        let lanes = u128::from(lanes << self.lane) << (QUARTER * self.quarter);
        [0].into_iter().chain(second).map(move |distance| Area {
            lanes,
            ..Area::whole(self.column + distance, count * self.width)
        })
    }

    /// The lane and the first column of a thread's word.
    pub fn cell(&self, thread: usize, word: usize) -> (u32, u32) {
        let (t, j) = (thread as u32, word as u32);
        let (lane, column, distance) = match self.shape {
            CellShape::Lanes32 => (t, j, 0),
            CellShape::Lanes16 { columns: 2 } => (t / 4 + 8 * (t % 2), 2 * j + t / 2 % 2, 0),
            CellShape::Lanes16 { columns: 4 } => (t / 4 + 8 * (j % 2), 4 * (j / 2) + t % 4, 0),
            CellShape::Lanes16 { .. } => {
                (t / 4 + 8 * (j / 2 % 2), 8 * (j / 4) + 2 * (t % 4) + j % 2, 0)
            }
            CellShape::Halves { distance } => (t % 16, j, t / 16 * u32::from(distance)),
        };
        (
            (QUARTER * self.quarter) as u32 + self.lane + lane,
            self.column + column * self.width + distance,
        )
    }

    /// The slab of a thread's word, and its lane there.
    fn place(&self, thread: usize, word: usize) -> (usize, usize) {
        let (lane, column) = self.cell(thread, word);
        (slabs_of(self.quarter, column, 1).start, lane as usize % QUARTER)
    }

    fn is_whole_slabs(&self) -> bool {
        (self.shape, self.width) == (CellShape::Lanes32, 1)
    }

    /// One word of each thread. Returns the threads in which each of its bytes is uninitialised.
    pub fn load(&self, cells: &Cells, word: usize, into: &mut [u32]) -> Undefined {
        if self.is_whole_slabs() {
            let slab = self.place(0, word).0;
            into[..QUARTER].copy_from_slice(words(&cells.slabs[slab]));
            return cells.undefined[slab];
        }
        let mut undefined = Undefined::default();
        for (thread, into) in into[..QUARTER].iter_mut().enumerate() {
            let (slab, lane) = self.place(thread, word);
            let cell = |slab: usize| words(&cells.slabs[slab])[lane];
            let mut bytes = cells.undefined[slab];
            *into = cell(slab);
            if self.width == 2 {
                *into = *into & 0xffff | cell(slab + 1) << 16;
                bytes[2..].copy_from_slice(&cells.undefined[slab + 1][..2]);
            }
            if lanes_undefined(&[bytes]) != 0 {
                (0..4).for_each(|byte| undefined[byte] |= (bytes[byte] >> lane & 1) << thread);
            }
        }
        undefined
    }

    pub fn store(&self, cells: &mut Cells, word: usize, from: &[u32], undefined: Undefined) {
        if self.is_whole_slabs() {
            let slab = self.place(0, word).0;
            words_mut(&mut cells.slabs[slab]).copy_from_slice(&from[..QUARTER]);
            return cells.undefined[slab] = undefined;
        }
        for (thread, &value) in from[..QUARTER].iter().enumerate() {
            let ((slab, lane), bytes) =
                (self.place(thread, word), bytes_undefined(undefined, thread));
            if self.width == 1 {
                cells.set(slab, lane, value, bytes);
            } else {
                // What it leaves in the upper halves is not known.
                cells.set(slab, lane, value & 0xffff, bytes | 0b1100);
                cells.set(slab + 1, lane, value >> 16, bytes >> 2 | 0b1100);
            }
        }
    }
}
