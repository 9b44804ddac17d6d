//! Makes one register of the two ends of a move when their lives do not overlap.

use warpsift_ir::cfg::leader;
use warpsift_ir::{Operand, Reg, Use};

use crate::code::graph::{Graph, Role, UNDEFINED, register};
use crate::code::liveness::{LiveRanges, lives};

pub fn coalesce(graph: &mut Graph) {
    let is_free = |reg: &Reg| graph.role(*reg) == Role::Ordinary && *reg != UNDEFINED;
    let nodes = graph.blocks.iter().flat_map(|block| &block.nodes);
    let moves = nodes.filter(|node| node.guard.is_none()).filter_map(|node| node.as_move());
    let pairs = moves.filter_map(|(to, from)| Some([to, register(from)?]));
    let pairs: Vec<_> = pairs.filter(|pair| pair.iter().all(is_free)).collect();
    if pairs.is_empty() {
        return;
    }
    let cfg = graph.cfg();
    let mut lives = lives(graph, &cfg, &cfg.order).lives;
    let mut leaders: Vec<usize> = (0..graph.registers()).collect();
    for pair in pairs {
        let mut pair = pair.map(|reg| leader(&mut leaders, reg.0 as usize));
        pair.sort_by_key(|&reg| lives[reg].len());
        let [short, long] = pair;
        if short != long && !overlap(&lives[short], &lives[long]) {
            let life = std::mem::take(&mut lives[short]);
            merge(&mut lives[long], life);
            leaders[short] = long;
        }
    }
    graph.visit_words(|word| {
        if let Use::Read(Operand::Reg(reg)) | Use::Write(reg) = word {
            *reg = Reg(leader(&mut leaders, reg.0 as usize) as u32);
        }
    });
    for block in &mut graph.blocks {
        block.nodes.retain(|node| node.as_move().is_none_or(|(to, from)| from != to.into()));
    }
}

fn overlap(short: &LiveRanges, long: &LiveRanges) -> bool {
    short.iter().any(|stretch| {
        let next = long.partition_point(|other| other.end <= stretch.start);
        long.get(next).is_some_and(|other| other.start < stretch.end)
    })
}

fn merge(life: &mut LiveRanges, other: LiveRanges) {
    life.extend(other);
    life.sort_by_key(|stretch| stretch.start);
    life.dedup_by(|next, last| {
        let touches = last.end == next.start;
        last.end = if touches { next.end } else { last.end };
        touches
    });
}
