//! Reuses an earlier load or store across synchronisation, where a promise says that no one else
//! can have changed the bytes (N7). The promise is a `restrict` pointer or an alias scope.
//!
//! The later load is kept, with its result unused, so that the machine can still refute the promise.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashSet;
use warpsift_ir::cfg::{Cfg, Dominators};
use warpsift_ir::{
    Access, AliasScopes, Function, Instruction, Op, Operand, Order, Participants, Reg,
    RestrictScope, RestrictScopeId, Space, Spaces,
};

use super::values::{Node, Number, Values};
use super::{AliasAnalysis, Log, fresh, is_plain, is_pure, moves, registers};

/// Values remembered at once, as a compiler also bounds its search.
const MAX_AVAILABLE: usize = 256;
const ADDRESS_DEPTH: usize = 8;

/// A block, and an index into it.
type Site = (usize, usize);

#[derive(Clone, Copy, PartialEq)]
struct Bytes {
    space: Space,
    low: Number,
    high: Number,
    offset: i32,
    length: i32,
}

/// Bytes whose value the lane holds.
#[derive(Clone)]
struct Available {
    source: Site,
    bytes: Bytes,
    restrict: Option<RestrictScopeId>,
    scopes: Option<Arc<AliasScopes>>,
    crossed_barrier: bool,
    crossed_fence: bool,
}

#[derive(Clone, Default)]
struct State {
    /// The registers that are written more than once.
    reassigned: BTreeMap<Reg, Number>,
    open: Vec<RestrictScopeId>,
    available: Vec<Available>,
}

struct Analysis<'a> {
    restrict_scopes: &'a [RestrictScope],
    dominators: Dominators,
    values: Values,
    /// By register: how often it is written, and for one written once, where and with what.
    writes: Vec<u32>,
    definitions: Vec<Option<(usize, Number)>>,
    escaped: HashSet<RestrictScopeId>,
    written_through: HashSet<RestrictScopeId>,
    reuses: Vec<(Site, Available)>,
}

pub fn run(
    function: &mut Function,
    aliasing: AliasAnalysis,
    restrict_scopes: &[RestrictScope],
    log: &mut Log,
) {
    let Analysis { mut reuses, escaped, written_through, .. } = analyse(function, restrict_scopes);
    reuses.retain(|(_, reuse)| {
        let is_read_only = reuse.restrict.is_some_and(|p| !written_through.contains(&p));
        !reuse.restrict.is_some_and(|restrict_scope| escaped.contains(&restrict_scope))
            && (aliasing == AliasAnalysis::Precise || !reuse.crossed_fence || is_read_only)
    });
    let mut insertions: Vec<(Site, Vec<Instruction>)> = Vec::new();
    for ((block, index), reuse) in reuses {
        let source = function.blocks[reuse.source.0].instructions[reuse.source.1].clone();
        let (words, verb) = match source.op {
            Op::Store { inputs, .. } => (inputs, "stored"),
            op => (registers(&op).1.into_iter().map(Operand::from).collect(), "loaded"),
        };
        let (held, load) = (
            fresh(&mut function.register_count, words.len()),
            &function.blocks[block].instructions[index],
        );
        insertions.push((reuse.source, moves(&held, &words, source.origin)));
        insertions.push(((block, index), moves(&registers(&load.op).1, &held, load.origin)));
        let scope = reuse.scopes.as_ref().and_then(|scopes| scopes.within.first().copied());
        let name = reuse
            .restrict
            .or(scope)
            .map_or("", |restrict_scope| &restrict_scopes[restrict_scope.0 as usize].name);
        let (later, earlier) = (log.line(load.origin), log.line(source.origin));
        log.remark(load.origin, format!(
            "the pass `forward` gave the load on line {later} the value {verb} on line {earlier}, \
             before the synchronisation, since `{name}` is `restrict`"
        ));
    }
    insertions.sort_by_key(|insertion| std::cmp::Reverse(insertion.0));
    for ((block, index), inserted) in insertions {
        function.blocks[block].instructions.splice(index + 1..index + 1, inserted);
    }
}

fn analyse<'a>(function: &Function, restrict_scopes: &'a [RestrictScope]) -> Analysis<'a> {
    let cfg = Cfg::of(function);
    let mut analysis = Analysis::new(function, restrict_scopes, cfg.dominators());
    let (components, mut states) = (cfg.components(), vec![None::<State>; cfg.nodes()]);
    for &block in &cfg.order {
        let mut state = states[block].take().unwrap_or_default();
        if cfg.predecessors[block].iter().any(|&from| cfg.retreats(from, block)) {
            let cycle = cfg.order.iter().filter(|&&other| components[other] == components[block]);
            analysis.enter_cycle(&mut state, cycle.flat_map(|&b| &function.blocks[b].instructions));
        }
        for (index, instruction) in function.blocks[block].instructions.iter().enumerate() {
            analysis.step(&mut state, (block, index), instruction);
        }
        for &next in cfg.successors[block].iter().filter(|&&next| !cfg.retreats(block, next)) {
            states[next].get_or_insert_with(|| state.clone()).meet(&state);
        }
    }
    analysis
}

