//! The scales of block-scaled products, which both vendors keep as a byte of exponent.

use warpsift_ir::IntegerOp::{Max, ShiftLeft};
use warpsift_ir::{Builder, Comparison, Operand, Type};

/// The single that the byte stands for. A byte of all ones gives the bits `nan`.
pub fn to_single(builder: &mut Builder, exponent: Operand, nan: u32) -> Operand {
    let normal = builder.word(ShiftLeft, exponent, 23);
    let number = builder.word(Max, normal, 1 << 22);
    let is_nan = builder.compare(Comparison::EQ, Type::U32, &[exponent, 0xff.into()]);
    builder.select(is_nan, &[nan.into()], &[number])[0]
}
