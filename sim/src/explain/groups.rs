//! Groups incidents into findings and notes, by their source lines and the calls that lead to them.

use std::collections::BTreeSet;

use hashbrown::HashMap;
use indexmap::IndexMap;
use indexmap::map::Entry;

use super::{fault, token_ids};
use crate::WaivedBy;
use crate::explore::{Exploration, Finds, Found, Incident, Runner};
use crate::identity::{Chain, directions, waiver};
use crate::incident::{Problem, Site};
use crate::names::Names;
use crate::report::Topic;

/// The incidents that one finding or note stands for.
pub struct Group<'a> {
    pub(super) topic: Topic,
    pub(super) members: Vec<&'a Found>,
    pub(super) waiver: Option<WaivedBy>,
    pub(super) wants_witness: bool,
    pub(super) awaits_witness: bool,
    /// How many of its block want one.
    pub(super) witnesses: u64,
}

impl Group<'_> {
    /// Names it among the findings of one schedule, wherever its files lie.
    pub fn id(&self) -> u16 {
        let Topic { kind, lines, calls, .. } = &self.topic;
        token_ids::in_token(*kind as u64, lines.iter().chain(calls.iter().flatten()))
    }

    /// Where it points, or else what it is about.
    pub(super) fn subject<'n>(&self, names: Names<'n>) -> (Vec<Site>, String) {
        match &self.members[0].incident {
            Incident::Conflict(key, _) => (key.sites.into(), String::new()),
            Incident::Fault(_, fault) => match fault.problem {
                Problem::WrongOutput { buffer, .. } => {
                    let kernel = names.kernel(names.plans.len() - 1);
                    (Vec::new(), format!("{kernel} {}", names.buffers[buffer].name))
                }
                _ => (fault::sites(fault), String::new()),
            },
        }
    }

    /// The sites of each of its conflicts, sorted.
    fn pairs(&self) -> impl Iterator<Item = [Site; 2]> {
        self.members.iter().filter_map(|found| match &found.incident {
            Incident::Conflict(key, _) => Some(key.sites),
            Incident::Fault(..) => None,
        })
    }

    /// Settles whether the user lets it pass.
    fn waive(&mut self, runner: &Runner) {
        let (names, note_policy) = (runner.names(), &runner.options.note_policy);
        let (sites, subject) = self.subject(names);
        let pairs = Vec::from_iter(self.pairs());
        self.waiver = waiver(names, note_policy, self.topic.kind, &sites, &subject, &pairs);
        self.topic.waived = self.waiver.map(|by| match by {
            WaivedBy::Baseline => directions::of(names, &pairs),
            _ => BTreeSet::new(),
        });
    }
}

/// Those of the first schedules and of each block.
pub(super) fn all_groups<'a>(runner: &Runner, exploration: &'a Exploration) -> Vec<Group<'a>> {
    exploration.finds().flat_map(|(block, finds)| groups_of(runner, block, finds)).collect()
}

/// Those that are reported, in their order.
pub fn groups<'a>(runner: &Runner, exploration: &'a Exploration) -> Vec<Group<'a>> {
    Topic::reported(all_groups(runner, exploration), |group| &group.topic)
}

fn groups_of<'a>(runner: &Runner, block: u64, finds: &'a Finds) -> Vec<Group<'a>> {
    let mut known: HashMap<Site, Chain> = HashMap::new();
    let mut groups = IndexMap::<_, Group>::new();
    for found in finds.values() {
        let chain =
            |site| known.entry(site).or_insert_with(|| Chain::of(runner.names(), site)).clone();
        let chains = Vec::from_iter(token_ids::sites(&found.incident).into_iter().map(chain));
        let mut lines = Vec::from_iter(chains.iter().map(Chain::line));
        lines.sort();
        let (kind, grade) = (found.incident.kind(), found.grade);
        let calls = if grade.is_finding() { Chain::calls(&chains) } else { Vec::new() };
        let is_conflict = matches!(found.incident, Incident::Conflict(..));
        let key = (kind, grade.class(), lines.clone(), calls.clone());
        let topic =
            Topic { kind, grade, lines, calls, is_effect: false, waived: None, is_conflict, block };
        match groups.entry(key) {
            Entry::Vacant(entry) => {
                entry.insert(Group {
                    topic,
                    members: vec![found],
                    waiver: None,
                    wants_witness: false,
                    awaits_witness: false,
                    witnesses: 1,
                });
            }
            Entry::Occupied(mut entry) if topic.is_plain() && !entry.get().topic.is_plain() => {
                entry.get_mut().topic = topic;
                entry.get_mut().members.insert(0, found);
            }
            Entry::Occupied(mut entry) => entry.get_mut().members.push(found),
        }
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.iter_mut().filter(|it| it.topic.grade.is_finding()).for_each(|it| it.waive(runner));
    let is_finding = |group: &&mut Group| group.topic.grade.is_finding() && group.waiver.is_none();
    let findings = groups.iter_mut().filter(is_finding).collect();
    let reported = Topic::reported(findings, |group| &group.topic);
    let witnesses = reported.len().min(runner.options.most_witnesses);
    for group in reported.into_iter().take(witnesses) {
        (group.wants_witness, group.witnesses) = (runner.options.witnesses, witnesses as u64);
    }
    groups
}

/// A barrier that is missing in a library makes many races, and each witness takes several runs.
pub(super) fn put_off_witnesses(groups: &mut [Group]) {
    const LARGE_RUN: u64 = 1_000_000;
    let is_pair = |it: &&mut Group| it.wants_witness && it.topic.is_conflict && it.topic.block == 0;
    let pairs = groups.iter_mut().filter(is_pair).collect();
    let mut pairs = Topic::reported(pairs, |group| &group.topic);
    // The likeliest cause is the race that the code comes to first.
    pairs.sort_by_key(|it| it.pairs().map(|[first, second]| (second, first)).min());
    if pairs.len() > 2 && pairs.iter().map(|it| it.members[0].work).sum::<u64>() > LARGE_RUN {
        for group in pairs.into_iter().skip(1) {
            (group.wants_witness, group.awaits_witness) = (false, true);
        }
    }
}
