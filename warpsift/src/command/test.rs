//! `warpsift test`.

use std::path::Path;

use warpsift_ir::InputError;
use warpsift_sim::Options;
use warpsift_sim::timeline::Replay;

use super::flags::{Format, OutputFlags, SearchFlags, Shard, TargetFlags};
use super::page::PageFlag;
use super::{Output, Status};
use crate::html::{Page, Section};
use crate::scenario::{self, Grade, Graded};
use crate::{Outcome, Pending, in_order, render};

/// Hold scenarios to their `expect` lines, and print the matrix of their cases
#[derive(clap::Args)]
pub struct Arguments {
    /// Scenarios, folders of them, or names from `warpsift scenarios` [default: the whole library]
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
    #[command(flatten)]
    target: TargetFlags,
    #[command(flatten)]
    search: SearchFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    page: PageFlag,
    /// Run every Nth case from the Ith
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
}

pub fn run(arguments: Arguments) -> Result<Status, InputError> {
    if arguments.output.format == Format::Sarif {
        return Err(InputError::new("`test` prints text or JSON; `check` prints SARIF"));
    }
    let files = files(&arguments.paths)?;
    arguments.output.protect(&files)?;
    arguments.page.protect(&files, &arguments.output)?;
    let loader = arguments.target.loader();
    let mut cases: Vec<_> = files.iter().flat_map(|file| loader.list(file)).enumerate().collect();
    cases.retain(|(position, _)| arguments.shard.is_none_or(|shard| shard.holds(*position)));
    let (options, _watch) = arguments.search.start();
    let work = |(_, pending): (usize, Pending), options: &Options| {
        let mut drawn = None;
        let graded = pending.load().map(|case| {
            drawn = arguments.page.is_given().then(|| case.clone().illustrate(options));
            Graded::of(&case, options)
        });
        (graded, drawn)
    };
    let (format, output) = (arguments.output.format, arguments.output.open());
    let mut printer = Printer { format, output, file: Vec::new(), grades: Vec::new() };
    let mut cases_drawn = Vec::new();
    in_order(cases, &options, work, |(result, drawn)| {
        cases_drawn.extend(match &result {
            Ok(graded) => drawn.map(|(outcome, replays)| (Some(graded.clone()), outcome, replays)),
            Err(unread) => Some((None, Outcome::clone(unread), Vec::new())),
        });
        printer.print(result)
    })?;
    let status = printer.finish()?;
    arguments.page.write(|| page(&cases_drawn, &arguments.search.for_replay())).map(|()| status)
}

/// Each scenario's table, and then its cases.
fn page(cases: &[(Option<Graded>, Outcome, Vec<Replay>)], flags: &[String]) -> Page {
    let mut page = Page::new("warpsift test", Vec::new());
    for file in cases.chunk_by(|a, b| a.1.heading.file == b.1.heading.file) {
        let graded = Vec::from_iter(file.iter().filter_map(|(graded, ..)| graded.clone()));
        page.add(Section::of_text(scenario::table(&graded).trim_end()));
        file.iter().for_each(|(_, outcome, replays)| page.add_check(outcome, replays, flags));
    }
    page
}

fn files(paths: &[String]) -> Result<Vec<String>, InputError> {
    if paths.is_empty() {
        return Ok(warpsift_scenarios::all().iter().map(|entry| entry.name.to_owned()).collect());
    }
    let mut files = Vec::new();
    for path in paths {
        match Path::new(path).is_dir() {
            true => files.extend(scenarios_under(path)?),
            false => files.push(path.clone()),
        }
    }
    Ok(files)
}

fn scenarios_under(folder: &str) -> Result<Vec<String>, InputError> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
        let path = entry.map_err(|error| InputError::new(error.to_string()))?.into_path();
        if path.extension().is_some_and(|ending| ending == "sift") && path.is_file() {
            files.push(path.display().to_string());
        }
    }
    if files.is_empty() {
        return Err(InputError::new(format!("{folder} holds no .sift file")));
    }
    Ok(files)
}

struct Printer {
    format: Format,
    output: Output,
    /// The results of the file whose table is not printed yet.
    file: Vec<Graded>,
    grades: Vec<Grade>,
}

impl Printer {
    fn print(&mut self, result: Result<Graded, Box<Outcome>>) -> Result<(), InputError> {
        self.grades.push(result.as_ref().map_or(Grade::Error, |graded| graded.result));
        match (self.format, result) {
            (Format::Json, Ok(graded)) => self.output.write_json(&graded),
            (Format::Json, Err(unread)) => unread.result.as_ref().err().map_or(Ok(()), |error| {
                self.output.write_json(&Graded::of_error(&unread.heading, error))
            }),
            (_, Err(unread)) => self.output.write_error(&render::outcome(&unread, &[])),
            (_, Ok(graded)) => {
                if self.file.first().is_some_and(|first| first.file != graded.file) {
                    self.output.write(&scenario::table(&std::mem::take(&mut self.file)))?;
                }
                self.file.push(graded);
                Ok(())
            }
        }
    }

    fn finish(mut self) -> Result<Status, InputError> {
        if self.format == Format::Text {
            self.output.write(&(scenario::table(&self.file) + &self.totals()))?;
        }
        self.output.finish()?;
        Ok(match self.grades.iter().max() {
            None | Some(Grade::Passed) => Status::Clean,
            Some(Grade::Inconclusive) => Status::Inconclusive,
            Some(Grade::Failed) => Status::Findings,
            Some(Grade::Error) => Status::Error,
        })
    }

    fn totals(&self) -> String {
        let count = |grade| self.grades.iter().filter(|&&found| found == grade).count();
        let others = [
            (Grade::Failed, "failed"),
            (Grade::Inconclusive, "stopped"),
            (Grade::Error, "in error"),
        ];
        let others = others.into_iter().filter(|&(grade, _)| count(grade) > 0);
        let others: String =
            others.map(|(grade, word)| format!(", {} {word}", count(grade))).collect();
        format!("{} passed{others}\n", count(Grade::Passed))
    }
}
