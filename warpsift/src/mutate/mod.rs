//! Mutants of a case: the same program with its synchronisation disturbed.
//!
//! A seed alone decides a mutant and the schedules that it is tried under. One that survives shows
//! synchronisation that the case does not need, or an input too small to need it.

mod spell;
mod weaken;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use warpsift_ir::{Half, InputError, Instruction, Language, MbarrierAction, Op, Origin, Program};
use warpsift_sim::{Coverage, Location, Options};

use self::spell::Speller;
use self::weaken::{Weakening, noun};
use crate::placement::{Baseline, Change, Harm, Role, Site, is_visible, launched_functions, sites};
use crate::repair::{order_word, scope_name, with_edits};
use crate::{Case, Loader, files};

/// How many accesses a site is moved past. The last two go as far as its block allows.
const DISTANCES: [i32; 6] = [1, -1, 3, -3, i32::MAX, -i32::MAX];
/// The search for new mutants ends after this many repeats in a row, for each single mutation.
const PATIENCE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Mutation {
    OfSite {
        site: usize,
        change: Change,
        /// A removal that merges it with the barrier before it.
        folds: bool,
    },
    /// A statement is known by its offset in the input.
    OfStatement(u32, Weakening),
}

#[derive(Clone, Debug)]
pub struct Mutant {
    pub seed: u64,
    mutations: Vec<Mutation>,
}

/// One mutation of a mutant, in words.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Described {
    /// `drop`, `fold`, `duplicate`, `weaken`, `strip`, `move`, `count`, `phase`, `relax` or
    /// `arrivals`.
    pub kind: &'static str,
    pub text: String,
    pub file: String,
    pub line: u32,
    pub input_line: u32,
}

pub struct Mutator<'a> {
    baseline: &'a Baseline<'a>,
    program: &'a Program,
    sites: Vec<Site>,
    /// The reached statements that can be weakened, each as its first such instruction.
    statements: BTreeMap<u32, &'a Instruction>,
    /// Every single mutation of those and of the sites.
    singles: Vec<Mutation>,
}

impl<'a> Mutator<'a> {
    /// `None` unless the case is clean and launches something.
    pub fn new(baseline: &'a Baseline<'a>) -> Option<Self> {
        let program = baseline.case.program().filter(|_| baseline.is_clean())?;
        let mut sites = sites(baseline.case);
        let reached = &baseline.report.reached;
        sites.retain(|site| site.statements.iter().any(|at| reached.binary_search(at).is_ok()));
        let target = &baseline.case.job.target;
        let mut statements = BTreeMap::new();
        let is_reached = |it: &Instruction| {
            let Location { file, line, .. } = location_of(program, it.origin);
            let mut unreached = baseline.report.unreached.iter().map(|it| &it.location);
            !unreached.any(|it| it.line == line && it.file == file)
        };
        let blocks = launched_functions(baseline.case).into_iter().flat_map(|it| &it.blocks);
        for it in blocks.flat_map(|it| &it.instructions) {
            if !Weakening::all_of(&it.op, target).is_empty() && is_reached(it) {
                statements.entry(it.origin.start).or_insert(it);
            }
        }
        let mut mutator = Mutator { baseline, program, sites, statements, singles: Vec::new() };
        let folded = followers(baseline.case, &mutator.sites);
        for site in 0..mutator.sites.len() {
            let mutation = |change| Mutation::OfSite {
                site,
                change,
                folds: change == Change::Remove && folded.contains(&site),
            };
            let changes = mutator.changes(&mutator.sites[site]);
            mutator.singles.extend(changes.into_iter().map(mutation));
        }
        for (&statement, it) in &mutator.statements {
            let weakenings = Weakening::all_of(&it.op, target).into_iter();
            mutator.singles.extend(weakenings.map(|it| Mutation::OfStatement(statement, it)));
        }
        Some(mutator)
    }

