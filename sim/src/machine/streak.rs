//! Runs a strand through the steps that need nothing of the rest of the machine.
//!
//! Those are computations, branches that all its lanes take alike, and plain accesses that go to one
//! memory with no shadow, in bounds and with nothing marked. A streak ends before any other step,
//! and leaves that to the general path.

use fearless_simd::{Simd, dispatch};
use warpsift_arith::CHUNK_LANES;
use warpsift_ir::{Access, Guard, Op, Operand};

use super::address::{Locator, Region, Target};
use super::pieces::{self, Pieces};
use super::plain::Data;
use super::state::{At, Life, Shared, Strand, Warp};
use super::step::OPERATION_COST;
use super::watching::{Need, Screen, Watcher, Watching};
use super::{Machine, Next};
use crate::bits::lowest;
use crate::code::{Pc, Step, plane};
use crate::detect::screen::{BufferScreen, Piece};
use crate::detect::{Detector, Site, Spot, Taint};
use crate::exec::chunk::{equal_lanes, vector};
use crate::memory::Global;

struct Streak<'s, 'a, 'm> {
    locator: Locator<'s>,
    warp: &'s mut Warp,
    life: &'s mut Life,
    shared: &'s mut Shared,
    memory: &'s mut Global<'m>,
    buffers: &'s mut [Watcher<BufferScreen>],
    detector: &'s mut Detector<'a>,
    /// By step. It is empty if plain accesses are the chooser's to allow.
    next: &'s [Next],
    reached: &'s mut [u64],
    /// The steps and the bytes that a probe watches.
    probed: &'s [Site],
    focus: Option<(Region, Spot)>,
    has_changed: &'s mut bool,
    lanes_operated: &'s mut u64,
    /// The memory whose screen has refused an access.
    refused: Option<Region>,
}

impl Machine<'_, '_> {
    /// Advances a strand as far as it can, and stops at the first step from `end` on.
    pub(super) fn run_streak(&mut self, at: At, strand: &mut Strand, end: Pc) {
        let (plan, focus) = (self.plan(at), self.focus());
        let cta = &mut self.ctas[at.slot];
        let is_free = self.policy.preempts.is_none_or(|least| least > Next::PlainAccess);
        let mut streak = Streak {
            locator: Locator { plan, slot: at.slot, rank: cta.rank, last: &mut self.last_buffer },
            warp: &mut cta.warps[at.warp],
            life: &mut cta.life,
            shared: &mut self.shareds[at.slot],
            memory: self.memory,
            buffers: self.buffers,
            detector: &mut self.detector,
            next: if is_free { &self.facts.next[cta.launch] } else { &[] },
            reached: self.reached[cta.launch].as_raw_mut_slice(),
            probed: self.probe.as_deref().map_or(&[], |probe| &probe.sites),
            focus,
            has_changed: &mut self.has_changed,
            lanes_operated: &mut self.lanes_operated,
            refused: None,
        };
        self.steps += dispatch!(plan.code.level, simd => streak.run(simd, strand, end));
        if let Some(region) = streak.refused {
            self.watch_for(region, Need::Shadow);
        }
    }
}

