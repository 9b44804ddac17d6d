//! Atomics, by the cheapest rule that fits each.
//!
//! One that commutes and whose result is unused is a reduction. Any other must be ordered like a
//! plain write, until the launch has been seen to contend.

use warpsift_ir::{Atomic, AtomicOp, Scope};

use super::epochs::Kind;
use super::global::Buffers;
use super::lanes::Lanes;
use super::overlay::Writing;
use super::reductions::Class;
use super::regions::Reach;
use super::run::Run;
use super::strong_op::Strong;
use super::words::Update;
use super::{Cluster, Doubt, Proved, RerunSetting, doubt_unless};
use crate::bits::little_endian;
use crate::code::plane;
use crate::memory::Region;

/// The commonest reductions, which need no unpacking.
fn is_one_word(atomic: &Atomic) -> bool {
    (atomic.access.element_bytes, atomic.access.elements) == (4, 1) && atomic.op != AtomicOp::Sub
}

impl Cluster<'_> {
    pub fn atomic(&mut self, atomic: &Atomic, lanes: &Lanes, memory: &Buffers) -> Proved {
        let op = &self.strong(&atomic.access, Some(atomic), (&atomic.value, &atomic.old));
        let (rerun_settings, is_poll) = (self.setup.rerun_settings, self.setup.is_poll(self.pc));
        let reach = Reach::of(self.pc, &atomic.access);
        self.for_each_region(reach, &atomic.old, lanes, memory, |this, region, reach, lanes| {
            match region {
                Region::Shared(rank) if rerun_settings.contends_in_shared => {
                    this.strong_in_shared(op, (rank, reach), lanes)
                }
                Region::Shared(_) if is_poll => Err(RerunSetting::ContendsInShared.into()),
                Region::Shared(rank) => this.ordered_in_shared(op, atomic, (rank, reach), lanes),
                Region::Buffer(buffer) if rerun_settings.contends_in_global => {
                    this.strong_in_global(op, buffer, lanes, memory)
                }
                Region::Buffer(_) if is_poll => Err(RerunSetting::ContendsInGlobal.into()),
                Region::Buffer(buffer) if memory.is_recorded(buffer) => {
                    this.strong_in_global(op, buffer, lanes, memory)
                }
                Region::Buffer(buffer) => this.ordered_in_global(op, atomic, buffer, lanes, memory),
                Region::Local | Region::Param => Err(Doubt::Unsupported.into()),
            }
        })
    }

    fn ordered_in_shared(
        &mut self,
        op: &Strong,
        atomic: &Atomic,
        (rank, reach): (usize, Reach),
        lanes: &Lanes,
    ) -> Proved {
        let id = self.pattern_in(rank, reach, lanes)?;
        let class = op.class.filter(|_| {
            !self.plan.addresses_hold_rank
                || atomic.access.scope >= Scope::Cluster
                || rank == self.cta.rank
        });
        self.has_shared_flags = true;
        if !self.shareds[rank].is_defined(id) {
            self.doubt(Doubt::Uninitialised);
        }
        let are_disjoint = || self.shareds[rank].patterns.get(id).lanes_are_disjoint();
        doubt_unless(class.is_some() || are_disjoint(), RerunSetting::ContendsInShared)?;
        // Reductions that leave other CTAs out of their scope do not commute with those CTAs' own.
        let is_narrow = self.plan.addresses_hold_rank && atomic.access.scope < Scope::Cluster;
        let kind = class.map_or(Kind::Write, |class| Kind::reductions(class.number(), is_narrow));
        self.record(rank, id, kind, false, lanes);
        if let Some(class) = class.filter(|_| is_one_word(atomic)) {
            let (shared, operands) = (&mut self.shareds[rank], plane(atomic.value[0]));
            self.cta.marks.require(operands, lanes);
            class.fold_words(
                &shared.patterns.get(id).places,
                self.cta.registers.chunks(operands),
                &mut shared.bytes,
            );
        } else {
            self.stage(op, lanes);
            let (shared, size) = (&mut self.shareds[rank], reach.bytes);
            let places = &shared.patterns.get(id).places;
            let mut left = *lanes;
            if op.is_of_words() {
                let (memory, staged, level) =
                    (&mut shared.bytes[..], &mut self.operands_of_atomics, self.plan.code.level);
                Update { memory, places, staged, level, is_shared: true, is_reversed: false }
                    .run(op);
                left = Lanes::NONE;
            }
            places.for_each(&left, |lane, offset| {
                let (bytes, staged) =
                    (&mut shared.bytes[offset..offset + size], lane * size..(lane + 1) * size);
                op.apply(bytes, &mut self.operands_of_atomics, staged, true);
            });
        }
        self.deliver(op, lanes);
        Ok(())
    }

    fn ordered_in_global(
        &mut self,
        op: &Strong,
        atomic: &Atomic,
        buffer: usize,
        lanes: &Lanes,
        memory: &Buffers,
    ) -> Proved {
        doubt_unless(!self.setup.summary.uses.restrict_scopes, Doubt::RestrictScope)?;
        memory.will_write(buffer)?;
        // An element of a buffer at an odd address could straddle two lines.
        let is_loggable = |class: &Class| {
            atomic.access.scope >= Scope::Device && self.places.are_multiples_of(class.bytes())
        };
        let logged = op.class.filter(is_loggable);
        if let Some(class) =
            logged.filter(|_| is_one_word(atomic) && self.cta.overlay.is_untouched())
        {
            let operands = plane(atomic.value[0]);
            self.cta.marks.require(operands, lanes);
            self.reductions.add_words(
                buffer,
                &self.places,
                class,
                self.cta.registers.chunks(operands),
            );
        } else {
            self.stage(op, lanes);
            self.update_overlay(op, logged, buffer, lanes, memory)?;
        }
        self.deliver(op, lanes);
        if self.reductions.is_full() { self.reductions.commit(memory) } else { Ok(()) }
    }

    fn update_overlay(
        &mut self,
        op: &Strong,
        logged: Option<Class>,
        buffer: usize,
        lanes: &Lanes,
        memory: &Buffers,
    ) -> Proved {
        let (size, mut cursor) = (op.access.bytes(), memory.cursor());
        let kind = op.class.map_or(Kind::Write, |class| Kind::reductions(class.number(), false));
        let negates = op.atomic.is_some_and(|atomic| atomic.op == AtomicOp::Sub);
        for lane in lanes.iter() {
            let (run, staged) = (
                Run::of_lane(buffer, lane, self.places.offset(lane), size),
                lane * size..(lane + 1) * size,
            );
            if let Some(class) =
                logged.filter(|_| !self.cta.overlay.has_written(buffer, run.bytes.start))
            {
                let operands = self.operands_of_atomics.values[staged].chunks(class.bytes());
                for (offset, operand) in run.bytes.step_by(class.bytes()).zip(operands) {
                    let value = little_endian(operand) as u64;
                    self.reductions.add(
                        buffer,
                        offset,
                        class,
                        if negates { value.wrapping_neg() } else { value },
                    );
                }
                continue;
            }
            let data = &mut [0; 32][..size];
            if !self.cta.overlay.peek(&run, &mut cursor, data) {
                self.doubt(Doubt::Uninitialised);
            }
            op.apply(data, &mut self.operands_of_atomics, staged, false);
            self.cta.overlay.write(&run, data, Writing::As(kind))?;
        }
        Ok(())
    }
}
