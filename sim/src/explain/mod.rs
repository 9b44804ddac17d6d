//! Turns what a search found into a report: one finding for each pair of source lines and the calls
//! that lead to them, with its witness and its replay token.
//!
//! It says what order is missing, and gives no advice: that has to be checked, which takes a reader.

pub mod alone;
mod awaited;
mod calls;
mod clues;
mod conflict;
mod elements;
mod extent;
mod fault;
mod groups;
mod handover;
mod hang;
mod reach;
pub mod replay;
mod timeline;
mod token_ids;
mod usage;
mod witness;

use crate::explore::{Exploration, Found, Incident, Runner, Strategy, Token};
use crate::identity::fingerprint;
use crate::incident::Instance;
use crate::plan::Part;
use crate::precise::Halt;
use crate::report::{Grade, Shown, Topic};
use crate::{
    Finding, Kind, Label, Note, Remark, Report, ShardResult, Stopped, Waived, WaivedBy, Witness,
};
use groups::{Group, all_groups, groups, put_off_witnesses};
use reach::Reach;
use witness::{Evidence, Search};

/// Words again, with their witnesses, the findings of this exploration that were put off.
pub fn add_witnesses(runner: &mut Runner, exploration: &Exploration, report: &mut Report) {
    let (groups, learnt) = (groups(runner, exploration), runner.learnt());
    for finding in report.findings.iter_mut().filter(|it| it.clues.awaits_witness) {
        let token = Token::decode(&finding.replay).ok();
        let Some(group) = token.and_then(|it| replay::group_of(&groups, &it)) else { continue };
        let (mut whole, _) = describe(runner, group, true);
        runner.recall(&learnt);
        whole.clues.schedules = finding.clues.schedules;
        *finding = Finding { replay: finding.replay.clone(), ..whole };
    }
    report.shard_result.iter_mut().for_each(|shard_result| shard_result.amend(&report.findings));
}

/// Takes from the effects that have no witness all that rests on which access is meant to be first.
pub fn drop_guesses(report: &mut Report) {
    let effects = report.findings.iter_mut().flat_map(|it| &mut it.effects);
    for effect in effects.filter(|it| it.clues.awaits_witness) {
        (effect.hazard, effect.cause, effect.missing) = (None, None, None);
        effect.details.clear();
        effect.related.clear();
    }
    report.shard_result.iter_mut().for_each(|shard_result| shard_result.amend(&report.findings));
}

/// A group's finding, without its token, and the runs that bear it out.
pub fn describe(
    runner: &mut Runner,
    group: &Group,
    wants_witness: bool,
) -> (Finding, Option<Evidence>) {
    let first = group.members[0];
    let (mut finding, evidence) = match &first.incident {
        Incident::Fault(key, fault) => (fault::finding(runner.names(), key, fault), None),
        Incident::Conflict(key, _) => {
            let examples = examples(group);
            let evidence = wants_witness
                .then(|| Search::new(runner).best(&examples, group.witnesses))
                .flatten();
            let pair =
                conflict::Pair::new(runner.names(), key.cause, &examples[0].1, evidence.as_ref());
            (if group.awaits_witness { pair.without_direction() } else { pair.finding() }, evidence)
        }
    };
    if wants_witness && finding.witness.is_none() {
        let summary = match (&first.incident, first.schedule.strategy) {
            (Incident::Conflict(..), _) => {
                Some("the two orders were not compared, so no value is shown".to_owned())
            }
            (_, _) if !first.depends_on_schedule => None,
            _ if first.delays_a_read => {
                Some("it shows when a write overtakes an earlier relaxed read of its thread".into())
            }
            _ if first.schedule.lags => {
                Some("it shows when a lane falls behind its warp at an mbarrier".into())
            }
            (_, strategy) => Some(format!("it shows when {}", strategy.description()))
                .filter(|_| strategy != Strategy::Forward),
        };
        finding.witness = summary.map(|summary| Witness { summary, ..Witness::default() });
    }
    if let Grade::Finding(Some(class)) = group.topic.grade {
        finding.idiom = Some(class);
    }
    let (sites, subject) = group.subject(runner.names());
    finding.id = fingerprint(runner.names(), finding.kind, &sites, &subject);
    calls::show(&mut finding);
    let launch = finding.accesses.first().map_or(0, |access| access.launch);
    if let Some(program) = runner.plans.get(launch).map(|plan| &plan.launch.module.program) {
        let is_own = |remark: &&warpsift_ir::Remark| {
            finding.accesses.iter().any(|access| access.origins.first() == Some(&remark.origin))
        };
        // A folded barrier lies at neither access.
        let has_own = program.rewrites.iter().any(|remark| is_own(&remark));
        let concerned = program
            .rewrites
            .iter()
            .filter(|remark| is_own(remark) || !(has_own || finding.kind == Kind::Restrict));
        let remarks: indexmap::IndexSet<String> =
            concerned.map(|remark| remark.text.clone()).collect();
        finding.details.extend(remarks.into_iter().take(4));
    }
    (finding, evidence)
}

