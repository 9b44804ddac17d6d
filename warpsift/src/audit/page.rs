//! Advice as a page: what holds over all cases, and then each case's source with its barriers.

use warpsift_sim::{Coverage, Label};

use super::text::{Overall, explanation, extent, totals};
use super::{Advice, Audit, Audited};
use crate::html::{Page, Section};

/// `flags` are those of the check that a replay needs too.
pub fn page(title: &str, cases: &[Audited], flags: &[String]) -> Page {
    let mut page = Page::new(title, Vec::new());
    let overall = Overall::of(cases);
    if let Some(Overall { title, barriers }) = &overall {
        let labels = barriers.iter().map(|(advice, share)| label(advice, &format!(", {share}")));
        let title = format!("{title}: {}", totals(barriers.iter().map(|(advice, _)| *advice)));
        page.add(Section::of_places(&title, &Vec::from_iter(labels)));
    }
    for case in cases {
        let Some(coverage) = case.coverage() else {
            page.add_unaudited(&case.outcome, flags);
            continue;
        };
        let alone = if overall.is_some() { "in this case alone, " } else { "" };
        let summary = format!("{alone}{}", totals(case.audit.barriers.iter()));
        let parts = parts(&case.audit, coverage, overall.as_ref());
        page.add_audit(&case.outcome.heading, summary, parts);
    }
    page
}

fn label(advice: &Advice, rest: &str) -> Label {
    let label = format!("{} {}{rest}", advice.status.name(), advice.what);
    Label { location: advice.location.clone(), label }
}

/// The source with a label on each barrier, and then the findings that they prevent.
fn parts(audit: &Audit, coverage: Coverage, overall: Option<&Overall>) -> Vec<Section> {
    let explained = |advice: &Advice| {
        let mut others = overall.iter().flat_map(|it| &it.barriers).map(|(most, _)| most);
        let most =
            others.find(|it| it.statements == advice.statements && it.status > advice.status);
        let but = most.map(|most| format!(" here, but {} in another case", most.status.name()));
        let why = explanation(advice, &audit.barriers);
        let colon = if why.is_empty() { "" } else { ": " };
        label(advice, &format!("{}{colon}{why}", but.unwrap_or_default()))
    };
    let labels = Vec::from_iter(audit.barriers.iter().map(explained));
    let prevented = audit.barriers.iter().filter_map(|advice| {
        let finding = Section::of_finding(advice.prevents.as_ref()?, None, None);
        Some(finding.folded(&format!("What the {} on line {} prevents", advice.what, advice.line)))
    });
    [Section::of_places(&extent(audit, coverage), &labels)].into_iter().chain(prevented).collect()
}
