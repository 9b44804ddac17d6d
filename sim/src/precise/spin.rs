//! Loops that wait on memory (F4).
//!
//! An iteration is idle if memory and the loop's `spin_state` registers end as they
//! began. The next would do just the same until one of the values that it read changes, so its lanes
//! park until then. A loop that takes whole warps through barriers parks when all of them are idle.
//! Other loops yield now and then.

use std::ops::Range;
use std::rc::Rc;

use super::memory::Memory;
use super::position::At;
use super::region::Region;
use super::threads::{LaneGroup, State, Threads, Warp};
use super::watch::{Spin, Watch};
use super::{Context, Halt, What};
use crate::bits::{Digest, ones};
use crate::code::{LoopId, Pc};
use crate::detect::Record;

/// An iteration that reads more than this is taken to be work.
const MOST_WATCHES: usize = 512;
/// A loop that makes strong reads lets others run after this many turns; any other, after more.
const TURNS_WHILE_POLLING: u32 = 4;
const TURNS_WHILE_WORKING: u32 = 1 << 14;

impl Warp {
    fn spins_of(&mut self, lanes: u64) -> impl Iterator<Item = &mut Spin> {
        self.spins.iter_mut().filter(move |spin| spin.lanes & lanes != 0)
    }

    /// These lanes have changed something that they or others can see.
    #[inline]
    pub fn made_progress(&mut self, lanes: u64) {
        self.spins_of(lanes).for_each(|spin| spin.has_progressed = true);
    }

    pub fn read_stale(&mut self, lanes: u64) {
        self.spins_of(lanes).for_each(|spin| spin.read_stale = true);
    }

    pub fn must_read_newest(&self, lanes: u64, pc: Pc) -> bool {
        self.spins
            .iter()
            .any(|spin| spin.reads_newest && spin.lanes & lanes != 0 && spin.steps.contains(&pc))
    }
}

pub(super) fn watch_of(memory: &Memory, region: Region, bytes: Range<usize>, pc: Pc) -> Watch {
    Watch {
        region,
        contents: Digest::default().bytes(&memory.bytes(region)[bytes.clone()]),
        bytes,
        pc,
    }
}

fn holds(memory: &Memory, watch: &Watch) -> bool {
    *watch == watch_of(memory, watch.region, watch.bytes.clone(), watch.pc)
}

/// Tells the loops around an access of it. A write that changes nothing is watched like a read,
/// since it would change something once another thread has.
pub(super) fn watch_access(
    cx: &mut Context,
    at: At,
    region: Region,
    bytes: Range<usize>,
    record: &Record,
    is_strong: bool,
) {
    let watch = watch_of(&cx.memory, region, bytes, record.pc);
    for spin in cx
        .threads
        .warp_mut(at)
        .spins_of(record.lanes)
        .filter(|spin| spin.steps.contains(&record.pc))
    {
        spin.polls |= is_strong;
        spin.has_progressed |= record.current != 0 || spin.watches.len() == MOST_WATCHES;
        if !spin.has_progressed && spin.watches.last() != Some(&watch) {
            spin.watches.push(watch.clone());
        }
    }
}

/// Begins an iteration, and returns the one that these lanes have just ended.
fn next_iteration(
    threads: &mut Threads,
    at: At,
    group: &LaneGroup,
    id: LoopId,
) -> (Option<Spin>, Digest) {
    let looping = &threads.plan(at).code.loops[id as usize];
    let warp = threads.warp_mut(at);
    let words = looping.spin_state.iter().flatten().flat_map(|&reg| {
        let plane = warp.registers.plane(reg);
        ones(group.lanes).map(move |lane| u64::from(plane[lane]) << 8 | lane as u64)
    });
    let registers = words.fold(Digest::default(), Digest::word);
    let ended =
        warp.spins.iter().position(|spin| spin.id == id && group.lanes & !spin.lanes == 0).map(
            |index| {
                let spin = &mut warp.spins[index];
                let watches = if spin.lanes == group.lanes {
                    std::mem::take(&mut spin.watches)
                } else {
                    spin.watches.clone()
                };
                Spin { steps: 0..0, watches, idle: None, ..*spin }
            },
        );
    warp.spins.retain_mut(|spin| {
        let is_outer = spin.id != id && spin.steps.contains(&looping.steps.start);
        spin.lanes &= if is_outer { u64::MAX } else { !group.lanes };
        spin.lanes != 0
    });
    warp.spins.push(Spin {
        id,
        steps: looping.steps.clone(),
        lanes: group.lanes,
        registers,
        watches: Vec::new(),
        has_progressed: false,
        polls: false,
        read_stale: false,
        barrier: None,
        idle: None,
        reads_newest: false,
    });
    (ended, registers)
}

pub(super) fn enter_loop(threads: &mut Threads, at: At, group: &LaneGroup, id: LoopId) {
    next_iteration(threads, at, group, id);
}

