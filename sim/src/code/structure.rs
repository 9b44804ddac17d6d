//! Gives every cycle one header, and loops that nest headers of their own.

use warpsift_ir::cfg::{Cfg, Dominators, Loops, flood};

use super::graph::{End, Graph, Source, assign};

/// Each repair takes time in proportion to the kernel.
const MAX_REPAIRS: usize = 2_000;
const MAX_LOOP_DEPTH: usize = 200;

/// On failure, says what is too much and where.
pub fn make_loops_natural(graph: &mut Graph) -> Result<(), (String, Source)> {
    let mut repairs = 0;
    loop {
        let cfg = graph.cfg();
        let edges = cfg
            .order
            .iter()
            .flat_map(|&from| cfg.successors[from].iter().map(move |&to| (from, to)));
        let mut retreating = edges.filter(|&(from, to)| cfg.retreats(from, to)).peekable();
        let Some(&(first, _)) = retreating.peek() else { return Ok(()) };
        let dominators = cfg.dominators();
        if let Some((from, to)) = retreating.find(|&(from, to)| !dominators.dominates(to, from)) {
            add_dispatcher(graph, &cfg, &dominators, from, to);
        } else {
            let loops = cfg.loops(&dominators);
            let is_deep = |&block: &usize| loops.around(block).nth(MAX_LOOP_DEPTH).is_some();
            if let Some(block) = loops.loops.iter().map(|natural| natural.header).find(is_deep) {
                let message =
                    format!("loops nest deeper than warpsift's limit of {MAX_LOOP_DEPTH}");
                return Err((message, graph.blocks[block].end_source));
            }
            if !separate_nested(graph, &cfg, &dominators, &loops) {
                return Ok(());
            }
        }
        repairs += 1;
        if repairs > MAX_REPAIRS {
            let message =
                format!("more loops have several entries than warpsift's limit of {MAX_REPAIRS}");
            return Err((message, graph.blocks[first].end_source));
        }
    }
}

/// Leads every edge into an entry of the cycle through `from` and `to` to one new header, which
/// goes on to the entry that a register names.
fn add_dispatcher(graph: &mut Graph, cfg: &Cfg, dominators: &Dominators, from: usize, to: usize) {
    let above = dominators.common(from, to).expect("both are reachable");
    let [mut follows, mut is_inside] = [(); 2].map(|()| vec![false; cfg.nodes()]);
    flood(&cfg.successors, to, |block| {
        let is_below = block != above && dominators.dominates(above, block);
        is_below && !std::mem::replace(&mut follows[block], true)
    });
    flood(&cfg.predecessors, to, |block| {
        follows[block] && !std::mem::replace(&mut is_inside[block], true)
    });
    let is_entry = |&block: &usize| {
        is_inside[block] && cfg.predecessors[block].iter().any(|&before| !is_inside[before])
    };
    let entries: Vec<usize> = cfg.order.iter().copied().filter(is_entry).collect();
    let (choice, source) = (graph.new_reg(), graph.blocks[from].end_source);
    let header = graph.new_block(End::Exit, source);
    for (number, &entry) in (0..).zip(&entries) {
        // Edges from inside and from outside part here, or the new block would be an entry too.
        for inside in [false, true] {
            let chooser = graph.new_block(End::Jump(header), source);
            graph.push(chooser, assign(choice, number), source);
            for &before in cfg.predecessors[entry].iter().filter(|&&b| is_inside[b] == inside) {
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
    let mut changed = false;
    for (id, header) in loops.loops.iter().map(|natural| natural.header).enumerate() {
        let predecessors = cfg.predecessors[header].iter().copied();
        let latches = predecessors.clone().filter(|&from| dominators.dominates(header, from));
        if latches.clone().count() < 2 {
            continue;
        }
        let after = post_dominators.get_or_insert_with(|| cfg.post_dominators());
        let within = |&block: &usize| block < cfg.nodes() && loops.contains(id, block);
        let splits = |&block: &usize| {
            let mut follows = latches.clone().map(|latch| dominators.dominates(block, latch));
            follows.clone().any(|follows| follows) && !follows.all(|follows| follows)
        };
        let Some(join) = after.chain(header).take_while(within).find(splits) else { continue };
        let outer = graph.new_block(End::Jump(header), graph.blocks[join].end_source);
        for from in predecessors {
            if dominators.dominates(join, from) || !dominators.dominates(header, from) {
                graph.blocks[from].end.retarget(|to| if to == header { outer } else { to });
            }
        }
        changed = true;
    }
    changed
}
