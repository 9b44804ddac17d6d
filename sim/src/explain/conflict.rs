//! Puts a race, a stale read or a broken `restrict` promise into words.

use warpsift_ir::{Completion, Half, Op, Scope, Space, TensorOp};

use super::elements::{Element, quoted};
use super::witness::{Evidence, can_reach};
use crate::incident::{Actor, Cause, Instance, MemoryId, Problem, Site, Traits};
use crate::names::{Names, scope_name};
use crate::precise::{Event, What};
use crate::{Change, Finding, Hazard, Kind, Label, Location, Reason, Witness};

/// What is missing after a copy, a shift or a product in tensor memory.
pub const COMMIT_AND_WAIT: &str =
    "a commit after (1) in its thread, and a wait before (2) for the phase that it completes";

pub struct Pair<'a> {
    pub(super) names: Names<'a>,
    pub(super) cause: Cause,
    /// In the intended order.
    pub(super) actors: [Actor; 2],
    pub(super) element: Element,
    hazard: Hazard,
    pub(super) evidence: Option<&'a Evidence>,
}

impl<'a> Pair<'a> {
    pub fn new(
        names: Names<'a>,
        cause: Cause,
        instance: &Instance,
        evidence: Option<&'a Evidence>,
    ) -> Self {
        let actors = evidence.map_or_else(
            || by_position(names, instance),
            |evidence| evidence.sides.each_ref().map(|side| side.actor),
        );
        let byte_range = evidence.map_or(instance.byte_range, |evidence| evidence.byte_range);
        let mut element = names.element_of(&[actors[1].site, actors[0].site], byte_range);
        element.byte_range = evidence.map_or(element.byte_range, |evidence| evidence.byte_range);
        let hazard = match actors.map(|actor| actor.writes()) {
            [true, true] => Hazard::Waw,
            [true, false] => Hazard::Raw,
            [false, _] => Hazard::War,
        };
        Pair { names, cause, actors, element, hazard, evidence }
    }

    pub fn finding(&self) -> Finding {
        let mut finding = Finding {
            kind: self.cause.kind(),
            hazard: Some(self.hazard),
            space: Some(self.element.byte_range.memory_id.space()),
            message: self.message(),
            accesses: [0, 1]
                .map(|side| self.names.participant(self.issuer(side), self.label(side)))
                .into(),
            cause: Some(self.reason()),
            missing: Some(self.missing()),
            witness: self.evidence.map(|evidence| self.witness(evidence)),
            clues: self.clues(),
            ..Finding::default()
        };
        if let MemoryId::Buffer(buffer) = self.element.byte_range.memory_id {
            let (launch, offset) = (self.actors[1].site.launch, self.element.byte_range.offset);
            finding.details.extend(self.names.provenance(launch, buffer as usize, offset));
        }
        let output = self.evidence.and_then(|evidence| evidence.output);
        let output =
            output.filter(|it| MemoryId::Buffer(it.0 as u32) != self.element.byte_range.memory_id);
        finding.details.extend(output.and_then(|it| self.names.provenance_of_output(it.0, it.1)));
        self.explain_cause(&mut finding);
        if let Some(shortfall) = self.shortfall() {
            finding.related.push(self.names.label(shortfall.site, shortfall.label.to_owned()));
            finding.missing = Some(shortfall.missing.to_owned());
        } else if self.cause.kind() != Kind::Restrict {
            self.explain_synchronisation(&mut finding);
        }
        finding
    }

    /// For a pair whose witness is put off.
    pub fn without_direction(&self) -> Finding {
        let mut finding = self.finding();
        finding.clues.awaits_witness = true;
        if self.hazard != Hazard::Waw {
            finding.message = format!("a read and a write of {} conflict", self.element.quoted());
        }
        finding
    }

    /// The thread that made an access, or that issued its copy.
    pub fn issuer(&self, side: usize) -> Actor {
        let actor = self.actors[side];
        let Some(point) = self.evidence.map(|evidence| evidence.sides[side].point) else {
            return actor;
        };
        let epoch = crate::order::Epoch {
            lanes: 1 << point.lane,
            cta: point.cta,
            agent: crate::order::Agent(point.warp),
            ..actor.epoch
        };
        Actor { epoch, cta: actor.cta + point.cta - actor.epoch.cta, ..actor }
    }

