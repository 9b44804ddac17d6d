//! `alloca`, `stacksave` and `stackrestore`.
//!
//! A function that has them gets a local variable twice as large as a thread's stack, and takes its
//! allocations from the top of that. Each is followed by a red zone as large as itself.

use smallvec::smallvec;
use warpsift_ir::IntegerOp::*;
use warpsift_ir::{
    Access, Address, Comparison, Op, Operand, Purpose, Reg, Space, Type, Variable, VariableId,
};

use super::values::ZERO;
use super::{Lowered, Lowering};
use crate::cursor::Parsed;
use crate::ptx::syntax::{Statement, walk};
use crate::ptx::types::Ty;

/// For a target that states no size.
const STACK_BYTES: u32 = 1024;
const LEAST_ALIGNMENT: i64 = 8;
/// Of the red zone below the latest allocation.
const UNDERRUN_BYTES: u32 = 64;

#[derive(Clone, Copy)]
pub struct Stack {
    bottom: Operand,
    pointer: Reg,
    bytes: u32,
}

impl<'a> Lowering<'a, '_> {
    pub fn declare_stack(&mut self, body: &'a [Statement<'a>]) {
        let mut is_used = false;
        walk(body, &mut |statement| {
            is_used |= matches!(statement, Statement::Instruction(it)
                if matches!(it.opcode, "alloca" | "stacksave" | "stackrestore"));
        });
        if !is_used {
            return;
        }
        let bytes =
            self.module.target.limits.stack_bytes.unwrap_or(STACK_BYTES).saturating_mul(2) & !15;
        let id = VariableId(self.module.variables.len() as u32);
        self.module.variables.push(Variable {
            symbol: "alloca".into(),
            name: "alloca".into(),
            space: Space::Local,
            bytes: Some(bytes as usize),
            align: 16,
            ..Variable::default()
        });
        self.ir.function.locals.push(id);
        let (bottom, pointer) = (self.ir.address_of(id)[0], self.ir.new_reg());
        let top = self.ir.word(Add, bottom, bytes);
        self.ir.assign(&[pointer], &[top]);
        self.stack = Some(Stack { bottom, pointer, bytes });
    }

    fn stack_and_type(&mut self) -> Parsed<(Stack, Ty)> {
        self.qualifiers.take("local");
        let ty = self.qualifiers.ty(&[&["u32", "u64"]])?;
        Ok((self.stack.expect("it is declared before the body"), ty))
    }

    pub fn alloca(&mut self) -> Lowered {
        let (Stack { bottom, pointer, .. }, ty) = self.stack_and_type()?;
        let ([d, size], alignment) = self.operands_and_optional(1)?;
        let is_alignment = |it: i64| (0..=1 << 23).contains(&it) && it.count_ones() <= 1;
        let alignment = alignment.first().map_or(Ok(0), |it| self.immediate(it, is_alignment))?;
        let size = self.read(size, ty)?;
        let (wanted, padded) = (size[0], self.ir.word(Add, size[0], 7));
        let padded = self.ir.word(And, padded, !7);
        let doubled = self.ir.word(ShiftLeft, padded, 1);
        let lowered = self.ir.word(Sub, pointer, doubled);
        let start = self.ir.word(And, lowered, -alignment.max(LEAST_ALIGNMENT) as u32);
        let room = self.ir.word(Sub, pointer, bottom);
        let room = self.ir.word(ShiftRight, room, 1);
        let size = self.resize(&size, ty.element, 64);
        let fits = self.test(Comparison::LE, Type::U64, &size, &[room, ZERO]);
        let is_inside = self.test_word(Comparison::GE, start, bottom);
        let condition = self.ir.word(And, fits, is_inside);
        let rule = "an `alloca` must fit in the thread's stack";
        self.ir.emit(Op::Require { condition, rule, is_of_alignment: false });

        let (start, wanted) =
            (self.pick(condition, start, bottom), self.pick(condition, wanted, ZERO));
        let below = self.ir.word(Sub, start, bottom);
        let below = self.ir.word(Min, below, UNDERRUN_BYTES);
        let lowest = self.ir.word(Sub, start, below);
        let marked = self.ir.word(Sub, pointer, lowest);
        self.mark_stack(lowest, marked, Purpose::RedZone);
        self.mark_stack(start, wanted, Purpose::Discard);
        self.ir.assign(&[pointer], &[start]);
        self.write(d, ty, &[start, ZERO])
    }

    /// A red zone has whole pairs of words.
    fn mark_stack(&mut self, start: Operand, bytes: Operand, purpose: Purpose) {
        let step = if purpose == Purpose::RedZone { 8 } else { 1 };
        let guard = self.ir.guard;
        self.repeat(bytes, step.into(), |this, done| {
            let address = this.advanced(Address::new(Space::Local, &[start], 0), done);
            let access = Access { purpose, ..Access::plain(address, step) };
            let inputs = smallvec![Operand::Undefined; access.words()];
            this.ir.emit(Op::Store { access, inputs });
        });
        self.ir.guard = guard;
    }

    pub fn stacksave(&mut self) -> Lowered {
        let (stack, ty) = self.stack_and_type()?;
        let [d] = self.operands()?;
        self.write(d, ty, &[stack.pointer.into(), ZERO])
    }

    /// What it gives back is out of bounds.
    pub fn stackrestore(&mut self) -> Lowered {
        let (stack, ty) = self.stack_and_type()?;
        let [a] = self.operands()?;
        let saved = self.read(a, ty)?[0];
        let rises = self.test_word(Comparison::GT, saved, stack.pointer);
        let distance = self.ir.word(Sub, saved, stack.pointer);
        let distance = self.ir.word(Min, distance, stack.bytes);
        let freed = self.pick(rises, distance, ZERO);
        self.ir.assign(&[stack.pointer], &[saved]);
        let start = self.ir.word(Sub, saved, freed);
        self.mark_stack(start, freed, Purpose::RedZone);
        Ok(())
    }
}
