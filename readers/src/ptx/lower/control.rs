//! Branches, returns and exits.

use warpsift_ir::*;

use super::scopes::Symbol;
use super::values::ZERO;
use super::{Lowered, Lowering};
use crate::cursor::Parsed;

impl<'a> Lowering<'a, '_> {
    fn enter(&mut self, block: BlockId) {
        self.ir.block = block;
        self.block_order.push(block);
    }

    fn block_named(&mut self, name: &'a str) -> Parsed<BlockId> {
        match self.resolve(name)? {
            Symbol::Label(block) => Ok(block),
            _ => Err(self.error(name, format!("`{name}` is not a label"))),
        }
    }

    pub fn label(&mut self, name: &'a str) -> Lowered {
        if self.jumped_to.contains(name) {
            let block = self.block_named(name)?;
            self.ir.terminate(Terminator::Jump(block));
            self.enter(block);
        }
        Ok(())
    }

    /// Ends the block by going to `taken` where the guard holds, and gives the other way.
    fn fork(&mut self, taken: BlockId) -> BlockId {
        let next = self.ir.new_block();
        let terminator = match self.ir.guard.take() {
            None => Terminator::Jump(taken),
            Some(Guard { predicate, negated }) => {
                let (then, otherwise) = if negated { (next, taken) } else { (taken, next) };
                Terminator::Branch { condition: predicate.into(), then, otherwise }
            }
        };
        self.ir.terminate(terminator);
        next
    }

    /// Where the guard holds, runs `end`, which must end its block.
    fn leave_by(&mut self, end: impl FnOnce(&mut Self) -> Lowered) -> Lowered {
        let next = match self.ir.guard {
            None => self.ir.new_block(),
            Some(_) => {
                let taken = self.ir.new_block();
                let next = self.fork(taken);
                self.enter(taken);
                next
            }
        };
        end(self)?;
        self.enter(next);
        Ok(())
    }

    /// Where the guard holds, runs `body` with each multiple of `step` that lies below `end`.
    pub fn repeat(&mut self, end: Operand, step: u32, body: impl FnOnce(&mut Self, Operand)) {
        let (count, [head, inside, after]) =
            (self.ir.new_reg(), [(); 3].map(|()| self.ir.new_block()));
        let end = match self.ir.guard.take() {
            Some(Guard { predicate, negated: false }) => self.pick(predicate.into(), end, ZERO),
            Some(Guard { predicate, negated: true }) => self.pick(predicate.into(), ZERO, end),
            None => end,
        };
        self.ir.assign(&[count], &[ZERO]);
        self.ir.terminate(Terminator::Jump(head));
        self.enter(head);
        let condition = self.test_word(Comparison::LT, count.into(), end);
        self.ir.terminate(Terminator::Branch { condition, then: inside, otherwise: after });
        self.enter(inside);
        body(self, count.into());
        let next = self.ir.word(IntegerOp::Add, count, step);
        self.ir.assign(&[count], &[next]);
        self.ir.terminate(Terminator::Jump(head));
        self.enter(after);
    }

    pub fn bra(&mut self) -> Lowered {
        self.qualifiers.take("uni");
        let [label] = self.operands()?;
        let taken = self.block_named(label.text)?;
        let next = self.fork(taken);
        self.enter(next);
        Ok(())
    }

    pub fn brx(&mut self) -> Lowered {
        self.qualifiers.require(&["idx"])?;
        self.qualifiers.take("uni");
        let [index, list] = self.operands()?;
        let index = self.word(index)?;
        let Symbol::BranchTargets(labels) = self.resolve(list.text)? else {
            return Err(self.error(list.text, "expected the name of a `.branchtargets` list"));
        };
        self.leave_by(|this| {
            let condition = this.test_word(Comparison::LT, index, labels.len() as u32);
            let message = Message::Text("the index of `brx.idx` lies within its list".into());
            this.ir.emit(Op::Assert { condition, message });
            for (position, label) in labels.iter().enumerate() {
                let then = this.block_named(label)?;
                if position + 1 == labels.len() {
                    this.ir.terminate(Terminator::Jump(then));
                    break;
                }
                let condition = this.test_word(Comparison::EQ, index, position as u32);
                let otherwise = this.ir.new_block();
                this.ir.terminate(Terminator::Branch { condition, then, otherwise });
                this.enter(otherwise);
            }
            Ok(())
        })
    }

    pub fn ret(&mut self) -> Lowered {
        self.qualifiers.take("uni");
        self.operands::<0>()?;
        self.leave_by(Self::end_with_return)
    }

    pub fn exit(&mut self) -> Lowered {
        self.operands::<0>()?;
        self.leave_by(|this| {
            this.ir.terminate(Terminator::Exit);
            Ok(())
        })
    }

    /// `trap` and `brkpt`.
    pub fn trap(&mut self) -> Lowered {
        self.operands::<0>()?;
        let message = Message::Text(format!("`{}` is reached", self.qualifiers.opcode).into());
        self.ir.emit(Op::Assert { condition: ZERO, message });
        Ok(())
    }
}

/// Numbers the blocks as they stand in the text, and drops those that cannot be reached.
pub fn in_text_order(mut function: Function, order: &[BlockId]) -> Function {
    let mut is_reached = vec![false; function.blocks.len()];
    let mut pending = vec![BlockId(0)];
    while let Some(BlockId(index)) = pending.pop() {
        if !std::mem::replace(&mut is_reached[index as usize], true) {
            pending.extend(function.blocks[index as usize].terminator.successors());
        }
    }
    let mut numbers = vec![None; function.blocks.len()];
    for (number, old) in (0..).zip(order.iter().filter(|old| is_reached[old.0 as usize])) {
        numbers[old.0 as usize] = Some(BlockId(number));
    }
    let numbered = numbers.iter().zip(function.blocks);
    let mut blocks: Vec<_> = numbered.filter_map(|(id, block)| Some(((*id)?, block))).collect();
    blocks.sort_by_key(|&(id, _)| id);
    function.blocks = blocks.into_iter().map(|(_, block)| block).collect();
    let renumber = |id: &mut BlockId| *id = numbers[id.0 as usize].expect("a successor is reached");
    for block in &mut function.blocks {
        match &mut block.terminator {
            Terminator::Jump(next) => renumber(next),
            Terminator::Branch { then, otherwise, .. } => {
                [then, otherwise].into_iter().for_each(renumber);
            }
            Terminator::Return(_) | Terminator::Exit => {}
        }
    }
    function
}
