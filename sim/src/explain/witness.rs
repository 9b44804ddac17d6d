//! Shows what a conflict can do, by running its two accesses in each order.
//!
//! Where the schedule cannot swap them, as behind a relaxed flag, the read is instead given the
//! value that the missing order allows it to see.

use crate::code::{Code, Pc, Step};
use crate::explore::{Extras, Found, Runner, Schedule, Snapshot, Strategy};
use crate::incident::{Actor, ByteRange, Fault, FaultKey, Instance, MemoryId};
use crate::plan::Part;
use crate::precise::{Event, Point, Position, Probe, Steer, What};

/// Where these would pass a witness's share of the budget, they run one cluster if that is enough.
const RUNS_OF_A_WITNESS: u64 = 3;
/// Beyond this, a whole run is repeated neither for a witness nor for the picture of a fault.
pub(super) const TOO_LARGE_TO_REPEAT: u64 = 60_000_000;

/// One run, watched.
pub struct Trial {
    pub events: Vec<Event>,
    pub faults: Vec<(FaultKey, Fault)>,
    result: Snapshot,
}

/// One side of a conflict, as a run saw it.
#[derive(Clone)]
pub struct Side {
    pub actor: Actor,
    pub point: Point,
    pub position: Position,
}

pub struct Evidence {
    /// In the order that the program intends.
    pub sides: [Side; 2],
    pub byte_range: ByteRange,
    pub intended: Trial,
    /// `None` when the other order could not be shown.
    pub reversed: Option<Trial>,
    /// The accesses kept their order, and the read saw the other value.
    pub is_stale: bool,
    /// What is read, or left by two writes: as intended, and reversed.
    pub values: Option<[u128; 2]>,
    /// A buffer, an offset, and the bytes from there that the two runs left.
    pub output: Option<(usize, usize, [u128; 2])>,
}

impl Trial {
    /// Where a point's access is among the events, with its value and the one before it.
    pub fn find(&self, wanted: Point) -> Option<(usize, u128, Option<u128>)> {
        self.events.iter().enumerate().find_map(|(index, event)| match event.what {
            What::Access { point, value, before, .. } if point == Some(wanted) => {
                Some((index, value, before))
            }
            _ => None,
        })
    }

    fn runs_in_order(&self, [first, second]: &[Side; 2]) -> Option<bool> {
        Some(self.find(first.point)?.0 < self.find(second.point)?.0)
    }
}

impl Evidence {
    /// What goes wrong only when the order is reversed.
    pub fn new_fault(&self) -> Option<&(FaultKey, Fault)> {
        let is_new = |(key, _): &&(FaultKey, Fault)| {
            key.kind != crate::Kind::Uninitialised
                && self.intended.faults.iter().all(|(other, _)| other != key)
        };
        self.reversed.as_ref()?.faults.iter().find(is_new)
    }

    /// A value that a pass forwarded fails its assertion in every order.
    pub fn failed_assertion(&self) -> Option<&(FaultKey, Fault)> {
        self.intended.faults.iter().find(|(key, _)| key.kind == crate::Kind::Assertion)
    }

    fn strength(&self) -> u8 {
        let changes_value = self.values.is_some_and(|[intended, got]| intended != got);
        2 * u8::from(self.output.is_some() || self.new_fault().is_some()) + u8::from(changes_value)
    }
}

pub struct Search<'r, 'a, 'm> {
    pub runner: &'r mut Runner<'a, 'm>,
    only: Option<Part>,
    work: u64,
}

impl<'r, 'a, 'm> Search<'r, 'a, 'm> {
    pub fn new(runner: &'r mut Runner<'a, 'm>) -> Self {
        Search { runner, only: None, work: 0 }
    }

    pub fn trial(&mut self, schedule: &Schedule, mut probe: Probe) -> Trial {
        let run =
            self.runner.run(schedule, Extras { probe: Some(&mut probe), only: self.only.clone() });
        self.work += run.work;
        let faults = run
            .faults
            .into_iter()
            .filter(|(.., grade)| grade.is_finding())
            .map(|(key, fault, _)| (key, fault))
            .collect();
        Trial { events: probe.events, faults, result: self.runner.snapshot() }
    }

