//! The random schedules beyond the first ones, for any number of threads and machines.
//!
//! They fall into fixed blocks. Each starts from what the first schedules taught and keeps its own
//! findings, and a report takes each finding from the earliest block that has it. So the report
//! does not depend on who ran which.

use std::ops::{ControlFlow, Range};

use hashbrown::HashSet;

use super::{Exploration, Extras, Finds, Reached, Runner, Schedule, add_reached};
use crate::Shard;
use crate::precise::Halt;

const MOST_IN_A_BLOCK: u64 = 256;
/// In steps. A large kernel has short blocks, so that a few of its schedules still spread evenly.
const BLOCK_WORK: u64 = 1 << 18;

/// One that showed or reached something new.
pub struct Block {
    /// How many schedules of the whole search come before it.
    pub start: u64,
    pub found: Finds,
    pub reached: Reached,
}

impl Exploration {
    /// Runs the shard's part of the schedules with these numbers.
    pub(super) fn sample_blocks(
        &mut self,
        runner: &mut Runner,
        numbers: Range<u64>,
        schedule: impl Fn(u64) -> Schedule + Sync,
    ) {
        let options = runner.options;
        let size = (BLOCK_WORK / self.open_work.max(1)).clamp(1, MOST_IN_A_BLOCK);
        let Shard { index, count } = options.shard.unwrap_or(Shard { index: 1, count: 1 });
        let (skipped, stride) = (index as u64 - 1, count as u64);
        let all = (numbers.end - numbers.start).div_ceil(size);
        let own = all.saturating_sub(skipped).div_ceil(stride);
        let (learnt, in_first_schedules) = (runner.learnt(), runner.reached.clone());
        let work = |runner: &mut Runner, turn: u64| {
            let start = numbers.start + (skipped + turn * stride) * size;
            let mut part = Exploration::default();
            runner.recall(&learnt);
            for schedule in (start..numbers.end).take(size as usize).map(&schedule) {
                part.add(options, &schedule, runner.run(&schedule, Extras::default()));
                if part.halt.is_some() {
                    break;
                }
            }
            (start, part, runner.reached.clone())
        };
        let mut seen = HashSet::<_>::from_iter(self.found.iter().map(|(key, it)| (*key, it.grade)));
        let (mut all_reached, mut taken) = (in_first_schedules.clone(), 0);
        let cost = size.saturating_mul(self.work / self.schedules.max(1));
        runner.spread((own, cost), work, |(start, part, reached)| {
            let known = seen.len();
            seen.extend(part.found.iter().map(|(key, found)| (*key, found.grade)));
            if add_reached(&mut all_reached, &reached) || seen.len() > known {
                self.blocks.push(Block { start, found: part.found, reached });
            }
            taken += 1;
            self.schedules_in_blocks += part.schedules;
            self.outcomes.extend(part.outcomes);
            self.halt = part.halt.or(self.halt);
            if matches!(part.halt, None | Some(Halt::Interrupted)) {
                return ControlFlow::Continue(());
            }
            self.cut_after = Some(start + part.schedules);
            ControlFlow::Break(())
        });
        if taken < own {
            self.halt.get_or_insert(Halt::Interrupted);
        }
        runner.recall(&learnt);
        runner.reached = in_first_schedules;
    }
}
