//! The chooser of every schedule but those of the exhaustive search.

use hashbrown::HashMap;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use smallvec::SmallVec;

use super::{Schedule, Strategy};
use crate::bits::Digest;
use crate::precise::{Candidate, Choice, Chooser, Next, Thread};

pub struct Sampler<'a> {
    schedule: &'a Schedule,
    random: Option<ChaCha8Rng>,
    picks: u64,
    /// When each thread was last put behind all the others.
    demoted: HashMap<Thread, u64>,
    /// The picks at which the running thread is demoted.
    changes: SmallVec<[u64; 3]>,
    salt: Digest,
}

/// A draw below `count`. Reducing raw words ourselves keeps a seed's meaning fixed.
pub fn below(random: &mut ChaCha8Rng, count: u64) -> u64 {
    ((u128::from(random.next_u64()) * u128::from(count)) >> 64) as u64
}

impl<'a> Sampler<'a> {
    pub fn new(schedule: &'a Schedule) -> Self {
        let mut sampler = Sampler {
            schedule,
            random: None,
            picks: 0,
            demoted: HashMap::new(),
            changes: SmallVec::new(),
            salt: Digest::default(),
        };
        if matches!(schedule.strategy, Strategy::Priorities | Strategy::Random) {
            let random = sampler.random.insert(ChaCha8Rng::seed_from_u64(schedule.seed));
            sampler.salt = Digest(random.next_u64());
            sampler.changes = (0..=below(random, 3))
                .map(|_| below(random, schedule.length.max(1).into()))
                .collect();
        }
        sampler
    }

    /// The lowest goes first.
    fn rank(&self, candidate: &Candidate) -> (u64, u64) {
        let Thread { cta, warp, lane, copy } = candidate.thread;
        let index = u64::from(cta) << 24 | u64::from(warp) << 8 | u64::from(lane);
        let demoted = || self.demoted.get(&candidate.thread).copied();
        match self.schedule.strategy {
            Strategy::Reverse => (0, !index),
            Strategy::SwappedFences => (demoted().map_or(0, |when| !when), index),
            Strategy::FirstWarpsAhead => (warp.into(), index),
            Strategy::LastWarpsAhead => (!u64::from(warp), index),
            Strategy::RoundRobin => (demoted().unwrap_or(0), index),
            Strategy::LateFences if candidate.next == Next::OrderedFence => (1, !index),
            Strategy::Priorities => {
                (demoted().unwrap_or(0), self.salt.word(index).word(copy.into()).0)
            }
            _ => (u64::from(copy != 0), index),
        }
    }

    fn recorded(&mut self, count: usize) -> usize {
        self.picks += 1;
        self.schedule.tape.get(self.picks as usize - 1).map_or(0, |&choice| choice as usize % count)
    }
}

impl Chooser for Sampler<'_> {
    fn pick(&mut self, candidates: &[Candidate]) -> Option<usize> {
        let all = 0..candidates.len();
        let index = match (self.schedule.strategy, &mut self.random) {
            (Strategy::Recorded, _) => return Some(self.recorded(candidates.len())),
            (Strategy::Forward, _) => 0,
            (Strategy::Random, Some(random)) => below(random, candidates.len() as u64) as usize,
            (Strategy::Lockstep, _) => {
                all.min_by_key(|&index| (&candidates[index].position, candidates[index].thread))?
            }
            _ => all.min_by_key(|&index| self.rank(&candidates[index]))?,
        };
        let is_demoted = match self.schedule.strategy {
            Strategy::SwappedFences => candidates[index].next == Next::OrderedFence,
            Strategy::RoundRobin => true,
            Strategy::Priorities => self.changes.contains(&self.picks),
            _ => false,
        };
        self.picks += 1;
        if is_demoted {
            self.demoted.insert(candidates[index].thread, self.picks);
        }
        Some(index)
    }

    fn has_demoted(&mut self) -> bool {
        !self.demoted.is_empty()
    }

    fn choose(&mut self, about: Choice, count: usize) -> usize {
        match (self.schedule.strategy, &mut self.random) {
            (Strategy::Recorded, _) => self.recorded(count),
            (_, Some(random)) => below(random, count as u64) as usize,
            _ if about == Choice::Staleness => count - 1,
            _ => 0,
        }
    }
}
