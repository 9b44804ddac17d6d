//! The barriers, fences, waits and commits of a case, as a person would count them.
//!
//! All instructions that were read from one statement belong together, however often it was
//! inlined. So do the halves of a split barrier, and a barrier that orders no memory and the fences
//! that stand right beside it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use warpsift_ir::cfg::{Cfg, flood};
use warpsift_ir::*;
use warpsift_sim::Location;

use crate::Case;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Barrier,
    Fence,
    ProxyFence,
    Wait,
    Commit,
}

#[derive(Clone, Debug)]
pub struct Site {
    pub role: Role,
    /// The operation that names it, and where that stands.
    pub op: Op,
    pub origin: Origin,
    /// The offsets in the input of all its statements, sorted.
    pub statements: Vec<u32>,
    /// What it does that no check would miss it for.
    pub must_stay: Option<&'static str>,
}

impl Role {
    pub fn of(op: &Op) -> Option<Role> {
        let effects = op.effects();
        match effects.orders? {
            Ordering::Barrier => Some(Role::Barrier),
            Ordering::Fence => Some(Role::Fence),
            Ordering::ProxyFence => Some(Role::ProxyFence),
            Ordering::Wait => Some(Role::Wait),
            Ordering::Mbarrier if op.tensor().is_some() => Some(Role::Commit),
            Ordering::Mbarrier => effects.polls.map(|_| Role::Wait),
            Ordering::Commit => Some(Role::Commit),
        }
    }
}

impl Site {
    pub fn has(&self, instruction: &Instruction) -> bool {
        self.statements.binary_search(&instruction.origin.start).is_ok()
            && Role::of(&instruction.op).is_some()
    }

    pub fn is_in(&self, block: &Block) -> bool {
        block.instructions.iter().any(|it| self.has(it))
    }

    /// How far a barrier or a fence reaches.
    pub fn scope(&self) -> Option<Scope> {
        match &self.op {
            Op::Fence(fence) => Some(fence.scope),
            Op::Barrier(barrier) => Some(match barrier.participants {
                Participants::Warp { .. } => Scope::Warp,
                Participants::Cta { .. } => Scope::Cta,
                Participants::Cluster => Scope::Cluster,
            }),
            _ => None,
        }
    }

    /// A barrier that also computes a value cannot be taken out.
    pub fn votes(&self) -> bool {
        matches!(&self.op, Op::Barrier(barrier) if barrier.vote.is_some())
    }

    /// The scopes below its own that it could be given, widest first.
    pub fn narrower_scopes(&self, target: &Target) -> Vec<Scope> {
        let scopes: &[Scope] = match &self.op {
            Op::Barrier(barrier) if !self.votes() && !is_counted_arrive(barrier) => {
                &[Scope::Cta, Scope::Warp]
            }
            Op::Fence(fence) if !fence.barrier_init_only && fence.assumed.is_none() => {
                &[Scope::Device, Scope::Cluster, Scope::Cta]
            }
            _ => &[],
        };
        let exists = |scope| scope != Scope::Cluster || target.barriers.contains_key("cluster");
        scopes.iter().copied().filter(|&to| Some(to) < self.scope() && exists(to)).collect()
    }

    /// Such as "cluster barrier".
    pub fn name(&self) -> String {
        match (self.scope(), &self.op) {
            (Some(scope), _) => self.name_at(scope),
            (_, Op::ProxyFence(_)) => "proxy fence".into(),
            (_, Op::Mbarrier(_)) => "mbarrier wait".into(),
            (_, Op::WaitForEarlierLaunches) => "dependency wait".into(),
            (_, Op::Tensor(_)) if self.role == Role::Wait => "tensor memory wait".into(),
            (_, Op::Tensor(_)) if self.role == Role::Commit => "tensor memory commit".into(),
            (_, Op::Commit(_)) => "async commit".into(),
            (_, Op::Tensor(_)) => "tensor memory fence".into(),
            _ => "async wait".into(),
        }
    }

