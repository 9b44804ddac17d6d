//! A lesson: a scenario whose prose asks a question about its cases, and an exercise.
//!
//! After the title and the introduction come the paragraphs `Predict:`, a line for each choice,
//! `Why:` and `Report:`. A choice starts with the verdicts that it amounts to, one for each case.

use warpsift_ir::InputError;
use warpsift_scenarios::{Entry, Repair};
use warpsift_sim::Options;
use warpsift_sim::timeline::Replay;

use super::{paragraphs, program};
use crate::{Input, Loader};

#[derive(Clone, Debug)]
pub struct Lesson {
    pub number: usize,
    /// Such as `03-scratch-reuse`.
    pub name: &'static str,
    pub title: String,
    pub introduction: Vec<String>,
    pub program: String,
    pub question: String,
    pub choices: Vec<Choice>,
    pub why: String,
    pub exercise: Repair,
    /// The public report that it ends at.
    pub report: Entry,
    /// How the report bears on the lesson, where its summary does not say.
    pub about_report: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Choice {
    pub letter: char,
    pub text: String,
    verdicts: String,
}

/// What the simulator makes of a lesson's program.
pub struct Trial {
    /// Each case's name, with `clean` or the kind of its first finding.
    pub verdicts: Vec<(String, &'static str)>,
    /// The first case with a finding, and one that changes a value if any does.
    pub shown: Option<(String, Replay)>,
}

impl Lesson {
    pub fn all() -> Vec<Lesson> {
        let entries = warpsift_scenarios::all().into_iter();
        let lessons = entries.filter(|entry| entry.path.starts_with("lessons")).zip(1..);
        let parse =
            |(entry, number)| Lesson::parse(entry, number).expect("a lesson is well formed");
        lessons.map(parse).collect()
    }

    /// By its number, or by its name with or without the number.
    pub fn named(name: &str) -> Result<Lesson, InputError> {
        let all = Lesson::all();
        let is_it = |lesson: &&Lesson| {
            name.parse() == Ok(lesson.number) || [lesson.name, lesson.short_name()].contains(&name)
        };
        all.iter().find(is_it).cloned().ok_or_else(|| {
            InputError::new(format!("there is no lesson `{name}`"))
                .with_help("`warpsift learn` lists them")
                .suggesting(name, all.iter().map(Lesson::short_name))
        })
    }

    pub fn short_name(&self) -> &'static str {
        self.name.split_once('-').map_or(self.name, |(_, name)| name)
    }

    /// What its exercise asks for.
    pub fn task(&self) -> String {
        paragraphs(self.exercise.text).join(" ")
    }

    fn parse(entry: Entry, number: usize) -> Option<Lesson> {
        let paragraphs = paragraphs(entry.text);
        let after = |label| paragraphs.iter().find_map(|text| text.strip_prefix(label));
        let question = paragraphs.iter().position(|text| text.starts_with("Predict: "))?;
        let choices =
            paragraphs.iter().filter_map(|text| text.strip_prefix("- ")?.split_once(": "));
        let choice = |((verdicts, text), letter): ((&str, &str), char)| Choice {
            letter,
            text: text.to_owned(),
            verdicts: verdicts.to_owned(),
        };
        let report = after("Report: ")?;
        let (report, about_report) = match report.split_once(". ") {
            Some((name, about)) => (name, Some(about.to_owned())),
            None => (report, None),
        };
        Some(Lesson {
            number,
            name: entry.name,
            title: paragraphs.first()?.clone(),
            introduction: paragraphs.get(1..question)?.to_vec(),
            program: program(entry.text),
            question: after("Predict: ")?.to_owned(),
            choices: choices.zip('a'..).map(choice).collect(),
            why: after("Why: ")?.to_owned(),
            exercise: Repair::find(&format!("lessons/{}", entry.name))?,
            report: warpsift_scenarios::find(report)?,
            about_report,
        })
    }

    /// Checks every case of its program.
    pub fn run(&self, options: &Options) -> Result<Trial, InputError> {
        let input = Input::new(&format!("{}.sift", self.name), &self.program);
        let mut trial = Trial { verdicts: Vec::new(), shown: None };
        for mut case in Loader::default().load_text(&input)? {
            let (outcome, replays) = case.illustrate(options);
            let verdict = outcome.result?.findings.first().map_or("clean", |it| it.kind.name());
            trial.verdicts.push((case.row.clone(), verdict));
            let changes_nothing =
                |it: &Replay| it.finding.witness.iter().all(|it| it.value.is_none());
            let telling = replays.into_iter().min_by_key(changes_nothing);
            trial.shown = trial.shown.or(telling.map(|replay| (case.row, replay)));
        }
        Ok(trial)
    }
}

impl Trial {
    pub fn bears_out(&self, choice: &Choice) -> bool {
        choice.verdicts.split(' ').eq(self.verdicts.iter().map(|(_, verdict)| *verdict))
    }

    /// A line for each case.
    pub fn table(&self) -> String {
        let row = |(case, verdict): &(String, &str)| vec![format!("  {case}"), verdict.to_string()];
        crate::render::aligned(&Vec::from_iter(self.verdicts.iter().map(row)))
    }
}
