//! Operations on small numbers packed into a word: dot products and conversions.

use warpsift_ir::{Arith, Clamp, FloatMode, FloatOp, IntegerOp, Operand, Operands, Rounding, Type};

use super::{Intrinsic, Lowered, nothing, one};
use crate::llvm::lower::{Lowering, Value, ZERO};
use crate::llvm::types::Ty;

/// How `s_setreg` names `FP16_OVFL`: register 1, from bit 23, one bit wide.
const OVERFLOW_MODE: u32 = 1 | 23 << 6;

pub(super) fn lower(this: &mut Lowering, call: &Intrinsic) -> Lowered {
    let parts: Vec<&str> = call.name.split('.').collect();
    match parts[..] {
        ["amdgcn", "s", "setreg"] => {
            if call.constant(0)? != OVERFLOW_MODE {
                return Err(
                    this.error("of the hardware's registers, only the bit `FP16_OVFL` is modelled")
                );
            }
            this.clamps_overflow = call.constant(1)? & 1 != 0;
            nothing()
        }
        ["amdgcn", "fdot2"] => float_dot(this, call, Type::F16),
        ["amdgcn", "fdot2" | "fdot2c", "f32", "bf16"] => float_dot(this, call, Type::Bf16),
        ["amdgcn", name @ ("sdot2" | "udot2" | "sdot4" | "udot4" | "sdot8" | "udot8")] => {
            let [a, b, c] = call.words()?;
            let signed = name.starts_with('s');
            one(integer_dot(this, name, [(a, signed), (b, signed)], c, call.constant(3)? != 0))
        }
        ["amdgcn", name @ ("sudot4" | "sudot8")] => {
            let factors =
                [(call.word(1)?, call.constant(0)? != 0), (call.word(3)?, call.constant(2)? != 0)];
            one(integer_dot(this, name, factors, call.word(4)?, call.constant(5)? != 0))
        }
        ["amdgcn", "cvt", "pkrtz"] => {
            let mode = FloatMode { rounding: Rounding::TowardZero, ..FloatMode::default() };
            let convert = Arith::Convert { from: Type::F32, to: Type::F16, mode };
            let halves = call.words::<2>()?.map(|word| this.compute(convert, &[&[word]]));
            Ok(Some(this.join(&[(&halves[0], 16), (&halves[1], 16)])))
        }
        ["amdgcn", "cvt", "pk", "u8", "f32"] => {
            let [value, index, old] = call.words()?;
            let whole = this.round(Rounding::NearestEven, Type::F32, &[value]);
            let byte = this.convert(Type::F32, Type::U8, &whole)[0];
            let index = this.word(IntegerOp::And, index, 3);
            let shift = this.word(IntegerOp::ShiftLeft, index, 3);
            let [byte, mask] =
                [byte, 0xff.into()].map(|it| this.word(IntegerOp::ShiftLeft, it, shift));
            let cleared = this.word(IntegerOp::Or, old, mask);
            let cleared = this.word(IntegerOp::Xor, cleared, mask);
            one(this.word(IntegerOp::Or, cleared, byte))
        }
        ["amdgcn", "cvt", "pk", name @ ("i16" | "u16")] => {
            let (from, to) =
                if name == "i16" { (Type::I32, Type::I16) } else { (Type::U32, Type::U16) };
            let mode = FloatMode { clamp: Clamp::Range, ..FloatMode::default() };
            let convert = Arith::Convert { from, to, mode };
            let halves = call.words::<2>()?.map(|word| this.compute(convert, &[&[word]]));
            Ok(Some(this.join(&[(&halves[0], 16), (&halves[1], 16)])))
        }
        ["amdgcn", "cvt", "off", "f32", "i4"] => {
            let nibble = Value::new(&Ty::Int(4), this.cut(&[call.word(0)?], 0, 4));
            let whole = this.resize(&nibble, 32, true);
            let whole = this.convert(Type::I32, Type::F32, &whole);
            Ok(Some(this.float(FloatOp::Mul, Type::F32, &[&whole, &[0.0625f32.to_bits().into()]])))
        }
        ["amdgcn", "sad", "u8"] => differences(this, call, 8, 0, false),
        ["amdgcn", "sad", "u16"] => differences(this, call, 16, 0, false),
        ["amdgcn", "sad", "hi", "u8"] => differences(this, call, 8, 16, false),
        ["amdgcn", "msad", "u8"] => differences(this, call, 8, 0, true),
        _ => Ok(None),
    }
}

/// The sum of the elements' distances, shifted and added to a third word. A masked sum leaves out
/// the places where the second word has a zero.
fn differences(
    this: &mut Lowering,
    call: &Intrinsic,
    bits: usize,
    shift: u32,
    is_masked: bool,
) -> Lowered {
    let ([a, b, addend], mut sum) = (call.words()?, ZERO);
    for at in (0..32).step_by(bits) {
        let [a, b] = [a, b].map(|word| this.cut(&[word], at, bits)[0]);
        let [low, high] = [IntegerOp::Min, IntegerOp::Max].map(|op| this.word(op, a, b));
        let distance = this.word(IntegerOp::Sub, high, low);
        let distance = if is_masked { this.choose(b, distance, ZERO) } else { distance };
        sum = this.word(IntegerOp::Add, sum, distance);
    }
    let sum = this.word(IntegerOp::ShiftLeft, sum, shift);
    one(this.word(IntegerOp::Add, sum, addend))
}

fn float_dot(this: &mut Lowering, call: &Intrinsic, ty: Type) -> Lowered {
    let [a, b, mut sum] = call.words()?;
    for at in [0, 16] {
        let [a, b] = [a, b].map(|word| {
            let half = this.cut(&[word], at, 16);
            this.convert(ty, Type::F32, &half)[0]
        });
        let clamp = if at > 0 && call.constant(3)? != 0 { Clamp::Unit } else { Clamp::None };
        let mode = FloatMode { clamp, ..FloatMode::default() };
        sum = this.compute(Arith::Float(FloatOp::Fma, Type::F32, mode), &[&[a, b, sum]])[0];
    }
    one(sum)
}

/// Each factor comes with whether it is signed. The name ends in the number of elements.
fn integer_dot(
    this: &mut Lowering,
    name: &str,
    factors: [(Operand, bool); 2],
    addend: Operand,
    clamps: bool,
) -> Operand {
    let bits = 32 / usize::from(name.as_bytes()[name.len() - 1] - b'0');
    let signed = name.starts_with('s');
    let (narrow, wide) = if signed { (Type::I32, Type::I64) } else { (Type::U32, Type::U64) };
    let mut sum: Operands = this.resize(&Value::filled(&Ty::WORD, addend), 64, signed);
    for at in (0..32).step_by(bits) {
        let elements = factors.map(|(word, signed)| {
            let element = Value::new(&Ty::Int(bits as u32), this.cut(&[word], at, bits));
            this.resize(&element, 32, signed)[0]
        });
        sum = this.integer(IntegerOp::MulAddWide, narrow, &[&elements, &sum]);
    }
    let mode = FloatMode { clamp: Clamp::Range, ..FloatMode::default() };
    if clamps {
        this.compute(Arith::Convert { from: wide, to: narrow, mode }, &[&sum])[0]
    } else {
        sum[0]
    }
}
