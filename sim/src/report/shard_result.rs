//! What some of a case's schedules showed, in a form that joins with what the others did.
//!
//! Every report is a join: of one shard result, or of one from each shard. Each remark carries the place
//! of its block in the whole search, so a join picks the same ones however the blocks were dealt.

use std::collections::BTreeSet;

use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use warpsift_ir::NoteClass;

use super::Grade;
use crate::{Coverage, Extent, Finding, Kind, Label, Note, Report, Stopped, Verdict};

const NOTES_PER_CLASS: usize = 4;

/// A file's path and a line.
pub(crate) type Line = (String, u32);

/// One shard's part of a report; see [`crate::Options::shard`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShardResult {
    pub(crate) coverage: Coverage,
    #[serde(default)]
    pub(crate) extent: Extent,
    /// Of the first schedules, which every shard runs.
    pub(crate) common_schedules: u64,
    pub(crate) own_schedules: u64,
    pub(crate) printed: String,
    pub(crate) remarks: Vec<(Topic, Shown)>,
    /// What the first schedules left unreached, and the start of the first block that did reach it.
    pub(crate) unreached: Vec<(Label, Option<u64>)>,
    pub(crate) ending: Option<Shown>,
    /// A limit ended the whole search after this many schedules.
    pub(crate) cut_after: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Remark {
    Finding(Box<Finding>),
    Note(Note),
    Stopped(Stopped),
}

/// A remark, and its text for a reader that does not have the sources.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shown {
    remark: Remark,
    text: String,
}

/// What decides whether a finding or a note is reported, and in which place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Topic {
    pub kind: Kind,
    pub grade: Grade,
    pub lines: Vec<Line>,
    /// What tells findings on the same lines apart: the calls that led to each access.
    #[serde(default)]
    pub calls: Vec<Vec<Line>>,
    /// It is shown beneath its cause.
    #[serde(default)]
    pub is_effect: bool,
    /// It is let pass, in these directions of a baseline. It then stands in for no other finding.
    #[serde(default)]
    pub waived: Option<BTreeSet<String>>,
    pub is_conflict: bool,
    /// The start of the block that showed it; 0 for the first schedules.
    pub block: u64,
}

impl From<Remark> for Shown {
    fn from(remark: Remark) -> Self {
        Shown { remark, text: String::new() }
    }
}

impl Topic {
    /// A pair that is wrong outright says more than one that is only denied.
    pub fn is_plain(&self) -> bool {
        self.grade == Grade::Finding(None)
    }

    /// The earliest on each topic.
    pub fn distinct<T>(mut all: Vec<T>, topic: impl Fn(&T) -> &Topic) -> Vec<T> {
        all.sort_by_key(|item| topic(item).block);
        let mut seen = HashSet::new();
        all.retain(|item| {
            let it = topic(item);
            seen.insert((
                it.kind,
                it.grade.class(),
                it.is_plain(),
                it.lines.clone(),
                it.calls.clone(),
                it.waived.clone(),
            ))
        });
        all
    }

    /// Those that a report has: findings first, causes before their effects.
    pub fn reported<T>(all: Vec<T>, topic: impl Fn(&T) -> &Topic) -> Vec<T> {
        fn subject(it: &Topic) -> impl Ord {
            (!it.grade.is_finding(), it.kind, &it.lines, &it.calls, &it.waived)
        }
        let mut all = Topic::distinct(all, &topic);
        all.sort_by(|a, b| {
            let (a, b) = (topic(a), topic(b));
            (subject(a), !a.is_plain()).cmp(&(subject(b), !b.is_plain()))
        });
        all.dedup_by(|a, b| topic(a).grade.is_finding() && subject(topic(a)) == subject(topic(b)));
        let company =
            [Grade::Note(NoteClass::CoResidency), Grade::Finding(Some(NoteClass::CoResidency))];
        let needs_company = all.iter().any(|item| company.contains(&topic(item).grade));
        let (mut pairs, mut lines, mut notes) = (HashSet::new(), HashSet::new(), HashMap::new());
        all.retain(|item| {
            let it = topic(item);
            let is_news = match it.grade {
                Grade::Finding(_) if it.is_conflict => {
                    lines.insert(it.lines.clone());
                    it.waived.is_some() || pairs.insert((it.lines.clone(), it.calls.clone()))
                }
                _ if it.is_conflict => !lines.contains(&it.lines),
                grade => !(needs_company && grade == Grade::Note(NoteClass::LaunchOrder)),
            };
            is_news
                && it.grade.class().is_none_or(|class| {
                    *notes.entry(class).and_modify(|count| *count += 1).or_insert(1)
                        <= NOTES_PER_CLASS
                })
        });
        all
    }
}

