//! Repairs synchronisation by editing the input's text.
//!
//! Every candidate is read and checked as a user's file would be, so the text that is offered is the
//! text that was checked. No edit can be taken out of a repair, or replaced by a weaker one; a
//! different, cheaper repair may still exist.

mod edit;
mod moves;
mod outline;
mod patch;
mod remedy;
mod reread;
mod search;
mod strengthen;

use indexmap::IndexMap;
use serde::Serialize;
use warpsift_ir::{FileId, InputError, Language, Program, SourceFile, line_and_column};
use warpsift_sim::{Options, Verdict};

use self::edit::{Action, Edit};
use self::outline::Outline;
use self::reread::{Rereader, completed};
use self::search::Searcher;
use crate::{Case, Loader, Outcome};

/// One edit, in words.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Step {
    /// In the user's own source, where there is line information.
    pub file: String,
    pub line: u32,
    /// In the input as the repairs of earlier cases left it.
    pub input_line: u32,
    pub summary: String,
}

#[derive(Clone, Debug)]
pub struct Repaired {
    pub before: Outcome,
    pub steps: Vec<Step>,
    /// A check of the repair's final text.
    pub after: Outcome,
}

#[derive(Clone, Debug, Default)]
pub struct Repair {
    pub cases: Vec<Repaired>,
    /// The edited input.
    pub text: String,
    /// A unified diff of the input. This is what was checked.
    pub patch: String,
    /// The same edits in the source of the input, which has not been compiled.
    pub source_patch: String,
}

type SourceActions = IndexMap<String, (SourceFile, Vec<(u32, Action)>)>;

impl Repair {
    pub fn is_clean(&self) -> bool {
        self.cases.iter().all(|case| is_clean(&case.after))
    }
}

fn is_clean(outcome: &Outcome) -> bool {
    outcome.result.as_ref().is_ok_and(|report| report.verdict == Verdict::Clean)
}

/// Repairs the cases that a loader gave for one input. They share its text, so each is repaired in
/// turn, and edits that would spoil a case that is clean are not made.
pub fn repair(loader: &Loader, cases: &[Case], options: &Options) -> Result<Repair, InputError> {
    let Some(program) = cases.iter().find_map(Case::program) else { return Ok(Repair::default()) };
    let input = &program.sources.files[0];
    let original = input.text.as_deref().unwrap_or_default();
    let (mut text, mut actions) = (original.to_owned(), SourceActions::new());
    let quiet = &Options { witnesses: false, ..options.clone() };
    let unrepaired = |case: &Case| {
        let before = case.clone().check(options);
        Repaired { after: before.clone(), before, steps: Vec::new() }
    };
    let mut results: Vec<Repaired> = cases.iter().map(unrepaired).collect();
    for (index, case) in cases.iter().enumerate() {
        let rereader = &Rereader { loader, case };
        let Ok(report) = &results[index].after.result else { continue };
        let case = &rereader.read(&text)?;
        let Some(outline) = &Outline::of(case).filter(|_| !report.findings.is_empty()) else {
            continue;
        };
        let searcher = Searcher { case, outline, rereader, report, options: quiet };
        let Some(edits) = searcher.search() else { continue };
        let edited = completed(&edit::apply(&text, &edits), program.language);
        let recheck = |case| Ok(Rereader { loader, case }.read(&edited)?.check(options));
        let Ok(outcomes) = cases.iter().map(recheck).collect::<Result<Vec<_>, InputError>>() else {
            continue;
        };
        let is_no_worse =
            |(old, new): (&Repaired, &Outcome)| is_clean(new) || !is_clean(&old.after);
        if is_clean(&outcomes[index]) && results.iter().zip(&outcomes).all(is_no_worse) {
            results.iter_mut().zip(outcomes).for_each(|(result, after)| result.after = after);
            results[index].steps = record(&edits, outline.program, &text, &mut actions);
            text = edited;
        }
    }
    let source_diff =
        |(file, actions): &(_, Vec<_>)| patch::source_diff(file, program.language, actions);
    let patch = patch::diff(&input.path, original, &text);
    Ok(Repair {
        cases: results,
        text,
        patch,
        source_patch: actions.values().map(source_diff).collect(),
    })
}

fn record(edits: &[Edit], program: &Program, text: &str, actions: &mut SourceActions) -> Vec<Step> {
    let in_source = edits.iter().flat_map(|edit| &edit.in_source);
    for edit in in_source.filter(|_| program.language != Language::Scenario) {
        let file = program.sources.file(edit.line.0);
        let (_, actions) =
            actions.entry(file.path.clone()).or_insert_with(|| (file.clone(), Vec::new()));
        actions.push((edit.line.1, edit.action.clone()));
    }
    let step = |edit: &Edit| {
        let input_line = line_and_column(text, edit.at).0;
        let (file, line) = edit.line.unwrap_or((FileId(0), input_line));
        let file = program.sources.file(file).path.clone();
        Step { file, line, input_line, summary: edit.summary.clone() }
    };
    edits.iter().map(step).collect()
}
