//! Puts a hang into words: who waits for whom and for what, and who could have ended the wait.

use indexmap::IndexMap;
use warpsift_ir::{Half, MbarrierAction, NoteClass, Op, Order, counted};

use super::awaited::condition;
use super::usage::accesses_through;
use crate::incident::{Awaited, ByteRange, Hang, MemoryId, Site, Waiter};
use crate::names::{Names, lanes};
use crate::{Finding, JobChange};

pub const MOST_WAITERS: usize = 6;
/// Of one awaited value.
const MOST_WRITERS: usize = 3;

pub fn describe(names: Names, hang: &Hang, class: Option<NoteClass>, finding: &mut Finding) {
    let waiters = &hang.waiters[..hang.waiters.len().min(MOST_WAITERS)];
    for waiter in waiters {
        let others = if waiter.threads > 1 {
            format!(" (and {} more)", waiter.threads - 1)
        } else {
            String::new()
        };
        let label =
            format!("{}{others} {}", names.thread(waiter.actor), awaited(names, waiter, finding));
        finding.accesses.push(names.participant(waiter.actor, label));
    }
    finding
        .details
        .extend((0..waiters.len()).filter_map(|index| holders_up(names, waiters, index)));
    let needs_room = hang.never_started > 0
        && hang.waiters.iter().any(|waiter| matches!(waiter.awaited, Awaited::Change { .. }));
    finding.message = match class {
        Some(class) => class.summary().to_owned(),
        None if needs_room && hang.resident > 1 => {
            "resident CTAs wait for ever, and leave no room for the others to start".to_owned()
        }
        None => "threads wait for ever".to_owned(),
    };
    if hang.never_started > 0 {
        let state = if class.is_some() { "not started yet" } else { "never able to start" };
        finding.details.push(format!(
            "{} resident, {} finished, {} {state}",
            counted(hang.resident as u64, "CTA"),
            hang.finished,
            hang.never_started
        ));
    } else if hang.finished > 0 {
        finding.details.push(format!(
            "{} finished, and will write nothing more",
            counted(hang.finished as u64, "CTA")
        ));
    }
    if let Some(exit) = hang.last_exit.filter(|_| hang.exited > 0 && class.is_none()) {
        finding.related.push(names.label(
            exit.site,
            format!(
                "{} exited here, one of {} that have",
                names.thread(exit),
                counted(hang.exited as u64, "thread")
            ),
        ));
    }
    let spinning = hang.waiters.first().map(|waiter| &names.plans[waiter.actor.site.launch]);
    if let Some(plan) = spinning.filter(|plan| needs_room && plan.launch.grid[1..] == [1, 1]) {
        let ctas = plan.capacity * plan.cluster_size;
        finding.clues.change = (ctas < plan.ctas())
            .then(|| (JobChange::Grid { launch: plan.index, ctas }, String::new()));
    }
    let missing = match class {
        Some(NoteClass::LaunchOrder) => {
            Some("a place in the order that each CTA takes once it runs, such as an atomic ticket")
        }
        _ if needs_room || class.is_some() => {
            Some("room for all the CTAs that wait for each other to be resident at once")
        }
        _ => hang.waiters.iter().find_map(|waiter| match waiter.awaited {
            Awaited::Phase { is_late: true, .. } => {
                Some("order from every waiter's passing of one phase to the arrivals of the next")
            }
            Awaited::Phase { pending: ..=0, .. } => {
                Some("a phase that expects exactly the bytes that its copies bring")
            }
            Awaited::Registers { .. } => Some(
                "registers that other warps give up: a CTA has only those that it started with, \
                 and a warp that exits keeps its own",
            ),
            _ => None,
        }),
    };
    finding.missing = missing.map(str::to_owned);
}

