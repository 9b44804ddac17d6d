//! Tensor maps in the GPU's own layout, which CuTe DSL writes with no call of the driver. Its kernels
//! copy only their first half and edit single bits, so such a map must stay as it is.
//!
//! The layout is not documented. The fields are those that `ptxas` 13.0 stores for
//! `tensormap.replace`, and a test holds them to what a driver wrote. Each size is stored less one,
//! and each stride in units of 16 bytes.

use super::TensorMap;

/// The rest of a map is not read.
pub const WORDS: usize = 16;

/// Some bits of one word.
#[derive(Clone, Copy)]
pub struct Field {
    pub word: usize,
    pub first: u32,
    pub count: u32,
}

const fn field(word: usize, first: usize, count: u32) -> Field {
    Field { word, first: first as u32, count }
}

/// What a tiled map of this layout holds. In ours the first field is the low bits of a stride,
/// which must be zero, and the second is the width of the box, which must not.
pub const SIGNATURE: [(Field, u32); 2] = [(field(2, 1, 3), 1), (field(15, 0, 32), 0)];
const IS_IM2COL: Field = field(2, 0, 1);
pub const RANK: Field = field(2, 4, 3);
pub const ELEMENT: Field = field(2, 7, 4);
pub const INTERLEAVE: Field = field(2, 11, 2);
pub const SWIZZLE: Field = field(2, 13, 2);
pub const FILL: Field = field(2, 15, 1);
pub const IS_TF32: Field = field(2, 16, 1);
pub const SWIZZLE_ATOM: Field = field(2, 19, 2);
/// Modes that are not modelled, and bits of no known use. Those that are left are hints.
const MUST_BE_ZERO: [Field; 4] = [IS_IM2COL, INTERLEAVE, field(2, 22, 10), field(13, 15, 9)];

pub const fn dim(axis: usize) -> Field {
    field(8 + axis, 0, 32)
}

pub const fn box_dim(axis: usize) -> Field {
    field(13 + axis.div_ceil(4), (axis + 3) % 4 * 8, 8)
}

pub const fn element_stride(axis: usize) -> Field {
    field(13, 3 * axis, 3)
}

/// Its low and its high bits.
pub const fn stride(axis: usize) -> [Field; 2] {
    [field(3 + axis, 0, 32), field(7, 4 * axis, 4)]
}

/// Ours, in bits that a driver leaves zero: what the GPU drops of a stride, so that V3 can report it.
pub const fn stride_rest(axis: usize) -> Field {
    field(7, 16 + 4 * axis, 4)
}

/// What [`ELEMENT`] and [`IS_TF32`] hold for the type that kernels call by this code.
pub fn element_fields(code: usize) -> [u32; 2] {
    match code as u32 {
        rounded @ (11 | 12) => [rounded - 4, 1],
        packed @ 13.. => [packed - 2, 0],
        plain => [plain, 0],
    }
}

impl Field {
    /// In its place in the word.
    pub fn mask(self) -> u32 {
        u32::MAX >> (32 - self.count) << self.first
    }

    fn of(self, bytes: &[u8; TensorMap::BYTES]) -> u32 {
        (u32::from_le_bytes(bytes.as_chunks().0[self.word]) & self.mask()) >> self.first
    }
}

/// Whether a map has this layout.
pub fn is_layout_of(bytes: &[u8; TensorMap::BYTES]) -> bool {
    let [has_version, is_tiled] = SIGNATURE.map(|(field, value)| field.of(bytes) == value);
    has_version && (is_tiled || IS_IM2COL.of(bytes) == 1)
}

/// `None` if anything in it is not understood.
pub fn decode(bytes: &[u8; TensorMap::BYTES]) -> Option<TensorMap> {
    let read = |field: Field| field.of(bytes);
    if MUST_BE_ZERO.into_iter().any(|field| read(field) != 0) {
        return None;
    }
    let wide = |[low, high]: [Field; 2]| u64::from(read(low)) | u64::from(read(high)) << 32;
    let element = (0..16).find(|&code| element_fields(code) == [ELEMENT, IS_TF32].map(read))?;
    let map = TensorMap {
        address: wide([0, 1].map(|word| field(word, 0, 32))),
        rank: Some(read(RANK) as usize + 1).filter(|&rank| rank <= 5)?,
        dims: std::array::from_fn(|axis| read(dim(axis)).saturating_add(1)),
        strides: std::array::from_fn(|axis| {
            wide(stride(axis)) * TensorMap::UNIT_BYTES + u64::from(read(stride_rest(axis)))
        }),
        box_dims: std::array::from_fn(|axis| read(box_dim(axis)) + 1),
        element_strides: std::array::from_fn(|axis| read(element_stride(axis)) + 1),
        swizzle_bytes: TensorMap::SWIZZLES[read(SWIZZLE) as usize],
        fills_with_nan: read(FILL) == 1,
        swizzle_atom: TensorMap::SWIZZLE_ATOMS[read(SWIZZLE_ATOM) as usize]?,
        ..TensorMap::default()
    };
    map.with_element_code(element)
}
