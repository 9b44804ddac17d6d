//! Makes each call start with its registers and variables uninitialised (R3).
//!
//! One copy of a function may run many times, in a loop or by recursion, and would otherwise find
//! what its last run left. Variables are spared in a cycle that may wait on memory, since a loop that
//! changes a byte on every trip never parks.

use std::ops::Range;

use warpsift_ir::{Access, Address, Op, Operand, Reg, Space};

use super::graph::{Graph, UNDEFINED, assign};
use super::liveness::live_in_from;

/// The most bytes that one store covers.
const STORE_BYTES: usize = 32;

/// The empty block in which a copy of a function starts, once its inputs are set.
pub struct Prologue {
    pub block: usize,
    pub registers: Range<u32>,
    pub inputs: Vec<Reg>,
    /// Where its variables lie, unless it is recursive.
    pub locals: Vec<Range<usize>>,
}

/// Recursive calls must not be linked yet.
pub fn forget_earlier_calls(graph: &mut Graph, prologues: &[Prologue], routines: &[usize]) {
    if prologues.is_empty() {
        return;
    }
    let live = live_in_from(graph, routines);
    let cfg = graph.cfg();
    let components = cfg.components();
    let mut may_wait = vec![false; cfg.nodes()];
    for (block, component) in graph.blocks.iter().zip(&components) {
        if let Some(component) = *component {
            may_wait[component] |= block.nodes.iter().any(|node| node.op.effects().polls.is_some());
        }
    }
    for Prologue { block, registers, inputs, locals } in prologues {
        let source = graph.blocks[*block].end_source;
        let is_unset = |reg: &&Reg| registers.contains(&reg.0) && !inputs.contains(reg);
        for &reg in live[*block].iter().filter(is_unset) {
            graph.push(*block, assign(reg, UNDEFINED), source);
        }
        // What the entry does not reach yet is part of a recursive function.
        let is_stale = components[*block].is_none_or(|own| {
            !may_wait[own] && cfg.successors[*block].iter().any(|&to| components[to] == Some(own))
        });
        for bytes in locals.iter().filter(|_| is_stale) {
            forget_bytes(0.into(), bytes.clone()).for_each(|op| graph.push(*block, op, source));
        }
    }
}

/// Stores that leave these offsets from a local address uninitialised.
pub fn forget_bytes(base: Operand, mut bytes: Range<usize>) -> impl Iterator<Item = Op> {
    std::iter::from_fn(move || {
        let aligned = if bytes.start.is_multiple_of(4) { STORE_BYTES } else { 1 };
        let size = 1 << bytes.len().min(aligned).checked_ilog2()?;
        let address = Address::new(Space::Local, &[base], bytes.start as i32);
        bytes.start += size;
        let element = Access::plain(address, size.min(4) as u8);
        let access = Access { elements: size.div_ceil(4) as u8, ..element };
        Some(Op::Store { access, inputs: smallvec::smallvec![UNDEFINED.into(); access.words()] })
    })
}
