//! Tensor memory: 128 lanes by 512 columns of words in each CTA, which the matrix unit works on.
//!
//! An address is `lane << 16 | column` (T1). A pair is the CTAs of ranks `2k` and `2k + 1` (T8).

use crate::{Address, Operand, Operands, Reg, Regs, Use};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TensorOp {
    /// Waits until so many columns are free, and gives their address (T2).
    Allocate {
        columns: Operand,
        address: Reg,
        is_paired: bool,
    },
    Free {
        address: Operand,
        columns: Operand,
        is_paired: bool,
    },
    /// The CTA will allocate no more.
    Relinquish,
    Load {
        cells: TensorCells,
        outputs: Regs,
    },
    Store {
        cells: TensorCells,
        inputs: Operands,
    },
    /// Completes the warp's stores, or else its loads (T11).
    Wait {
        for_stores: bool,
    },
    Copy(TensorCopy),
    /// In eight columns, each lane takes the cells of the next lane of its quarter (T33).
    Shift {
        address: Operand,
        is_paired: bool,
    },
    Multiply(TensorProduct),
    /// Arrives once the lane's copies and products are complete (T12). With a mask of ranks, it
    /// does so at the same offset in each.
    Commit {
        barrier: Address,
        multicast: Option<Operand>,
    },
    /// The two fences around the synchronisation that hands cells over (T14).
    Release,
    Acquire,
}

/// The cells that a warp loads or stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TensorCells {
    pub address: Operand,
    pub shape: CellShape,
    /// A word is the low halves of two adjacent cells.
    pub packs: bool,
}

/// Which cell each word of each thread is (T9).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CellShape {
    /// A lane for each thread.
    Lanes32,
    /// Sixteen lanes, in steps of 2, 4 or 8 columns.
    Lanes16 { columns: u8 },
    /// Sixteen lanes twice, the second time so many columns further on.
    Halves { distance: u16 },
}

/// Copies rows of bytes from shared memory (T32).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorCopy {
    pub address: Operand,
    pub descriptor: [Operand; 2],
    pub rows: CopiedRows,
    /// 16 or 32.
    pub row_bytes: u8,
    /// With 4 or 6, sixteen elements start each 16 bytes, and each gets a byte and ends at its bit 5.
    pub element_bits: u8,
    pub is_paired: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CopiedRows {
    /// Each quarter of the lanes gets 32 rows, from this multiple of 32 on.
    ByQuarter([u8; 4]),
    /// The first lane of each quarter gets one.
    Four,
}

/// `d = a * b + d`, whose shape and types are in its `description` (T23, T24).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorProduct {
    pub kind: FactorKind,
    pub is_paired: bool,
    /// Fewer rows are spread over all the lanes, and `b` stays in the unit (T31).
    pub is_weight_stationary: bool,
    pub d: Operand,
    /// One word for an address in tensor memory, or two for a descriptor of shared memory.
    pub a: Operands,
    pub b: [Operand; 2],
    pub description: Operand,
    /// Where the positions of a sparse `a`'s elements lie (T30).
    pub metadata: Option<Operand>,
    pub scales: Option<BlockScales>,
    /// A bit for each lane of `d` that is left as it is, or no words at all.
    pub disabled_lanes: Operands,
    /// The two words that say which columns of `b` count as zero, or none (T31).
    pub zeroed_columns: Operands,
    /// A predicate; when false, the old `d` is not read.
    pub accumulate: Operand,
    /// How often the old `d` is halved.
    pub halvings: u8,
}

/// The family of types that a product's description picks from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FactorKind {
    Halves,
    Tf32,
    /// Floats of 8, 6 or 4 bits, sixteen to every 16 bytes.
    Narrow,
    Integers,
    /// Floats of 4 bits, two to a byte.
    Nibbles,
}

/// Where the scales of `a` and `b` lie, and how many each line has along `k` (T29).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlockScales {
    pub addresses: [Operand; 2],
    pub count: u8,
}

impl TensorOp {
    /// As [`crate::Op::visit_words`]. The words that a store writes to memory come first.
    pub(crate) fn visit_words(&mut self, visit: &mut impl FnMut(Use)) {
        let mut read = |words: &mut dyn Iterator<Item = &mut Operand>| {
            words.for_each(|word| visit(Use::Read(word)))
        };
        match self {
            TensorOp::Allocate { columns, address, .. } => {
                visit(Use::Read(columns));
                visit(Use::Write(address));
            }
            TensorOp::Free { address, columns, .. } => read(&mut [address, columns].into_iter()),
            TensorOp::Load { cells, outputs } => {
                visit(Use::Read(&mut cells.address));
                outputs.iter_mut().for_each(|output| visit(Use::Write(output)));
            }
            TensorOp::Store { cells, inputs } => {
                read(&mut inputs.iter_mut().chain([&mut cells.address]))
            }
            TensorOp::Copy(copy) => {
                read(&mut copy.descriptor.iter_mut().chain([&mut copy.address]))
            }
            TensorOp::Shift { address, .. } => visit(Use::Read(address)),
            TensorOp::Multiply(it) => {
                read(&mut [&mut it.d].into_iter().chain(&mut it.a).chain(&mut it.b));
                read(&mut [&mut it.description, &mut it.accumulate].into_iter());
                read(&mut it.scales.iter_mut().flat_map(|scales| &mut scales.addresses));
                read(&mut it.metadata.iter_mut().chain(&mut it.disabled_lanes));
                read(&mut it.zeroed_columns.iter_mut());
            }
            TensorOp::Commit { barrier, multicast } => {
                read(&mut [&mut barrier.low, &mut barrier.high].into_iter().chain(multicast))
            }
            TensorOp::Relinquish
            | TensorOp::Wait { .. }
            | TensorOp::Release
            | TensorOp::Acquire => {}
        }
    }
}
