//! Advice for a person: a row for each barrier, and then what it holds for.

use clap::builder::styling::AnsiColor;
use indexmap::{IndexMap, IndexSet};
use warpsift_readers::launch::counted;
use warpsift_sim::{Coverage, Finding, Label};

use super::{Advice, Audit, Shape, Status};
use crate::Heading;
use crate::html::Section;
use crate::render::{printable, title};
use crate::scenario::aligned;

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

fn explanation(advice: &Advice, all: &[Advice]) -> String {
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

/// The advice for one clean case, whose own check had this coverage.
pub fn table(heading: &Heading, audit: &Audit, coverage: Coverage) -> String {
    let all = &audit.barriers;
    if all.is_empty() {
        return format!("{}: clean, with no barrier, fence or wait\n\n", title(heading));
    }
    let row =
        |it: &Advice| vec![place(it), it.what.clone(), it.status.styled(), explanation(it, all)];
    let statuses = [Status::Needed, Status::TooStrong, Status::Redundant, Status::Unreached];
    let total = |status: Status| match all.iter().filter(|it| it.status == status).count() {
        0 => None,
        count => Some(format!("{count} {}", status.name())),
    };
    let launches: IndexSet<String> = audit.launches.iter().map(launch).collect();
    let mut coverages = all.iter().filter_map(|advice| advice.coverage).chain([coverage]);
    let schedules = match coverages.all(|coverage| coverage == Coverage::All) {
        true => "under all schedules",
        false => "in a sample of schedules",
    };
    format!(
        "{}: {}\n{}  This advice holds together, {schedules}, for these inputs on {} and only for {}.\n\n",
        title(heading),
        Vec::from_iter(statuses.into_iter().filter_map(total)).join(", "),
        aligned(&Vec::from_iter(all.iter().map(row))),
        printable(&audit.target),
        Vec::from_iter(launches).join(", "),
    )
}

/// Several cases share one text, so each barrier has the most that any of them asks of it.
pub fn across_cases(audits: &[(Heading, Audit)]) -> String {
    let mut uses: IndexMap<_, Vec<(&Heading, &Advice)>> = IndexMap::new();
    for (heading, audit) in audits {
        for advice in &audit.barriers {
            let key = (advice.input_line, &advice.statements[..]);
            uses.entry(key).or_default().push((heading, advice));
        }
    }
    uses.sort_keys();
    let row = |uses: &Vec<(&Heading, &Advice)>| {
        let (heading, most) = uses.iter().rev().max_by_key(|(_, advice)| advice.status)?;
        let count = uses.iter().filter(|(_, advice)| advice.status == most.status).count();
        let cases = counted(uses.len() as u64, "case");
        let share = match count == uses.len() {
            true => format!("in all that have it ({cases})"),
            false => format!("in {count} of {cases}, such as `{}`", printable(&heading.name)),
        };
        Some(vec![place(most), most.status.styled(), share])
    };
    let rows: Vec<Vec<String>> = uses.values().filter_map(row).collect();
    format!("Over the {} clean cases:\n{}", audits.len(), aligned(&rows))
}

/// For a page: the source with a label on each barrier, and then the findings that they prevent.
pub fn sections(heading: &Heading, audit: &Audit, coverage: Coverage) -> Vec<Section> {
    let label = |advice: &Advice| Label {
        location: advice.location.clone(),
        label: format!("{} {}", advice.status.name(), advice.what),
    };
    let labels: Vec<Label> = audit.barriers.iter().map(label).collect();
    let overview = [
        Section::of_places(&title(heading), &labels),
        Section::of_text(&table(heading, audit, coverage)),
    ];
    let prevented = audit.barriers.iter().filter_map(|advice| {
        let message = format!("without the {} on line {}", advice.what, advice.line);
        let finding = advice.prevents.clone()?;
        let finding = Finding { message: format!("{message}, {}", finding.message), ..finding };
        Some(Section::of_finding(&finding, None, None))
    });
    overview.into_iter().chain(prevented).collect()
}