impl ShardResult {
    /// Of a shard that was stopped before its first schedule.
    pub fn of_no_run(stopped: Stopped) -> Self {
        ShardResult {
            coverage: Coverage::Sampled,
            extent: Extent::default(),
            common_schedules: 0,
            own_schedules: 0,
            printed: String::new(),
            remarks: Vec::new(),
            unreached: Vec::new(),
            ending: Some(Remark::Stopped(stopped).into()),
            cut_after: None,
        }
    }

    /// Keeps a text with each remark, for [`Self::join`] to hand back.
    pub fn show(&mut self, text: impl Fn(&Remark) -> String) {
        for shown in self.remarks.iter_mut().map(|(_, shown)| shown).chain(&mut self.ending) {
            shown.text = text(&shown.remark);
        }
    }

    /// Takes over the help and the effects that these findings have been given since.
    pub fn amend(&mut self, findings: &[Finding]) {
        for (topic, shown) in &mut self.remarks {
            let Remark::Finding(own) = &mut shown.remark else { continue };
            let is_same = |other: &&Finding| other.replay == own.replay && other.id == own.id;
            topic.is_effect = findings.iter().flat_map(|it| &it.effects).any(|it| is_same(&it));
            if let Some(amended) = findings.iter().find(is_same) {
                **own = amended.clone();
            }
        }
    }

    /// The report of all these schedules, and the texts of its findings, its notes and its stop.
    pub fn join(mut shard_results: Vec<ShardResult>) -> (Report, Vec<String>) {
        let cut = |shard_result: &ShardResult| shard_result.cut_after.unwrap_or(u64::MAX);
        let end = shard_results.iter().map(cut).min().unwrap_or(u64::MAX);
        let ended = shard_results.iter().filter(|shard_result| shard_result.ending.is_some());
        let ending =
            ended.min_by_key(|shard_result| cut(shard_result)).and_then(|it| it.ending.clone());
        let is_complete =
            shard_results.iter().all(|shard_result| shard_result.coverage == Coverage::All);
        let mut report = Report {
            coverage: if is_complete { Coverage::All } else { Coverage::Sampled },
            unreached: unreached(&shard_results, end),
            ..Report::default()
        };
        if let Some(fullest) =
            shard_results.iter_mut().max_by_key(|shard_result| shard_result.common_schedules)
        {
            report.schedules = fullest.common_schedules;
            report.extent = std::mem::take(&mut fullest.extent);
            report.printed = std::mem::take(&mut fullest.printed);
        }
        let own = shard_results.iter().map(|shard_result| shard_result.own_schedules);
        report.schedules = own.fold(report.schedules, u64::saturating_add).min(end);
        let remarks = shard_results.into_iter().flat_map(|shard_result| shard_result.remarks);
        let remarks = remarks.filter(|(topic, _)| topic.block < end).collect();
        let mut remarks = Topic::reported(remarks, |(topic, _)| topic);
        remarks.retain(|(topic, _)| !topic.is_effect);
        remarks.sort_by_key(|(_, shown)| !matches!(shown.remark, Remark::Finding(_)));
        // These end threads, so if one is waived, what those would have done next was not checked.
        if remarks.iter().any(|(topic, shown)| {
            matches!(topic.kind, Kind::Deadlock | Kind::Assertion)
                && matches!(shown.remark, Remark::Note(Note { class: None, .. }))
        }) {
            report.coverage = Coverage::Sampled;
        }
        let mut texts = Vec::new();
        for Shown { remark, text } in remarks.into_iter().map(|(_, shown)| shown).chain(ending) {
            texts.push(text);
            match remark {
                Remark::Finding(finding) => report.findings.push(*finding),
                Remark::Note(note) => report.notes.push(note),
                Remark::Stopped(stopped) => report.stopped = Some(stopped),
            }
        }
        report.verdict = match (&report.findings[..], &report.stopped) {
            ([], None) => Verdict::Clean,
            ([], Some(_)) => Verdict::Inconclusive,
            _ => Verdict::Findings,
        };
        if report.verdict != Verdict::Clean {
            report.extent = Extent::default();
        }
        (report, texts)
    }
}

/// What no shard result reached before the search ended, one for each source line.
fn unreached(shard_results: &[ShardResult], end: u64) -> Vec<Label> {
    fn key(label: &Label) -> (&str, u32, &str) {
        (&label.location.file, label.location.line, &label.label)
    }
    let mut lists = shard_results
        .iter()
        .filter(|shard_result| shard_result.common_schedules > 0)
        .map(|shard_result| {
            let missed =
                shard_result.unreached.iter().filter(|(_, at)| at.is_none_or(|at| at >= end));
            missed.map(|(label, _)| label)
        });
    let mut labels = Vec::from_iter(lists.next().into_iter().flatten().cloned());
    for list in lists {
        let missed = HashSet::<_>::from_iter(list.map(key));
        labels.retain(|label| missed.contains(&key(label)));
    }
    labels.sort_by(|a, b| (key(a).0, key(a).1).cmp(&(key(b).0, key(b).1)));
    labels.dedup_by(|a, b| key(a) == key(b));
    labels
}
