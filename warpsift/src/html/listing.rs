//! Source lines with labels under them. A long file shows only the lines round those that matter.

use std::collections::BTreeSet;

use askama::Template;
use indexmap::IndexMap;
use warpsift_sim::{Label, Location};

use super::text::{Prose, clipped};
use crate::render::printable;

/// Lines shown on each side of an access, and of any other place.
const AROUND_ACCESS: u32 = 4;
const AROUND_OTHERS: u32 = 1;
/// A gap no longer than this is shown instead of folded.
const SHORT_GAP: u32 = 3;
const LONGEST_LINE: usize = 200;

/// A place to show, and what to say there.
pub struct Pin<'a> {
    pub location: &'a Location,
    pub label: Option<&'a str>,
    /// Which of a finding's accesses it is, from 1.
    pub number: Option<usize>,
}

#[derive(Template)]
#[template(path = "html/listing.html")]
pub struct Listing {
    file: String,
    lines: Vec<Line>,
}

struct Line {
    number: u32,
    text: String,
    follows_gap: bool,
    labels: Vec<(Option<usize>, Prose)>,
}

impl<'a> Pin<'a> {
    pub fn of_label(label: &'a Label) -> Self {
        Pin { location: &label.location, label: Some(&label.label), number: None }
    }
}

impl Line {
    fn is_access(&self) -> bool {
        self.labels.iter().any(|(number, _)| number.is_some())
    }
}

/// What ties a step to its line.
pub fn key(file: &str, line: u32) -> String {
    format!("{}:{line}", printable(file))
}

/// One listing for each file.
pub fn of_pins(pins: &[Pin]) -> Vec<Listing> {
    let mut files: IndexMap<&str, Vec<&Pin>> = IndexMap::new();
    pins.iter().for_each(|pin| files.entry(&pin.location.file).or_default().push(pin));
    files.into_iter().map(|(file, pins)| Listing::new(file, &pins)).collect()
}

impl Listing {
    fn new(file: &str, pins: &[&Pin]) -> Self {
        let text = pins[0].location.text.as_deref().unwrap_or("");
        let source = Vec::from_iter(text.trim_start_matches('\u{feff}').lines());
        let mut shown = BTreeSet::new();
        for Pin { location, number, .. } in pins {
            let reach = if number.is_some() { AROUND_ACCESS } else { AROUND_OTHERS };
            let last = location.line.saturating_add(reach).min(source.len() as u32);
            // A line that the file does not have still carries its label.
            shown
                .extend((location.line.saturating_sub(reach).max(1)..=last).chain([location.line]));
        }
        let gaps =
            shown.iter().zip(shown.iter().skip(1)).map(|(&before, &after)| before + 1..after);
        let short = gaps.filter(|gap| gap.len() <= SHORT_GAP as usize && !source.is_empty());
        shown.extend(Vec::from_iter(short.flatten()));
        let line = |&number: &u32| {
            let here = pins.iter().filter(|pin| pin.location.line == number);
            let text = source.get((number as usize).wrapping_sub(1));
            Line {
                number,
                text: clipped(text.unwrap_or(&"(no source text)"), LONGEST_LINE),
                follows_gap: shown.first() != Some(&number) && !shown.contains(&(number - 1)),
                labels: here.filter_map(|pin| Some((pin.number, Prose::new(pin.label?)))).collect(),
            }
        };
        Listing { file: printable(file).into_owned(), lines: shown.iter().map(line).collect() }
    }

    /// All of a scenario from its first line of code, with no labels.
    pub fn after_prose(file: &str, text: &str) -> Self {
        let line = |(text, number)| Line {
            number,
            text: clipped(text, LONGEST_LINE),
            follows_gap: false,
            labels: Vec::new(),
        };
        let code = text.lines().zip(1..).skip_while(|(text, _)| text.starts_with("///"));
        Listing { file: printable(file).into_owned(), lines: code.map(line).collect() }
    }
}
