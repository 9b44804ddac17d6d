//! Turns what a search found into a report: one finding for each pair of source lines, with its
//! witness and its replay token.

mod advice;
mod clues;
mod conflict;
mod fault;
mod handover;
mod names;
mod reach;
pub mod replay;
mod timeline;
mod witness;

use hashbrown::HashMap;
use indexmap::IndexMap;
use indexmap::map::Entry;
use warpsift_ir::{Idiom, Language};

use crate::bits::Digest;
use crate::detect::{Instance, Site};
use crate::explore::{Exploration, Finds, Found, Grade, Incident, Runner, Strategy, Token};
use crate::machine::Halt;
use crate::plan::Part;
use crate::portion::{Line, Shown, Topic};
use crate::{Finding, Kind, Label, Location, Note, Portion, Remark, Report, Stopped, Witness};
use names::Names;
use reach::{ACCESS, Reach, what_it_is};
use witness::{Evidence, Search};

/// The further findings of the opening, or of one block, are reported without a witness.
const MOST_WITNESSES: usize = 32;

/// The incidents that one finding or note stands for.
pub struct Group<'a> {
    topic: Topic,
    members: Vec<&'a Found>,
    wants_witness: bool,
}

impl Group<'_> {
    /// Names it among the findings of one schedule, wherever its files lie.
    pub fn id(&self) -> u16 {
        let lines = self.topic.lines.iter().map(|&(_, line)| u64::from(line));
        (lines.fold(Digest(self.topic.kind as u64), Digest::word).0 >> 48) as u16
    }

    fn is_waived(&self, runner: &Runner) -> bool {
        match &self.members[0].incident {
            Incident::Conflict(key, _) => is_waived(runner, self.topic.kind, key.sites),
            Incident::Fault(_, fault) => is_waived(runner, self.topic.kind, fault::sites(fault)),
        }
    }
}

pub fn names<'a>(runner: &'a Runner) -> Names<'a> {
    Names { plans: runner.plans, buffers: runner.memory.buffers }
}

/// Compiled code with no line information has no lines to tell its unrolled accesses apart by, so
/// the loads, or the stores, that follow one barrier count as the first of them.
fn line_of(names: Names, site: Site) -> Line {
    let program = names.program(site);
    let is_bare = |site| program.sources.users_frame(names.origins(site)).is_none();
    let kind = |site| {
        names
            .op(site)
            .filter(|op| what_it_is(op) == Some(ACCESS))
            .map(|op| (std::mem::discriminant(op), op.access().map(|access| access.address.space)))
    };
    let mut first = site;
    if program.language != Language::Scenario && kind(site).is_some() && is_bare(site) {
        let earlier = (0..site.pc).rev().map(|pc| Site { pc, ..site });
        let stretch = earlier.take_while(|&other| {
            names.op(other).and_then(what_it_is).is_none_or(|what| what == ACCESS)
        });
        first = stretch
            .filter(|&other| kind(other) == kind(site) && is_bare(other))
            .last()
            .unwrap_or(site);
    }
    let Location { file, line, .. } = names.location(first);
    (file, line)
}

/// Those of the opening and of each block.
fn all_groups<'a>(runner: &Runner, exploration: &'a Exploration) -> Vec<Group<'a>> {
    exploration.finds().flat_map(|(block, finds)| groups_of(runner, block, finds)).collect()
}

/// Those that are reported, in their order.
pub fn groups<'a>(runner: &Runner, exploration: &'a Exploration) -> Vec<Group<'a>> {
    Topic::reported(all_groups(runner, exploration), |group| &group.topic)
}

fn groups_of<'a>(runner: &Runner, block: u64, finds: &'a Finds) -> Vec<Group<'a>> {
    let mut lines_of: HashMap<Site, Line> = HashMap::new();
    let mut groups: IndexMap<(Kind, Option<Idiom>, Vec<Line>), Group> = IndexMap::new();
    for found in finds.values() {
        let sites: Vec<Site> = match &found.incident {
            Incident::Conflict(key, _) => key.sites.into(),
            Incident::Fault(key, _)
                if key.kind == Kind::DivergentBarrier && key.idiom.is_none() =>
            {
                key.sites.into_iter().flatten().collect()
            }
            Incident::Fault(key, _) => key.sites[0].into_iter().collect(),
        };
        let line = |site: Site| {
            lines_of.entry(site).or_insert_with(|| line_of(names(runner), site)).clone()
        };
        let mut lines: Vec<Line> = sites.into_iter().map(line).collect();
        lines.sort();
        let (kind, grade) = (found.incident.kind(), found.grade);
        let is_conflict = matches!(found.incident, Incident::Conflict(..));
        let topic = Topic { kind, grade, lines: lines.clone(), is_conflict, block };
        match groups.entry((kind, grade.class(), lines)) {
            Entry::Vacant(entry) => {
                entry.insert(Group { topic, members: vec![found], wants_witness: false });
            }
            Entry::Occupied(mut entry) if topic.is_plain() && !entry.get().topic.is_plain() => {
                entry.get_mut().topic = topic;
                entry.get_mut().members.insert(0, found);
            }
            Entry::Occupied(mut entry) => entry.get_mut().members.push(found),
        }
    }
    let mut groups = Vec::from_iter(groups.into_values());
    let is_finding =
        |group: &&mut Group| group.topic.grade.is_finding() && !group.is_waived(runner);
    let findings = groups.iter_mut().filter(is_finding).collect();
    for group in Topic::reported(findings, |group| &group.topic).into_iter().take(MOST_WITNESSES) {
        group.wants_witness = runner.options.witnesses;
    }
    groups
}

