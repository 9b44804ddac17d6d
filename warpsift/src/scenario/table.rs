//! The matrix of a scenario: a row for each case, and a column for each target.

use clap::builder::styling::{AnsiColor, Style};
use indexmap::{IndexMap, IndexSet};

use super::{Grade, Graded};
use crate::render::{aligned, printable};

fn cell(graded: &Graded) -> String {
    let (word, colour) = match graded.result {
        Grade::Passed => ("ok", AnsiColor::Green),
        Grade::Inconclusive => ("STOPPED", AnsiColor::Yellow),
        Grade::Failed => ("FAILED", AnsiColor::Red),
        Grade::Error => ("ERROR", AnsiColor::Red),
    };
    let style = colour.on_default();
    let is_about_more = |word| graded.expected.contains(word);
    // These claims took a second check, which the first one's findings do not show.
    match graded.result == Grade::Passed
        && ["strict ", "redundant ", "needed ", " schedule"].into_iter().any(is_about_more)
    {
        true => format!("{style}{word}{style:#} {}", graded.expected),
        false => format!("{style}{word}{style:#} {}", graded.found),
    }
}

/// The cases of one file, and then what is wrong with each that did not pass.
pub fn table(cases: &[Graded]) -> String {
    let Some(first) = cases.first() else { return String::new() };
    let targets: IndexSet<&str> = cases.iter().map(|graded| graded.target.as_str()).collect();
    let mut cells: IndexMap<&str, Vec<String>> = IndexMap::new();
    for graded in cases {
        let row = cells.entry(&graded.case).or_insert_with(|| vec!["-".into(); targets.len()]);
        row[targets.get_index_of(graded.target.as_str()).unwrap_or_default()] = cell(graded);
    }
    let bold = |text: &str| format!("{0}{1}{0:#}", Style::new().bold(), printable(text));
    let heading = [first.file.as_str()].into_iter().chain(targets).map(bold).collect();
    let row = |(name, cells): (&str, Vec<String>)| {
        let name = if name.is_empty() { "the only case" } else { name };
        [vec![format!("  {}", printable(name))], cells].concat()
    };
    let rows: Vec<Vec<String>> = [heading].into_iter().chain(cells.into_iter().map(row)).collect();
    let mut text = aligned(&rows);
    for graded in cases.iter().filter(|graded| graded.result != Grade::Passed) {
        let Graded { case, target, expected, .. } = graded;
        let name = if case.is_empty() { target.clone() } else { format!("{case} on {target}") };
        let wanted =
            if expected.is_empty() { String::new() } else { format!(" expects {expected}") };
        text += &format!("\n  {}{wanted}\n", bold(&name));
        text.extend(graded.problems.iter().map(|problem| format!("    {}\n", printable(problem))));
    }
    text + "\n"
}
