//! The values that atomics store.

use warpsift_ir::{Arith, AtomicOp, FloatMode, FloatOp, IntegerOp, Type};

use crate::format::Format;
use crate::integer::{self, Width, quad};
use crate::lane;

/// What an atomic stores. A compare-and-swap that has succeeded is an exchange.
pub fn combine(op: AtomicOp, ty: Type, old: u128, value: u128, in_shared_memory: bool) -> u128 {
    use AtomicOp::*;
    let (width, mask) = (Width::of(ty), quad::mask(Width::of(ty)));
    let (old, value) = (old & mask, value & mask);
    let mode = FloatMode { flush: op == AddFlushing && !in_shared_memory, ..FloatMode::default() };
    let either = |integer_op, float_op| match ty.is_float() {
        true => lane::apply(Arith::Float(float_op, ty, mode), [old, value, 0]),
        false => integer::any(integer_op, width, [old, value, 0]),
    };
    mask & match op {
        Exchange | CompareExchange => value,
        // The two commonest atomics take the shortest way.
        Add | AddFlushing if !ty.is_float() => old.wrapping_add(value),
        Add | AddFlushing if ty == Type::F32 => {
            add_singles(old as u32, value as u32, mode.flush).into()
        }
        Add | AddFlushing if ty == Type::F64 => add_doubles(old, value, in_shared_memory),
        Add | AddFlushing => either(IntegerOp::Add, FloatOp::Add),
        Sub => either(IntegerOp::Sub, FloatOp::Sub),
        Min => either(IntegerOp::Min, FloatOp::Min),
        Max => either(IntegerOp::Max, FloatOp::Max),
        And => old & value,
        Nand => !(old & value),
        Or => old | value,
        Xor => old ^ value,
        Increment if old >= value => 0,
        Increment => old + 1,
        Decrement if old == 0 || old > value => value,
        Decrement => old - 1,
    }
}

/// Which NaN survives, and whether it is made quiet, depends on where the hardware adds.
fn add_doubles(old: u128, value: u128, in_shared_memory: bool) -> u128 {
    let nan = [value, old].into_iter().find(|&bits| f64::from_bits(bits as u64).is_nan());
    let add = Arith::Float(FloatOp::Add, Type::F64, FloatMode::default());
    nan.filter(|_| !in_shared_memory).unwrap_or_else(|| lane::apply(add, [value, old, 0]))
}

/// Applies an atomic to each element of `memory`. The operands are laid out as it is: the values,
/// and for a compare-and-swap those that are expected.
pub fn combine_all(
    op: AtomicOp,
    ty: Type,
    memory: &mut [u8],
    [values, expected]: [&[u8]; 2],
    in_shared_memory: bool,
) {
    let number =
        |bytes: &[u8]| bytes.iter().rev().fold(0, |all, &byte| all << 8 | u128::from(byte));
    let size = ty.bytes();
    for (index, (element, value)) in memory.chunks_mut(size).zip(values.chunks(size)).enumerate() {
        if op != AtomicOp::CompareExchange || *element == expected[index * size..][..size] {
            let new = combine(op, ty, number(element), number(value), in_shared_memory);
            element.copy_from_slice(&new.to_le_bytes()[..size]);
        }
    }
}

/// A sum too small to be normal is exact, so flushing it needs no rounding.
#[inline(always)]
pub fn add_singles(old: u32, value: u32, flush: bool) -> u32 {
    let format = Format::of(Type::F32);
    let sum = format.read(old, flush) + format.read(value, flush);
    format.write(format.read(sum.to_bits(), flush), FloatMode::default())
}