impl State {
    fn meet(&mut self, other: &State) {
        self.reassigned.retain(|reg, number| other.reassigned.get(reg) == Some(number));
        self.open.retain(|restrict_scope| other.open.contains(restrict_scope));
        self.available.retain_mut(|ours| {
            let theirs = other.available.iter().find(|theirs| theirs.source == ours.source);
            theirs
                .inspect(|theirs| {
                    ours.crossed_barrier |= theirs.crossed_barrier;
                    ours.crossed_fence |= theirs.crossed_fence;
                })
                .is_some()
        });
    }
}

/// Whether an operation synchronises, and if so, whether a compiler sees a fence in it.
fn fences(op: &Op) -> Option<bool> {
    match op {
        Op::Barrier(barrier) => {
            let is_warps = matches!(barrier.participants, Participants::Warp { .. });
            Some(barrier.fences != Spaces::NONE && !is_warps)
        }
        Op::Fence(fence) => Some(fence.assumed.is_none()),
        Op::Commit(_) | Op::WaitGroups { .. } => None,
        _ if op.effects().orders.is_some() => Some(true),
        _ => op.access().filter(|a| !matches!(a.order, Order::Weak | Order::Relaxed)).map(|_| true),
    }
}

impl<'a> Analysis<'a> {
    fn new(
        function: &Function,
        restrict_scopes: &'a [RestrictScope],
        dominators: Dominators,
    ) -> Self {
        let mut writes = vec![0; function.register_count as usize];
        function.inputs.iter().for_each(|reg| writes[reg.0 as usize] = 2);
        for instruction in function.blocks.iter().flat_map(|block| &block.instructions) {
            for reg in registers(&instruction.op).1 {
                writes[reg.0 as usize] += if instruction.guard.is_some() { 2 } else { 1 };
            }
        }
        Analysis {
            restrict_scopes,
            dominators,
            values: Values::default(),
            definitions: vec![None; writes.len()],
            writes,
            escaped: HashSet::new(),
            written_through: HashSet::new(),
            reuses: Vec::new(),
        }
    }

