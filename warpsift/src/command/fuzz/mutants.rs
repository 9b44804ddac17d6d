//! `warpsift fuzz FILE`: runs the mutants of a case, and prints each as it ends.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use warpsift_ir::{InputError, counted};
use warpsift_sim::{Coverage, Finding, Options};

use super::Arguments;
use crate::command::flags::Format;
use crate::command::shards::Command;
use crate::command::{Output, Status, reading};
use crate::mutate::{Described, Mutant, Mutator};
use crate::placement::{Baseline, Harm};
use crate::render::{self, Record, printable};
use crate::{Heading, Outcome, Pending, in_order};

const SURVIVES: &str = "survives";

#[derive(Serialize, Deserialize)]
struct Tried {
    seed: u64,
    mutations: Vec<Mutation>,
    /// `survives`, or the kind of harm.
    result: String,
    reason: Option<String>,
    finding: Option<Finding>,
    coverage: Option<Coverage>,
}

/// A [`Described`] that can be read back.
#[derive(Serialize, Deserialize)]
struct Mutation {
    kind: String,
    text: String,
    file: String,
    line: u32,
    input_line: u32,
}

/// A case, and those of its mutants that were run.
#[derive(Serialize, Deserialize)]
struct Line {
    #[serde(flatten)]
    record: Record,
    mutants: Vec<Tried>,
}

/// A line, with what its text and a merge need too.
#[derive(Serialize, Deserialize)]
pub struct Fuzzed {
    #[serde(flatten)]
    line: Line,
    dealt: Dealt,
}

#[derive(Default, Serialize, Deserialize)]
struct Dealt {
    /// The mutants of all shards.
    total: usize,
    /// Of each mutant that was run, among those.
    positions: Vec<usize>,
    was_stopped: bool,
}

impl From<Described> for Mutation {
    fn from(Described { kind, text, file, line, input_line }: Described) -> Self {
        Mutation { kind: kind.to_owned(), text, file, line, input_line }
    }
}

impl Fuzzed {
    fn status(&self) -> Status {
        let least = if self.dealt.was_stopped { Status::Inconclusive } else { Status::Clean };
        Status::from(&self.line.record).max(least)
    }

    /// What follows the mutants. `about` is as [`about`] gives it.
    fn closing(&self, about: &str) -> String {
        let Line { record, mutants } = &self.line;
        match Status::from(record) {
            Status::Clean => totals(record, mutants, about),
            Status::Error => about.to_owned(),
            _ => format!("{about}Only a clean case is mutated.\n\n"),
        }
    }

    fn print(&self, about: &str, format: Format, output: &mut Output) -> Result<(), InputError> {
        match (format, self.status()) {
            (Format::Text, Status::Error) => output.write_error(&self.closing(about)),
            (Format::Text, _) => output.write(&self.closing(about)),
            _ => output.write_json(&self.line),
        }
    }
}

pub fn run(
    arguments: &Arguments,
    options: &Options,
    output: &mut Output,
) -> Result<Status, InputError> {
    let cases = reading::list(&arguments.input.loader(), arguments.file.as_slice(), options)?;
    if arguments.save.is_some() && cases.len() > 1 {
        return Err(InputError::new("a mutant is saved from one case, and this input has several")
            .with_help("pick one with `--case`"));
    }
    let share = arguments.share(Command::Mutants, options, cases.len());
    let mut status = Status::Clean;
    for (position, case) in cases.into_iter().enumerate() {
        let (fuzzed, about) = fuzz(case, arguments, options, output)?;
        status = status.max(fuzzed.status());
        match &share {
            Some(share) => {
                arguments.show(&fuzzed.closing(&about), output)?;
                output.write_json(&share.piece(position, fuzzed, about))
            }
            None => fuzzed.print(&about, arguments.output.format, output),
        }?;
    }
    Ok(status)
}

/// Prints a case from what each shard wrote for it.
pub fn merge(
    mut shards: Vec<(Fuzzed, String)>,
    format: Format,
    output: &mut Output,
) -> Result<Status, InputError> {
    let mut mutants = BTreeMap::new();
    for (Fuzzed { line, dealt }, _) in &mut shards {
        mutants.extend(dealt.positions.drain(..).zip(line.mutants.drain(..)));
    }
    let status = shards.iter().map(|(fuzzed, _)| fuzzed.status()).max().unwrap_or_default();
    // A shard that was stopped early has not seen that the case is clean.
    let telling = |(fuzzed, _): &(Fuzzed, String)| (fuzzed.dealt.total, fuzzed.status());
    let (mut whole, about) = shards.into_iter().max_by_key(telling).expect("a case has a line");
    whole.line.mutants = mutants.into_values().collect();
    if format == Format::Text {
        for (index, tried) in whole.line.mutants.iter().enumerate() {
            output.write(&row(tried, index, whole.dealt.total))?;
        }
    }
    whole.print(&about, format, output).map(|()| status)
}

