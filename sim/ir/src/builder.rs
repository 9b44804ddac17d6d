//! Builds a function one instruction at a time.

use std::sync::Arc;

use crate::*;

/// Instructions take the builder's current origin, guard and alias scopes.
pub struct Builder {
    pub function: Function,
    pub block: BlockId,
    pub origin: Origin,
    pub guard: Option<Guard>,
    pub aliases: Option<Arc<AliasScopes>>,
}

impl Builder {
    /// Starts in a new block of `function`: its entry, if it has none yet.
    pub fn new(function: Function) -> Self {
        let origin = function.origin;
        let mut builder =
            Builder { function, block: BlockId(0), origin, guard: None, aliases: None };
        builder.block = builder.new_block();
        builder
    }

    /// A block that returns nothing until it is given another end.
    pub fn new_block(&mut self) -> BlockId {
        let terminator = Terminator::Return(Vec::new());
        self.function.blocks.push(Block {
            instructions: Vec::new(),
            terminator,
            terminator_origin: self.origin,
        });
        BlockId(self.function.blocks.len() as u32 - 1)
    }

    pub fn new_reg(&mut self) -> Reg {
        self.function.register_count += 1;
        Reg(self.function.register_count - 1)
    }

    pub fn new_regs(&mut self, count: usize) -> Regs {
        (0..count).map(|_| self.new_reg()).collect()
    }

    pub fn emit(&mut self, op: Op) {
        let instruction = Instruction {
            op,
            guard: self.guard,
            origin: self.origin,
            aliases: self.aliases.clone(),
        };
        self.current().instructions.push(instruction);
    }

    pub fn terminate(&mut self, terminator: Terminator) {
        self.current().terminator_origin = self.origin;
        self.current().terminator = terminator;
    }

    /// Computes into fresh registers. These need no guard, since nothing else reads them.
    pub fn compute(&mut self, op: Arith, inputs: &[Operand]) -> Operands {
        let outputs = self.new_regs(op.output_words());
        let words = outputs.iter().map(|&reg| reg.into()).collect();
        self.emit_unguarded(Op::Compute { op, inputs: inputs.into(), outputs });
        words
    }

    /// An operation on two unsigned words.
    pub fn word(&mut self, op: IntegerOp, a: impl Into<Operand>, b: impl Into<Operand>) -> Operand {
        self.compute(Arith::Integer(op, Type::U32), &[a.into(), b.into()])[0]
    }

    pub fn compare(&mut self, test: Comparison, ty: Type, inputs: &[Operand]) -> Operand {
        self.compute(Arith::Compare { test, ty, flush: false }, inputs)[0]
    }

    pub fn select(
        &mut self,
        condition: Operand,
        if_true: &[Operand],
        if_false: &[Operand],
    ) -> Operands {
        let pairs = if_true.iter().zip(if_false);
        pairs.map(|(&a, &b)| self.compute(Arith::Select, &[condition, a, b])[0]).collect()
    }

    pub fn special(&mut self, which: Special) -> Operand {
        let output = self.new_reg();
        self.emit_unguarded(Op::Special { which, output });
        output.into()
    }

    pub fn address_of(&mut self, variable: VariableId) -> [Operand; 2] {
        let outputs = [self.new_reg(), self.new_reg()];
        self.emit_unguarded(Op::AddressOf { variable, outputs });
        outputs.map(Operand::from)
    }

    /// Moves each value into its register in turn, under the guard.
    pub fn assign(&mut self, regs: &[Reg], values: &[Operand]) {
        for (&reg, &value) in regs.iter().zip(values) {
            self.emit(Op::Compute {
                op: Arith::Move,
                inputs: [value][..].into(),
                outputs: [reg][..].into(),
            });
        }
    }

    fn emit_unguarded(&mut self, op: Op) {
        let instruction = Instruction { op, guard: None, origin: self.origin, aliases: None };
        self.current().instructions.push(instruction);
    }

    fn current(&mut self) -> &mut Block {
        &mut self.function.blocks[self.block.0 as usize]
    }
}