    /// The most telling evidence among these examples, for one of so many witnesses.
    pub fn best(&mut self, examples: &[(&Found, Instance)], witnesses: u64) -> Option<Evidence> {
        let mut best: Option<Evidence> = None;
        for (found, instance) in examples {
            let budget = self.runner.options.witness_budget / witnesses;
            if self.work > if found.part.is_some() { found.work } else { budget }
                || self.runner.options.monitor.should_stop()
                || best.as_ref().is_some_and(|best| best.strength() >= 2)
            {
                break;
            }
            let [a, b] = instance.actors.map(|actor| {
                (actor.site.launch, actor.cta / self.runner.plans[actor.site.launch].cluster_size)
            });
            let stands_alone =
                a == b && !found.depends_on_schedule && self.runner.phase_of(a.0).len() == 1;
            self.only = ((found.work > budget / RUNS_OF_A_WITNESS || found.part.is_some())
                && stands_alone)
                .then(|| Part::of([a]))
                .or(found.part.clone());
            if found.work > TOO_LARGE_TO_REPEAT && self.only.is_none() {
                break;
            }
            if let Some(evidence) = self.examine(&found.schedule, instance) {
                best = Some(evidence)
                    .filter(|new| best.as_ref().is_none_or(|best| new.strength() > best.strength()))
                    .or(best);
            }
        }
        best
    }

    fn examine(&mut self, schedule: &Schedule, instance: &Instance) -> Option<Evidence> {
        let names = self.runner.names();
        let sites = instance.actors.map(|actor| actor.site).to_vec();
        let byte_range = names.element_of(&sites, instance.byte_range).byte_range;
        let probe = |warps: &[(u32, u16)], steer| {
            Probe::new(sites[0].launch, Some(byte_range), sites.clone(), warps.to_vec(), steer)
        };
        let base = self.trial(schedule, probe(&[], Steer::Freely));
        let mut sides = [side_of(&base, instance.actors[0])?, side_of(&base, instance.actors[1])?];
        if self.is_meant_the_other_way(&base, &sides) {
            sides.reverse();
        }
        // A CTA's first warp is the one that most often sets its flag or takes its lock.
        let warps = sides
            .each_ref()
            .map(|side| [(side.point.cta, side.point.warp), (side.point.cta, 0)])
            .concat();
        for schedule in [&Schedule::of(Strategy::Lockstep), schedule] {
            let mut ordered = |[until, held]: [usize; 2]| {
                self.trial(
                    schedule,
                    probe(
                        &warps,
                        Steer::Hold { held: sides[held].point, until: sides[until].point },
                    ),
                )
            };
            let (intended, reversed) = (ordered([0, 1]), ordered([1, 0]));
            match (intended.runs_in_order(&sides), reversed.runs_in_order(&sides)) {
                (Some(true), Some(false)) => {
                    return Some(self.compare(sides, byte_range, intended, Some(reversed), false));
                }
                (Some(true), Some(true)) => {}
                (Some(false), Some(false)) => sides.reverse(),
                _ => continue,
            }
            return self.show_stale(sides, byte_range, |search, steer| {
                search.trial(schedule, probe(&warps, steer))
            });
        }
        if base.runs_in_order(&sides) == Some(false) {
            sides.reverse();
        }
        self.show_stale(sides, byte_range, |search, steer| {
            search.trial(schedule, probe(&warps, steer))
        })
    }

    /// The two always run in this order, so the read is shown what it could still see.
    fn show_stale(
        &mut self,
        sides: [Side; 2],
        byte_range: ByteRange,
        run: impl Fn(&mut Self, Steer) -> Trial,
    ) -> Option<Evidence> {
        let intended = run(self, Steer::Freely);
        let ((_, _, before_first), (_, after_second, _)) =
            (intended.find(sides[0].point)?, intended.find(sides[1].point)?);
        let reads = |side: &Side| {
            !side.actor.writes() || side.actor.traits.has(crate::incident::Traits::ATOMIC)
        };
        let steer = match before_first {
            Some(value) if sides[0].actor.writes() && reads(&sides[1]) => {
                Some(Steer::Show { reader: sides[1].point, value })
            }
            _ => (!sides[0].actor.writes())
                .then_some(Steer::Show { reader: sides[0].point, value: after_second }),
        };
        let reversed = steer.map(|steer| run(self, steer));
        Some(self.compare(sides, byte_range, intended, reversed, true))
    }

