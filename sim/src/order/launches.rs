//! The order that streams give to launches that may overlap (P28, A17).

use super::*;
use crate::plan::Plan;

/// Launches are counted among those of the topology.
#[derive(Default)]
pub struct LaunchOrder {
    /// The launches that must have ended first, and the one that it may overtake.
    pub follows: Vec<usize>,
    pub overtakes: Option<usize>,
    pub at_start: View,
    /// Once it has waited for the launch that it overtook.
    pub after_waiting: View,
    at_end: View,
}

/// The launches among `earlier` that one must follow, and the one that it may overtake.
pub fn predecessors(plan: &Plan, earlier: &[Plan]) -> (Vec<usize>, Option<usize>) {
    let stream = |plan: &Plan| (plan.launch.stream, plan.launch.device);
    let on_stream = earlier.iter().rfind(|other| stream(other) == stream(plan)).map(|it| it.index);
    let follows =
        plan.launch.after.iter().copied().chain(on_stream.filter(|_| !plan.launch.dependent));
    (
        follows.filter(|&index| index < plan.index).collect(),
        on_stream.filter(|_| plan.launch.dependent),
    )
}

impl LaunchOrder {
    pub fn of_all(topology: &Topology) -> Vec<LaunchOrder> {
        let (plans, mut all) = (topology.plans, Vec::<LaunchOrder>::new());
        for (launch, plan) in plans.iter().enumerate() {
            let (follows, overtakes) = predecessors(plan, &plans[..launch]);
            let local = |index: usize| index.checked_sub(plans[0].index);
            let follows = Vec::from_iter(follows.into_iter().filter_map(local));
            let overtakes = overtakes.and_then(local);
            let join = |view: View, other: &View| view.join(other, Channels::ALL);
            let ended = follows.iter().map(|&other| &all[other].at_end);
            let started = overtakes.map(|other| &all[other].at_start);
            let at_start = ended.chain(started).fold(View::default(), join);
            let overtaken = overtakes.map(|other| &all[other].at_end);
            let after_waiting = overtaken.into_iter().fold(at_start.clone(), join);
            let at_end = match plans.len() {
                1 => at_start.clone(),
                _ => after_waiting.with(
                    Channels::PRIMARY,
                    topology.end_of(launch),
                    &CtaClock::up_to(1),
                ),
            };
            all.push(LaunchOrder { follows, overtakes, at_start, after_waiting, at_end });
        }
        all
    }
}
