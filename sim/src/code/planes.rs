//! Gives every virtual register and constant a plane.
//!
//! Registers share a plane when their lives do not overlap in the row of blocks. The plane freed
//! last is taken first, as it is the likeliest to be in the cache.

use hashbrown::HashMap;
use warpsift_arith::{Kernel, Level};
use warpsift_ir::{Arith, Op, Operand, Reg, Use};

use super::graph::{Graph, Node, assign, is_pure};
use super::liveness::LiveRanges;
use super::{Computation, Invariant, Step, plane};

/// Copies aside each input of an operation that is also its output, which only a computation
/// allows, and a product that adds to its accumulators in place.
pub fn separate_outputs(graph: &mut Graph) {
    let clashes = |node: &mut Node| {
        !is_pure(&node.op) && {
            let words = node.words();
            let readers = |reg: &Reg| words.reads.iter().filter(|&read| read == reg).count();
            let allowed = usize::from(accumulates_in_place(&node.op));
            words.writes.iter().any(|reg| readers(reg) > allowed)
        }
    };
    for block in 0..graph.blocks.len() {
        if !graph.blocks[block].nodes.iter_mut().any(clashes) {
            continue;
        }
        for mut node in std::mem::take(&mut graph.blocks[block].nodes) {
            if clashes(&mut node) {
                let (writes, source) = (node.words().writes, node.source);
                node.visit_words(|word| match word {
                    Use::Read(operand) if writes.iter().any(|&reg| *operand == reg.into()) => {
                        let copy = graph.new_reg();
                        graph.push(block, assign(copy, *operand), source);
                        *operand = copy.into();
                    }
                    _ => {}
                });
            }
            graph.blocks[block].nodes.push(node);
        }
    }
}

fn accumulates_in_place(op: &Op) -> bool {
    let Op::Matrix(product) = op else { return false };
    product.c.iter().copied().eq(product.d.iter().map(|&reg| reg.into()))
}

pub struct Planes {
    /// By virtual register. An invariant gets its plane when it is first met.
    of_register: Vec<Option<Reg>>,
    of_constant: HashMap<u32, Reg>,
    pub count: u32,
    pub invariants: Vec<Invariant>,
    level: Level,
}

impl Planes {
    pub fn new(lives: &[LiveRanges], level: Level) -> Self {
        // Points run backwards, so from the highest down is the order of the steps.
        let mut events = Vec::with_capacity(2 * lives.len());
        for (reg, life) in (0u32..).zip(lives) {
            if let (Some(first), Some(last)) = (life.first(), life.last()) {
                let event = |point: u32, ends: bool| {
                    u64::from(point) << 33 | u64::from(ends) << 32 | u64::from(reg)
                };
                events.extend([event(last.end, false), event(first.start, true)]);
            }
        }
        events.sort_unstable();
        let mut planes = Planes {
            of_register: vec![None; lives.len()],
            of_constant: HashMap::new(),
            count: 0,
            invariants: Vec::new(),
            level,
        };
        let mut free = Vec::new();
        for event in events.into_iter().rev() {
            let reg = event as u32 as usize;
            match planes.of_register[reg] {
                Some(plane) => free.push(plane),
                None => planes.of_register[reg] = free.pop().or_else(|| Some(planes.fresh())),
            }
        }
        planes
    }

    fn fresh(&mut self) -> Reg {
        self.count += 1;
        Reg(self.count - 1)
    }

    pub fn of(&mut self, reg: Reg) -> Reg {
        let plane = self.of_register[reg.0 as usize].unwrap_or_else(|| self.fresh());
        *self.of_register[reg.0 as usize].insert(plane)
    }

    fn of_operand(&mut self, operand: Operand) -> Reg {
        let Operand::Constant(value) = operand else { return self.of(plane(operand)) };
        self.of_constant.get(&value).copied().unwrap_or_else(|| {
            let output = self.fresh();
            self.of_constant.insert(value, output);
            self.invariants.push(Invariant::Constant { value, output });
            output
        })
    }

    fn rename(&mut self, op: &mut Op) {
        op.visit_words(|word| match word {
            Use::Read(operand) => *operand = self.of_operand(*operand).into(),
            Use::Write(reg) => *reg = self.of(*reg),
        });
    }

    /// Fails with an operation that does not exist.
    fn computation(&self, op: Arith, inputs: &[Operand], to: &[Reg]) -> Result<Computation, Arith> {
        let words = inputs.iter().map(|&input| plane(input)).chain(to.iter().copied());
        let kernel = Kernel::new(op, self.level).ok_or(op)?;
        Ok(Computation { op, kernel, words: words.map(|reg| reg.0).collect() })
    }

    pub fn assign(&mut self, step: &mut Step) -> Result<(), Arith> {
        if let Step::Op(_, Some(guard)) | Step::Branch(guard, _) = step {
            guard.predicate = self.of(guard.predicate);
        }
        if let Step::Op(op, guard) = step {
            self.rename(op);
            if let Op::Compute { op, inputs, outputs } = op {
                *step = Step::Compute(self.computation(*op, inputs, outputs)?, *guard);
            }
        }
        Ok(())
    }

    /// A hoisted load reads one word of the launch's arguments, at its offset.
    pub fn add_invariant(&mut self, op: &mut Op) -> Result<(), Arith> {
        let invariant = if let Op::Load { access, outputs } = op {
            let start = access.address.offset as usize;
            let output = self.of(outputs[0]);
            Invariant::Argument { bytes: start..start + access.bytes(), output }
        } else {
            self.rename(op);
            match op {
                &mut Op::Special { which, output } => Invariant::Special { which, output },
                Op::Compute { op, inputs, outputs } => {
                    Invariant::Compute(self.computation(*op, inputs, outputs)?)
                }
                _ => unreachable!("nothing else is hoisted"),
            }
        };
        self.invariants.push(invariant);
        Ok(())
    }
}
