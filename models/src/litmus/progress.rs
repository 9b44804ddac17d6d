//! Progress models: which threads a scheduler must keep running.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// All.
    Fair,
    /// The lowest-numbered thread that has not finished.
    Hsa,
    /// Those that have taken a step: occupancy-bound execution.
    Obe,
    HsaObe,
    /// Those that have taken a step, and all below any of them.
    Lobe,
}

/// What becomes of a thread in an execution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Finishes,
    Loops,
    Blocked,
    /// It could run, and is never scheduled.
    Starves,
    /// It is to start after a thread that never finishes.
    Waits,
}

impl Progress {
    /// The threads that are sure to run. Each set has one bit for each thread.
    pub(super) fn guaranteed(self, unfinished: u64, started: u64) -> u64 {
        let lowest = unfinished & unfinished.wrapping_neg();
        unfinished
            & match self {
                Progress::Fair => unfinished,
                Progress::Hsa => lowest,
                Progress::Obe => started,
                Progress::HsaObe => lowest | started,
                Progress::Lobe => u64::MAX.unbounded_shr(started.leading_zeros()),
            }
    }
}

pub(super) fn thread_set(members: impl Iterator<Item = bool>) -> u64 {
    members.enumerate().map(|(thread, member)| u64::from(member) << thread).sum()
}
