//! A repair for a person: what was done to each case, and then the patches.

use indexmap::IndexSet;
use warpsift_sim::Options;

use super::{Repair, Repaired, Step};
use crate::render::{self, printable};

/// `flags` are those of the check that a replay needs too.
pub fn describe(case: &Repaired, flags: &[String], options: &Options) -> String {
    let title = render::title(&case.after.heading);
    let (Ok(before), Ok(after)) = (&case.before.result, &case.after.result) else {
        return render::outcome(&case.after, flags);
    };
    if !after.findings.is_empty() {
        let found = render::outcome(&case.before, flags);
        let ending = match options.monitor.should_stop() {
            true => "The search for a repair was stopped before it had found one",
            false => "No insertion, move or strengthening was found that makes it clean",
        };
        return format!("{found}{ending}.\n\n");
    }
    if before.findings.is_empty() {
        return format!("{title}: nothing to repair; {}\n", render::summary(after));
    }
    let step =
        |it: &Step| format!("  {}:{}: {}\n", printable(&it.file), it.line, printable(&it.summary));
    let steps: String =
        IndexSet::<String>::from_iter(case.steps.iter().map(step)).into_iter().collect();
    let (was, is) = (render::summary(before), render::summary(after));
    let limit = |it: &String| format!("  it may not hold for other trip counts or sizes: {it}\n");
    let limits: String = case.limits.iter().map(limit).collect();
    format!("{title}: {was}\n{steps}  with the patch: {is}\n{limits}")
}

/// A diff of a file with Windows line ends keeps them.
pub fn patches(repair: &Repair) -> String {
    let shown = |patch: &str| Vec::from_iter(patch.split("\r\n").map(printable)).join("\r\n");
    match (&repair.patch[..], &repair.source_patch[..]) {
        ("", _) => String::new(),
        (patch, "") => format!("\n{}", shown(patch)),
        (patch, source) => format!(
            "\nThe patch that was checked:\n{}\nThe same in your source; compile it and check again:\n{}",
            shown(patch),
            shown(source)
        ),
    }
}
