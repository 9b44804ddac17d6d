//! Joins modules that were compiled apart, as by `nvcc -rdc=true`, into one text.

use std::ops::Range;

use hashbrown::{HashMap, HashSet};
use warpsift_ir::InputError;

use super::parse;
use super::syntax::{Outline, Storage, span_of};
use crate::Input;

const HEADING: [&str; 3] = [".version", ".target", ".address_size"];

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_$%".contains(character)
}

/// The whole of the statement that declares a variable.
fn statement_of(input: &Input, name: &str) -> Range<usize> {
    let (text, at) = (&*input.text, span_of(input, name).start);
    let start = text[..at].rfind(['\n', ';']).map_or(0, |end| end + 1);
    start..text[at..].find(';').map_or(text.len(), |end| at + end + 1)
}

/// Copies a line with its private names changed, and its files' numbers raised.
fn copy_line(line: &str, names: &HashMap<&str, String>, files: u32, into: &mut String) {
    let mut previous = "";
    for piece in line.split_inclusive(|it| !is_in_name(it) && it != '.') {
        let word = piece.trim_end_matches(|it| !is_in_name(it));
        match (word.parse::<u32>(), names.get(word)) {
            (Ok(file), _) if [".file", ".loc", "inlined_at"].contains(&previous) => {
                *into += &file.saturating_add(files).to_string()
            }
            (_, Some(name)) if previous != ".file" && !line.contains('"') => *into += name,
            _ => *into += word,
        }
        *into += &piece[word.len()..];
        previous = if word.is_empty() { previous } else { word };
    }
}

/// One module with the functions and variables of all. A name that an earlier one defines is
/// changed, unless it is that of a variable with linkage: of those the first is kept.
pub fn link(path: &str, inputs: &[Input]) -> Result<Input, InputError> {
    let outlines: Result<Vec<_>, _> = inputs.iter().map(parse::outlines).collect();
    let outlines = Vec::from_iter(outlines?.into_iter().filter_map(|it| it.into_iter().next()));
    let version = outlines.iter().map(|it| it.version).fold(0.0, f32::max);
    let newest = super::listing::newest_target(&outlines);
    let debug = if outlines.iter().any(|it| it.is_for_debugging) { ", debug" } else { "" };
    let mut text = format!(".version {version:.1}\n.target {newest}{debug}\n.address_size 64\n");
    let (mut defined, mut files) = (HashSet::new(), 0);
    for (index, (input, outline)) in inputs.iter().zip(&outlines).enumerate() {
        let (names, repeats) = clashes(input, outline, index, &mut defined);
        let mut at = 0;
        for line in input.text.split_inclusive('\n') {
            let is_heading = HEADING.iter().any(|it| line.trim_start().starts_with(it));
            let is_repeat = repeats.iter().any(|it| it.contains(&at));
            copy_line(if is_heading || is_repeat { "\n" } else { line }, &names, files, &mut text);
            at += line.len();
        }
        text.push('\n');
        files += outline.files.iter().map(|&(number, _)| number).max().unwrap_or(0);
    }
    Ok(Input::new(path, &text))
}

/// The names to change in a module, and the statements to leave out.
fn clashes<'a>(
    input: &Input,
    outline: &Outline<'a>,
    index: usize,
    defined: &mut HashSet<&'a str>,
) -> (HashMap<&'a str, String>, Vec<Range<usize>>) {
    let (mut names, mut repeats) = (HashMap::new(), Vec::new());
    let mut rename = |name: &'a str| names.insert(name, format!("{name}${index}"));
    let functions = outline.functions.iter().filter(|it| it.body.is_some());
    functions.filter(|it| !defined.insert(it.symbol)).for_each(|it| drop(rename(it.symbol)));
    let variables =
        outline.variables.iter().filter(|it| !(it.is_extern && it.storage == Storage::Global));
    for variable in variables.filter(|it| !defined.insert(it.name)) {
        let statement = statement_of(input, variable.name);
        let linkages = [".weak", ".common", ".extern", ".visible"];
        match linkages.iter().any(|it| input.text[statement.clone()].trim_start().starts_with(it)) {
            true => repeats.push(statement),
            false => drop(rename(variable.name)),
        }
    }
    (names, repeats)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_names_stay_apart_and_weak_variables_are_one() {
        let module = |body: &str| {
            let shared = ".global .b8 $str[1];\n.weak .global .u32 count;\n.file 1 \"a.cu\"";
            Input::new("a.ptx", &format!(".version 8.0\n.target sm_80\n{shared}\n{body}\n"))
        };
        let user = ".extern .func f();\n.entry k() {\n.loc 1 2 3\ncall f;\nret;\n}";
        let library = ".visible .func f() {\n.reg .b64 %a;\n.loc 1 7 1\nmov.u64 %a, $str;\nret;\n}";
        let linked = link("all.ptx", &[module(user), module(library)]).unwrap();
        assert!(linked.text.contains(".loc 2 7 1\nmov.u64 %a, $str$1;"), "{}", linked.text);
        let target = warpsift_models::targets::named("sm_80").unwrap();
        let program = crate::ptx::read(&linked, &target).unwrap();
        let symbols = Vec::from_iter(program.variables.iter().map(|it| it.symbol.as_str()));
        assert_eq!(symbols, ["$str", "count", "$str$1"]);
    }
}
