//! Axiomatic models in herd's `.cat` language.
//!
//! A model is compiled once into a graph of operations on relations. An `Evaluator` then works
//! that graph out for an execution that may still be incomplete. Nothing here knows what a
//! program is, and the text itself is parsed by the readers.

mod compile;
mod evaluate;
mod graph;
pub mod library;
mod matrix;
mod primitive;
pub mod syntax;
mod trace;

pub(crate) use evaluate::{Evaluator, Facts, Side};
pub(crate) use graph::NodeId;
pub(crate) use matrix::Matrix;
pub(crate) use primitive::Primitive;
pub use trace::Edge;

/// The relations that a search chooses are numbered: these two, then those of `with` statements.
pub(crate) const READS_FROM: usize = 0;
pub(crate) const COHERENCE: usize = 1;

#[derive(Debug, Default)]
pub struct Model {
    pub name: String,
    pub(crate) graph: graph::Graph,
    pub(crate) axioms: Vec<Check>,
    /// Checks that mark an execution and do not forbid it.
    pub(crate) flags: Vec<Check>,
    /// Two writes to one location may be left unordered.
    pub(crate) partial_coherence: bool,
    /// For each `with` statement, its name and the pairs that it must order one way or the other.
    pub(crate) orders: Vec<(String, NodeId)>,
    /// Relations that an explanation names instead of spelling them out.
    pub(crate) shown: Vec<(NodeId, String)>,
}

/// Every kind of check comes down to whether a relation is empty.
#[derive(Debug)]
pub(crate) struct Check {
    pub name: String,
    pub offenders: NodeId,
    pub wants_empty: bool,
}

impl Model {
    pub(crate) fn race_flags(&self) -> impl Iterator<Item = &Check> {
        self.flags.iter().filter(|flag| flag.name.to_lowercase().contains("race"))
    }

    pub(crate) fn defines_races(&self) -> bool {
        self.race_flags().next().is_some()
    }
}
