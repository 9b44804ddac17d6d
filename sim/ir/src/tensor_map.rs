//! The descriptions of tensors that bulk copies go by.

pub mod hardware_map;

use crate::Type;

/// A view of a tensor, as the 128 bytes that kernels pass around.
///
/// The byte layout is ours. Every field is a whole word or two, so that code which builds a map on
/// the device lowers to plain stores at the offsets below. The GPU's [own](hardware_map) is read too.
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
    /// The bytes that a swizzle of 128 moves together: 16, 32 or 64 (T35).
    pub swizzle_atom: u32,
    /// Its elements are narrower than a byte, and `element` is not used.
    pub packing: Option<Packing>,
    /// A box is then `box_dims[1]` pixels of `box_dims[0]` channels (T38).
    pub im2col: Option<Corners>,
}

/// How elements that are packed in global memory lie in shared memory (T37).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    /// Four bits each, as they are.
    Nibbles,
    /// Sixteen of four bits at the start of each 16 bytes.
    PaddedNibbles,
    /// Likewise, of six bits.
    PaddedSixes,
}

/// How far the positions of a filter reach past the first and the last pixel, from the width out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Corners {
    pub lower: [i16; 3],
    pub upper: [i16; 3],
}

impl Default for TensorMap {
    fn default() -> Self {
        TensorMap {
            address: 0,
            element: Type::U8,
            rank: 1,
            dims: [1; 5],
            strides: [0; 4],
            box_dims: [1; 5],
            element_strides: [1; 5],
            swizzle_bytes: 0,
            fills_with_nan: false,
            swizzle_atom: 16,
            packing: None,
            im2col: None,
        }
    }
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
    /// Holds an index into [`Self::ELEMENTS`] followed by [`Self::PACKINGS`].
    pub const ELEMENT_AT: usize = 104;
    /// Holds an index into [`Self::SWIZZLES`].
    pub const SWIZZLE_AT: usize = 108;
    pub const FILL_AT: usize = 112;
    /// Must hold zero: interleaved layouts are not modelled.
    pub const INTERLEAVE_AT: usize = 116;
    /// Neither layout reads this byte. An edit leaves its field's place there, so that two edits
    /// conflict: each is an access to the whole map.
    pub const LAST_EDIT_AT: usize = 119;
    /// Holds an index into [`Self::SWIZZLE_ATOMS`].
    pub const SWIZZLE_ATOM_AT: usize = 120;
    /// Not zero for im2col, whose corners take the place of the box's last three sizes.
    const IM2COL_AT: usize = 124;

    /// In the order of the codes that kernels use.
    pub const ELEMENTS: [Type; 13] = {
        use Type::*;
        [U8, U16, U32, I32, U64, I64, F16, F32, F32, F64, Bf16, Tf32, Tf32]
    };
    pub const SWIZZLES: [u32; 4] = [0, 32, 64, 128];
    pub const PACKINGS: [Packing; 3] =
        [Packing::Nibbles, Packing::PaddedNibbles, Packing::PaddedSixes];
    /// The third code also flips half of each 16 bytes, which is not modelled.
    pub const SWIZZLE_ATOMS: [Option<u32>; 4] = [Some(16), Some(32), None, Some(64)];
    /// Repeated, this is a NaN in every float type.
    pub const NAN_FILL: u16 = 0x7ff7;
    pub const MOST_PIXELS: u32 = 1024;

    /// The same map, with the type of element that kernels call by this code.
    pub fn with_element_code(self, code: usize) -> Option<Self> {
        Some(match code.checked_sub(Self::ELEMENTS.len()) {
            None => TensorMap { element: Self::ELEMENTS[code], packing: None, ..self },
            Some(rest) => {
                TensorMap { element: Type::U8, packing: Some(*Self::PACKINGS.get(rest)?), ..self }
            }
        })
    }

    /// In global memory.
    #[inline]
    pub fn element_bits(&self) -> u32 {
        match self.packing {
            None => 8 * self.element.bytes() as u32,
            Some(Packing::PaddedSixes) => 6,
            Some(_) => 4,
        }
    }

    #[inline]
    pub fn is_padded(&self) -> bool {
        self.packing.is_some_and(|packing| packing != Packing::Nibbles)
    }

    /// Of a box, in shared memory.
    #[inline]
    pub fn row_bytes(&self) -> u32 {
        if self.is_padded() { self.box_dims[0] } else { self.box_dims[0] * self.element_bits() / 8 }
    }

