//! `warpsift learn`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use warpsift_ir::InputError;
use warpsift_readers::sift::summary;
use warpsift_sim::Options;

use super::watch::Watch;
use super::{Output, Status};
use crate::learn::{Choice, Lesson, Mark, judge};
use crate::render::aligned;
use crate::render::{self, paragraphs};
use crate::{Input, files, html};

/// Take a short course in GPU memory ordering: predict, watch the run, then repair a kernel
#[derive(clap::Args)]
pub struct Arguments {
    /// A lesson's number or name [default: list them]
    lesson: Option<String>,
    /// Answer the lesson's question, and see the run
    #[arg(long, value_name = "LETTER", group = "part", requires = "lesson")]
    predict: Option<char>,
    /// Write the lesson's exercise to a new file
    #[arg(long, value_name = "FILE", group = "part", requires = "lesson")]
    exercise: Option<PathBuf>,
    /// Have your repair of the exercise judged
    #[arg(long, value_name = "FILE", group = "part", requires = "lesson")]
    judge: Option<PathBuf>,
    /// Show one repair of the exercise
    #[arg(long, group = "part", requires = "lesson")]
    solution: bool,
    /// Write the lessons and the public reports as a static site
    #[arg(long, value_name = "DIR", conflicts_with = "lesson")]
    html: Option<PathBuf>,
    /// Let --html overwrite files
    #[arg(long, requires = "html")]
    force: bool,
    /// Let the pages use the files that tools/build-site puts beside them
    #[arg(long, requires = "html", hide = true)]
    playground: bool,
}

pub fn run(arguments: Arguments) -> Result<Status, InputError> {
    let (options, mut output) = (Options::default(), Output::stdout());
    let text = match (arguments.lesson.as_deref().map(Lesson::named).transpose()?, arguments) {
        (_, Arguments { html: Some(folder), force, playground, .. }) => {
            files::write_folder(&folder, html::site::files(&options, playground)?, force)?;
            format!("open {}\n", shown(&folder.join("index.html")))
        }
        (None, _) => list(),
        (Some(lesson), Arguments { judge: Some(file), .. }) => {
            let _watch = Watch::start(&options.monitor, None);
            let (text, status) = mark(&lesson, &file, &options)?;
            return output.write(&text).map(|()| status);
        }
        (Some(lesson), Arguments { exercise: Some(file), .. }) => write_exercise(&lesson, &file)?,
        (Some(lesson), Arguments { solution: true, .. }) => lesson.exercise.difference(),
        (Some(lesson), Arguments { predict: Some(letter), .. }) => {
            answer(&lesson, choice(&lesson, letter)?, &options)?
        }
        (Some(lesson), _) => {
            output.write(&question(&lesson))?;
            match ask(&lesson, &mut output)? {
                Some(choice) => answer(&lesson, choice, &options)?,
                None => format!("Answer with: warpsift learn {} --predict LETTER\n", lesson.number),
            }
        }
    };
    output.write(&text).map(|()| Status::Clean)
}

fn shown(path: &Path) -> String {
    render::printable(&path.display().to_string()).into_owned()
}

fn list() -> String {
    let row = |it: Lesson| vec![format!("{:>3}", it.number), it.short_name().to_owned(), it.title];
    let rows = Vec::from_iter(Lesson::all().into_iter().map(row));
    format!("{}\nStart with: warpsift learn 1\n", aligned(&rows))
}

fn question(lesson: &Lesson) -> String {
    let line =
        |(line, number): (&str, u32)| format!("{number:>4} | {line}").trim_end().to_owned() + "\n";
    let choice = |choice: &Choice| format!("  {}) {}\n", choice.letter, choice.text);
    format!(
        "Lesson {}. {}\n\n{}{}\n{}\n{}\n",
        lesson.number,
        lesson.title,
        paragraphs(&lesson.introduction),
        lesson.program.lines().zip(1..).map(line).collect::<String>(),
        lesson.question,
        lesson.choices.iter().map(choice).collect::<String>(),
    )
}

fn choice(lesson: &Lesson, letter: char) -> Result<&Choice, InputError> {
    let found = lesson.choices.iter().find(|choice| choice.letter.eq_ignore_ascii_case(&letter));
    found.ok_or_else(|| {
        let letters = Vec::from_iter(lesson.choices.iter().map(|choice| choice.letter.to_string()));
        InputError::new(format!("`{letter}` is not one of {}", letters.join(", ")))
    })
}

/// `None` when there is no one to ask, or they give up.
fn ask<'a>(lesson: &'a Lesson, output: &mut Output) -> Result<Option<&'a Choice>, InputError> {
    if !(std::io::stdin().is_terminal() && std::io::stdout().is_terminal()) {
        return Ok(None);
    }
    loop {
        output.write("Your prediction: ")?;
        let Some(Ok(line)) = std::io::stdin().lines().next() else { return Ok(None) };
        if let Some(choice) = line.trim().parse().ok().and_then(|it| choice(lesson, it).ok()) {
            return output.write("\n").map(|()| Some(choice));
        }
    }
}

fn answer(lesson: &Lesson, choice: &Choice, options: &Options) -> Result<String, InputError> {
    let trial = lesson.run(options)?;
    let opening = if trial.bears_out(choice) { "Right." } else { "No." };
    let right = lesson.choices.iter().filter(|choice| trial.bears_out(choice));
    let right: String = right.map(|it| format!(" {}) {}", it.letter, it.text)).collect();
    let run =
        trial.shown.iter().map(|(case, it)| format!("With {case}:\n\n{}\n", render::replay(it)));
    let (number, name, report) = (lesson.number, lesson.short_name(), lesson.report);
    Ok(format!(
        "{opening}{right}\n\n{}\n{}{}\
         \x20 warpsift learn {number} --exercise {name}.sift\n\
         \x20 warpsift learn {number} --judge {name}.sift\n\n\
         It happened in {}\n\n{}  warpsift check {}\n",
        trial.table(),
        run.collect::<String>(),
        paragraphs(&[lesson.why.clone(), format!("Exercise: {}", lesson.task())]),
        summary(report.text),
        paragraphs(lesson.about_report.as_slice()),
        report.name,
    ))
}

fn write_exercise(lesson: &Lesson, file: &Path) -> Result<String, InputError> {
    files::create(file, lesson.exercise.faulty().as_bytes())?;
    Ok(format!("Repair {}, then have it judged with `--judge`.\n", shown(file)))
}

fn mark(lesson: &Lesson, file: &Path, options: &Options) -> Result<(String, Status), InputError> {
    let mark = judge(lesson, &Input::open(file)?, options)?;
    let (sentence, report) = (mark.sentence(), lesson.report.name);
    let text = match &mark {
        Mark::Solved => format!("{sentence} Now see a real one: warpsift check {report}\n"),
        Mark::Altered(_) => format!("{sentence}\n"),
        Mark::Faulty { outcome, .. } => {
            let findings = outcome.result.iter().flat_map(|report| &report.findings);
            let findings: String = findings.map(|it| render::finding(it, None) + "\n").collect();
            format!("{findings}{sentence}\n")
        }
    };
    Ok((text, mark.status()))
}
