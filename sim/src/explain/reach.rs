//! Which barriers and accesses the runs reached. A source line counts as reached if any of its
//! barriers or accesses was.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use indexmap::IndexMap;

use crate::code::{Code, Step};
use crate::explore::{Block, Runner};
use crate::incident::Site;
use crate::names::{ACCESS, what_it_is};
use crate::{Label, Location};

/// Of one kernel.
const MOST_UNREACHED: usize = 200;

#[derive(Default)]
pub struct Reach {
    /// As [`crate::Report::reached`].
    pub offsets: Vec<u32>,
    /// What the first schedules missed, and the start of the first block that reached it.
    pub unreached: Vec<(Label, Option<u64>)>,
}

impl Reach {
    pub fn of(runner: &Runner, blocks: &[Block]) -> Self {
        let mut kernels: IndexMap<*const Code, Vec<usize>> = IndexMap::new();
        for plan in runner.plans {
            kernels.entry(Arc::as_ptr(&plan.code)).or_default().push(plan.index);
        }
        let mut reach = Reach::default();
        kernels.values().for_each(|launches| reach.add_kernel(runner, blocks, launches));
        reach.offsets.sort_unstable();
        reach.offsets.dedup();
        reach
    }

    fn add_kernel(&mut self, runner: &Runner, blocks: &[Block], launches: &[usize]) {
        let plan = &runner.plans[launches[0]];
        let sources = &plan.launch.module.program.sources;
        let origins = |pc| runner.names().origins(Site { launch: plan.index, pc });
        let first_reached = |pc: u32| {
            let later = blocks.iter().map(|block| (block.start, &block.reached));
            let mut all = [(0, &runner.reached)].into_iter().chain(later);
            all.find(|(_, reached)| launches.iter().any(|&launch| reached[launch][pc as usize]))
                .map(|(start, _)| start)
        };
        let listed = Vec::from_iter((0..).zip(&plan.code.steps).filter_map(|(pc, step)| {
            let Step::Op(op, _) = step else { return None };
            Some((pc, what_it_is(op)?, first_reached(pc)))
        }));
        let synchronising = listed.iter().filter(|(_, what, at)| *what != ACCESS && at.is_some());
        self.offsets.extend(synchronising.filter_map(|&(pc, ..)| Some(origins(pc).first()?.start)));
        if listed.iter().all(|&(.., at)| at == Some(0)) {
            return;
        }
        // Working out a line in the input scans it, so those are told apart by their offset.
        let key = |pc, what: &'static str| match sources.shown_frame(origins(pc)) {
            Some(frame) => (Some(frame.file), frame.line, what),
            None => (None, origins(pc).first().map_or(0, |origin| origin.start), what),
        };
        let mut earliest = HashMap::new();
        for (pc, what, at) in listed.iter().filter_map(|&(pc, what, at)| Some((pc, what, at?))) {
            let known = earliest.entry(key(pc, what)).or_insert(at);
            *known = at.min(*known);
        }
        let mut seen = HashSet::new();
        let lines = listed.iter().filter(|&&(pc, what, _)| seen.insert(key(pc, what)));
        let lines = lines.map(|&(pc, what, _)| (pc, what, earliest.get(&key(pc, what)).copied()));
        for (pc, what, at) in lines.filter(|&(.., at)| at != Some(0)).take(MOST_UNREACHED) {
            let location = Location::new(sources, sources.place(origins(pc)));
            self.unreached.push((Label { location, label: what.to_owned() }, at));
        }
    }
}
