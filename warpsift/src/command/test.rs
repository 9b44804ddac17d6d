//! `warpsift test`.

use std::cmp::Reverse;
use std::path::Path;

use warpsift_ir::InputError;
use warpsift_readers::has_extension;
use warpsift_sim::Options;
use warpsift_sim::timeline::Replay;

use super::flags::{Format, OutputFlags, SearchFlags, Shard, TargetFlags};
use super::page::{PageFlag, title};
use super::shards::{Command, Share};
use super::{Output, Status, print_to_stderr, reading};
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
    /// Run every Nth case from the Ith, and write JSON for `warpsift merge`
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
}

pub fn run(arguments: Arguments) -> Result<Status, InputError> {
    let format = arguments.output.format;
    let mut printer = Printer::new(format, arguments.output.open()?)?;
    let files = files(&arguments.paths)?;
    arguments.page.check(&arguments.output)?;
    let loader = arguments.target.loader();
    let (options, _watch) = arguments.search.start();
    let mut cases =
        Vec::from_iter(reading::list(&loader, &files, &options)?.into_iter().enumerate());
    let flags = arguments.search.for_replay();
    let run = (&arguments.paths, &flags, options.seed, options.search);
    let share = arguments
        .shard
        .map(|it| Share::new(Command::Test, (&files, &loader), run, it, cases.len(), format));
    cases.retain(|(position, _)| arguments.shard.is_none_or(|shard| shard.holds(*position)));
    let work = |(position, pending): (usize, Pending), options: &Options| {
        let mut drawn = None;
        let graded = reading::load(pending, options).map(|case| {
            drawn = arguments.page.is_given().then(|| case.clone().illustrate(options));
            Graded::of(&case, options)
        });
        (position, graded, drawn)
    };
    let mut cases_drawn = Vec::new();
    in_order(cases, &options, work, |(position, result, drawn)| {
        let (graded, refusal) = match result {
            Ok(graded) => {
                let with_grade = |(outcome, replays)| (graded.clone(), outcome, replays);
                cases_drawn.extend(drawn.map(with_grade));
                (graded, String::new())
            }
            Err(unread) => {
                let (graded, refusal) = match &unread.result {
                    Ok(_) => (Graded::never_started(&unread.heading), String::new()),
                    Err(error) => {
                        (Graded::of_error(&unread.heading, error), render::outcome(&unread, &[]))
                    }
                };
                cases_drawn.push((graded.clone(), *unread, Vec::new()));
                (graded, refusal)
            }
        };
        match &share {
            Some(share) => printer.hand_on(share, position, graded, refusal),
            None => printer.print(graded, &refusal),
        }
    })?;
    let status = if share.is_some() { printer.finish_shard() } else { printer.finish() }?;
    let title = title("test", &arguments.paths);
    arguments.page.write(|| page(&title, &cases_drawn, &flags)).map(|()| status)
}

/// Each scenario's cases, and then its table. The scenarios that did worst come first.
fn page(title: &str, cases: &[(Graded, Outcome, Vec<Replay>)], flags: &[String]) -> Page {
    let mut page = Page::new(title, Vec::new());
    let mut files = Vec::from_iter(cases.chunk_by(|a, b| a.0.file == b.0.file));
    files.sort_by_key(|file| Reverse(file.iter().map(|(graded, ..)| graded.result).max()));
    for file in files {
        file.iter().for_each(|(graded, outcome, runs)| page.add_test(graded, outcome, runs, flags));
        let graded = Vec::from_iter(file.iter().map(|(graded, ..)| graded.clone()));
        let table = Section::of_text(scenario::table(&graded).trim_end());
        page.add(table.folded(&format!("The matrix of {}", graded[0].file)));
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
        if has_extension(&path, &["sift"]) && path.is_file() {
            files.push(path.display().to_string());
        }
    }
    if files.is_empty() {
        return Err(InputError::new(format!("{folder} holds no .sift file")));
    }
    Ok(files)
}

pub(super) struct Printer {
    format: Format,
    output: Output,
    /// The results of the file whose table is not printed yet.
    file: Vec<Graded>,
    grades: Vec<Grade>,
}

impl Printer {
    pub fn new(format: Format, output: Output) -> Result<Self, InputError> {
        format.refuse_sarif("test")?;
        Ok(Printer { format, output, file: Vec::new(), grades: Vec::new() })
    }

    /// `refusal` says why the case could not be read, and is empty if it could.
    pub fn print(&mut self, graded: Graded, refusal: &str) -> Result<(), InputError> {
        self.grades.push(graded.result);
        if self.format == Format::Json {
            return self.output.write_json(&graded);
        }
        if !refusal.is_empty() {
            return self.output.write_error(refusal);
        }
        if self.file.first().is_some_and(|first| first.file != graded.file) {
            self.output.write(&scenario::table(&std::mem::take(&mut self.file)))?;
        }
        self.file.push(graded);
        Ok(())
    }

    /// Writes the case for `merge`.
    fn hand_on(
        &mut self,
        share: &Share,
        position: usize,
        graded: Graded,
        refusal: String,
    ) -> Result<(), InputError> {
        self.grades.push(graded.result);
        self.output.write_json(&share.piece(position, graded, refusal))
    }

    pub fn finish(mut self) -> Result<Status, InputError> {
        if self.format == Format::Text {
            self.output.write(&(scenario::table(&self.file) + &self.totals()))?;
        }
        self.close()
    }

    fn finish_shard(self) -> Result<Status, InputError> {
        if self.format == Format::Text {
            print_to_stderr(&self.totals());
        }
        self.close()
    }

    fn close(self) -> Result<Status, InputError> {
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
