//! The fast pass: runs whole CTAs at once, and either proves a launch clean under every schedule
//! or gives up. It never reports anything; the precise pass does.
//!
//! A proof takes order only from program order and from barriers that every schedule passes in the
//! same way. If no two accesses conflict without such order, every schedule computes the same
//! values, and so one run stands for all.

mod access;
mod atomics;
mod block;
mod copies;
mod crew;
mod flight;
mod footprint;
mod interval;
mod lanes;
mod ledger;
mod local;
mod marks;
mod meetings;
mod order;
mod overlay;
mod pattern;
mod phases;
mod places;
mod prefetch;
mod reductions;
mod regions;
mod run;
mod script;
mod shared;
mod survey;
mod tiles;
mod transfer;
mod worker;

use bitvec::vec::BitVec;
use warpsift_ir::{InputError, Job};

use self::crew::Crew;
use self::ledger::Ledger;
use self::survey::Survey;
use crate::Options;
use crate::memory::Global;
use crate::plan::{Plan, Planner};

/// The precise pass would have had no finding and no note, and would have covered all schedules.
pub struct Proof {
    /// By `Pc`: some lane ran it, with its guard true. Only `Step::Op` need be marked.
    pub reached: BitVec<u64>,
    /// Warp instructions.
    pub steps: u64,
}

/// What the sieve could not rule out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Doubt {
    Race,
    Uninitialised,
    OutOfBounds,
    Misaligned,
    Assertion,
    /// A barrier or a collective is misused, or lacks a participant.
    Barrier,
    /// An asynchronous operation may still be under way.
    InFlight,
    /// A proxy fence may be missing.
    Proxy,
    /// A `restrict` promise, or a non-coherent load's, may be broken.
    Promise,
    /// A value may depend on the schedule.
    Schedule,
    Unsupported,
    Limit,
    /// This buffer is written, and reads of it went unrecorded. Another attempt can settle that.
    Untracked(u32),
}

type Proved<T = ()> = Result<T, Doubt>;

#[inline(always)]
fn doubt_unless(holds: bool, doubt: Doubt) -> Proved {
    if holds { Ok(()) } else { Err(doubt) }
}

/// Leaves memory as it was when it gives up. What it writes is in the journal.
pub fn run(plan: &Plan, memory: &mut Global, options: &Options) -> Option<Proof> {
    prove(plan, memory, options).ok()
}

/// Runs a job's launches in turn through the fast pass alone, up to the first that it cannot prove.
pub fn first_doubt(job: &mut Job, options: &Options) -> Result<Option<Doubt>, InputError> {
    let plans = Planner::default().plan(job, options)?;
    let mut memory = Global::new(&mut job.buffers);
    Ok(plans.iter().find_map(|plan| prove(plan, &mut memory, options).err()))
}

fn prove(plan: &Plan, memory: &mut Global, options: &Options) -> Proved<Proof> {
    let survey = Survey::new(plan, options)?;
    let start = memory.checkpoint();
    let mut tracked = Vec::new();
    loop {
        let ledger = Ledger::new(memory, &tracked);
        let proof = Crew::prove(plan, &survey, options, &ledger);
        let saved = ledger.into_saved_pages();
        memory.add_saved(saved);
        let Err(doubt) = proof else { return proof };
        memory.roll_back(start);
        match doubt {
            Doubt::Untracked(buffer) => tracked.push(buffer as usize),
            _ => return Err(doubt),
        }
    }
}
