//! One walk that propagates copies and constants, reuses results, and hoists launch invariants.

use hashbrown::HashMap;
use smallvec::SmallVec;
use warpsift_ir::cfg::Dominators;
use warpsift_ir::{
    Access, Address, Arith, Guard, IntegerOp, Kernel, Op, Operand, Operands, Reg, Regs, Space,
    Special, Use,
};

use super::facts::{Facts, Values};
use super::locals::Locals;
use super::{addresses, rewrite};
use crate::code::Placed;
use crate::code::graph::{
    End, Graph, Node, Role, Source, always_fails, assign, fixed_offset, is_pure, register,
};

#[derive(PartialEq, Eq, Hash)]
enum Expression {
    Compute(Arith, Values),
    Special(Special),
    /// An offset and a size.
    Argument(u32, u8),
}

/// What holds for the whole launch, and so from one walk to the next.
pub struct Launch {
    argument_bytes: usize,
    addresses_hold_rank: bool,
    hoisted: HashMap<Expression, Regs>,
}

impl Launch {
    pub fn new(kernel: Option<&Kernel>) -> Self {
        let parameters = kernel.iter().flat_map(|kernel| &kernel.parameters);
        Launch {
            argument_bytes: parameters.map(|parameter| parameter.bytes.end).max().unwrap_or(0),
            addresses_hold_rank: kernel.is_none_or(|kernel| kernel.addresses_hold_rank),
            hoisted: HashMap::with_capacity(24),
        }
    }
}

struct Numbering<'a> {
    graph: &'a mut Graph,
    launch: &'a mut Launch,
    dominators: Dominators,
    facts: Facts,
    locals: Locals<'a>,
    /// The block that last computed each expression, and its results.
    computed: HashMap<Expression, (usize, Values)>,
    block: usize,
    has_decided: bool,
}

/// Returns whether some branch, guard or assertion turned out to be constant.
pub fn number_values(graph: &mut Graph, launch: &mut Launch, locals: &[Placed]) -> bool {
    let cfg = graph.cfg();
    let dominators = cfg.dominators();
    let facts = Facts::new(graph, &cfg, &dominators);
    let computed = HashMap::with_capacity(graph.registers() / 4);
    let locals = Locals::new(locals);
    let mut walk = Numbering {
        graph,
        launch,
        dominators,
        facts,
        locals,
        computed,
        block: 0,
        has_decided: false,
    };
    for &block in &cfg.order {
        if cfg.predecessors[block] != [walk.block] {
            walk.facts.paths_meet();
            walk.locals.forget();
        }
        walk.block = block;
        let nodes = &mut walk.graph.blocks[block].nodes;
        for node in std::mem::replace(nodes, Vec::with_capacity(nodes.len())) {
            walk.node(node);
        }
        walk.end();
    }
    walk.has_decided
}

fn is_invariant(which: Special) -> bool {
    use Special::*;
    !matches!(which, CtaId(_) | ClusterRank | Multiprocessor | Clock(_) | ActiveMask(_))
}

