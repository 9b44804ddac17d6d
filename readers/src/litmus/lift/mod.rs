//! Turns a small job, such as a scenario's, into a litmus test.
//!
//! Each lane's code is specialised to that lane, and the lanes left with no access and no assertion
//! are dropped. The condition is that no assertion fails; an outcome lists the global words that
//! are written. Whatever the axioms do not speak of is an error that names it.

mod arithmetic;
mod lane;
mod memory;

use indexmap::IndexSet;
use warpsift_ir::{InputError, Job, Launch};
use warpsift_models::litmus::{
    Condition, Dialect, Observable, Op, Operator, Proposition, Quantifier, Tag, Test, Thread,
};

use crate::cursor::Parsed;
use lane::Lane;

const MAX_LANES: u64 = 4096;

/// The register that a failed assertion sets to its line.
const FAILED: &str = "failed";

struct Lifter<'a> {
    job: &'a Job,
    test: Test,
    /// Each word that is touched, in the order of the test's locations.
    words: IndexSet<memory::Word>,
}

pub fn lift(job: &Job, name: &str) -> Parsed<Test> {
    let source = job.launches.first().and_then(|it| it.module.program.sources.files.first());
    let source = source.ok_or_else(|| InputError::new("this scenario launches nothing"))?;
    let (path, text) = (source.path.clone(), source.text.clone().unwrap_or_default());
    let test =
        Test { name: name.to_owned(), dialect: Dialect::Scenario, path, text, ..Test::default() };
    let mut lifter = Lifter { job, test, words: IndexSet::new() };
    let mut launch_of = Vec::new();
    let mut lanes = 0u64;
    for (index, launch) in job.launches.iter().enumerate() {
        let sizes = launch.grid.iter().chain(&launch.block);
        lanes = lanes.saturating_add(sizes.fold(1, |all: u64, &it| all.saturating_mul(it.into())));
        if lanes > MAX_LANES {
            return Err(lifter.too_large(launch, &format!("{MAX_LANES} threads in all")));
        }
        lifter.launch(index, launch)?;
        launch_of.resize(lifter.test.threads.len(), index);
    }
    let earlier = earlier_launches(job);
    let pairs = (0..launch_of.len()).flat_map(|a| (0..launch_of.len()).map(move |b| (a, b)));
    let mut test = lifter.test;
    test.system_order = pairs.filter(|&(a, b)| earlier[launch_of[b]][launch_of[a]]).collect();
    test.listed = written_globals(&test);
    test.condition = no_assertion_fails(&test);
    Ok(test)
}

impl Lifter<'_> {
    fn error_at(&self, launch: &Launch, message: String) -> InputError {
        self.test.error(launch.written_at.as_ref().map_or(0..0, |at| at.span.clone()), message)
    }

    fn too_large(&self, launch: &Launch, limit: &str) -> InputError {
        self.error_at(launch, format!("a litmus test has at most {limit}"))
            .with_help("shrink the launch, or use `warpsift check`")
    }

    fn launch(&mut self, index: usize, launch: &Launch) -> Parsed<()> {
        if launch.dependent {
            return Err(self.error_at(launch, "the axioms do not cover a dependent launch".into()));
        }
        for cta in 0..launch.grid.iter().product() {
            for thread in 0..launch.block.iter().product() {
                let lifted = Lane::new(self, index, cta, thread).specialise()?;
                if is_of_interest(&lifted) {
                    self.test.threads.push(lifted);
                }
                if self.test.threads.len() > Test::MAX_THREADS {
                    let limit = format!("{} threads that touch memory", Test::MAX_THREADS);
                    return Err(self.too_large(launch, &limit));
                }
            }
        }
        Ok(())
    }
}

/// One that only passes barriers changes nothing for the others. One that loops may never end.
fn is_of_interest(thread: &Thread) -> bool {
    let matters = |(at, op): (usize, Op)| {
        op.access().is_some() || matches!(op, Op::Jump { target, .. } if target <= at)
    };
    thread.code.iter().map(|it| it.op).enumerate().any(matters)
        || thread.registers.iter().any(|register| register.name == FAILED)
}

/// For each launch, whether each other ends before it starts (P28).
fn earlier_launches(job: &Job) -> Vec<Vec<bool>> {
    let mut earlier: Vec<Vec<bool>> = Vec::new();
    for (index, launch) in job.launches.iter().enumerate() {
        let mut own = vec![false; job.launches.len()];
        let stream = |it: &Launch| (it.stream, it.device);
        let on_stream = job.launches[..index].iter().rposition(|it| stream(it) == stream(launch));
        for before in launch.after.iter().copied().chain(on_stream) {
            own[before] = true;
            own.iter_mut().zip(&earlier[before]).for_each(|(own, theirs)| *own |= theirs);
        }
        earlier.push(own);
    }
    earlier
}

fn written_globals(test: &Test) -> Vec<Observable> {
    let ops = test.threads.iter().flat_map(|thread| &thread.code).map(|instruction| instruction.op);
    let writes = ops.filter(|op| !matches!(op, Op::Load { .. })).filter_map(Op::access);
    let locations = writes.map(|access| access.address.location);
    locations
        .filter(|&it| test.locations[it].label.has(Tag::Global))
        .map(Observable::Location)
        .collect()
}

fn no_assertion_fails(test: &Test) -> Option<Condition> {
    let passes = |(thread, own): (usize, &Thread)| {
        let register = own.registers.iter().position(|register| register.name == FAILED)?;
        let failed = Observable::Register { thread, register };
        Some(Proposition::Compare(Operator::Equal, failed, Observable::Constant(0)))
    };
    let claims: Vec<_> = test.threads.iter().enumerate().filter_map(passes).collect();
    (!claims.is_empty()).then(|| Condition {
        quantifier: Quantifier::Forall,
        proposition: Proposition::All(claims),
        text: "forall (no assertion fails)".to_owned(),
    })
}
