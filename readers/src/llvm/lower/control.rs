//! Blocks, branches and phis.
//!
//! Blocks keep the order of the text, but are lowered in reverse postorder, so that every value is
//! met before its uses. A phi is a set of registers that each edge into its block assigns.

use hashbrown::HashMap;
use warpsift_ir::*;

use super::runtime::Runtime;
use super::{Binding, Lowering, Value, ZERO};
use crate::cursor::Parsed;
use crate::llvm::syntax::{self, Operation, Typed};
use crate::llvm::types::Ty;

struct Graph<'a> {
    blocks: &'a [syntax::Block<'a>],
    indices: HashMap<&'a str, usize>,
    ids: Vec<BlockId>,
}

impl<'a> Lowering<'a, '_> {
    /// Lowers every reachable block, and gives the first.
    pub(super) fn body(&mut self) -> Parsed<BlockId> {
        let blocks = &self.source.blocks;
        let indices =
            blocks.iter().enumerate().map(|(index, block)| (&*block.label, index)).collect();
        let ids = blocks.iter().map(|_| self.builder.new_block()).collect();
        let graph = Graph { blocks, indices, ids };
        let order = self.reverse_postorder(&graph)?;
        self.runtime = Runtime::of(blocks, &order);
        for &index in &order {
            self.declare_phis(&blocks[index])?;
        }
        for index in order {
            let block = &blocks[index];
            self.builder.block = graph.ids[index];
            for instruction in block.body.iter().skip(phis(block).count()) {
                self.begin(instruction)?;
                let binding = self.operation(&instruction.kind, &instruction.attachments)?;
                self.locals.extend(instruction.result.map(|name| (name, binding)));
            }
            self.begin(&block.end)?;
            self.end_block(&graph, block)?;
        }
        Ok(graph.ids[0])
    }

    fn begin<K>(&mut self, instruction: &'a syntax::Instruction<'a, K>) -> Parsed<()> {
        let frame = self.linker.frame(&instruction.attachments);
        self.builder.origin = Origin::new(instruction.span.clone(), frame);
        self.builder.aliases = self.alias_scopes(&instruction.attachments);
        self.check_size()
    }

    fn reverse_postorder(&self, graph: &Graph) -> Parsed<Vec<usize>> {
        let successors = |index: usize| graph.blocks[index].end.kind.successors();
        let mut seen = vec![false; graph.blocks.len()];
        seen[0] = true;
        let (mut stack, mut order) = (vec![(0, successors(0))], Vec::new());
        while let Some((index, labels)) = stack.last_mut() {
            let Some(label) = labels.pop() else {
                order.push(*index);
                stack.pop();
                continue;
            };
            let Some(&next) = graph.indices.get(label) else {
                let span = graph.blocks[*index].end.span.clone();
                return Err(self.linker.input.error(span, format!("there is no block `%{label}`")));
            };
            if !std::mem::replace(&mut seen[next], true) {
                stack.push((next, successors(next)));
            }
        }
        order.reverse();
        Ok(order)
    }

    fn declare_phis(&mut self, block: &'a syntax::Block<'a>) -> Parsed<()> {
        for phi in phis(block) {
            self.begin(phi.instruction)?;
            self.check_fits(phi.ty)?;
            let words = self.builder.new_regs(phi.ty.words()).into_iter().map(Operand::from);
            self.locals.insert(phi.name, Binding::Value(Value::new(phi.ty, words.collect())));
        }
        Ok(())
    }

    fn end_block(&mut self, graph: &Graph<'a>, block: &'a syntax::Block<'a>) -> Parsed<()> {
        let terminator = match &block.end.kind {
            syntax::Terminator::Return(value) => self.leave(value.as_ref())?,
            syntax::Terminator::Jump(label) => self.jump(graph, block, label)?,
            syntax::Terminator::Branch(condition, [then, otherwise]) => {
                self.require(condition.ty == Ty::BOOL)?;
                Terminator::Branch {
                    condition: self.value(condition)?.words[0],
                    then: self.edge(graph, block, then)?,
                    otherwise: self.edge(graph, block, otherwise)?,
                }
            }
            syntax::Terminator::Switch { value, default, cases } => {
                let value = self.value(value)?;
                for run in cases.chunk_by(|a, b| a.1 == b.1) {
                    let condition = self.equals_any(&value, run)?;
                    let then = self.edge(graph, block, run[0].1)?;
                    let otherwise = self.builder.new_block();
                    self.builder.terminate(Terminator::Branch { condition, then, otherwise });
                    self.builder.block = otherwise;
                }
                self.jump(graph, block, default)?
            }
            syntax::Terminator::Unreachable => {
                self.fail("reached code that is marked unreachable");
                Terminator::Exit
            }
        };
        self.builder.terminate(terminator);
        Ok(())
    }

    pub fn fail(&mut self, message: &str) {
        self.builder.emit(Op::Assert { condition: ZERO, message: Message::Text(message.into()) });
    }

    fn equals_any(&mut self, value: &Value, cases: &'a [(Typed<'a>, &'a str)]) -> Parsed<Operand> {
        cases.iter().try_fold(ZERO, |any, (case, _)| {
            let case = self.value(case)?;
            self.require(matches!(value.ty, Ty::Int(_)) && case.ty == value.ty)?;
            let equal = self.integer_compare("eq", value, &case)?;
            Ok(self.word(IntegerOp::Or, any, equal))
        })
    }

    fn leave(&mut self, value: Option<&'a Typed<'a>>) -> Parsed<Terminator> {
        self.require(value.map_or(&Ty::Void, |value| &value.ty) == &self.source.result)?;
        let words = value.map(|value| self.value(value)).transpose()?.map(|value| value.words);
        for restrict_scope in self.restrict_scopes.clone() {
            self.builder.emit(Op::EndRestrict(restrict_scope));
        }
        Ok(Terminator::Return(words.unwrap_or_default().into_vec()))
    }

    /// Where one way of a branch goes: a block of its own, if there are phis to assign.
    fn edge(&mut self, graph: &Graph<'a>, from: &syntax::Block, to: &str) -> Parsed<BlockId> {
        let index = graph.indices[to];
        if phis(&graph.blocks[index]).next().is_none() {
            return Ok(graph.ids[index]);
        }
        let edge = self.builder.new_block();
        let resume = std::mem::replace(&mut self.builder.block, edge);
        let jump = self.jump(graph, from, to)?;
        self.builder.terminate(jump);
        self.builder.block = resume;
        Ok(edge)
    }

    fn jump(&mut self, graph: &Graph<'a>, from: &syntax::Block, to: &str) -> Parsed<Terminator> {
        let index = graph.indices[to];
        let (mut registers, mut values) = (Vec::new(), Vec::new());
        for phi in phis(&graph.blocks[index]) {
            let error = |message| self.linker.input.error(phi.instruction.span.clone(), message);
            let own = self.locals[phi.name].registers().filter(|own| own.len() == phi.ty.words());
            registers
                .extend(own.ok_or_else(|| error(format!("`%{}` is defined twice", phi.name)))?);
            let incoming = phi.incoming.get(&*from.label);
            let incoming = incoming
                .ok_or_else(|| error(format!("this has no value for `%{}`", from.label)))?;
            values.extend(self.value(incoming)?.words);
        }
        self.assign_together(&registers, values);
        self.check_size()?;
        Ok(Terminator::Jump(graph.ids[index]))
    }

    /// A parallel copy: a source that an earlier move overwrites is saved first.
    fn assign_together(&mut self, registers: &[Reg], mut values: Vec<Operand>) {
        let turns: HashMap<Operand, usize> =
            registers.iter().map(|&reg| reg.into()).zip(0..).collect();
        for (turn, value) in values.iter_mut().enumerate() {
            if turns.get(value).is_some_and(|&overwritten| overwritten < turn) {
                *value = self.builder.compute(Arith::Move, &[*value])[0];
            }
        }
        self.builder.assign(registers, &values);
    }

    /// Runs `body` with each of `0..count`.
    pub fn repeat(
        &mut self,
        count: Operand,
        body: impl FnOnce(&mut Self, Operand) -> Parsed<()>,
    ) -> Parsed<()> {
        let index = self.builder.new_reg();
        self.builder.assign(&[index], &[ZERO]);
        let [test, step, done] = [(); 3].map(|()| self.builder.new_block());
        self.builder.terminate(Terminator::Jump(test));
        self.builder.block = test;
        let condition = self.test(Comparison::LT, index, count);
        self.builder.terminate(Terminator::Branch { condition, then: step, otherwise: done });
        self.builder.block = step;
        body(self, index.into())?;
        let next = self.word(IntegerOp::Add, index, 1);
        self.builder.assign(&[index], &[next]);
        self.builder.terminate(Terminator::Jump(test));
        self.builder.block = done;
        Ok(())
    }
}

struct Phi<'a> {
    instruction: &'a syntax::Instruction<'a, Operation<'a>>,
    name: &'a str,
    ty: &'a Ty,
    incoming: &'a HashMap<&'a str, Typed<'a>>,
}

fn phis<'a>(block: &'a syntax::Block<'a>) -> impl Iterator<Item = Phi<'a>> {
    block.body.iter().map_while(|instruction| match &instruction.kind {
        Operation::Phi(ty, incoming) => {
            Some(Phi { instruction, name: instruction.result?, ty, incoming })
        }
        _ => None,
    })
}