    /// The changes that each make another program of this one.
    fn changes(&self, site: &Site) -> Vec<Change> {
        let target = &self.baseline.case.job.target;
        let mut changes = vec![Change::Remove, Change::Duplicate, Change::StripFences];
        changes.extend(site.narrower_scopes(target).into_iter().map(Change::Narrow));
        match &site.op {
            Op::WaitGroups { keep, .. } => changes.extend(
                [keep.checked_add(1), keep.checked_sub(1)].into_iter().flatten().map(Change::Keep),
            ),
            Op::Mbarrier(barrier) if matches!(barrier.op, MbarrierAction::Test { .. }) => {
                changes.push(Change::FlipPhase)
            }
            _ => {}
        }
        changes.extend(DISTANCES.map(Change::Move));
        let blocks = self.program.functions.iter().flat_map(|function| {
            let own = function.blocks.iter().filter(|block| site.is_in(block));
            own.map(|block| (&block.instructions[..], function.register_count))
        });
        let blocks = Vec::from_iter(blocks);
        let unchanged = blocks.iter().map(|(old, _)| Vec::from_iter(old.iter().map(Cow::Borrowed)));
        let mut seen = vec![Vec::from_iter(unchanged)];
        let is_same = |a: &Vec<Cow<Instruction>>, b: &Vec<Cow<Instruction>>| {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| std::ptr::eq(&**a, &**b) || a == b)
        };
        changes.retain(|change| {
            let changed =
                |&(old, mut registers)| change.in_block(site, old, target, &mut registers);
            let code = Vec::from_iter(blocks.iter().map(changed));
            let is_new = !seen.iter().any(|it| it.iter().zip(&code).all(|(a, b)| is_same(a, b)));
            seen.extend(is_new.then_some(code));
            is_new
        });
        changes
    }

    /// Three in four have one mutation, and the rest two or three. `None` if nothing can mutate.
    pub fn mutant(&self, seed: u64) -> Option<Mutant> {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let count = [1, 1, 1, 1, 1, 1, 2, 3][random.next_u32() as usize % 8];
        let mut mutations = Vec::new();
        for _ in 0..count {
            mutations
                .push(self.singles[(random.next_u32() as usize).checked_rem(self.singles.len())?]);
        }
        mutations.sort_unstable();
        let mut touched = BTreeSet::new();
        mutations.retain(|mutation| match *mutation {
            Mutation::OfSite { site, .. } => {
                self.sites[site].statements.iter().all(|&at| touched.insert(at))
            }
            Mutation::OfStatement(at, _) => touched.insert(at),
        });
        Some(Mutant { seed, mutations })
    }

    /// Up to `count` different mutants, whose seeds come from this one. Single mutations come first.
    pub fn mutants(&self, seed: u64, count: usize) -> Vec<Mutant> {
        let mut seeds = ChaCha8Rng::seed_from_u64(seed);
        let (mut seen, mut singles, mut others) = (BTreeSet::new(), Vec::new(), Vec::new());
        let mut repeats = 0;
        while repeats <= PATIENCE * self.singles.len()
            && (singles.len() < count.min(self.singles.len())
                || singles.len() + others.len() < count)
            && let Some(mutant) = self.mutant(seeds.next_u32().into())
        {
            repeats += 1;
            if seen.insert(mutant.mutations.clone()) {
                repeats = 0;
                if mutant.mutations.len() == 1 { &mut singles } else { &mut others }.push(mutant);
            }
        }
        singles.sort_by_key(|mutant| mutant.mutations[0]);
        singles.into_iter().chain(others).take(count).collect()
    }

    /// How the mutant breaks the case, or under which schedules it survives.
    pub fn run(&self, mutant: &Mutant, options: &Options) -> Result<Coverage, Harm> {
        self.compare(self.mutated(&mutant.mutations), mutant, options)
    }

    fn compare(
        &self,
        program: Program,
        mutant: &Mutant,
        options: &Options,
    ) -> Result<Coverage, Harm> {
        self.baseline.compare(program, &Options { seed: mutant.seed, ..options.clone() })
    }

    fn mutated(&self, mutations: &[Mutation]) -> Program {
        let (mut program, target) = (self.program.clone(), &self.baseline.case.job.target);
        for mutation in mutations {
            match *mutation {
                Mutation::OfSite { site, change, .. } => {
                    change.apply(&self.sites[site], &mut program, target)
                }
                Mutation::OfStatement(at, weakening) => weakening.apply(at, &mut program, target),
            }
        }
        program
    }

    /// Writes the mutant as a saved launch, or as `mutant.sift`, if its text fares as it does.
    /// Returns the name of the file to check.
    pub fn save(
        &self,
        mutant: &Mutant,
        loader: &Loader,
        folder: &Path,
        options: &Options,
    ) -> Result<&'static str, InputError> {
        let Program { sources, language, .. } = self.program;
        let text = sources.files[0].text.as_deref().unwrap_or_default();
        let speller = Speller { text, language: *language };
        let spell = |&mutation: &Mutation| match mutation {
            Mutation::OfSite { site, change, .. } => {
                speller.change(change, &self.sites[site], self.program, &self.mutated(&[mutation]))
            }
            Mutation::OfStatement(at, it) => {
                speller.weakening(it, self.statements[&at]).map(|it| vec![it])
            }
        };
        let result = |program| self.compare(program, mutant, options).err().map(|harm| harm.kind());
        let fares_alike = |case: &Case| {
            case.program()
                .is_some_and(|it| result(it.clone()) == result(self.mutated(&mutant.mutations)))
        };
        let splices: Option<Vec<_>> = mutant.mutations.iter().map(spell).collect();
        let edited = splices
            .and_then(|it| with_edits(loader, self.baseline.case, self.program, &it.concat()).ok());
        let Some((text, case)) = edited.filter(|(_, case)| fares_alike(case)) else {
            return Err(InputError::new("this mutant has no spelling in the input's language"));
        };
        if *language == Language::Scenario {
            files::write_folder(folder, [("mutant.sift".into(), text.into_bytes())], false)?;
            return Ok("mutant.sift");
        }
        case.save(folder, false).map(|()| "launch.toml")
    }

    pub fn describe(&self, mutant: &Mutant) -> Vec<Described> {
        let sources = &self.program.sources;
        let describe = |mutation: &Mutation| {
            let (origin, name) = match *mutation {
                Mutation::OfSite { site, .. } => (self.sites[site].origin, self.sites[site].name()),
                Mutation::OfStatement(at, _) => {
                    (self.statements[&at].origin, noun(&self.statements[&at].op).into())
                }
            };
            let Location { file, line, .. } = location_of(self.program, origin);
            let it = format!("the {name} on line {line}");
            let (kind, text) = match *mutation {
                Mutation::OfSite { folds: true, .. } => {
                    ("fold", format!("fold {it} into the one before"))
                }
                Mutation::OfSite { site, change, .. } => {
                    change_in_words(change, &self.sites[site], &it)
                }
                Mutation::OfStatement(_, weakening) => weakening_in_words(weakening, &it),
            };
            Described { kind, text, file, line, input_line: sources.place_in_input(origin).line }
        };
        mutant.mutations.iter().map(describe).collect()
    }
}

