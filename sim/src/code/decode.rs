//! The stages of decoding, in order.

use warpsift_arith::Level;
use warpsift_ir::{Arith, FunctionId, InputError, Module, Origin, Sources};

use super::flatten::{flatten, located};
use super::flow::Flow;
use super::graph::Node;
use super::layout::{Layout, Listing};
use super::optimise::optimise;
use super::planes::Planes;
use super::structure::make_loops_natural;
use super::{Code, Summary, liveness};

impl Code {
    /// `stack_bytes` is the target's.
    pub fn decode(
        module: &Module,
        kernel: FunctionId,
        level: Level,
        stack_bytes: Option<u32>,
    ) -> Result<Self, InputError> {
        let (mut graph, storage) = flatten(module, kernel, stack_bytes)?;
        optimise(&mut graph, module.program.function(kernel).kernel.as_ref(), &storage.locals);
        make_loops_natural(&mut graph)
            .map_err(|(message, source)| located(module, message, source.origin))?;

        let cfg = graph.cfg();
        let layout = Layout::new(&graph, &cfg);
        let lives = liveness::lives(&mut graph, &cfg, &layout.blocks());
        let Listing { mut steps, sites, loops } = layout.emit(&mut graph);
        let mut code = Code {
            flow: Flow::new(&mut steps),
            steps,
            sites,
            invariants: Vec::new(),
            planes: 0,
            undefined: lives.at_entry,
            loops,
            shared: storage.shared,
            locals: storage.locals,
            constants: storage.constants,
            local_bytes: storage.local_bytes,
            level,
            summary: Summary::default(),
        };
        code.analyse(&module.program.sources);
        code.assign_planes(Planes::new(&lives.lives, level), graph.hoisted).map_err(
            |(op, origin)| located(module, format!("the operation {op:?} is not modelled"), origin),
        )?;
        code.summary = Summary::new(&code);
        Ok(code)
    }

    fn analyse(&mut self, sources: &Sources) {
        for (pc, (step, site)) in self.steps.iter().zip(&mut self.sites).enumerate() {
            site.is_assertion = self.flow.is_assertion(pc, step);
        }
        self.find_spins(sources);
        if self.add_enters() {
            self.flow = Flow::new(&mut self.steps);
        }
        self.classify_strong_accesses();
    }

    /// Fails with an operation that does not exist.
    fn assign_planes(
        &mut self,
        mut planes: Planes,
        hoisted: Vec<Node>,
    ) -> Result<(), (Arith, Origin)> {
        for mut node in hoisted {
            planes.add_invariant(&mut node.op).map_err(|op| (op, node.source.origin))?;
        }
        for (step, site) in self.steps.iter_mut().zip(&self.sites) {
            planes.assign(step).map_err(|op| (op, site.origins[0]))?;
        }
        let states = self.loops.iter_mut().flat_map(|each| each.spin_state.iter_mut().flatten());
        states.chain(&mut self.undefined).for_each(|reg| *reg = planes.of(*reg));
        (self.invariants, self.planes) = (planes.invariants, planes.count as usize);
        Ok(())
    }
}
