//! Replacements in a text, and what is needed to keep its layout.

use std::ops::Range;

#[derive(Clone, Debug, PartialEq)]
pub struct Splice {
    pub span: Range<usize>,
    pub text: String,
    /// Orders insertions at one offset.
    pub rank: u32,
}

impl Splice {
    pub fn new(span: Range<usize>, text: impl Into<String>) -> Self {
        Splice { span, text: text.into(), rank: 0 }
    }
}

/// In the order of the text, and each once.
pub fn sorted<'a>(splices: impl IntoIterator<Item = &'a Splice>) -> Vec<(Range<usize>, String)> {
    let mut splices = Vec::from_iter(splices);
    splices.sort_by_key(|splice| (splice.span.start, splice.span.end, splice.rank));
    splices.dedup();
    splices.into_iter().map(|splice| (splice.span.clone(), splice.text.clone())).collect()
}

/// The splices must be sorted.
pub fn apply(text: &str, splices: &[(Range<usize>, String)]) -> String {
    let (mut edited, mut done) = (String::new(), 0);
    for (span, new) in splices {
        edited += &text[done.min(span.start)..span.start];
        edited += new;
        done = done.max(span.end);
    }
    edited + &text[done..]
}

pub fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// How an offset's line ends, since a file may mix both ways. The last line takes after the one before.
pub fn newline_at(text: &str, offset: usize) -> &'static str {
    let end = text[offset..].find('\n').map(|it| offset + it).or_else(|| text.rfind('\n'));
    if end.is_some_and(|end| text[..end].ends_with('\r')) { "\r\n" } else { "\n" }
}

/// The text of an offset's line that comes before it.
pub fn lead_of(text: &str, offset: usize) -> &str {
    text[..offset].rsplit('\n').next().unwrap_or_default()
}

/// The rest of an offset's line, if that holds no more code.
pub fn end_of_line(text: &str, offset: usize) -> Option<&str> {
    let rest = text[offset..].lines().next().unwrap_or_default();
    (rest.trim().is_empty() || ["//", "#"].iter().any(|it| rest.trim().starts_with(it)))
        .then_some(rest)
}

/// Where a statement starts if its label, as in `fetch: `, is counted.
pub fn with_label(text: &str, start: usize) -> usize {
    let lead = lead_of(text, start);
    let label = lead
        .trim_end()
        .strip_suffix(':')
        .map(|it| it.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_'));
    label.map_or(start, |before| start - lead.len() + before.len())
}

/// The start of a statement's line, if it is the first there.
pub fn own_line(text: &str, start: usize) -> Option<usize> {
    let lead = lead_of(text, with_label(text, start));
    lead.trim().is_empty().then(|| start - lead_of(text, start).len())
}

/// Where a whole word last stands in some text, as `cta` does in `fence.cta` but not `shared::cta`.
pub fn find_word(text: &str, word: &str) -> Option<Range<usize>> {
    let is_part = |c: char| c.is_alphanumeric() || "_%!".contains(c);
    let is_whole = |it: &Range<usize>| {
        let (before, after) = (&text[..it.start], &text[it.end..]);
        let is_space = before.ends_with("shared::") || before.ends_with("generic::");
        let joins = |edge: Option<char>, other: Option<char>| {
            edge.is_some_and(is_part) && other.is_some_and(is_part)
        };
        !is_space
            && !joins(word.chars().next(), before.chars().last())
            && !joins(word.chars().last(), after.chars().next())
    };
    text.rmatch_indices(word)
        .map(|(at, _)| at..at + word.len())
        .find(is_whole)
        .filter(|_| !word.is_empty())
}