/// Examples with the first member's cause and schedule, a few of each member before more of any.
fn examples<'a>(group: &Group<'a>) -> Vec<(&'a Found, Instance)> {
    let Incident::Conflict(first, _) = &group.members[0].incident else { return Vec::new() };
    let mut examples = Vec::new();
    for &found in group.members.iter().filter(|found| found.schedule == group.members[0].schedule) {
        if let Incident::Conflict(key, conflict) = &found.incident
            && key.cause == first.cause
        {
            examples.extend(
                conflict
                    .instances
                    .iter()
                    .enumerate()
                    .map(|(rank, &instance)| (rank, found, instance)),
            );
        }
    }
    let widest = examples.iter().map(|example| example.2.separation()).max();
    examples.retain(|example| Some(example.2.separation()) == widest);
    examples.sort_by_key(|example| example.0);
    examples.into_iter().map(|(_, found, instance)| (found, instance)).take(24).collect()
}

fn note(finding: Finding, group: &Group) -> Note {
    let (class, waiver) = (group.topic.grade.class(), group.waiver);
    let directions = group.topic.waived.clone().unwrap_or_default();
    let message = match class {
        Some(class) => class.summary().to_owned(),
        None if waiver == Some(WaivedBy::Baseline) => {
            format!("in the baseline: {}", finding.message)
        }
        None => format!("allowed here: {}", finding.message),
    };
    let place =
        |access: crate::Participant| Label { location: access.location, label: access.label };
    let waived = waiver.map(|by| Waived { kind: finding.kind, id: finding.id, by, directions });
    Note { class, message, places: finding.accesses.into_iter().map(place).collect(), waived }
}

/// `input` is the fingerprint for a finding's token.
fn remark(runner: &mut Runner, group: &Group, input: u32, first_schedules: u64) -> Remark {
    let (mut finding, _) = describe(runner, group, group.wants_witness);
    if !group.topic.grade.is_finding() || group.waiver.is_some() {
        return Remark::Note(note(finding, group));
    }
    let schedule = group.members[0].schedule.clone();
    let fixed = [Strategy::Forward].iter().chain(Strategy::ADVERSARIAL);
    let turn = fixed.zip(1..).find(|(strategy, _)| **strategy == schedule.strategy);
    finding.clues.schedules =
        (group.topic.block == 0).then(|| turn.map_or(first_schedules, |it| it.1));
    finding.replay = Token { input: Some(input), finding: group.id(), schedule }.encode();
    Remark::Finding(Box::new(finding))
}

/// Each is worded as if it were the only one, since a shard does not know which will be reported.
fn remarks(runner: &mut Runner, exploration: &mut Exploration) -> Vec<(Topic, Shown)> {
    let mut input = 0;
    if exploration.has_finding() {
        exploration.keep_first_result(runner);
        runner.roll_back();
        input = if runner.options.replays { Token::fingerprint(runner) } else { 0 };
    }
    let mut groups = match runner.options.shard {
        Some(_) => Topic::distinct(all_groups(runner, exploration), |group| &group.topic),
        None => groups(runner, exploration),
    };
    if runner.options.spares_effects {
        put_off_witnesses(&mut groups);
    }
    let learnt = groups.iter().any(|group| group.wants_witness).then(|| runner.learnt());
    let word = |group: Group| {
        let remark = remark(runner, &group, input, exploration.schedules);
        learnt.iter().filter(|_| group.wants_witness).for_each(|learnt| runner.recall(learnt));
        (group.topic, remark.into())
    };
    groups.into_iter().map(word).collect()
}

pub fn report(runner: &mut Runner, exploration: &mut Exploration) -> Report {
    let reach = Reach::of(runner, &exploration.blocks);
    let shard_result = ShardResult {
        coverage: exploration.coverage,
        extent: extent::of(runner, exploration),
        common_schedules: exploration.schedules,
        own_schedules: exploration.schedules_in_blocks,
        printed: std::mem::take(&mut exploration.printed),
        unreached: reach.unreached,
        ending: stopped(runner, exploration).map(|stopped| Remark::Stopped(stopped).into()),
        cut_after: exploration.cut_after,
        remarks: remarks(runner, exploration),
    };
    Report {
        outcomes: std::mem::take(&mut exploration.outcomes).into_iter().collect(),
        reached: reach.offsets,
        shard_result: runner.options.shard.map(|_| Box::new(shard_result.clone())),
        ..ShardResult::join(vec![shard_result]).0
    }
}

fn stopped(runner: &Runner, exploration: &Exploration) -> Option<Stopped> {
    let (reason, at) = match exploration.halt {
        Some(Halt::Unmodelled(actor, what)) => {
            (format!("{what} is not modelled"), Some(runner.names().location(actor.site)))
        }
        Some(Halt::StepLimit(actor)) => {
            let (limit, thread) = (runner.options.step_limit, runner.names().thread(actor));
            (
                format!(
                    "the limit of {limit} steps was reached, with {thread} still going \
                     round this loop"
                ),
                Some(runner.names().location(actor.site)),
            )
        }
        Some(Halt::Enough) => {
            let clusters = exploration.last_part.as_ref().map_or(&[][..], Part::clusters);
            let run: u32 =
                clusters.iter().map(|&(launch, _)| runner.plans[launch].cluster_size).sum();
            let plans = clusters.first().map_or(&[][..], |&(launch, _)| runner.phase_of(launch));
            let all: u32 = plans.iter().map(|plan| plan.ctas()).sum();
            let message = format!(
                "{run} of {all} CTAs showed a fault, so the check stopped there; `--whole-grid` runs them all"
            );
            (message, None)
        }
        Some(_) => ("the check was stopped before it ended".to_owned(), None),
        None if exploration.is_exhausted => (
            format!(
                "the exhaustive search reached its limit of steps after {} schedules",
                exploration.schedules
            ),
            None,
        ),
        None => return None,
    };
    Some(Stopped { reason, at })
}
