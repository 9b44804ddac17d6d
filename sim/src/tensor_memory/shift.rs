//! Moves rows by one lane within each quarter, whose last lane stays as it is (T33).

use super::cells::{slabs_of, words_mut};
use super::description::ROW_BYTES;
use super::{Area, Cells, Flaw, QUARTER, QUARTERS, lane_and_column, misuse_unless};

const COLUMNS: u32 = ROW_BYTES / 4;

pub struct RowShift {
    column: u32,
    pub is_paired: bool,
}

impl RowShift {
    pub fn decode(address: u32, is_paired: bool) -> Result<Self, Flaw> {
        let (lane, column) = lane_and_column(address);
        let rule = "a shift must start at a multiple of 32 lanes";
        misuse_unless(lane.is_multiple_of(QUARTER as u32), rule)?;
        match lane {
            0 => Ok(RowShift { column, is_paired }),
            _ => Err(Flaw::Unmodelled("a shift that starts past the first quarter of the lanes")),
        }
    }

    pub fn area(&self) -> Area {
        Area::whole(self.column, COLUMNS)
    }

    pub fn perform(&self, cells: &mut Cells) {
        for slab in (0..QUARTERS).flat_map(|it| slabs_of(it, self.column, COLUMNS as usize)) {
            words_mut(&mut cells.slabs[slab]).copy_within(1.., 0);
            cells.undefined[slab] =
                cells.undefined[slab].map(|it| it >> 1 | it & 1 << (QUARTER - 1));
        }
    }
}
