//! The places in the editor that errors, findings and notes are about.

use std::ops::Range;

use indexmap::IndexSet;
use serde::Serialize;
use warpsift::ir::InputError;
use warpsift::render::snippet::span_of;
use warpsift::sim::Location;
use warpsift::{Input, Outcome};

const MOST_MARKS: usize = 200;

/// As the editor takes it: its offsets count UTF-16 units.
#[derive(Serialize)]
pub struct Mark {
    from: usize,
    to: usize,
    severity: &'static str,
    message: String,
}

/// Cases repeat each other, so each is kept once.
pub struct Marks<'a> {
    input: &'a Input,
    all: IndexSet<(Range<usize>, &'static str, String)>,
}

impl<'a> Marks<'a> {
    pub fn new(input: &'a Input) -> Self {
        Marks { input, all: IndexSet::new() }
    }

    pub fn add_error(&mut self, error: &InputError) {
        let Some(at) = error.at.as_ref().filter(|at| at.path == self.input.path) else { return };
        let help = error.help.as_ref().map(|help| format!("\n{help}")).unwrap_or_default();
        self.all.insert((at.span.clone(), "error", format!("{}{help}", error.message)));
    }

    pub fn add_outcome(&mut self, outcome: &Outcome) {
        let report = match &outcome.result {
            Ok(report) => report,
            Err(error) => return self.add_error(error),
        };
        for finding in &report.findings {
            for access in &finding.accesses {
                let message = format!("{}: {}", finding.kind.name(), finding.message);
                let place = access.instruction.as_ref().map_or(&access.location, |it| &it.location);
                self.add(place, "warning", message);
            }
        }
        for note in &report.notes {
            note.places.iter().for_each(|it| self.add(&it.location, "info", note.message.clone()));
        }
    }

    fn add(&mut self, at: &Location, severity: &'static str, message: String) {
        let span = span_of(at, &self.input.text).filter(|_| at.file == self.input.path);
        self.all.extend(span.map(|span| (span, severity, message)));
    }

    pub fn finish(self) -> Vec<Mark> {
        let text = &self.input.text;
        let units = |bytes: usize| text[..text.floor_char_boundary(bytes)].encode_utf16().count();
        let mark = |(span, severity, message): (Range<usize>, _, _)| Mark {
            from: units(span.start),
            to: units(span.end),
            severity,
            message,
        };
        self.all.into_iter().take(MOST_MARKS).map(mark).collect()
    }
}
