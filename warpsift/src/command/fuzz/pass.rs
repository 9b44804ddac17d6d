//! `warpsift fuzz --pass COMMAND`.

use serde_json::json;
use warpsift_ir::InputError;
use warpsift_readers::launch::counted;
use warpsift_sim::Options;

use super::Arguments;
use crate::command::flags::Format;
use crate::command::{Output, Status};
use crate::pass_fuzz::{Failure, Fault, Process, Sequence, Summary, fuzz};
use crate::render;

pub fn run(
    command: &str,
    arguments: &Arguments,
    options: &Options,
    output: &mut Output,
) -> Result<Status, InputError> {
    let process = Process::start(command)?;
    let seeds = (0..arguments.programs).map(|index| options.seed.wrapping_add(index.into()));
    let pass = |program: &Sequence| process.insert_barriers(program);
    let summary = fuzz(&pass, &arguments.own_share(seeds), options)?;
    let was_stopped = options.monitor.should_stop();
    match arguments.output.format {
        Format::Text => output.write(&text(&summary, was_stopped)),
        _ => output.write_json(&record(&summary, was_stopped)),
    }?;
    Ok(if summary.failure.is_some() { Status::Findings } else { Status::Clean })
}

fn text(summary: &Summary, was_stopped: bool) -> String {
    let tried = counted(summary.programs as u64, "program");
    let Some(Failure { seed, program, fault }) = &summary.failure else {
        let ending = if was_stopped { ", when the search was stopped" } else { "" };
        return format!("no race and no needless barrier in {tried}{ending}\n");
    };
    let (wrong, detail) = match fault {
        Fault::Race(finding) => ("leaves a race", render::finding(finding, None)),
        Fault::NeedlessBarrier { line } => (
            "adds a needless barrier",
            format!("No path races without the barrier on line {line}.\n"),
        ),
    };
    let listing = program.to_string();
    let listing: String =
        (1..).zip(listing.lines()).map(|(n, it)| format!("{n:4} | {it}\n")).collect();
    format!(
        "The pass {wrong} in this program, shown with its barriers:\n\n{listing}\n{detail}\n\
         Found after {tried}, and shrunk from the one that `--seed {seed} --programs 1` gives.\n\
         What the pass was given: {}",
        render::json_line(&program.without_barriers())
    )
}

fn record(summary: &Summary, was_stopped: bool) -> serde_json::Value {
    let failure = summary.failure.as_ref().map(|Failure { seed, program, fault }| {
        let (kind, finding, line) = match fault {
            Fault::Race(finding) => ("race", Some(finding), None),
            Fault::NeedlessBarrier { line } => ("needless-barrier", None, Some(line)),
        };
        json!({"kind": kind, "seed": seed, "operations": program.operations(), "program": program,
               "listing": program.to_string(), "finding": finding, "line": line})
    });
    let verdict = match failure {
        Some(_) => "findings",
        None if was_stopped => "inconclusive",
        None => "clean",
    };
    json!({"verdict": verdict, "programs": summary.programs, "failure": failure})
}