    /// The narrowest scope that holds both threads; `None` in different launches.
    pub(super) fn distance(&self) -> Option<Scope> {
        let [a, b] = [0, 1].map(|side| self.issuer(side));
        let size = self.names.plans[a.site.launch].cluster_size;
        let levels = [
            (Scope::Warp, (a.cta, a.epoch.agent.warp()) == (b.cta, b.epoch.agent.warp())),
            (Scope::Cta, a.cta == b.cta),
            (Scope::Cluster, a.cta / size == b.cta / size),
        ];
        (a.site.launch == b.site.launch).then(|| {
            levels.into_iter().find(|level| level.1).map_or(Scope::Device, |level| level.0)
        })
    }

    /// A line, as the finding's notes name it.
    pub(super) fn at(&self, site: Site) -> String {
        self.names.at(site, &self.actors.map(|actor| actor.site))
    }

    fn reason(&self) -> Reason {
        match self.cause {
            Cause::Unordered | Cause::Unfenced if self.is_unfinished() => Reason::InFlight,
            Cause::Unfenced => Reason::Unfenced,
            Cause::Unordered | Cause::Stale | Cause::Overwrite
                if self.has_flag() || self.lacks_fence() =>
            {
                Reason::Unfenced
            }
            Cause::Unordered | Cause::Stale | Cause::Overwrite => Reason::Unordered,
            Cause::NarrowScope(_) => Reason::NarrowScope,
            Cause::MixedSize => Reason::MixedSize,
            Cause::Proxy => Reason::Proxy,
            Cause::TensorMap { .. } => Reason::TensorMap,
            Cause::NonCoherent => Reason::NonCoherent,
            Cause::RestrictScope(_) => Reason::Promise,
        }
    }

    fn message(&self) -> String {
        let name = self.element.quoted();
        match (self.cause, self.hazard) {
            (Cause::Stale, Hazard::War) => {
                format!("a load of {name} can see a write that is meant to come after it")
            }
            (Cause::Stale, _) => format!("a load of {name} can return a stale value"),
            (Cause::NonCoherent, _) => format!(
                "{name} is read through the read-only cache, but is written while the kernel runs"
            ),
            (Cause::RestrictScope(restrict_scope), _) => {
                let pointer = &self
                    .names
                    .program(self.actors[1].site)
                    .restrict_scopes
                    .get(restrict_scope.0 as usize)
                    .map_or("", |restrict_scope| &restrict_scope.name);
                format!("`{pointer}` is promised to be the only way to {name}, and is not")
            }
            (Cause::NarrowScope(_), _) => {
                format!("the scope of the atomic accesses to {name} does not hold both threads")
            }
            (Cause::MixedSize, _) => {
                format!("atomic accesses of different sizes overlap at {name}")
            }
            (Cause::TensorMap { .. }, _) => {
                format!("the tensor map at {name} can be used before its update is seen")
            }
            _ if self.is_early_use() => {
                format!("the mbarrier {name} can be used before it is initialised")
            }
            (_, Hazard::Raw) => format!("{name} can be read before it is written"),
            (_, Hazard::War) => format!("{name} can be overwritten before it is read"),
            (_, Hazard::Waw) => format!("two writes to {name} can land in either order"),
        }
    }

    pub fn label(&self, side: usize) -> String {
        let actor = self.actors[side];
        let verb = if actor.writes() { "writes" } else { "reads" };
        let starts = |op: &Op| format!("starts a {} that {verb} it", op.asynchronous_name());
        let action = match self.names.op(actor.site) {
            Some(Op::Copy(_)) if actor.traits.has(Traits::TENSOR_MAP) => "uses the map".to_owned(),
            Some(op @ (Op::Copy(_) | Op::Matrix(_))) => starts(op),
            Some(whole @ Op::Tensor(op)) => match **op {
                TensorOp::Allocate { .. } => "allocates it".to_owned(),
                TensorOp::Free { .. } => "frees it".to_owned(),
                TensorOp::Load { .. } => "starts a load of it".to_owned(),
                TensorOp::Store { .. } => "starts a store to it".to_owned(),
                TensorOp::Commit { .. } => "commits to the barrier".to_owned(),
                _ => starts(whole),
            },
            Some(Op::Mbarrier(_)) => {
                if actor.writes() { "initialises the barrier" } else { "uses the barrier" }
                    .to_owned()
            }
            Some(Op::Atomic(_)) => "updates it atomically".to_owned(),
            _ => verb.to_owned(),
        };
        let position = self.evidence.map_or(&[][..], |evidence| &evidence.sides[side].position);
        let turns: Vec<String> = position.chunks_exact(2).map(|turn| turn[1].to_string()).collect();
        let iteration = if turns.is_empty() {
            String::new()
        } else {
            format!(", in iteration {}", turns.join("."))
        };
        format!("{} {action} here{iteration}", self.names.thread(self.issuer(side)))
    }

