//! Atomics, strong stores and polls, each applied to memory at once (P13 to P20).
//!
//! Two strong accesses do not race if they have the same bytes and each has the other in scope. Any
//! other strong load is judged as a plain one is, since its value matters (P30).

use std::ops::Range;

use fearless_simd::dispatch;
use warpsift_ir::{Access, Atomic, AtomicOp, NoteClass, Operand, Order, Reg, Scope};

use super::block::Block;
use super::epochs::{Kind, bits_of};
use super::flags::{Flags, Meeting};
use super::global::Buffers;
use super::lanes::Lanes;
use super::prefetch::prefetch;
use super::records::Role;
use super::reductions::Class;
use super::regions::Reach;
use super::run::{BLOCK_LINES, LINE_BYTES, Run};
use super::strong_op::Strong;
use super::transfer::Transfer;
use super::words::Update;
use super::{Cluster, Doubt, Proved, RerunSetting, doubt_unless};
use crate::code::plane;
use crate::coverage::Reason;
use crate::incident::{Actor, Traits};
use crate::order::{Agent, Channel, Reading, Via};

impl Cluster<'_> {
    pub fn strong<'o>(
        &self,
        access: &'o Access,
        atomic: Option<&'o Atomic>,
        (inputs, outputs): (&'o [Operand], &'o [Reg]),
    ) -> Strong<'o> {
        let (size, site) = (access.bytes(), &self.plan.code.sites[self.pc as usize]);
        let is_vector = access.elements > 1 && size <= 16 && size.is_power_of_two();
        let is_whole = is_vector
            && usize::from(access.align) >= size
            && atomic.is_none()
            && self.setup.accepts(NoteClass::WholeVector);
        let is_blind = outputs.is_empty() || !site.result_is_read;
        let reduction =
            atomic.and_then(Class::of).filter(|_| is_blind && access.scope >= Scope::Cta);
        let assumed = access.assumed_strong.filter(|_| access.order == Order::Weak);
        Strong {
            access,
            atomic,
            inputs,
            outputs,
            class: reduction.or(inputs.is_empty().then_some(Class::LOADS)),
            element: if is_whole { size } else { access.element_bytes.into() },
            assumed: assumed.or(is_whole.then_some(NoteClass::WholeVector)),
            is_followed: site.is_followed,
            blind_write: site.blind_write.filter(|_| self.setup.topology.uses.overwrites()),
        }
    }

    /// Packs the operands of these lanes.
    pub fn stage(&mut self, op: &Strong, lanes: &Lanes) {
        let (bytes, level, staged) =
            (op.access.bytes(), self.plan.code.level, &mut self.operands_of_atomics);
        let expected = op.atomic.map_or(&[][..], |atomic| &atomic.expected);
        staged.old.resize(staged.old.len().max(self.plan.threads.next_multiple_of(64) * bytes), 0);
        for (words, into) in [(op.inputs, &mut staged.values), (expected, &mut staged.expected)] {
            words.iter().for_each(|&word| self.cta.marks.require(plane(word), lanes));
            if !words.is_empty() {
                Transfer::pack_into(level, (lanes, bytes), words, &self.cta.registers, into);
            }
        }
    }

    /// Gives the lanes what they have read.
    pub fn deliver(&mut self, op: &Strong, lanes: &Lanes) {
        if op.outputs.is_empty() || !self.plan.code.sites[self.pc as usize].result_is_read {
            return op.outputs.iter().for_each(|&output| self.cta.marks.clear(output, lanes));
        }
        let old = std::mem::take(&mut self.operands_of_atomics.old);
        match *op.outputs {
            [output] if op.access.bytes() == 4 => {
                self.cta.registers.copy_in(
                    output,
                    &old,
                    &lanes.0[..self.plan.threads.div_ceil(64)],
                );
                self.cta.marks.clear(output, lanes);
            }
            _ => self.load_staged(&old, op.access.bytes(), op.outputs, lanes),
        }
        self.operands_of_atomics.old = old;
    }

    fn begin_strong(&mut self, op: &Strong, lanes: &Lanes) -> Proved<bool> {
        let has_size = op.element.is_power_of_two() && op.access.bytes().is_power_of_two();
        doubt_unless(has_size && op.access.scope >= Scope::Cta, Doubt::Unsupported)?;
        doubt_unless(!self.setup.summary.uses.restrict_scopes, Doubt::RestrictScope)?;
        self.stage(op, lanes);
        self.spins.has_polled |= self.setup.is_poll(self.pc);
        let releases = op.access.order.releases() && self.follows_releases(op.access.scope);
        self.cta.has_fenced |= releases;
        Ok(op.writes() && self.cta.has_fenced)
    }

    /// The lanes are at `self.places`.
    pub fn strong_in_global(
        &mut self,
        op: &Strong,
        buffer: usize,
        lanes: &Lanes,
        memory: &Buffers,
    ) -> Proved {
        let (size, publishes) = (op.access.bytes(), self.begin_strong(op, lanes)?);
        doubt_unless(self.places.are_multiples_of(size), Doubt::Unsupported)?;
        let is_recorded = memory.is_recorded(buffer);
        doubt_unless(!op.is_followed || is_recorded, RerunSetting::Recorded(buffer as u32))?;
        if publishes {
            self.will_publish()?;
        }
        let is_bare =
            !publishes && op.assumed.is_none() && op.access.scope >= self.setup.topology.widest();
        let words = match is_bare && op.is_of_words() && !op.stores_blindly() {
            true => memory.will_update(buffer, size, self.setup)?,
            false => memory.will_write(buffer).map(|()| None)?,
        };
        let seen = match words {
            Some(mut words) => {
                let contends = words.prepare(&self.places, op.class);
                let update = Update {
                    memory: &mut words.buffer.bytes,
                    places: &self.places,
                    staged: &mut self.operands_of_atomics,
                    level: self.plan.code.level,
                    is_shared: false,
                    is_reversed: self.setup.request.interleaves,
                };
                Seen { contends, has_changed: update.run(op), ..Seen::default() }
            }
            None => self.strong_in_blocks(op, buffer, publishes, memory)?,
        };
        if seen.contends {
            doubt_unless(
                self.setup.rerun_settings.contends_in_global,
                RerunSetting::ContendsInGlobal,
            )?;
            self.depend(Reason::StrongAccesses);
        }
        self.turn.has_written |= seen.has_changed;
        self.changes += u64::from(seen.has_changed);
        self.deliver(op, lanes);
        Ok(())
    }

    fn strong_in_blocks(
        &mut self,
        op: &Strong,
        buffer: usize,
        publishes: bool,
        memory: &Buffers,
    ) -> Proved<Seen> {
        let (size, start) = (op.access.bytes(), memory.extent(buffer).start);
        let (mut runs, is_recorded) =
            (std::mem::take(&mut self.operands_of_atomics.runs), memory.is_recorded(buffer));
        runs.clear();
        let Ok(()) = self.places.for_each_run(size, |first, count, offset| {
            prefetch(start + offset);
            runs.push(Run::of_lanes(buffer, first, count, offset, size));
            Ok::<_, std::convert::Infallible>(())
        });
        if self.setup.request.interleaves {
            runs.reverse();
        }
        let (mut cursor, mut seen) =
            (memory.cursor(), Seen { since: self.clocks.tick() + 1, ..Seen::default() });
        dispatch!(self.plan.code.level, _ => {
            for run in &runs {
                for (line, piece) in run.pieces() {
                    let block = cursor.block(buffer as u32, line as u32);
                    self.strong_piece(block, &Piece { op, run, line, piece, publishes }, is_recorded, &mut seen)?;
                }
            }
            Proved::Ok(())
        })?;
        self.operands_of_atomics.runs = runs;
        Ok(seen)
    }

    #[inline(always)]
    fn strong_piece(
        &mut self,
        block: &mut Block,
        step: &Piece,
        is_recorded: bool,
        seen: &mut Seen,
    ) -> Proved {
        let Piece { op, run, line, ref piece, publishes } = *step;
        let (index, bits) = (line % BLOCK_LINES, bits_of(piece.clone()));
        doubt_unless(
            block.plain_bytes(index) & bits == 0,
            RerunSetting::Recorded(run.buffer as u32),
        )?;
        let part = run.part(line, piece);
        let staged = run.first_lane * run.lane_bytes + part.start
            ..run.first_lane * run.lane_bytes + part.end;
        if is_recorded {
            let own = op.role(self.plan.target.memory.observing_orders_location);
            let records = block.records(index);
            for role in op.is_followed.then_some(Role::Followed).into_iter().chain([own]) {
                let record = self.record_of(run, (line, piece), role);
                self.judge_record(records, (run.buffer, line), record);
            }
        }
        let overwrites = &mut block.meetings.flags.overwrites;
        if op.blind_write.is_some() || (!overwrites.is_empty() && overwrites.contains_key(&line)) {
            let setting = (!is_recorded).then_some(RerunSetting::Recorded(run.buffer as u32));
            let record = self.record_of(run, (line, piece), op.role(true));
            self.order_blind_writes(
                overwrites.entry(line).or_default(),
                op,
                (record, staged.clone()),
                (Channel::Global, setting),
            )?;
        }
        let meeting = block.meetings.flags.touch(index, (bits, op.element), op.class);
        seen.contends |= meeting == Meeting::Contends;
        let is_store = op.atomic.is_none() && op.writes();
        if meeting == Meeting::MixesSizes {
            self.doubt_unknown_party();
        } else if !is_store && block.unwritten(index) & bits != 0 {
            self.doubt(Doubt::Uninitialised);
        }
        let bytes = &mut block.line_mut(index, if op.writes() { bits } else { 0 })[piece.clone()];
        seen.has_changed |= op.apply(bytes, &mut self.operands_of_atomics, staged.clone(), false);
        let has_failed = |at| !op.effects(&self.operands_of_atomics, at..at + run.lane_bytes).0;
        if is_recorded && op.writes() && staged.clone().step_by(run.lane_bytes).any(has_failed) {
            // A swap that fails only reads, so no later atomic sees it (P16).
            let record = self.record_of(run, (line, piece), Role::Poll);
            self.judge_record(block.records(index), (run.buffer, line), record);
        }
        let flags = &mut block.meetings.flags;
        let is_first_meeting =
            meeting != Meeting::None && !std::mem::replace(&mut seen.has_met, true);
        let is_known = |(write, _): (Actor, _)| {
            write.epoch.time >= seen.since && write.cta == self.cta_number()
        };
        if is_first_meeting || (op.writes() && !flags.last_writes[0].is_some_and(is_known)) {
            self.note_assumptions(
                flags,
                op,
                staged.start / run.lane_bytes,
                meeting != Meeting::None,
                Channel::Global,
            );
        }
        if publishes || !flags.elements.is_empty() || op.access.scope < self.setup.topology.widest()
        {
            for (lane, byte) in staged
                .step_by(run.lane_bytes)
                .map(|at| at / run.lane_bytes)
                .zip(piece.clone().step_by(run.lane_bytes))
            {
                let (offset, place) = (line * LINE_BYTES + byte, (run.buffer as u64) << 32);
                self.pass_messages(
                    flags,
                    step.op,
                    lane,
                    (place, offset),
                    (publishes, meeting != Meeting::None),
                    Via::GlobalFlag,
                );
            }
        }
        Ok(())
    }

    /// In a launch whose threads contend in shared memory.
    pub fn strong_in_shared(
        &mut self,
        op: &Strong,
        (rank, reach): (usize, Reach),
        lanes: &Lanes,
    ) -> Proved {
        doubt_unless(
            !op.stores_blindly() || self.setup.rerun_settings.overwrites_shared,
            RerunSetting::OverwritesShared,
        )?;
        let publishes = self.begin_strong(op, lanes)?;
        let (size, id) = (op.access.bytes(), self.pattern_in(rank, reach, lanes)?);
        doubt_unless(reach.align >= op.element, Doubt::Unsupported)?;
        if op.access.scope < Scope::Cluster && self.plan.addresses_hold_rank {
            self.shareds[rank].has_narrow_flags = true;
        }
        self.shareds[rank].has_remote_flags |= rank != self.cta.rank;
        if self.shareds[rank].has_narrow_flags && self.shareds[rank].has_remote_flags {
            self.doubt(Doubt::Race);
        }
        self.record(rank, id, Kind::strong(op.element), false, lanes);
        if !self.shareds[rank].is_defined(id) {
            self.judge(if op.atomic.is_none() && op.writes() {
                Ok(())
            } else {
                Err(Doubt::Uninitialised)
            });
            self.shareds[rank].define(id);
        }
        self.judge(if op.is_followed { Err(Doubt::Race) } else { Ok(()) });
        self.depend(Reason::StrongAccesses);
        let (mut flags, is_reversed) =
            (std::mem::take(&mut self.shareds[rank].flags), self.setup.request.interleaves);
        self.note_assumptions(&mut flags, op, lanes.lowest().unwrap_or(0), true, Channel::Shared);
        if self.setup.rerun_settings.overwrites_shared {
            self.order_blind_writes_in_shared(&mut flags, op, (rank, id), lanes)?;
        }
        let (shared, mut left) = (&mut self.shareds[rank], *lanes);
        let places = &shared.patterns.get(id).places;
        if op.is_of_words() && !publishes && flags.elements.is_empty() {
            let (memory, staged, level) =
                (&mut shared.bytes[..], &mut self.operands_of_atomics, self.plan.code.level);
            self.changes += u64::from(
                Update { memory, places, staged, level, is_shared: true, is_reversed }.run(op),
            );
            left = Lanes::NONE;
        }
        let mut order = Vec::from_iter(left.iter().map(|lane| (lane, places.offset(lane))));
        if is_reversed {
            order.reverse();
        }
        for (lane, offset) in order {
            let (bytes, staged) = (
                &mut self.shareds[rank].bytes[offset..offset + size],
                lane * size..(lane + 1) * size,
            );
            self.changes += u64::from(op.apply(bytes, &mut self.operands_of_atomics, staged, true));
            if publishes || !flags.elements.is_empty() {
                self.pass_messages(
                    &mut flags,
                    op,
                    lane,
                    (1 << 63 | (rank as u64) << 32, offset),
                    (publishes, false),
                    Via::SharedFlag,
                );
            }
        }
        self.shareds[rank].flags = flags;
        self.deliver(op, lanes);
        Ok(())
    }

    /// An access that is strong only by an idiom gets a note, once it meets a write out of order.
    #[inline(never)]
    fn note_assumptions(
        &mut self,
        flags: &mut Flags,
        op: &Strong,
        lane: usize,
        meets: bool,
        channel: Channel,
    ) {
        let traits = Traits::WRITE.when(op.writes()) | Traits::ATOMIC.when(op.atomic.is_some());
        let own = Actor { traits, ..self.actor(&Lanes::only(lane)) };
        let is_own = |(write, _): &(Actor, _)| {
            (write.epoch.cta, write.epoch.agent) == (own.epoch.cta, own.epoch.agent)
        };
        let [latest, earlier] = flags.last_writes;
        let (other, kept) = if latest.as_ref().is_some_and(is_own) {
            (earlier.or(latest), earlier)
        } else {
            (latest, latest)
        };
        if let Some((write, assumed)) = other.filter(|_| meets)
            && let Some(class) = assumed.or(op.assumed)
            && !self.clocks.views().all_follow(
                self.cta.rank,
                (lane..lane + 1, own.epoch.time),
                channel,
                write.epoch,
            )
        {
            self.note(class, [Some(write), Some(own)]);
        }
        if op.writes() {
            flags.last_writes = [Some((own, op.assumed)), kept];
        }
    }

    /// Holds one lane's access to the scopes of earlier ones, and lets it release and acquire.
    #[inline(never)]
    fn pass_messages(
        &mut self,
        flags: &mut Flags,
        op: &Strong,
        lane: usize,
        (memory, offset): (u64, usize),
        (publishes, may_meet): (bool, bool),
        via: Via,
    ) {
        let (Access { scope, one_space, order, .. }, size) = (*op.access, op.access.bytes());
        let (wrote, acquires) =
            op.effects(&self.operands_of_atomics, lane * size..(lane + 1) * size);
        let (topology, rank) = (self.setup.topology, self.cta.rank);
        let who = topology.who(self.clocks.first_cta + rank as u32, Agent(0));
        let is_narrow = via == Via::GlobalFlag && scope < topology.widest();
        for offset in (offset..offset + size).step_by(op.element) {
            if !(is_narrow || (publishes && wrote) || flags.elements.contains_key(&(offset as u32)))
            {
                continue;
            }
            let (flag, place) =
                (flags.elements.entry(offset as u32).or_default(), memory | offset as u64);
            if !flag.admits(who, scope, is_narrow, may_meet) {
                self.doubt_unknown_party();
            }
            let seen = flag.message.clone();
            let is_brief =
                via == Via::GlobalFlag && !self.setup.rerun_settings.follows_all_releases;
            let ends_chain =
                op.atomic.is_none_or(|atomic| is_brief && atomic.op == AtomicOp::Exchange);
            if wrote && ends_chain {
                flag.message = Default::default();
            }
            if wrote && publishes {
                self.judge_logged_accesses();
                let own = (order.releases() && self.follows_releases(scope))
                    .then_some((scope, one_space));
                let mut released = Default::default();
                self.clocks.thread(rank, lane).publish(own, Some(place), via, &mut released);
                match is_brief {
                    true => flag.message.join_of_cta(&released, who.cta),
                    false => flag.message.join(&released),
                }
                flag.message
                    .forget_finished(|cta| topology.who(cta, Agent(0)).cluster == who.cluster);
            }
            if !op.outputs.is_empty() && !seen.is_empty() {
                self.judge_logged_accesses();
                let acquire = acquires.then_some((scope, one_space));
                let can_be_passed = self.plan.code.sites[self.pc as usize].can_be_passed;
                self.clocks.read_later(
                    (rank, lane),
                    Reading { place, acquire, can_be_passed },
                    seen,
                );
            }
        }
    }
}

/// Some adjacent lanes of an instruction, in one line.
struct Piece<'a> {
    op: &'a Strong<'a>,
    run: &'a Run,
    line: usize,
    piece: Range<usize>,
    publishes: bool,
}

/// What the lanes of an instruction have met so far.
#[derive(Default)]
struct Seen {
    contends: bool,
    has_changed: bool,
    has_met: bool,
    /// The time at which it began.
    since: u32,
}
