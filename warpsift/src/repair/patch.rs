//! A repair as unified diffs: of the input, and of the source that the input was compiled from.

use indexmap::IndexMap;
use similar::TextDiff;
use warpsift_ir::{Language, SourceFile};

use super::edit::{Action, indentation, newline_of};
use super::remedy::{Dialect, Remedy};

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

struct Source<'a> {
    lines: Vec<&'a str>,
    dialect: Dialect,
    /// What comes before each line, by its index, and which lines go.
    added: IndexMap<usize, Vec<String>>,
    removed: Vec<usize>,
}

/// The diff that makes these changes, each at its line. Empty if the file was not found.
pub fn source_diff(file: &SourceFile, language: Language, actions: &[(u32, Action)]) -> String {
    let Some(text) = file.text.as_deref() else { return String::new() };
    let dialect = match language {
        _ if file.path.ends_with(".py") => Dialect::Triton,
        Language::Llvm => Dialect::Hip,
        _ => Dialect::Cuda,
    };
    let lines = text.split_inclusive('\n').collect();
    let mut source = Source { lines, dialect, added: IndexMap::new(), removed: Vec::new() };
    for (line, action) in actions {
        let index = *line as usize - 1;
        if index < source.lines.len() {
            source.apply(index, action);
        }
    }
    let mut edited = String::new();
    for index in 0..=source.lines.len() {
        let added = source.added.get(&index).into_iter().flatten();
        edited.extend(added.flat_map(|line| [line, newline_of(text)]));
        edited
            .extend(source.lines.get(index).copied().filter(|_| !source.removed.contains(&index)));
    }
    diff(&file.path, text, &edited)
}

impl Source<'_> {
    fn apply(&mut self, index: usize, action: &Action) {
        let code = self.lines[index].split("//").next().unwrap_or_default().trim();
        let is_whole =
            code.ends_with([';', '}']) && code.matches('{').count() == code.matches('}').count();
        match action {
            Action::InsertBefore(remedy) => self.insert(self.statement_start(index), index, remedy),
            Action::InsertAfter(remedy) => {
                let is_inside = |line: &&&str| {
                    line.trim().is_empty()
                        || indentation(line).len() > indentation(self.lines[index]).len()
                };
                let inside = self.lines[index + 1..].iter().take_while(is_inside).count();
                self.insert(index + 1 + inside, index + inside.min(1), remedy);
            }
            Action::Replace(remedy) if is_whole && code.matches(['(', ';']).count() == 2 => {
                self.removed.push(index);
                self.insert(index, index, remedy);
            }
            Action::Replace(remedy) => {
                self.remark(index, index, &format!("make this {}", remedy.name()))
            }
            Action::Move(line) if is_whole => {
                self.removed.push(index);
                self.add(*line as usize - 1, index, self.lines[index].trim());
            }
            Action::Move(line) => {
                self.remark(index, index, &format!("move this to before line {line}"))
            }
            Action::Remark(text) => self.remark(index, index, text),
        }
    }

    /// The first line of the statement, with any `if` or `for` that has it as a body without braces.
    fn statement_start(&self, index: usize) -> usize {
        let runs_on = |line: &&&str| match self.dialect {
            Dialect::Triton => line.trim_end().ends_with([',', '(', '\\']),
            _ => {
                let code = line.split("//").next().unwrap_or_default().trim();
                !code.is_empty()
                    && !code.starts_with('#')
                    && !code.ends_with([';', '{', '}', ':', '/'])
            }
        };
        index - self.lines[..index].iter().rev().take_while(runs_on).count()
    }

    fn insert(&mut self, before: usize, like: usize, remedy: &Remedy) {
        match remedy.in_source(self.dialect) {
            Some(code) => self.add(before, like.min(before), &code),
            None => self.remark(before, like, &format!("{} belongs here", remedy.name())),
        }
    }

    fn remark(&mut self, before: usize, like: usize, text: &str) {
        let opening = if self.dialect == Dialect::Triton { "#" } else { "//" };
        self.add(before, like, &format!("{opening} warpsift: {text}"));
    }

    /// Indented like some line. The copies of an unrolled loop all ask for the same.
    fn add(&mut self, before: usize, like: usize, code: &str) {
        let line = format!("{}{code}", indentation(self.lines[like]));
        let added = self.added.entry(before.min(self.lines.len())).or_default();
        if !added.contains(&line) {
            added.push(line);
        }
    }
}
