//! `warpsift fuzz FILE`: runs the mutants of a case, and prints each as it ends.

use serde::Serialize;
use warpsift_ir::InputError;
use warpsift_readers::launch::counted;
use warpsift_sim::{Coverage, Finding, Options};

use super::Arguments;
use crate::command::flags::Format;
use crate::command::{Output, Status};
use crate::mutate::{Described, Mutant, Mutator};
use crate::placement::{Baseline, Harm};
use crate::render::{self, Record, printable};
use crate::{Heading, Outcome, Pending, in_order};

#[derive(Serialize)]
struct Tried {
    seed: u64,
    mutations: Vec<Described>,
    /// `survives`, or the kind of harm.
    result: &'static str,
    reason: Option<String>,
    finding: Option<Finding>,
    coverage: Option<Coverage>,
}

#[derive(Serialize)]
struct Line {
    #[serde(flatten)]
    record: Record,
    mutants: Vec<Tried>,
}

pub fn run(
    pending: Pending,
    arguments: &Arguments,
    options: &Options,
    output: &mut Output,
) -> Result<Status, InputError> {
    let is_text = arguments.output.format == Format::Text;
    let mut mutants = Vec::new();
    let outcome = match pending.load() {
        Err(outcome) => *outcome,
        Ok(case) => {
            let baseline = Baseline::new(&case, options);
            if let Some(mutator) = baseline.as_ref().ok().and_then(Mutator::new) {
                mutants = try_all(&mutator, arguments, options, output)?;
            }
            Outcome { result: baseline.map(|it| it.report), heading: case.heading }
        }
    };
    let record = Record::from(&outcome);
    let (status, flags) = (Status::from(&record), arguments.search.for_replay());
    match status {
        _ if !is_text => output.write_json(&Line { record, mutants }),
        Status::Clean => output.write(&totals(&outcome.heading, &mutants, &flags)),
        Status::Error => output.write_error(&render::outcome(&outcome, &flags)),
        _ => {
            output.write(&(render::outcome(&outcome, &flags) + "Only a clean case is mutated.\n\n"))
        }
    }?;
    Ok(status)
}

fn try_all(
    mutator: &Mutator,
    arguments: &Arguments,
    options: &Options,
    output: &mut Output,
) -> Result<Vec<Tried>, InputError> {
    let mutants = match arguments.mutant {
        Some(seed) => Vec::from_iter(mutator.mutant(seed)),
        None => arguments.own_share(mutator.mutants(options.seed, arguments.mutants as usize)),
    };
    let (total, mut all) = (mutants.len(), Vec::new());
    let work = |mutant: Mutant, options: &Options| {
        let result = (!options.monitor.should_stop()).then(|| mutator.run(&mutant, options))?;
        let harm = result.as_ref().err();
        (!options.monitor.should_stop()).then(|| Tried {
            seed: mutant.seed,
            mutations: mutator.describe(&mutant),
            result: harm.map_or("survives", Harm::kind),
            reason: harm.map(Harm::to_string),
            finding: harm.and_then(Harm::finding).cloned(),
            coverage: result.as_ref().ok().copied(),
        })
    };
    in_order(mutants, options, work, |tried| {
        let Some(tried) = tried else { return Ok(()) };
        if arguments.output.format == Format::Text {
            let in_full = tried.finding.as_ref().filter(|_| arguments.mutant.is_some());
            let in_full = in_full.map(|finding| render::finding(finding, None)).unwrap_or_default();
            output.write(&format!("[{}/{total}] {}\n{in_full}", all.len() + 1, row(&tried)))?;
        }
        all.push(tried);
        Ok(())
    })?;
    Ok(all)
}

fn row(tried: &Tried) -> String {
    let mutations: Vec<&str> = tried.mutations.iter().map(|it| it.text.as_str()).collect();
    let result = match (&tried.reason, tried.coverage) {
        (Some(reason), _) => printable(reason).into_owned(),
        (None, Some(Coverage::All)) => "survives all schedules".to_owned(),
        (None, _) => "survives a sample of schedules".to_owned(),
    };
    format!("seed {}: {}\n    {result}", tried.seed, mutations.join(", and "))
}

fn totals(heading: &Heading, mutants: &[Tried], flags: &[String]) -> String {
    let title = render::title(heading);
    if mutants.is_empty() {
        return format!("{title}: clean, and no mutant was run\n\n");
    }
    let mut results: std::collections::BTreeMap<&str, usize> = Default::default();
    mutants.iter().for_each(|tried| *results.entry(tried.result).or_default() += 1);
    let survivors = results.remove("survives").unwrap_or(0);
    let harms: String = results.iter().map(|(kind, count)| format!(", {count} {kind}")).collect();
    let replay = render::replay_command(heading, flags, "SEED").unwrap_or_default();
    let again = replay.replacen(" replay ", " fuzz ", 1).replacen(" SEED", " --mutant SEED", 1);
    let total = counted(mutants.len() as u64, "mutant");
    format!(
        "{title}: {total}: {survivors} survive{harms}\nTo run one again: {}\n\n",
        printable(&again)
    )
}
