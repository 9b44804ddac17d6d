//! Inline assembly: waits, barriers, hints and moves. Any other instruction is an error.

use warpsift_ir::{Half, Op, Operand, Remark};

use super::sync::Wait;
use crate::cursor::Parsed;
use crate::llvm::counters::Event;
use crate::llvm::lower::{Lowering, Value};
use crate::llvm::syntax::Call;

const HINTS: [&str; 8] = [
    "s_nop",
    "v_nop",
    "s_setprio",
    "s_clause",
    "s_delay_alu",
    "s_wait_alu",
    "s_waitcnt_depctr",
    "s_waitcnt_vscnt",
];
const MOVES: [&str; 4] = ["v_mov_b32", "v_mov_b64", "s_mov_b32", "s_mov_b64"];

impl<'a> Lowering<'a, '_> {
    pub fn assembly(&mut self, text: &str, constraints: &str, call: &'a Call<'a>) -> Parsed<Value> {
        let (mut operands, outputs) = self.assembly_operands(constraints, call)?;
        let pins = constraints.split(',').any(|constraint| constraint == "~{memory}");
        if pins {
            self.record(Event::Pin);
        }
        for line in text.lines() {
            let (code, comment) =
                line.split_once(';').or(line.split_once("//")).unwrap_or((line, ""));
            if comment.contains("s_barrier") || comment.contains("s_wait") {
                let text =
                    "in this assembly `;` starts a comment, which hides a wait or a barrier".into();
                self.linker.program.near_misses.push(Remark { origin: self.builder.origin, text });
            }
            let mut words =
                code.split([' ', '\t', '\r', ',', '&', '(', ')']).filter(|word| !word.is_empty());
            if let Some(mnemonic) = words.next() {
                self.assembly_statement(mnemonic, &words.collect::<Vec<_>>(), &mut operands)?;
            }
        }
        if pins {
            self.record(Event::Pin);
        }
        Ok(Value::new(
            &call.result,
            operands.drain(..outputs).flat_map(|value| value.words).collect(),
        ))
    }

    /// `$0`, `$1` and so on, and how many of them are outputs. An output starts with the value of
    /// the input that is tied to it.
    fn assembly_operands(
        &mut self,
        constraints: &str,
        call: &'a Call<'a>,
    ) -> Parsed<(Vec<Value>, usize)> {
        let result = &call.result;
        let types = if result.bits() > 0 {
            vec![result.clone()]
        } else {
            result.members().map(|each| each.ty).collect()
        };
        let mut operands: Vec<_> =
            types.iter().map(|ty| Value::filled(ty, Operand::Undefined)).collect();
        let inputs = constraints
            .split(',')
            .filter(|each| each.contains('*') || !each.starts_with(['=', '~']));
        for (constraint, (argument, _)) in inputs.zip(&call.arguments) {
            let value = self.value(argument)?;
            if let Some(tied) =
                constraint.parse().ok().and_then(|index: usize| operands.get_mut(index))
            {
                *tied = Value::new(&tied.ty, value.words.clone());
            }
            operands.push(value);
        }
        Ok((operands, types.len()))
    }

    fn assembly_statement(
        &mut self,
        mnemonic: &str,
        words: &[&str],
        operands: &mut [Value],
    ) -> Parsed<()> {
        let unread = self.error(format!("the assembly `{mnemonic} {}` is not modelled", words.join(" "))).with_help(
            "waits, barriers, moves and scheduling hints are read; write other instructions as builtins",
        );
        let number = |index: usize| {
            words.get(index).and_then(|word| immediate(word, operands)).ok_or(unread.clone())
        };
        match mnemonic {
            "s_barrier" => self.workgroup_barrier(Half::Both)?,
            "s_barrier_signal" => self.split_barrier(Half::Arrive, number(0)?)?,
            "s_barrier_wait" => self.split_barrier(Half::Wait, number(0)?)?,
            "s_sleep" => self.builder.emit(Op::Sleep),
            "s_waitcnt" if words.len() == 1 => {
                self.wait(Wait::decode(number(0)?, self.linker.generation))
            }
            "s_waitcnt" => {
                let mut wait = Wait::default();
                for (index, &counter) in words.iter().enumerate().step_by(2) {
                    match (counter, number(index + 1)?) {
                        ("lgkmcnt", count) => wait.lds = Some(count),
                        ("vmcnt", count) => wait.vector = Some(count),
                        ("expcnt", _) => {}
                        _ => return Err(unread),
                    }
                }
                self.wait(wait);
            }
            _ if HINTS.contains(&mnemonic) => {}
            _ if MOVES.contains(&mnemonic) => {
                let [to, from] = words else { return Err(unread) };
                let source = operand_index(from)
                    .and_then(|index| operands.get(index))
                    .map(|value| value.words.clone());
                let literal = || {
                    number(1)
                        .ok()
                        .filter(|_| mnemonic.ends_with("32"))
                        .map(|word| [word.into()][..].into())
                };
                let words = source.or_else(literal).ok_or(unread.clone())?;
                let target =
                    operand_index(to).and_then(|index| operands.get_mut(index)).ok_or(unread)?;
                *target = Value::new(&target.ty, words);
            }
            _ => {
                let counter = mnemonic.strip_prefix("s_wait_").ok_or(unread.clone())?;
                self.wait(Wait::on_counter(counter, number(0)?).ok_or(unread)?);
            }
        }
        Ok(())
    }
}

/// `$1`, `${1}` or `${1:modifier}`.
fn operand_index(word: &str) -> Option<usize> {
    word.strip_prefix('$')?.trim_matches(['{', '}']).split(':').next()?.parse().ok()
}

fn immediate(word: &str, operands: &[Value]) -> Option<u32> {
    if let Some(index) = operand_index(word) {
        return if let Operand::Constant(word) = operands.get(index)?.words.first()? {
            Some(*word)
        } else {
            None
        };
    }
    match word.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => word.parse::<i32>().ok().map(|number| number as u32),
    }
}