impl Streak<'_, '_, '_> {
    /// Returns how many steps it took.
    #[inline(always)]
    fn run<S: Simd>(&mut self, simd: S, strand: &mut Strand, end: Pc) -> u64 {
        let (steps, lanes) = (&self.locator.plan.code.steps[..], strand.lanes);
        let (mut pc, mut count, mut room) = (strand.pc, 0, Pieces::default());
        while pc < end {
            pc = match &steps[pc as usize] {
                Step::Compute(computation, guard) => {
                    let Some(lanes) = self.narrow(simd, lanes, *guard) else { break };
                    self.warp.compute(computation, lanes, &mut self.detector.taints);
                    pc + 1
                }
                Step::Op(op, guard) => {
                    let (access, data) = match op {
                        Op::Load { access, outputs } => (access, Data::Into(outputs)),
                        Op::Store { access, inputs } => (access, Data::From(inputs)),
                        _ => break,
                    };
                    match self.narrow(simd, lanes, *guard) {
                        Some(lanes)
                            if lanes == 0
                                || self.access(simd, pc, lanes, (access, data), &mut room) =>
                        {
                            pc + 1
                        }
                        _ => break,
                    }
                }
                &Step::Jump(target) => target,
                &Step::Branch(guard, target) => match self.narrow(simd, lanes, Some(guard)) {
                    Some(0) => pc + 1,
                    Some(taken) if taken == lanes => target,
                    _ => break,
                },
                Step::Enter(_) | Step::Repeat(_) | Step::Exit => break,
            };
            count += 1;
        }
        strand.pc = pc;
        count
    }

    /// The lanes for which a guard holds, unless it is marked.
    #[inline(always)]
    fn narrow<S: Simd>(&self, simd: S, lanes: u64, guard: Option<Guard>) -> Option<u64> {
        let Some(Guard { predicate, negated }) = guard else { return Some(lanes) };
        let mut zeros = 0;
        for (index, chunk) in self.warp.registers.chunks(predicate).iter().enumerate() {
            zeros |= u64::from(equal_lanes(vector(simd, chunk), 0)) << (CHUNK_LANES * index);
        }
        (!self.is_marked(predicate.into(), lanes))
            .then_some(lanes & if negated { zeros } else { !zeros })
    }

    #[inline(always)]
    fn is_marked(&self, word: Operand, lanes: u64) -> bool {
        self.warp.marks.any() && self.warp.marks.lanes(plane(word)) & lanes != 0
    }

    /// Whether a word's only marks say which `restrict` pointer it is based on.
    fn is_only_promised(&self, word: Operand, lanes: u64) -> bool {
        let mark = self.warp.mark(word, lowest(lanes));
        let is_promise = |taint: &Taint| matches!(taint, Taint::Promise(_));
        self.warp.marks.is_uniform(plane(word), lanes)
            && mark.undefined() == 0
            && self.detector.taints.members(mark.set()).iter().all(is_promise)
    }

    /// Whether something but the shadow must follow an access line by line.
    #[inline(always)]
    fn is_followed(&self, pc: Pc, lanes: u64) -> bool {
        let plan = self.locator.plan;
        self.next.get(pc as usize) != Some(&Next::PlainAccess)
            || self.warp.may_be_spinning(lanes, pc)
            || (self.detector.promises.exist() && plan.code.sites[pc as usize].aliases.is_some())
            || self.probed.contains(&Site { launch: plan.index, pc })
    }

    /// How a memory is watched, if that lets a streak make this access to it.
    #[inline(always)]
    fn watching(&self, region: Region, writes: bool) -> Option<Watching> {
        let watching = match region {
            Region::Buffer(index) => self.buffers[index as usize].watching,
            Region::Shared(slot) if slot != self.locator.slot => return None,
            Region::Shared(_) if !self.life.memory_barriers.is_empty() => return None,
            Region::Shared(_) => self.shared.watcher.watching,
        };
        Some(watching).filter(|&watching| {
            watching == Watching::Screened || (watching == Watching::Unwatched && !writes)
        })
    }

    #[cold]
    fn touches_focus(&self, region: Region, pieces: &[Piece], size: usize) -> bool {
        let Some((own, focus)) = self.focus else { return false };
        let mut touches = false;
        for piece in pieces.iter().filter(|_| own == region) {
            piece.each_range(size, |_, offset, size| {
                touches |= focus.overlaps(Spot { offset, size, ..focus })
            });
        }
        touches
    }

    /// Returns whether it could. If not, nothing has happened, unless a screen has refused it.
    #[inline(always)]
    fn access<S: Simd>(
        &mut self,
        simd: S,
        pc: Pc,
        lanes: u64,
        (access, data): (&Access, Data),
        room: &mut Pieces,
    ) -> bool {
        let (size, writes, address) =
            (access.bytes(), matches!(data, Data::From(_)), &access.address);
        let is_promised = self.is_marked(address.low, lanes);
        let is_irregular =
            |word| self.is_marked(word, lanes) && !self.is_only_promised(word, lanes);
        if self.is_followed(pc, lanes)
            || !(size <= 2 || size.is_multiple_of(4))
            || (self.warp.marks.any() && (is_irregular(address.low) || is_irregular(address.high)))
            || matches!(data, Data::From(words) if words.iter().any(|&word| self.is_marked(word, lanes)))
        {
            return false;
        }
        let first = self.warp.address(lowest(lanes), address);
        let Some(Target::Memory(region, offset)) = self.locator.locate(self.memory, first, size)
        else {
            return false;
        };
        let Some(watching) = self.watching(region, writes) else { return false };
        let length = self.bytes(region).len();
        let Some(pieces) = room.find(simd, self.warp, lanes, access, (first.1, offset, length))
        else {
            return false;
        };
        if !(writes || self.holds_no_marks(region, pieces, size))
            || (self.focus.is_some() && self.touches_focus(region, pieces, size))
        {
            return false;
        }
        self.life.time += 1;
        if watching == Watching::Screened {
            let screen = match region {
                Region::Buffer(index) => Screen::Buffer(&mut self.buffers[index as usize].screen),
                Region::Shared(_) => Screen::Shared(&mut self.shared.watcher.screen),
            };
            let by = self.warp.toucher(lanes, self.locator.plan, self.life.time, size, writes);
            if !screen.admits(self.warp, by, lanes, pieces, is_promised || access.non_coherent) {
                self.refused = Some(region);
                return false;
            }
        }
        self.reached[pc as usize / 64] |= 1 << (pc % 64);
        *self.lanes_operated += u64::from(lanes.count_ones()) + OPERATION_COST;
        match (data, region) {
            (Data::Into(regs), Region::Buffer(index)) => {
                let bytes = &self.memory.buffers[index as usize].bytes;
                pieces::load(simd, self.warp, lanes, regs, bytes, pieces, size)
            }
            (Data::Into(regs), Region::Shared(_)) => {
                pieces::load(simd, self.warp, lanes, regs, &self.shared.memory.bytes, pieces, size)
            }
            (Data::From(words), _) => self.store(region, words, pieces, size),
        }
        true
    }

    #[inline(always)]
    fn bytes(&self, region: Region) -> &[u8] {
        match region {
            Region::Buffer(index) => &self.memory.buffers[index as usize].bytes,
            Region::Shared(_) => &self.shared.memory.bytes,
        }
    }

    #[inline(always)]
    fn holds_no_marks(&self, region: Region, pieces: &[Piece], size: usize) -> bool {
        match region {
            Region::Shared(_) => pieces::are_unmarked(&self.shared.memory.marks, pieces, size),
            Region::Buffer(index) => {
                let buffer = &self.memory.buffers[index as usize];
                buffer.unwritten.is_none() || pieces::are_written(buffer, pieces, size)
            }
        }
    }

    #[inline(always)]
    fn store(&mut self, region: Region, words: &[Operand], pieces: &[Piece], size: usize) {
        let bytes = match region {
            Region::Shared(_) => {
                pieces::unmark(&mut self.shared.memory.marks, pieces, size);
                &mut self.shared.memory.bytes
            }
            Region::Buffer(index) => {
                pieces::will_write(self.memory, index as usize, pieces, size);
                &mut self.memory.buffers[index as usize].bytes
            }
        };
        *self.has_changed |= pieces::store(self.warp, words, bytes, pieces, size);
    }
}
