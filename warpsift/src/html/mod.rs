//! Self-contained pages: a finding's source beside its runs, which can be stepped through.
//!
//! A [`Page`] is a title and some [`Section`]s. Everything is drawn here, as HTML and SVG, so a page
//! reads the same with scripts off; its one script only moves the cursor. A user's text reaches a
//! page only through a template, which escapes it.
//!
//! ```
//! use warpsift::html::{Page, Section};
//! use warpsift::sim::Options;
//!
//! let mut case = warpsift::Loader::default().load("triton-11731")?.remove(0);
//! let (outcome, replays) = case.illustrate(&Options::default());
//! let html = Page::new("a report", vec![Section::of_check(&outcome, &replays, &[])]).render();
//! assert!(html.contains("dead-cta-access"));
//! # Ok::<(), warpsift::ir::InputError>(())
//! ```

mod chart;
mod finding;
mod graph;
mod listing;
pub(crate) mod site;
mod text;

use askama::Template;
use warpsift_models::litmus::Test;
use warpsift_sim::timeline::Replay;
use warpsift_sim::{Finding, Label, Note, Verdict};

use crate::litmus::{self, Ruling};
use crate::render::{self, plain, printable};
use crate::{Heading, Outcome};
use listing::{Listing, Pin};
use text::Prose;

/// Findings of one case beyond these are listed without their runs.
pub(crate) const MOST_DRAWN: usize = 8;
/// Findings of one case beyond these are only counted.
const MOST_LISTED: usize = 100;

#[derive(Template)]
#[template(path = "html/page.html")]
pub struct Page {
    title: String,
    sections: Vec<Section>,
    has_open_case: bool,
    is_in_site: bool,
}

/// A part of a page, already escaped.
#[derive(Clone, Debug)]
pub struct Section(String);

#[derive(Template)]
#[template(path = "html/case.html")]
struct CaseView {
    title: String,
    summary: String,
    is_clean: bool,
    is_open: bool,
    parts: Vec<Section>,
}

#[derive(Template)]
#[template(path = "html/places.html")]
struct Places {
    title: Prose,
    listings: Vec<Listing>,
}

#[derive(Template)]
#[template(path = "html/figure.html")]
struct Figure {
    /// Already escaped.
    svg: Option<String>,
    text: String,
}

impl Page {
    pub fn new(title: &str, sections: Vec<Section>) -> Self {
        let title = printable(title).into_owned();
        Page { title, sections, has_open_case: false, is_in_site: false }
    }

    pub fn add(&mut self, section: Section) {
        self.sections.push(section);
    }

    /// Adds one of many cases. Each is one line until it is opened, but for the first with a fault.
    pub fn add_check(&mut self, outcome: &Outcome, replays: &[Replay], flags: &[String]) {
        let case = CaseView::new(outcome, replays, flags);
        let is_open = !case.is_clean && !std::mem::replace(&mut self.has_open_case, true);
        self.add(Section::of(&CaseView { is_open, ..case }));
    }

    /// The whole document.
    pub fn render(&self) -> String {
        filled(self)
    }
}

fn filled(template: &impl Template) -> String {
    template.render().expect("a template of strings and numbers cannot fail")
}

impl Section {
    fn of(template: &impl Template) -> Self {
        Section(filled(template))
    }

    /// A case's findings and notes. `flags` are those of the check that a replay needs too.
    pub fn of_check(outcome: &Outcome, replays: &[Replay], flags: &[String]) -> Self {
        Self::of(&CaseView::new(outcome, replays, flags))
    }

    /// A finding, with its runs if it has been replayed, and the command that replays it.
    pub fn of_finding(finding: &Finding, replay: Option<&Replay>, command: Option<&str>) -> Self {
        Self::of(&finding::View::new(finding, replay, command))
    }

    /// Source lines, each with its label under it.
    pub fn of_places(title: &str, places: &[Label]) -> Self {
        let pins = Vec::from_iter(places.iter().map(Pin::of_label));
        Self::of(&Places { title: Prose::new(title), listings: listing::of_pins(&pins) })
    }

    /// Text as a terminal shows it.
    pub fn of_text(text: &str) -> Self {
        Self::of(&Figure { svg: None, text: printable(&plain(text)).into_owned() })
    }

    /// A litmus test's answer, under the execution that explains it.
    pub fn of_litmus(heading: &str, test: &Test, ruling: &Ruling) -> Self {
        let svg = ruling.execution().map(|execution| litmus::svg(test, ruling.question, execution));
        let text = printable(&plain(&litmus::describe(heading, test, ruling))).into_owned();
        Self::of(&Figure { svg, text })
    }

    fn of_note(note: &Note) -> Self {
        let class = note.class.map_or("allowed", |class| class.name());
        Self::of_places(&format!("Note, `{class}`: {}", note.message), &note.places)
    }
}

impl CaseView {
    fn new(outcome: &Outcome, replays: &[Replay], flags: &[String]) -> Self {
        let (heading, title) = (&outcome.heading, render::title(&outcome.heading));
        let report = match &outcome.result {
            Ok(report) => report,
            Err(error) => {
                let (summary, parts) =
                    ("not checked".into(), vec![Section::of_text(&render::error(error))]);
                return CaseView { title, summary, is_clean: false, is_open: true, parts };
            }
        };
        let mut parts = Vec::from_iter(assumptions(heading));
        for (index, finding) in report.findings.iter().take(MOST_LISTED).enumerate() {
            let command = render::replay_command(heading, flags, &finding.replay);
            parts.push(Section::of_finding(finding, replays.get(index), command.as_deref()));
        }
        if report.findings.len() > MOST_LISTED {
            let rest = report.findings.len() - MOST_LISTED;
            parts.push(Section::of_places(&format!("The text report has {rest} more."), &[]));
        }
        parts.extend(report.notes.iter().filter(|it| !it.is_in_baseline()).map(Section::of_note));
        parts.extend(report.stopped.iter().map(|stopped| Section::of_places(&stopped.reason, &[])));
        if !report.unreached.is_empty() {
            parts.push(Section::of_places("No run reached these", &report.unreached));
        }
        parts.extend(render::limit(&report.extent).map(|text| Section::of_places(&text, &[])));
        let (summary, is_clean) = (render::summary(report), report.verdict == Verdict::Clean);
        CaseView { title, summary, is_clean, is_open: true, parts }
    }
}

fn assumptions(heading: &Heading) -> Option<Section> {
    let lines = heading.assumptions.iter().map(|text| format!("assumed: {text}\n"));
    (!heading.assumptions.is_empty()).then(|| Section::of_text(&lines.collect::<String>()))
}
