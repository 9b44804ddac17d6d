//! Puts a race, a stale read or a broken `restrict` promise into words.

use warpsift_ir::{Completion, Half, Op, Participants, Scope, Space, counted};

use super::advice::{Dialect, scope_name};
use super::names::{Element, Names};
use super::witness::{Evidence, can_reach};
use crate::detect::{Actor, Cause, Instance, Problem, Site, Traits};
use crate::machine::{Event, What};
use crate::{Change, Finding, Hazard, Kind, Label, Location, Witness};

pub struct Pair<'a> {
    pub(super) names: Names<'a>,
    pub(super) cause: Cause,
    /// In the intended order.
    pub(super) actors: [Actor; 2],
    pub(super) element: Element,
    hazard: Hazard,
    pub(super) evidence: Option<&'a Evidence>,
    dialect: Dialect,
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
        let mut element =
            names.element(actors[1].site, evidence.map_or(instance.spot, |evidence| evidence.spot));
        element.spot = evidence.map_or(element.spot, |evidence| evidence.spot);
        let hazard = match actors.map(|actor| actor.writes()) {
            [true, true] => Hazard::Waw,
            [true, false] => Hazard::Raw,
            [false, _] => Hazard::War,
        };
        Pair {
            names,
            cause,
            actors,
            element,
            hazard,
            evidence,
            dialect: names.dialect(actors[1].site),
        }
    }

    pub fn finding(&self) -> Finding {
        let mut finding = Finding {
            kind: self.cause.kind(),
            hazard: Some(self.hazard),
            space: Some(self.element.spot.home.space()),
            message: self.message(),
            accesses: [0, 1]
                .map(|side| self.names.participant(self.issuer(side), self.label(side)))
                .into(),
            related: Vec::new(),
            details: Vec::new(),
            help: Some(self.help()),
            idiom: None,
            witness: self.evidence.map(|evidence| self.witness(evidence)),
            replay: String::new(),
        };
        self.explain_cause(&mut finding);
        if let Some(shortfall) = self.shortfall() {
            finding.related.push(self.names.label(shortfall.site, shortfall.label.to_owned()));
            finding.help = Some(shortfall.help.to_owned());
        } else if self.cause.kind() != Kind::Restrict {
            self.explain_synchronisation(&mut finding);
        }
        finding
    }

    /// The thread that made an access, or that issued its copy.
    pub fn issuer(&self, side: usize) -> Actor {
        let actor = self.actors[side];
        let Some(point) = self.evidence.map(|evidence| evidence.sides[side].point) else {
            return actor;
        };
        let stamp = crate::order::Stamp {
            lanes: 1 << point.lane,
            cta: point.cta,
            agent: crate::order::Agent(point.warp),
            ..actor.stamp
        };
        Actor { stamp, cta: actor.cta + point.cta - actor.stamp.cta, ..actor }
    }

    /// The narrowest scope that holds both threads; `None` in different launches.
    pub(super) fn distance(&self) -> Option<Scope> {
        let [a, b] = [0, 1].map(|side| self.issuer(side));
        let size = self.names.plans[a.site.launch].cluster_size;
        let levels = [
            (Scope::Warp, (a.cta, a.stamp.agent.warp()) == (b.cta, b.stamp.agent.warp())),
            (Scope::Cta, a.cta == b.cta),
            (Scope::Cluster, a.cta / size == b.cta / size),
        ];
        (a.site.launch == b.site.launch).then(|| {
            levels.into_iter().find(|level| level.1).map_or(Scope::Device, |level| level.0)
        })
    }

    fn message(&self) -> String {
        let name = &self.element.name;
        match (self.cause, self.hazard) {
            (Cause::Stale, Hazard::War) => {
                format!("a load of `{name}` can see a write that is meant to come after it")
            }
            (Cause::Stale, _) => format!("a load of `{name}` can return a stale value"),
            (Cause::NonCoherent, _) => format!(
                "`{name}` is read through the read-only cache, but is written while the kernel runs"
            ),
            (Cause::Promise(promise), _) => {
                let pointer = &self
                    .names
                    .program(self.actors[1].site)
                    .promises
                    .get(promise.0 as usize)
                    .map_or("", |promise| &promise.name);
                format!("`{pointer}` is promised to be the only way to `{name}`, and is not")
            }
            (Cause::NarrowScope(_), _) => {
                format!("the scope of the atomic accesses to `{name}` does not hold both threads")
            }
            (Cause::MixedSize, _) => {
                format!("atomic accesses of different sizes overlap at `{name}`")
            }
            (Cause::TensorMap { .. }, _) => {
                format!("the tensor map at `{name}` can be used before its update is seen")
            }
            _ if self.is_early_use() => {
                format!("the memory barrier `{name}` can be used before it is initialised")
            }
            (_, Hazard::Raw) => format!("`{name}` can be read before it is written"),
            (_, Hazard::War) => format!("`{name}` can be overwritten before it is read"),
            (_, Hazard::Waw) => format!("two writes to `{name}` can land in either order"),
        }
    }

    pub fn label(&self, side: usize) -> String {
        let actor = self.actors[side];
        let verb = if actor.writes() { "writes" } else { "reads" };
        let action = match self.names.op(actor.site) {
            Some(Op::Copy(_)) if actor.traits.has(Traits::TENSOR_MAP) => "uses the map".to_owned(),
            Some(Op::Copy(_)) => format!("starts a copy that {verb} it"),
            Some(Op::Matrix(_)) => "starts a matrix product that reads it".to_owned(),
            Some(Op::MemoryBarrier(_)) => {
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
        !self.actors[side].stamp.agent.is_warp()
    }

    /// M17.
    fn is_early_use(&self) -> bool {
        let is_init = |op: &Op| match op {
            Op::MemoryBarrier(barrier) => {
                matches!(barrier.op, warpsift_ir::MemoryBarrierOp::Init { .. })
            }
            _ => false,
        };
        self.hazard == Hazard::Raw && self.names.op(self.actors[0].site).is_some_and(is_init)
    }

    fn help(&self) -> String {
        let dialect = self.dialect;
        match (self.cause, self.distance()) {
            (Cause::NonCoherent, _) => {
                "load it plainly: drop `__restrict__` or `__ldg`, or pass a buffer that \
                 nothing writes meanwhile"
                    .into()
            }
            (Cause::Promise(_), _) => {
                "drop the `restrict` from this pointer; no barrier inside the call can \
                 make the promise true"
                    .into()
            }
            (Cause::NarrowScope(distance), _) => {
                format!("give both accesses at least {} scope", scope_name(distance))
            }
            (Cause::MixedSize, _) => "access these bytes with one size throughout".into(),
            (Cause::Proxy, _) => format!(
                "put {} after (1), in each thread that makes it and before that thread \
                 signals or reaches the barrier",
                dialect.proxy_fence()
            ),
            (Cause::TensorMap { released: false }, _) => {
                "release the map with a tensor-map proxy fence after (1), and acquire \
                 it with one before (2), both with a scope that holds the two threads"
                    .into()
            }
            (Cause::TensorMap { released: true }, _) => {
                "acquire this map before (2), with a tensor-map proxy fence in the same CTA and \
                 a scope that holds (1)"
                    .into()
            }
            (_, None) => "make the second launch follow the first: use one stream or an event, \
                          or wait for the earlier launch before (2)"
                .into(),
            (_, Some(Scope::Cluster)) if self.is_early_use() => format!(
                "put {} between (1) and (2); a relaxed one also needs \
                 `fence.mbarrier_init` after (1)",
                dialect.barrier(Scope::Cluster)
            ),
            (_, Some(distance)) if self.is_in_flight(0) => {
                let [a, b] = [0, 1].map(|side| self.names.thread_index(self.issuer(side)));
                match self.names.op(self.actors[0].site) {
                    Some(Op::Copy(copy)) if matches!(copy.completion, Completion::Barrier(_)) => {
                        "wait for the phase of the copy's memory barrier before (2), in each \
                         thread that makes it"
                            .into()
                    }
                    _ if a == b && distance == Scope::Warp => {
                        "wait for (1) to complete before (2)".into()
                    }
                    _ => format!(
                        "wait for (1) to complete in the thread that started it, then pass {} \
                         before (2)",
                        dialect.barrier(distance.min(Scope::Cluster))
                    ),
                }
            }
            (_, Some(Scope::Device | Scope::System)) if self.has_flag_elsewhere() => format!(
                "if one thread writes or reads a flag for its whole CTA, put {} between \
                 that and the data, and use {}",
                dialect.barrier(Scope::Cta),
                dialect.flag()
            ),
            (_, Some(Scope::Device | Scope::System)) if self.has_flag() => {
                format!("order the data by its flag: use {}", dialect.flag())
            }
            (_, Some(_)) if self.is_one_execution() => {
                "let only one thread write each element, or use an atomic".into()
            }
            (_, Some(Scope::Device | Scope::System)) => {
                "no CTA barrier orders two CTAs: use an atomic, a grid barrier, a flag \
                 with release and acquire, or two launches"
                    .into()
            }
            (Cause::Unfenced, _) => format!(
                "fence {} memory on both sides of the barrier: release after (1), \
                 acquire before (2)",
                space_name(self.element.spot.home.space())
            ),
            (_, Some(_)) if self.hands_over_by_arrival() => {
                "arrive only after (1), have the phase count that arrival, and wait for \
                 it before (2)"
                    .into()
            }
            (_, Some(distance)) => format!("put {} between (1) and (2)", dialect.barrier(distance)),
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

    fn has_flag(&self) -> bool {
        self.evidence.is_some_and(|evidence| evidence.is_stale)
            || self.around(1)[0]
                .iter()
                .any(|event| matches!(event.what, What::Access { is_strong: true, .. }))
    }

    fn hands_over_by_arrival(&self) -> bool {
        let arrives = |event: &&Event| match self.names.op(event.actor.site) {
            Some(Op::Barrier(barrier)) => barrier.half == Half::Arrive,
            Some(Op::MemoryBarrier(barrier)) => {
                matches!(barrier.op, warpsift_ir::MemoryBarrierOp::Arrive { .. })
            }
            _ => false,
        };
        self.distance() != Some(Scope::Warp)
            && self.around(0).iter().any(|events| events.first().is_some_and(arrives))
    }

    fn explain_cause(&self, finding: &mut Finding) {
        let program = self.names.program(self.actors[1].site);
        let detail = match self.cause {
            Cause::Stale => {
                "both accesses are volatile or atomic, so this is no data race, but \
                 nothing orders them"
            }
            Cause::Proxy => {
                "the threads are ordered, but (2) goes through the async proxy, and no \
                 proxy fence lies between them"
            }
            Cause::NonCoherent => "no fence or barrier refreshes that cache",
            Cause::Promise(promise) => {
                if let Some(promise) = program
                    .promises
                    .get(promise.0 as usize)
                    .filter(|promise| promise.origin != Default::default())
                {
                    let location =
                        Location::new(&program.sources, program.sources.place(&[promise.origin]));
                    finding.related.push(Label {
                        location,
                        label: "the promise is made here, by each thread for itself".into(),
                    });
                }
                "the compiler may keep a value across a barrier, or drop a store, on \
                 the strength of it"
            }
            Cause::Unordered | Cause::Unfenced if self.is_in_flight(0) => {
                "(1) runs beside its thread, and no barrier or fence completes it"
            }
            Cause::Unordered if self.distance() == Some(Scope::Warp) => {
                "both threads are in one warp, whose lanes need not run in step; a \
                 shuffle or a vote orders no memory"
            }
            _ => "",
        };
        finding.details.extend((!detail.is_empty()).then(|| detail.to_owned()));
        let is_race_in_shared =
            self.cause.kind() == Kind::Race && self.element.spot.home.space() == Space::Shared;
        for remark in program.near_misses.iter().filter(|_| is_race_in_shared).take(1) {
            finding.details.push(format!(
                "line {}: {}",
                program.sources.place(&[remark.origin]).line,
                remark.text
            ));
        }
    }

    /// The barriers and waits nearest to the pair, and why they do not order it.
    fn explain_synchronisation(&self, finding: &mut Finding) {
        let ([before_first, after_first], [before_second, _]) = (self.around(0), self.around(1));
        let barrier = |event: &&&Event| {
            matches!(self.names.op(event.actor.site), Some(Op::Barrier(_)))
                && event.what == What::Runs
        };
        let line = |site: Site| self.names.location(site).line;
        if self.is_in_flight(0) && self.cause != Cause::Proxy {
            self.explain_missed_wait(&after_first, finding);
        }
        if let Some((site, label)) = self.idle_proxy_fence().filter(|_| self.cause == Cause::Proxy)
        {
            finding.related.push(self.names.label(site, label.to_owned()));
        }
        finding.related.extend(self.narrow_fence());
        let Some(last) = before_second.iter().find(barrier) else { return };
        let Some(Op::Barrier(op)) = self.names.op(last.actor.site) else { return };
        let same =
            |event: &&Event| event.actor.site == last.actor.site && event.position == last.position;
        let holds = match op.participants {
            Participants::Warp { .. } => Scope::Warp,
            Participants::Cta { .. } => Scope::Cta,
            Participants::Cluster => Scope::Cluster,
        };
        let is_fenced = if self.element.spot.home.space() == Space::Shared {
            op.fences.shared
        } else {
            op.fences.global
        };
        let reason = if before_first.iter().any(same) {
            if self.second_is_a_repeat(last.actor.site) {
                finding.details.push("(2) runs in a later iteration or call than (1)".into());
            }
            "comes before both, so it does not order them".to_owned()
        } else if self.cause == Cause::Proxy
            || self.is_in_flight(0)
            || !after_first.iter().any(same)
        {
            return;
        } else if self.distance().is_some_and(|distance| distance > holds) {
            format!("lies between them, but holds only the threads of one {}", scope_name(holds))
        } else if !is_fenced {
            format!(
                "lies between them, but orders {} memory only with a release fence \
                 before it and an acquire fence after it",
                space_name(self.element.spot.home.space())
            )
        } else {
            "lies between them, but the two threads do not meet in one phase of it".to_owned()
        };
        finding.details.push(format!("the barrier on line {} {reason}", line(last.actor.site)));
    }

    fn explain_missed_wait(&self, after_issue: &[&Event], finding: &mut Finding) {
        let Some(queue) = self.queue() else { return };
        let Some(evidence) = self.evidence else { return };
        let second = evidence
            .intended
            .find(evidence.sides[1].point)
            .map(|found| &evidence.intended.events[found.0]);
        let (mut commits, mut missed) = (0, None);
        for &event in after_issue
            .iter()
            .take_while(|&&event| second.is_some_and(|second| std::ptr::from_ref(event) < second))
        {
            match self.names.op(event.actor.site) {
                Some(&Op::Commit(own)) if own == queue => commits += 1,
                Some(&Op::WaitGroups { queue: own, keep, reads_only }) if own == queue => {
                    missed = Some((event.actor.site, commits, keep, reads_only))
                }
                _ => {}
            }
        }
        let Some((site, commits, keep, reads_only)) = missed else {
            return finding.details.push("its thread has not waited for it by then".into());
        };
        let label = match commits {
            0 => "this wait misses it: it has not been committed to a group yet".to_owned(),
            _ if commits <= keep => format!(
                "this wait misses it: it leaves the newest {} in flight",
                counted(keep as u64, "group")
            ),
            _ if reads_only && self.actors[0].writes() => {
                "this wait frees only the copy's source".to_owned()
            }
            _ => "this wait completes it for its own thread only".to_owned(),
        };
        finding.related.push(self.names.label(site, label));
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
        let is_promise = matches!(self.cause, Cause::Promise(_));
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
        let output = evidence.output.map(|(buffer, offset, values)| {
            change(&self.names.buffer_element(buffer, offset), values)
        });
        let reader = if self.hazard == Hazard::War { "(1)" } else { "(2)" };
        let mut effects: Vec<String> = Vec::new();
        effects.extend(value.iter().map(|Change { element, intended, got }| match self.hazard {
            Hazard::Waw => format!("`{element}` is left as {got} instead of {intended}"),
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
            let line =
                fault.actors[0].map(|actor| self.names.location(actor.site).line).unwrap_or(0);
            match fault.problem {
                Problem::Assertion(_) => format!("the assertion on line {line} fails"),
                Problem::Hang(_) => format!("the kernel hangs on line {line}"),
                Problem::WrongOutput { .. } => "the output is not the expected one".to_owned(),
                _ => format!("line {line} has a finding of kind {}", key.kind.name()),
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
        Witness { summary, value, output }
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

fn space_name(space: Space) -> &'static str {
    if space == Space::Shared { "shared" } else { "global" }
}
