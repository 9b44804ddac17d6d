//! Marks an exercise.
//!
//! A repair must be clean, and must still be the same program: the same device and launches, the
//! same accesses, all of them reached, and the solution's outputs, also for an input that the file
//! does not show. The file's own `allow` and `expect` lines count for nothing.

use indexmap::IndexMap;
use warpsift_ir::{Buffer, InputError, Launch, NoteClass, Op, Space};
use warpsift_sim::timeline::Replay;
use warpsift_sim::{NotePolicy, Options, Simulator, Verdict};

use super::{Lesson, expect_as, only_case, same_buffer};
use crate::diagnose::MOST_DRAWN;
use crate::{Case, Input, Outcome, Status, render};

/// The buffers that every exercise reads and leaves its results in.
const INPUT: &str = "input";
const OUTPUTS: &[&str] = &["out", "total"];

pub enum Mark {
    Solved,
    /// The check that shows what is still wrong.
    Faulty {
        outcome: Box<Outcome>,
        replays: Vec<Replay>,
        has_other_input: bool,
    },
    /// Why it is no longer the program that was given.
    Altered(String),
}

impl Mark {
    pub fn status(&self) -> Status {
        match self {
            Mark::Solved => Status::Clean,
            Mark::Faulty { outcome, .. } => Status::from(&**outcome),
            Mark::Altered(_) => Status::Findings,
        }
    }

    pub fn sentence(&self) -> String {
        match self {
            Mark::Solved => "Solved.".to_owned(),
            Mark::Altered(reason) => {
                format!("Not solved: {reason}. Keep the work, and repair its order.")
            }
            Mark::Faulty { outcome, has_other_input, .. } => {
                let when = if *has_other_input { "with other values in `input`, " } else { "" };
                let summary: String = outcome.result.iter().map(render::summary).collect();
                format!("Not solved: {when}{summary}.")
            }
        }
    }
}

pub fn judge(lesson: &Lesson, answer: &Input, options: &Options) -> Result<Mark, InputError> {
    Judge::new(lesson, options)?.mark(answer)
}

/// Marks any number of answers to one exercise, and checks its solution once.
pub struct Judge {
    given: Case,
    /// For the given input, and for another.
    references: [Reference; 2],
    options: Options,
}

/// What the solution does with one input.
struct Reference {
    input: Option<Buffer>,
    checked: Case,
    notes: Vec<NoteClass>,
}

impl Reference {
    fn new(mut solution: Case, is_other: bool, options: &Options) -> Result<Self, InputError> {
        let mut input = solution.job.buffers.iter_mut().find(|buffer| buffer.name == INPUT);
        if let Some(input) = input.as_mut().filter(|_| is_other) {
            let words = input.bytes.as_chunks_mut().0.iter_mut().zip(1u32..);
            words.for_each(|(word, index)| *word = (index * index * 37 % 1009).to_le_bytes());
        }
        let input = input.cloned();
        let notes = solution.check(options).result?.notes.into_iter().flat_map(|it| it.class);
        Ok(Reference { input, notes: notes.collect(), checked: solution })
    }

    /// The answer with this input, expecting these outputs.
    fn impose(&self, mut answer: Case) -> Result<Case, String> {
        if let Some(input) = &self.input {
            let own = same_buffer(&answer, input)?;
            answer.job.buffers[own].bytes.clone_from(&input.bytes);
        }
        // An answer may lean only on the idioms that the solution leans on.
        answer.note_policy = NotePolicy {
            strict: true,
            ignores_comments: true,
            allowed: self.notes.clone(),
            ..NotePolicy::default()
        };
        expect_as(&mut answer, &self.checked, OUTPUTS).map(|()| answer)
    }
}

impl Judge {
    pub fn new(lesson: &Lesson, options: &Options) -> Result<Self, InputError> {
        let read = |text: String| only_case(&Input::new("exercise.sift", &text));
        let (given, solution) = (read(lesson.exercise.faulty())?, read(lesson.exercise.fixed())?);
        let reference = |is_other| Reference::new(solution.clone(), is_other, options);
        let references = [reference(false)?, reference(true)?];
        Ok(Judge { given, references, options: options.clone() })
    }

    pub fn mark(&self, answer: &Input) -> Result<Mark, InputError> {
        let answer = only_case(answer)?;
        if let Some(difference) = difference(&answer, &self.given, &self.references[0].checked) {
            return Ok(Mark::Altered(difference));
        }
        for (reference, has_other_input) in self.references.iter().zip([false, true]) {
            let mut answer = match reference.impose(answer.clone()) {
                Ok(answer) => answer,
                Err(reason) => return Ok(Mark::Altered(reason)),
            };
            // It looks for no cure, which would give the solution away.
            let options = answer.options(&self.options);
            let (report, replays) =
                Simulator::default().examine(&mut answer.job, &options, MOST_DRAWN, |_, _| {})?;
            if report.verdict != Verdict::Clean {
                let outcome = Box::new(Outcome { heading: answer.heading, result: Ok(report) });
                return Ok(Mark::Faulty { outcome, replays, has_other_input });
            }
            if let Some(place) = report.unreached.first() {
                let (what, line) = (&place.label, place.location.line);
                return Ok(Mark::Altered(format!("no thread reaches the {what} on line {line}")));
            }
        }
        Ok(Mark::Solved)
    }
}

fn difference(answer: &Case, given: &Case, solution: &Case) -> Option<String> {
    if answer.job.target != given.job.target {
        return Some("the target must stay as it was given".to_owned());
    }
    let shape = |launch: &Launch| (launch.grid, launch.block, launch.cluster);
    let is_kept = |old: &Launch| answer.job.launches.iter().any(|new| shape(new) == shape(old));
    if !given.job.launches.iter().all(is_kept) {
        return Some("the launch must keep its grid, block and cluster".to_owned());
    }
    let [answer, given, solution] = [answer, given, solution].map(census);
    given.into_iter().find_map(|(what, count)| {
        let [has, enough] = [&answer, &solution].map(|census| census.get(what).map_or(0, |it| *it));
        (has < count.min(enough)).then(|| format!("it has lost some of its {what}"))
    })
}

/// How many of each kind of work a case's code holds. An atomic is a read and a write.
fn census(case: &Case) -> IndexMap<&'static str, usize> {
    let mut census = IndexMap::new();
    let functions = case.program().into_iter().flat_map(|program| &program.functions);
    for instruction in functions.flat_map(|it| &it.blocks).flat_map(|block| &block.instructions) {
        let op = &instruction.op;
        let [reads, writes] = match op.access().map(|access| access.address.space) {
            Some(Space::Shared | Space::Cluster) => {
                ["reads of shared memory", "writes to shared memory"]
            }
            Some(Space::Global | Space::Generic) => {
                ["reads of global memory", "writes to global memory"]
            }
            _ => ["other reads", "other writes"],
        };
        let kinds = match op {
            Op::Load { .. } => &[reads][..],
            Op::Store { .. } => &[writes],
            Op::Atomic(_) => &[reads, writes],
            Op::Copy(_) => &["asynchronous copies"],
            Op::BeginRestrict { .. } => &["`restrict` promises that were true"],
            _ => &[],
        };
        kinds.iter().for_each(|&kind| *census.entry(kind).or_default() += 1);
    }
    census
}
