//! What waits on the hardware's counters order (G11 to G13, G16).
//!
//! A wait is no fence: the compiler may move accesses across it. It counts only for accesses that
//! a *pin*, a fence or a `memory` clobber, holds before it, and only once another pin holds later
//! accesses after the barrier. So a wait on the LDS counter becomes an assumed release, placed after
//! the last access that it is sure to complete, and each pin becomes an assumed acquire.
//!
//! A load that writes LDS directly is a copy in a group of its own on the wave's queue, and the
//! vector counter counts groups. Pins and waits are paired within one block only.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use indexmap::IndexMap;
use warpsift_ir::*;

use super::arrivals::Arrivals;
use super::chip::Generation;
use super::counting::{Counter, Counting, Event, Insertion, Mark, machine_instructions};

const UNPINNED: &str = "this wait does not order the accesses around it: the compiler may move them \
    across it, unless a fence or a `memory` clobber stands right before it and another after the barrier";

#[derive(Default)]
pub struct Counters {
    marks: IndexMap<(FunctionId, BlockId), Vec<Mark>>,
    /// Whether the direct loads are the kind that `asyncmark` groups, if there are any.
    direct_loads_are_marked: Option<bool>,
    /// Those of the direct loads that the backend adds waits for.
    direct_load_scopes: Vec<Option<Arc<AliasScopes>>>,
    /// Where blocks of assembly start. The backend does not look into them.
    assembly: HashSet<usize>,
}

impl Counters {
    pub fn mark(&mut self, function: FunctionId, block: BlockId, mark: Mark) {
        self.marks.entry((function, block)).or_default().push(mark);
    }

    /// False if the module already has a load of the other kind.
    pub fn add_direct_load(&mut self, is_marked: bool) -> bool {
        *self.direct_loads_are_marked.get_or_insert(is_marked) == is_marked
    }

    pub fn tell_backend(&mut self, scopes_of_direct_load: Option<Arc<AliasScopes>>) {
        if !self.direct_load_scopes.contains(&scopes_of_direct_load) {
            self.direct_load_scopes.push(scopes_of_direct_load);
        }
    }

    pub fn hide_from_backend(&mut self, assembly: Origin) {
        self.assembly.insert(assembly.span().start);
    }

    /// Of the functions in which anything has to be counted.
    fn countings(
        &self,
        program: &Program,
        generation: Generation,
    ) -> HashMap<FunctionId, Counting> {
        let counting = |(id, function): (FunctionId, &Function)| {
            let blocks = (0..function.blocks.len() as u32).map(|block| (id, BlockId(block)));
            let marks = blocks.filter_map(|block| self.marks.get(&block)).flatten();
            let is_needed = self.direct_loads_are_marked == Some(false)
                || marks
                    .clone()
                    .any(|it| matches!(it.event, Event::Arrives(..) | Event::Stores(_)));
            is_needed.then(|| (id, Counting::new(function, generation, marks)))
        };
        (0..).map(FunctionId).zip(&program.functions).filter_map(counting).collect()
    }

    /// The checks of G17, by block.
    fn follow_arrivals(
        &self,
        program: &mut Program,
        countings: &HashMap<FunctionId, Counting>,
    ) -> IndexMap<(FunctionId, BlockId), Vec<Insertion>> {
        let mut all = IndexMap::<_, Vec<_>>::new();
        for (id, function) in (0..).map(FunctionId).zip(&mut program.functions) {
            let Some(counting) = countings.get(&id) else { continue };
            let blocks = (0..function.blocks.len() as u32).map(|block| (id, BlockId(block)));
            let marks = |block: &_| self.marks.get(block).map_or(&[][..], Vec::as_slice);
            for counter in [Counter::Lds, Counter::Vector] {
                let loads = blocks.clone().flat_map(|block| marks(&block));
                let Some(arrivals) = Arrivals::new(function, counter, counting, loads) else {
                    continue;
                };
                let start = arrivals.start().map(|op| (0, op, function.origin));
                all.entry((id, BlockId(0))).or_default().extend(start);
                for (key, block) in blocks.clone().zip(&function.blocks) {
                    arrivals.follow(
                        block,
                        marks(&key),
                        &self.assembly,
                        all.entry(key).or_default(),
                    );
                }
            }
        }
        all
    }

