//! Turns the events of a watched run into a timeline.
//!
//! A cast says which threads get a row. Their events become moments, the moments far from the
//! finding are folded away, and what is left is put into words. No order is worked out here: an
//! arrow is drawn where the machine's own clocks say that one thread came to know of another.

mod cast;
mod edges;
mod fold;
mod moments;
mod steps;
mod waits;
mod words;

use super::conflict::Pair;
use super::names::Names;
use super::witness::{Evidence, Trial};
use crate::detect::{Awaited, Cause, Fault, Instance, Problem};
use crate::machine::Event;
use crate::timeline::Timeline;
use crate::{Finding, Hazard};
use cast::{Cast, Mark};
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
    let mut cast = Cast::new(Some(evidence.map_or(instance.spot, |evidence| evidence.spot)));
    for side in 0..2 {
        let actor = evidence.map_or(instance.actors[side], |it| it.sides[side].actor);
        let row = cast.row_of_access(names, pair.issuer(side), actor);
        let point = evidence.map(|evidence| evidence.sides[side].point);
        cast.marks.push(Mark { row, actor, point, is_fault: false });
    }
    cast.missing = Some(words::missing(cause));
    let summary = finding.witness.as_ref().map_or("", |witness| &witness.summary);
    let tell = |trial: Option<&Trial>, title: &str, is_intended: bool, outcome: &str| {
        let is_stale = !is_intended && evidence.is_some_and(|evidence| evidence.is_stale);
        let telling = Telling { names, finding, cast: &cast, is_intended, is_stale };
        telling.timeline(trial.map_or(&[], |trial| &trial.events), title, outcome)
    };
    let Some((evidence, reversed)) = evidence.and_then(|it| Some((it, it.reversed.as_ref()?)))
    else {
        let trial = evidence.map(|evidence| &evidence.intended);
        return vec![tell(trial, "nothing orders (1) and (2)", false, summary)];
    };
    let title = match (evidence.is_stale, finding.hazard) {
        (false, _) => "(2) goes first",
        (true, Some(Hazard::Raw)) => "(1) is not yet visible to (2)",
        (true, _) => "(1) takes effect after (2)",
    };
    vec![
        tell(Some(&evidence.intended), "(1), then (2)", true, &words::as_intended(finding)),
        tell(Some(reversed), title, false, summary),
    ]
}

pub fn cast_of_fault(names: Names, finding: &Finding, fault: &Fault) -> Cast {
    let mut actors = Vec::from_iter(fault.actors.into_iter().flatten());
    // The thread that last changed what is awaited, or that left.
    let mut bystander = None;
    let mut cast = Cast::new(None);
    match &fault.problem {
        Problem::Hang(hang) => {
            actors = hang.waiters.iter().map(|waiter| waiter.actor).collect();
            if let Some(&Awaited::Change { spot, left_by, .. }) =
                hang.waiters.first().map(|waiter| &waiter.awaited)
            {
                cast.focus = Some(spot);
                bystander = left_by.filter(|writer| writer.stamp.agent.is_warp());
            } else {
                bystander = hang.last_exit;
            }
            cast.is_hang = true;
        }
        Problem::DeadCta { .. } if actors.len() == 2 => cast.missing = Some("no barrier"),
        _ => {}
    }
    for actor in actors.into_iter().take(finding.accesses.len().min(MOST_WAITERS)) {
        let row = cast.row_of_access(names, actor, actor);
        cast.marks.push(Mark { row, actor, point: None, is_fault: true });
    }
    bystander.into_iter().for_each(|actor| _ = cast.row_of_thread(names, actor));
    cast
}

/// `None` for a finding with no thread at fault, such as a wrong output.
pub fn of_fault(
    names: Names,
    finding: &Finding,
    cast: &Cast,
    events: &[Event],
) -> Option<Timeline> {
    let telling = Telling { names, finding, cast, is_intended: false, is_stale: false };
    let title = if cast.is_hang { "the run up to the hang" } else { "the run up to the fault" };
    (!cast.marks.is_empty()).then(|| telling.timeline(events, title, &finding.message))
}
