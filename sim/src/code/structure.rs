//! Gives every cycle one header, and loops that nest headers of their own.

use warpsift_ir::cfg::{Cfg, Dominators, Loops, flood};

use super::graph::{End, Graph, Source, assign};

const MAX_DISPATCHERS: usize = 2_000;
const MAX_LOOP_DEPTH: usize = 200;

/// What is too much, and where.
type Refusal = (String, Source);

/// Comes before any analysis, since those take time in proportion to the depth.
pub fn refuse_deep_loops(graph: &Graph) -> Result<(), Refusal> {
    if graph.blocks.len() <= MAX_LOOP_DEPTH {
        return Ok(());
    }
    let cfg = graph.cfg();
    check_depth(graph, &cfg.loops(&cfg.dominators()))
}

fn check_depth(graph: &Graph, loops: &Loops) -> Result<(), Refusal> {
    let is_deep = |&block: &usize| loops.around(block).nth(MAX_LOOP_DEPTH).is_some();
    let deep = loops.loops.iter().map(|natural| natural.header).find(is_deep);
    deep.map_or(Ok(()), |block| {
        let message = format!("loops nest deeper than warpsift's limit of {MAX_LOOP_DEPTH}");
        Err((message, graph.blocks[block].end_source))
    })
}

pub fn make_loops_natural(graph: &mut Graph) -> Result<(), Refusal> {
    let mut dispatchers = 0;
    loop {
        let cfg = graph.cfg();
        let edges = cfg
            .order
            .iter()
            .flat_map(|&from| cfg.successors[from].iter().map(move |&to| (from, to)));
        let mut retreating = edges.filter(|&(from, to)| cfg.retreats(from, to)).peekable();
        if retreating.peek().is_none() {
            return Ok(());
        }
        let dominators = cfg.dominators();
        let loops = cfg.loops(&dominators);
        check_depth(graph, &loops)?;
        let (mut cycles, before) = (Cycles::new(&cfg, &dominators), dispatchers);
        for (from, to) in retreating.filter(|&(from, to)| !dominators.dominates(to, from)) {
            let Some(entries) = cycles.take(from, to) else { continue };
            let source = graph.blocks[from].end_source;
            dispatchers += 1;
            if dispatchers > MAX_DISPATCHERS {
                let limit = format!("warpsift's limit of {MAX_DISPATCHERS}");
                return Err((format!("more loops have several entries than {limit}"), source));
            }
            add_dispatcher(graph, &cfg, &entries, |block| cycles.is_in_last(block), source);
        }
        if dispatchers == before && !separate_nested(graph, &cfg, &dominators, &loops) {
            return Ok(());
        }
    }
}

/// Finds cycles with several entries. Those that share no block can be repaired in one round.
struct Cycles<'a> {
    cfg: &'a Cfg,
    dominators: &'a Dominators,
    /// How many have been looked for.
    count: usize,
    /// By block: the number of the last cycle that it leads to, and of the last that holds it.
    leads_to: Vec<usize>,
    holder: Vec<usize>,
}

impl<'a> Cycles<'a> {
    fn new(cfg: &'a Cfg, dominators: &'a Dominators) -> Self {
        let [leads_to, holder] = [(); 2].map(|()| vec![0; cfg.nodes()]);
        Cycles { cfg, dominators, count: 0, leads_to, holder }
    }

    /// The entries of the cycle through an edge, unless it overlaps an earlier one.
    fn take(&mut self, from: usize, to: usize) -> Option<Vec<usize>> {
        if self.holder[to] != 0 {
            return None;
        }
        self.count += 1;
        let (cfg, number) = (self.cfg, self.count);
        let above = self.dominators.common(from, to).expect("both are reachable");
        flood(&cfg.predecessors, to, |block| {
            let is_below = block != above && self.dominators.dominates(above, block);
            is_below && std::mem::replace(&mut self.leads_to[block], number) != number
        });
        let (mut blocks, mut overlaps) = (Vec::new(), false);
        flood(&cfg.successors, to, |block| {
            let is_new = self.leads_to[block] == number && self.holder[block] != number;
            if is_new {
                overlaps |= std::mem::replace(&mut self.holder[block], number) != 0;
                blocks.push(block);
            }
            is_new
        });
        blocks.retain(|&block| cfg.predecessors[block].iter().any(|&it| !self.is_in_last(it)));
        blocks.sort_by_key(|&block| cfg.position(block));
        (!overlaps).then_some(blocks)
    }

    fn is_in_last(&self, block: usize) -> bool {
        self.holder[block] == self.count
    }
}

/// Leads every edge into an entry of a cycle to one new header, which goes on to the entry that a
/// register names.
fn add_dispatcher(
    graph: &mut Graph,
    cfg: &Cfg,
    entries: &[usize],
    is_inside: impl Fn(usize) -> bool,
    source: Source,
) {
    let (choice, header) = (graph.new_reg(), graph.new_block(End::Exit, source));
    for (number, &entry) in (0..).zip(entries) {
        // Edges from inside and from outside part here, or the new block would be an entry too.
        for inside in [false, true] {
            let chooser = graph.new_block(End::Jump(header), source);
            graph.push(chooser, assign(choice, number), source);
            for &before in cfg.predecessors[entry].iter().filter(|&&b| is_inside(b) == inside) {
                graph.blocks[before].end.retarget(|to| if to == entry { chooser } else { to });
            }
        }
    }
    let (&last, others) = entries.split_last().expect("the cycle is reachable");
    graph.switch(header, choice.into(), (0..).zip(others.iter().copied()), last, source);
}

/// Where some back edges leave before a block that every lane must reach and others after it, the
/// former make an inner loop, and lanes rejoin at that block. Returns whether any loop was split.
fn separate_nested(graph: &mut Graph, cfg: &Cfg, dominators: &Dominators, loops: &Loops) -> bool {
    let mut post_dominators = None;
    let blocks_before = graph.blocks.len();
    for (id, header) in loops.loops.iter().map(|natural| natural.header).enumerate() {
        let predecessors = cfg.predecessors[header].iter().copied();
        let is_latch = |&from: &usize| dominators.dominates(header, from);
        if predecessors.clone().filter(is_latch).count() < 2 {
            continue;
        }
        let after = post_dominators.get_or_insert_with(|| cfg.post_dominators());
        let within = |&block: &usize| block < cfg.nodes() && loops.contains(id, block);
        // Each of these dominates the next, so a latch follows just the first few.
        let joins = Vec::from_iter(after.chain(header).take_while(within));
        let level = |latch| joins.partition_point(|&join| dominators.dominates(join, latch));
        let (mut latches, entries): (Vec<_>, Vec<_>) = predecessors.partition(is_latch);
        latches.sort_by_key(|&latch| level(latch));
        let (mut outer, mut inner_level) = (header, level(latches[0]));
        for from in latches.into_iter().chain(entries) {
            if level(from) > inner_level {
                let source = graph.blocks[joins[inner_level]].end_source;
                (outer, inner_level) = (graph.new_block(End::Jump(outer), source), level(from));
            }
            graph.blocks[from].end.retarget(|to| if to == header { outer } else { to });
        }
    }
    graph.blocks.len() > blocks_before
}
