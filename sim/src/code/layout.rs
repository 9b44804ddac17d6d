//! Puts blocks in a row, and turns their edges into steps.
//!
//! The row is a topological order in which each loop is contiguous, so a block comes after all
//! that it post-dominates, and the lanes with the lowest `Pc` catch up with the others there.

use smallvec::SmallVec;
use warpsift_ir::Guard;
use warpsift_ir::cfg::{Cfg, Loops};

use super::graph::{End, Graph, Node, Source};
use super::{Code, Loop, LoopId, Pc, Site, Step, plane};

/// Steps whose operands are still virtual registers and constants, and whose computations are
/// still `Step::Op`.
pub struct Listing {
    pub steps: Vec<Step>,
    pub sites: Vec<Site>,
    /// Each before the loops inside it.
    pub loops: Vec<Loop>,
}

/// Its places are the blocks, and after those one `Repeat` for each loop.
pub struct Layout {
    row: Vec<usize>,
    loops: Loops,
}

impl Layout {
    pub fn new(graph: &Graph, cfg: &Cfg) -> Self {
        let dominators = cfg.dominators();
        let loops = cfg.loops(&dominators);
        let forward_edges =
            |block| cfg.predecessors[block].iter().filter(|&&p| !cfg.retreats(p, block)).count();
        let mut waiting: Vec<usize> = (0..cfg.nodes()).map(forward_edges).collect();
        let outermost = loops.loops.len();
        let mut ready = vec![SmallVec::<[usize; 4]>::new(); outermost + 1];
        ready[outermost].push(0);
        let (mut row, mut exits) = (Vec::with_capacity(cfg.nodes() + outermost), Vec::new());
        let mut current = outermost;
        loop {
            let Some(block) = ready[current].pop() else {
                let Some(finished) = loops.loops.get(current) else { break };
                row.push(cfg.nodes() + current);
                current = finished.parent.unwrap_or(outermost);
                continue;
            };
            let end = graph.blocks[block].end;
            if matches!(end, End::Exit) { &mut exits } else { &mut row }.push(block);
            current = loops.headed_by(block).unwrap_or(current);
            // The side that the input has first goes first.
            let mut successors: SmallVec<[usize; 2]> = end.successors().collect();
            successors.sort_unstable();
            for &to in successors.iter().rev().filter(|&&to| !cfg.retreats(block, to)) {
                waiting[to] -= 1;
                if waiting[to] == 0 {
                    let memory_id = loops.around(to).find(|&id| loops.loops[id].header != to);
                    ready[memory_id.unwrap_or(outermost)].push(to);
                }
            }
        }
        // A bare exit goes last of all, so that lanes on their way out wait for the others.
        exits.sort_by_key(|&block| graph.blocks[block].nodes.is_empty());
        row.extend(exits);
        Layout { row, loops }
    }

    pub fn blocks(&self) -> Vec<usize> {
        self.row.iter().copied().filter(|&place| place < self.loops.innermost.len()).collect()
    }

    /// The place that an edge leads to: for a back edge, its loop's `Repeat`.
    fn target(&self, from: usize, to: usize) -> usize {
        let repeated = self.loops.headed_by(to).filter(|&id| self.loops.contains(id, from));
        repeated.map_or(to, |id| self.loops.innermost.len() + id)
    }

    /// Takes the graph's nodes.
    pub fn emit(&self, graph: &mut Graph) -> Listing {
        let blocks = graph.blocks.len();
        let most = graph.blocks.iter().map(|block| block.nodes.len() + 2).sum();
        let (steps, sites) = (Vec::with_capacity(most), Vec::with_capacity(most));
        let listing = Listing { steps, sites, loops: Vec::new() };
        let mut emitter = Emitter { listing, current: None };
        let mut starts = vec![0; blocks + self.loops.loops.len()];
        let mut repeat_sources = vec![Source::default(); self.loops.loops.len()];
        for (index, &place) in self.row.iter().enumerate() {
            starts[place] = emitter.pc();
            if place >= blocks {
                emitter.close_loop(graph, repeat_sources[place - blocks]);
                continue;
            }
            if self.loops.headed_by(place).is_some() {
                emitter.open_loop();
            }
            for node in std::mem::take(&mut graph.blocks[place].nodes) {
                emitter.node(graph, node);
            }
            let (mut end, source) = (graph.blocks[place].end, graph.blocks[place].end_source);
            end.retarget(|to| self.target(place, to));
            for repeat in end.successors().filter(|&to| to >= blocks) {
                repeat_sources[repeat - blocks] = source;
            }
            emitter.end(graph, end, source, self.row.get(index + 1).copied());
        }
        retarget(&mut emitter.listing.steps, |place| starts[place as usize]);
        emitter.listing
    }
}

