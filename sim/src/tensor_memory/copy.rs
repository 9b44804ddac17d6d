//! Copies from shared memory (T32).

use warpsift_ir::{CopiedRows, Operand, TensorCopy};

use super::cells::slabs_of;
use super::tile::spread;
use super::{
    Area, Cells, Flaw, QUARTER, QUARTERS, SharedBytes, Tile, lane_and_column, misuse_unless,
};

pub struct RowCopy {
    pub tile: Tile,
    rows: CopiedRows,
    lane: u32,
    column: u32,
    pub is_paired: bool,
}

impl RowCopy {
    pub fn decode(copy: &TensorCopy, mut word: impl FnMut(Operand) -> u32) -> Result<Self, Flaw> {
        let (lane, column) = lane_and_column(word(copy.address));
        let (rows, starts) = match copy.rows {
            CopiedRows::ByQuarter([.., last]) => (32 * (u32::from(last) + 1), 1),
            CopiedRows::Four => (4, QUARTER as u32),
        };
        misuse_unless(
            lane < starts,
            "a copy into tensor memory starts at a lane that leaves it no room",
        )?;
        let tile = Tile::new(
            copy.descriptor.map(word),
            true,
            [rows, copy.row_bytes.into(), copy.element_bits.into()],
        )?;
        Ok(RowCopy { tile, rows: copy.rows, lane, column, is_paired: copy.is_paired })
    }

    pub fn area(&self) -> Area {
        let lanes = match self.rows {
            CopiedRows::ByQuarter(_) => u128::MAX,
            CopiedRows::Four => (u128::MAX / u128::from(u32::MAX)) << self.lane,
        };
        Area { lanes, ..Area::whole(self.column, self.tile.words_in_row() as u32) }
    }

    /// Sixteen bytes as they are written, and a mask of those that are uninitialised.
    fn piece(&self, shared: &SharedBytes, row: u32, piece: u32) -> ([u32; 4], u32) {
        let (offset, bits) = (self.tile.offset(row, piece), self.tile.bits as usize);
        let bytes = match bits {
            4 | 6 => spread(shared.piece(offset), self.tile.bits),
            _ => shared.piece(offset),
        };
        let undefined = shared.is_undefined.map_or(0, |is_undefined| {
            let has_bit_undefined = |bit: usize| is_undefined(offset + bit / 8);
            (0..16).fold(0, |all, at| {
                all | u32::from([at * bits, (at + 1) * bits - 1].into_iter().any(has_bit_undefined))
                    << at
            })
        });
        (bytemuck::cast(bytes), undefined)
    }

    pub fn perform(&self, shared: &SharedBytes, cells: &mut Cells) {
        for quarter in 0..QUARTERS {
            let (first, lanes) = match self.rows {
                CopiedRows::ByQuarter(firsts) => (32 * u32::from(firsts[quarter]), 0..QUARTER),
                CopiedRows::Four => (quarter as u32, self.lane as usize..self.lane as usize + 1),
            };
            let slabs = slabs_of(quarter, self.column, self.tile.words_in_row());
            for (row, lane) in (first..).zip(lanes) {
                for (piece, slab) in (0..).zip(slabs.clone().step_by(4)) {
                    let (words, undefined) = self.piece(shared, row, piece);
                    (0..4).for_each(|at| {
                        cells.set(slab + at, lane, words[at], undefined >> (4 * at))
                    });
                }
            }
        }
    }
}
