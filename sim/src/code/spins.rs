//! Loops that may wait on memory, and the reads that they wait with (F4, P30).

use warpsift_ir::{Address, Arith, IntegerOp, Op, Operand, Reg, Sources, Special};

use super::flow::{is_common, is_slot};
use super::graph::{is_pure, register};
use super::slice::Slice;
use super::{Code, Pc};

impl Code {
    /// Whether the branch can end a loop around `inner`, itself or by deciding a later exit (P30).
    pub fn can_end_loop_around(&self, branch: Pc, inner: Pc) -> bool {
        let (branch, inner) = (branch as usize, inner as usize);
        let mut around = self.loops_around(inner).filter(|&id| self.body(id).contains(&branch));
        around.any(|id| Slice::of_exits(self, id).contains(branch))
    }

    /// Whether a step lies in a loop that may spin.
    pub fn is_in_spin(&self, pc: Pc) -> bool {
        let innermost = self.sites[pc as usize].innermost_loop;
        innermost.is_some_and(|id| self.loops[id as usize].spin_state.is_some())
    }

    /// Sets `Site::is_poll` and `Loop::spin_state`, and marks as followed the polls that drive work.
    /// The steps must not have their planes yet.
    pub(super) fn find_spins(&mut self, sources: &Sources) {
        if self.loops.is_empty() {
            return;
        }
        let steps = 0..self.steps.len();
        let reads: Vec<usize> = steps.filter(|&pc| self.polled_address(pc).is_some()).collect();
        for id in 0..self.loops.len() {
            let exits = Slice::of_exits(self, id);
            let mut polls = exits.members.clone();
            polls.retain(|&pc| self.polled_address(pc).is_some());
            let is_load = |pc: usize| self.op(pc).is_some_and(|op| op.access().is_some());
            let works = |&&pc: &&usize| is_load(pc) && self.drives_work(pc);
            let mut working = Vec::from_iter(polls.iter().filter(works).copied());
            working.extend(self.first_tries(id, &exits, &working, &reads, sources));
            polls.extend(self.first_tries(id, &exits, &polls, &reads, sources));
            self.loops[id].spin_state = self.spin_state(id, exits);
            polls.into_iter().for_each(|pc| self.sites[pc].is_poll = true);
            working.into_iter().for_each(|pc| self.sites[pc].is_followed = true);
        }
    }

    fn polled_address(&self, pc: usize) -> Option<Address> {
        self.op(pc)?.effects().polls
    }

    /// Copies of a loop's polls, before it, that decide whether it is entered or how it first ends.
    fn first_tries(
        &self,
        id: usize,
        exits: &Slice,
        polls: &[usize],
        reads: &[usize],
        sources: &Sources,
    ) -> Vec<usize> {
        let header = self.body(id).start;
        let frames = |pc: usize| {
            let frames = self.sites[pc].origins.iter().flat_map(|&at| sources.frames_of(at));
            frames.filter(|frame| frame.line > 0).map(|f| (f.file, f.line, f.column))
        };
        let is_copy = |read: usize, poll: usize| {
            self.polled_address(read) == self.polled_address(poll)
                || (frames(read).next().is_some() && frames(read).eq(frames(poll)))
        };
        let earlier = reads.iter().copied().take_while(|&pc| pc < header && !polls.is_empty());
        let unknown = earlier.filter(|&pc| !self.sites[pc].is_poll);
        let mut copies: Vec<_> =
            unknown.filter(|&pc| polls.iter().any(|&p| is_copy(pc, p))).collect();
        if !copies.is_empty() {
            let mut entry = Slice::new(self, 0..header);
            entry.extend(self.dependences().deciders[header].iter().copied());
            for &from in self.dependences().cfg.predecessors[header].iter().filter(|&&p| p < header)
            {
                exits.carried.iter().for_each(|&reg| entry.extend_to_value(reg, from));
            }
            copies.retain(|&pc| entry.contains(pc));
        }
        copies
    }

    fn spin_state(&self, id: usize, mut slice: Slice) -> Option<Vec<Reg>> {
        let is_check = |&pc: &usize| {
            self.sites[pc].is_assertion || matches!(self.op(pc), Some(Op::Assert { .. }))
        };
        slice.extend(self.body(id).filter(is_check));
        let ops = || slice.members.iter().filter_map(|&pc| self.op(pc));
        let may_spin = if ops().any(|op| reads_common(op) || matches!(op, Op::Load { .. })) {
            self.body(id).filter_map(|pc| self.op(pc)).any(reads_common)
                && !slice.carried.iter().any(|&reg| self.is_counter(reg, id))
        } else {
            !slice.carried.iter().any(|&reg| self.can_keep_changing(reg, id))
        };
        if !may_spin {
            return None;
        }
        slice.extend(self.body(id).filter(|&pc| self.op(pc).is_some_and(has_effect)));
        // A wait with a deadline moves on by itself.
        let is_clock = |op: &Op| matches!(op, Op::Special { which: Special::Clock(_), .. });
        let has_deadline = slice.members.iter().filter_map(|&pc| self.op(pc)).any(is_clock);
        slice.carried.retain(|&reg| !is_slot(reg));
        slice.carried.sort_unstable();
        (!has_deadline).then_some(slice.carried)
    }

    /// Whether every trip adds a constant to the register, so that no two trips are alike.
    fn is_counter(&self, reg: Reg, id: usize) -> bool {
        let (dependences, body) = (self.dependences(), self.body(id));
        let &[(_, pc)] = dependences.writers(reg, body.clone()) else { return false };
        let Some(Op::Compute { op, inputs, outputs }) = self.op(pc) else { return false };
        let Arith::Integer(IntegerOp::Add | IntegerOp::Sub, _) = op else { return false };
        let (counter, step) = inputs.split_at(outputs.len());
        counter.iter().map(|&word| register(word)).eq(outputs.iter().map(|&word| Some(word)))
            && matches!(step[0], Operand::Constant(1..))
            && outputs[0] == reg
            && self.steps[pc].guard().is_none()
            && self.loops_around(pc).next() == Some(id)
            && !dependences.deciders[pc].iter().any(|branch| body.contains(branch))
    }

    /// Whether the loop writes the register with something that the loop itself produces.
    fn can_keep_changing(&self, reg: Reg, id: usize) -> bool {
        let writers = |reg| self.dependences().writers(reg, self.body(id));
        let inputs = writers(reg).iter().flat_map(|&(_, pc)| self.flow.registers_read(pc));
        writers(reg).len() > 1 || inputs.into_iter().any(|input| !writers(input).is_empty())
    }
}

/// Whether the result can depend on what other warps do.
fn reads_common(op: &Op) -> bool {
    let effects = op.effects();
    effects.loads() || effects.polls.is_some() || (effects.exchanges && effects.orders.is_some())
}

/// Whether it matters that the operation runs, and with what, even if nothing reads its result.
fn has_effect(op: &Op) -> bool {
    match op {
        Op::Load { access, .. } => is_common(access.address.space),
        Op::Sleep | Op::Fence(_) | Op::Collective(_) => false,
        _ => !is_pure(op),
    }
}
