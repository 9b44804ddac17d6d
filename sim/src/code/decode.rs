//! The stages of decoding, in order.

use warpsift_arith::Level;
use warpsift_ir::{Arith, FunctionId, InputError, Module, Origin};

use super::flatten::{flatten, located};
use super::layout::{Layout, Listing};
use super::planes::{Planes, separate_outputs};
use super::structure::make_loops_natural;
use super::tidy::tidy;
use super::{Code, liveness};

impl Code {
    pub fn decode(module: &Module, kernel: FunctionId, level: Level) -> Result<Self, InputError> {
        let (mut graph, storage) = flatten(module, kernel)?;
        tidy(&mut graph);
        separate_outputs(&mut graph);
        make_loops_natural(&mut graph)
            .map_err(|(message, source)| located(module, message, source.origin))?;

        let cfg = graph.cfg();
        let layout = Layout::new(&graph, &cfg);
        let lives = liveness::lives(&mut graph, &cfg, &layout.blocks());
        let mut listing = layout.emit(&mut graph);
        listing.add_enters();

        let Listing { mut steps, sites, mut loops } = listing;
        let mut planes = Planes::new(&lives.lives, level);
        for node in &mut graph.hoisted {
            let origin = node.source.origin;
            planes.add_invariant(&mut node.op).map_err(|op| unknown(module, op, origin))?;
        }
        for (step, site) in steps.iter_mut().zip(&sites) {
            planes.assign(step).map_err(|op| unknown(module, op, site.origins[0]))?;
        }
        for reg in loops.iter_mut().flat_map(|each| each.spin_state.iter_mut().flatten()) {
            *reg = planes.of(*reg);
        }
        let mut undefined: Vec<_> = lives.at_entry.iter().map(|&reg| planes.of(reg)).collect();
        undefined.sort_unstable();
        Ok(Code {
            steps,
            sites,
            invariants: planes.invariants,
            planes: planes.count as usize,
            undefined,
            loops,
            shared: storage.shared,
            locals: storage.locals,
            local_bytes: storage.local_bytes,
            level,
        })
    }
}

fn unknown(module: &Module, op: Arith, origin: Origin) -> InputError {
    located(module, format!("the operation {op:?} is not modelled"), origin)
}
