//! Holds one program to the oracles: the fast pass, the precise pass, brute force, the axioms, and
//! the answer that its generator knows.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use warpsift::ir::{InputError, Job};
use warpsift::litmus::differential::Oracle;
use warpsift::litmus::{MachineRun, lift};
use warpsift::models::litmus::{self, Outcomes, Test};
use warpsift::sim::{
    Contents, Coverage, Doubt, Kind, NotePolicy, Options, Report, Search, Simulator, Verdict,
    first_doubt,
};
use warpsift::{Input, Loader};

use super::seeded_bytes;
use super::template::{BROKEN, CORRECT};

/// Of the precise pass, against a claim that all schedules are clean: the first, the adversarial
/// ones and a few at random.
const SCHEDULES: u64 = 12;
const MANY_SCHEDULES: u64 = 128;
/// A search of every schedule gives up after a few times this many steps.
const STEP_LIMIT: u64 = 50_000;

/// By vendor.
static AXIOMS: LazyLock<[Oracle; 2]> =
    LazyLock::new(|| ["sm_90", "gfx942"].map(|name| Oracle::new(name).expect("a built-in target")));

/// What a program turned out to be, and which oracles had an answer beside the precise pass.
#[derive(Clone, Copy, Debug, Default)]
pub struct Passed {
    pub verdict: Verdict,
    /// The fast pass ran it to the end and saw no fault, or it is clean for any contents.
    pub took_shortcut: bool,
    pub met_brute_force: bool,
    pub met_axioms: bool,
    pub has_known_answer: bool,
}

pub struct Trial {
    text: String,
    job: Job,
    /// Those that the program asks for.
    options: Options,
    simulator: Simulator,
    pub passed: Passed,
}

impl Trial {
    pub fn new(text: &str) -> Result<Self, String> {
        let cases = Loader::default().load_text(&Input::new("generated.sift", text));
        let case = cases.map_err(worded)?.remove(0);
        // With no budget every launch counts as large, and the fast pass is trusted furthest.
        let options = case.options(&Options { witnesses: false, budget: 0, ..Options::default() });
        let (simulator, passed) = Default::default();
        Ok(Trial { text: text.to_owned(), job: case.job, options, simulator, passed })
    }

    fn check(&mut self, options: &Options) -> Result<(Report, Job), String> {
        let mut job = self.job.clone();
        Ok((self.simulator.check(&mut job, options).map_err(worded)?, job))
    }

    fn precise(&self, search: Search) -> Options {
        Options { sieve: false, search, ..self.options.clone() }
    }

    fn observing(&self, options: Options) -> Options {
        Options { observed: (0..self.job.buffers.len()).collect(), ..options }
    }

    /// The fast pass changes no verdict, class of note or value.
    pub fn compare_passes(&mut self) -> Result<(), String> {
        self.usual_report().map(drop)
    }

    /// The report of the two passes together, once it has been compared with the precise pass's.
    fn usual_report(&mut self) -> Result<Report, String> {
        let doubt = first_doubt(&mut self.job.clone(), &self.options).map_err(worded)?;
        let (usual, with_usual) = self.check(&self.options.clone())?;
        let is_for_all = usual.coverage == Coverage::All;
        let search = if is_for_all { Search::Schedules(SCHEDULES) } else { Search::Budgeted };
        let (precise, with_precise) = self.check(&self.precise(search))?;
        let is_clean = precise.verdict == Verdict::Clean;
        let classes = |it: &Report| BTreeSet::from_iter(it.notes.iter().map(|note| note.class));
        if (usual.verdict != precise.verdict && (is_for_all || !self.can_vary_to(usual.verdict)?))
            || (is_clean && is_for_all && classes(&usual) != classes(&precise))
        {
            return differ(("with the fast pass", &usual), ("without it", &precise));
        }
        if is_clean && is_for_all {
            let mut buffers = with_usual.buffers.iter().zip(&with_precise.buffers);
            if let Some((buffer, _)) = buffers.find(|(a, b)| a.bytes != b.bytes) {
                return Err(format!("the two passes leave `{}` differently", buffer.name));
            }
            if precise.coverage == Coverage::All {
                self.try_other_schedules(&precise, &with_precise)?;
            }
        }
        self.compare_known_answer(&usual)?;
        self.passed.verdict = precise.verdict;
        self.passed.took_shortcut =
            is_clean && matches!(doubt, None | Some(Doubt::Note | Doubt::Schedule));
        Ok(usual)
    }

