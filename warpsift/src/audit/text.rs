//! Advice for a person: a row for each barrier, and then what it holds for.

use clap::builder::styling::AnsiColor;
use indexmap::{IndexMap, IndexSet};
use warpsift_ir::counted;
use warpsift_sim::Coverage;

use super::{Advice, Audit, Audited, Shape, Status};
use crate::Heading;
use crate::render::aligned;
use crate::render::{self, printable, title};

const ONLY_CLEAN: &str = "Only a clean case is audited; `--fix` looks for a repair.\n\n";

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Status::Needed => "needed",
            Status::TooStrong => "too-strong",
            Status::Redundant => "redundant",
            Status::Unreached => "unreached",
        }
    }

    fn styled(self) -> String {
        let colour = match self {
            Status::Needed => AnsiColor::Green,
            Status::TooStrong | Status::Redundant => AnsiColor::Yellow,
            Status::Unreached => AnsiColor::BrightBlack,
        };
        format!("{0}{1}{0:#}", colour.on_default(), self.name())
    }
}

fn place(advice: &Advice) -> String {
    let name = advice.file.rsplit(['/', '\\']).next().unwrap_or(&advice.file);
    let input = match advice.input_line == advice.line {
        true => String::new(),
        false => format!(" (input line {})", advice.input_line),
    };
    format!("  {}:{}{input}", printable(name), advice.line)
}

pub(super) fn explanation(advice: &Advice, all: &[Advice]) -> String {
    let mut parts: Vec<String> = Vec::new();
    parts.extend(advice.suffices.iter().map(|form| format!("a {form} is enough")));
    parts.extend(advice.reason.iter().map(|reason| format!("without it, {reason}")));
    parts.extend((advice.coverage == Some(Coverage::Sampled)).then(|| "by a sample".to_owned()));
    // A compiler makes several barriers of one line by unrolling and inlining.
    let is_needed_copy = |other: &Advice| {
        (&other.file, other.line, other.role) == (&advice.file, advice.line, advice.role)
            && other.status > advice.status
    };
    if advice.status != Status::Unreached && all.iter().any(is_needed_copy) {
        parts.push("but another from the same source line must stay".to_owned());
    }
    printable(&parts.join("; ")).into_owned()
}

fn launch(shape: &Shape) -> String {
    let size = |axes: [u32; 3]| {
        let used = axes.iter().rposition(|&extent| extent != 1).unwrap_or(0);
        Vec::from_iter(axes[..=used].iter().map(u32::to_string)).join("x")
    };
    let name = shape.kernel.split(['(', '<']).next().unwrap_or(&shape.kernel);
    let cluster = match shape.cluster {
        [1, 1, 1] => String::new(),
        cluster => format!(", cluster {}", size(cluster)),
    };
    format!(
        "`{}` (grid {}, block {}{cluster})",
        printable(name),
        size(shape.grid),
        size(shape.block)
    )
}

/// Such as "2 needed, 1 redundant".
pub(super) fn totals<'a>(all: impl Iterator<Item = &'a Advice> + Clone) -> String {
    let statuses = [Status::Needed, Status::TooStrong, Status::Redundant, Status::Unreached];
    let total = |status: Status| match all.clone().filter(|it| it.status == status).count() {
        0 => None,
        count => Some(format!("{count} {}", status.name())),
    };
    match Vec::from_iter(statuses.into_iter().filter_map(total)) {
        totals if totals.is_empty() => "clean, with no barrier, fence or wait".to_owned(),
        totals => totals.join(", "),
    }
}

/// What the advice holds for.
pub(super) fn extent(audit: &Audit, coverage: Coverage) -> String {
    let launches: IndexSet<String> = audit.launches.iter().map(launch).collect();
    let mut coverages = audit.barriers.iter().filter_map(|it| it.coverage).chain([coverage]);
    let schedules = match coverages.all(|coverage| coverage == Coverage::All) {
        true => "under all schedules",
        false => "in a sample of schedules",
    };
    format!(
        "This advice holds together, {schedules}, for these inputs on {} and only for {}.",
        printable(&audit.target),
        Vec::from_iter(launches).join(", "),
    )
}

/// The advice for one clean case, whose own check had this coverage.
pub fn table(heading: &Heading, audit: &Audit, coverage: Coverage) -> String {
    let all = &audit.barriers;
    let opening = format!("{}: {}\n", title(heading), totals(all.iter()));
    if all.is_empty() {
        return opening + "\n";
    }
    let row =
        |it: &Advice| vec![place(it), it.what.clone(), it.status.styled(), explanation(it, all)];
    let rows = aligned(&Vec::from_iter(all.iter().map(row)));
    format!("{opening}{rows}  {}\n\n", extent(audit, coverage))
}

impl Audited {
    /// Its advice, or else its report. `flags` are those of the check that a replay needs too.
    pub fn text(&self, flags: &[String]) -> String {
        match (self.coverage(), &self.outcome.result) {
            (Some(coverage), _) => table(&self.outcome.heading, &self.audit, coverage),
            (None, Ok(_)) => render::outcome(&self.outcome, flags) + ONLY_CLEAN,
            (None, Err(_)) => render::outcome(&self.outcome, flags),
        }
    }
}

/// Several cases share one text, so each barrier has the most that any of them asks of it.
pub(super) struct Overall<'a> {
    pub title: String,
    /// Each with the cases that it holds in, in words.
    pub barriers: Vec<(&'a Advice, String)>,
}

impl<'a> Overall<'a> {
    /// `None` unless several cases are clean.
    pub fn of(cases: &'a [Audited]) -> Option<Self> {
        let clean = Vec::from_iter(cases.iter().filter(|case| case.coverage().is_some()));
        let mut uses: IndexMap<_, Vec<(&Heading, &Advice)>> = IndexMap::new();
        for Audited { outcome, audit } in &clean {
            for advice in &audit.barriers {
                let key = (advice.input_line, &advice.statements[..]);
                uses.entry(key).or_default().push((&outcome.heading, advice));
            }
        }
        uses.sort_keys();
        let most = |uses: &Vec<(&Heading, &'a Advice)>| {
            let (heading, most) = uses.iter().rev().max_by_key(|(_, advice)| advice.status)?;
            let count = uses.iter().filter(|(_, advice)| advice.status == most.status).count();
            let cases = counted(uses.len() as u64, "case");
            let share = match count == uses.len() {
                true => format!("in all that have it ({cases})"),
                false => format!("in {count} of {cases}, such as `{}`", printable(&heading.name)),
            };
            Some((*most, share))
        };
        (clean.len() > 1).then(|| Overall {
            title: format!("Over the {} clean cases", clean.len()),
            barriers: uses.values().filter_map(most).collect(),
        })
    }
}

/// Nothing, unless several cases are clean.
pub fn across_cases(cases: &[Audited]) -> String {
    let Some(Overall { title, barriers }) = Overall::of(cases) else { return String::new() };
    let row = |(most, share): (&Advice, String)| vec![place(most), most.status.styled(), share];
    format!("{title}:\n{}", aligned(&Vec::from_iter(barriers.into_iter().map(row))))
}