    pub fn apply(&self, program: &mut Program, target: &Target, generation: Generation) {
        let spaces = Spaces { shared: true, global: target.memory.pinned_wait_orders_global };
        let fence = |order, scope, covers| {
            let assumed = Some(NoteClass::PinnedWait);
            Op::Fence(Fence { spaces, assumed, covers, ..Fence::new(order, scope) })
        };
        let assumed = |order| fence(order, Scope::Cta, Covers::Everything);
        let has_direct_loads = self.direct_loads_are_marked.is_some();
        let has_waits = self.marks.values().flatten().any(|mark| match mark.event {
            Event::Wait(counter, _) => counter == Counter::Lds || has_direct_loads,
            _ => false,
        });
        let counts_copies = Counter::of_direct_loads(generation);
        let countings = self.countings(program, generation);
        let mut all_insertions = self.follow_arrivals(program, &countings);
        for (&key @ (function, block), marks) in &self.marks {
            let block = &program.functions[function.0 as usize].blocks[block.0 as usize];
            let (insertions, mut releases) = (all_insertions.entry(key).or_default(), Vec::new());
            for (index, &Mark { event, before, origin }) in marks.iter().enumerate() {
                match event {
                    Event::Pin if has_waits => {
                        insertions.push((before, assumed(Order::Acquire), origin))
                    }
                    Event::Wait(counter, keep) if counter == counts_copies => {
                        let mut ops = self.vector_wait(keep);
                        if !ops.is_empty() {
                            ops.push(fence(Order::Release, Scope::Cta, Covers::Copies));
                        }
                        if keep == 0
                            && spaces.global
                            && precedes_flag(&block.instructions, &marks[..=index])
                        {
                            ops.push(fence(Order::Release, Scope::Device, Covers::StrongAccesses));
                        }
                        insertions.extend(ops.into_iter().map(|op| (before, op, origin)));
                    }
                    Event::Wait(Counter::Lds, keep) => {
                        let covered = covered_by_wait(&block.instructions, &marks[..=index], keep);
                        releases.extend(covered.map(|end| (end, assumed(Order::Release), origin)));
                        if !is_tightly_pinned(&block.instructions, marks, index) {
                            program.near_misses.push(Remark { origin, text: UNPINNED.to_owned() });
                        }
                    }
                    _ => {}
                }
            }
            insertions.extend(releases);
        }
        for ((function, block), insertions) in all_insertions {
            insert(
                &mut program.functions[function.0 as usize].blocks[block.0 as usize],
                insertions,
            );
        }
        if self.direct_loads_are_marked == Some(false) {
            for (id, function) in (0..).map(FunctionId).zip(&mut program.functions) {
                for block in &mut function.blocks {
                    self.count_vector_accesses(block, counts_copies, &countings[&id]);
                }
            }
        }
    }

    fn vector_wait(&self, keep: u32) -> Vec<Op> {
        match self.direct_loads_are_marked {
            Some(false) => vec![wait_for_groups(keep)],
            // Groups are then the program's own, and only a wait for everything is sure of them.
            Some(true) if keep == 0 => vec![Op::Commit(Queue::Warp), wait_for_groups(0)],
            _ => Vec::new(),
        }
    }

    /// Adds the counts of other vector accesses, and the waits that the backend would add (G16).
    fn count_vector_accesses(&self, block: &mut Block, counter: Counter, counting: &Counting) {
        let mut insertions = Vec::new();
        let counted = block.instructions.iter().zip(machine_instructions(&block.instructions));
        for (index, (Instruction { op, origin, aliases, .. }, count)) in counted.enumerate() {
            let space = op.access().map(|access| access.address.space);
            let waits = match op {
                _ if counter == Counter::Copies || self.assembly.contains(&origin.span().start) => {
                    false
                }
                Op::Fence(fence) => {
                    // Within a workgroup the backend waits only for the loads that it knows of.
                    let knows = !self.direct_load_scopes.is_empty();
                    let narrowest = if knows { Scope::Cta } else { Scope::Device };
                    fence.order.releases() && fence.scope >= narrowest && fence.assumed.is_none()
                }
                Op::Store { .. } => false,
                _ => {
                    space == Some(Space::Shared) && self.may_meet_a_direct_load(aliases.as_deref())
                }
            };
            if waits {
                insertions.push((index, wait_for_groups(0), *origin));
            }
            let counts = counting.added_to(counter, op, count);
            insertions
                .extend(std::iter::repeat_n((index + 1, Op::Commit(Queue::Warp), *origin), counts));
        }
        insert(block, insertions);
    }