    /// Two samples may differ, but only if some schedule of the precise pass has the other verdict.
    fn can_vary_to(&mut self, verdict: Verdict) -> Result<bool, String> {
        let options = self.precise(Search::Budgeted);
        let each =
            self.simulator.check_each(&self.job, &options, MANY_SCHEDULES).map_err(worded)?;
        Ok(each.iter().any(|it| it.verdict == verdict))
    }

    /// A run that stands for all schedules ends the search, so the others are asked for by number.
    fn try_other_schedules(&mut self, first: &Report, result: &Job) -> Result<(), String> {
        let options = self.observing(self.precise(Search::Budgeted));
        let others = self.simulator.check_each(&self.job, &options, SCHEDULES).map_err(worded)?;
        let values = Vec::from_iter(result.buffers.iter().map(|it| &it.bytes[..])).concat();
        // A schedule that puts a read off too far is abandoned, and has no outcome.
        let differs = |it: &Report| {
            it.verdict != Verdict::Clean || it.outcomes.iter().any(|it| *it != values)
        };
        match others.iter().position(differs) {
            Some(number) => differ(
                ("one run, for all schedules", first),
                (&format!("schedule {number}, by its verdict or its values"), &others[number]),
            ),
            None => Ok(()),
        }
    }

    fn compare_known_answer(&mut self, report: &Report) -> Result<(), String> {
        let (is_correct, is_broken) = (self.text.ends_with(CORRECT), self.text.contains(BROKEN));
        self.passed.has_known_answer = is_correct || is_broken;
        let budget = Options::default().budget;
        match report.verdict {
            Verdict::Findings if is_correct => Err(format!("a false alarm: {}", summary(report))),
            // Some bugs show only in a later schedule, which a user's search would reach.
            _ if is_broken
                && is_silent(report)
                && is_silent(&self.check(&Options { budget, ..self.options.clone() })?.0) =>
            {
                Err("a bug is missed".to_owned())
            }
            _ => Ok(()),
        }
    }

    pub fn compare_jobs(&mut self) -> Result<(), String> {
        let mut on = |jobs| self.check(&Options { jobs, ..self.options.clone() }).map(|it| it.0);
        let (one, two) = (on(1)?, on(2)?);
        if one == two { Ok(()) } else { differ(("on one core", &one), ("on two", &two)) }
    }

    /// A kernel that is called clean for any contents of its buffers, when they hold zeros and so its
    /// values are most often equal, is as clean when they hold others.
    pub fn compare_contents(&mut self) -> Result<(), String> {
        let options = Options { sieve: self.text.len().is_multiple_of(2), ..self.options.clone() };
        let other = seeded_bytes(self.text.len() as u64);
        let mut with = |contents: &[u8]| {
            let all = self.job.buffers.iter_mut().flat_map(|buffer| &mut buffer.bytes);
            all.zip(contents.iter().cycle()).for_each(|(byte, new)| *byte = *new);
            self.check(&options).map(|(report, _)| report)
        };
        let zeros = with(&[0])?;
        let is_for_any = zeros.extent.contents == Contents::Any;
        if is_for_any {
            let other = with(&other)?;
            if (other.verdict, other.coverage) != (Verdict::Clean, Coverage::All) {
                return differ(("zeros, for any contents", &zeros), ("other contents", &other));
            }
        }
        (self.passed.verdict, self.passed.took_shortcut) = (zeros.verdict, is_for_any);
        Ok(())
    }

    pub fn compare_all(&mut self) -> Result<(), String> {
        let usual = self.usual_report()?;
        self.options.step_limit = STEP_LIMIT;
        self.compare_brute_force(&usual)?;
        self.compare_axioms(&usual)
    }

    /// The reduced search finds the outcomes and findings of brute force. Sampling finds no others,
    /// and whatever claims all schedules has its verdict.
    fn compare_brute_force(&mut self, usual: &Report) -> Result<(), String> {
        let brute = self.check(&self.observing(self.precise(Search::BruteForce)))?.0;
        if brute.stopped.is_some() {
            return Ok(());
        }
        self.passed.met_brute_force = true;
        let differs = |name: &str, report: &Report| differ((name, report), ("brute force", &brute));
        let reduced = self.check(&self.observing(self.precise(Search::Exhaustive)))?.0;
        if (&reduced.outcomes, findings(&reduced)) != (&brute.outcomes, findings(&brute)) {
            return differs("the reduced search", &reduced);
        }
        // As `--exhaustive` runs it: behind the fast pass, and with no choice at a plain access.
        let exhaustive = Options { search: Search::Exhaustive, ..self.options.clone() };
        let exhaustive = self.check(&exhaustive)?.0;
        if exhaustive.verdict != brute.verdict {
            return differs("`--exhaustive`", &exhaustive);
        }
        if usual.coverage == Coverage::All && usual.verdict != brute.verdict {
            return differs("one run, for all schedules", usual);
        }
        let sampled = Options { search: Search::Schedules(SCHEDULES), ..self.options.clone() };
        let sampled = self.check(&self.observing(sampled))?.0;
        // No search tries every value that a racing read may have.
        let is_within = has(&brute, Kind::Race)
            || match sampled.coverage {
                Coverage::All => sampled.outcomes == brute.outcomes,
                Coverage::Sampled => sampled.outcomes.iter().all(|it| brute.outcomes.contains(it)),
            };
        if !is_within || (brute.verdict == Verdict::Clean && sampled.verdict != Verdict::Clean) {
            return differs("sampling", &sampled);
        }
        Ok(())
    }

