//! Edits of the input's text, what they cost, and where they belong in the user's source.

use std::ops::Range;

use warpsift_ir::Language;

use super::outline::{Outline, Point, SourceLine};
use super::remedy::Remedy;

#[derive(Clone, Debug, Default)]
pub struct Edit {
    pub splices: Vec<Splice>,
    pub cost: Cost,
    /// Such as "insert a CTA barrier".
    pub summary: String,
    /// The offset in the input, and the source line, that the summary is about.
    pub at: usize,
    pub line: Option<SourceLine>,
    pub in_source: Vec<SourceEdit>,
    /// What to try in its place once it is known to be needed, the cheapest first.
    pub cheaper: Vec<Edit>,
}

#[derive(Clone, Debug)]
pub struct Splice {
    pub span: Range<usize>,
    pub text: String,
    /// Orders insertions at one offset.
    pub rank: u32,
}

/// Compared field by field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    pub weight: u32,
    /// It stands between two accesses of one source line, where the user cannot put it.
    pub splits_a_line: bool,
    pub depth: usize,
    /// No access follows that would tell its place in the source.
    pub is_vague: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SourceEdit {
    pub line: SourceLine,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    InsertBefore(Remedy),
    /// At the end of the block that the line opens, or else right after it.
    InsertAfter(Remedy),
    Replace(Remedy),
    /// To just before this line of the same file.
    Move(u32),
    /// Says in a comment what to do to the line.
    Remark(String),
}

/// The edits must not overlap.
pub fn apply<'a>(text: &str, edits: impl IntoIterator<Item = &'a Edit>) -> String {
    let mut splices: Vec<&Splice> = edits.into_iter().flat_map(|edit| &edit.splices).collect();
    splices.sort_by_key(|splice| (splice.span.start, splice.span.end, splice.rank));
    let (mut edited, mut done) = (String::new(), 0);
    for Splice { span, text: new, .. } in splices {
        edited += &text[done.min(span.start)..span.start];
        edited += new;
        done = done.max(span.end);
    }
    edited + &text[done..]
}

pub fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

pub fn newline_of(text: &str) -> &'static str {
    if text.lines().next().is_some_and(|line| text[line.len()..].starts_with('\r')) {
        "\r\n"
    } else {
        "\n"
    }
}

impl Outline<'_> {
    /// The text of an offset's line that comes before it.
    pub fn lead_of(&self, offset: usize) -> &str {
        self.text[..offset].rsplit('\n').next().unwrap_or_default()
    }

    /// What stands between two statements at this offset.
    pub fn separator(&self, offset: usize) -> String {
        let lead = self.lead_of(offset);
        match self.program.language == Language::Scenario && !lead.trim().is_empty() {
            true => "; ".to_owned(),
            false => format!("{}{}", newline_of(self.text), indentation(lead)),
        }
    }

    /// `None` if the input's language cannot say it.
    pub fn insertion(&self, point: Point, remedy: &Remedy) -> Option<Edit> {
        let at = self.offset(point);
        let separator = self.separator(at);
        let code = remedy.in_input(self.program.language)?.join(&separator);
        let text = match point.is_after {
            true => separator + &code,
            false if self.text[at..].starts_with('}') => format!("    {code}{separator}"),
            false => code + &separator,
        };
        let statement = &self.statements[point.statement];
        let is_vague = point.is_after || !(statement.accesses() || statement.synchronises());
        let (splits_a_line, in_source) = self.place_in_source(point, is_vague, remedy);
        Some(Edit {
            splices: vec![Splice { span: at..at, text, rank: remedy.rank() }],
            cost: Cost {
                weight: 2 * remedy.weight() + 1,
                splits_a_line,
                depth: statement.depth,
                is_vague,
            },
            summary: format!("insert {}", remedy.name()),
            at,
            line: in_source.as_ref().map(|edit| edit.line),
            in_source: Vec::from_iter(in_source),
            cheaper: Vec::new(),
        })
    }

    /// The outermost frame that tells the point from the access before it is the one to edit.
    fn place_in_source(
        &self,
        point: Point,
        is_vague: bool,
        remedy: &Remedy,
    ) -> (bool, Option<SourceEdit>) {
        let (before, after) =
            self.statements.split_at(point.statement + usize::from(point.is_after));
        let counts = |it: &&super::outline::Statement| it.accesses() || it.synchronises();
        let previous = before.iter().rfind(counts).map_or(&[][..], |it| &it.lines);
        let splits = after.iter().find(counts).is_some_and(|next| next.lines == previous);
        let own = &self.statements[point.statement].lines;
        let level = own.iter().zip(previous).take_while(|(a, b)| a == b).count();
        let edit = own.get(level).or(own.last()).map(|&line| {
            let looks_back = point.is_after || previous.get(level).is_none_or(|&it| it >= line);
            let ends_line = own == previous && matches!(remedy, Remedy::Fence(_));
            let action = match ends_line || (is_vague && looks_back && !previous.is_empty()) {
                true => Action::InsertAfter(remedy.clone()),
                false => Action::InsertBefore(remedy.clone()),
            };
            SourceEdit { line, action }
        });
        (splits && !previous.is_empty(), edit)
    }

    /// Rewrites part of a statement.
    pub fn rewriting(
        &self,
        statement: usize,
        span: Range<usize>,
        text: &str,
        summary: String,
    ) -> Edit {
        let statement = &self.statements[statement];
        let line = statement.lines.last().copied();
        let remark = |line| SourceEdit { line, action: Action::Remark(summary.clone()) };
        Edit {
            splices: vec![Splice { span, text: text.to_owned(), rank: 0 }],
            cost: Cost { depth: statement.depth, ..Cost::default() },
            at: statement.span.start,
            line,
            in_source: Vec::from_iter(line.map(remark)),
            cheaper: Vec::new(),
            summary,
        }
    }
}
