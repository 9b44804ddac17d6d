//! Encoding a tiled tensor map.

use warpsift_device::{Answer, Code, Host, not_modelled};
use warpsift_ir::{TensorMap, Type};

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
            "cuTensorMapEncodeTiled" => {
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
        let [_, _, _, address, dims, strides, box_dims, element_strides, ..] = call.words;
        let [_, element, rank, _, _, _, _, _, interleave, swizzle, _, fill, ..] =
            call.words.map(|word| word as u32 as usize);
        Code::InvalidValue.unless((1..=5).contains(&rank), "a tensor has 1 to 5 dimensions")?;
        let (Some(&element), Some(&swizzle_bytes), 0) =
            (ELEMENTS.get(element), TensorMap::SWIZZLES.get(swizzle), interleave)
        else {
            return Err(not_modelled(
                "a tensor map that is interleaved, packed or swizzled in atoms",
            ));
        };
        let dims: [u64; 5] = padded(&self.host().read_words(dims, rank as u64)?, 1);
        Ok(TensorMap {
            address,
            element,
            rank,
            dims: dims.map(|dim| dim.try_into().unwrap_or(0)),
            strides: padded(&self.host().read_words(strides, rank as u64 - 1)?, 0),
            box_dims: padded(&self.host().read_ints(box_dims, rank as u64)?, 1),
            element_strides: padded(&self.host().read_ints(element_strides, rank as u64)?, 1),
            swizzle_bytes,
            fills_with_nan: fill != 0,
            ..TensorMap::default()
        })
    }
}
