//! Which launches may overlap.

use std::ops::Range;

use super::predecessors;
use crate::plan::Plan;

/// Splits launches wherever all the earlier ones must end before any later one starts.
pub fn phases(plans: &[Plan]) -> Vec<Range<usize>> {
    // For each launch: how many from the first have surely ended at its start, and at its end.
    let (mut at_start, mut at_end): (Vec<usize>, Vec<usize>) = Default::default();
    let mut ancestors: Vec<Vec<usize>> = Vec::new();
    for (index, plan) in plans.iter().enumerate() {
        let (follows, overtakes) = predecessors(plan, &plans[..index]);
        let reach = |others: &[usize], least: usize, extra: Option<usize>| {
            let mut count = others.iter().map(|&other| at_end[other]).fold(least, usize::max);
            let mut known: Vec<usize> = others
                .iter()
                .flat_map(|&other| &ancestors[other])
                .copied()
                .chain(extra)
                .filter(|&other| other >= count)
                .collect();
            known.sort_unstable();
            known.dedup();
            count += known.iter().zip(count..).take_while(|&(&other, next)| other == next).count();
            known.retain(|&other| other >= count);
            (count, known)
        };
        let started = reach(&follows, overtakes.map_or(0, |other| at_start[other]), None).0;
        let (ended, known) =
            reach(&[&follows[..], overtakes.as_slice()].concat(), started, Some(index));
        at_start.push(started);
        at_end.push(ended);
        ancestors.push(known);
    }
    let (mut phases, mut end, mut least) = (Vec::new(), plans.len(), usize::MAX);
    for index in (0..plans.len()).rev() {
        least = least.min(at_start[index]);
        if least >= index {
            phases.push(index..std::mem::replace(&mut end, index));
        }
    }
    phases.reverse();
    phases
}
