//! Turns the events of a watched run into a timeline.
//!
//! A participants says which threads get a row. Their events become moments, the moments far from the
//! finding are folded away, and what is left is put into words. No order is worked out here: an
//! arrow is drawn where the machine's own clocks say that one thread came to know of another.

mod edges;
mod fold;
mod moments;
mod participants;
mod steps;
mod waits;
mod words;

use hashbrown::HashMap;

use super::conflict::Pair;
use super::witness::{Evidence, Trial};
use crate::incident::{Actor, Awaited, Cause, Fault, Instance, Problem};
use crate::names::Names;
use crate::precise::{Event, What};
use crate::timeline::Timeline;
use crate::{Finding, Hazard};
use participants::{Mark, ParticipantList};
use steps::Telling;
pub use waits::waits;

/// The most groups of waiting threads that a hang shows.
const MOST_WAITERS: usize = 6;

/// The intended run and the bad one; or one run, where the other order could not be shown.
pub fn of_conflict(
    names: Names,
    finding: &Finding,
    cause: Cause,
    instance: &Instance,
    evidence: Option<&Evidence>,
) -> Vec<Timeline> {
    let pair = Pair::new(names, cause, instance, evidence);
    let mut participants = ParticipantList::new(Some(
        evidence.map_or(instance.byte_range, |evidence| evidence.byte_range),
    ));
    let mut signal = evidence.and_then(signal);
    for side in 0..2 {
        let actor = evidence.map_or(instance.actors[side], |it| it.sides[side].actor);
        let row = participants.row_of_access(names, pair.issuer(side), actor);
        let point = evidence.map(|evidence| evidence.sides[side].point);
        participants.marks.push(Mark { row, actor, point, is_fault: false });
        // The threads that pass the flag stand between the two that need it.
        for end in signal.take().into_iter().flatten() {
            let row = participants.row_of_thread(names, end);
            participants.signals.push((row, end.site));
        }
    }
    participants.missing = Some(words::missing(cause));
    let witness = finding.witness.clone().unwrap_or_default();
    let tell = |trial: Option<&Trial>, title: &str, is_intended: bool, shows_failure| {
        let outcome =
            if is_intended { words::as_intended(finding) } else { witness.summary.clone() };
        let telling =
            Telling { names, finding, participants: &participants, is_intended, shows_failure };
        telling.timeline(trial.map_or(&[], |trial| &trial.events), title, &outcome)
    };
    let intended = evidence.map(|evidence| &evidence.intended);
    let reversed = evidence.and_then(|evidence| evidence.reversed.as_ref());
    let title = match (evidence.is_some_and(|it| it.is_stale), finding.hazard) {
        (false, _) => "(2) goes first",
        (true, Some(Hazard::Raw)) => "(1) is not yet visible to (2)",
        (true, _) => "(1) takes effect after (2)",
    };
    match (cause, reversed) {
        // No schedule keeps a false promise, so it has no good run.
        (Cause::RestrictScope(_), Some(_)) if witness.value.is_some() => {
            vec![tell(reversed, "the compiler acts on the promise", false, true)]
        }
        (Cause::RestrictScope(_), _) => {
            vec![tell(intended, "two ways to the same bytes", false, false)]
        }
        (_, None) => vec![tell(intended, "nothing orders (1) and (2)", false, false)],
        (_, Some(_)) => vec![
            tell(intended, "(1), then (2)", true, false),
            tell(reversed, title, false, evidence.and_then(Evidence::new_fault).is_some()),
        ],
    }
}

/// Between two CTAs: the last flag that the second reads before its access, and that the first
/// wrote after its own. Gives the writer and the reader.
fn signal(evidence: &Evidence) -> Option<[Actor; 2]> {
    let [first, second] = evidence.sides.each_ref().map(|side| side.point);
    let trial = &evidence.intended;
    let between = trial.events.get(trial.find(first)?.0 + 1..trial.find(second)?.0)?;
    let flag = |event: &Event, cta: u32| match event.what {
        What::Access { byte_range, is_strong: true, .. } if event.warp.0 == cta => Some(byte_range),
        _ => None,
    };
    let (mut written, mut signal) = (HashMap::new(), None);
    for event in between.iter().filter(|event| event.actor.epoch.agent.is_warp()) {
        let writer = flag(event, second.cta).and_then(|byte_range| written.get(&byte_range));
        signal = writer.map(|&writer| [writer, event.actor]).or(signal);
        let byte_range = flag(event, first.cta).filter(|_| event.actor.writes());
        written.extend(byte_range.map(|byte_range| (byte_range, event.actor)));
    }
    signal.filter(|_| first.cta != second.cta)
}

pub fn participants_of_fault(names: Names, finding: &Finding, fault: &Fault) -> ParticipantList {
    let mut actors = Vec::from_iter(fault.actors.into_iter().flatten());
    // The thread that last changed what is awaited, or that left.
    let mut bystander = None;
    let mut participants = ParticipantList::new(None);
    match &fault.problem {
        Problem::Hang(hang) => {
            actors = hang.waiters.iter().map(|waiter| waiter.actor).collect();
            if let Some(&Awaited::Change { byte_range, left_by, .. }) =
                hang.waiters.first().map(|waiter| &waiter.awaited)
            {
                participants.focus = Some(byte_range);
                bystander = left_by.filter(|writer| writer.epoch.agent.is_warp());
            } else {
                bystander = hang.last_exit;
            }
            participants.is_hang = true;
        }
        Problem::DeadCta { .. } if actors.len() == 2 => participants.missing = Some("no barrier"),
        _ => {}
    }
    for actor in actors.into_iter().take(finding.accesses.len().min(MOST_WAITERS)) {
        let row = participants.row_of_access(names, actor, actor);
        participants.marks.push(Mark { row, actor, point: None, is_fault: true });
    }
    bystander.into_iter().for_each(|actor| _ = participants.row_of_thread(names, actor));
    participants
}

/// `None` for a finding with no thread at fault, such as a wrong output.
pub fn of_fault(
    names: Names,
    finding: &Finding,
    participants: &ParticipantList,
    events: &[Event],
) -> Option<Timeline> {
    let telling =
        Telling { names, finding, participants, is_intended: false, shows_failure: false };
    let title =
        if participants.is_hang { "the run up to the hang" } else { "the run up to the fault" };
    (!participants.marks.is_empty()).then(|| telling.timeline(events, title, &finding.message))
}