/// Which other waiters keep one that is at a barrier from going on.
fn holders_up(names: Names, waiters: &[Waiter], index: usize) -> Option<String> {
    let own = &waiters[index];
    let size = names.plans[own.actor.site.launch].cluster_size;
    let cluster = |waiter: &Waiter| (waiter.actor.site.launch, waiter.actor.cta / size);
    let is_needed = |other: &Waiter| match (&own.awaited, &other.awaited) {
        (Awaited::Warps { number: own, .. }, Awaited::Warps { number: theirs, .. })
            if own == theirs =>
        {
            false
        }
        (Awaited::Warps { .. }, Awaited::Lanes { .. }) if other.actor.site == own.actor.site => {
            false
        }
        (Awaited::Warps { number: None, .. }, _) => cluster(own) == cluster(other),
        (Awaited::Warps { .. }, _) => own.actor.epoch.cta == other.actor.epoch.cta,
        (Awaited::Lanes { missing }, _) => {
            let warp = |it: &Waiter| (it.actor.epoch.cta, it.actor.epoch.agent);
            warp(own) == warp(other) && missing & other.actor.epoch.lanes != 0
        }
        _ => false,
    };
    let others =
        waiters.iter().zip(1..).filter(|(other, number)| *number != index + 1 && is_needed(other));
    let others = Vec::from_iter(others.map(|(_, number)| format!("({number})")));
    (!others.is_empty()).then(|| format!("({}) waits for {}", index + 1, others.join(" and ")))
}

/// The steps that can write a byte range, with one for each source line and calls that lead to it.
fn writers(names: Names, waiter: &Waiter, byte_range: ByteRange) -> Vec<Site> {
    let is_phase = matches!(waiter.awaited, Awaited::Phase { .. });
    let writes = |op: &Op| match op {
        Op::Mbarrier(barrier) => {
            is_phase
                && !matches!(
                    barrier.op,
                    MbarrierAction::Init { .. }
                        | MbarrierAction::Invalidate
                        | MbarrierAction::Test { .. }
                )
        }
        Op::Copy(_) => is_phase,
        Op::Tensor(op) => is_phase && matches!(**op, warpsift_ir::TensorOp::Commit { .. }),
        _ => !is_phase && matches!(op, Op::Store { .. } | Op::Atomic(_)),
    };
    let own = waiter.actor.site;
    let launches = (0..names.plans.len())
        .filter(|&it| it == own.launch || matches!(byte_range.memory_id, MemoryId::Buffer(_)));
    let mut lines = IndexMap::new();
    for launch in launches {
        let (roots, offset) = names.roots(launch, byte_range);
        let overlaps = |at: i64, bytes: usize| {
            at < (offset + byte_range.size) as i64 && (offset as i64) < at + bytes as i64
        };
        let found = accesses_through(&names.plans[launch].launch, &roots).into_iter();
        let found = found.filter(|(it, at)| {
            writes(&it.op)
                && at.is_none_or(|at| overlaps(at, it.op.access().map_or(8, |it| it.bytes())))
        });
        let origins = Vec::from_iter(found.map(|(instruction, _)| instruction.origin));
        for site in (0..names.plans[launch].code.steps.len() as u32).map(|pc| Site { launch, pc }) {
            if names.op(site).is_some_and(writes)
                && names.origins(site).first().is_some_and(|it| origins.contains(it))
            {
                let stack = names.program(site).sources.stack(names.origins(site));
                let copy: &mut Site = lines
                    .entry(Vec::from_iter(stack.iter().map(|it| (it.file, it.line))))
                    .or_insert(site);
                *copy = if names.reached[launch][site.pc as usize] { site } else { *copy };
            }
        }
    }
    let is_plain = |site: &Site| {
        names
            .op(*site)
            .and_then(Op::access)
            .is_some_and(|it| it.order == Order::Weak && !it.volatile)
    };
    let mut sites = Vec::from_iter(
        lines.into_values().filter(|&site| names.location(site) != names.location(own)),
    );
    sites.sort_by_key(is_plain);
    sites
}

/// Labels the places from which a wait could have been ended. `last` has a label already.
fn add_writers(
    names: Names,
    writers: &[Site],
    last: Option<Site>,
    name: &str,
    finding: &mut Finding,
) {
    let others = writers
        .iter()
        .filter(|&&site| last.is_none_or(|last| names.location(last) != names.location(site)));
    for &site in others.take(MOST_WRITERS) {
        let action = match names.op(site) {
            Some(Op::Mbarrier(_) | Op::Tensor(_)) => "arrive on",
            Some(Op::Copy(_)) => "bring bytes to",
            _ => "write",
        };
        let fate = if names.reached[site.launch][site.pc as usize] {
            ""
        } else {
            ", but no run came to it"
        };
        // The outermost line says which of a wrapper's calls it is.
        let sources = &names.program(site).sources;
        let mut stack = sources.stack(names.origins(site));
        let is_wrapped = stack.len() > 1
            && sources.file(stack[stack.len() - 1].file).owner == warpsift_ir::Owner::User;
        let mut label = names.label(site, format!("this could {action} {name}{fate}"));
        if let Some(call) = stack.pop().filter(|_| is_wrapped && stack.len() == 1) {
            label.location = crate::Location::new(sources, call);
        }
        if !finding.related.contains(&label) {
            finding.related.push(label);
        }
    }
}

