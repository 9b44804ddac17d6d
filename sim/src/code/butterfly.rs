//! Stores of a butterfly sum whose lanes agree but for one rounding (I3).
//!
//! Each level adds a lane's value to its partner's, so both get the same bits. A compiler that fuses
//! the first level into `fma(a, b, shuffle(a * b))` rounds only the partner's product.

use hashbrown::{HashMap, HashSet};
use warpsift_ir::cfg::Dominators;
use warpsift_ir::{Arith, CollectiveOp, FloatOp, Op, Operand, Reg};

use super::graph::register;
use super::{Code, Pc, Step, plane};

/// Which lanes hold one result.
#[derive(Clone, Default)]
pub struct Butterfly {
    /// By level: the invariant plane that names each lane's partner.
    pub partners: Vec<Reg>,
    /// Invariant planes that went into the result, on which the lanes must agree too.
    pub operands: Vec<Reg>,
    is_fused: bool,
}

/// An operand, and the step that gave it its value.
type Value = (Operand, Option<usize>);

struct Finder<'a> {
    code: &'a Code,
    is_invariant: &'a dyn Fn(Reg) -> bool,
    dominators: Dominators,
    /// By the step that computes it.
    results: HashMap<usize, Butterfly>,
}

/// By store.
pub(super) fn find_butterflies(
    code: &Code,
    is_invariant: &dyn Fn(Reg) -> bool,
) -> HashMap<Pc, Butterfly> {
    let mut stores = HashMap::new();
    if !fuses_a_shuffle(code) {
        return stores;
    }
    let dominators = code.dependences().cfg.dominators();
    let mut finder = Finder { code, is_invariant, dominators, results: HashMap::new() };
    for (pc, step) in code.steps.iter().enumerate() {
        match step {
            Step::Compute(computation, None) => {
                let inputs = computation.inputs();
                let result = finder.level(pc, computation.op, inputs);
                let result = result.or_else(|| finder.common(pc, 0, inputs.iter().copied()));
                finder.results.extend(result.map(|result| (pc, result)));
            }
            Step::Op(Op::Store { inputs, .. }, _) => {
                let stored = finder.common(pc, 2, inputs.iter().map(|&word| plane(word)));
                stores.extend(stored.filter(|it| it.is_fused).map(|stored| (pc as Pc, stored)));
            }
            _ => {}
        }
    }
    stores
}

fn fuses_a_shuffle(code: &Code) -> bool {
    let mut shuffled = HashSet::new();
    code.steps.iter().enumerate().any(|(pc, step)| match step {
        Step::Op(Op::Collective(_), _) => {
            shuffled.extend(code.flow.writes[pc].iter().copied());
            false
        }
        Step::Compute(computation, _) => {
            matches!(computation.op, Arith::Float(FloatOp::Fma, ..))
                && code.flow.registers_read(pc).any(|reg| shuffled.contains(&reg))
        }
        _ => false,
    })
}

impl Finder<'_> {
    /// The one step whose write an operand must hold.
    fn source(&self, pc: usize, index: usize) -> Option<usize> {
        let (code, reg) = (self.code, register(self.code.flow.reads[pc][index])?);
        let &(_, writer) = code.dependences().writers(reg, 0..pc).last()?;
        let mut later_trips = code.loops_around(pc).map(|id| code.body(id));
        let is_rewritten = later_trips.any(|body| {
            !body.contains(&writer) && !code.dependences().writers(reg, body).is_empty()
        });
        let is_sure = code.steps[writer].guard().is_none() && self.dominators.dominates(writer, pc);
        (is_sure && !is_rewritten).then_some(writer)
    }

    fn value(&self, pc: usize, index: usize) -> Value {
        (self.code.flow.reads[pc][index], self.source(pc, index))
    }

    /// What all these operands, from the `first`, agree on. `None` if that is nothing.
    fn common(
        &self,
        pc: usize,
        first: usize,
        planes: impl Iterator<Item = Reg>,
    ) -> Option<Butterfly> {
        let (mut common, mut operands) = (None::<Butterfly>, Vec::new());
        for (index, plane) in (first..).zip(planes) {
            if (self.is_invariant)(plane) {
                operands.push(plane);
                continue;
            }
            let own = self.results.get(&self.source(pc, index)?)?;
            let common = common.get_or_insert_with(|| own.clone());
            common.partners.retain(|partner| own.partners.contains(partner));
            common.is_fused |= own.is_fused;
            operands.extend(&own.operands);
        }
        operands.sort_unstable();
        operands.dedup();
        common.map(|common| Butterfly { operands, ..common })
    }

    /// If an operand is a shuffled value: that value, and the plane of partners.
    fn shuffled(&self, pc: usize, index: usize) -> Option<(Value, Reg)> {
        let shuffle = self.source(pc, index)?;
        let Some(Op::Collective(collective)) = self.code.op(shuffle) else { return None };
        let &[_, partners, _] = &collective.inputs[..] else { return None };
        (collective.op == CollectiveOp::Gather && (self.is_invariant)(plane(partners)))
            .then(|| (self.value(shuffle, collective.members.len()), plane(partners)))
    }

    /// The result of a step that combines a lane's value with its partner's.
    fn level(&self, pc: usize, op: Arith, planes: &[Reg]) -> Option<Butterfly> {
        use FloatOp::*;
        let Arith::Float(float @ (Add | Mul | Min | Max | Fma), ..) = op else { return None };
        let words = op.output_words();
        let (own, partners) = match float {
            Fma => (0..2 * words, self.fused_partners(pc, words)?),
            _ => [(0, words), (words, 0)].into_iter().find_map(|(own, other)| {
                let (value, partners) = self.shuffled(pc, other)?;
                (value == self.value(pc, own)).then_some((own..own + words, partners))
            })?,
        };
        let mut result =
            self.common(pc, own.start, planes[own].iter().copied()).unwrap_or_default();
        result.partners.push(partners);
        result.is_fused |= float == Fma;
        Some(result)
    }

    fn fused_partners(&self, pc: usize, words: usize) -> Option<Reg> {
        let ((_, product), partners) = self.shuffled(pc, 2 * words)?;
        let Step::Compute(multiply, _) = &self.code.steps[product?] else { return None };
        let Arith::Float(FloatOp::Mul, ..) = multiply.op else { return None };
        let [[a, b], factors] = [pc, product?].map(|at| [0, words].map(|it| self.value(at, it)));
        (factors == [a, b] || factors == [b, a]).then_some(partners)
    }
}
