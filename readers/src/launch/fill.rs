//! A buffer's first contents.
//!
//! This is on the timed path of every check. Each pattern is one loop made for its element width,
//! and zeros are pages that are never touched.

use warpsift_ir::{InputError, Type};

use super::Number;
use super::number::round;

/// In all the buffers of a job.
pub const MAX_BUFFER_BYTES: u64 = 16 << 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fill {
    Constant(Number),
    /// Element `i` holds `i`.
    Iota,
    /// Whole numbers from 0 to 7, scattered.
    Hash,
}

impl Fill {
    pub const ZERO: Fill = Fill::Constant(Number::Integer(0));

    pub fn named(name: &str) -> Result<Fill, InputError> {
        match name {
            "iota" => Ok(Fill::Iota),
            "hash" => Ok(Fill::Hash),
            _ => Err(InputError::new(format!("unknown fill `{name}`"))
                .with_help("a fill is a number, \"iota\" or \"hash\"")),
        }
    }

    /// The bytes of `len` elements.
    pub fn bytes(self, ty: Type, len: usize) -> Result<Vec<u8>, InputError> {
        let mut bytes = zeroed((len as u64).saturating_mul(ty.bytes() as u64))?;
        match ty.bytes() {
            1 => self.write::<1>(ty, &mut bytes),
            2 => self.write::<2>(ty, &mut bytes),
            4 => self.write::<4>(ty, &mut bytes),
            8 => self.write::<8>(ty, &mut bytes),
            _ => self.write::<16>(ty, &mut bytes),
        }?;
        Ok(bytes)
    }

    fn write<const N: usize>(self, ty: Type, bytes: &mut [u8]) -> Result<(), InputError> {
        let (elements, _) = bytes.as_chunks_mut::<N>();
        match (self, ty) {
            (Fill::Constant(number), _) => {
                let encoded = number.encode(ty)?;
                if encoded != [0; N] {
                    elements.fill(std::array::from_fn(|byte| encoded[byte]));
                }
            }
            (Fill::Iota, Type::F32) => by_index(elements, |i| (i as f32).to_bits().into()),
            (Fill::Iota, _) if ty.is_float() => by_index(elements, |i| round(i as f64, ty).0),
            (Fill::Iota, _) => by_index(elements, |i| i),
            (Fill::Hash, Type::F32) => by_hash(elements, |h| low((h as f32).to_bits().into())),
            (Fill::Hash, _) if ty.is_float() => {
                let table: [[u8; N]; 8] = std::array::from_fn(|h| low(round(h as f64, ty).0));
                by_hash(elements, |h| table[h as usize]);
            }
            (Fill::Hash, _) => by_hash(elements, |h| low(h as u64)),
        }
        Ok(())
    }
}

#[inline(always)]
fn low<const N: usize>(bits: u64) -> [u8; N] {
    let bytes = u128::from(bits).to_le_bytes();
    std::array::from_fn(|byte| bytes[byte])
}

fn by_index<const N: usize>(elements: &mut [[u8; N]], bits: impl Fn(u64) -> u64) {
    for (index, element) in elements.iter_mut().enumerate() {
        *element = low(bits(index as u64));
    }
}

fn by_hash<const N: usize>(elements: &mut [[u8; N]], encode: impl Fn(i32) -> [u8; N]) {
    let mut product = 0u32;
    for element in elements {
        *element = encode((product >> 29) as i32);
        product = product.wrapping_add(2_654_435_761);
    }
}

pub fn check_size(bytes: u64) -> Result<(), InputError> {
    if bytes > MAX_BUFFER_BYTES {
        let limit = MAX_BUFFER_BYTES >> 30;
        return Err(InputError::new(format!("the buffers pass the limit of {limit} GiB in all")));
    }
    Ok(())
}

pub fn zeroed(bytes: u64) -> Result<Vec<u8>, InputError> {
    check_size(bytes)?;
    let zeros = usize::try_from(bytes).ok().and_then(|len| bytemuck::try_zeroed_vec(len).ok());
    zeros.ok_or_else(|| InputError::new(format!("no memory is left for {bytes} bytes")))
}
