//! Source lines with labels under them.
//!
//! Line information can be stale and sources can be missing. A place that has no line to show is
//! given by its name, with its label as a note.

use std::borrow::Cow;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Patch, Renderer, Snippet};
use indexmap::IndexMap;
use warpsift_ir::Excerpt;
use warpsift_sim::{Location, TextEdit};

use super::printable;

/// A place to point at. The first primary one gives the position in the heading.
pub struct Mark<'a> {
    pub location: &'a Location,
    pub label: String,
    pub is_primary: bool,
}

struct Underline {
    span: Range<usize>,
    label: String,
    is_primary: bool,
}

pub fn draw(groups: &[Group]) -> String {
    Renderer::styled().render(groups) + "\n"
}

pub fn of_excerpt(at: &Excerpt) -> Element<'_> {
    let span = within(&at.text, &at.span);
    snippet(&at.path, &at.text, vec![Underline { span, label: String::new(), is_primary: true }])
}

/// One snippet for each file, the primary mark's first, and then the places with nothing to show.
pub fn of_marks<'a>(marks: Vec<Mark<'a>>) -> Vec<Element<'a>> {
    let mut files: IndexMap<&str, (&str, Vec<Underline>)> = IndexMap::new();
    let (mut origin, mut unshown) = (None, Vec::new());
    for Mark { location, label, is_primary } in marks {
        match location.text.as_deref().and_then(|text| Some((text, span_of(location, text)?))) {
            Some((text, span)) => {
                let (_, underlines) = files.entry(&location.file).or_insert((text, Vec::new()));
                underlines.push(Underline { span, label, is_primary });
            }
            None => {
                if is_primary {
                    origin.get_or_insert_with(|| origin_of(location));
                }
                if !label.is_empty() || !is_primary {
                    let note = format!("{}: {}", position(location), printable(&label));
                    unshown.push(Level::NOTE.with_name("at").message(note).into());
                }
            }
        }
    }
    files.sort_by_key(|_, (_, underlines)| !underlines.iter().any(|line| line.is_primary));
    let snippets = files.into_iter().map(|(path, (text, lines))| snippet(path, text, lines));
    origin.into_iter().chain(snippets).chain(unshown).collect()
}

/// The lines that some edits change, with one snippet for each line.
pub fn of_edits(edits: &[TextEdit]) -> Vec<Element<'_>> {
    let are_near = |a: &TextEdit, b: &TextEdit| {
        (&a.location.file, a.end_line) == (&b.location.file, b.location.line)
    };
    let snippet = |edits: &'_ [TextEdit]| {
        let (first, last) = (&edits[0].location, &edits[edits.len() - 1].location);
        let text = first.text.as_deref()?;
        let start = text[..first.span.as_ref()?.start].rfind('\n').map_or(0, |newline| newline + 1);
        let end = last.span.as_ref()?.end;
        let end = text[end..].find('\n').map_or(text.len(), |newline| end + newline + 1);
        // The renderer counts its columns in a line without the CR.
        let shift = |offset: usize| offset - start - text[start..offset].matches('\r').count();
        let patches = edits.iter().filter_map(|edit| {
            let span = edit.location.span.as_ref()?;
            Some(Patch::new(
                shift(span.start)..shift(span.end),
                printable(&edit.text.replace('\r', "")).into_owned(),
            ))
        });
        let source = without_c1_controls(&text[start..end]).replace('\r', "");
        let snippet = Snippet::source(source)
            .line_start(first.line as usize)
            .path(printable(&first.file).into_owned());
        Some(snippet.patches(Vec::from_iter(patches)).into())
    };
    edits.chunk_by(are_near).filter_map(snippet).collect()
}

/// Such as `kernel.cu:14`.
pub fn position(location: &Location) -> String {
    format!("{}:{}", printable(&location.file), location.line)
}

fn origin_of(location: &Location) -> Element<'_> {
    let origin = Origin::path(printable(&location.file)).line(location.line as usize);
    match location.column {
        0 => origin.into(),
        column => origin.char_column(column as usize).into(),
    }
}

fn within(text: &str, span: &Range<usize>) -> Range<usize> {
    let start = text.floor_char_boundary(span.start);
    start..text.ceil_char_boundary(span.end).max(start)
}

/// The exact bytes, or else the code of the line from the column on.
pub fn span_of(location: &Location, text: &str) -> Option<Range<usize>> {
    if let Some(span) = &location.span {
        return Some(within(text, span));
    }
    let mut lines = text.split_inclusive('\n');
    let before = lines.by_ref().take(location.line.checked_sub(1)? as usize);
    let line_start: usize = before.map(str::len).sum();
    let line = lines.next()?;
    let comments = [" //", "  # "].into_iter().filter_map(|opening| line.find(opening));
    let code = line[..comments.min().unwrap_or(line.len())].trim_end();
    let column = code.char_indices().nth(location.column.saturating_sub(1) as usize);
    let marked = code[column.map_or(0, |(at, _)| at)..].trim_start();
    let end = line_start + code.len();
    (!marked.is_empty()).then(|| end - marked.len()..end)
}

/// Hands the renderer only the lines that are marked, and those between.
fn snippet<'a>(path: &'a str, text: &'a str, underlines: Vec<Underline>) -> Element<'a> {
    let first = underlines.iter().map(|line| line.span.start).min().unwrap_or(0);
    let last = underlines.iter().map(|line| line.span.end).max().unwrap_or(0);
    // A mark at the very end of the text is drawn on the last line.
    let anchor = if first == text.len() { text.trim_end().len() } else { first };
    let start = text[..anchor].rfind('\n').map_or(0, |newline| newline + 1);
    let end = text[last..].find('\n').map_or(text.len(), |newline| last + newline + 1);
    let annotations = underlines.into_iter().map(|Underline { span, label, is_primary }| {
        let kind = if is_primary { AnnotationKind::Primary } else { AnnotationKind::Context };
        let span = if span.start == text.len() { anchor..anchor } else { span };
        let label = (!label.is_empty()).then(|| printable(&label).into_owned());
        kind.span(span.start - start..span.end - start).label(label.map(Cow::Owned))
    });
    Snippet::source(without_c1_controls(&text[start..end]))
        .line_start(text[..start].bytes().filter(|&byte| byte == b'\n').count() + 1)
        .path(printable(path))
        .annotations(annotations)
        .into()
}

/// The renderer draws the other controls as pictures. The stand-in has the same length in bytes.
fn without_c1_controls(text: &str) -> Cow<'_, str> {
    let is_c1 = |c| matches!(c, '\u{80}'..='\u{9f}');
    if text.contains(is_c1) { text.replace(is_c1, "¿").into() } else { text.into() }
}
