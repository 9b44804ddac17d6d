//! Drops the pure nodes whose results reach no other kind of node and no branch.

use warpsift_ir::cfg::{Groups, flood};

use crate::code::graph::{Graph, Node, is_pure};

pub fn sweep(graph: &mut Graph) {
    // An edge leads from each register to those it needs, and from `root` to those that are used.
    let root = graph.registers();
    let mut edges = Vec::with_capacity(2 * root);
    let mut add = |node: &mut Node, is_removable: bool| {
        let words = node.words();
        for read in words.reads.iter().map(|reg| reg.0 as usize) {
            if is_removable {
                edges.extend(words.writes.iter().map(|reg| (reg.0 as usize, read)));
            } else {
                edges.push((root, read));
            }
        }
    };
    graph.hoisted.iter_mut().for_each(|node| add(node, true));
    for node in graph.blocks.iter_mut().flat_map(|block| &mut block.nodes) {
        let is_removable = is_pure(&node.op);
        add(node, is_removable);
    }
    let conditions = graph.blocks.iter().filter_map(|block| block.end.condition());
    edges.extend(conditions.map(|reg| (root, reg.0 as usize)));

    let mut is_needed = vec![false; root + 1];
    flood(&Groups::of_pairs(root + 1, &edges), root, |reg| {
        !std::mem::replace(&mut is_needed[reg], true)
    });
    let is_read = |node: &mut Node| node.words().writes.iter().any(|reg| is_needed[reg.0 as usize]);
    graph.hoisted.retain_mut(is_read);
    for block in &mut graph.blocks {
        block.nodes.retain_mut(|node| !is_pure(&node.op) || is_read(node));
    }
}
