//! `warpsift test`.

use std::path::Path;

use warpsift_ir::{InputError, Target};
use warpsift_readers::launch::load_target;
use warpsift_readers::sift::Request;
use warpsift_sim::Options;

use super::flags::{Format, OutputFlags, SearchFlags, Shard, TargetFlags};
use super::{Output, Status};
use crate::scenario::{self, Grade, Graded, Test};
use crate::{Input, in_order, load, render};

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
    /// Run every Nth case from the Ith
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
}

/// A file that could not be read for some target.
struct Unreadable {
    file: String,
    target: String,
    error: InputError,
}

pub fn run(arguments: Arguments) -> Result<Status, InputError> {
    if arguments.output.format == Format::Sarif {
        return Err(InputError::new("`test` prints text or JSON; `check` prints SARIF"));
    }
    let inputs = inputs(&arguments.paths)?;
    arguments.output.protect(&Vec::from_iter(inputs.iter().map(|input| &input.path)))?;
    let requests = requests(&arguments.target)?;
    let mut tests = Vec::new();
    for input in &inputs {
        tests.extend(requests.iter().flat_map(|request| read(input, request)));
    }
    let is_ours = |position| arguments.shard.is_none_or(|shard| shard.holds(position));
    let tests = tests.into_iter().enumerate().filter(|(position, _)| is_ours(*position)).collect();
    let (options, _watch) = arguments.search.start();
    let work = |(_, test): (usize, Result<Test, Unreadable>), options: &Options| {
        test.map(|test| test.run(options))
    };
    let (format, output) = (arguments.output.format, arguments.output.open());
    let mut printer = Printer { format, output, file: Vec::new(), grades: Vec::new() };
    in_order(tests, &options, work, |result| printer.print(result))?;
    printer.finish()
}

fn inputs(paths: &[String]) -> Result<Vec<Input>, InputError> {
    if paths.is_empty() {
        let entries = warpsift_scenarios::all().into_iter();
        return Ok(entries.map(|entry| Input::new(entry.path, entry.text)).collect());
    }
    let mut inputs = Vec::new();
    for path in paths {
        match Path::new(path).is_dir() {
            true => inputs.extend(scenarios_under(path)?),
            false => inputs.push(load::open(path)?),
        }
    }
    Ok(inputs)
}

fn scenarios_under(folder: &str) -> Result<Vec<Input>, InputError> {
    let mut inputs = Vec::new();
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
        let entry = entry.map_err(|error| InputError::new(error.to_string()))?;
        if entry.path().extension().is_some_and(|ending| ending == "sift") && entry.path().is_file()
        {
            inputs.push(Input::open(entry.path())?);
        }
    }
    if inputs.is_empty() {
        return Err(InputError::new(format!("{folder} holds no .sift file")));
    }
    Ok(inputs)
}

fn requests(flags: &TargetFlags) -> Result<Vec<Request>, InputError> {
    let request = |target: Option<Target>| Request { target, settings: flags.settings.clone() };
    if flags.targets.is_empty() {
        return Ok(vec![request(None)]);
    }
    flags.targets.iter().map(|name| Ok(request(Some(load_target(name, Path::new(""))?)))).collect()
}

fn read(input: &Input, request: &Request) -> Vec<Result<Test, Unreadable>> {
    match scenario::tests(input, request) {
        Ok(tests) => tests.into_iter().map(Ok).collect(),
        Err(error) => {
            let target = request.target.as_ref().map(|target| target.name.clone());
            vec![Err(Unreadable {
                file: input.path.clone(),
                target: target.unwrap_or_default(),
                error,
            })]
        }
    }
}

struct Printer {
    format: Format,
    output: Output,
    /// The results of the file whose table is not printed yet.
    file: Vec<Graded>,
    grades: Vec<Grade>,
}

impl Printer {
    fn print(&mut self, result: Result<Graded, Unreadable>) -> Result<(), InputError> {
        self.grades.push(result.as_ref().map_or(Grade::Error, |graded| graded.result));
        match (self.format, result) {
            (Format::Json, Ok(graded)) => self.output.write_json(&graded),
            (Format::Json, Err(Unreadable { file, target, error })) => {
                self.output.write_json(&Graded {
                    file,
                    case: String::new(),
                    target,
                    result: Grade::Error,
                    expected: String::new(),
                    found: "error".into(),
                    problems: vec![error.to_string()],
                })
            }
            (_, Err(unreadable)) => self.output.write_error(&render::error(&unreadable.error)),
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
