//! Removes blocks that nothing reaches or that only jump, and joins blocks that run in a row.
//!
//! A branch on a register stays even if its sides are the same, since reaching a branch is a use
//! (R3, I4). An empty loop header stays too, or two loops would become one.

use warpsift_ir::Operand;

use super::graph::{End, Graph, always_fails};

pub fn tidy(graph: &mut Graph) {
    for block in &mut graph.blocks {
        if let Some(failure) = block.nodes.iter().position(|node| always_fails(&node.op)) {
            block.nodes.truncate(failure + 1);
            (block.end, block.end_source) = (End::Exit, block.nodes[failure].source);
        }
        if let End::Branch { condition: Operand::Constant(value), then, otherwise } = block.end {
            block.end = End::Jump(if value != 0 { then } else { otherwise });
        }
    }
    let cfg = graph.cfg();
    let mut destination: Vec<usize> = (0..graph.blocks.len()).collect();
    for &index in cfg.order[1..].iter().rev() {
        let block = &graph.blocks[index];
        let is_header = cfg.predecessors[index].iter().any(|&from| cfg.retreats(from, index));
        if let (End::Jump(to), true, false) = (block.end, block.nodes.is_empty(), is_header) {
            destination[index] = destination[to];
        }
    }
    let mut is_kept = vec![false; graph.blocks.len()];
    let mut edges_in = vec![0; graph.blocks.len()];
    for &index in cfg.order.iter().filter(|&&index| destination[index] == index) {
        is_kept[index] = true;
        graph.blocks[index].end.retarget(|to| destination[to]);
        graph.blocks[index].end.successors().for_each(|to| edges_in[to] += 1);
    }
    for &index in &cfg.order {
        while let (End::Jump(next), true) = (graph.blocks[index].end, is_kept[index])
            && edges_in[next] == 1
        {
            is_kept[next] = false;
            let next = std::mem::take(&mut graph.blocks[next]);
            let block = &mut graph.blocks[index];
            (block.end, block.end_source) = (next.end, next.end_source);
            if block.nodes.is_empty() {
                block.nodes = next.nodes;
            } else {
                block.nodes.extend(next.nodes);
            }
        }
    }
    keep_blocks(graph, &is_kept);
}

fn keep_blocks(graph: &mut Graph, is_kept: &[bool]) {
    let mut count = 0;
    let number = |&kept: &bool| {
        count += usize::from(kept);
        count - 1
    };
    let numbers: Vec<usize> = is_kept.iter().map(number).collect();
    let mut kept = is_kept.iter();
    graph.blocks.retain(|_| kept.next() == Some(&true));
    graph.blocks.iter_mut().for_each(|block| block.end.retarget(|to| numbers[to]));
}