    pub(super) fn is_in_flight(&self, side: usize) -> bool {
        !self.actors[side].epoch.agent.is_warp()
    }

    /// M17.
    fn is_early_use(&self) -> bool {
        let is_init = |op: &Op| match op {
            Op::Mbarrier(barrier) => {
                matches!(barrier.op, warpsift_ir::MbarrierAction::Init { .. })
            }
            _ => false,
        };
        self.hazard == Hazard::Raw && self.names.op(self.actors[0].site).is_some_and(is_init)
    }

    /// It is asynchronous, and its own thread has not waited for it.
    pub(super) fn is_unfinished(&self) -> bool {
        self.is_in_flight(0) && self.completing_wait().is_none()
    }

    /// The order that the pair lacks.
    fn missing(&self) -> String {
        let devices = self.actors.map(|actor| self.names.plans[actor.site.launch].launch.device);
        let words = match (self.cause, self.distance()) {
            (Cause::NonCoherent, _) => {
                "a load that sees writes: no order can make this one see them"
            }
            (Cause::RestrictScope(_), _) => {
                "a true promise: no barrier inside the call can make this one true"
            }
            (Cause::NarrowScope(distance), _) => {
                return format!("{} scope on both accesses", scope_name(distance));
            }
            (Cause::MixedSize, _) => {
                "order between (1) and (2), which are not atomic with each other"
            }
            (Cause::Proxy, _) => "a proxy fence on the way from (1) to (2)",
            (Cause::TensorMap { released: false }, _) => {
                "a tensor-map release after (1) and an acquire before (2), at a scope that holds both"
            }
            (Cause::TensorMap { released: true }, _) => {
                "a tensor-map acquire before (2), in its CTA and at a scope that holds (1)"
            }
            (_, None) if devices[0] != devices[1] => {
                "order between the two devices: an event, or a flag released and acquired at system scope"
            }
            (_, None) => "order between the two launches",
            (_, Some(Scope::Cluster)) if self.is_early_use() => {
                "a cluster barrier that publishes the initialisation"
            }
            _ if self.is_unfinished() => match self.names.op(self.actors[0].site) {
                Some(Op::Copy(copy)) if matches!(copy.completion, Completion::Barrier(_)) => {
                    "a wait before (2) for the phase that (1) completes"
                }
                Some(Op::Tensor(op))
                    if matches!(
                        **op,
                        TensorOp::Copy(_) | TensorOp::Shift { .. } | TensorOp::Multiply(_)
                    ) =>
                {
                    COMMIT_AND_WAIT
                }
                _ => "a wait for (1) in the thread that started it, and order from there to (2)",
            },
            _ if self.is_one_execution() => {
                "one writer for each element: both are the same step of the same code, which no \
                 barrier can come between"
            }
            (_, Some(Scope::Device | Scope::System))
                if !self.has_flag() && self.has_flag_elsewhere() =>
            {
                "order between each access and the flag, which another thread of its CTA writes or reads"
            }
            (_, Some(Scope::Device | Scope::System)) if !self.has_flag() => {
                "order between the two CTAs, which no CTA barrier gives"
            }
            _ if self.lacks_fence() => {
                return format!("{} for {} memory", self.missing_fences(), self.space_name());
            }
            _ if self.has_flag() => {
                "a release of the flag after (1), and an acquire that reads it before (2)"
            }
            _ if self.hands_over_by_arrival() => {
                "an arrival after (1), in a phase that (2) waits for"
            }
            (_, Some(distance)) => {
                let first = if self.is_in_flight(0) { "the wait for (1)" } else { "(1)" };
                return format!("order across the {} from {first} to (2)", scope_name(distance));
            }
        };
        words.to_owned()
    }

