//! `warpsift barriers --fix`.

use std::path::Path;

use serde::Serialize;
use warpsift_ir::InputError;
use warpsift_sim::Options;

use super::flags::Format;
use super::{Output, Status, reading};
use crate::render::{self, Record};
use crate::repair::{Repair, Step, describe, patches, repair};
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
