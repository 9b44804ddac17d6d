//! Holds final buffers to what they are expected to contain (R5).

use warpsift_arith::to_f64;
use warpsift_ir::{Buffer, Expectation};

use crate::bits::little_endian;
use crate::incident::Problem;

/// The first element that is wrong or was never written, and how many are.
pub fn mismatch(expectation: &Expectation, buffer: &Buffer) -> Option<Problem> {
    let unwritten = buffer.unwritten.as_ref().filter(|bits| bits.any());
    if unwritten.is_none() && buffer.bytes == expectation.bytes {
        return None;
    }
    let (ty, size) = (buffer.element, buffer.element.bytes());
    let is_unwritten =
        |index: usize| unwritten.is_some_and(|bits| bits[index * size..][..size].any());
    let matches = |got: u128, wanted: u128| {
        got == wanted
            || expectation.tolerance.is_some_and(|tolerance| {
                let (got, wanted) = (to_f64(ty, got), to_f64(ty, wanted));
                let is_close = wanted.is_finite()
                    && (got - wanted).abs()
                        <= tolerance.absolute + tolerance.relative * wanted.abs();
                is_close || (got.is_nan() && wanted.is_nan())
            })
    };
    let pairs = buffer
        .bytes
        .chunks_exact(size)
        .zip(expectation.bytes.chunks_exact(size))
        .map(|(got, wanted)| (little_endian(got), little_endian(wanted)));
    let mut wrong = pairs
        .enumerate()
        .filter(|&(index, (got, wanted))| is_unwritten(index) || !matches(got, wanted));
    let (index, (got, wanted)) = wrong.next()?;
    Some(Problem::WrongOutput {
        buffer: expectation.buffer,
        index,
        got,
        wanted,
        count: 1 + wrong.count(),
        unwritten: is_unwritten(index),
    })
}
