//! Sends each instruction to its family.

use warpsift_ir::{Operand, Operands};

use super::{Binding, Lowering, Value, ZERO};
use crate::cursor::Parsed;
use crate::llvm::syntax::{Metadata, Operation};
use crate::llvm::types::Ty;

impl<'a> Lowering<'a, '_> {
    pub(super) fn operation(
        &mut self,
        operation: &'a Operation<'a>,
        attachments: &'a [(&'a str, Metadata<'a>)],
    ) -> Parsed<Binding> {
        if let Some(value) = self.runtime_access(operation)? {
            return Ok(Binding::Value(value));
        }
        let spaces = self.tagged_spaces(attachments)?;
        let nothing = Value::filled(&Ty::Void, ZERO);
        Ok(Binding::Value(match operation {
            Operation::ElementPointer { ty, base, indices } => {
                return self.element_pointer(ty, base, indices);
            }
            Operation::Call(call) => return self.call(call),
            Operation::Binary(opcode, a, b) => {
                let operands = [self.value(a)?, self.value(b)?];
                self.require(a.ty == b.ty)?;
                self.binary(opcode, &operands)?
            }
            Operation::Compare(predicate, a, b) => {
                let operands = [self.value(a)?, self.value(b)?];
                self.map(&a.ty.with_scalar(Ty::BOOL), &operands, |this, each| {
                    let holds = match each[0].ty {
                        Ty::Float(_) => this.float_compare(predicate, &each[0], &each[1])?,
                        _ => this.integer_compare(predicate, &each[0], &each[1])?,
                    };
                    Ok([holds][..].into())
                })?
            }
            Operation::Cast(opcode, value, ty) => {
                let value = self.value(value)?;
                self.cast(opcode, &value, ty)?
            }
            Operation::Negate(value) => {
                let value = self.value(value)?;
                self.negate(&value)?
            }
            Operation::Freeze(value) => freeze(self.value(value)?),
            Operation::Select(operands) => {
                self.values(operands).and_then(|each| self.select(&each))?
            }
            Operation::ExtractElement(operands) => {
                self.values(operands).and_then(|each| self.extract_element(&each))?
            }
            Operation::InsertElement(operands) => {
                self.values(operands).and_then(|each| self.insert_element(&each))?
            }
            Operation::Shuffle(operands) => {
                self.values(operands).and_then(|each| self.shuffle(&each))?
            }
            Operation::ExtractValue(value, path) => {
                self.value(value).and_then(|value| self.extract_value(&value, path))?
            }
            Operation::InsertValue(operands, path) => {
                self.values(operands).and_then(|each| self.insert_value(each, path))?
            }
            Operation::Alloca { ty, count, align, space } => {
                self.alloca(ty, count.as_ref(), *align, *space)?
            }
            Operation::Load(ty, pointer, manner) => match self.load_from_packet(ty, pointer)? {
                Some(value) => value,
                None => self.site(pointer, *manner).and_then(|site| self.load(ty, &site))?,
            },
            Operation::Store([value, pointer], manner) => {
                let (value, site) = (self.value(value)?, self.site(pointer, *manner)?);
                self.store(&value, &site).map(|()| nothing)?
            }
            Operation::Update(op, [pointer, value], manner) => {
                let (value, site) = (self.value(value)?, self.site(pointer, *manner)?);
                self.update(op, &value, &site)?
            }
            Operation::CompareExchange([pointer, expected, new], manner) => {
                let (expected, new) = (self.value(expected)?, self.value(new)?);
                let site = self.site(pointer, *manner)?;
                let mut words = self.compare_exchange(&expected, &new, &site)?.words;
                words.push(self.integer_compare(
                    "eq",
                    &Value::new(&new.ty, words.clone()),
                    &expected,
                )?);
                Value::new(&Ty::structure(vec![new.ty, Ty::BOOL], false), words)
            }
            Operation::Fence(manner) => self.fence(manner, spaces).map(|()| nothing)?,
            Operation::Phi(..) => {
                return Err(self.error("a `phi` must be named and stand at the start of its block"));
            }
        }))
    }

    /// A binary instruction, on scalars or on vectors.
    pub fn binary(&mut self, opcode: &str, operands: &[Value; 2]) -> Parsed<Value> {
        let [a, b] = operands;
        let is_float = matches!(a.ty.scalar(), Ty::Float(_));
        self.require(is_float == opcode.starts_with('f'))?;
        if let Some(op) = super::integer::bitwise(opcode) {
            let words: Operands =
                a.words.iter().zip(&b.words).map(|(&a, &b)| self.word(op, a, b)).collect();
            return Ok(Value::new(&a.ty, words));
        }
        self.map(&a.ty, operands, |this, each| {
            if is_float {
                this.float_binary(opcode, each)
            } else {
                this.integer_binary(opcode, &each[0], &each[1])
            }
        })
    }
}

/// A literal `undef` becomes zero. A register keeps its marks: freezing what was never written does
/// not make it meaningful.
fn freeze(mut value: Value) -> Value {
    value
        .words
        .iter_mut()
        .filter(|word| **word == Operand::Undefined)
        .for_each(|word| *word = ZERO);
    value
}