/// The other places where threads come to a named barrier.
fn add_arrivals(names: Names, waiter: &Waiter, finding: &mut Finding) {
    let own = waiter.actor.site;
    let Some(Op::Barrier(barrier)) = names.op(own) else { return };
    let sites = (0..names.plans[own.launch].code.steps.len() as u32).map(|pc| Site { pc, ..own });
    let arrives = |site: &Site| match names.op(*site) {
        Some(Op::Barrier(it)) => it.half == Half::Arrive && it.participants == barrier.participants,
        _ => false,
    };
    for site in sites.filter(arrives).take(MOST_WRITERS) {
        let label = names.label(site, "this could arrive at that barrier");
        finding.related.extend((!finding.related.contains(&label)).then_some(label));
    }
}

fn awaited(names: Names, waiter: &Waiter, finding: &mut Finding) -> String {
    match waiter.awaited {
        Awaited::Change { byte_range, value, left_by, .. } => {
            let element = names.element(waiter.actor.site, byte_range);
            let (name, held) = (element.quoted(), element.value(value));
            finding.space = finding.space.or(Some(byte_range.memory_id.space()));
            finding.related.extend(left_by.map(|writer| {
                names.label(
                    writer.site,
                    format!("{} last changed {name} here", names.thread(writer)),
                )
            }));
            add_writers(
                names,
                &writers(names, waiter, byte_range),
                left_by.map(|it| it.site),
                &name,
                finding,
            );
            match condition(names, waiter) {
                Some(condition) => format!("spins here until `{condition}`, but it holds {held}"),
                None => format!("spins here until {name} changes from {held}"),
            }
        }
        Awaited::Phase { byte_range, phase, pending, bytes, is_late } => {
            let lacks = match (pending, bytes) {
                (_, 0) => format!("still lacks {}", counted(pending as u64, "arrival")),
                (..=0, 1..) => format!("still lacks {}", counted(bytes as u64, "byte")),
                (..=0, _) => {
                    format!("got {} more than it expects", counted(-bytes as u64, "byte"))
                }
                (_, 1..) => format!(
                    "still lacks {} and {}",
                    counted(pending as u64, "arrival"),
                    counted(bytes as u64, "byte")
                ),
                _ => format!(
                    "still lacks {}, and got {} more than it expects",
                    counted(pending as u64, "arrival"),
                    counted(bytes.unsigned_abs(), "byte")
                ),
            };
            if is_late {
                finding.details.push(format!(
                    "phase {} has the same parity and is over: a waiter that is a whole \
                     phase late misses its own",
                    phase - 2
                ));
            }
            let (name, writers) = (
                names.element(waiter.actor.site, byte_range).quoted(),
                writers(names, waiter, byte_range),
            );
            add_writers(names, &writers, None, &name, finding);
            if pending <= 0 && bytes != 0 {
                let arrivals = writers.iter().map(|&site| names.origins(site).to_vec());
                finding.clues.surplus = Some((arrivals.collect(), bytes));
            }
            format!("waits here for phase {phase} of {name} (parity {}), which {lacks}", phase % 2)
        }
        Awaited::Nothing => "loops here for ever, reading nothing that could end it".into(),
        Awaited::OwnWarp => {
            "cannot run, since other lanes of its warp spin and they share one program counter"
                .into()
        }
        Awaited::Lanes { missing } => format!("waits here for {} of its warp", lanes(missing)),
        Awaited::Warps { number, arrived, expected } => {
            add_arrivals(names, waiter, finding);
            let barrier = number
                .map_or("the cluster's barrier".to_owned(), |number| format!("barrier {number}"));
            format!(
                "waits here at {barrier}, which {arrived} of {} have reached",
                counted(expected as u64, "warp")
            )
        }
        Awaited::Columns => {
            "waits here for free columns of tensor memory, or for the rest of its warp or its pair"
                .into()
        }
        Awaited::Warpgroup => {
            "waits here for the other warps of its warpgroup to commit their products".into()
        }
        Awaited::Registers { lacking } => {
            format!("waits here for {lacking} more registers a thread than its CTA has free")
        }
        Awaited::EarlierLaunch => "waits here for the earlier launch to end".into(),
    }
}
