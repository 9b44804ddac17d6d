//! Integer arithmetic at any width: an odd one is extended, worked on, and cut back.

use warpsift_ir::{Arith, Comparison, FloatMode, IntegerOp, Operand, Operands, Type};

use super::{Lowering, Value, ZERO};
use crate::cursor::Parsed;
use crate::llvm::types::{self, Ty};

pub fn bitwise(opcode: &str) -> Option<IntegerOp> {
    match opcode {
        "and" => Some(IntegerOp::And),
        "or" => Some(IntegerOp::Or),
        "xor" => Some(IntegerOp::Xor),
        _ => None,
    }
}

impl Lowering<'_, '_> {
    /// The narrowest type that the machine computes in and that holds this many bits.
    pub fn container(&self, bits: usize, signed: bool) -> Parsed<Type> {
        types::integer(bits, signed)
            .or(types::integer(bits.next_power_of_two().max(32), signed))
            .ok_or_else(|| self.error("this operation is not modelled on more than 128 bits"))
    }

    /// Truncates or extends a scalar to `bits`.
    pub fn resize(&mut self, value: &Value, bits: usize, signed: bool) -> Operands {
        let from = value.bits();
        if bits < from {
            return self.cut(&value.words, 0, bits);
        }
        let mut words = value.words.clone();
        let mut fill = ZERO;
        if signed && bits > from {
            let top = words.len() - 1;
            words[top] = self.extend_sign(words[top], from - 32 * top);
            fill = self.integer(IntegerOp::ShiftRight, Type::I32, &[&[words[top], 31.into()]])[0];
            self.known.signs.insert(fill, words[top]);
        }
        words.resize(bits.div_ceil(32), fill);
        if signed && bits > from { self.cut(&words, 0, bits) } else { words }
    }

    fn extend_sign(&mut self, word: Operand, bits: usize) -> Operand {
        let unused = Operand::Constant(32 - bits as u32);
        match (word, types::integer(bits, true)) {
            (_, Some(Type::I32)) => word,
            (Operand::Constant(word), _) => {
                (((word << (32 - bits)) as i32 >> (32 - bits)) as u32).into()
            }
            (_, Some(from)) => self.compute(
                Arith::Convert { from, to: Type::I32, mode: FloatMode::default() },
                &[&[word]],
            )[0],
            (_, None) => {
                let raised = self.word(IntegerOp::ShiftLeft, word, unused);
                self.integer(IntegerOp::ShiftRight, Type::I32, &[&[raised, unused]])[0]
            }
        }
    }

    /// A scalar's words in its container, with that type.
    pub fn widen(&mut self, value: &Value, signed: bool) -> Parsed<(Operands, Type)> {
        let ty = self.container(value.bits(), signed)?;
        Ok((self.resize(value, ty.bits() as usize, signed), ty))
    }

    /// An operation whose arguments and result have one width.
    pub fn integer_at_width(
        &mut self,
        op: IntegerOp,
        signed: bool,
        arguments: &[&Value],
    ) -> Parsed<Operands> {
        let bits = arguments[0].bits();
        let ty = self.container(bits, signed)?;
        let inputs: Operands = arguments
            .iter()
            .flat_map(|each| self.resize(each, ty.bits() as usize, signed))
            .collect();
        let result = self.integer(op, ty, &[&inputs]);
        Ok(self.narrow(result, ty, bits))
    }

    pub fn narrow(&mut self, words: Operands, from: Type, bits: usize) -> Operands {
        self.resize(&Value::new(&Ty::Int(from.bits()), words), bits, false)
    }

    pub fn integer_binary(&mut self, opcode: &str, a: &Value, b: &Value) -> Parsed<Operands> {
        let op = match opcode {
            "add" => IntegerOp::Add,
            "sub" => IntegerOp::Sub,
            "mul" => return self.multiply(a, b),
            "udiv" | "sdiv" => IntegerOp::Div,
            "urem" | "srem" => IntegerOp::Rem,
            "shl" => return self.shift(IntegerOp::ShiftLeft, false, a, b.words[0]),
            _ => return self.shift(IntegerOp::ShiftRight, opcode == "ashr", a, b.words[0]),
        };
        self.integer_at_width(op, matches!(opcode, "sdiv" | "srem"), &[a, b])
    }

    fn multiply(&mut self, a: &Value, b: &Value) -> Parsed<Operands> {
        match (self.extended_from(a), self.extended_from(b)) {
            (Some(ty), Some(other)) if ty == other => {
                Ok(self.integer(IntegerOp::MulWide, ty, &[&a.words[..1], &b.words[..1]]))
            }
            _ => self.integer_at_width(IntegerOp::Mul, false, &[a, b]),
        }
    }

    /// The type of the word from which a 64-bit value is known to have been extended.
    pub(super) fn extended_from(&self, value: &Value) -> Option<Type> {
        match value.words[..] {
            [_, ZERO] if value.bits() == 64 => Some(Type::U32),
            [low, high] if value.bits() == 64 && self.known.signs.get(&high) == Some(&low) => {
                Some(Type::I32)
            }
            _ => None,
        }
    }

    pub fn shift(
        &mut self,
        op: IntegerOp,
        signed: bool,
        value: &Value,
        amount: Operand,
    ) -> Parsed<Operands> {
        let bits = value.bits();
        // Optimisers pack and unpack structs so. Moving the bytes keeps padding apart from data.
        if let (Operand::Constant(amount), false) = (amount, signed)
            && (bits > 128 || amount.is_multiple_of(32))
        {
            let amount = bits.min(amount as usize);
            if op == IntegerOp::ShiftRight {
                return Ok(self.cut(&value.words, amount, bits));
            }
            let kept = self.cut(&value.words, 0, bits - amount);
            return Ok(self.join(&[(&[], amount), (&kept, bits - amount)]));
        }
        let (words, ty) = self.widen(value, signed)?;
        let shifted = self.integer(op, ty, &[&words, &[amount]]);
        Ok(self.narrow(shifted, ty, bits))
    }

    pub fn integer_compare(&mut self, predicate: &str, a: &Value, b: &Value) -> Parsed<Operand> {
        let test = match predicate {
            "eq" => Comparison::EQ,
            "ne" => Comparison::NE,
            "ult" | "slt" => Comparison::LT,
            "ule" | "sle" => Comparison::LE,
            "ugt" | "sgt" => Comparison::GT,
            "uge" | "sge" => Comparison::GE,
            _ => return Err(self.error(format!("integers have no comparison `{predicate}`"))),
        };
        if a.bits() > 128 && matches!(predicate, "eq" | "ne") {
            let difference = a.words.iter().zip(&b.words).fold(ZERO, |any, (&a, &b)| {
                let differs = self.word(IntegerOp::Xor, a, b);
                self.word(IntegerOp::Or, any, differs)
            });
            return Ok(self.test(test, difference, ZERO));
        }
        let signed = predicate.starts_with('s');
        let ((a, ty), (b, _)) = (self.widen(a, signed)?, self.widen(b, signed)?);
        Ok(self.builder.compare(test, ty, &[a, b].concat()))
    }
}
