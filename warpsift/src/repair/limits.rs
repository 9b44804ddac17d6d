//! Says where a repair that was checked for one launch may not hold for another.

use warpsift_ir::{counted, volume};

use super::edit::Edit;
use super::outline::{Outline, Point};
use crate::placement::launched_functions;
use crate::{Case, Outcome};

/// `case` and `before` are without the edits.
pub fn of(case: &Case, before: &Outcome, edits: &[Edit], after: &Outcome) -> Vec<String> {
    let (Ok(before), Ok(after), Some(program)) = (&before.result, &after.result, case.program())
    else {
        return Vec::new();
    };
    let mut limits = Vec::new();
    if let Some(first) = after.unreached.first() {
        let reason = match edits.iter().any(|edit| edit.skips_copies) {
            true => "the patch is made only where it was seen to be needed",
            false => "nothing is known of what they do",
        };
        let (count, line) = (counted(after.unreached.len() as u64, "place"), first.location.line);
        limits.push(format!(
            "no run reached {count} with accesses or barriers, from line {line}, and {reason}"
        ));
    }
    let outline = Outline::of(program, &launched_functions(case));
    let comes_round = outline.iter().flat_map(|outline| {
        let blocking = edits.iter().filter(|edit| edit.blocks).flat_map(|edit| &edit.points);
        let mut points: Vec<Point> = blocking.copied().collect();
        points.sort_unstable();
        before.findings.iter().filter(move |finding| match &finding.accesses[..] {
            [first, second] if finding.hazard.is_some() && !points.is_empty() => outline
                .parting(&second.origins, &first.origins)
                .is_some_and(|back| outline.is_open(back, &points)),
            _ => false,
        })
    });
    if let Some(finding) = comes_round.into_iter().next() {
        let [first, second] = [0, 1].map(|side| finding.accesses[side].location.line);
        limits.push(format!(
            "line {second} can come round to line {first} with no barrier between, which was no race \
             at this count of trips"
        ));
    }
    let width = u64::from(case.job.target.warp_width);
    let is_for_a_warp = |edit: &Edit| edit.holds == Some(warpsift_ir::Scope::Warp);
    if edits.iter().any(is_for_a_warp)
        && case.job.launches.iter().all(|it| volume(it.block) <= width)
    {
        limits.push("it adds a warp barrier, and no CTA had a second warp".to_owned());
    }
    limits
}
