//! Which steps can affect a step, by the values they give it or by deciding whether it runs.

use std::ops::Range;

use hashbrown::HashSet;
use warpsift_ir::Reg;
use warpsift_ir::cfg::{Cfg, Groups};

use super::{Code, Step};

pub struct Dependences {
    pub cfg: Cfg,
    /// By step: the branches that decide whether it runs in one trip round its loops. A `Repeat`
    /// stands for the exits of its loop, and those are its deciders.
    pub deciders: Groups<usize>,
    /// Each register with each step that writes it, sorted.
    writers: Vec<(Reg, usize)>,
    /// By step: the first of the steps that lead to it with no other way in.
    run_starts: Vec<usize>,
}

impl Dependences {
    pub fn new(code: &Code) -> Self {
        let (cfg, count) = (code.cfg(), code.steps.len());
        let written = |pc: usize| code.flow.writes[pc].iter().map(move |&reg| (reg, pc));
        let mut writers: Vec<_> = (0..count).flat_map(written).collect();
        writers.sort_unstable();
        let mut run_starts = vec![0; count];
        for pc in 1..count {
            run_starts[pc] = if cfg.predecessors[pc] == [pc - 1] { run_starts[pc - 1] } else { pc };
        }
        Dependences { deciders: deciders(code, &cfg), cfg, writers, run_starts }
    }

    pub fn writers(&self, reg: Reg, steps: Range<usize>) -> &[(Reg, usize)] {
        let from = |pc: usize| self.writers.partition_point(|&writer| writer < (reg, pc));
        &self.writers[from(steps.start)..from(steps.end)]
    }
}

/// Control dependence, in the graph in which a lane finishes its trip and leaves from the `Repeat`.
/// In the true graph, the only exit of a loop would depend on none of the tests that lead to it.
fn deciders(code: &Code, cfg: &Cfg) -> Groups<usize> {
    let (mut edges, mut decided) = (Vec::new(), Vec::new());
    let repeat_of = |id: usize| code.body(id).end - 1;
    for &pc in cfg.order.iter().filter(|&&pc| !matches!(code.steps[pc], Step::Repeat(_))) {
        for &next in &cfg.successors[pc] {
            let is_branch = matches!(code.steps[pc], Step::Branch(..));
            let to = match code.steps[next] {
                Step::Jump(to) if is_branch => to as usize,
                _ => next,
            };
            let mut from = pc;
            for id in code.loops_around(pc).take_while(|&id| !code.body(id).contains(&to)) {
                decided.push((repeat_of(id), pc));
                from = repeat_of(id);
            }
            edges.push((from, to));
        }
    }
    let edges = Groups::of_pairs(cfg.nodes(), &edges);
    let trips = Cfg::new(cfg.nodes(), 0, |pc| edges[pc].iter().copied());
    let after = trips.post_dominators();
    for &pc in trips.order.iter().filter(|&&pc| edges[pc].len() > 1) {
        let join = after.immediate(pc);
        for &side in &edges[pc] {
            let steps = after.chain(side).take_while(|&step| Some(step) != join);
            decided.extend(steps.map(|step| (step, pc)));
        }
    }
    Groups::of_pairs(cfg.nodes(), &decided)
}

/// The steps of a range that can affect some of them.
pub struct Slice<'a> {
    code: &'a Code,
    range: Range<usize>,
    is_member: Vec<bool>,
    pub members: Vec<usize>,
    /// The registers, written in the range, whose values at its start matter.
    pub carried: Vec<Reg>,
    traced: HashSet<(Reg, usize)>,
    /// How many of the members have had their own dependences added.
    done: usize,
}

impl<'a> Slice<'a> {
    pub fn new(code: &'a Code, range: Range<usize>) -> Self {
        let (members, carried, traced) = Default::default();
        let is_member = vec![false; range.len()];
        Slice { code, range, is_member, members, carried, traced, done: 0 }
    }

    /// What can end a loop.
    pub fn of_exits(code: &'a Code, id: usize) -> Self {
        let mut slice = Slice::new(code, code.body(id));
        slice.extend([code.body(id).end - 1]);
        slice
    }

    pub fn contains(&self, pc: usize) -> bool {
        self.range.contains(&pc) && self.is_member[pc - self.range.start]
    }

    /// Adds those of the steps that are in the range, and all that can affect them.
    pub fn extend(&mut self, steps: impl IntoIterator<Item = usize>) {
        let code = self.code;
        steps.into_iter().for_each(|pc| self.add(pc));
        while let Some(&pc) = self.members.get(self.done) {
            self.done += 1;
            code.flow.registers_read(pc).for_each(|reg| self.trace(reg, pc, pc));
            code.dependences().deciders[pc].iter().for_each(|&branch| self.add(branch));
            code.loops_around(pc).take(1).for_each(|id| self.add(code.body(id).end - 1));
        }
    }

    /// Adds what can affect a register as it is after a step of the range.
    pub fn extend_to_value(&mut self, reg: Reg, after: usize) {
        self.trace(reg, after, after + 1);
        self.extend([]);
    }

    fn add(&mut self, pc: usize) {
        if self.range.contains(&pc) && !self.contains(pc) {
            self.is_member[pc - self.range.start] = true;
            self.members.push(pc);
        }
    }

    /// Adds the writes of a register that reach `end`, in the run that holds the step `at`.
    fn trace(&mut self, reg: Reg, at: usize, end: usize) {
        let (code, dependences) = (self.code, self.code.dependences());
        if dependences.writers(reg, self.range.clone()).is_empty() {
            return;
        }
        let mut pending: smallvec::SmallVec<[_; 4]> = smallvec::smallvec![(at, end)];
        while let Some((at, end)) = pending.pop() {
            let start = dependences.run_starts[at];
            let is_killed =
                dependences.writers(reg, start..end).iter().rev().any(|&(_, writer)| {
                    self.add(writer);
                    code.steps[writer].guard().is_none()
                });
            if !is_killed && self.traced.insert((reg, start)) {
                self.carried.extend((start == self.range.start).then_some(reg));
                let before = dependences.cfg.predecessors[start].iter();
                pending.extend(before.filter(|pc| self.range.contains(pc)).map(|&pc| (pc, pc + 1)));
            }
        }
    }
}