    /// By the letter of the model the machine has the outcomes and races of the axioms, and a user
    /// is told of a race only if they have one.
    fn compare_axioms(&mut self, usual: &Report) -> Result<(), String> {
        let Ok(test) = lift(&self.job, "generated") else { return Ok(()) };
        let note_policy = NotePolicy { letter: true, ..NotePolicy::default() };
        let options = Options { search: Search::Exhaustive, note_policy, ..self.options.clone() };
        let letter = self.check(&self.observing(options))?.0;
        if letter.stopped.is_some() {
            return Ok(());
        }

        let states = letter.outcomes.iter().filter_map(|bytes| self.state(&test, bytes)).collect();
        let (races, hangs) = (has(&letter, Kind::Race), has(&letter, Kind::Deadlock));
        // The axioms may let a wait end by a write that comes after it, where the machine reports a hang.
        let is_all = letter.coverage == Coverage::All && !hangs;
        let coverage = if is_all { litmus::Coverage::All } else { litmus::Coverage::Orders };
        let run = MachineRun { outcomes: Outcomes { states, coverage }, races, hangs };
        let axioms = &AXIOMS[usize::from(self.job.target.lockstep)];
        if let Some(problem) = axioms.judge(&test, &run).map_err(worded)? {
            return Err(problem);
        }
        self.passed.met_axioms = true;

        match races {
            true if is_silent(usual) && usual.coverage == Coverage::All => {
                Err("a race is missed".into())
            }
            false if has(usual, Kind::Race) => Err(format!("a false alarm: {}", summary(usual))),
            _ => Ok(()),
        }
    }

    /// What the axioms observe of the buffers' bytes. `None` if some thread has hung, and so has
    /// left its `out` at zero.
    fn state(&self, test: &Test, bytes: &[u8]) -> Option<Vec<i32>> {
        let names = self.job.buffers.iter().flat_map(|buffer| {
            (0..buffer.bytes.len() / 4).map(|index| match buffer.bytes.len() {
                4 => buffer.name.to_string(),
                _ => format!("{}[{index}]", buffer.name),
            })
        });
        let words =
            Vec::from_iter(names.zip(bytes.as_chunks().0.iter().map(|&it| i32::from_le_bytes(it))));
        let value = |name: String| words.iter().find(|it| it.0 == name).expect("a global word").1;
        let has_hung = words.iter().any(|(name, word)| name.starts_with("out") && *word == 0);
        (!has_hung).then(|| test.observed().into_iter().map(|it| value(test.name_of(it))).collect())
    }
}

fn has(report: &Report, kind: Kind) -> bool {
    report.all_findings().any(|it| it.kind == kind)
}

fn is_silent(report: &Report) -> bool {
    report.verdict == Verdict::Clean && report.notes.is_empty()
}

fn worded(error: InputError) -> String {
    error.to_string()
}

fn differ<T>((first, a): (&str, &Report), (second, b): (&str, &Report)) -> Result<T, String> {
    Err(format!("{first}: {}\n{second}: {}", summary(a), summary(b)))
}

/// Each finding's kind and lines. Where a hang is reported, and which way round a pair is named
/// with no witness, depends on the schedule that found it.
fn findings(report: &Report) -> BTreeSet<(&'static str, BTreeSet<u32>)> {
    let described = report.all_findings().map(|finding| {
        let accesses = finding.accesses.iter().filter(|_| finding.kind != Kind::Deadlock);
        (finding.kind.name(), accesses.map(|access| access.location.line).collect())
    });
    described.collect()
}

fn summary(report: &Report) -> String {
    let notes = Vec::from_iter(report.notes.iter().map(|note| note.class));
    let (coverage, outcomes) = (report.coverage, report.outcomes.len());
    format!("{:?}, notes {notes:?}, coverage {coverage:?}, {outcomes} outcomes", findings(report))
}