    /// Forgets whatever another time round could change.
    fn enter_cycle<'i>(&mut self, state: &mut State, cycle: impl Iterator<Item = &'i Instruction>) {
        for instruction in cycle {
            for reg in registers(&instruction.op).1 {
                state.reassigned.remove(&reg);
            }
            if let Op::Store { access, .. } = &instruction.op {
                state.available.retain(|held| are_disjoint(held.bytes.space, access.address.space));
            } else if let Op::Atomic(_) = instruction.op {
                state.available.clear();
            }
            self.pass_over(state, instruction);
        }
    }

    fn read(&mut self, state: &mut State, block: usize, operand: Operand) -> Number {
        match operand {
            Operand::Constant(word) => self.values.number(Node::Constant(word)),
            Operand::Reg(reg) if self.writes[reg.0 as usize] != 1 => {
                *state.reassigned.entry(reg).or_insert_with(|| self.values.unknown())
            }
            Operand::Reg(reg) => match self.definitions[reg.0 as usize] {
                Some((defined, number)) if self.dominators.dominates(defined, block) => number,
                _ => self.values.unknown(),
            },
            Operand::Undefined => self.values.unknown(),
        }
    }

    fn step(&mut self, state: &mut State, site: Site, instruction: &Instruction) {
        let (op, block) = (&instruction.op, site.0);
        self.pass_over(state, instruction);
        if let Some(access) = op.access() {
            let bytes = self.bytes(state, block, access);
            self.access(state, site, instruction, bytes);
        }
        let handed_over = match op {
            Op::Store { inputs, .. } => &inputs[..],
            Op::Atomic(atomic) => &atomic.value,
            Op::Call { arguments, .. } => arguments,
            _ => &[],
        };
        for &word in handed_over {
            let number = self.read(state, block, word);
            self.escaped.extend(&self.values.provenance(number).restrict_scopes);
        }
        let written = registers(op).1;
        let results = (0..written.len()).map(|word| self.result(state, block, instruction, word));
        for (reg, number) in written.iter().zip(results.collect::<Vec<_>>()) {
            match self.writes[reg.0 as usize] {
                1 => self.definitions[reg.0 as usize] = Some((block, number)),
                _ => drop(state.reassigned.insert(*reg, number)),
            }
        }
        if let Op::BeginRestrict { restrict_scope, .. } = op {
            state.open.push(*restrict_scope);
        }
    }

    fn result(
        &mut self,
        state: &mut State,
        block: usize,
        instruction: &Instruction,
        word: usize,
    ) -> Number {
        let node = match &instruction.op {
            _ if instruction.guard.is_some() => return self.values.unknown(),
            Op::Compute { op, inputs, .. } => {
                let inputs: Vec<Number> =
                    inputs.iter().map(|&i| self.read(state, block, i)).collect();
                return self.values.compute(*op, &inputs, word);
            }
            op @ Op::Special { which, .. } if is_pure(op) => Node::Special(*which),
            Op::AddressOf { variable, .. } => Node::Variable(*variable, word),
            Op::BeginRestrict { restrict_scope, pointer, .. } => {
                Node::Restrict(*restrict_scope, self.read(state, block, pointer[word]))
            }
            Op::Load { access, .. }
                if access.address.space == Space::Param && access.bytes() >= 4 =>
            {
                let at = access.address.offset.wrapping_add(4 * word as i32);
                Node::Argument(self.read(state, block, access.address.low), at)
            }
            _ => return self.values.unknown(),
        };
        self.values.number(node)
    }

    fn bytes(&mut self, state: &mut State, block: usize, access: &Access) -> Bytes {
        let address = access.address;
        let [low, high] = [address.low, address.high].map(|word| self.read(state, block, word));
        Bytes {
            space: address.space,
            low,
            high,
            offset: address.offset,
            length: access.bytes() as i32,
        }
    }

    /// Carries what is available past anything but the instruction's own access.
    fn pass_over(&self, state: &mut State, instruction: &Instruction) {
        match instruction.op {
            Op::BeginRestrict { restrict_scope, .. }
            | Op::EndRestrict(restrict_scope)
            | Op::DeclareScope(restrict_scope) => {
                state.open.retain(|&open| open != restrict_scope);
                state.available.retain(|held| {
                    let in_scope =
                        held.scopes.as_ref().is_some_and(|s| s.within.contains(&restrict_scope));
                    held.restrict != Some(restrict_scope) && !in_scope
                });
            }
            ref op if op.access().is_none() && op.effects().writes_memory() => {
                state.available.clear()
            }
            _ => {}
        }
        if let Some(is_fence) = fences(&instruction.op) {
            state.available.retain_mut(|held| {
                (held.crossed_barrier, held.crossed_fence) = (true, held.crossed_fence || is_fence);
                held.restrict.is_some() || self.is_disclaimed(held, instruction)
            });
        }
    }

    /// In some domain, all the value's scopes are among those the instruction keeps apart from (N5).
    fn is_disclaimed(&self, held: &Available, instruction: &Instruction) -> bool {
        let (Some(ours), Some(theirs)) = (&held.scopes, &instruction.aliases) else { return false };
        let domain = |scope: &RestrictScopeId| self.restrict_scopes[scope.0 as usize].domain;
        ours.within.iter().any(|one| {
            let mut in_domain = ours.within.iter().filter(|scope| domain(scope) == domain(one));
            in_domain.all(|scope| theirs.apart_from.contains(scope))
        })
    }

    fn access(&mut self, state: &mut State, site: Site, instruction: &Instruction, bytes: Bytes) {
        let provenance = self.values.provenance(bytes.low);
        let restrict =
            provenance.restrict_scopes.iter().rev().copied().find(|p| state.open.contains(p));
        if !matches!(instruction.op, Op::Load { .. }) {
            self.written_through.extend(if provenance.is_complete {
                &provenance.restrict_scopes[..]
            } else {
                &state.open
            });
            state
                .available
                .retain(|held| self.is_apart(held, bytes) || self.is_disclaimed(held, instruction));
        }
        let scopes = instruction.aliases.clone().filter(|scopes| !scopes.within.is_empty());
        if !is_plain(instruction) || (restrict.is_none() && scopes.is_none()) {
            return;
        }
        match state.available.iter().find(|held| held.bytes == bytes) {
            Some(held) if held.crossed_barrier && matches!(instruction.op, Op::Load { .. }) => {
                self.reuses.push((site, held.clone()));
            }
            None if state.available.len() < MAX_AVAILABLE && holds_whole_value(&instruction.op) => {
                let (crossed_barrier, crossed_fence) = (false, false);
                state.available.push(Available {
                    source: site,
                    bytes,
                    restrict,
                    scopes,
                    crossed_barrier,
                    crossed_fence,
                });
            }
            _ => {}
        }
    }

    fn is_apart(&self, held: &Available, written: Bytes) -> bool {
        let read = held.bytes;
        let [ours, theirs] = [read.low, written.low].map(|low| self.values.provenance(low));
        let distance = i64::from(written.offset) - i64::from(read.offset);
        let by_address = match self.values.gap(read.low, written.low, ADDRESS_DEPTH) {
            _ if read.space != written.space => false,
            Some(gap) => distance.abs() + i64::from(read.length.max(written.length)) <= gap.into(),
            None => {
                read.low == written.low
                    && (distance >= read.length.into() || -distance >= written.length.into())
            }
        };
        by_address
            || are_disjoint(read.space, written.space)
            || ours.variable.zip(theirs.variable).is_some_and(|(a, b)| a != b)
            || held
                .restrict
                .is_some_and(|p| theirs.is_complete && !theirs.restrict_scopes.contains(&p))
    }
}

/// A store of under a word may hold more in its register than a load gives back.
fn holds_whole_value(op: &Op) -> bool {
    !matches!(op, Op::Store { access, .. } if access.bytes() < 4)
}

fn are_disjoint(a: Space, b: Space) -> bool {
    let memory = |space| if space == Space::Cluster { Space::Shared } else { space };
    a != Space::Generic && b != Space::Generic && memory(a) != memory(b)
}
