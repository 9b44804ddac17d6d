//! A CTA's tensor memory, for both passes: who holds its columns, what its cells hold, and who has
//! touched them (T1 to T33).
//!
//! An operation is decoded into the areas that it touches and the values that it leaves. Those are
//! written when it is issued, since whatever meets them before it is complete is unordered all the
//! same. Each pass only supplies the operands and shared memory, and takes the verdicts.

mod cells;
mod columns;
mod copy;
mod description;
mod history;
mod one_by_one;
mod product;
mod scales;
mod shift;
mod tile;
mod transfer;

use std::ops::Range;

use smallvec::SmallVec;
use warpsift_arith::Level;
use warpsift_ir::{NoteClass, Operand, TensorOp};

pub use self::cells::{Cells, Undefined, bytes_undefined, lanes_undefined};
use self::columns::Columns;
use self::copy::RowCopy;
use self::description::Product;
use self::history::History;
pub use self::history::{Access, Clash, Issuer, Role};
use self::shift::RowShift;
pub use self::tile::{SharedBytes, Tile};
pub use self::transfer::Transfer;
use crate::order::Epoch;

pub const COLUMNS: u32 = 512;
/// The lanes that one warp reaches, and how many such parts there are.
pub const QUARTER: usize = 32;
const QUARTERS: usize = 4;

#[derive(Default)]
pub struct TensorMemory {
    pub cells: Cells,
    columns: Columns,
    pub history: History,
}

/// Some columns of some lanes.
#[derive(Clone, Debug, PartialEq)]
pub struct Area {
    pub lanes: u128,
    pub columns: Range<u32>,
}

#[derive(Debug, PartialEq)]
pub enum Flaw {
    Misuse(String),
    OutOfBounds(String),
    /// The manual leaves it to figures, which nothing has confirmed.
    Unmodelled(&'static str),
}

/// All that is amiss with one operation.
#[derive(Default)]
pub struct Verdicts {
    pub flaws: Vec<Flaw>,
    pub clashes: Vec<Clash>,
    pub notes: Vec<NoteClass>,
    /// The completions of other threads' operations that run before this one (T13).
    pub ahead_in_pipe: Vec<Epoch>,
    /// In another schedule, columns could be taken and given back in another order.
    pub depends_on_order: bool,
}

/// A copy, a shift or a product, with its operands read. It does the same in each CTA of a pair.
#[expect(clippy::large_enum_variant, reason = "one lives on the stack, for one step")]
pub enum Pipelined {
    Copy(RowCopy),
    Shift(RowShift),
    Product(Product),
}

impl Area {
    fn whole(first: u32, count: u32) -> Self {
        Area { lanes: u128::MAX, columns: first..first.saturating_add(count) }
    }

    /// The lane and the column of the first cell of both.
    fn first_shared_with(&self, other: &Area) -> Option<(u32, u32)> {
        let (lanes, column) =
            (self.lanes & other.lanes, self.columns.start.max(other.columns.start));
        (lanes != 0 && column < self.columns.end.min(other.columns.end))
            .then(|| (lanes.trailing_zeros(), column))
    }

    pub fn has(&self, (lane, column): (u32, u32)) -> bool {
        self.lanes >> lane & 1 == 1 && self.columns.contains(&column)
    }
}

/// Where a report places a cell, as if lanes were rows of bytes.
pub fn offset_of((lane, column): (u32, u32)) -> usize {
    4 * (lane * COLUMNS + column) as usize
}

pub fn cell_at(offset: usize) -> (u32, u32) {
    (offset as u32 / 4 / COLUMNS, offset as u32 / 4 % COLUMNS)
}

fn lane_and_column(address: u32) -> (u32, u32) {
    (address >> 16, address & 0xffff)
}

fn misuse_unless(holds: bool, rule: &str) -> Result<(), Flaw> {
    if holds { Ok(()) } else { Err(Flaw::Misuse(rule.to_owned())) }
}

/// The ranks that an operation by this one reaches, in a cluster of so many.
pub fn ranks_reached(rank: usize, size: usize, is_paired: bool) -> Result<Range<usize>, Flaw> {
    let ranks = if is_paired { rank & !1..(rank | 1) + 1 } else { rank..rank + 1 };
    misuse_unless(ranks.end <= size, "an instruction of a pair is run by a CTA that has no peer")?;
    Ok(ranks)
}

/// Of the one or two memories that an operation reaches, that with this index and the other.
pub fn own_and_peer<T>(mut reached: impl Iterator<Item = T>, own: usize) -> (T, Option<T>) {
    match (reached.next().expect("it reaches its own"), reached.next()) {
        (first, Some(second)) if own == 1 => (second, Some(first)),
        in_order => in_order,
    }
}

impl TensorMemory {
    /// For another CTA.
    pub fn reset(&mut self) {
        (self.columns, self.history) = Default::default();
    }

    /// Judges and records an access. Returns whether its cells exist.
    pub fn access(&mut self, new: Access, issuer: &Issuer, verdicts: &mut Verdicts) -> bool {
        let exists = self.columns.admit(&new, issuer, verdicts);
        if exists {
            self.history.add(new, issuer, verdicts);
        }
        exists
    }
}

impl Pipelined {
    /// `word` gives the issuing lane's operands.
    pub fn decode(op: &TensorOp, mut word: impl FnMut(Operand) -> u32) -> Result<Self, Flaw> {
        match op {
            TensorOp::Copy(copy) => RowCopy::decode(copy, word).map(Pipelined::Copy),
            &TensorOp::Shift { address, is_paired } => {
                RowShift::decode(word(address), is_paired).map(Pipelined::Shift)
            }
            TensorOp::Multiply(product) => Product::decode(product, word).map(Pipelined::Product),
            _ => unreachable!("nothing else goes through the pipe"),
        }
    }

    pub fn is_paired(&self) -> bool {
        match self {
            Pipelined::Copy(copy) => copy.is_paired,
            Pipelined::Shift(shift) => shift.is_paired,
            Pipelined::Product(product) => product.is_paired,
        }
    }

    /// What it reads of shared memory.
    pub fn tiles(&self) -> impl Iterator<Item = Tile> {
        let tiles = match self {
            Pipelined::Copy(copy) => [Some(copy.tile), None],
            Pipelined::Shift(_) => [None; 2],
            Pipelined::Product(product) => [product.a.tile(), Some(product.b)],
        };
        tiles.into_iter().flatten()
    }

    /// In the first or the second CTA that it reaches.
    pub fn areas(&self, half: usize) -> SmallVec<[(Area, Role); 5]> {
        match self {
            Pipelined::Copy(copy) => smallvec::smallvec![(copy.area(), Role::Copy)],
            Pipelined::Shift(shift) => smallvec::smallvec![(shift.area(), Role::Shift)],
            Pipelined::Product(product) => product.areas(half),
        }
    }

    /// `shared` is of each CTA that it reaches, and `cells` are of one of them.
    pub fn perform(
        &self,
        level: Level,
        shared: &[SharedBytes],
        half: usize,
        cells: &mut Cells,
    ) -> Result<(), Flaw> {
        match self {
            Pipelined::Copy(copy) => copy.perform(&shared[half], cells),
            Pipelined::Shift(shift) => shift.perform(cells),
            Pipelined::Product(product) => return product.perform(level, shared, half, cells),
        }
        Ok(())
    }
}
