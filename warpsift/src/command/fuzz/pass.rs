//! `warpsift fuzz --pass COMMAND`.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use warpsift_ir::{InputError, counted};
use warpsift_sim::{Options, Verdict};

use super::Arguments;
use crate::command::flags::Format;
use crate::command::shards::Command;
use crate::command::{Output, Status};
use crate::pass_fuzz::{Failure, Fault, Process, Sequence, Trial};
use crate::render;

/// The report, with its fields in the order in which they are printed.
#[derive(Serialize, Deserialize)]
struct Record {
    /// Counted only if no program fails, since shards go on past one another's failures.
    #[serde(default, skip_serializing_if = "is_zero")]
    declined: usize,
    failure: Option<Value>,
    programs: usize,
    verdict: Verdict,
}

#[derive(Serialize, Deserialize)]
pub struct Line {
    #[serde(flatten)]
    record: Record,
    /// How many programs the whole run tries, up to this shard's failure.
    fails_after: Option<usize>,
    /// Whether it was not asked about needless barriers.
    #[serde(default)]
    races_only: bool,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl Record {
    fn text_with_no_failure(&self, races_only: bool) -> String {
        let needless = if races_only { "" } else { " and no needless barrier" };
        let checked = counted(self.programs.saturating_sub(self.declined) as u64, "program");
        let mut text = format!("no race{needless} in {checked}");
        if self.verdict == Verdict::Inconclusive {
            text += ", when the search was stopped";
        }
        if self.declined > 0 {
            text += &format!("; the pass declined {}", self.declined);
        }
        text + "\n"
    }

    /// A run that has checked nothing has not passed.
    fn status(&self) -> Status {
        let has_checked = self.declined == 0 || self.declined < self.programs;
        Status::from(if has_checked { self.verdict } else { Verdict::Inconclusive })
    }
}

pub fn run(
    command: &str,
    arguments: &Arguments,
    options: &Options,
    output: &mut Output,
) -> Result<Status, InputError> {
    let mut process = Process::start(command)?;
    process.stop_with(&options.monitor);
    let seeds = (0..arguments.programs).map(|index| options.seed.wrapping_add(index.into()));
    let seeds = Vec::from_iter(arguments.own_share(seeds).map(|(_, seed)| seed));
    let vocabulary = arguments.operations.clone().unwrap_or_default();
    let trial = Trial { vocabulary, races_only: arguments.races_only };
    let summary =
        trial.run(&|program: &Sequence| process.insert_barriers(program), &seeds, options)?;
    let races_only = trial.races_only || summary.has_met_code;
    let failure = summary.failure.as_ref();
    let verdict = match failure {
        Some(_) => Verdict::Findings,
        None if options.monitor.should_stop() => Verdict::Inconclusive,
        None => Verdict::Clean,
    };
    let record = Record {
        declined: if failure.is_some() { 0 } else { summary.declined },
        failure: failure.map(as_json),
        programs: summary.programs,
        verdict,
    };
    let fails_after = failure.map(|failure| failure.seed.wrapping_sub(options.seed) as usize + 1);
    let text = match failure.zip(fails_after) {
        Some((failure, tried)) => as_text(failure, tried),
        None => record.text_with_no_failure(races_only),
    };
    let status = record.status();
    arguments.show(&text, output)?;
    match arguments.share(Command::Pass, options, 1) {
        Some(share) => {
            output.write_json(&share.piece(0, Line { record, fails_after, races_only }, text))?
        }
        None if arguments.output.format == Format::Json => output.write_json(&record)?,
        None => {}
    }
    Ok(status)
}

/// One run would have ended at the earliest of the shards' failures.
pub fn merge(
    shards: Vec<(Line, String)>,
    format: Format,
    output: &mut Output,
) -> Result<Status, InputError> {
    let records = || shards.iter().map(|(line, _)| &line.record);
    let mut record = Record {
        declined: records().map(|record| record.declined).fold(0, usize::saturating_add),
        failure: None,
        programs: records().map(|record| record.programs).fold(0, usize::saturating_add),
        verdict: records()
            .map(|record| record.verdict)
            .max_by_key(|&it| Status::from(it))
            .unwrap_or_default(),
    };
    let mut text = record.text_with_no_failure(shards.iter().any(|(line, _)| line.races_only));
    let failed =
        shards.into_iter().filter_map(|(line, text)| Some((line.fails_after?, line, text)));
    if let Some((tried, line, shown)) = failed.min_by_key(|&(tried, ..)| tried) {
        record = Record { programs: tried.min(record.programs), ..line.record };
        text = shown;
    }
    if format == Format::Text { output.write(&text) } else { output.write_json(&record) }?;
    Ok(record.status())
}

fn as_text(Failure { seed, program, code, fault }: &Failure, tried: usize) -> String {
    let tried = counted(tried as u64, "program");
    let (wrong, detail) = match fault {
        Fault::Race(finding) if finding.hazard.is_none() => {
            ("leaves a fault", render::finding(finding, None))
        }
        Fault::Race(finding) => ("leaves a race", render::finding(finding, None)),
        Fault::NeedlessBarrier { line } => (
            "adds a needless barrier",
            format!("No path races without the barrier on line {line}.\n"),
        ),
    };
    let listing = program.to_string();
    let listing: String =
        (1..).zip(listing.lines()).map(|(n, it)| format!("{n:4} | {it}\n")).collect();
    let shown = if code.is_some() {
        "its code for this program"
    } else {
        "this program, shown with its barriers"
    };
    format!(
        "The pass {wrong} in {shown}:\n\n{listing}\n{detail}\n\
         Found after {tried}, and shrunk from the one that `--seed {seed} --programs 1` gives.\n\
         What the pass was given: {}",
        render::json_line(&program.without_barriers())
    )
}

fn as_json(Failure { seed, program, code, fault }: &Failure) -> Value {
    let (kind, finding, line) = match fault {
        Fault::Race(finding) => ("race", Some(finding), None),
        Fault::NeedlessBarrier { line } => ("needless-barrier", None, Some(line)),
    };
    let mut object = json!({"kind": kind, "seed": seed, "operations": program.operations(), "program": program,
           "listing": program.to_string(), "finding": finding, "line": line});
    if let Some(code) = code {
        object["code"] = code.as_str().into();
    }
    object
}
