//! Encoding a tensor map.

use warpsift_device::{Answer, Code, Host, not_modelled};
use warpsift_ir::{Corners, TensorMap, Type};

use super::{Call, Runtime};

/// By `CUtensorMapDataType`.
const ELEMENTS: [Type; 13] = {
    use Type::*;
    [U8, U16, U32, I32, U64, I64, F16, F32, F64, Bf16, F32, Tf32, Tf32]
};

fn padded<T: Copy, const N: usize>(values: &[T], padding: T) -> [T; N] {
    std::array::from_fn(|axis| values.get(axis).copied().unwrap_or(padding))
}

fn check(map: &TensorMap) -> Answer {
    map.flaw().map_or(Ok(()), |rule| Err(Code::InvalidValue.because(rule)))?;
    let rules = [
        (!map.dims.contains(&0), "a dimension is from 1 to 2^32 - 1"),
        (map.element.is_float() || !map.fills_with_nan, "only floats can be filled with NaN"),
        (TensorMap::decode(&map.encode()).is_some(), "the box or its strides are out of range"),
    ];
    rules.into_iter().try_for_each(|(is_kept, rule)| Code::InvalidValue.unless(is_kept, rule))
}

impl Runtime<'_> {
    pub(super) fn tensor_map_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let [a, b, ..] = call.words;
        match call.name {
            "cuTensorMapEncodeTiled" | "cuTensorMapEncodeIm2col" => {
                Code::InvalidValue.unless(
                    a.is_multiple_of(TensorMap::ALIGNMENT as u64),
                    "the map is misaligned",
                )?;
                let map = self.tensor_map(call)?;
                check(&map)?;
                self.host().write(a, &map.encode())?;
            }
            "cuTensorMapReplaceAddress" => {
                self.host().write_word(a + TensorMap::ADDRESS_AT as u64, b)?
            }
            _ => return Ok(None),
        }
        Ok(Some(()))
    }

    fn tensor_map(&self, call: &Call) -> Answer<TensorMap> {
        let is_im2col = call.name.ends_with("Im2col");
        let [_, _, _, address, dims, strides, ..] = call.words;
        let (shape, rest) = call.words[6..].split_at(if is_im2col { 4 } else { 1 });
        let [element, rank, interleave, swizzle, fill] =
            [call.words[1], call.words[2], rest[1], rest[2], rest[4]]
                .map(|word| word as u32 as usize);
        Code::InvalidValue.unless((1..=5).contains(&rank), "a tensor has 1 to 5 dimensions")?;
        Code::InvalidValue
            .unless(rank >= 3 || !is_im2col, "an im2col tensor has 3 to 5 dimensions")?;
        let (swizzle_bytes, swizzle_atom) = match (interleave, swizzle) {
            (0, 0..4) => (TensorMap::SWIZZLES[swizzle], 16),
            (0, 4) => (128, 32),
            (0, 6) => (128, 64),
            _ => {
                return Err(not_modelled(
                    "a tensor map that is interleaved, or whose swizzle flips bytes",
                ));
            }
        };
        let (box_dims, im2col) = match *shape {
            [lower, upper, channels, pixels] => {
                let corners =
                    Corners { lower: self.corner(lower, rank)?, upper: self.corner(upper, rank)? };
                ([channels as u32, pixels as u32, 1, 1, 1], Some(corners))
            }
            _ => (padded(&self.host().read_ints(shape[0], rank as u64)?, 1), None),
        };
        let dims: [u64; 5] = padded(&self.host().read_words(dims, rank as u64)?, 1);
        let map = TensorMap {
            address,
            rank,
            dims: dims.map(|dim| dim.try_into().unwrap_or(0)),
            strides: padded(&self.host().read_words(strides, rank as u64 - 1)?, 0),
            box_dims,
            element_strides: padded(&self.host().read_ints(rest[0], rank as u64)?, 1),
            swizzle_bytes,
            swizzle_atom,
            fills_with_nan: fill != 0,
            im2col,
            ..TensorMap::default()
        };
        // The codes of packed elements are those that kernels use.
        let typed = match ELEMENTS.get(element) {
            Some(&element) => Some(TensorMap { element, ..map }),
            None => map.with_element_code(element),
        };
        typed.ok_or_else(|| Code::InvalidValue.because("there is no such type of element"))
    }

    fn corner(&self, address: u64, rank: usize) -> Answer<[i16; 3]> {
        let offsets: [u32; 3] = padded(&self.host().read_ints(address, rank as u64 - 2)?, 0);
        let fit = offsets.iter().all(|&it| i16::try_from(it as i32).is_ok());
        Code::InvalidValue.unless(fit, "a corner is out of range")?;
        Ok(offsets.map(|it| it as i16))
    }
}
