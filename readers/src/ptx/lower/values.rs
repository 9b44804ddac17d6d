//! Small computations on words that many lowerings share.
//!
//! Packing and widening pick bytes instead of masking and shifting, so that an uninitialised byte
//! does not mark its neighbours (R3).

use smallvec::smallvec;
use warpsift_ir::IntegerOp::*;
use warpsift_ir::{Arith, Comparison, IntegerOp, Op, Operand, Operands, Reg, Regs, Type};

use super::Lowering;
use crate::ptx::types::Ty;

pub const ZERO: Operand = Operand::Constant(0);
pub const ONE: Operand = Operand::Constant(1);

/// A selector's nibble for the first byte of the second word.
const SECOND_WORD: u32 = 4;
const SPREAD_SIGN: u32 = 8;

pub fn constant(value: u128, bits: u32) -> Operands {
    let value = value & (u128::MAX >> (128 - bits));
    (0..bits.div_ceil(32)).map(|word| Operand::Constant((value >> (32 * word)) as u32)).collect()
}

pub fn operands_of(regs: &[Reg]) -> Operands {
    regs.iter().map(|&reg| reg.into()).collect()
}

pub fn joined(parts: &[&[Operand]]) -> Operands {
    parts.iter().copied().flatten().copied().collect()
}

fn selector(nibble: impl Fn(u32) -> u32) -> Operand {
    (0..4).map(|byte| nibble(byte) << (4 * byte)).sum::<u32>().into()
}

impl Lowering<'_, '_> {
    /// Computes straight into registers, under the guard.
    pub fn compute_into(&mut self, outputs: Regs, op: Arith, inputs: &[&[Operand]]) {
        self.ir.emit(Op::Compute { op, inputs: joined(inputs), outputs });
    }

    /// Emits an operation for the lanes in which both the guard and a predicate hold.
    pub fn emit_if(&mut self, condition: Operand, op: Op) {
        let own = self.ir.guard;
        let holds = own.map_or(ONE, |it| self.ir.word(Xor, it.predicate, u32::from(it.negated)));
        if let Operand::Reg(predicate) = self.ir.word(And, holds, condition) {
            self.ir.guard = Some(warpsift_ir::Guard { predicate, negated: false });
        }
        self.ir.emit(op);
        self.ir.guard = own;
    }

    pub fn integer(&mut self, op: IntegerOp, ty: Type, inputs: &[&[Operand]]) -> Operands {
        self.ir.compute(Arith::Integer(op, ty), &joined(inputs))
    }

    pub fn test(&mut self, test: Comparison, ty: Type, a: &[Operand], b: &[Operand]) -> Operand {
        self.ir.compare(test, ty, &joined(&[a, b]))
    }

    /// Compares two unsigned words.
    pub fn test_word(&mut self, test: Comparison, a: Operand, b: impl Into<Operand>) -> Operand {
        self.ir.compare(test, Type::U32, &[a, b.into()])
    }

    pub fn pick(&mut self, condition: Operand, if_true: Operand, if_false: Operand) -> Operand {
        self.ir.compute(Arith::Select, &[condition, if_true, if_false])[0]
    }

    pub fn complement(&mut self, value: &[Operand], ty: Type) -> Operands {
        self.integer(Xor, ty, &[value, &constant(u128::MAX, ty.bits())])
    }

    pub fn permute(&mut self, low: Operand, high: Operand, selector: Operand) -> Operand {
        self.ir.compute(Arith::PermuteBytes, &[low, high, selector])[0]
    }

    /// The `ty` at byte `at` of a word, extended by its own sign or by zeros to `bits`.
    pub fn extract(&mut self, word: Operand, at: u32, ty: Type, bits: u32) -> Operand {
        let bytes = ty.bytes() as u32;
        let nibble = |byte| match byte {
            _ if byte >= bits / 8 => SECOND_WORD,
            _ if byte < bytes => at + byte,
            _ if ty.is_signed() => SPREAD_SIGN | (at + bytes - 1),
            _ => SECOND_WORD,
        };
        if bytes == 4 && bits == 32 { word } else { self.permute(word, ZERO, selector(nibble)) }
    }

    /// A word with `bytes` of its bytes, from `at`, replaced by the lowest of `value`.
    pub fn insert(&mut self, word: Operand, at: u32, bytes: u32, value: Operand) -> Operand {
        let nibble =
            |byte| if (at..at + bytes).contains(&byte) { SECOND_WORD + byte - at } else { byte };
        if bytes == 4 { value } else { self.permute(word, value, selector(nibble)) }
    }

    /// Cuts a value of type `from` to `bits`, or extends it as that type asks.
    pub fn resize(&mut self, value: &[Operand], from: Type, bits: u32) -> Operands {
        let mut words: Operands = value.iter().copied().take(bits.div_ceil(32) as usize).collect();
        let is_cut = bits < from.bits().min(32);
        let is_spread = from.is_signed() && from.bits() < bits.min(32);
        if is_cut || is_spread {
            words[0] = self.extract(words[0], 0, from, bits.min(32));
        }
        if words.len() * 32 < bits as usize {
            let top = words[words.len() - 1];
            let fill = match from.is_signed() {
                true => self.integer(ShiftRight, Type::I32, &[&[top, 31.into()]])[0],
                false => ZERO,
            };
            words.resize(bits as usize / 32, fill);
        }
        words
    }

    /// Lays values of `bits` each side by side, as in memory.
    pub fn pack(&mut self, values: &[Operands], bits: u32) -> Operands {
        if bits >= 32 {
            return values.iter().flatten().copied().collect();
        }
        let bytes = bits.div_ceil(8);
        let pack_word = |group: &[Operands]| {
            let rest = (1..).zip(&group[1..]);
            rest.fold(group[0][0], |word, (i, value)| self.insert(word, i * bytes, bytes, value[0]))
        };
        values.chunks(4 / bytes as usize).map(pack_word).collect()
    }

    /// Element `index` of packed values of type `ty`, extended to `bits`.
    pub fn unpack(&mut self, words: &[Operand], index: usize, ty: Type, bits: u32) -> Operands {
        let at = index * ty.bytes();
        if ty.bits() >= 32 {
            return self.resize(&words[at / 4..][..ty.words()], ty, bits);
        }
        let word = self.extract(words[at / 4], at as u32 % 4, ty, bits.min(32));
        let widened = if ty.is_signed() { Type::I32 } else { Type::U32 };
        if bits > 32 { self.resize(&[word], widened, bits) } else { smallvec![word] }
    }

    /// Applies `each` to the low halves of the inputs and then to the high ones.
    pub fn on_halves(
        &mut self,
        inputs: &[Operand],
        mut each: impl FnMut(&mut Self, &[Operand]) -> Operand,
    ) -> [Operand; 2] {
        [0, 2].map(|at| {
            let halves: Operands =
                inputs.iter().map(|&word| self.extract(word, at, Type::U16, 32)).collect();
            each(self, &halves)
        })
    }

    /// Applies `each` to words that hold one element, or to both halves of packed ones.
    pub fn on_elements(
        &mut self,
        ty: Ty,
        inputs: &[Operand],
        mut each: impl FnMut(&mut Self, &[Operand]) -> Operand,
    ) -> Operands {
        if !ty.packed {
            return smallvec![each(self, inputs)];
        }
        let [low, high] = self.on_halves(inputs, each);
        smallvec![self.insert(low, 2, 2, high)]
    }
}
