//! Gives the findings of a report their help, and puts each effect beneath its cause.

use indexmap::IndexMap;
use warpsift_ir::{InputError, Sources, Space, TensorOp};
use warpsift_sim::{Finding, Fix, Location, Options, Report, Rerun, TextEdit};

use super::changes;
use super::edit::Edit;
use super::reread::Reading;
use super::search::{Cure, Searcher};
use super::splice::{self, Splice};
use crate::Case;

/// For [`warpsift_sim::Simulator::examine`].
pub fn add_help(report: &mut Report, rerun: &Rerun, reading: Reading, options: &Options) {
    let cures = Searcher::new(report, rerun, reading, options, false).cures();
    let mut findings = Vec::from_iter(std::mem::take(&mut report.findings).into_iter().map(Some));
    for cure in &cures {
        let cause = lead(cure, &findings);
        let others = [cure.cause].into_iter().chain(cure.effects.iter().copied());
        let effects = others
            .filter(|&index| index != cause)
            .filter_map(|index| findings[index].take())
            .collect();
        if let Some(cause) = &mut findings[cause] {
            cause.effects = effects;
            describe(cause, cure, rerun.is_partial());
        }
    }
    report.findings = findings.into_iter().flatten().collect();
    if let Some(shard_result) = &mut report.shard_result {
        shard_result.amend(&report.findings);
    }
}

/// The finding that stands for a cure. What is never waited for also races with the freeing of its
/// tensor memory, which says the least about it.
fn lead(cure: &Cure, findings: &[Option<Finding>]) -> usize {
    let is_of_cells = |index: &usize| {
        findings[*index]
            .as_ref()
            .is_some_and(|it| it.space == Some(Space::Tensor) && it.hazard.is_some())
    };
    let blocks = cure.module.program.functions.iter().flat_map(|it| &it.blocks);
    let frees = blocks
        .flat_map(|it| &it.instructions)
        .filter(|it| matches!(it.op.tensor(), Some(TensorOp::Free { .. })));
    let meets_free = |index: &usize| {
        let mut accesses = findings[*index].iter().flat_map(|it| &it.accesses);
        accesses.any(|access| frees.clone().any(|free| access.origins.contains(&free.origin)))
    };
    let mut others = cure.effects.iter().copied().filter(is_of_cells);
    others.find(|it| !meets_free(it)).filter(|_| meets_free(&cure.cause)).unwrap_or(cure.cause)
}

/// Such as "a, b, and c".
fn in_words(edits: &[Edit]) -> String {
    let at_one_place = |edits: &[Edit]| {
        let code = |edit: &Edit| {
            Some(edit.words.strip_prefix("put ")?.strip_suffix(&edit.place)?.to_owned())
        };
        match edits.iter().map(code).collect::<Option<Vec<_>>>() {
            Some(codes) => format!("put {}{}", codes.join("and then "), edits[0].place),
            None => Vec::from_iter(edits.iter().map(|it| it.words.as_str())).join(", and "),
        }
    };
    let words = edits.chunk_by(|a, b| !a.place.is_empty() && a.place == b.place);
    let words = Vec::from_iter(words.map(at_one_place));
    match words.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{}, and {last}", rest.join(", ")),
        _ => words.concat(),
    }
}

fn describe(finding: &mut Finding, cure: &Cure, is_partial: bool) {
    let words = in_words(&cure.edits);
    if cure.edits.iter().any(|edit| edit.is_compilers) {
        return finding.details.push(format!(
            "no edit of the source was found, but this cures the compiled code: {words}"
        ));
    }
    let sources = &cure.module.program.sources;
    let is_spelt = cure.edits.iter().all(|edit| !edit.in_source.is_empty());
    let files = by_file(&cure.edits).into_iter().filter(|_| is_spelt);
    finding.help = Some(if is_partial {
        format!("{words} (checked on the CTAs that were run)")
    } else {
        words
    });
    finding.fix = Some(Fix {
        edits: files.flat_map(|(file, splices)| text_edits(sources, file, splices)).collect(),
        coverage: cure.coverage,
        splices: splice::sorted(cure.edits.iter().flat_map(|edit| &edit.splices)),
        changes: cure.edits.iter().filter_map(|edit| edit.change).collect(),
    });
}

pub fn by_file(edits: &[Edit]) -> IndexMap<warpsift_ir::FileId, Vec<&Splice>> {
    let mut files = IndexMap::<_, Vec<_>>::new();
    for (file, splice) in edits.iter().flat_map(|edit| &edit.in_source) {
        files.entry(*file).or_default().push(splice);
    }
    files
}

fn text_edits(sources: &Sources, id: warpsift_ir::FileId, splices: Vec<&Splice>) -> Vec<TextEdit> {
    let file = sources.file(id);
    let edit = |(span, text): (std::ops::Range<usize>, String)| {
        let [(line, column), (end_line, end_column)] =
            [span.start, span.end].map(|it| file.line_and_column(it));
        let place = warpsift_ir::Place { file: id, line, column, span: Some(span) };
        TextEdit { location: Location::new(sources, place), end_line, end_column, text }
    };
    splice::sorted(splices).into_iter().map(edit).collect()
}

/// A case with a finding's fix, as that was checked: in the input, and not in any source of it.
pub fn with_fix(case: &Case, finding: &Finding) -> Result<Case, InputError> {
    let mut case = case.clone();
    let (Some(fix), Some(access)) = (&finding.fix, finding.accesses.last()) else {
        return Ok(case);
    };
    let module = case.job.launches[access.launch].module.clone();
    if let Some(text) =
        module.program.sources.files[0].text.as_deref().filter(|_| !fix.splices.is_empty())
    {
        let reading = Reading { settings: &case.settings, row: &case.row };
        reading.replace(&mut case.job, &module, &splice::apply(text, &fix.splices))?;
    }
    fix.changes.iter().for_each(|&change| changes::apply(change, &mut case.job));
    Ok(case)
}
