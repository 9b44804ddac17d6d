//! `warpsift replay`.

use serde::Serialize;
use warpsift_ir::InputError;
use warpsift_sim::timeline::Replay;
use warpsift_sim::{Options, Simulator};

use super::flags::{Format, InputFlags, OutputFlags, SearchFlags};
use super::page::PageFlag;
use super::{Status, print_to_stderr, reading};
use crate::html::{Page, Section};
use crate::{Case, Heading, Loader, render};

/// Run a finding again, and show its steps in the good order and in the bad one
#[derive(clap::Args)]
pub struct Arguments {
    /// The input that was checked
    #[arg(value_name = "FILE")]
    file: String,
    /// From the finding's last line
    token: String,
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
struct Record<'a> {
    file: &'a str,
    case: &'a str,
    #[serde(flatten)]
    replay: &'a Replay,
}

pub fn run(arguments: Arguments) -> Result<Status, InputError> {
    arguments.output.format.refuse_sarif("replay")?;
    arguments.page.check(&arguments.output)?;
    let mut output = arguments.output.open()?;
    let (options, _watch) = arguments.search.start();
    let replay_with = |keeps_absolute_paths| {
        let loader = Loader { keeps_absolute_paths, ..arguments.input.loader() };
        reading::load_all(&loader, &arguments.file, &options)
            .map(|cases| first_that_replays(cases, &options, &arguments.token))
    };
    let replayed = match replay_with(false) {
        // A token of 0.1.0 has a CUDA source's absolute path in its fingerprint, if nvcc escaped it.
        Ok(Err(refusal)) => Some(replay_with(true).ok().and_then(Result::ok).ok_or(refusal)),
        Ok(replayed) => Some(replayed),
        Err(unread) => unread.result.err().map(Err),
    };
    let Some(replayed) = replayed.filter(|_| !options.monitor.should_stop()) else {
        print_to_stderr("the replay was stopped before it ended\n");
        return Ok(Status::Inconclusive);
    };
    let (heading, replay) = replayed?;
    let title = render::title(&heading);
    if arguments.output.format == Format::Json {
        output.write_json(&Record { file: &heading.file, case: &heading.name, replay: &replay })?;
    } else {
        output.write(&format!("{}\n{title}: replayed\n", render::replay(&replay)))?;
    }
    output.finish()?;
    let section = || Section::of_finding(&replay.finding, Some(&replay), None);
    let title = super::page::title("replay", &[title]);
    arguments.page.write(|| Page::new(&title, vec![section()])).map(|()| Status::Findings)
}

/// A token knows its input, so it can pick its case out of several.
fn first_that_replays(
    cases: Vec<Case>,
    options: &Options,
    token: &str,
) -> Result<(Heading, Replay), InputError> {
    let mut refusal = None;
    for mut case in cases {
        let options = case.options(options);
        match Simulator::default().replay(&mut case.job, &options, token) {
            Ok(replay) => return Ok((case.heading, replay)),
            Err(error) => _ = refusal.get_or_insert(error),
        }
    }
    Err(refusal.unwrap_or_else(|| InputError::new("the input has no case")))
}
