//! Cures findings by editing the input's text: as help in a report, or as a patch.
//!
//! Every candidate is read and checked as a user's file would be. Edits are placed among the
//! statements of the source, and made at every copy of those in the input. No edit can be taken out
//! of a cure, or replaced by a weaker one; a different, cheaper cure may still exist.

mod budget;
mod candidates;
mod changes;
mod edit;
mod gaps;
mod help;
mod limits;
mod operands;
mod outline;
mod patch;
mod remedy;
mod reread;
mod roles;
mod search;
mod source;
mod splice;
mod strengthen;
mod swaps;
mod text;
mod trial;

use serde::Serialize;
use warpsift_ir::{InputError, Program};
use warpsift_sim::{Options, Simulator, Verdict};

use self::edit::Edit;
pub use self::help::{add_help, with_fix};
pub(crate) use self::operands::changed_operand;
pub(crate) use self::remedy::{Remedy, order_word, scope_name, scope_word};
pub use self::reread::Reading;
use self::reread::completed;
use self::search::Searcher;
pub(crate) use self::splice::{Splice, find_word};
pub(crate) use self::strengthen::manner;
pub use self::text::{describe, patches};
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
    /// Why it may not hold for other trip counts or sizes than these.
    pub limits: Vec<String>,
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
    let (mut text, mut source_patch) = (original.to_owned(), String::new());
    let unrepaired = |case: &Case| {
        let before = case.clone().check(options);
        Repaired { after: before.clone(), before, steps: Vec::new(), limits: Vec::new() }
    };
    let mut results: Vec<Repaired> = cases.iter().map(unrepaired).collect();
    for (index, case) in cases.iter().enumerate() {
        if results[index].after.result.as_ref().map_or(true, |it| it.findings.is_empty()) {
            continue;
        }
        case.require_one_source()?;
        let case = reread(loader, case, &text)?;
        let Some((edits, program)) = edits_for(loader, &case, options)?.zip(case.program()) else {
            // Its help may name a cure that is no edit of the text.
            results[index].before = cases[index].clone().diagnose(options);
            continue;
        };
        let splices = splice::sorted(edits.iter().flat_map(|edit| &edit.splices));
        let edited = completed(&splice::apply(&text, &splices), program.language);
        let recheck = |case| Ok(reread(loader, case, &edited)?.check(options));
        let Ok(outcomes) = cases.iter().map(recheck).collect::<Result<Vec<_>, InputError>>() else {
            continue;
        };
        let is_no_worse =
            |(old, new): (&Repaired, &Outcome)| is_clean(new) || !is_clean(&old.after);
        if is_clean(&outcomes[index]) && results.iter().zip(&outcomes).all(is_no_worse) {
            let limits = limits::of(&case, &results[index].after, &edits, &outcomes[index]);
            results.iter_mut().zip(outcomes).for_each(|(result, after)| result.after = after);
            results[index].steps = edits.iter().map(|edit| step(edit, program)).collect();
            results[index].limits = limits;
            source_patch += &patch::source_diff(&program.sources, &edits);
            text = edited;
        }
    }
    Ok(Repair {
        cases: results,
        patch: patch::diff(&input.path, original, &text),
        text,
        source_patch,
    })
}

/// The input's text with these edits, and the case as that text gives it.
pub(crate) fn with_edits(
    loader: &Loader,
    case: &Case,
    program: &Program,
    splices: &[Splice],
) -> Result<(String, Case), InputError> {
    let text = program.sources.files[0].text.as_deref().unwrap_or_default();
    let edited = completed(&splice::apply(text, &splice::sorted(splices)), program.language);
    reread(loader, case, &edited).map(|case| (edited, case))
}

fn reread(loader: &Loader, case: &Case, text: &str) -> Result<Case, InputError> {
    let mut case = case.clone();
    if let Some(module) = case.job.launches.first().map(|launch| launch.module.clone()) {
        Reading { settings: &loader.settings, row: &case.row }.replace(
            &mut case.job,
            &module,
            text,
        )?;
    }
    Ok(case)
}

/// The cures of all its findings, if together they make it clean.
fn edits_for(
    loader: &Loader,
    case: &Case,
    options: &Options,
) -> Result<Option<Vec<Edit>>, InputError> {
    let (options, mut edits) = (case.options(options), None);
    let reading = Reading { settings: &loader.settings, row: &case.row };
    Simulator::default().examine(&mut case.job.clone(), &options, 0, |report, rerun| {
        let mut searcher = Searcher::new(report, rerun, reading, &options, true);
        // Cures that each work alone may want one barrier moved to different places.
        for moves_first in [true, false] {
            searcher.moves_first = moves_first;
            let cures = searcher.cures();
            let all = cures.iter().flat_map(|cure| cure.edits.clone()).collect();
            edits = cures.first().and_then(|first| searcher.together(&first.module, all));
            if edits.is_some() || cures.len() < 2 {
                break;
            }
        }
    })?;
    Ok(edits)
}

fn step(edit: &Edit, program: &Program) -> Step {
    let (sources, (file, line)) = (&program.sources, edit.line);
    let first = edit.splices.iter().map(|splice| splice.span.start).min().unwrap_or(0);
    let input_line = sources.files[0].line_and_column(first).0;
    Step { file: sources.file(file).path.clone(), line, input_line, summary: edit.words.clone() }
}
