//! What is known of each register at one point of a walk over the blocks in reverse postorder.
//!
//! A register is *stable* if its one write dominates all its reads; what is known of it holds
//! everywhere. Any other register has a version, which changes when it is written and wherever
//! paths meet, and a fact holds only while the versions in it are current.

use smallvec::SmallVec;
use warpsift_ir::cfg::{Cfg, Dominators};
use warpsift_ir::{Arith, Operand, Operands, Reg, Regs, Use};

use crate::code::graph::{Graph, Role};

/// A constant, or one version of a register.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Value {
    pub operand: Operand,
    version: u32,
}

impl std::hash::Hash for Value {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        state.write_u32(match self.operand {
            Operand::Reg(reg) => !reg.0 ^ self.version << 12,
            Operand::Constant(word) => word,
            Operand::Undefined => 0,
        });
    }
}

pub type Values = SmallVec<[Value; 4]>;

#[derive(Clone, Copy, Default)]
struct Register {
    is_stable: bool,
    is_pinned: bool,
    written_at: u32,
    /// Its own version, and the value that it then equals.
    copy_of: Option<(u32, Value)>,
    /// For a stable register: another that it was last moved to.
    moved_to: Option<Value>,
    /// An index into `Facts::definitions`.
    definition: Option<u32>,
}

struct Definition {
    op: Arith,
    inputs: Values,
    outputs: Values,
}

pub struct Facts {
    registers: Vec<Register>,
    definitions: Vec<Definition>,
    clock: u32,
    paths_met_at: u32,
}

impl Facts {
    pub fn new(graph: &mut Graph, cfg: &Cfg, dominators: &Dominators) -> Self {
        let register = |&role: &Role| Register {
            is_stable: role != Role::Pinned,
            is_pinned: role == Role::Pinned,
            ..Register::default()
        };
        let mut registers = Vec::with_capacity(2 * graph.registers());
        registers.extend(graph.roles.iter().map(register));
        let mut seen = vec![(None, false); registers.len()];
        for &index in &cfg.order {
            let mut visit = |word: Use, is_guarded: bool| match word {
                Use::Read(&mut Operand::Reg(Reg(reg))) => match &mut seen[reg as usize] {
                    (Some(written_in), _) if dominators.dominates(*written_in, index) => {}
                    (Some(_), _) => registers[reg as usize].is_stable = false,
                    (None, is_read) => *is_read = true,
                },
                Use::Read(_) => {}
                Use::Write(&mut Reg(reg)) => {
                    let (written_in, is_read) = &mut seen[reg as usize];
                    let is_again = written_in.replace(index).is_some();
                    registers[reg as usize].is_stable &= !(is_again || *is_read || is_guarded);
                }
            };
            let block = &mut graph.blocks[index];
            for node in &mut block.nodes {
                let is_guarded = node.guard.is_some();
                node.visit_words(|word| visit(word, is_guarded));
            }
            if let Some(condition) = block.end.condition() {
                visit(Use::Read(&mut condition.into()), false);
            }
        }
        let definitions = Vec::with_capacity(registers.len() / 2);
        Facts { registers, definitions, clock: 0, paths_met_at: 0 }
    }

    fn of(&self, reg: Reg) -> &Register {
        &self.registers[reg.0 as usize]
    }

    /// Makes room for the graph's newest register.
    pub fn add_stable(&mut self) {
        self.registers.push(Register { is_stable: true, ..Register::default() });
    }

    pub fn is_stable(&self, operand: Operand) -> bool {
        !matches!(operand, Operand::Reg(reg) if !self.of(reg).is_stable)
    }

    pub fn paths_meet(&mut self) {
        self.clock += 1;
        self.paths_met_at = self.clock;
    }

    pub fn write(&mut self, reg: Reg) {
        self.clock += 1;
        self.registers[reg.0 as usize].written_at = self.clock;
    }

    pub fn value(&self, operand: Operand) -> Value {
        let version = match operand {
            Operand::Reg(reg) if !self.of(reg).is_stable => {
                self.of(reg).written_at.max(self.paths_met_at)
            }
            _ => 0,
        };
        Value { operand, version }
    }

    pub fn values(&self, operands: impl IntoIterator<Item = impl Into<Operand>>) -> Values {
        operands.into_iter().map(|operand| self.value(operand.into())).collect()
    }

    pub fn is_current(&self, value: Value) -> bool {
        let is_pinned = matches!(value.operand, Operand::Reg(reg) if self.of(reg).is_pinned);
        !is_pinned && self.value(value.operand) == value
    }

    /// Notes that a register, as it was just written, equals a value.
    pub fn set_copy(&mut self, reg: Reg, value: Value) {
        self.registers[reg.0 as usize].copy_of = Some((self.value(reg.into()).version, value));
    }

    pub fn set_moved(&mut self, stable: Reg, to: Reg) {
        self.registers[stable.0 as usize].moved_to = Some(self.value(to.into()));
    }

    /// Notes how registers that were just written were computed.
    pub fn define(&mut self, op: Arith, inputs: Values, outputs: &Regs) {
        self.registers[outputs[0].0 as usize].definition = Some(self.definitions.len() as u32);
        let outputs = self.values(outputs.iter().copied());
        self.definitions.push(Definition { op, inputs, outputs });
    }

    /// The operand that this one is a copy of, or else itself.
    pub fn original(&self, operand: Operand) -> Operand {
        let Operand::Reg(reg) = operand else { return operand };
        let holds = |&(version, value): &(u32, Value)| {
            self.is_current(Value { operand, version }) && self.is_current(value)
        };
        self.of(reg).copy_of.filter(holds).map_or(operand, |(_, value)| value.operand)
    }

    /// The register that the operand was moved to, or else itself. Reading that instead ends the
    /// operand's life at the move, so that the two can be one register.
    pub fn successor(&self, operand: Operand) -> Operand {
        let Operand::Reg(reg) = operand else { return operand };
        let moved_to = self.of(reg).moved_to.filter(|&value| self.is_current(value));
        moved_to.map_or(operand, |value| value.operand)
    }

    /// The computation whose first outputs these words are, if its inputs are unchanged.
    pub fn definition(&self, words: &[Operand]) -> Option<(Arith, Operands)> {
        let &Operand::Reg(first) = words.first()? else { return None };
        let Definition { op, inputs, outputs } =
            &self.definitions[self.of(first).definition? as usize];
        let outputs = outputs.get(..words.len())?;
        let holds = outputs.iter().zip(words).all(|(output, &word)| output.operand == word)
            && outputs.iter().chain(inputs).all(|&value| self.is_current(value));
        holds.then(|| (*op, inputs.iter().map(|value| value.operand).collect()))
    }
}
