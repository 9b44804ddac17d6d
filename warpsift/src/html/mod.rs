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

mod case;
mod chart;
mod finding;
mod graph;
mod listing;
mod litmus;
pub(crate) mod site;
mod text;

use askama::Template;
use indexmap::IndexSet;
use warpsift_models::litmus::Test;
use warpsift_sim::timeline::Replay;
use warpsift_sim::{Finding, Label, Note};

use crate::learn::Topic;
use crate::litmus::Ruling;
use crate::render::{plain, printable};
use crate::scenario::Graded;
use crate::{Heading, Outcome};
use case::{CaseView, Totals};
use listing::{Listing, Pin};
use site::Site;
use text::Prose;

pub struct Page {
    title: String,
    parts: Vec<Part>,
    site: Option<Site>,
}

enum Part {
    Section(Section),
    Case(CaseView),
}

/// A part of a page, already escaped.
#[derive(Clone, Debug)]
pub struct Section(String);

#[derive(Template)]
#[template(path = "html/page.html")]
struct Document<'a> {
    title: &'a str,
    body: String,
    site: Option<Site>,
}

#[derive(Template)]
#[template(path = "html/places.html")]
struct Places {
    title: Prose,
    /// The class of note that it is.
    topic: Option<&'static str>,
    listings: Vec<Listing>,
}

#[derive(Template)]
#[template(ext = "html", source = r#"<pre class="figure">{{ text }}</pre>"#)]
struct Terminal {
    text: String,
}

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<details class="aside"><summary>{{ summary }}</summary>{{ inner|safe }}</details>"#
)]
struct Aside<'a> {
    summary: &'a str,
    inner: String,
}

/// What the kinds and classes on a page mean.
#[derive(Template)]
#[template(path = "html/glossary.html")]
struct Glossary {
    entries: Vec<(&'static str, Vec<Prose>, String)>,
}

impl Page {
    pub fn new(title: &str, sections: Vec<Section>) -> Self {
        let parts = sections.into_iter().map(Part::Section).collect();
        Page { title: printable(title).into_owned(), parts, site: None }
    }

    pub fn add(&mut self, section: Section) {
        self.parts.push(Part::Section(section));
    }

    /// Adds one of many cases. Each is one line until it is opened, but for the first with a fault.
    pub fn add_check(&mut self, outcome: &Outcome, replays: &[Replay], flags: &[String]) {
        self.parts.push(Part::Case(CaseView::of_check(outcome, replays, flags)));
    }

    /// Adds a case that is marked by whether it did as expected, whatever its verdict.
    pub fn add_test(
        &mut self,
        graded: &Graded,
        outcome: &Outcome,
        replays: &[Replay],
        flags: &[String],
    ) {
        self.parts.push(Part::Case(CaseView::of_check(outcome, replays, flags).graded(graded)));
    }

    pub(crate) fn add_audit(&mut self, heading: &Heading, summary: String, parts: Vec<Section>) {
        self.parts.push(Part::Case(CaseView::of_audit(heading, summary, parts)));
    }

    pub(crate) fn add_unaudited(&mut self, outcome: &Outcome, flags: &[String]) {
        self.parts.push(Part::Case(CaseView::of_check(outcome, &[], flags).unaudited()));
    }

    /// What stands under the title, for a caller that has the document round it.
    pub fn body(&self) -> String {
        let cases = Vec::from_iter(self.parts.iter().filter_map(|part| match part {
            Part::Case(case) => Some(case),
            Part::Section(_) => None,
        }));
        let mut are_open = case::are_open(&cases).into_iter();
        let (mut totals, mut body) = (Totals::of(&cases), String::new());
        for part in &self.parts {
            match part {
                Part::Section(section) => body += &section.0,
                Part::Case(case) => {
                    body.extend(totals.take().map(|totals| filled(&totals)));
                    body += &case.render(are_open.next().unwrap_or_default());
                }
            }
            body.push('\n');
        }
        let glossary = filled(&Glossary::of_links(&body));
        body + &glossary
    }

    /// The whole document.
    pub fn render(&self) -> String {
        filled(&Document { title: &self.title, body: self.body(), site: self.site })
    }
}

impl Document<'_> {
    fn has_playground(&self) -> bool {
        self.site.is_some_and(|site| site.has_playground)
    }
}

fn filled(template: &impl Template) -> String {
    template.render().expect("a template of strings and numbers cannot fail")
}

impl Glossary {
    /// A page explains what it links to itself, so that it needs no other file.
    fn of_links(body: &str) -> Self {
        let links = body.split("href=\"#about-").skip(1).filter_map(|rest| rest.split('"').next());
        let entry = |topic: Topic| {
            let explanation = topic.explanation();
            (topic.name(), Prose::all(&explanation.paragraphs), explanation.example.difference())
        };
        let topics = IndexSet::<&str>::from_iter(links).into_iter().flat_map(Topic::named);
        Glossary { entries: topics.map(entry).collect() }
    }
}

impl Section {
    fn of(template: &impl Template) -> Self {
        Section(filled(template))
    }

    /// A case's findings and notes. `flags` are those of the check that a replay needs too.
    pub fn of_check(outcome: &Outcome, replays: &[Replay], flags: &[String]) -> Self {
        Section(CaseView::of_check(outcome, replays, flags).render(true))
    }

    /// A finding, with its runs if it has been replayed, and the command that replays it.
    pub fn of_finding(finding: &Finding, replay: Option<&Replay>, command: Option<&str>) -> Self {
        Self::of(&finding::View::new(finding, replay, command))
    }

    /// Source lines, each with its label under it.
    pub fn of_places(title: &str, places: &[Label]) -> Self {
        Self::of(&Places::new(title, places))
    }

    /// Text as a terminal shows it.
    pub fn of_text(text: &str) -> Self {
        Self::of(&Terminal { text: printable(&plain(text)).into_owned() })
    }

    /// A litmus test's answer, over the execution that explains it.
    pub fn of_litmus(heading: &str, test: &Test, ruling: &Ruling) -> Self {
        Self::of(&litmus::View::new(heading, test, ruling))
    }

    /// One line until it is opened. A finding in it is not drawn as a fault of the input.
    pub fn folded(self, summary: &str) -> Self {
        Self::of(&Aside { summary: &printable(summary), inner: self.0 })
    }

    fn of_note(note: &Note) -> Self {
        let topic = note.class.map(|class| class.name());
        let title = format!("{}{}", if topic.is_some() { "" } else { "Allowed: " }, note.message);
        Self::of(&Places { topic, ..Places::new(&title, &note.places) })
    }
}

impl Places {
    fn new(title: &str, places: &[Label]) -> Self {
        let pins = Vec::from_iter(places.iter().map(Pin::of_label));
        Places { title: Prose::new(title), topic: None, listings: listing::of_pins(&pins) }
    }
}