fn location_of(program: &Program, origin: Origin) -> Location {
    Location::new(&program.sources, program.sources.place(&[origin]))
}

fn change_in_words(change: Change, site: &Site, it: &str) -> (&'static str, String) {
    match change {
        Change::Remove => ("drop", format!("drop {it}")),
        Change::Duplicate => ("duplicate", format!("duplicate {it}")),
        Change::Narrow(to) => ("weaken", format!("weaken {it} to a {}", site.name_at(to))),
        Change::StripFences => ("strip", format!("strip the fences of {it}")),
        Change::Move(distance) => ("move", format!("move {it} {}", how_far(distance))),
        Change::Keep(groups) => ("count", format!("let {it} leave {groups} in flight")),
        Change::FlipPhase => ("phase", format!("flip the phase of {it}")),
    }
}

fn weakening_in_words(weakening: Weakening, it: &str) -> (&'static str, String) {
    match weakening {
        Weakening::Order { acquires, releases } => (
            "relax",
            format!("give {it} {} order", order_word(weaken::order_with(acquires, releases))),
        ),
        Weakening::Scope(to) => ("weaken", format!("weaken {it} to {} scope", scope_name(to))),
        Weakening::Arrivals(more) => {
            let way = if more > 0 { "more" } else { "fewer" };
            ("arrivals", format!("let {it} await {} {way}", more.abs()))
        }
    }
}

fn how_far(distance: i32) -> String {
    let way = if distance > 0 { "down" } else { "up" };
    match distance.abs() {
        1 => format!("{way} past one access"),
        i32::MAX => format!("as far {way} as its block allows"),
        count => format!("{way} past at most {count} accesses"),
    }
}

/// The barriers that follow one of the same scope with no access between.
fn followers(case: &Case, sites: &[Site]) -> BTreeSet<usize> {
    let mut found = BTreeSet::new();
    for block in launched_functions(case).iter().flat_map(|function| &function.blocks) {
        let mut previous: Option<usize> = None;
        for instruction in &block.instructions {
            let is_here = |site: &Site| {
                site.role == Role::Barrier && site.statements.contains(&instruction.origin.start)
            };
            match &instruction.op {
                Op::Barrier(barrier) if barrier.half != Half::Wait => {
                    let index = sites.iter().position(is_here);
                    let pair = previous.zip(index);
                    let folds =
                        |&(a, b): &(usize, usize)| a != b && sites[a].scope() == sites[b].scope();
                    found.extend(pair.filter(folds).map(|(_, second)| second));
                    previous = index;
                }
                op if is_visible(op) => previous = None,
                _ => {}
            }
        }
    }
    found
}
