//! Where registers hold a value that may still be read.
//!
//! A guarded write does not end the life of the value before it. Work grows with the sum of the
//! lengths of the lives, not with blocks times registers.

use std::ops::Range;

use smallvec::SmallVec;
use warpsift_ir::cfg::{Cfg, Groups, flood};
use warpsift_ir::{Op, Reg};

use super::graph::{Graph, Role, is_pure};

/// For each block, the registers that are live at its start. `entries` count as reachable.
pub fn live_in_from(graph: &mut Graph, entries: &[usize]) -> Groups<Reg> {
    let cfg = Cfg::new(graph.blocks.len(), 0, |block| {
        let extra = if block == 0 { entries } else { &[] };
        graph.blocks[block].end.successors().chain(extra.iter().copied())
    });
    live_in(graph, &cfg)
}

/// Invariants are live everywhere, and are left out.
fn live_in(graph: &mut Graph, cfg: &Cfg) -> Groups<Reg> {
    const NOWHERE: usize = usize::MAX;
    let (blocks, registers) = (graph.blocks.len(), graph.registers());
    let mut killed_in = vec![NOWHERE; registers];
    let (mut exposed, mut kills) = (Vec::new(), Vec::with_capacity(registers));
    for &index in &cfg.order {
        let block = &mut graph.blocks[index];
        let mut read = |reg: Reg, killed_in: &[usize]| {
            let reg = reg.0 as usize;
            if killed_in[reg] != index && graph.roles[reg] != Role::Invariant {
                exposed.push((reg, index));
            }
        };
        for node in &mut block.nodes {
            let words = node.words();
            words.reads.iter().for_each(|&reg| read(reg, &killed_in));
            for reg in words.writes.iter().filter(|_| node.guard.is_none()) {
                killed_in[reg.0 as usize] = index;
                kills.push((reg.0 as usize, index));
            }
        }
        block.end.condition().into_iter().for_each(|reg| read(reg, &killed_in));
    }
    exposed.sort_unstable();
    let kills = Groups::of_pairs(registers, &kills);
    let [mut killer_of, mut visited_by] = [(); 2].map(|()| vec![NOWHERE; blocks]);
    let mut live = Vec::new();
    for readers in exposed.chunk_by(|a, b| a.0 == b.0) {
        let reg = readers[0].0;
        kills[reg].iter().for_each(|&block| killer_of[block] = reg);
        readers.iter().for_each(|&(_, block)| killer_of[block] = NOWHERE);
        for &(_, reader) in readers {
            flood(&cfg.predecessors, reader, |block| {
                let is_new = killer_of[block] != reg && visited_by[block] != reg;
                if is_new {
                    visited_by[block] = reg;
                    live.push((block, Reg(reg as u32)));
                }
                is_new
            });
        }
    }
    Groups::of_pairs(blocks, &live)
}

/// The stretches in which a register is live, in rising order. Points count from the end of the
/// last block backwards: a node's writes, then its reads.
pub type LiveRanges = SmallVec<[Range<u32>; 2]>;

pub struct Lives {
    /// By register.
    pub lives: Vec<LiveRanges>,
    pub at_entry: Vec<Reg>,
}

/// Finds the lives with the blocks in this order, the entry first. On the way it drops pure nodes
/// whose results are dead, and notes on the others whether they are.
pub fn lives(graph: &mut Graph, cfg: &Cfg, order: &[usize]) -> Lives {
    let live_in = live_in(graph, cfg);
    let mut walk = Walk {
        lives: vec![LiveRanges::new(); graph.registers()],
        open: vec![None; graph.registers()],
        opened: Vec::new(),
        point: 0,
    };
    let mut at_entry = Vec::new();
    for &index in order.iter().rev() {
        let block = &mut graph.blocks[index];
        let is_tracked = |reg: &Reg| graph.roles[reg.0 as usize] != Role::Invariant;
        let live_out = block.end.successors().flat_map(|to| &live_in[to]).copied();
        live_out.chain(block.end.condition().filter(is_tracked)).for_each(|reg| walk.open(reg));
        walk.point += 1;
        for node in block.nodes.iter_mut().rev() {
            let words = node.words();
            node.result_is_read = words.writes.iter().any(|reg| walk.is_open(*reg));
            if is_pure(&node.op) && !node.result_is_read {
                continue;
            }
            let were_open: SmallVec<[bool; 8]> =
                words.writes.iter().map(|&reg| node.guard.is_some() && walk.is_open(reg)).collect();
            words.writes.iter().for_each(|&reg| walk.open(reg));
            // Only a computation may write over its inputs.
            let reads = words.reads.iter().copied().filter(is_tracked);
            if !matches!(node.op, Op::Compute { .. }) {
                reads.clone().for_each(|reg| walk.open(reg));
            }
            walk.point += 1;
            let ended = words.writes.iter().zip(were_open).filter(|&(_, goes_on)| !goes_on);
            ended.for_each(|(&reg, _)| walk.close(reg));
            reads.for_each(|reg| walk.open(reg));
            walk.point += 1;
        }
        block.nodes.retain(|node| node.result_is_read || !is_pure(&node.op));
        at_entry.clear();
        while let Some(reg) = walk.opened.pop() {
            at_entry.extend(walk.is_open(reg).then_some(reg));
            walk.close(reg);
        }
    }
    Lives { lives: walk.lives, at_entry }
}

struct Walk {
    lives: Vec<LiveRanges>,
    /// By register: where its stretch began.
    open: Vec<Option<u32>>,
    opened: Vec<Reg>,
    point: u32,
}

impl Walk {
    fn is_open(&self, reg: Reg) -> bool {
        self.open[reg.0 as usize].is_some()
    }

    fn open(&mut self, reg: Reg) {
        if !self.is_open(reg) {
            self.open[reg.0 as usize] = Some(self.point);
            self.opened.push(reg);
        }
    }

    fn close(&mut self, reg: Reg) {
        let Some(start) = self.open[reg.0 as usize].take() else { return };
        let life = &mut self.lives[reg.0 as usize];
        match life.last_mut() {
            Some(last) if last.end == start => last.end = self.point,
            _ => life.push(start..self.point),
        }
    }
}
