//! Times warpsift's exhaustive search beside loom's, and its sampling beside shuttle's.
//!
//!     cargo run --release -p warpsift-protocols

mod protocols;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use protocols::{Protocol, on_loom, on_shuttle};
use warpsift::sim::{Options, Search, Verdict};
use warpsift::{Case, Input, Loader};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SAMPLES: u64 = 5_000;
/// loom gives up on a protocol after this long.
const PATIENCE: Duration = Duration::from_secs(2);

const PROTOCOLS: [(&str, Protocol, &str); 4] = [
    (
        "message passing",
        Protocol::MessagePassing,
        include_str!("../scenarios/message-passing.sift"),
    ),
    ("spin lock", Protocol::SpinLock, include_str!("../scenarios/spin-lock.sift")),
    ("ticket lock", Protocol::TicketLock, include_str!("../scenarios/ticket-lock.sift")),
    (
        "counter barrier",
        Protocol::CounterBarrier,
        include_str!("../scenarios/counter-barrier.sift"),
    ),
];

/// The least time of several runs in seconds, and how many schedules one made.
fn timed(mut run: impl FnMut() -> Option<u64>) -> Option<(f64, u64)> {
    let (began, mut best) = (Instant::now(), (f64::INFINITY, 0));
    while began.elapsed() < Duration::from_millis(300) {
        let start = Instant::now();
        let schedules = run()?;
        best = (start.elapsed().as_secs_f64().min(best.0), schedules);
    }
    Some(best)
}

/// Decodes the kernel each time.
fn warpsift(case: &Case, search: Search) -> Option<u64> {
    let report = case.clone().check(&Options { search, ..Options::default() }).result.ok()?;
    (report.verdict == Verdict::Clean).then_some(report.schedules)
}

/// `None` when it runs out of time or of branches, as it does when two threads spin at once.
fn loom(protocol: Protocol, threads: usize) -> Option<u64> {
    let (schedules, start) = (Arc::new(AtomicU64::new(0)), Instant::now());
    let counter = schedules.clone();
    // loom gives up by panicking, and shuttle installs a hook that would print each time.
    std::panic::set_hook(Box::new(|_| {}));
    let finished = std::panic::catch_unwind(|| {
        let mut builder = loom::model::Builder::new();
        (builder.max_duration, builder.checkpoint_interval) = (Some(PATIENCE), 1000);
        builder.check(move || {
            counter.fetch_add(1, Ordering::Relaxed);
            on_loom::run(protocol, threads);
        });
    });
    (finished.is_ok() && start.elapsed() < PATIENCE).then(|| schedules.load(Ordering::Relaxed))
}

fn shuttle(protocol: Protocol, threads: usize) -> Option<u64> {
    let scheduler = shuttle::scheduler::RandomScheduler::new_from_seed(0, SAMPLES as usize);
    Some(
        shuttle::Runner::new(scheduler, Default::default())
            .run(move || on_shuttle::run(protocol, threads)) as u64,
    )
}

fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (mut over_loom, mut over_shuttle) = (Vec::new(), Vec::new());
    println!(
        "| protocol | threads | exhaustive | loom | ratio | schedules a second | shuttle | ratio |\n|---|--:|--:|--:|--:|--:|--:|--:|"
    );
    for (name, protocol, text) in PROTOCOLS {
        for (case, threads) in
            Loader::default().load_text(&Input::new("protocol.sift", text))?.iter().zip(2..)
        {
            let ours =
                timed(|| warpsift(case, Search::Exhaustive)).ok_or("a protocol is not clean")?;
            let theirs = timed(|| loom(protocol, threads));
            let shown =
                |(seconds, schedules): (f64, u64)| format!("{:.3} ms ({schedules})", seconds * 1e3);
            over_loom.extend(theirs.map(|theirs| theirs.0 / ours.0));
            let against = theirs.map_or("gives up | ".to_owned(), |theirs| {
                format!("{} | {:.1}", shown(theirs), theirs.0 / ours.0)
            });
            let rates = [
                timed(|| warpsift(case, Search::Schedules(SAMPLES))),
                timed(|| shuttle(protocol, threads)),
            ];
            let [rate, peer] = rates.map(|time| {
                time.map_or(f64::NAN, |(seconds, schedules)| schedules as f64 / seconds)
            });
            over_shuttle.push(rate / peer);
            println!(
                "| {name} | {threads} | {} | {against} | {rate:.0} | {peer:.0} | {:.1} |",
                shown(ours),
                rate / peer
            );
        }
    }
    println!(
        "\ngeometric means: {:.1} times loom where it finishes, {:.1} times shuttle",
        geometric_mean(&over_loom),
        geometric_mean(&over_shuttle)
    );
    Ok(())
}