    pub(super) fn space_name(&self) -> &'static str {
        match self.element.byte_range.memory_id.space() {
            Space::Shared => "shared",
            Space::Tensor => "tensor",
            _ => "global",
        }
    }

    fn is_one_execution(&self) -> bool {
        self.evidence
            .is_some_and(|evidence| evidence.sides[0].position == evidence.sides[1].position)
            && self.actors[0].site == self.actors[1].site
    }

    /// The events of one side's warp, before and after its access.
    pub(super) fn around(&self, side: usize) -> [Vec<&'a Event>; 2] {
        let Some(evidence) = self.evidence else { return Default::default() };
        let point = evidence.sides[side].point;
        let (before, after) = evidence
            .intended
            .events
            .split_at(evidence.intended.find(point).map_or(0, |found| found.0));
        let is_own = |event: &&Event| {
            event.warp == (point.cta, point.warp)
                && !matches!(event.what, What::Access { point: Some(_), .. } | What::Departs)
        };
        [before.iter().rev().filter(is_own).collect(), after.iter().filter(is_own).collect()]
    }

    fn hands_over_by_arrival(&self) -> bool {
        let arrives = |event: &&Event| match self.names.op(event.actor.site) {
            Some(Op::Barrier(barrier)) => barrier.half == Half::Arrive,
            Some(Op::Mbarrier(barrier)) => {
                matches!(barrier.op, warpsift_ir::MbarrierAction::Arrive { .. })
            }
            _ => false,
        };
        self.distance() != Some(Scope::Warp)
            && self.around(0).iter().any(|events| events.first().is_some_and(arrives))
    }

    fn explain_cause(&self, finding: &mut Finding) {
        let program = self.names.program(self.actors[1].site);
        let detail = match self.cause {
            Cause::Stale | Cause::Overwrite => {
                "both accesses are volatile or atomic, so this is no data race, but \
                 nothing orders them"
            }
            Cause::Proxy => {
                "the threads are ordered, but (2) goes through the async proxy, and no \
                 proxy fence lies between them"
            }
            Cause::NonCoherent => "no fence or barrier refreshes that cache",
            Cause::RestrictScope(restrict_scope) => {
                if let Some(restrict_scope) = program
                    .restrict_scopes
                    .get(restrict_scope.0 as usize)
                    .filter(|restrict_scope| restrict_scope.origin != Default::default())
                {
                    let location = Location::new(
                        &program.sources,
                        program.sources.place(&[restrict_scope.origin]),
                    );
                    finding.related.push(Label {
                        location,
                        label: "the promise is made here, by each thread for itself".into(),
                    });
                }
                "the compiler may keep a value across a barrier, or drop a store, on \
                 the strength of it"
            }
            Cause::Unordered | Cause::Unfenced if self.is_unfinished() => {
                "(1) runs beside its thread, and no barrier or fence completes it"
            }
            Cause::Unordered if self.distance() == Some(Scope::Warp) && !self.is_in_flight(0) => {
                "both threads are in one warp, whose lanes need not run in step; a \
                 shuffle or a vote orders no memory"
            }
            _ => "",
        };
        finding.details.extend((!detail.is_empty()).then(|| detail.to_owned()));
        let is_race_in_shared = self.cause.kind() == Kind::Race
            && self.element.byte_range.memory_id.space() == Space::Shared;
        for remark in program.near_misses.iter().filter(|_| is_race_in_shared).take(1) {
            let location = Location::new(&program.sources, program.sources.place(&[remark.origin]));
            finding.related.push(Label { location, label: "see the note on this wait".into() });
            finding.details.push(remark.text.clone());
        }
        if self.is_in_scratch() {
            let detail = "the compiler lays this memory out and orders its uses, so the fault is in \
                          its code unless you wrote these accesses yourself";
            finding.details.push(detail.to_owned());
        }
    }

    fn is_in_scratch(&self) -> bool {
        let (launch, byte_range) = (self.actors[1].site.launch, self.element.byte_range);
        let variable = self.names.shared_variable(launch, byte_range.offset);
        byte_range.memory_id.space() == Space::Shared
            && variable.is_some_and(|it| it.1.declared.scratch.is_some())
    }

    /// Whether a compiler pass changed one of the two accesses.
    fn is_rewritten(&self) -> bool {
        self.actors.iter().any(|actor| {
            let origins = self.names.origins(actor.site);
            let rewrites = &self.names.program(actor.site).rewrites;
            rewrites.iter().any(|remark| origins.contains(&remark.origin))
        })
    }

    fn witness(&self, evidence: &Evidence) -> Witness {
        // The hardware takes no notice of a promise: only a compiler can act on one.
        let is_promise = matches!(self.cause, Cause::RestrictScope(_));
        if is_promise && !self.is_rewritten() {
            let summary = "no pass acted on the promise here, so no value changed; a compiler may";
            return Witness { summary: summary.to_owned(), ..Witness::default() };
        }
        let fault = evidence.new_fault().or(evidence.failed_assertion().filter(|_| is_promise));
        let change = |element: &Element, [intended, got]: [u128; 2]| Change {
            element: element.name.clone(),
            intended: element.value(intended),
            got: element.value(got),
        };
        let value = evidence
            .values
            .filter(|[intended, got]| intended != got)
            .map(|values| change(&self.element, values));
        let output = evidence.output.map(|(buffer, offset, pieces)| {
            let (element, values) = self.names.difference(buffer, offset, pieces);
            change(&element, values)
        });
        let reader = if self.hazard == Hazard::War { "(1)" } else { "(2)" };
        let mut effects: Vec<String> = Vec::new();
        effects.extend(value.iter().map(|Change { element, intended, got }| match self.hazard {
            Hazard::Waw => format!("{} is left as {got} instead of {intended}", quoted(element)),
            _ => format!("{reader} reads {got} instead of {intended}"),
        }));
        let is_repeat =
            |output: &&Change| self.hazard == Hazard::Waw && Some(*output) == value.as_ref();
        effects.extend(output.iter().filter(|output| !is_repeat(output)).map(
            |Change { element, intended, got }| {
                format!("`{element}` ends as {got} instead of {intended}")
            },
        ));
        effects.extend(fault.map(|(key, fault)| {
            let at = fault.actors[0].map(|actor| self.at(actor.site)).unwrap_or_default();
            match fault.problem {
                Problem::Assertion(_) => format!("the assertion {at} fails"),
                Problem::Hang(_) => format!("the kernel hangs {at}"),
                Problem::WrongOutput { .. } => "the output is not the expected one".to_owned(),
                _ => format!("there is a finding of kind {} {at}", key.kind.name()),
            }
        }));
        let when = match (evidence.is_stale, self.hazard) {
            (false, _) => "when (2) goes first",
            (true, Hazard::Raw) => "when (1) is not yet visible",
            (true, _) => "when (1) takes effect late",
        };
        let summary = match effects.split_last() {
            None => {
                "with this input, no order that was tried changes a value; with other data it can"
                    .to_owned()
            }
            Some((only, [])) if output.is_none() && fault.is_none() => {
                format!("{when}, {only}, though no output changes with this input")
            }
            Some((only, [])) => format!("{when}, {only}"),
            Some((last, rest)) => format!("{when}, {}, and {last}", rest.join(", ")),
        };
        Witness { summary, value, output, failure: fault.map(|(key, _)| key.kind) }
    }
}

/// The intended order as far as the code alone tells it: outside loops, the earlier step is first.
fn by_position(names: Names, instance: &Instance) -> [Actor; 2] {
    let [a, b] = instance.actors;
    let code = &names.plans[a.site.launch].code;
    let is_straight =
        || [a, b].iter().all(|actor| code.sites[actor.site.pc as usize].innermost_loop.is_none());
    let is_reversed = a.site.launch == b.site.launch
        && b.site.pc < a.site.pc
        && is_straight()
        && can_reach(code, b.site.pc, a.site.pc);
    if is_reversed { [b, a] } else { [a, b] }
}
