//! A buffer's first contents.
//!
//! This is on the timed path of every check. Each pattern is one loop made for its element width,
//! and zeros are pages that are never touched.

use std::sync::Mutex;

use fearless_simd::{Level, dispatch};
use warpsift_ir::{InputError, Type};

use super::Number;
use super::number::round;

/// In all the buffers of a job.
const MAX_BUFFER_BYTES: u64 = 16 << 30;
/// Threads take whole ones, since two that first touch the same page would both clear it.
const HUGE_PAGE_BYTES: usize = 2 << 20;
const HASH_STEP: u32 = 2_654_435_761;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fill {
    Constant(Number),
    /// Element `i` holds `i`.
    Iota,
    /// Whole numbers from 0 to 7, scattered.
    Hash,
}

impl Fill {
    pub(crate) const ZERO: Fill = Fill::Constant(Number::Integer(0));

    pub(crate) fn named(name: &str) -> Result<Fill, InputError> {
        match name {
            "iota" => Ok(Fill::Iota),
            "hash" => Ok(Fill::Hash),
            _ => Err(InputError::new(format!("unknown fill `{name}`"))
                .with_help("a fill is a number, \"iota\" or \"hash\"")),
        }
    }

    /// The bytes of `len` elements, written by up to this many threads.
    pub fn bytes(self, ty: Type, len: usize, threads: usize) -> Result<Vec<u8>, InputError> {
        let mut bytes = zeroed((len as u64).saturating_mul(ty.bytes() as u64))?;
        match ty.bytes() {
            1 => self.write::<1>(ty, &mut bytes, threads),
            2 => self.write::<2>(ty, &mut bytes, threads),
            4 => self.write::<4>(ty, &mut bytes, threads),
            8 => self.write::<8>(ty, &mut bytes, threads),
            _ => self.write::<16>(ty, &mut bytes, threads),
        }?;
        Ok(bytes)
    }

    fn write<const N: usize>(
        self,
        ty: Type,
        bytes: &mut [u8],
        threads: usize,
    ) -> Result<(), InputError> {
        let all = Elements::<N> { elements: bytes.as_chunks_mut().0, threads };
        match (self, ty) {
            (Fill::Constant(number), _) => {
                let encoded = number.encode(ty)?;
                let element = std::array::from_fn(|byte| encoded[byte]);
                if element != [0; N] {
                    all.in_pieces(|_, piece| piece.fill(element));
                }
            }
            (Fill::Iota, Type::F32) => all.by_index(|i| (i as f32).to_bits().into()),
            (Fill::Iota, _) if ty.is_float() => all.by_index(|i| round(i as f64, ty).0),
            (Fill::Iota, _) => all.by_index(|i| i),
            (Fill::Hash, Type::F32) => all.by_hash(|h| low((h as f32).to_bits().into())),
            (Fill::Hash, _) if ty.is_float() => {
                let table: [[u8; N]; 8] = std::array::from_fn(|h| low(round(h as f64, ty).0));
                all.by_hash(|h| table[h as usize]);
            }
            (Fill::Hash, _) => all.by_hash(|h| low(h as u64)),
        }
        Ok(())
    }
}

#[inline(always)]
fn low<const N: usize>(bits: u64) -> [u8; N] {
    let bytes = u128::from(bits).to_le_bytes();
    std::array::from_fn(|byte| bytes[byte])
}

struct Elements<'a, const N: usize> {
    elements: &'a mut [[u8; N]],
    threads: usize,
}

impl<const N: usize> Elements<'_, N> {
    fn by_index(self, bits: impl Fn(u64) -> u64 + Sync) {
        self.in_pieces(
            #[inline(always)]
            |first, piece| {
                (first as u64..)
                    .zip(piece)
                    .for_each(|(index, element)| *element = low(bits(index)));
            },
        );
    }

    fn by_hash(self, encode: impl Fn(i32) -> [u8; N] + Sync) {
        self.in_pieces(
            #[inline(always)]
            |first, piece| {
                let mut product = (first as u32).wrapping_mul(HASH_STEP);
                for element in piece {
                    *element = encode((product >> 29) as i32);
                    product = product.wrapping_add(HASH_STEP);
                }
            },
        );
    }

    /// Calls back with each piece, after the index of its first element.
    fn in_pieces(self, write: impl Fn(usize, &mut [[u8; N]]) + Sync) {
        let (len, each) = (self.elements.len(), HUGE_PAGE_BYTES / N);
        let before_a_page = self.elements.as_ptr().addr().wrapping_neg() % HUGE_PAGE_BYTES / N;
        let (head, rest) = self.elements.split_at_mut(before_a_page.min(len));
        let pages = (head.len()..).step_by(each).zip(rest.chunks_mut(each));
        let pieces = Mutex::new(std::iter::once((0, head)).chain(pages));
        let take = || pieces.lock().ok()?.next();
        let work = || {
            std::iter::from_fn(take)
                .for_each(|(first, piece)| dispatch!(Level::new(), _ => write(first, piece)))
        };
        std::thread::scope(|scope| {
            // A thread that cannot be started leaves its share to the others.
            for _ in 1..self.threads.min(len / each) {
                drop(std::thread::Builder::new().spawn_scoped(scope, work));
            }
            work();
        });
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_element_of_a_fill_on_several_threads_follows_from_its_index() {
        let len = 7 * HUGE_PAGE_BYTES / 8 + 3;
        let hash = |index: u32| index.wrapping_mul(2_654_435_761) >> 29;
        for (fill, value) in [(Fill::Hash, hash as fn(u32) -> u32), (Fill::Iota, |index| index)] {
            let expected = (0..len as u32).flat_map(|index| value(index).to_le_bytes());
            assert!(fill.bytes(Type::U32, len, 3).unwrap().into_iter().eq(expected), "{fill:?}");
        }
    }
}