    fn may_meet_a_direct_load(&self, read: Option<&AliasScopes>) -> bool {
        let excludes = |a: &AliasScopes, b: &AliasScopes| {
            a.within.iter().any(|scope| b.apart_from.contains(scope))
        };
        let is_apart = |load: &Option<Arc<AliasScopes>>| {
            load.as_deref()
                .zip(read)
                .is_some_and(|(load, read)| excludes(load, read) || excludes(read, load))
        };
        !self.direct_load_scopes.iter().all(is_apart)
    }
}

fn wait_for_groups(keep: u32) -> Op {
    Op::WaitGroups { queue: Queue::Warp, keep, reads_only: false }
}

/// Whether other lanes can see the instruction, or it can order them.
fn is_visible(instruction: &Instruction) -> bool {
    instruction.op.effects().touches_memory()
}

fn is_barrier(instruction: &Instruction) -> bool {
    matches!(instruction.op, Op::Barrier(_))
}

/// The first instruction that the last of `marks`, a wait, does not release; `None` if it releases
/// nothing.
fn covered_by_wait(instructions: &[Instruction], marks: &[Mark], keep: u32) -> Option<usize> {
    let wait = marks.last()?.before;
    let pin = marks.iter().rfind(|mark| mark.event == Event::Pin)?.before;
    let is_second_half = |at: usize| {
        let mark = marks.iter().rfind(|mark| mark.event == Event::SecondHalf && mark.before <= at);
        mark.is_some_and(|it| instructions[it.before..at].iter().all(|it| it.op.access().is_none()))
    };
    let (mut end, mut outstanding) = (wait, 0);
    while outstanding < keep as usize {
        end = end.checked_sub(1)?;
        if instructions[end].op.access().is_some_and(|it| it.address.space == Space::Shared)
            && !is_second_half(end)
        {
            outstanding += machine_instructions(&instructions[end..=end]).sum::<usize>();
        }
    }
    // A release must not reach a barrier that comes before the wait, so it stands after the last.
    // It then covers what lies between, which must therefore be pinned and complete.
    let end = end.min(pin);
    let stop = (end..instructions.len())
        .find(|&at| is_visible(&instructions[at]) || at >= wait && is_barrier(&instructions[at]));
    let stop = stop.unwrap_or(instructions.len());
    (!instructions[stop.min(wait)..wait].iter().any(is_barrier)).then_some(stop)
}

/// Whether the last of `marks`, a wait, is pinned behind the accesses before it, and the next access
/// may be the write of a flag.
fn precedes_flag(instructions: &[Instruction], marks: &[Mark]) -> bool {
    let (Some(wait), Some(pin)) = (marks.last(), marks.iter().rfind(|it| it.event == Event::Pin))
    else {
        return false;
    };
    let next = instructions[wait.before..].iter().find(|it| is_visible(it) || is_barrier(it));
    let is_flag = |next: &Instruction| {
        next.op.effects().writes.global
            && next.op.access().is_some_and(|it| it.order != Order::Weak)
    };
    !instructions[pin.before..wait.before].iter().any(is_visible) && next.is_none_or(is_flag)
}

/// Whether no access lies between the pin before a wait and the pin after its barrier.
fn is_tightly_pinned(instructions: &[Instruction], marks: &[Mark], wait: usize) -> bool {
    let at = marks[wait].before;
    let barrier =
        instructions[at..].iter().position(is_barrier).map_or(at, |distance| at + distance + 1);
    let first = marks[..wait].iter().rfind(|mark| mark.event == Event::Pin);
    let last = marks[wait..].iter().find(|mark| mark.event == Event::Pin && mark.before >= barrier);
    first.zip(last).is_some_and(|(first, last)| {
        !instructions[first.before..last.before].iter().any(is_visible)
    })
}

/// Operations that go before the same instruction keep their order, and a repeated fence is dropped.
fn insert(block: &mut Block, mut insertions: Vec<Insertion>) {
    insertions.sort_by_key(|insertion| insertion.0);
    insertions.dedup_by(|a, b| matches!(a.1, Op::Fence(_)) && (a.0, &a.1) == (b.0, &b.1));
    let added = insertions.into_iter().map(|(before, op, origin)| {
        (2 * before, Instruction { op, guard: None, origin, aliases: None })
    });
    let old = block
        .instructions
        .drain(..)
        .enumerate()
        .map(|(index, instruction)| (2 * index + 1, instruction));
    let mut merged: Vec<_> = added.chain(old).collect();
    merged.sort_by_key(|(place, _)| *place);
    block.instructions.extend(merged.into_iter().map(|(_, instruction)| instruction));
}
