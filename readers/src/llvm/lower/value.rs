//! Values as words, and the short ways to compute with words.

use smallvec::smallvec;
use warpsift_ir::*;

use super::Lowering;
use crate::cursor::Parsed;
use crate::llvm::syntax::{Expression, Typed, unquote};
use crate::llvm::types::Ty;

pub const ZERO: Operand = Operand::Constant(0);
/// Eight times the registers that a lane has.
const MAX_VALUE_WORDS: usize = 1 << 12;

#[derive(Clone, Debug)]
pub struct Value {
    pub ty: Ty,
    /// Always as many as the type has.
    pub words: Operands,
}

/// A block of facts that the runtime would write for a launch.
#[derive(Clone, Copy, PartialEq)]
pub enum Packet {
    /// As in code objects from version 5.
    ImplicitArguments,
    Dispatch,
}

/// What a local name stands for.
#[derive(Clone)]
pub enum Binding {
    Value(Value),
    /// A pointer this far into a packet, which need not exist if it is only loaded from.
    Packet(Packet, i64),
}

impl Value {
    pub fn new(ty: &Ty, mut words: Operands) -> Self {
        words.resize(ty.words(), ZERO);
        Value { ty: ty.clone(), words }
    }

    pub fn filled(ty: &Ty, word: Operand) -> Self {
        Value { ty: ty.clone(), words: smallvec![word; ty.words()] }
    }

    pub fn bits(&self) -> usize {
        self.ty.bits()
    }
}

impl Binding {
    pub(super) fn registers(&self) -> Option<Regs> {
        let Binding::Value(value) = self else { return None };
        value
            .words
            .iter()
            .map(|word| if let Operand::Reg(reg) = word { Some(*reg) } else { None })
            .collect()
    }
}

impl<'a> Lowering<'a, '_> {
    pub fn check_fits(&self, ty: &Ty) -> Parsed<()> {
        if ty.words() > MAX_VALUE_WORDS {
            let bytes = 4 * MAX_VALUE_WORDS;
            return Err(self.error(format!("a value in registers is limited to {bytes} bytes")));
        }
        Ok(())
    }

    pub fn values<const N: usize>(&mut self, operands: &'a [Typed<'a>; N]) -> Parsed<[Value; N]> {
        let values: Vec<_> =
            operands.iter().map(|operand| self.value(operand)).collect::<Parsed<_>>()?;
        values.try_into().map_err(|_| self.ill_typed())
    }

    pub fn value(&mut self, operand: &'a Typed<'a>) -> Parsed<Value> {
        let (ty, input) = (&operand.ty, self.linker.input);
        self.check_fits(ty)?;
        let error = |message: String| input.error(operand.span.clone(), message);
        let value = match &operand.value {
            Expression::Local(name) => {
                let binding = self.locals.get(name).cloned();
                let message = || format!("`%{}` is not defined before this use", unquote(name));
                self.materialise(binding.ok_or_else(|| error(message()))?)
            }
            Expression::Global(name) => self.global_address(name, &operand.span)?,
            Expression::Bits(words) => {
                Value::new(ty, words.iter().map(|&word| word.into()).collect())
            }
            Expression::Zero | Expression::Metadata(_) => Value::filled(ty, ZERO),
            Expression::Undefined => Value::filled(ty, Operand::Undefined),
            Expression::Members(members) => {
                let members =
                    members.iter().map(|member| self.value(member)).collect::<Parsed<_>>()?;
                self.assemble(ty, members)?
            }
            Expression::Bytes(bytes) => {
                let byte = |&byte: &u8| Value::filled(&Ty::Int(8), u32::from(byte).into());
                self.assemble(ty, bytes.iter().map(byte).collect())?
            }
            Expression::Splat(element) => {
                let elements = vec![self.value(element)?; ty.count().unwrap_or(0)];
                self.assemble(ty, elements)?
            }
            Expression::Computed(operation) => {
                let binding = self.operation(operation, &[])?;
                self.materialise(binding)
            }
        };
        if value.ty != *ty {
            return Err(error(
                "this value does not have the type that is written before it".into(),
            ));
        }
        Ok(value)
    }

    fn materialise(&mut self, binding: Binding) -> Value {
        match binding {
            Binding::Value(value) => value,
            Binding::Packet(packet, offset) => self.packet_in_memory(packet, offset),
        }
    }

    fn assemble(&mut self, ty: &Ty, members: Vec<Value>) -> Parsed<Value> {
        if let Some(count) = ty.count() {
            self.require(
                members.len() == count && members.iter().all(|each| each.ty == *ty.scalar()),
            )?;
            return Ok(self.vector_of(ty, &members));
        }
        let fits = |(index, value): (usize, &Value)| {
            ty.member(index).is_some_and(|member| member.ty == value.ty)
        };
        self.require(members.iter().enumerate().all(fits) && ty.member(members.len()).is_none())?;
        Ok(Value::new(ty, members.into_iter().flat_map(|member| member.words).collect()))
    }

    /// An operation on the words of these arguments.
    pub fn compute(&mut self, op: Arith, arguments: &[&[Operand]]) -> Operands {
        self.builder.compute(op, &arguments.concat())
    }

    pub fn integer(&mut self, op: IntegerOp, ty: Type, arguments: &[&[Operand]]) -> Operands {
        self.compute(Arith::Integer(op, ty), arguments)
    }

    /// An operation on two unsigned words, left out when one of them makes it pointless.
    pub fn word(&mut self, op: IntegerOp, a: impl Into<Operand>, b: impl Into<Operand>) -> Operand {
        use IntegerOp::*;
        match (op, a.into(), b.into()) {
            (Add | Or | Xor, ZERO, word)
            | (Add | Sub | Or | Xor | ShiftLeft | ShiftRight, word, ZERO) => word,
            (And, word, Operand::Constant(u32::MAX)) => word,
            (And | Mul, ZERO, _) | (And | Mul, _, ZERO) => ZERO,
            (op, a, b) => self.builder.word(op, a, b),
        }
    }

    /// Compares two unsigned words.
    pub fn test(
        &mut self,
        test: Comparison,
        a: impl Into<Operand>,
        b: impl Into<Operand>,
    ) -> Operand {
        self.builder.compare(test, Type::U32, &[a.into(), b.into()])
    }

    pub fn choose(
        &mut self,
        condition: Operand,
        a: impl Into<Operand>,
        b: impl Into<Operand>,
    ) -> Operand {
        self.builder.select(condition, &[a.into()], &[b.into()])[0]
    }

    /// Emits under one more condition.
    pub fn guarded<T>(&mut self, condition: Operand, emit: impl FnOnce(&mut Self) -> T) -> T {
        let predicate = match condition {
            Operand::Constant(1) => return emit(self),
            Operand::Reg(reg) => reg,
            _ => {
                let reg = self.builder.new_reg();
                let outer = self.builder.guard.take();
                self.builder.assign(&[reg], &[condition]);
                self.builder.guard = outer;
                reg
            }
        };
        let outer = self.builder.guard;
        if let Some(outer) = outer {
            let both = self.choose(outer.predicate.into(), predicate, ZERO);
            self.builder.guard = None;
            let result = self.guarded(both, emit);
            self.builder.guard = Some(outer);
            return result;
        }
        self.builder.guard = Some(Guard { predicate, negated: false });
        let result = emit(self);
        self.builder.guard = None;
        result
    }
}
