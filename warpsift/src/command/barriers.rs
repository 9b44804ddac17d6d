//! `warpsift barriers`.

use serde::Serialize;
use warpsift_ir::InputError;
use warpsift_sim::{Options, Stopped, Verdict};

use super::flags::{Format, InputFlags, OutputFlags, SearchFlags};
use super::page::PageFlag;
use super::{Status, fix, reading};
use crate::audit::{self, Audit};
use crate::html::{Page, Section};
use crate::render::{self, Record};
use crate::{Outcome, Pending, in_order};

const ONLY_CLEAN: &str = "Only a clean case is audited; `--fix` looks for a repair.\n\n";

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
    if arguments.output.format == Format::Sarif {
        return Err(InputError::new("`barriers` prints text or JSON; `check` prints SARIF"));
    }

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
    let (mut clean, mut sections) = (Vec::new(), Vec::new());
    let cases = reading::list(&loader, std::slice::from_ref(file), &options)?;
    in_order(cases, &options, audit_case, |(outcome, audit)| {
        let record = Record::from(&outcome);
        status = status.max(Status::from(&record));
        let report = outcome.result.as_ref().ok();
        let coverage = report.filter(|it| it.verdict == Verdict::Clean).map(|it| it.coverage);
        if arguments.page.is_given() {
            sections.extend(match coverage {
                Some(coverage) => audit::sections(&outcome.heading, &audit, coverage),
                None => vec![Section::of_check(&outcome, &[], &flags)],
            });
        }
        match (coverage, report) {
            _ if format == Format::Json => output.write_json(&Line { record, audit: &audit }),
            (Some(coverage), _) => {
                output.write(&audit::table(&outcome.heading, &audit, coverage))?;
                clean.push((outcome.heading, audit));
                Ok(())
            }
            (None, None) => output.write_error(&render::outcome(&outcome, &flags)),
            (None, Some(_)) => output.write(&(render::outcome(&outcome, &flags) + ONLY_CLEAN)),
        }
    })?;
    if clean.len() > 1 {
        output.write(&audit::across_cases(&clean))?;
    }
    arguments.page.write(|| Page::new(file, sections))?;
    output.finish()?;
    Ok(status)
}

fn audit_case(pending: Pending, options: &Options) -> (Outcome, Audit) {
    let mut case = match reading::load(pending, options) {
        Ok(case) => case,
        Err(outcome) => return (*outcome, Audit::default()),
    };
    let (result, audit) = match audit::audit(&case, options) {
        Ok((mut report, _)) if options.monitor.should_stop() && report.findings.is_empty() => {
            report.verdict = Verdict::Inconclusive;
            report.stopped = Some(Stopped { reason: "stopped during the audit".into(), at: None });
            (Ok(report), Audit::default())
        }
        Ok((report, audit)) if !report.findings.is_empty() && !options.monitor.should_stop() => {
            (case.diagnose(options).result, audit)
        }
        Ok((report, audit)) => (Ok(report), audit),
        Err(error) => (Err(error), Audit::default()),
    };
    (Outcome { heading: case.heading, result }, audit)
}
