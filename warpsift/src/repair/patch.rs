//! A repair as unified diffs: of the input, and of the source that the input was compiled from.

use similar::TextDiff;
use warpsift_ir::Sources;

use super::edit::Edit;
use super::help::by_file;
use super::splice::{self, Splice, indentation, newline_at};

pub fn diff(path: &str, old: &str, new: &str) -> String {
    let name = name_in_header(path);
    match old == new {
        true => String::new(),
        false => TextDiff::from_lines(old, new).unified_diff().header(&name, &name).to_string(),
    }
}

/// As git writes it. `patch` would end a bare name at its first space.
fn name_in_header(path: &str) -> String {
    let is_special = |c: char| c.is_ascii_control() || matches!(c, '"' | '\\');
    if path.contains(is_special) || path.trim() != path {
        let escape = |c| if is_special(c) { format!("\\{:03o}", c as u8) } else { c.to_string() };
        return format!("\"{}\"", path.chars().map(escape).collect::<String>());
    }
    if path.contains(' ') { format!("{path}\t") } else { path.to_owned() }
}

/// The diffs of the sources. An edit that cannot be spelt there is a comment above its line.
pub fn source_diff(sources: &Sources, edits: &[Edit]) -> String {
    let remark = |edit: &Edit| {
        let (id, file) = (edit.line.0, sources.file(edit.line.0));
        let (start, line) = file.line(edit.line.1).filter(|_| edit.in_source.is_empty())?;
        let opening = if file.path.ends_with(".py") { "#" } else { "//" };
        let text = format!(
            "{}{opening} warpsift: {}{}",
            indentation(line),
            edit.words,
            newline_at(file.text.as_deref()?, start)
        );
        Some(Edit { in_source: vec![(id, Splice::new(start..start, text))], ..Edit::default() })
    };
    let all = Vec::from_iter(edits.iter().cloned().chain(edits.iter().filter_map(remark)));
    let files = by_file(&all).into_iter().filter(|(id, _)| id.0 > 0);
    let diffs = files.filter_map(|(id, splices)| {
        let (path, text) = (&sources.file(id).path, sources.file(id).text.as_deref()?);
        Some(diff(path, text, &splice::apply(text, &splice::sorted(splices))))
    });
    diffs.collect()
}
