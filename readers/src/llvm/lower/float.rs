//! Floating-point instructions.

use warpsift_ir::{
    Arith, Comparison, FloatMode, FloatOp, IntegerOp, Operand, Operands, Rounding, Type,
};

use super::{Lowering, Value};
use crate::cursor::Parsed;
use crate::llvm::types::Ty;

impl Lowering<'_, '_> {
    pub fn float_type(&self, ty: &Ty) -> Parsed<Type> {
        if let Ty::Float(ty) = ty.scalar() { Ok(*ty) } else { Err(self.ill_typed()) }
    }

    pub fn float_mode(&self, ty: Type) -> FloatMode {
        FloatMode { flush: self.flushes && ty == Type::F32, ..FloatMode::default() }
    }

    pub fn float(&mut self, op: FloatOp, ty: Type, arguments: &[&[Operand]]) -> Operands {
        self.rounded(ty, self.float_mode(ty), |mode| Arith::Float(op, ty, mode), arguments)
    }

    /// Under `clamps_overflow`, a half that overflows takes the value that rounding towards zero gives:
    /// the largest finite one, unless the exact result is infinite.
    fn rounded(
        &mut self,
        ty: Type,
        mode: FloatMode,
        op: impl Fn(FloatMode) -> Arith,
        arguments: &[&[Operand]],
    ) -> Operands {
        let result = self.compute(op(mode), arguments);
        if !self.clamps_overflow || ty != Type::F16 {
            return result;
        }
        let clamped =
            self.compute(op(FloatMode { rounding: Rounding::TowardZero, ..mode }), arguments);
        let magnitude = self.word(IntegerOp::And, result[0], 0x7fff);
        let is_infinite =
            self.test(Comparison::EQ, magnitude, u32::from(half::f16::INFINITY.to_bits()));
        self.builder.select(is_infinite, &clamped, &result)
    }

    pub fn round(&mut self, rounding: Rounding, ty: Type, words: &[Operand]) -> Operands {
        let mode = FloatMode { rounding, ..self.float_mode(ty) };
        self.compute(Arith::Float(FloatOp::RoundToWhole, ty, mode), &[words])
    }

    /// To the nearest float, or towards zero to an integer.
    pub fn convert(&mut self, from: Type, to: Type, words: &[Operand]) -> Operands {
        if from == to {
            return words.into();
        }
        let rounding = if to.is_float() { Rounding::NearestEven } else { Rounding::TowardZero };
        let mode = FloatMode { rounding, flush: self.flushes, ..FloatMode::default() };
        self.rounded(to, mode, |mode| Arith::Convert { from, to, mode }, &[words])
    }

    /// A number in a float type.
    pub fn number(&mut self, ty: Type, value: f64) -> Operands {
        self.convert(Type::F64, ty, &Operand::wide(value.to_bits()))
    }

    pub(super) fn float_binary(&mut self, opcode: &str, operands: &[Value]) -> Parsed<Operands> {
        let op = match opcode {
            "fadd" => FloatOp::Add,
            "fsub" => FloatOp::Sub,
            "fmul" => FloatOp::Mul,
            "fdiv" => FloatOp::Div,
            _ => FloatOp::Rem,
        };
        let ty = self.float_type(&operands[0].ty)?;
        Ok(self.float(op, ty, &[&operands[0].words, &operands[1].words]))
    }

    pub fn float_compare(&mut self, predicate: &str, a: &Value, b: &Value) -> Parsed<Operand> {
        let ordered = match predicate.get(1..).filter(|_| predicate.starts_with(['o', 'u'])) {
            Some("eq") => Comparison::EQ,
            Some("ne") => Comparison::NE,
            Some("lt") => Comparison::LT,
            Some("le") => Comparison::LE,
            Some("gt") => Comparison::GT,
            Some("ge") => Comparison::GE,
            _ if predicate == "ord" => Comparison::ORDERED,
            _ if predicate == "uno" => Comparison::UNORDERED,
            _ if matches!(predicate, "true" | "false") => {
                return Ok(u32::from(predicate == "true").into());
            }
            _ => return Err(self.error(format!("floats have no comparison `{predicate}`"))),
        };
        let test = if predicate.starts_with('u') { ordered.or_unordered() } else { ordered };
        let ty = self.float_type(&a.ty)?;
        let flush = self.float_mode(ty).flush;
        Ok(self.compute(Arith::Compare { test, ty, flush }, &[&a.words, &b.words])[0])
    }

    pub fn negate(&mut self, value: &Value) -> Parsed<Value> {
        self.with_signs(value, |this, word, signs| this.word(IntegerOp::Xor, word, signs))
    }

    /// Rewrites each word of floats that holds a sign, given the mask of its signs. Working on the
    /// bits leaves a NaN's payload as it is.
    pub fn with_signs(
        &mut self,
        value: &Value,
        mut rewrite: impl FnMut(&mut Self, Operand, u32) -> Operand,
    ) -> Parsed<Value> {
        let width = self.float_type(&value.ty)?.bits() as usize;
        let mut result = value.clone();
        for (index, word) in result.words.iter_mut().enumerate() {
            let is_sign = |bit: &usize| {
                (32 * index + bit + 1).is_multiple_of(width) && 32 * index + bit < value.bits()
            };
            match [15, 31].into_iter().filter(is_sign).map(|bit| 1 << bit).sum() {
                0 => {}
                signs => *word = rewrite(self, *word, signs),
            }
        }
        Ok(result)
    }
}
