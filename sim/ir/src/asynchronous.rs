//! Operations that run beside the lane that issued them (A1).

use crate::{Address, AtomicOp, Operand, Operands, Type};

/// Each lane has one list of committed groups for each queue (A9).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Queue {
    Copy,
    Bulk,
    /// Belongs to four warps together: one warp's wait ends the reads of all (A8).
    Matrix,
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
    /// A box of the tensor that the [`TensorMap`] at `map` describes, from these signed
    /// coordinates, innermost first. The map gives the size, and the swizzle of the other end.
    Tensor {
        map: Address,
        coordinates: Operands,
    },
    /// A source only.
    Words(Operands),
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
}

/// A tiled view of a tensor, as the 128 bytes that kernels pass around.
///
/// The byte layout is ours. Every field is a whole word or two, so that code which builds a map on
/// the device lowers to plain stores at the offsets below.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorMap {
    pub address: u64,
    pub element: Type,
    pub rank: usize,
    pub dims: [u32; 5],
    /// In bytes, for every dimension but the first.
    pub strides: [u64; 4],
    pub box_dims: [u32; 5],
    pub element_strides: [u32; 5],
    /// 0, 32, 64 or 128.
    pub swizzle_bytes: u32,
    /// What lies outside the tensor reads as NaN instead of zero.
    pub fills_with_nan: bool,
}

impl TensorMap {
    pub const BYTES: usize = 128;
    /// Of a map itself.
    pub const ALIGNMENT: usize = 64;
    /// Of the tensor's address and strides, and of a box's rows and start.
    pub const UNIT_BYTES: u64 = 16;
    pub const ADDRESS_AT: usize = 0;
    pub const STRIDES_AT: usize = 8;
    pub const DIMS_AT: usize = 40;
    pub const BOX_DIMS_AT: usize = 60;
    pub const ELEMENT_STRIDES_AT: usize = 80;
    /// Holds the rank less one.
    pub const RANK_AT: usize = 100;
    /// Holds an index into [`Self::ELEMENTS`].
    pub const ELEMENT_AT: usize = 104;
    /// Holds an index into [`Self::SWIZZLES`].
    pub const SWIZZLE_AT: usize = 108;
    pub const FILL_AT: usize = 112;
    /// Must hold zero: interleaved layouts are not modelled.
    pub const INTERLEAVE_AT: usize = 116;

    /// In the order of the codes that kernels use.
    pub const ELEMENTS: [Type; 13] = {
        use Type::*;
        [U8, U16, U32, I32, U64, I64, F16, F32, F32, F64, Bf16, Tf32, Tf32]
    };
    pub const SWIZZLES: [u32; 4] = [0, 32, 64, 128];

    /// The first rule of a tiled map that it breaks.
    pub fn flaw(&self) -> Option<&'static str> {
        let is_whole = |bytes: u64| bytes.is_multiple_of(Self::UNIT_BYTES);
        let row = u64::from(self.box_dims[0]) * self.element.bytes() as u64;
        let are_strides =
            self.strides[..self.rank - 1].iter().all(|&it| is_whole(it) && it < 1 << 40);
        let rules = [
            (is_whole(self.address), "a tensor must start at a multiple of 16 bytes"),
            (are_strides, "a tensor's strides must be multiples of 16 bytes, below 2^40"),
            (is_whole(row), "a box's rows must be a multiple of 16 bytes"),
            (
                self.swizzle_bytes == 0 || row <= self.swizzle_bytes.into(),
                "a box's rows must be no longer than its swizzle",
            ),
        ];
        rules.into_iter().find(|&(is_kept, _)| !is_kept).map(|(_, rule)| rule)
    }

    pub fn encode(&self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        let mut put = |at: usize, word: u32| bytes[at..at + 4].copy_from_slice(&word.to_le_bytes());
        for (index, wide) in [self.address].iter().chain(&self.strides).enumerate() {
            put(8 * index, *wide as u32);
            put(8 * index + 4, (*wide >> 32) as u32);
        }
        for axis in 0..5 {
            put(Self::DIMS_AT + 4 * axis, self.dims[axis]);
            put(Self::BOX_DIMS_AT + 4 * axis, self.box_dims[axis]);
            put(Self::ELEMENT_STRIDES_AT + 4 * axis, self.element_strides[axis]);
        }
        let exact = Self::ELEMENTS.iter().position(|&ty| ty == self.element);
        let same_size = Self::ELEMENTS.iter().position(|ty| ty.bits() == self.element.bits());
        let swizzle = Self::SWIZZLES.iter().position(|&bytes| bytes == self.swizzle_bytes);
        put(Self::RANK_AT, (self.rank as u32).wrapping_sub(1));
        put(Self::ELEMENT_AT, exact.or(same_size).map_or(u32::MAX, |code| code as u32));
        put(Self::SWIZZLE_AT, swizzle.map_or(u32::MAX, |code| code as u32));
        put(Self::FILL_AT, self.fills_with_nan.into());
        bytes
    }

    /// `None` unless the bytes hold a valid map.
    pub fn decode(bytes: &[u8; Self::BYTES]) -> Option<Self> {
        let word = |at: usize| u32::from_le_bytes(std::array::from_fn(|i| bytes[at + i]));
        let wide = |at: usize| u64::from(word(at)) | u64::from(word(at + 4)) << 32;
        let axes = |at: usize| std::array::from_fn(|axis| word(at + 4 * axis));
        let map = TensorMap {
            address: wide(Self::ADDRESS_AT),
            element: *Self::ELEMENTS.get(word(Self::ELEMENT_AT) as usize)?,
            rank: word(Self::RANK_AT) as usize + 1,
            dims: axes(Self::DIMS_AT),
            strides: std::array::from_fn(|axis| wide(Self::STRIDES_AT + 8 * axis)),
            box_dims: axes(Self::BOX_DIMS_AT),
            element_strides: axes(Self::ELEMENT_STRIDES_AT),
            swizzle_bytes: *Self::SWIZZLES.get(word(Self::SWIZZLE_AT) as usize)?,
            fills_with_nan: word(Self::FILL_AT) != 0,
        };
        let is_valid = |axis: usize| {
            (1..=256).contains(&map.box_dims[axis]) && (1..=8).contains(&map.element_strides[axis])
        };
        // A box must fit in shared memory.
        let fits = || {
            map.box_dims[..map.rank].iter().map(|&dim| u64::from(dim)).product::<u64>() <= 1 << 20
        };
        (map.rank <= 5 && (0..map.rank).all(is_valid) && fits() && word(Self::INTERLEAVE_AT) == 0)
            .then_some(map)
    }
}
