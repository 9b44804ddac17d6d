//! A list of cases: a line for each that opens, and their totals, which filter them.

use askama::Template;
use indexmap::{IndexMap, IndexSet};
use warpsift_ir::counted;
use warpsift_sim::timeline::Replay;

use super::{Section, filled};
use crate::render::{self, printable};
use crate::scenario::{Grade, Graded};
use crate::{Heading, Outcome, Status};

/// Findings of one case beyond these are only counted.
const MOST_LISTED: usize = 100;

pub struct CaseView {
    title: String,
    summary: String,
    status: Status,
    /// Whether its status says if a test passed, and not what a check found.
    is_test: bool,
    kinds: IndexSet<&'static str>,
    parts: Vec<Section>,
}

#[derive(Template)]
#[template(path = "html/case.html")]
struct Details<'a> {
    case: &'a CaseView,
    is_open: bool,
}

#[derive(Template)]
#[template(path = "html/totals.html")]
pub struct Totals<'a> {
    cases: String,
    /// For each status, worst first, a case that has it and how many do.
    statuses: Vec<(&'a CaseView, usize)>,
    kinds: IndexMap<&'static str, usize>,
}

impl CaseView {
    fn new(heading: &Heading, status: Status, summary: String, parts: Vec<Section>) -> Self {
        let (title, kinds) = (render::title(heading), IndexSet::new());
        CaseView { title, summary, status, is_test: false, kinds, parts }
    }

    pub fn of_check(outcome: &Outcome, replays: &[Replay], flags: &[String]) -> Self {
        let heading = &outcome.heading;
        let report = match &outcome.result {
            Ok(report) => report,
            Err(error) => {
                let parts = vec![Section::of_text(&render::error(error))];
                return CaseView::new(heading, Status::Error, "not checked".into(), parts);
            }
        };
        let sentence = |text: &str| Section::of_places(text, &[]);
        let assumed = heading.assumptions.iter().map(|text| sentence(&format!("assumed: {text}")));
        let mut parts = Vec::from_iter(assumed);
        parts.extend((!report.printed.is_empty()).then(|| Section::of_text(&report.printed)));
        for (index, finding) in report.findings.iter().take(MOST_LISTED).enumerate() {
            let command = render::replay_command(heading, flags, &finding.replay);
            parts.push(Section::of_finding(finding, replays.get(index), command.as_deref()));
        }
        if report.findings.len() > MOST_LISTED {
            let rest = report.findings.len() - MOST_LISTED;
            parts.push(sentence(&format!("The text report has {rest} more.")));
        }
        parts.extend(report.notes.iter().filter(|it| !it.is_in_baseline()).map(Section::of_note));
        parts.extend(report.stopped.iter().map(|stopped| sentence(&stopped.reason)));
        if !report.unreached.is_empty() {
            parts.push(Section::of_places("No run reached these", &report.unreached));
        }
        parts.extend(render::limit(&report.extent).as_deref().map(sentence));
        CaseView {
            kinds: report.findings.iter().map(|finding| finding.kind.name()).collect(),
            ..CaseView::new(heading, report.verdict.into(), render::summary(report), parts)
        }
    }

    pub fn of_audit(heading: &Heading, summary: String, parts: Vec<Section>) -> Self {
        CaseView::new(heading, Status::Clean, summary, parts)
    }

    pub fn unaudited(mut self) -> Self {
        self.summary += "; only a clean case is audited";
        self
    }

    pub fn graded(mut self, graded: &Graded) -> Self {
        self.is_test = true;
        self.status = match graded.result {
            Grade::Passed => Status::Clean,
            Grade::Inconclusive => Status::Inconclusive,
            Grade::Failed => Status::Findings,
            Grade::Error => Status::Error,
        };
        let Graded { expected, found, problems, .. } = graded;
        let expected = if expected.is_empty() { "nothing" } else { expected };
        let summary = format!("{}; expected {expected}, and found {found}", self.words());
        self.summary = printable(&summary).into_owned();
        self.parts.splice(..0, problems.iter().map(|problem| Section::of_places(problem, &[])));
        self
    }

    pub fn render(&self, is_open: bool) -> String {
        filled(&Details { case: self, is_open })
    }

    fn words(&self) -> &'static str {
        match (self.is_test, self.status) {
            (false, status) => status.words(),
            (true, Status::Clean) => "passed",
            (true, Status::Inconclusive) => "stopped",
            (true, Status::Findings) => "failed",
            (true, Status::Error) => "in error",
        }
    }

    /// Its class in the style sheet, and its sign.
    fn look(&self) -> (&'static str, char) {
        match self.status {
            Status::Clean => ("good", '✓'),
            Status::Inconclusive => ("unsure", '?'),
            Status::Findings => ("bad", '✗'),
            Status::Error => ("broken", '!'),
        }
    }
}

/// Every test that did not pass is open. So is the only case, or else the first with a fault.
pub fn are_open(cases: &[&CaseView]) -> Vec<bool> {
    let first = cases.iter().position(|case| case.status != Status::Clean);
    let is_open = |(index, case): (usize, &&CaseView)| {
        cases.len() == 1 || Some(index) == first || case.is_test && case.status != Status::Clean
    };
    cases.iter().enumerate().map(is_open).collect()
}

impl<'a> Totals<'a> {
    /// One check needs none.
    pub fn of(cases: &[&'a CaseView]) -> Option<Self> {
        let (mut statuses, mut kinds) = (IndexMap::new(), IndexMap::new());
        for &case in cases {
            statuses.entry(case.status.code()).or_insert((case, 0)).1 += 1;
            case.kinds.iter().for_each(|&kind| *kinds.entry(kind).or_default() += 1);
        }
        let mut statuses = Vec::from_iter(statuses.into_values());
        statuses.sort_by_key(|(case, _)| std::cmp::Reverse(case.status));
        let is_needed = cases.len() > 1 || cases.iter().any(|case| case.is_test);
        is_needed.then(|| Totals { cases: counted(cases.len() as u64, "case"), statuses, kinds })
    }
}
