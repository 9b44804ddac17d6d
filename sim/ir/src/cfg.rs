//! Control-flow graphs: order, dominators, post-dominators and natural loops.
//!
//! Nodes are numbers; for a function they are the indices of its blocks. What the entry cannot
//! reach is in no order, is no predecessor, and has no dominator.

use std::ops::Index;

use crate::Function;

const NONE: usize = usize::MAX;

/// One list for each of the keys `0..count`, in two allocations.
#[derive(Clone, Debug)]
pub struct Groups<T> {
    starts: Vec<usize>,
    items: Vec<T>,
}

impl<T> Default for Groups<T> {
    fn default() -> Self {
        Groups::with_capacity(0, 0)
    }
}

impl<T> Groups<T> {
    pub fn with_capacity(keys: usize, items: usize) -> Self {
        let mut starts = Vec::with_capacity(keys + 1);
        starts.push(0);
        Groups { starts, items: Vec::with_capacity(items) }
    }

    /// Adds the list of the next key.
    pub fn push(&mut self, items: impl IntoIterator<Item = T>) {
        self.items.extend(items);
        self.starts.push(self.items.len());
    }

    pub fn keys(&self) -> usize {
        self.starts.len() - 1
    }
}

impl<T: Copy> Groups<T> {
    /// Items with one key keep their order.
    pub fn of_pairs(keys: usize, pairs: &[(usize, T)]) -> Self {
        let mut starts = vec![0; keys + 1];
        pairs.iter().for_each(|&(key, _)| starts[key] += 1);
        (0..keys).for_each(|key| starts[key + 1] += starts[key]);
        let mut items: Vec<T> = pairs.iter().map(|&(_, item)| item).collect();
        for &(key, item) in pairs.iter().rev() {
            starts[key] -= 1;
            items[starts[key]] = item;
        }
        Groups { starts, items }
    }
}

impl<T> Index<usize> for Groups<T> {
    type Output = [T];

    fn index(&self, key: usize) -> &[T] {
        &self.items[self.starts[key]..self.starts[key + 1]]
    }
}

#[derive(Clone, Debug)]
pub struct Cfg {
    pub successors: Groups<usize>,
    /// In reverse postorder, once for each edge.
    pub predecessors: Groups<usize>,
    /// The nodes that the entry reaches, in reverse postorder.
    pub order: Vec<usize>,
    position: Vec<usize>,
}

impl Cfg {
    pub fn of(function: &Function) -> Self {
        let successors = |block: usize| function.blocks[block].terminator.successors();
        Cfg::new(function.blocks.len(), 0, |block| successors(block).map(|to| to.0 as usize))
    }

    pub fn new<I: IntoIterator<Item = usize>>(
        nodes: usize,
        entry: usize,
        mut successors_of: impl FnMut(usize) -> I,
    ) -> Self {
        let mut successors = Groups::with_capacity(nodes, 2 * nodes);
        (0..nodes).for_each(|node| successors.push(successors_of(node)));
        let mut position = vec![NONE; nodes];
        let mut order = Vec::with_capacity(nodes);
        let mut path = vec![(entry, 0)];
        position[entry] = 0;
        while let Some((node, next)) = path.last_mut() {
            let Some(&to) = successors[*node].get(*next) else {
                order.push(*node);
                path.pop();
                continue;
            };
            *next += 1;
            if std::mem::replace(&mut position[to], 0) == NONE {
                path.push((to, 0));
            }
        }
        order.reverse();
        let mut edges = Vec::with_capacity(successors.items.len());
        for (index, &node) in order.iter().enumerate() {
            position[node] = index;
            edges.extend(successors[node].iter().map(|&to| (to, node)));
        }
        Cfg { successors, predecessors: Groups::of_pairs(nodes, &edges), order, position }
    }

    pub fn nodes(&self) -> usize {
        self.position.len()
    }

    pub fn is_reachable(&self, node: usize) -> bool {
        self.position[node] != NONE
    }

    /// Whether an edge goes against the order. Every cycle has such an edge.
    pub fn retreats(&self, from: usize, to: usize) -> bool {
        self.position[to] <= self.position[from]
    }

    /// Cooper, Harvey and Kennedy's iteration.
    pub fn dominators(&self) -> Dominators {
        let mut parent = vec![NONE; self.nodes()];
        parent[self.order[0]] = self.order[0];
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &node in &self.order[1..] {
                let known = self.predecessors[node].iter().rev().filter(|&&p| parent[p] != NONE);
                let common = known.copied().reduce(|mut a, mut b| {
                    while a != b {
                        let later = if self.retreats(a, b) { &mut a } else { &mut b };
                        *later = parent[*later];
                    }
                    a
                });
                let common = common.expect("the order has a predecessor of each node before it");
                changed |= std::mem::replace(&mut parent[node], common) != common;
            }
        }
        Dominators::new(parent, &self.order)
    }

    /// The root is an extra node, numbered `self.nodes()`, that follows every exit. Where no exit
    /// can be reached, the node with the highest number counts as one.
    pub fn post_dominators(&self) -> Dominators {
        let root = self.nodes();
        let mut reaches_exit = vec![false; root];
        let mut exits = Vec::new();
        let true_exits = self.order.iter().copied().filter(|&n| self.successors[n].is_empty());
        for node in true_exits.chain((0..root).rev().filter(|&node| self.is_reachable(node))) {
            if !reaches_exit[node] {
                exits.push(node);
                flood(&self.predecessors, node, |n| !std::mem::replace(&mut reaches_exit[n], true));
            }
        }
        let reversed = |node| if node == root { &exits[..] } else { &self.predecessors[node] };
        Cfg::new(root + 1, root, |node| reversed(node).iter().copied()).dominators()
    }

    /// For each reachable node, one node that stands for its strongly connected component.
    pub fn components(&self) -> Vec<Option<usize>> {
        let mut components = vec![None; self.nodes()];
        for &leader in &self.order {
            flood(&self.predecessors, leader, |node| {
                let is_new = components[node].is_none();
                components[node].get_or_insert(leader);
                is_new
            });
        }
        components
    }

    /// All back edges to one header make one loop. A cycle with several entries makes none.
    pub fn loops(&self, dominators: &Dominators) -> Loops {
        let mut found = Loops { loops: Vec::new(), innermost: vec![None; self.nodes()] };
        let mut pending = Vec::new();
        for &header in self.order.iter().rev() {
            let predecessors = self.predecessors[header].iter().copied();
            pending.extend(predecessors.filter(|&latch| dominators.dominates(header, latch)));
            if pending.is_empty() {
                continue;
            }
            let id = found.loops.len();
            found.loops.push(NaturalLoop { header, parent: None });
            found.innermost[header] = Some(id);
            while let Some(node) = pending.pop() {
                match found.around(node).last() {
                    Some(outermost) if outermost == id => {}
                    Some(inner) => {
                        found.loops[inner].parent = Some(id);
                        pending.extend(&self.predecessors[found.loops[inner].header]);
                    }
                    None => {
                        found.innermost[node] = Some(id);
                        pending.extend(&self.predecessors[node]);
                    }
                }
            }
        }
        found
    }
}

