//! Tells the wait counters of what is being lowered.

use warpsift_ir::*;

use super::Lowering;
use crate::llvm::counting::{Counter, Event, Mark};

impl Lowering<'_, '_> {
    pub fn record(&mut self, event: Event) {
        let (function, builder) = (self.id(), &self.builder);
        let before = builder.function.blocks[builder.block.0 as usize].instructions.len();
        self.linker.counters.mark(
            function,
            builder.block,
            Mark { event, before, origin: builder.origin },
        );
    }

    /// What a load in assembly gives, in registers that may be used only after a wait.
    pub fn arriving(&mut self, counter: Counter, words: &[Operand]) -> Vec<Operand> {
        let regs = self.builder.new_regs(words.len());
        self.builder.assign(&regs, words);
        regs.iter().for_each(|&reg| self.record(Event::Arrives(counter, reg)));
        regs.into_iter().map(Operand::from).collect()
    }
}
