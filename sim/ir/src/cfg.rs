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
    /// The same nodes in preorder, each with the one that the search came from.
    preorder: Vec<(usize, usize)>,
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
        let mut preorder = Vec::with_capacity(nodes);
        preorder.push((entry, entry));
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
                preorder.push((to, *node));
                path.push((to, 0));
            }
        }
        order.reverse();
        let mut edges = Vec::with_capacity(successors.items.len());
        for (index, &node) in order.iter().enumerate() {
            position[node] = index;
            edges.extend(successors[node].iter().map(|&to| (to, node)));
        }
        let predecessors = Groups::of_pairs(nodes, &edges);
        Cfg { successors, predecessors, order, position, preorder }
    }

    pub fn nodes(&self) -> usize {
        self.position.len()
    }

    pub(crate) fn is_reachable(&self, node: usize) -> bool {
        self.position[node] != NONE
    }

    /// A node's place in the order.
    pub fn position(&self, node: usize) -> usize {
        self.position[node]
    }

    /// Whether an edge goes against the order. Every cycle has such an edge.
    pub fn retreats(&self, from: usize, to: usize) -> bool {
        self.position[to] <= self.position[from]
    }

    /// Lengauer and Tarjan's algorithm. The usual iteration is quadratic where many edges meet.
    pub fn dominators(&self) -> Dominators {
        let mut forest = Forest { nodes: vec![Vertex::default(); self.nodes()], path: Vec::new() };
        for (number, &(node, _)) in self.preorder.iter().enumerate() {
            forest.nodes[node] = Vertex { semi: number, best: node, ..Vertex::default() };
        }
        let mut parent = vec![NONE; self.nodes()];
        for &(node, from) in self.preorder[1..].iter().rev() {
            for &before in &self.predecessors[node] {
                let best = forest.best_above(before);
                forest.nodes[node].semi = forest.nodes[node].semi.min(forest.nodes[best].semi);
            }
            let semi = self.preorder[forest.nodes[node].semi].0;
            forest.nodes[node].next_waiting = forest.nodes[semi].waiting.replace(node);
            forest.nodes[node].above = Some(from);
            let mut waiting = forest.nodes[from].waiting.take();
            while let Some(below) = waiting {
                let best = forest.best_above(below);
                let is_lower = forest.nodes[best].semi < forest.nodes[below].semi;
                parent[below] = if is_lower { best } else { from };
                waiting = forest.nodes[below].next_waiting;
            }
        }
        for &(node, _) in &self.preorder[1..] {
            if parent[node] != self.preorder[forest.nodes[node].semi].0 {
                parent[node] = parent[parent[node]];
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
        // By loop: itself if it has no parent yet, or else some loop around it.
        let mut shortcuts = Vec::new();
        for &header in self.order.iter().rev() {
            let predecessors = self.predecessors[header].iter().copied();
            pending.extend(predecessors.filter(|&latch| dominators.dominates(header, latch)));
            if pending.is_empty() {
                continue;
            }
            let id = found.loops.len();
            found.loops.push(NaturalLoop { header, parent: None });
            shortcuts.push(id);
            found.innermost[header] = Some(id);
            while let Some(node) = pending.pop() {
                match found.innermost[node].map(|inner| leader(&mut shortcuts, inner)) {
                    Some(outermost) if outermost == id => {}
                    Some(inner) => {
                        (found.loops[inner].parent, shortcuts[inner]) = (Some(id), id);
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

/// The nodes whose semidominators are known, linked as the search found them.
struct Forest {
    nodes: Vec<Vertex>,
    path: Vec<(usize, usize)>,
}

#[derive(Clone, Copy, Default)]
struct Vertex {
    /// The number in preorder of its semidominator.
    semi: usize,
    above: Option<usize>,
    /// The node with the least `semi` from here up to `above`, which is left out.
    best: usize,
    /// A list of the nodes that have this semidominator, and no dominator yet.
    waiting: Option<usize>,
    next_waiting: Option<usize>,
}

impl Forest {
    /// The node with the least `semi` from this one up to its root, to which it shortens the way.
    fn best_above(&mut self, node: usize) -> usize {
        let mut at = node;
        while let Some(above) = self.nodes[at].above.filter(|&it| self.nodes[it].above.is_some()) {
            self.path.push((at, above));
            at = above;
        }
        while let Some((below, above)) = self.path.pop() {
            let Vertex { best, above, .. } = self.nodes[above];
            if self.nodes[best].semi < self.nodes[self.nodes[below].best].semi {
                self.nodes[below].best = best;
            }
            self.nodes[below].above = above;
        }
        self.nodes[node].best
    }
}

/// The member that stands for a set, where each other member names one that is nearer to it.
pub fn leader(leaders: &mut [usize], mut member: usize) -> usize {
    while leaders[member] != member {
        leaders[member] = leaders[leaders[member]];
        member = leaders[member];
    }
    member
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
    fn a_node_dominates_what_cannot_be_reached_without_it() {
        const NODES: usize = 9;
        let mut state = 1u64;
        let mut draw = || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) as usize % NODES
        };
        for _ in 0..5_000 {
            let cfg = Cfg::new(NODES, 0, |_| [draw(), draw()]);
            let dominators = cfg.dominators();
            for &gone in &cfg.order {
                let mut seen = [false; NODES];
                flood(&cfg.successors, 0, |n| n != gone && !std::mem::replace(&mut seen[n], true));
                for &node in &cfg.order {
                    assert_eq!(dominators.dominates(gone, node), !seen[node], "{cfg:?}");
                }
            }
        }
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
