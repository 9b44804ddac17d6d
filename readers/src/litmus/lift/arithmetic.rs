//! Arithmetic of a lane: any on known values, and that of 32-bit integers on values from memory.

use warpsift_ir::{Arith, IntegerOp, Operand, Reg, Type};
use warpsift_models::litmus::{Op, Operator, Value};

use super::lane::Lane;
use crate::cursor::Parsed;
use crate::litmus::lower::operator_of;

/// Flipping this bit makes signed order agree with unsigned order.
const SIGN: Value = Value::Constant(i32::MIN);

impl Lane<'_, '_> {
    pub fn compute(&mut self, op: Arith, inputs: &[Operand], outputs: &[Reg]) -> Parsed<()> {
        let values: Vec<_> = inputs.iter().map(|&input| self.value(input)).collect();
        let known = values.iter().map(|value| match *value {
            Value::Constant(word) => Some(word as u32),
            Value::Register(_) => None,
        });
        let results = match known.collect::<Option<Vec<_>>>() {
            Some(words) => warpsift_arith::evaluate(op, &words)
                .map(|words| words.map(|word| Value::Constant(word as i32)).to_vec()),
            None => self.compute_later(op, &values).map(|value| vec![value]),
        };
        let what = "this arithmetic on a value from memory: only that of 32-bit integers";
        let results = results.ok_or_else(|| self.uncovered(what))?;
        outputs.iter().zip(results).for_each(|(&reg, value)| self.assign(reg, value));
        Ok(())
    }

    fn apply(&mut self, operator: Operator, a: Value, b: Value) -> Value {
        let to = self.temporary();
        self.emit(Op::Compute { to, operator, a, b });
        Value::Register(to)
    }

    fn compute_later(&mut self, op: Arith, inputs: &[Value]) -> Option<Value> {
        use IntegerOp::{Add, And, Mul, Or, ShiftLeft, Sub, Xor};
        Some(match (op, inputs) {
            (Arith::Move, &[value]) => value,
            (
                Arith::Convert {
                    from: Type::U1 | Type::I32 | Type::U32,
                    to: Type::I32 | Type::U32,
                    ..
                },
                &[value],
            ) => value,
            (Arith::Select, &[Value::Constant(word), yes, no]) => {
                if word != 0 {
                    yes
                } else {
                    no
                }
            }
            (Arith::Select, &[condition, yes, no]) => {
                let truth = self.apply(Operator::NotEqual, condition, Value::ZERO);
                let gap = self.apply(Operator::Sub, yes, no);
                let shift = self.apply(Operator::Mul, gap, truth);
                self.apply(Operator::Add, no, shift)
            }
            (Arith::Integer(op @ (Add | Sub | Mul | ShiftLeft), Type::U32), &[a, b])
            | (Arith::Integer(op @ (And | Or | Xor), Type::U32 | Type::U1), &[a, b]) => {
                self.apply(operator_of(Arith::Integer(op, Type::I32))?, a, b)
            }
            (Arith::Compare { test, ty: Type::U32 | Type::U1, flush }, &[a, b]) => {
                let [a, b] = [a, b].map(|value| self.apply(Operator::Xor, value, SIGN));
                self.apply(operator_of(Arith::Compare { test, ty: Type::I32, flush })?, a, b)
            }
            (_, &[a, b]) => self.apply(operator_of(op)?, a, b),
            _ => return None,
        })
    }
}
