//! Makes a graph cheaper to run, with the same results and the same findings.
//!
//! Only computations go, move or merge, and loads of what no other lane can write. No result loses
//! an input whose mark it would have taken (R3).

mod addresses;
mod coalesce;
mod facts;
mod locals;
mod numbering;
mod rewrite;
mod sweep;

use warpsift_ir::Kernel;

use super::Placed;
use super::graph::Graph;
use super::planes::separate_outputs;
use super::tidy::tidy;

/// A branch that is decided lets more be known behind it. This bounds how often that is followed.
const MAX_ROUNDS: usize = 4;

pub fn optimise(graph: &mut Graph, kernel: Option<&Kernel>, locals: &[Placed]) {
    let mut launch = numbering::Launch::new(kernel);
    tidy(graph);
    for _ in 0..MAX_ROUNDS {
        if !numbering::number_values(graph, &mut launch, locals) {
            break;
        }
        tidy(graph);
    }
    sweep::sweep(graph);
    separate_outputs(graph);
    coalesce::coalesce(graph);
    if graph.blocks[1..].iter().any(|block| block.nodes.is_empty()) {
        tidy(graph);
    }
}
