//! gfx950's widest MFMA, whose factors have 8, 6 or 4 bits and a scale for every 32 elements.

use warpsift_ir::{Arith, FloatMode, FloatOp, IntegerOp, Operand, Type};

use super::{Factor, mfma, square};
use crate::cursor::Parsed;
use crate::e8m0;
use crate::llvm::lower::intrinsics::narrow_floats::packed_bits;
use crate::llvm::lower::intrinsics::{Intrinsic, Lowered};
use crate::llvm::lower::{Lowering, Value, ZERO};
use crate::llvm::types::Ty;

const FORMATS: [Type; 5] = [Type::E4m3, Type::E5m2, Type::E2m3, Type::E3m2, Type::E2m1];
/// Also the elements that each lane holds.
const BLOCK: usize = 32;

/// The arguments are A, B and C, the two formats, and each scale after the byte of it that counts.
pub(super) fn lower(this: &mut Lowering, call: &Intrinsic, shape: &str) -> Lowered {
    let Some((side, _)) = square(shape) else { return Ok(None) };
    // The backend takes two zeros to ask for the instruction that has no scales.
    let is_scaled = [call.word(6)?, call.word(8)?] != [ZERO; 2];
    let mut factor = |index: usize| -> Parsed<Factor> {
        let ty = *FORMATS.get(call.constant(3 + index)? as usize).ok_or_else(call.mismatch)?;
        let (words, bits) = (&call.value(index)?.words, packed_bits(ty));
        call.require(words.len() >= bits)?;
        let run = if bits == 8 { BLOCK / 2 } else { BLOCK };
        let is_plain = |at| call.constant(at).is_ok_and(|format| format < 2);
        if !is_scaled && is_plain(3) && is_plain(4) {
            return Ok(Factor { run, ..Factor::new(&words[..bits], ty) });
        }
        let byte = 8 * (call.constant(5 + 2 * index)? as usize % 4);
        let exponent = this.cut(&[call.word(6 + 2 * index)?], byte, 8)[0];
        let scale =
            is_scaled.then(|| e8m0::to_single(&mut this.builder, exponent, f32::NAN.to_bits()));
        let mut elements = Vec::new();
        for first in (0..BLOCK).step_by(run) {
            let scale = scale.map(|own| scale_of_run(this, own, side, run, first));
            for at in first..first + run {
                let narrow = this.cut(words, bits * at, bits);
                let mut value = this.convert(ty, Type::F32, &narrow);
                if let Some(scale) = scale {
                    let multiply = Arith::Float(FloatOp::Mul, Type::F32, FloatMode::default());
                    value = this.compute(multiply, &[&value, &[scale]]);
                }
                // The upper half of the single holds all its digits.
                elements.push(Value::new(&Ty::Float(Type::Bf16), this.cut(&value, 16, 16)));
            }
        }
        Ok(Factor { run, ..Factor::new(&this.concatenate(&elements), Type::Bf16) })
    };
    let factors = [factor(0)?, factor(1)?];
    mfma::product(this, call, shape, factors, Type::F32, [0; 3])
}

/// Each group of `side` lanes holds the scales of one block, but half a run of two blocks of bytes.
fn scale_of_run(
    this: &mut Lowering,
    own: Operand,
    side: usize,
    run: usize,
    first: usize,
) -> Operand {
    if run == BLOCK {
        return own;
    }
    let (lane, side) = (this.lane(), side as u32);
    let line = this.word(IntegerOp::And, lane, side - 1);
    let pair = this.word(IntegerOp::ShiftRight, lane, 1);
    let block = this.word(IntegerOp::And, pair, !(side - 1));
    let holder = this.word(IntegerOp::Or, block, line);
    let holder = this.word(IntegerOp::Add, holder, if first == 0 { 0 } else { 32 });
    this.read_lane(&[own], holder, Operand::Undefined)[0]
}
