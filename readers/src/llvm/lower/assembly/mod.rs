//! Inline assembly without branches: waits and barriers here, and a file for each other family.

mod memory;
mod operands;
mod statement;
mod vector;

use hashbrown::HashMap;
use warpsift_ir::{Half, InputError, Op, Operand, Remark};

use self::statement::Statement;
use super::intrinsics::Wait;
use super::{Lowering, Value};
use crate::cursor::Parsed;
use crate::llvm::counting::Event;
use crate::llvm::syntax::Call;
use crate::llvm::types::Ty;

const HINTS: [&str; 10] = [
    "s_nop",
    "v_nop",
    "s_setprio",
    "s_clause",
    "s_delay_alu",
    "s_icache_inv",
    "s_wait_alu",
    "s_wait_xcnt",
    "s_waitcnt_depctr",
    "s_waitcnt_vscnt",
];
const ALL_LANES: Operand = Operand::Constant(1);

/// One `asm` block, as far as it has been lowered.
struct Assembly<'t, 'a, 'l> {
    this: &'t mut Lowering<'a, 'l>,
    /// `$0`, `$1` and so on.
    operands: Vec<Value>,
    /// The machine's own registers that the block has written, by file and number.
    registers: HashMap<(String, u32), Operand>,
    /// The operands that a constraint puts in one of those, with its name.
    bound: HashMap<usize, String>,
    /// Whether the lane's bit of `exec` is set.
    is_active: Operand,
    /// The block holds a wait of its own.
    waits: bool,
}

impl<'a> Lowering<'a, '_> {
    pub fn assembly(&mut self, text: &str, constraints: &str, call: &'a Call<'a>) -> Parsed<Value> {
        let (operands, outputs) = self.assembly_operands(constraints, call)?;
        let pins = constraints.split(',').any(|constraint| constraint == "~{memory}");
        if pins {
            self.record(Event::Pin);
        }
        let mut statements = Vec::new();
        for line in text.lines() {
            let end = [line.find(';'), line.find("//")].into_iter().flatten().min();
            let (code, comment) = line.split_at(end.unwrap_or(line.len()));
            if comment.contains("s_barrier") || comment.contains("s_wait") {
                let text =
                    "in this assembly `;` starts a comment, which hides a wait or a barrier".into();
                self.linker.program.near_misses.push(Remark { origin: self.builder.origin, text });
            }
            statements.extend(Statement::parse(code));
        }
        self.linker.counters.hide_from_backend(self.builder.origin);
        let waits = statements.iter().any(|it| it.mnemonic.starts_with("s_wait"));
        let mut block = Assembly {
            this: self,
            operands,
            registers: HashMap::new(),
            bound: HashMap::new(),
            is_active: ALL_LANES,
            waits,
        };
        block.bind_registers(constraints)?;
        for mut statement in statements {
            block.statement(&mut statement)?;
        }
        block.unbind_outputs(outputs)?;
        let Assembly { mut operands, is_active, .. } = block;
        if is_active != ALL_LANES {
            let rule = "inline assembly must leave `exec` as it found it";
            self.builder.emit(Op::Require { condition: is_active, rule, is_of_alignment: false });
        }
        if pins {
            self.record(Event::Pin);
        }
        Ok(Value::new(
            &call.result,
            operands.drain(..outputs).flat_map(|value| value.words).collect(),
        ))
    }

    /// The operands, and how many of them are outputs. An output starts with the value of the input
    /// that is tied to it.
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
            if constraint == "{m0}" {
                value.words.first().into_iter().for_each(|&word| self.set_m0(word));
            }
            operands.push(value);
        }
        Ok((operands, types.len()))
    }

    fn set_m0(&mut self, word: Operand) {
        let m0 = *self.m0.get_or_insert_with(|| self.builder.new_reg());
        self.builder.assign(&[m0], &[word]);
    }
}

impl Assembly<'_, '_, '_> {
    fn unread(&self, statement: &Statement) -> InputError {
        self.this
            .error(format!("the assembly `{}` is not modelled", statement.text))
            .with_help("docs/amd.md lists the instructions that are read; write others as builtins")
    }

    fn statement(&mut self, statement: &mut Statement) -> Parsed<()> {
        let is_read = match statement.mnemonic.split('_').next().unwrap_or_default() {
            _ if HINTS.contains(&statement.mnemonic) => return Ok(()),
            "global" | "flat" | "buffer" | "ds" => self.memory(statement)?,
            "s" if self.synchronise(statement)? => true,
            "s" | "v" => self.arithmetic(statement)?,
            _ => false,
        };
        if is_read && statement.modifiers.is_empty() { Ok(()) } else { Err(self.unread(statement)) }
    }

    fn synchronise(&mut self, statement: &Statement) -> Parsed<bool> {
        let number = |text: Option<&str>| {
            text.and_then(|text| self.immediate(text)).ok_or_else(|| self.unread(statement))
        };
        let first = number(statement.operands.first().copied());
        let wait = match statement.mnemonic {
            "s_barrier" => return self.this.workgroup_barrier(Half::Both).map(|()| true),
            "s_barrier_signal" => {
                return self.this.split_barrier(Half::Arrive, first?).map(|()| true);
            }
            "s_barrier_wait" => return self.this.split_barrier(Half::Wait, first?).map(|()| true),
            "s_sleep" => {
                self.this.builder.emit(Op::Sleep);
                return Ok(true);
            }
            "s_waitcnt" if first.is_ok() => Wait::decode(first?, self.this.linker.generation),
            "s_waitcnt" => {
                let mut wait = Wait::default();
                for field in &statement.operands {
                    let (counter, count) = field.split_at(field.find('(').unwrap_or(0));
                    match (counter.trim_end(), number(Some(count))?) {
                        ("lgkmcnt", count) => wait.lds = Some(count),
                        ("vmcnt", count) => wait.vector = Some(count),
                        ("expcnt", _) => {}
                        _ => return Ok(false),
                    }
                }
                wait
            }
            mnemonic => {
                let Some(counter) = mnemonic.strip_prefix("s_wait_") else { return Ok(false) };
                let Some(wait) = Wait::on_counter(counter, first?) else { return Ok(false) };
                wait
            }
        };
        self.this.wait(wait);
        Ok(true)
    }

    /// One of AMD's intrinsics, on words.
    fn on_words(&mut self, name: &str, words: &[Operand]) -> Parsed<Operand> {
        let arguments = words.iter().map(|&word| Value::filled(&Ty::WORD, word)).collect();
        Ok(self.this.builtin(&format!("amdgcn.{name}"), arguments, &Ty::WORD)?[0])
    }
}
