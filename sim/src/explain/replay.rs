//! Runs a finding again, from its token or straight after its check, and draws it.

use warpsift_ir::InputError;

use super::alone::run_alone;
use super::groups::{Group, groups};
use super::witness::{Search, TOO_LARGE_TO_REPEAT};
use super::{describe, timeline, token_ids};
use crate::explore::{Exploration, Extras, Incident, Runner, Schedule, Strategy, Token, explore};
use crate::timeline::Replay;
use crate::{Finding, Report};

const AGAIN: &str =
    "give the flags of the check too, or run `warpsift check` again for a new token";

pub fn replay(runner: &mut Runner, text: &str) -> Result<Replay, InputError> {
    let token = Token::decode(text)?;
    let Some(input) = token.input else { return search_afresh(runner, &token, text) };
    // This commits the leading launches that every schedule runs alike, as the check did.
    let (mut exploration, _) = Exploration::first_run(runner);
    runner.roll_back();
    if Token::fingerprint(runner) != input {
        let message = "this token is for another input, target or set of flags";
        return Err(InputError::new(message).with_help(AGAIN));
    }
    if token.schedule != Schedule::of(Strategy::Forward) {
        exploration = run_alone(runner, &token.schedule, None);
    }

    let groups = groups(runner, &exploration);
    let group = group_of(&groups, &token).ok_or_else(|| {
        InputError::new("this token's schedule does not show its finding").with_help(AGAIN)
    })?;
    Ok(draw(runner, group, text))
}

/// A token of an earlier version names its finding by lines, and its schedule is only one more to try.
fn search_afresh(runner: &mut Runner, token: &Token, text: &str) -> Result<Replay, InputError> {
    let mut exploration = explore(runner);
    let run = runner.run(&token.schedule, Extras::default());
    exploration.add(runner.options, &token.schedule, run);
    let is_meant = |group: &&Group| {
        let mut lines = group
            .members
            .iter()
            .map(|found| token_ids::by_lines_alone(runner.names(), &found.incident));
        group.topic.grade.is_finding() && lines.any(|lines| lines == token.finding)
    };
    let groups = groups(runner, &exploration);
    let group = groups.iter().find(is_meant).ok_or_else(|| {
        InputError::new("this input does not show the token's finding").with_help(AGAIN)
    })?;
    Ok(draw(runner, group, text))
}

/// The first `most` findings of a report that this exploration has just given.
pub fn of_report(
    runner: &mut Runner,
    exploration: &Exploration,
    report: &Report,
    most: usize,
) -> Vec<Replay> {
    if most.min(report.findings.len()) == 0 {
        return Vec::new();
    }
    let groups = groups(runner, exploration);
    let drawn = |finding: &Finding| {
        let group = group_of(&groups, &Token::decode(&finding.replay).ok()?)?;
        let is_wanted = !runner.options.monitor.should_stop();
        let mut replay = is_wanted.then(|| draw(runner, group, &finding.replay))?;
        let Finding { help, fix, effects, .. } = finding.clone();
        replay.finding = Finding { help, fix, effects, ..replay.finding };
        Some(replay)
    };
    report.findings.iter().take(most).map_while(drawn).collect()
}

pub(super) fn group_of<'g, 'a>(groups: &'g [Group<'a>], token: &Token) -> Option<&'g Group<'a>> {
    let named = groups.iter().filter(|it| it.topic.grade.is_finding() && it.id() == token.finding);
    named.min_by_key(|it| it.waiver.is_some())
}

fn draw(runner: &mut Runner, group: &Group, token: &str) -> Replay {
    let (finding, evidence) = describe(runner, group, true);
    let found = group.members[0];
    let mut waits = None;
    let timelines = match (&found.incident, &evidence) {
        (Incident::Conflict(key, conflict), evidence) => {
            let instance = &conflict.instances[0];
            timeline::of_conflict(runner.names(), &finding, key.cause, instance, evidence.as_ref())
        }
        (Incident::Fault(_, fault), _) => {
            let participants = timeline::participants_of_fault(runner.names(), &finding, fault);
            let probe = participants.probe().filter(|_| found.work <= TOO_LARGE_TO_REPEAT);
            let trial = probe.map(|probe| Search::new(runner).trial(&found.schedule, probe));
            let events = trial.map(|trial| trial.events).unwrap_or_default();
            waits = timeline::waits(runner.names(), fault);
            Vec::from_iter(timeline::of_fault(runner.names(), &finding, &participants, &events))
        }
    };
    let plan = finding.accesses.first().map(|access| &runner.plans[access.launch]);
    let threads = plan.map_or(0, |plan| plan.threads as u64 * u64::from(plan.ctas()));
    Replay { finding: Finding { replay: token.to_owned(), ..finding }, timelines, waits, threads }
}