struct Emitter {
    listing: Listing,
    current: Option<LoopId>,
}

impl Emitter {
    fn pc(&self) -> Pc {
        self.listing.steps.len() as Pc
    }

    fn push(&mut self, graph: &Graph, step: Step, source: Source) -> &mut Site {
        self.listing.steps.push(step);
        let origins = graph.origins(source);
        self.listing.sites.push_mut(Site {
            origins,
            innermost_loop: self.current,
            ..Site::default()
        })
    }

    fn node(&mut self, graph: &Graph, node: Node) {
        let site = self.push(graph, Step::Op(node.op, node.guard), node.source);
        (site.aliases, site.result_is_read) = (node.aliases, node.result_is_read);
    }

    fn open_loop(&mut self) {
        let steps = self.pc()..self.pc();
        let parent = self.current.replace(self.listing.loops.len() as LoopId);
        self.listing.loops.push(Loop { steps, parent, spin_state: None });
    }

    fn close_loop(&mut self, graph: &Graph, source: Source) {
        let id = self.current.expect("a loop is open");
        self.push(graph, Step::Repeat(id), source);
        self.listing.loops[id as usize].steps.end = self.pc();
        self.current = self.listing.loops[id as usize].parent;
    }

    /// Targets are still places. `next` is the place that follows.
    fn end(&mut self, graph: &Graph, end: End, at: Source, next: Option<usize>) {
        let rest = match end {
            End::Exit => {
                self.push(graph, Step::Exit, at);
                return;
            }
            End::Jump(to) => to,
            End::Branch { condition, then, otherwise } => {
                let negated = Some(then) == next;
                let (taken, rest) = if negated { (otherwise, then) } else { (then, otherwise) };
                let guard = Guard { predicate: plane(condition), negated };
                self.push(graph, Step::Branch(guard, taken as Pc), at);
                rest
            }
        };
        if Some(rest) != next {
            self.push(graph, Step::Jump(rest as Pc), at);
        }
    }
}

fn retarget(steps: &mut [Step], target: impl Fn(Pc) -> Pc) {
    for step in steps {
        if let Step::Jump(to) | Step::Branch(_, to) = step {
            *to = target(*to);
        }
    }
}

impl Code {
    /// Puts an `Enter` before each loop that may spin. Returns whether there is one.
    pub(super) fn add_enters(&mut self) -> bool {
        let spinning = (0..).zip(&self.loops).filter(|(_, each)| each.spin_state.is_some());
        let enters: Vec<(LoopId, Pc)> = spinning.map(|(id, each)| (id, each.steps.start)).collect();
        if enters.is_empty() {
            return false;
        }
        let moved = |pc: Pc| pc + enters.partition_point(|&(_, start)| start < pc) as Pc;
        retarget(&mut self.steps, moved);
        let old = std::mem::take(&mut self.steps).into_iter().zip(std::mem::take(&mut self.sites));
        let mut pending = enters.iter().peekable();
        for (pc, (step, site)) in (0..).zip(old) {
            while let Some(&(id, _)) = pending.next_if(|&&(_, start)| start == pc) {
                let (origins, innermost_loop) =
                    (site.origins.clone(), self.loops[id as usize].parent);
                self.steps.push(Step::Enter(id));
                self.sites.push(Site { origins, innermost_loop, ..Site::default() });
            }
            self.steps.push(step);
            self.sites.push(site);
        }
        for (id, each) in (0..).zip(&mut self.loops) {
            let before = enters.partition_point(|&(entered, _)| entered <= id) as Pc;
            each.steps = each.steps.start + before..moved(each.steps.end);
        }
        true
    }
}