/// A group's finding, without its token, and the runs that bear it out.
pub fn describe(
    runner: &mut Runner,
    group: &Group,
    wants_witness: bool,
) -> (Finding, Option<Evidence>) {
    let first = group.members[0];
    let (mut finding, evidence) = match &first.incident {
        Incident::Fault(key, fault) => (fault::finding(names(runner), key, fault), None),
        Incident::Conflict(key, _) => {
            let examples = examples(group);
            let evidence = if wants_witness { Search::new(runner).best(&examples) } else { None };
            (
                conflict::Pair::new(names(runner), key.cause, &examples[0].1, evidence.as_ref())
                    .finding(),
                evidence,
            )
        }
    };
    if wants_witness && finding.witness.is_none() {
        let summary = match (&first.incident, first.schedule.strategy) {
            (Incident::Conflict(..), _) => {
                Some("the two orders were not compared, so no value is shown".to_owned())
            }
            (_, _) if !first.depends_on_schedule => None,
            (_, strategy) => Some(format!("it shows when {}", strategy.description()))
                .filter(|_| strategy != Strategy::Forward),
        };
        finding.witness = summary.map(|summary| Witness { summary, ..Witness::default() });
    }
    if let Grade::Finding(Some(idiom)) = group.topic.grade {
        finding.idiom = Some(idiom);
    }
    let launch = finding.accesses.first().map_or(0, |access| access.launch);
    if let Some(program) = runner.plans.get(launch).map(|plan| &plan.launch.module.program) {
        let is_own = |remark: &&warpsift_ir::Remark| {
            finding.accesses.iter().any(|access| access.input_span == remark.origin.span())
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

/// Whether an incident at these sites will be printed as a note, because the user allows it there.
pub fn is_waived(runner: &Runner, kind: Kind, sites: impl IntoIterator<Item = Site>) -> bool {
    let leniency = &runner.options.leniency;
    !leniency.waivers.is_empty()
        && sites.into_iter().any(|site| leniency.waives(kind, &names(runner).location(site)))
}

fn note(finding: Finding, class: Option<Idiom>) -> Note {
    let message = class.map_or_else(
        || format!("allowed here: {}", finding.message),
        |class| class.summary().to_owned(),
    );
    Note {
        class,
        message,
        places: finding
            .accesses
            .into_iter()
            .map(|access| Label { location: access.location, label: access.label })
            .collect(),
    }
}

/// `input` is the fingerprint for a finding's token.
fn remark(runner: &mut Runner, group: &Group, input: u32) -> Remark {
    let (finding, _) = describe(runner, group, group.wants_witness);
    if !group.topic.grade.is_finding() || group.is_waived(runner) {
        return Remark::Note(note(finding, group.topic.grade.class()));
    }
    let token = Token { input, finding: group.id(), schedule: group.members[0].schedule.clone() };
    Remark::Finding(Box::new(Finding { replay: token.encode(), ..finding }))
}

/// Each is worded as if it were the only one, since a shard does not know which will be reported.
fn remarks(runner: &mut Runner, exploration: &mut Exploration) -> Vec<(Topic, Shown)> {
    let mut input = 0;
    if exploration.has_finding() {
        exploration.keep_first_result(runner);
        runner.roll_back();
        input = Token::fingerprint(runner);
    }
    let groups = match runner.options.shard {
        Some(_) => Topic::distinct(all_groups(runner, exploration), |group| &group.topic),
        None => groups(runner, exploration),
    };
    let learnt = groups.iter().any(|group| group.wants_witness).then(|| runner.learnt());
    let word = |group: Group| {
        let remark = remark(runner, &group, input);
        learnt.iter().filter(|_| group.wants_witness).for_each(|learnt| runner.recall(learnt));
        (group.topic, remark.into())
    };
    groups.into_iter().map(word).collect()
}

pub fn report(runner: &mut Runner, exploration: &mut Exploration) -> Report {
    let reach = Reach::of(runner, &exploration.blocks);
    let portion = Portion {
        coverage: exploration.coverage,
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
        portion: runner.options.shard.map(|_| Box::new(portion.clone())),
        ..Portion::join(vec![portion]).0
    }
}

fn stopped(runner: &Runner, exploration: &Exploration) -> Option<Stopped> {
    let (reason, at) = match exploration.halt {
        Some(Halt::StepLimit(actor)) => {
            let (limit, thread) = (runner.options.step_limit, names(runner).thread(actor));
            (
                format!(
                    "the limit of {limit} steps was reached, with {thread} still going \
                     round this loop"
                ),
                Some(names(runner).location(actor.site)),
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