    /// The first rule of a map that it breaks.
    pub fn flaw(&self) -> Option<&'static str> {
        let is_whole = |bytes: u64| bytes.is_multiple_of(Self::UNIT_BYTES);
        let row = u64::from(self.row_bytes());
        let starts = self.strides[..self.rank - 1].iter().fold(self.address, |all, it| all | it);
        let suits_padding = self.box_dims[0] == 128
            && self.dims[0].is_multiple_of(128)
            && starts.is_multiple_of(32)
            && matches!(self.swizzle_bytes, 0 | 128);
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
            (
                self.packing.is_none() || self.dims[0].is_multiple_of(2),
                "a tensor of packed elements must have an even width",
            ),
            (
                !self.is_padded() || suits_padding,
                "padded elements need a box 128 wide, a width that is a multiple of 128, an address \
                 and strides that are multiples of 32 bytes, and a swizzle of 0 or 128",
            ),
            (self.im2col.is_none() || self.rank >= 3, "an im2col tensor has 3 to 5 dimensions"),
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
        let packed = Self::PACKINGS.iter().position(|&it| Some(it) == self.packing);
        let element = packed.map(|code| Self::ELEMENTS.len() + code).or(exact).or(same_size);
        put(Self::ELEMENT_AT, element.map_or(u32::MAX, |code| code as u32));
        put(Self::SWIZZLE_AT, swizzle.map_or(u32::MAX, |code| code as u32));
        put(Self::FILL_AT, self.fills_with_nan.into());
        let atom = Self::SWIZZLE_ATOMS.iter().position(|&it| it == Some(self.swizzle_atom));
        put(Self::SWIZZLE_ATOM_AT, atom.map_or(u32::MAX, |code| code as u32));
        if let Some(Corners { lower, upper }) = self.im2col {
            put(Self::IM2COL_AT, 1);
            for axis in 0..3 {
                let both = u32::from(lower[axis] as u16) | u32::from(upper[axis] as u16) << 16;
                put(Self::BOX_DIMS_AT + 4 * (2 + axis), both);
            }
        }
        bytes
    }

    /// `None` unless the bytes hold a valid map.
    pub fn decode(bytes: &[u8; Self::BYTES]) -> Option<Self> {
        if hardware_map::is_layout_of(bytes) {
            return hardware_map::decode(bytes).filter(Self::has_small_box);
        }
        let word = |at: usize| u32::from_le_bytes(std::array::from_fn(|i| bytes[at + i]));
        let wide = |at: usize| u64::from(word(at)) | u64::from(word(at + 4)) << 32;
        let axes = |at: usize| std::array::from_fn(|axis| word(at + 4 * axis));
        let mut map = TensorMap {
            address: wide(Self::ADDRESS_AT),
            rank: word(Self::RANK_AT) as usize + 1,
            dims: axes(Self::DIMS_AT),
            strides: std::array::from_fn(|axis| wide(Self::STRIDES_AT + 8 * axis)),
            box_dims: axes(Self::BOX_DIMS_AT),
            element_strides: axes(Self::ELEMENT_STRIDES_AT),
            swizzle_bytes: *Self::SWIZZLES.get(word(Self::SWIZZLE_AT) as usize)?,
            fills_with_nan: word(Self::FILL_AT) != 0,
            swizzle_atom: (*Self::SWIZZLE_ATOMS.get(word(Self::SWIZZLE_ATOM_AT) as usize)?)?,
            ..TensorMap::default()
        }
        .with_element_code(word(Self::ELEMENT_AT) as usize)?;
        if word(Self::IM2COL_AT) != 0 {
            let halves =
                |shift: u32| std::array::from_fn(|axis| (map.box_dims[2 + axis] >> shift) as i16);
            map.im2col = Some(Corners { lower: halves(0), upper: halves(16) });
            map.box_dims[2..].fill(1);
        }
        let is_valid = |axis: usize| {
            let most = if axis == 1 && map.im2col.is_some() { Self::MOST_PIXELS } else { 256 };
            (1..=most).contains(&map.box_dims[axis]) && (1..=8).contains(&map.element_strides[axis])
        };
        (map.rank <= 5
            && (0..map.rank).all(is_valid)
            && map.has_small_box()
            && bytes[Self::INTERLEAVE_AT] == 0)
            .then_some(map)
    }

    /// A box must fit in shared memory.
    fn has_small_box(&self) -> bool {
        self.box_dims[..self.rank].iter().map(|&dim| u64::from(dim)).product::<u64>() <= 1 << 20
    }
}
