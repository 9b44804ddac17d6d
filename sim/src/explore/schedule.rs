//! A schedule, as the little that is needed to run it again.

use crate::bits::Digest;
use crate::precise::{Next, Picks, Policy, StartOrder};

/// Clusters kept running together, so that their accesses can interleave.
const WINDOW: u32 = 16;
/// Bounded, or a look-back that keeps missing its neighbours turns quadratic.
const STALENESS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// CTAs one after another, each warp as far as it can go.
    Forward,
    /// Whoever has just run an ordered fence waits, and the last to fence goes on first (P22).
    SwappedFences,
    Reverse,
    FirstWarpsAhead,
    LastWarpsAhead,
    RoundRobin,
    /// Ordered fences run as late as they can, from the last thread down.
    LateFences,
    LateCopies,
    /// Whoever is furthest behind in the code goes next, as the author most likely imagined.
    Lockstep,
    /// Random priorities that change at a few random steps (PCT).
    Priorities,
    Random,
    /// Every choice is on the tape.
    Recorded,
}

impl Strategy {
    pub const ALL: [Strategy; 12] = {
        use Strategy::*;
        [
            Forward,
            SwappedFences,
            Reverse,
            FirstWarpsAhead,
            LastWarpsAhead,
            RoundRobin,
            LateFences,
            LateCopies,
            Lockstep,
            Priorities,
            Random,
            Recorded,
        ]
    };

    /// Those tried, in this order, after the first run and before any random one.
    pub const ADVERSARIAL: &[Strategy] = Self::ALL.split_at(8).0.split_at(1).1;

    pub fn description(self) -> &'static str {
        match self {
            Strategy::Forward => "CTAs and warps run one after another",
            Strategy::SwappedFences => "the last thread to fence is the first to go on",
            Strategy::Reverse => "CTAs, warps and lanes run in reverse",
            Strategy::FirstWarpsAhead => "the first warp of each CTA runs far ahead",
            Strategy::LastWarpsAhead => "the last warp of each CTA runs far ahead",
            Strategy::RoundRobin => "warps take turns",
            Strategy::LateFences => "fences run as late as they can",
            Strategy::LateCopies => "copies land as late as they can",
            Strategy::Lockstep => "all warps advance together",
            Strategy::Priorities | Strategy::Random => "warps are interleaved at random",
            Strategy::Recorded => "threads are interleaved as the exhaustive search chose",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    pub strategy: Strategy,
    pub seed: u64,
    /// About how many choices a run makes, for placing changes of priority.
    pub length: u32,
    /// Plain accesses are choices too, and may be stale.
    pub plain_is_weak: bool,
    /// A recorded run tries a failed poll again, as brute force does.
    pub retries_polls: bool,
    /// As in a [`Policy`].
    pub reorders: bool,
    pub lags: bool,
    pub tape: Vec<u32>,
}

impl Schedule {
    pub fn of(strategy: Strategy) -> Self {
        Schedule {
            strategy,
            seed: 0,
            length: 0,
            plain_is_weak: false,
            retries_polls: false,
            reorders: false,
            lags: false,
            tape: Vec::new(),
        }
    }

    /// The adversarial schedules in turn, and then random ones. A lane falls behind only where
    /// `phases_vary`, as it can miss no phase otherwise.
    pub fn numbered(index: u64, seed: u64, length: u32, phases_vary: bool) -> Self {
        if let Some(&strategy) = Strategy::ADVERSARIAL.get(index as usize) {
            return Schedule::of(strategy);
        }
        let strategy = if index % 4 == 2 { Strategy::Random } else { Strategy::Priorities };
        Schedule {
            seed: Digest(seed).word(index).word(0).0 >> 32,
            length,
            reorders: index % 2 == 1,
            lags: phases_vary && index % 4 == 3,
            ..Schedule::of(strategy)
        }
    }

    /// Lanes are split only where `is_small`, and CTAs start out of order only where `may_reorder`.
    pub fn policy(&self, is_small: bool, may_reorder: bool) -> Policy {
        let starts = |order| if may_reorder { order } else { StartOrder::Rising };
        let interleaved = Policy {
            preempts: Some(Next::Synchronisation),
            window: WINDOW,
            staleness: STALENESS,
            lags: self.lags,
            reorders: self.reorders,
            ..Policy::default()
        };
        let flag = |bit: u32| self.seed >> bit & 1 == 1;
        let cancels = match self.strategy {
            Strategy::SwappedFences
            | Strategy::RoundRobin
            | Strategy::LateFences
            | Strategy::Recorded => false,
            Strategy::Priorities | Strategy::Random => flag(5),
            _ => true,
        };
        let policy = match self.strategy {
            Strategy::Forward => Policy { picks: Picks::First, ..Policy::default() },
            Strategy::Reverse => Policy {
                starts: starts(StartOrder::Falling),
                reverses_lanes: true,
                ..Policy::default()
            },
            Strategy::SwappedFences => Policy { picks: Picks::Lowest, ..interleaved },
            Strategy::FirstWarpsAhead | Strategy::RoundRobin | Strategy::LateFences => interleaved,
            Strategy::LastWarpsAhead => {
                Policy { reverses_lanes: true, staleness: 0, ..interleaved }
            }
            Strategy::LateCopies => Policy { delays_copies: true, staleness: 0, ..interleaved },
            Strategy::Lockstep => Policy {
                preempts: Some(Next::PlainAccess),
                wants_positions: true,
                staleness: 0,
                ..interleaved
            },
            Strategy::Priorities | Strategy::Random => Policy {
                splits_lanes: is_small && flag(0),
                reverses_lanes: flag(1),
                delays_copies: flag(2),
                starts: if is_small && flag(3) && flag(4) {
                    starts(StartOrder::Chosen)
                } else {
                    StartOrder::Rising
                },
                ..interleaved
            },
            Strategy::Recorded => Policy {
                preempts: Some(if self.plain_is_weak {
                    Next::PlainAccess
                } else {
                    Next::Synchronisation
                }),
                window: u32::MAX,
                starts: starts(StartOrder::Chosen),
                splits_lanes: true,
                delays_copies: true,
                staleness: usize::MAX,
                is_exhaustive: true,
                never_wakes: !self.retries_polls,
                plain_is_weak: self.plain_is_weak,
                reorders: self.reorders,
                ..Policy::default()
            },
        };
        Policy { cancels, ..policy }
    }
}
