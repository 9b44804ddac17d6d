//! Tensor maps in the GPU's own layout, which CuTe DSL's host code writes with no call of the driver.
//!
//! NVIDIA does not document it. The fields are those that `ptxas` 13.0 stores for `tensormap.replace`,
//! and a test holds them to what a driver wrote. A map with any other bit set is refused.

use warpsift_device::{Answer, not_modelled};
use warpsift_ir::{CopyEnd, Op, Parameter, Program, TensorMap};

/// The rest repeats what these say, and CuTe DSL leaves it out.
type Words = [u32; 16];

const MODES: usize = 2;
const VERSION: u32 = 1;
/// Of the modes: im2col, interleaving, a swizzle of 96 bytes, and bits of no known use.
const OTHER_MODES: u32 = 1 | 3 << 11 | u32::MAX << 22;
/// The bits that no field of a tiled map has, by word.
const UNUSED: [(usize, u32); 4] =
    [(MODES, OTHER_MODES), (7, u32::MAX << 16), (13, 0x1ff << 15), (15, u32::MAX)];

fn bits(word: u32, first: usize, count: u32) -> u32 {
    word >> first & ((1 << count) - 1)
}

/// Gives each argument that is such a map the layout that the simulator reads.
pub(super) fn translate(program: &Program, parameters: &[Parameter], bytes: &mut [u8]) -> Answer {
    let may_be_map = |it: &&Parameter| {
        it.bytes.len() == TensorMap::BYTES && it.alignment >= TensorMap::ALIGNMENT
    };
    for parameter in parameters.iter().filter(may_be_map) {
        let bytes = &mut bytes[parameter.bytes.clone()];
        let words: Words = bytemuck::pod_read_unaligned(&bytes[..size_of::<Words>()]);
        // In a map of the simulator's, these are the low bits of a stride, and so zero.
        if bits(words[MODES], 1, 3) == VERSION && copies_tensors(program) {
            let what = "a tensor map in the GPU's own layout that is not a plain tiled one";
            bytes.copy_from_slice(&tiled(&words).ok_or_else(|| not_modelled(what))?.encode());
        }
    }
    Ok(())
}

fn copies_tensors(program: &Program) -> bool {
    let is_tensor = |end: &CopyEnd| matches!(end, CopyEnd::Tensor { .. });
    let blocks = program.functions.iter().flat_map(|function| &function.blocks);
    blocks.flat_map(|block| &block.instructions).any(|it| match &it.op {
        Op::Copy(copy) => is_tensor(&copy.source) || is_tensor(&copy.destination),
        _ => false,
    })
}

/// Each size is stored less one, and each stride in units of 16 bytes.
fn tiled(words: &Words) -> Option<TensorMap> {
    if UNUSED.iter().any(|&(at, unused)| words[at] & unused != 0) {
        return None;
    }
    let mode = |first, count| bits(words[MODES], first, count) as usize;
    let wide = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
    let box_dims = wide(words[13], words[14]) >> 24;
    let element = match (mode(7, 4), mode(16, 1)) {
        (single @ (7 | 8), 1) => single + 4,
        (_, 1) => return None,
        (packed @ 11.., _) => packed + 2,
        (plain, _) => plain,
    };
    let map = TensorMap {
        address: wide(words[0], words[1]),
        rank: Some(mode(4, 3) + 1).filter(|&rank| rank <= 5)?,
        dims: std::array::from_fn(|axis| words[8 + axis].saturating_add(1)),
        strides: std::array::from_fn(|at| wide(words[3 + at], bits(words[7], 4 * at, 4)) << 4),
        box_dims: std::array::from_fn(|axis| u32::from((box_dims >> (8 * axis)) as u8) + 1),
        element_strides: std::array::from_fn(|axis| bits(words[13], 3 * axis, 3) + 1),
        swizzle_bytes: TensorMap::SWIZZLES[mode(13, 2)],
        fills_with_nan: mode(15, 1) == 1,
        swizzle_atom: TensorMap::SWIZZLE_ATOMS[mode(19, 2)]?,
        ..TensorMap::default()
    };
    map.with_element_code(element)
}

#[cfg(test)]
mod tests {
    use warpsift_ir::Type;

    use super::super::tensor_maps::{ELEMENTS, padded};
    use super::*;

    /// Of 256 rows of 512 singles, in boxes of 64 by 32, as CuTe DSL 4.9 wrote it.
    const OF_CUTE: Words =
        [0, 0x1_0040, 0x25_63a2, 0x80, 0x8000, 0, 0, 0, 511, 255, 0, 0, 0, 31 << 24, 63, 0];

    #[test]
    fn a_map_of_cute_dsl_has_the_shape_that_it_was_given() {
        let wanted = TensorMap {
            address: 0x1_0040 << 32,
            element: Type::Tf32,
            rank: 3,
            dims: [512, 256, 1, 1, 1],
            strides: [2048, 256 * 2048, 0, 0],
            box_dims: [32, 64, 1, 1, 1],
            swizzle_bytes: 128,
            ..TensorMap::default()
        };
        assert_eq!(tiled(&OF_CUTE), Some(wanted));
    }

    /// `tools/vectors/maps.py` recorded them.
    #[test]
    fn the_maps_of_a_real_driver_say_what_it_was_asked() {
        for line in include_str!("../../../tests/cuda/hardware_maps.txt").lines() {
            let numbers = |field: &str| {
                Vec::from_iter(field.split_whitespace().flat_map(|it| u64::from_str_radix(it, 16)))
            };
            let fields = Vec::from_iter(line.split(';').map(numbers));
            let axes = |field: usize| padded(&fields[field], 1).map(|it| it as u32);
            let [address, element, swizzle, fill] = padded(&fields[0], 0);
            let wanted = TensorMap {
                address,
                element: ELEMENTS[element as usize],
                rank: fields[1].len(),
                dims: axes(1),
                strides: padded(&fields[2], 0),
                box_dims: axes(3),
                element_strides: axes(4),
                swizzle_bytes: TensorMap::SWIZZLES[swizzle as usize],
                fills_with_nan: fill == 1,
                ..TensorMap::default()
            };
            assert_eq!(tiled(&padded(&fields[5], 0).map(|it| it as u32)), Some(wanted), "{line}");
        }
    }

    #[test]
    fn a_map_with_a_bit_that_is_not_understood_is_not_read() {
        // Among the modes: im2col, interleaving, a rank of 7, rounded integers and a flipping swizzle.
        let modes = [0, 11, 12, 6, 9, 20, 22, 31].map(|bit| (MODES, bit));
        for (word, bit) in modes.into_iter().chain([(7, 16), (13, 15), (13, 23), (15, 0)]) {
            let mut words = OF_CUTE;
            words[word] ^= 1 << bit;
            assert_eq!(tiled(&words), None, "bit {bit} of word {word}");
        }
    }
}
