//! `warpsift barriers --fix`.

use std::path::Path;

use indexmap::IndexSet;
use serde::Serialize;
use warpsift_ir::InputError;
use warpsift_sim::Options;

use super::flags::Format;
use super::{Output, Status, reading};
use crate::render::{self, Record, printable};
use crate::repair::{Repair, Repaired, Step, repair};
use crate::{Loader, files};

#[derive(Serialize)]
struct Line<'a> {
    /// The case with the patch.
    #[serde(flatten)]
    record: Record,
    before: Record,
    edits: &'a [Step],
    limits: &'a [String],
    patch: &'a str,
    source_patch: &'a str,
}

pub struct Request<'a> {
    pub file: &'a str,
    pub loader: Loader,
    pub format: Format,
    /// Where the repaired code goes.
    pub output: Option<&'a Path>,
    pub replay_flags: Vec<String>,
}

pub fn run(request: &Request, options: &Options) -> Result<Status, InputError> {
    let mut stdout = Output::stdout();
    let cases = match reading::load_all(&request.loader, request.file, options) {
        Ok(cases) => cases,
        Err(unread) => {
            let record = Record::from(&*unread);
            match request.format {
                Format::Json => stdout.write_json(&record),
                _ => stdout.write_error(&render::outcome(&unread, &[])),
            }?;
            return Ok(Status::from(&record));
        }
    };
    let repair = repair(&request.loader, &cases, options)?;
    let Repair { patch, source_patch, .. } = &repair;
    for case in &repair.cases {
        let (record, before) = (Record::from(&case.after), Record::from(&case.before));
        match request.format {
            Format::Json => stdout.write_json(&Line {
                record,
                before,
                edits: &case.steps,
                limits: &case.limits,
                patch,
                source_patch,
            }),
            _ => stdout.write(&describe(case, &request.replay_flags, options)),
        }?;
    }
    if request.format == Format::Text {
        stdout.write(&patches(&repair))?;
    }
    if let Some(path) = request.output {
        match repair.is_clean() && !repair.cases.is_empty() {
            true => files::write(path, files::Kind::Repair, repair.text.as_bytes())?,
            false => super::print_to_stderr(&format!("{} was not written\n", path.display())),
        }
    }
    let statuses = repair.cases.iter().map(|case| Status::from(&Record::from(&case.after)));
    Ok(statuses.max().unwrap_or_default())
}

fn describe(case: &Repaired, flags: &[String], options: &Options) -> String {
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
fn patches(repair: &Repair) -> String {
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
