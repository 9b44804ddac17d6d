//! Comparisons.

use warpsift_ir::{Comparison, Type};

use crate::double;
use crate::format::Format;
use crate::integer::{Width, quad};

/// 1 when `test` holds, else 0.
#[inline(always)]
pub fn holds<T: PartialOrd>(test: Comparison, a: T, b: T) -> u32 {
    let answer = |ordering: Comparison| u32::from(test.0 & ordering.0 != 0);
    let result = answer(Comparison::UNORDERED);
    let result = if a >= b { answer(Comparison::GT) } else { result };
    let result = if a == b { answer(Comparison::EQ) } else { result };
    if a < b { answer(Comparison::LT) } else { result }
}

pub fn any(test: Comparison, ty: Type, flush: bool, a: u128, b: u128) -> u32 {
    if ty == Type::F64 {
        holds(test, double::read(a as u64, flush), double::read(b as u64, flush))
    } else if ty.is_float() {
        let format = Format::of(ty);
        holds(test, format.read(a as u32, flush), format.read(b as u32, flush))
    } else {
        let rank = |bits| (bits & quad::mask(Width::of(ty))) ^ quad::sign_bit(Width::of(ty));
        holds(test, rank(a), rank(b))
    }
}