impl Numbering<'_> {
    fn node(&mut self, mut node: Node) {
        if let Some(guard) = &mut node.guard {
            match self.facts.original(guard.predicate.into()) {
                Operand::Reg(predicate) => guard.predicate = predicate,
                constant => {
                    self.has_decided = true;
                    if (constant == 0.into()) != guard.negated {
                        return;
                    }
                    node.guard = None;
                }
            }
        }
        let was_checked = matches!(node.op, Op::Assert { condition: Operand::Reg(_), .. });
        node.op.visit_words(|word| {
            if let Use::Read(operand) = word {
                *operand = self.facts.original(*operand);
            }
        });
        self.has_decided |= was_checked && always_fails(&node.op);
        addresses::simplify(&mut node.op, &self.facts, self.launch.addresses_hold_rank);
        let (guard, source) = (node.guard, node.source);
        match self.known_results(&mut node.op, source) {
            Some(results) => self.assign_all(&node.words().writes, &results, guard, source),
            None => self.keep(node),
        }
    }

    /// Operands that already hold what the operation would write.
    fn known_results(&mut self, op: &mut Op, source: Source) -> Option<Operands> {
        match op {
            Op::Compute { op, inputs, .. } => {
                if let Some(results) = rewrite::identity(*op, inputs) {
                    return Some(results);
                }
                if let Some(fused) = rewrite::fuse(*op, inputs, &self.facts) {
                    (*op, *inputs) = fused;
                }
                let expression =
                    Expression::Compute(*op, self.facts.values(inputs.iter().copied()));
                if !inputs.iter().all(|&input| self.is_invariant(input)) {
                    return self.computed_before(&expression);
                }
                let compute = |outputs| Op::Compute { op: *op, inputs: inputs.clone(), outputs };
                Some(self.hoist(expression, op.output_words(), source, compute))
            }
            &mut Op::Special { which, .. } if is_invariant(which) => {
                let special = |outputs: Regs| Op::Special { which, output: outputs[0] };
                Some(self.hoist(Expression::Special(which), 1, source, special))
            }
            Op::Special { which, .. } => self.computed_before(&Expression::Special(*which)),
            Op::Load { access, outputs } if outputs.len() == access.words() => {
                self.locals.load(access, &self.facts).or_else(|| self.arguments(access, source))
            }
            _ => None,
        }
    }

    fn is_invariant(&self, operand: Operand) -> bool {
        register(operand).is_none_or(|reg| self.graph.role(reg) == Role::Invariant)
    }

    fn computed_before(&self, expression: &Expression) -> Option<Operands> {
        let (block, results) = self.computed.get(expression)?;
        let is_available = self.dominators.dominates(*block, self.block)
            && results.iter().all(|&result| self.facts.is_current(result));
        is_available.then(|| results.iter().map(|result| result.operand).collect())
    }

    fn hoist(
        &mut self,
        expression: Expression,
        words: usize,
        source: Source,
        op: impl FnOnce(Regs) -> Op,
    ) -> Operands {
        let outputs = self.launch.hoisted.entry(expression).or_insert_with(|| {
            let outputs: Regs = (0..words).map(|_| self.graph.new_reg()).collect();
            for output in &outputs {
                self.graph.roles[output.0 as usize] = Role::Invariant;
                self.facts.add_stable();
            }
            let op = op(outputs.clone());
            // Other rewrites would bring work back from the launch into the steps.
            if let Op::Compute { op: add @ Arith::Integer(IntegerOp::Add, _), inputs, .. } = &op {
                self.facts.define(*add, self.facts.values(inputs.iter().copied()), &outputs);
            }
            self.graph.hoisted.push(Node::new(op, source));
            outputs
        });
        outputs.iter().map(|&output| output.into()).collect()
    }

    /// A load that is misaligned or out of bounds stays, so that it is reported.
    fn arguments(&mut self, access: &Access, source: Source) -> Option<Operands> {
        let start = fixed_offset(access, Space::Param)?;
        let end = start + access.bytes();
        if end > self.launch.argument_bytes || !start.is_multiple_of(access.align.max(1).into()) {
            return None;
        }
        let word = |at: usize| {
            let bytes = (end - at).min(4) as u8;
            let access = Access::plain(Address::new(Space::Param, &[0.into()], at as i32), bytes);
            let load = |outputs| Op::Load { access, outputs };
            self.hoist(Expression::Argument(at as u32, bytes), 1, source, load)[0]
        };
        Some((start..end).step_by(4).map(word).collect())
    }

    /// Moves the values to the registers as if all at once.
    fn assign_all(&mut self, regs: &[Reg], values: &[Operand], guard: Option<Guard>, at: Source) {
        let mut aside = |operand: Operand, overwritten: &[Reg]| {
            if !overwritten.iter().any(|&reg| operand == reg.into()) {
                return operand;
            }
            let copy = self.graph.new_reg();
            self.facts.add_stable();
            self.graph.push(self.block, assign(copy, operand), at);
            copy.into()
        };
        let guard = guard.map(|guard| {
            let predicate = aside(guard.predicate.into(), &regs[..regs.len().saturating_sub(1)]);
            Guard { predicate: crate::code::plane(predicate), ..guard }
        });
        let values: SmallVec<[Operand; 4]> =
            values.iter().enumerate().map(|(index, &value)| aside(value, &regs[..index])).collect();
        regs.iter().zip(values).for_each(|(&reg, value)| self.assign(reg, value, guard, at));
    }

    fn assign(&mut self, reg: Reg, operand: Operand, guard: Option<Guard>, source: Source) {
        if operand == reg.into() {
            return;
        }
        let value = self.facts.value(operand);
        self.facts.write(reg);
        let is_stable = self.facts.is_stable(reg.into());
        if guard.is_none() {
            match register(operand).filter(|_| !is_stable && !self.is_invariant(operand)) {
                Some(from) if self.facts.is_stable(operand) => self.facts.set_moved(from, reg),
                _ => self.facts.set_copy(reg, value),
            }
        }
        // Every read of a stable copy of a stable value is replaced.
        if !(is_stable && self.facts.is_stable(operand)) {
            let node = Node { guard, ..Node::new(assign(reg, operand), source) };
            self.graph.blocks[self.block].nodes.push(node);
        }
    }

    fn keep(&mut self, mut node: Node) {
        self.locals.pass(&node, &self.facts);
        let inputs = match &node.op {
            Op::Compute { inputs, .. } => self.facts.values(inputs.iter().copied()),
            _ => Values::new(),
        };
        node.visit_words(|word| match word {
            Use::Read(operand) => *operand = self.facts.successor(*operand),
            Use::Write(reg) => self.facts.write(*reg),
        });
        if node.guard.is_none() && is_pure(&node.op) {
            self.remember(&node.op, inputs);
        }
        self.graph.blocks[self.block].nodes.push(node);
    }

    fn remember(&mut self, op: &Op, inputs: Values) {
        let (expression, results) = match *op {
            Op::Compute { op, ref outputs, .. } => {
                self.facts.define(op, inputs.clone(), outputs);
                (Expression::Compute(op, inputs), self.facts.values(outputs.iter().copied()))
            }
            Op::Special { which: Special::Clock(_) | Special::ActiveMask(_), .. } => return,
            Op::Special { which, output } => {
                (Expression::Special(which), self.facts.values([output]))
            }
            _ => return,
        };
        self.computed.insert(expression, (self.block, results));
    }

    fn end(&mut self) {
        let end = &mut self.graph.blocks[self.block].end;
        let End::Branch { condition, then, otherwise } = end else { return };
        *condition = self.facts.original(*condition);
        while let Some((simpler, is_negated)) = rewrite::condition(*condition, &self.facts) {
            *condition = simpler;
            if is_negated {
                std::mem::swap(then, otherwise);
            }
        }
        *condition = self.facts.successor(*condition);
        self.has_decided |= register(*condition).is_none();
    }
}
