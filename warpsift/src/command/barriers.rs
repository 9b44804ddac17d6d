//! `warpsift barriers`.

use serde::Serialize;
use warpsift_ir::InputError;
use warpsift_sim::Options;

use super::flags::{Format, InputFlags, OutputFlags, SearchFlags};
use super::page::{PageFlag, title};
use super::{Status, fix, reading};
use crate::audit::{self, Audit, Audited};
use crate::in_order;
use crate::render::Record;

/// Say which barriers, fences and waits are needed, redundant or too strong
#[derive(clap::Args)]
pub struct Arguments {
    /// A launch file, a scenario, PTX, LLVM IR, a CUDA source, or a name from `warpsift scenarios`
    #[arg(value_name = "FILE")]
    file: String,
    /// Print a patch that makes the input clean; with --output, write the repaired code there
    #[arg(long, conflicts_with = "html")]
    fix: bool,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    search: SearchFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    page: PageFlag,
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    record: Record,
    #[serde(flatten)]
    audit: &'a Audit,
}

pub fn run(arguments: Arguments) -> Result<Status, InputError> {
    arguments.output.format.refuse_sarif("barriers")?;

    arguments.page.check(&arguments.output)?;
    let (options, _watch) = arguments.search.start();
    let (file, loader) = (&arguments.file, arguments.input.loader());
    let (flags, format) = (arguments.search.for_replay(), arguments.output.format);
    if arguments.fix {
        let output = arguments.output.output.as_deref();
        return fix::run(
            &fix::Request { file, loader, format, output, replay_flags: flags },
            &options,
        );
    }
    let (mut output, mut status) = (arguments.output.open()?, Status::Clean);
    let cases = reading::list(&loader, std::slice::from_ref(file), &options)?;
    let work = |pending, options: &Options| Audited::new(reading::load(pending, options), options);
    let mut all = Vec::new();
    in_order(cases, &options, work, |case| {
        let record = Record::from(&case.outcome);
        status = status.max(Status::from(&record));
        match (format, &case.outcome.result) {
            (Format::Json, _) => output.write_json(&Line { record, audit: &case.audit }),
            (_, Ok(_)) => output.write(&case.text(&flags)),
            (_, Err(_)) => output.write_error(&case.text(&flags)),
        }?;
        all.push(case);
        Ok::<(), InputError>(())
    })?;
    if format == Format::Text {
        output.write(&audit::across_cases(&all))?;
    }
    let title = title("barriers", std::slice::from_ref(file));
    arguments.page.write(|| audit::page(&title, &all, &flags))?;
    output.finish()?;
    Ok(status)
}
