//! Operations that run beside the lane that issued them (A1).

use crate::{Address, AtomicOp, Operand, Operands, Type};

/// Each lane has one list of committed groups for each queue (A9).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Queue {
    Copy,
    Bulk,
    /// Belongs to four warps together: one warp's wait ends the reads of all (A8).
    Matrix,
    /// A lane's products and copies into tensor memory, which only its commit completes (T12).
    TensorPipe,
    /// A warp's loads and stores of tensor memory (T11).
    TensorTransfer,
    /// Belongs to the warp: a wait completes the operations of all its lanes (G11, G16).
    Warp,
}

impl Queue {
    /// [`Queue::Warp`] stays the last.
    pub const COUNT: u16 = Queue::Warp as u16 + 1;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Proxy {
    Generic,
    Async,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum CopyEnd {
    Memory(Address),
    /// A box of the tensor that the [`crate::TensorMap`] at `map` describes, from these signed
    /// coordinates, innermost first. The map gives the size, and the swizzle of the other end.
    Tensor {
        map: Address,
        coordinates: Operands,
    },
    /// A source only.
    Words(Operands),
    /// A source only: the answer to a request to cancel a cluster that has not started (T39). Its
    /// words are the `x` of that cluster's first CTA, its `y` with `z` in the upper half, whether
    /// there was one, and zero.
    Cancellation,
}

/// Which elements of a tensor a copy's coordinates mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum BoxMode {
    #[default]
    Tile,
    /// A column and four rows (T36).
    Rows,
    /// The first channel and pixel, and then an offset for each spatial axis (T38).
    Im2col,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Completion {
    Group(Queue),
    /// Counts its bytes on this mbarrier.
    Barrier(Address),
}

/// One copy by each active lane.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AsyncCopy {
    pub source: CopyEnd,
    pub destination: CopyEnd,
    /// Bytes written. Ignored when one end is a tensor.
    pub bytes: Operand,
    /// Bytes read, if fewer; zeros stand for the rest (A10).
    pub bytes_read: Option<Operand>,
    /// The alignment of both addresses and of the size.
    pub align: u8,
    /// Combines each element with the destination's, atomically. A tensor's own type wins.
    pub reduce: Option<(AtomicOp, Type)>,
    /// A mask of ranks: each gets the data and the signal at the same offsets (A10).
    pub multicast: Option<Operand>,
    pub proxy: Proxy,
    pub completion: Completion,
    pub mode: BoxMode,
    /// Its mbarrier may lie in the other CTA of its destination's pair (T34).
    pub signals_pair: bool,
}