fn fuzz(
    pending: Pending,
    arguments: &Arguments,
    options: &Options,
    output: &mut Output,
) -> Result<(Fuzzed, String), InputError> {
    let (mut mutants, mut dealt) = Default::default();
    let outcome = match reading::load(pending, options) {
        Err(outcome) => *outcome,
        Ok(case) => {
            let baseline = Baseline::new(&case, options);
            if let Some(mutator) = baseline.as_ref().ok().and_then(Mutator::new) {
                (mutants, dealt) = try_all(&mutator, arguments, options, output)?;
            }
            Outcome { result: baseline.map(|it| it.report), heading: case.heading }
        }
    };
    let line = Line { record: Record::from(&outcome), mutants };
    let about = about(&outcome, Status::from(&line.record), &arguments.search.for_replay());
    let dealt = Dealt { was_stopped: options.monitor.should_stop(), ..dealt };
    Ok((Fuzzed { line, dealt }, about))
}

/// Of a clean case, the command that runs a mutant again. Of another, its report.
fn about(outcome: &Outcome, status: Status, flags: &[String]) -> String {
    if status != Status::Clean {
        return render::outcome(outcome, flags);
    }
    let replay = render::replay_command(&outcome.heading, flags, "SEED").unwrap_or_default();
    let again = replay.replacen(" replay ", " fuzz ", 1).replacen(" SEED", " --mutant SEED", 1);
    printable(&again).into_owned()
}

fn try_all(
    mutator: &Mutator,
    arguments: &Arguments,
    options: &Options,
    output: &mut Output,
) -> Result<(Vec<Tried>, Dealt), InputError> {
    let mutants = match arguments.mutant {
        Some(seed) => Vec::from_iter(mutator.mutant(seed)),
        None => mutator.mutants(options.seed, arguments.mutants as usize),
    };
    let saved = arguments.save.as_ref().zip(mutants.first().cloned());
    let (mut all, mut dealt) = (Vec::new(), Dealt { total: mutants.len(), ..Dealt::default() });
    let own = Vec::from_iter(arguments.own_share(mutants));
    let count = own.len();
    let work = |(position, mutant), options: &Options| {
        try_one(mutator, &mutant, options).map(|tried| (position, tried))
    };
    in_order(own, options, work, |tried| {
        let Some((position, tried)) = tried else { return Ok(()) };
        let in_full = tried.finding.as_ref().filter(|_| arguments.mutant.is_some());
        let in_full = in_full.map(|finding| render::finding(finding, None)).unwrap_or_default();
        arguments.show(&(row(&tried, all.len(), count) + &in_full), output)?;
        all.push(tried);
        dealt.positions.push(position);
        Ok(())
    })?;
    if let Some((folder, mutant)) = saved.filter(|_| !options.monitor.should_stop()) {
        let name = mutator.save(&mutant, &arguments.input.loader(), folder, options)?;
        let path = folder.join(name).display().to_string();
        arguments.show(&format!("The mutant is saved as {}\n", printable(&path)), output)?;
    }
    Ok((all, dealt))
}

/// `None` if it was stopped.
fn try_one(mutator: &Mutator, mutant: &Mutant, options: &Options) -> Option<Tried> {
    let result = (!options.monitor.should_stop()).then(|| mutator.run(mutant, options))?;
    let harm = result.as_ref().err();
    (!options.monitor.should_stop()).then(|| Tried {
        seed: mutant.seed,
        mutations: mutator.describe(mutant).into_iter().map(Mutation::from).collect(),
        result: harm.map_or(SURVIVES, Harm::kind).to_owned(),
        reason: harm.map(Harm::to_string),
        finding: harm.and_then(Harm::finding).cloned(),
        coverage: result.as_ref().ok().copied(),
    })
}

fn row(tried: &Tried, index: usize, total: usize) -> String {
    let mutations: Vec<&str> = tried.mutations.iter().map(|it| it.text.as_str()).collect();
    let result = match (&tried.reason, tried.coverage) {
        (Some(reason), _) => printable(reason).into_owned(),
        (None, Some(Coverage::All)) => "survives all schedules".to_owned(),
        (None, _) => "survives a sample of schedules".to_owned(),
    };
    let mutations = mutations.join(", and ");
    format!("[{}/{total}] seed {}: {mutations}\n    {result}\n", index + 1, tried.seed)
}

fn totals(record: &Record, mutants: &[Tried], again: &str) -> String {
    let title =
        render::title(&Heading { name: record.case.clone(), ..Heading::of_file(&record.file) });
    if mutants.is_empty() {
        return format!("{title}: clean, and no mutant was run\n\n");
    }
    let mut results: BTreeMap<&str, usize> = BTreeMap::new();
    mutants.iter().for_each(|tried| *results.entry(&tried.result).or_default() += 1);
    let survivors = results.remove(SURVIVES).unwrap_or(0);
    let harms: String = results.iter().map(|(kind, count)| format!(", {count} {kind}")).collect();
    let total = counted(mutants.len() as u64, "mutant");
    format!("{title}: {total}: {survivors} survived{harms}\nTo run one again: {again}\n\n")
}
