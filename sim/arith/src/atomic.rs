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
            let [old, value] =
                [old, value].map(|bits| Format::of(ty).read(bits as u32, mode.flush));
            Format::of(ty).write(old + value, mode).into()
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
