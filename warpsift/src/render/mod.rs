//! Reports and errors as text, JSON and SARIF.
//!
//! Text holds colour codes; [`plain`] takes them out.

mod profile;
mod record;
mod sarif;
pub mod snippet;
mod text;
mod timeline;
mod transcript;

use std::borrow::Cow;

use annotate_snippets::{Group, Level};
use warpsift_ir::InputError;

pub use profile::profile;
pub use record::{Body, Failure, Record};
pub use sarif::sarif;
pub use text::{
    around_remarks, effect, finding, headline, limit, missing, note, outcome, remark,
    replay_command, summary, title,
};
pub(crate) use timeline::edge_sentence;
pub use timeline::replay;
pub use transcript::Transcript;

/// An error, with the line that it is about.
pub fn error(error: &InputError) -> String {
    let mut group = Group::with_title(Level::ERROR.primary_title(printable(&error.message)));
    if let Some(at) = &error.at {
        group = group.element(snippet::of_excerpt(at));
    }
    let help = error.help.iter().map(|help| Level::HELP.message(printable(help)));
    snippet::draw(&[group.elements(help)])
}

/// Prose, wrapped for a terminal, with an empty line after each paragraph.
pub fn paragraphs(paragraphs: &[String]) -> String {
    paragraphs.iter().map(|text| textwrap::fill(text, 80) + "\n\n").collect()
}

/// A value as one line of JSON.
pub fn json_line(value: &impl serde::Serialize) -> String {
    let json = serde_json::to_string(value).expect("our types have string keys and cannot fail");
    // JSON allows DEL raw, but it would be dropped along with the colour codes.
    json.replace('\u{7f}', "\\u007f") + "\n"
}

/// Rendered text without its colour codes.
pub fn plain(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

/// A user's text with whatever a terminal would obey, newlines and tabs aside, written as escapes.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_obeyed = |c: char| {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        reorders || (c.is_control() && !matches!(c, '\n' | '\t'))
    };
    if !text.contains(is_obeyed) {
        return text.into();
    }
    let escape = |c: char| if is_obeyed(c) { c.escape_default().to_string() } else { c.into() };
    text.chars().map(escape).collect()
}

/// An error's words, as a Python exception gives them.
pub fn exception(failure: &InputError) -> String {
    plain(&error(failure)).trim_start_matches("error: ").trim_end().to_owned()
}

/// Lines whose cells stand in columns.
pub fn aligned(rows: &[Vec<String>]) -> String {
    let width = |cell: &String| plain(cell).chars().count();
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widest = |column| rows.iter().filter_map(|row| row.get(column)).map(width).max();
    let widths: Vec<usize> = (0..columns).filter_map(widest).collect();
    let line = |row: &Vec<String>| {
        let padded =
            |(cell, room): (&String, &usize)| cell.clone() + &" ".repeat(room + 2 - width(cell));
        row.iter().zip(&widths).map(padded).collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