/// Takes a lane group back to its loop's header, where it may have parked or yielded.
pub(super) fn repeat_loop(cx: &mut Context, at: At, group: &mut LaneGroup, id: LoopId) {
    let loops = &cx.threads.plan(at).code.loops;
    let looping = &loops[id as usize];
    let turns =
        group.turns.iter().find(|turn| turn.0 == id).map_or(0, |turn| turn.1).wrapping_add(1);
    group
        .turns
        .retain(|&mut (outer, _)| outer != id && loops[outer as usize].steps.contains(&group.pc));
    group.turns.push((id, turns));
    group.pc = looping.steps.start;
    group.has_yielded |= turns % TURNS_WHILE_WORKING == 0;
    if looping.spin_state.is_none() {
        return;
    }
    let (Some(ended), registers) = next_iteration(&mut cx.threads, at, group, id) else { return };
    let is_idle = !ended.has_progressed && ended.registers == registers;
    group.has_yielded |= ended.polls && !is_idle && turns % TURNS_WHILE_POLLING == 0;
    let leaves_parked = cx.steering.leaves_parked();
    let next = cx.threads.warp_mut(at).spins.last_mut().expect("an iteration has just begun");
    next.reads_newest = is_idle || group.has_yielded;
    match ended.barrier {
        None if is_idle && ended.read_stale && leaves_parked => {
            cx.steering.halt = Some(Halt::Redundant)
        }
        _ if !is_idle || ended.read_stale => {}
        Some(is_cluster) => {
            next.idle = Some((is_cluster, ended.watches));
            group.has_yielded = true;
        }
        None => group.state = State::Parked(ended.watches.into()),
    }
}

pub(super) fn park(cx: &mut Context, at: At, group: LaneGroup) {
    let warp = cx.threads.warp_mut(at);
    warp.put(group);
    let index = warp.groups.len() - 1;
    cx.steering.trace(&cx.threads, at, index, What::Parks);
    cx.threads.queues.parked.push(at);
    cx.threads.queues.changed_warps.push(at);
    cx.memory.has_changed = true;
}

/// These warps are about to leave a barrier that holds all of a CTA or a cluster. If each would
/// only repeat an idle iteration, returns all that they watch.
pub(super) fn idle_together(
    cx: &mut Context,
    warps: &[At],
    is_cluster: bool,
) -> Option<Rc<[Watch]>> {
    let mut all = Some(Vec::new());
    for &at in warps {
        let warp = cx.threads.warp_mut(at);
        let (pc, live) = (warp.groups[0].pc, warp.live);
        let mut is_idle = false;
        for spin in warp.spins.iter_mut().filter(|spin| spin.steps.contains(&pc)) {
            spin.barrier = spin.barrier.max(Some(is_cluster));
            let Some(((widest, before), all)) = spin.idle.as_ref().zip(all.as_mut()) else {
                continue;
            };
            if live & !spin.lanes == 0
                && !spin.has_progressed
                && !spin.read_stale
                && *widest <= is_cluster
            {
                all.extend(before.iter().chain(&spin.watches).cloned());
                is_idle = true;
            }
        }
        all = all.filter(|_| is_idle);
    }
    all.filter(|all| all.iter().all(|watch| holds(&cx.memory, watch))).map(Rc::from)
}

pub(super) fn park_warp(cx: &mut Context, at: At, watches: &Rc<[Watch]>) {
    for group in std::mem::take(&mut cx.threads.warp_mut(at).groups) {
        park(cx, at, LaneGroup { state: State::Parked(watches.clone()), ..group });
    }
}

/// Whether another cluster could be what some parked lanes wait for.
pub(super) fn waits_on_global_memory(threads: &Threads) -> bool {
    let is_global = |watch: &Watch| matches!(watch.region, Region::Buffer(_));
    let mut groups = threads.queues.parked.iter().flat_map(|&at| &threads.warp(at).groups);
    groups.any(
        |group| matches!(&group.state, State::Parked(watches) if watches.iter().any(is_global)),
    )
}

/// Returns whether anyone woke.
pub(super) fn wake_parked(cx: &mut Context) -> bool {
    if !std::mem::take(&mut cx.memory.has_changed) {
        return false;
    }
    let mut parked = std::mem::take(&mut cx.threads.queues.parked);
    let mut has_woken = false;
    parked.retain(|&at| {
        let is_stirred = |group: &&LaneGroup| matches!(&group.state, State::Parked(watches) if !watches.iter().all(|watch| holds(&cx.memory, watch)));
        let changed_warps = cx.threads.warp(at).groups.iter().filter(is_stirred).fold(0, |lanes, group| lanes | group.lanes);
        if changed_warps != 0 {
            cx.threads.wake(at, 0, |group| group.lanes & changed_warps != 0);
            has_woken = true;
        }
        cx.threads.warp(at).groups.iter().any(|group| matches!(group.state, State::Parked(_)))
    });
    parked.dedup();
    cx.threads.queues.parked = parked;
    has_woken
}