    /// What it would be called with this scope.
    pub fn name_at(&self, scope: Scope) -> String {
        let scope = format!("{scope:?}").to_lowercase().replace("cta", "CTA");
        format!("{scope} {}", if self.role == Role::Barrier { "barrier" } else { "fence" })
    }

    /// In the user's own source, where there is line information.
    pub fn location(&self, sources: &Sources) -> Location {
        Location::new(sources, sources.place(&[self.origin]))
    }
}

fn is_counted_arrive(barrier: &Barrier) -> bool {
    barrier.half == Half::Arrive
        && matches!(barrier.participants, Participants::Cta { count: Some(_), .. })
}

/// Whether it touches memory that other threads can reach.
pub fn is_visible(op: &Op) -> bool {
    let effects = op.effects();
    effects.touches_memory()
        || (effects.orders == Some(Ordering::Mbarrier) && effects.polls.is_none())
}

/// The kernels that a case launches, and the functions that they may call.
pub fn launched_functions(case: &Case) -> Vec<&Function> {
    let Some(program) = case.program() else { return Vec::new() };
    functions_from(program, case.job.launches.iter().map(|it| it.kernel))
}

/// These kernels, and the functions that they may call.
pub fn functions_from(
    program: &Program,
    kernels: impl Iterator<Item = FunctionId>,
) -> Vec<&Function> {
    let mut pending: Vec<usize> = kernels.map(|it| it.0 as usize).collect();
    let mut found = BTreeSet::new();
    while let Some(index) = pending.pop() {
        if !found.insert(index) {
            continue;
        }
        for instruction in instructions(&program.functions[index]) {
            match instruction.op {
                Op::Call { callee: Callee::Direct(id), .. } => pending.push(id.0 as usize),
                Op::Call { .. } => pending.extend(
                    (0..program.functions.len()).filter(|&i| program.functions[i].address_taken),
                ),
                _ => {}
            }
        }
    }
    found.into_iter().map(|index| &program.functions[index]).collect()
}

fn instructions(function: &Function) -> impl Iterator<Item = &Instruction> {
    function.blocks.iter().flat_map(|block| &block.instructions)
}

/// The sites of a case, in the order of the input.
pub fn sites(case: &Case) -> Vec<Site> {
    let functions = launched_functions(case);
    let all = || functions.iter().flat_map(|function| instructions(function));
    // A wait that a reader put before an access is the back end's, and not the user's. So are the
    // commits that stand for a wave's counter.
    let accesses: BTreeSet<u32> =
        all().filter(|it| it.op.access().is_some()).map(|it| it.origin.start).collect();
    let mut sites: BTreeMap<u32, Site> = BTreeMap::new();
    let mut last_access = None;
    for Instruction { op, origin, .. } in all() {
        last_access = Some(op).filter(|op| is_visible(op)).or(last_access);
        let is_users = !accesses.contains(&origin.start) && *op != Op::Commit(Queue::Warp);
        let Some(role) = Role::of(op).filter(|_| is_users) else { continue };
        if sites.get(&origin.start).is_none_or(|known| role < known.role) {
            let (statements, must_stay) = (vec![origin.start], must_stay(op, last_access));
            sites.insert(
                origin.start,
                Site { role, op: op.clone(), origin: *origin, statements, must_stay },
            );
        }
    }
    let mut joiner = Joiner { sites, joined_to: BTreeMap::new() };
    for function in &functions {
        joiner.join_halves(function);
        function.blocks.iter().for_each(|block| joiner.join_fences(&block.instructions));
    }
    joiner.sites.into_values().collect()
}

fn must_stay(op: &Op, last_access: Option<&Op>) -> Option<&'static str> {
    match (op, last_access) {
        (Op::Barrier(barrier), _) => barrier.vote.map(|_| "its vote has no result"),
        (Op::Tensor(tensor), _) if matches!(**tensor, TensorOp::Release | TensorOp::Acquire) => {
            Some("it may break a rule of the ISA that only `--deny unfenced-tensor` checks")
        }
        (Op::ProxyFence(ProxyFence::Async(_)), Some(Op::Mbarrier(barrier))) => {
            let reason = "a copy may not see the new mbarrier, which is not checked";
            matches!(barrier.op, MbarrierAction::Init { .. }).then_some(reason)
        }
        _ => None,
    }
}

