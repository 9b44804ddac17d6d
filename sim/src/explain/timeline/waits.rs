//! A hang as a graph: waiters, what each awaits, and who could have provided it.
//!
//! For a barrier, those are the threads that it still counts on. For a value in memory they are
//! all the threads that cannot run any more.

use warpsift_ir::{Op, counted};

use super::MOST_WAITERS;
use crate::explain::awaited::condition;
use crate::incident::{Awaited, Fault, Hang, Problem, Waiter};
use crate::names::{Names, lanes};
use crate::timeline::{WaitEdge, WaitGraph, WaitNode, WaitRole};

impl WaitGraph {
    /// Nodes that say the same are one.
    fn node(&mut self, role: WaitRole, name: String, detail: String) -> usize {
        let node = WaitNode { role, name, detail };
        self.nodes.iter().position(|known| *known == node).unwrap_or_else(|| {
            self.nodes.push(node);
            self.nodes.len() - 1
        })
    }

    fn link(&mut self, from: usize, to: usize, label: &str) {
        if self.edges.iter().all(|edge| (edge.from, edge.to) != (from, to)) {
            self.edges.push(WaitEdge { from, to, label: label.to_owned() });
        }
    }
}

pub fn waits(names: Names, fault: &Fault) -> Option<WaitGraph> {
    let Problem::Hang(hang) = &fault.problem else { return None };
    let waiters = &hang.waiters[..hang.waiters.len().min(MOST_WAITERS)];
    let mut graph = WaitGraph::default();
    for (waiter, number) in waiters.iter().zip(1..) {
        let line = names.location(waiter.actor.site).line;
        let detail = match waiter.threads {
            1 => format!("at line {line}"),
            threads => format!("and {} more, at line {line}", threads - 1),
        };
        graph.node(WaitRole::Waiter, format!("({number}) {}", names.thread(waiter.actor)), detail);
    }
    let mut goals = Vec::new();
    for (index, waiter) in waiters.iter().enumerate() {
        let (name, detail) = awaited(names, waiter);
        goals.push(graph.node(WaitRole::Awaited, name, detail));
        graph.link(index, goals[index], "waits for");
    }
    for (waiter, &goal) in waiters.iter().zip(&goals) {
        let is_value = matches!(waiter.awaited, Awaited::Change { .. } | Awaited::Phase { .. });
        let label = if is_value { "may need" } else { "needs" };
        for (index, other) in waiters.iter().enumerate() {
            // Threads that spin at one step may each be waiting for another of them.
            let is_mutual = matches!(other.awaited, Awaited::Change { .. })
                && other.threads > 1
                && hang.never_started + hang.finished == 0;
            if (goals[index] != goal || is_mutual) && could_provide(names, waiter, other) {
                graph.link(goal, index, label);
            }
        }
        add_absent(names, hang, waiter, goal, &mut graph);
    }
    Some(graph)
}

fn awaited(names: Names, waiter: &Waiter) -> (String, String) {
    let element = |byte_range| names.element(waiter.actor.site, byte_range);
    match waiter.awaited {
        Awaited::Change { byte_range, value, .. } => (
            condition(names, waiter)
                .unwrap_or_else(|| format!("a change of {}", element(byte_range).name)),
            format!("which stays {}", element(byte_range).value(value)),
        ),
        Awaited::Phase { byte_range, phase, pending, bytes, .. } => {
            let arrivals = counted(pending.max(0) as u64, "arrival");
            let detail = match bytes {
                0 => format!("lacks {arrivals}"),
                1.. => format!("lacks {arrivals}, {}", counted(bytes as u64, "byte")),
                _ => format!("lacks {arrivals}; {} unexpected", counted(-bytes as u64, "byte")),
            };
            (format!("phase {phase} of {}", element(byte_range).name), detail)
        }
        Awaited::Warps { number, arrived, expected } => (
            number.map_or("the cluster's barrier".into(), |number| format!("barrier {number}")),
            format!("has {arrived} of {}", counted(expected as u64, "warp")),
        ),
        Awaited::Lanes { missing } => (lanes(missing), "of its own warp".into()),
        Awaited::Nothing => ("the end of its loop".into(), "reads nothing that can end it".into()),
        Awaited::OwnWarp => ("its turn in the warp".into(), "one program counter for all".into()),
        Awaited::Columns => ("tensor memory".into(), "lacks columns, or a partner".into()),
        Awaited::Warpgroup => ("its warpgroup".into(), "to commit its products".into()),
        Awaited::Registers { lacking } => {
            ("its CTA's pool".into(), format!("lacks {lacking} registers"))
        }
        Awaited::EarlierLaunch => ("the earlier launch".into(), "to end".into()),
    }
}

fn could_provide(names: Names, waiter: &Waiter, other: &Waiter) -> bool {
    let (own, theirs) = (waiter.actor, other.actor);
    let size = names.plans[own.site.launch].cluster_size;
    let same_cluster = (own.site.launch, own.cta / size) == (theirs.site.launch, theirs.cta / size);
    match waiter.awaited {
        Awaited::Nothing => false,
        Awaited::Change { .. } => true,
        Awaited::EarlierLaunch => theirs.site.launch < own.site.launch,
        Awaited::Phase { .. } | Awaited::Warps { number: None, .. } => same_cluster,
        Awaited::Warps { .. }
        | Awaited::Warpgroup
        | Awaited::Columns
        | Awaited::Registers { .. } => own.epoch.cta == theirs.epoch.cta,
        Awaited::Lanes { .. } | Awaited::OwnWarp => {
            (own.epoch.cta, own.epoch.agent) == (theirs.epoch.cta, theirs.epoch.agent)
        }
    }
}

fn add_absent(names: Names, hang: &Hang, waiter: &Waiter, goal: usize, graph: &mut WaitGraph) {
    let ctas = |count: u32| counted(count as u64, "CTA");
    let mut absent = |name: String, detail: String| {
        let node = graph.node(WaitRole::Absent, name, detail);
        graph.link(goal, node, "may need");
    };
    let is_value = matches!(waiter.awaited, Awaited::Change { .. });
    if is_value && hang.never_started > 0 {
        let holders = format!("no room beside the {} resident", hang.resident);
        return absent(format!("{} that cannot start", ctas(hang.never_started)), holders);
    }
    if is_value && hang.finished > 0 {
        return absent(
            format!("{} finished", ctas(hang.finished)),
            "no more writes will come".into(),
        );
    }
    let is_excused = match names.op(waiter.actor.site) {
        Some(Op::Barrier(barrier)) => {
            barrier.on_exit == warpsift_ir::OnExit::Excused
                && !matches!(
                    barrier.participants,
                    warpsift_ir::Participants::Cta { count: Some(_), .. }
                )
        }
        _ => matches!(
            waiter.awaited,
            Awaited::Nothing
                | Awaited::OwnWarp
                | Awaited::EarlierLaunch
                | Awaited::Registers { .. }
        ),
    };
    if hang.exited > 0 && !is_excused {
        let at = |exit: crate::incident::Actor| {
            format!("one at line {}", names.location(exit.site).line)
        };
        let name = format!("{} exited", counted(hang.exited as u64, "thread"));
        absent(name, hang.last_exit.map(at).unwrap_or_default());
    }
}