/// Follows edges from `start`, going on from each node for which `enter` holds.
pub fn flood(edges: &Groups<usize>, start: usize, mut enter: impl FnMut(usize) -> bool) {
    let mut pending: smallvec::SmallVec<[usize; 16]> = smallvec::smallvec![start];
    while let Some(node) = pending.pop() {
        if enter(node) {
            pending.extend_from_slice(&edges[node]);
        }
    }
}

/// A tree of dominators, or of post-dominators.
#[derive(Clone, Debug)]
pub struct Dominators {
    parent: Vec<usize>,
    /// A node's number in preorder, and the size of its subtree.
    subtree: Vec<(usize, usize)>,
}

impl Dominators {
    fn new(mut parent: Vec<usize>, order: &[usize]) -> Self {
        parent[order[0]] = NONE;
        let mut subtree = vec![(NONE, 0); parent.len()];
        order.iter().for_each(|&node| subtree[node] = (0, 1));
        for &node in order[1..].iter().rev() {
            subtree[node].0 = subtree[parent[node]].1;
            subtree[parent[node]].1 += subtree[node].1;
        }
        order[1..].iter().for_each(|&node| subtree[node].0 += subtree[parent[node]].0);
        Dominators { parent, subtree }
    }

    pub fn immediate(&self, node: usize) -> Option<usize> {
        Some(self.parent[node]).filter(|&parent| parent != NONE)
    }

    /// A reachable node dominates itself.
    pub fn dominates(&self, a: usize, b: usize) -> bool {
        let (first, size) = self.subtree[a];
        self.subtree[b].0.wrapping_sub(first) < size
    }

    /// The node, and then its dominators, nearest first.
    pub fn chain(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&node| self.immediate(node))
    }

    /// The nearest node that dominates both.
    pub fn common(&self, a: usize, b: usize) -> Option<usize> {
        self.chain(a).find(|&node| self.dominates(node, b))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NaturalLoop {
    pub header: usize,
    pub parent: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Loops {
    /// A loop comes before its parent.
    pub loops: Vec<NaturalLoop>,
    /// By node.
    pub innermost: Vec<Option<usize>>,
}

impl Loops {
    /// The loops that hold a node, innermost first.
    pub fn around(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.innermost[node], |&id| self.loops[id].parent)
    }

    pub fn contains(&self, id: usize, node: usize) -> bool {
        self.around(node).any(|around| around == id)
    }

    pub fn headed_by(&self, node: usize) -> Option<usize> {
        self.innermost[node].filter(|&id| self.loops[id].header == node)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn graph(edges: &[&[usize]]) -> Cfg {
        Cfg::new(edges.len(), 0, |node| edges[node].iter().copied())
    }

    #[test]
    fn the_sides_of_a_diamond_dominate_nothing() {
        let cfg = graph(&[&[1, 2], &[3], &[3], &[], &[3]]);
        let (before, after) = (cfg.dominators(), cfg.post_dominators());
        assert_eq!(before.immediate(3), Some(0));
        assert_eq!(after.immediate(0), Some(3));
        assert_eq!(after.common(1, 2), Some(3));
        assert!(!before.dominates(1, 3) && !before.dominates(0, 4) && !before.dominates(4, 0));
        assert_eq!(cfg.predecessors[3].len(), 2);
    }

    #[test]
    fn an_endless_loop_has_post_dominators() {
        let after = graph(&[&[1], &[2, 3], &[3], &[1]]).post_dominators();
        assert_eq!(after.chain(0).collect::<Vec<_>>(), [0, 1, 3, 4]);
    }

    #[test]
    fn loops_nest_and_a_cycle_with_two_entries_is_none() {
        let nested = graph(&[&[1], &[2], &[2, 3], &[1, 4], &[]]);
        let loops = nested.loops(&nested.dominators());
        assert_eq!(loops.innermost, [None, Some(1), Some(0), Some(1), None]);
        assert_eq!(loops.loops[0], NaturalLoop { header: 2, parent: Some(1) });

        let tangled = graph(&[&[1, 2], &[2], &[1, 3], &[]]);
        assert!(tangled.loops(&tangled.dominators()).loops.is_empty());
        assert_eq!(tangled.components(), [Some(0), Some(1), Some(1), Some(3)]);
    }
}
