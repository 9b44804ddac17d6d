//! A campaign: holds the programs of many seeds to their oracles, and counts what they were.

use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::catch_unwind;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use clap::Parser;

use warpsift::in_order;
use warpsift::sim::{Options, Verdict};
use warpsift_properties::{PROPERTIES, Passed, Property, seeded_bytes};

/// As the command has. Small checks spend much of their time allocating.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Seeds that are handed to the threads at a time.
const BATCH: u64 = 512;

/// A program has a feature if its text has one of these.
const FEATURES: [(&str, &[&str]); 6] = [
    ("mbarriers", &["mbarrier_init("]),
    ("copies", &["copy_async(", "copy_bulk(", "tensor_load(", "store_async("]),
    ("tensor memory", &["tmem_"]),
    ("clusters", &["cluster 2", "cluster 3", "cluster 4"]),
    (
        "flags",
        &["until load(", "until atomic_", "spin let", ", acquire, device", ", release, device"],
    ),
    ("streams", &[" stream ", " dependent"]),
];

const COLUMNS: [&str; 10] = [
    "seeds",
    "distinct",
    "clean",
    "findings",
    "undecided",
    "disagree",
    "shortcut",
    "brute",
    "axioms",
    "known",
];

/// Holds generated programs to the oracles. Prints each disagreement with its program, and counts.
#[derive(Parser)]
#[command(name = "warpsift-properties")]
struct Campaign {
    /// Families of programs, each perhaps with its own number of seeds [default: all]
    #[arg(value_name = "FAMILY[=SEEDS]", value_parser = parse_share)]
    shares: Vec<Share>,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// How many seeds to try for each family
    #[arg(long, default_value_t = 1000)]
    seeds: u64,
    /// Threads to use
    #[arg(long, default_value_t = 1)]
    jobs: usize,
    /// Leave each family after about this long
    #[arg(long, value_name = "SECONDS")]
    time_limit: Option<u64>,
    /// Leave each family after this many disagreements
    #[arg(long, value_name = "COUNT", default_value_t = 100)]
    most_disagreements: u64,
}

type Share = (&'static Property, Option<u64>);

fn parse_share(text: &str) -> Result<Share, String> {
    let (name, seeds) = text.split_once('=').map_or((text, None), |(name, it)| (name, Some(it)));
    let names = PROPERTIES.map(|it| it.name).join(", ");
    let property =
        PROPERTIES.iter().find(|it| it.name == name).ok_or(format!("use one of {names}"))?;
    Ok((property, seeds.map(str::parse::<u64>).transpose().map_err(|error| error.to_string())?))
}

/// A row of the table, by [`COLUMNS`].
#[derive(Default)]
struct Counts([u64; COLUMNS.len()]);

#[derive(Default)]
struct Tally {
    by_feature: BTreeMap<&'static str, Counts>,
    all: Counts,
}

impl Counts {
    fn print(&self, name: &str) {
        println!("{name:16}{}", self.0.map(|it| format!("{it:>10}")).concat());
    }

    /// With no result, the program has been seen before.
    fn add(&mut self, result: Option<&Result<Passed, String>>) {
        let passed = result.and_then(|it| it.as_ref().ok());
        let is = |test: fn(&Passed) -> bool| passed.is_some_and(test);
        let row = [
            true,
            result.is_some(),
            is(|it| it.verdict == Verdict::Clean),
            is(|it| it.verdict == Verdict::Findings),
            is(|it| it.verdict == Verdict::Inconclusive),
            result.is_some_and(Result::is_err),
            is(|it| it.took_shortcut),
            is(|it| it.met_brute_force),
            is(|it| it.met_axioms),
            is(|it| it.has_known_answer),
        ];
        self.0.iter_mut().zip(row).for_each(|(count, holds)| *count += u64::from(holds));
    }
}

impl Campaign {
    /// Returns whether the oracles agreed throughout.
    fn run(&self, (property, seeds): Share, seen: &Mutex<HashSet<u64>>, tally: &mut Tally) -> bool {
        let check = |seed: u64, _: &Options| {
            let (program, mut hasher) =
                (property.program(&seeded_bytes(seed)), DefaultHasher::new());
            program.hash(&mut hasher);
            let is_new = seen.lock().expect("no holder panics").insert(hasher.finish());
            let result = is_new.then(|| {
                catch_unwind(|| property.check(&program))
                    .unwrap_or_else(|_| Err(format!("a panic\n\n{program}")))
            });
            (seed, program, result)
        };
        let (start, end) = (Instant::now(), self.from.saturating_add(seeds.unwrap_or(self.seeds)));
        let (mut counts, mut disagreements) = (Counts::default(), 0);
        let mut count = |(seed, program, result): (u64, String, Option<Result<Passed, String>>)| {
            for (feature, signs) in FEATURES {
                if signs.iter().any(|sign| program.contains(sign)) {
                    tally.by_feature.entry(feature).or_default().add(result.as_ref());
                }
            }
            counts.add(result.as_ref());
            tally.all.add(result.as_ref());
            if let Some(Err(problem)) = result {
                println!("== {}, seed {seed}: {problem}\n", property.name);
                disagreements += 1;
            }
            let is_late =
                self.time_limit.is_some_and(|it| start.elapsed() > Duration::from_secs(it));
            if is_late || disagreements >= self.most_disagreements { Err(()) } else { Ok(()) }
        };
        let options = &Options { jobs: self.jobs, ..Options::default() };
        let _ = (self.from..end).step_by(BATCH as usize).try_for_each(|first| {
            let seeds = first..end.min(first.saturating_add(BATCH));
            in_order(seeds.collect(), options, check, &mut count)
        });
        counts.print(property.name);
        disagreements == 0
    }
}

fn main() -> ExitCode {
    let (campaign, seen, mut tally) = (Campaign::parse(), Mutex::default(), Tally::default());
    let all = Vec::from_iter(PROPERTIES.iter().map(|it| (it, None)));
    println!("{:16}{}", "", COLUMNS.map(|it| format!("{it:>10}")).concat());
    let mut agrees = true;
    for &share in if campaign.shares.is_empty() { &all } else { &campaign.shares } {
        agrees &= campaign.run(share, &seen, &mut tally);
    }
    tally.all.print("all");
    tally.by_feature.iter().for_each(|(name, counts)| counts.print(name));
    if agrees { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