    fn compare(
        &mut self,
        sides: [Side; 2],
        byte_range: ByteRange,
        intended: Trial,
        reversed: Option<Trial>,
        is_stale: bool,
    ) -> Evidence {
        self.runner.roll_back();
        let value =
            |trial: &Trial, side: usize| trial.find(sides[side].point).map(|(_, value, _)| value);
        let values = match sides.iter().position(|side| !side.actor.writes()) {
            Some(reader) => value(&intended, reader)
                .zip(reversed.as_ref().and_then(|trial| value(trial, reader))),
            None => value(&intended, 1).zip(value(
                reversed.as_ref().unwrap_or(&intended),
                usize::from(is_stale && reversed.is_some()),
            )),
        };
        let differences = reversed
            .as_ref()
            .map(|trial| intended.result.differences(&trial.result, &self.runner.memory));
        // A buffer with an expectation is surely an output, and the one raced on may be scratch.
        let rank = |buffer: usize| {
            (
                self.runner.expectations.iter().all(|expected| expected.buffer != buffer),
                byte_range.memory_id == MemoryId::Buffer(buffer as u32),
            )
        };
        let output =
            differences.into_iter().flatten().min_by_key(|difference| rank(difference.buffer));
        let output =
            output.map(|difference| (difference.buffer, difference.offset, difference.values));
        Evidence {
            sides,
            byte_range,
            intended,
            reversed,
            is_stale,
            values: values.map(Into::into),
            output,
        }
    }

    /// Whether the access that ran second was meant to be first: by launch, then by iteration and
    /// position, or between two participants by how often each has touched these bytes.
    fn is_meant_the_other_way(&self, base: &Trial, [a, b]: &[Side; 2]) -> bool {
        if a.actor.site.launch != b.actor.site.launch {
            return a.actor.site.launch > b.actor.site.launch;
        }
        // Two threads, or two CTAs, that each load and then store these bytes mean to take turns.
        let also_runs = |side: &Side, other: &Side| {
            let Point { cta, warp, lane, .. } = side.point;
            let is_own = |event: &&Event| match cta == other.point.cta {
                true => (event.warp, event.lanes) == ((cta, warp), 1 << lane),
                false => event.warp.0 == cta,
            };
            let mut own = base.events.iter().filter(is_own);
            own.any(|it| (it.actor.site, &it.position) == (other.actor.site, &other.position))
        };
        let (reader, writer) = if a.actor.writes() { (b, a) } else { (a, b) };
        let is_update = !reader.actor.writes() && reader.position < writer.position;
        if is_update && also_runs(a, b) && also_runs(b, a) {
            return !a.actor.writes();
        }
        let code = &self.runner.plans[a.actor.site.launch].code;
        let pcs = [a.point.pc, b.point.pc];
        let share_a_loop =
            a.position.len() > 1 && b.position.len() > 1 && a.position[0] == b.position[0];
        if share_a_loop || can_reach(code, pcs[0].min(pcs[1]), pcs[0].max(pcs[1])) {
            return a.position > b.position;
        }
        let round = |side: &Side, other: &Side| {
            // What ran before the participants parted, such as an initialisation, is no round.
            let is_common = |event: &Event| {
                let pc = event.actor.site.pc;
                pc < other.point.pc && can_reach(code, pc, other.point.pc)
            };
            let is_own = |event: &&Event| {
                event.warp == (side.point.cta, side.point.warp)
                    && event.lanes == side.actor.epoch.lanes
                    && event.actor.writes() == side.actor.writes()
                    && !is_common(event)
            };
            let earlier = &base.events[..base.find(side.point).map_or(0, |found| found.0)];
            (earlier.iter().filter(is_own).count(), !side.actor.writes(), side.point.pc)
        };
        round(a, b) > round(b, a)
    }
}

fn side_of(trial: &Trial, actor: Actor) -> Option<Side> {
    trial.events.iter().find_map(|event| match event.what {
        What::Access { point: Some(point), .. }
            if (event.actor.site, event.actor.epoch) == (actor.site, actor.epoch) =>
        {
            Some(Side { actor, point, position: event.position.clone() })
        }
        _ => None,
    })
}

/// Whether one lane can go from one step to a later one without going round a loop.
pub fn can_reach(code: &Code, from: Pc, to: Pc) -> bool {
    let mut reached = bitvec::bitvec![0; code.steps.len() + 1];
    reached.set(from as usize, true);
    for pc in from as usize..to as usize {
        let next = match code.steps[pc] {
            _ if !reached[pc] => [None; 2],
            Step::Jump(target) => [Some(target as usize), None],
            Step::Branch(_, target) => [Some(target as usize), Some(pc + 1)],
            Step::Repeat(id) => {
                // The loop's exits may lie before `from`.
                let steps = &code.loops[id as usize].steps;
                for step in &code.steps[steps.start as usize..pc] {
                    if let Step::Branch(_, target) | Step::Jump(target) = *step
                        && target >= steps.end
                    {
                        reached.set(target as usize, true);
                    }
                }
                [None; 2]
            }
            Step::Exit => [None; 2],
            _ => [Some(pc + 1), None],
        };
        next.into_iter().flatten().for_each(|pc| reached.set(pc, true));
    }
    reached[to as usize]
}