/// Merges sites, which are known by the offset of a statement.
struct Joiner {
    sites: BTreeMap<u32, Site>,
    joined_to: BTreeMap<u32, u32>,
}

fn barrier_of(instruction: &Instruction) -> Option<&Barrier> {
    if let Op::Barrier(barrier) = &instruction.op { Some(barrier) } else { None }
}

impl Joiner {
    fn join(&mut self, kept: u32, other: u32) {
        let [kept, other] = [kept, other].map(|at| *self.joined_to.get(&at).unwrap_or(&at));
        if kept == other || !self.sites.contains_key(&kept) {
            return;
        }
        let Some(other) = self.sites.remove(&other) else { return };
        self.joined_to.extend(other.statements.iter().map(|&statement| (statement, kept)));
        self.sites.entry(kept).and_modify(|site| {
            site.statements.extend(other.statements);
            site.statements.sort_unstable();
        });
    }

    /// Joins each arrive to the waits that can come next. With a count, other threads do the
    /// waiting, so it joins every use of the same barrier.
    fn join_halves(&mut self, function: &Function) {
        let mut cfg = None;
        for (index, block) in function.blocks.iter().enumerate() {
            for (position, arrive) in block.instructions.iter().enumerate() {
                let Some(barrier) = barrier_of(arrive).filter(|it| it.half == Half::Arrive) else {
                    continue;
                };
                let is_same = |other: &&Instruction| {
                    barrier_of(other).is_some_and(|it| it.participants == barrier.participants)
                };
                if is_counted_arrive(barrier) {
                    let uses = instructions(function).filter(is_same);
                    uses.for_each(|other| self.join(arrive.origin.start, other.origin.start));
                    continue;
                }
                let mut stops_in = |rest: &[Instruction]| {
                    let next = rest.iter().find(is_same);
                    let waits = |it: &&_| barrier_of(it).is_some_and(|it| it.half == Half::Wait);
                    if let Some(wait) = next.filter(waits) {
                        self.join(arrive.origin.start, wait.origin.start);
                    }
                    next.is_some()
                };
                if stops_in(&block.instructions[position + 1..]) {
                    continue;
                }
                let successors = &cfg.get_or_insert_with(|| Cfg::of(function)).successors;
                let mut seen = BTreeSet::new();
                for &next in &successors[index] {
                    flood(successors, next, |node| {
                        seen.insert(node) && !stops_in(&function.blocks[node].instructions)
                    });
                }
            }
        }
    }

    /// Joins a barrier that orders no memory to the release before it and the acquire after it.
    fn join_fences(&mut self, block: &[Instruction]) {
        let counts = |it: &&Instruction| {
            is_visible(&it.op) || matches!(it.op, Op::Fence(_) | Op::Barrier(_))
        };
        let events: Vec<&Instruction> = block.iter().filter(counts).collect();
        for pair in events.windows(2) {
            for (barrier, fence, releases) in [(pair[1], pair[0], true), (pair[0], pair[1], false)]
            {
                let (Some(bare), Op::Fence(beside)) = (barrier_of(barrier), &fence.op) else {
                    continue;
                };
                let is_its_side = match releases {
                    true => beside.order.releases() && bare.half != Half::Wait,
                    false => beside.order.acquires() && bare.half != Half::Arrive,
                };
                let start = fence.origin.start;
                let is_free = self.sites.get(&start).is_some_and(|site| site.role == Role::Fence);
                if bare.fences == Spaces::NONE
                    && beside.scope <= Scope::Cta
                    && is_its_side
                    && is_free
                {
                    self.join(barrier.origin.start, start);
                }
            }
        }
    }
}
