//! A finding as runs that can be stepped through, folded down to the threads and steps that matter.

use serde::Serialize;

use crate::{Finding, Location};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Replay {
    pub finding: Finding,
    /// The run that the program intends, where there is one to compare with, then the bad one.
    pub timelines: Vec<Timeline>,
    /// For a hang.
    pub waits: Option<WaitGraph>,
    /// In the whole launch, of which the rows show a few.
    pub threads: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Timeline {
    pub title: String,
    pub is_intended: bool,
    pub rows: Vec<Row>,
    pub cells: Vec<Cell>,
    /// In the order in which they ran.
    pub steps: Vec<Step>,
    pub edges: Vec<Edge>,
    /// One sentence on how the run came out.
    pub outcome: String,
}

/// A thread, an asynchronous operation, or all the other threads.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Row {
    /// Such as "CTA 1, thread 32".
    pub name: String,
    /// Such as "warp 1, lane 0".
    pub detail: String,
}

/// An element of memory, or the register in which a row holds what it read.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cell {
    pub name: String,
    /// The row whose register it is.
    pub row: Option<usize>,
    /// Before the first step; `None` when the run had not touched it.
    pub initial: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Read,
    Write,
    /// One phase of a barrier, which all the step's rows leave together.
    Barrier,
    /// A fence, an arrival, a wait, a commit or the start of a copy.
    Synchronise,
    Exit,
    /// What the finding is about, when that is no pair of accesses; or a failure that follows.
    Fault,
    /// The launches have ended, and an output is read. It has no row.
    Result,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Step {
    pub rows: Vec<usize>,
    pub action: Action,
    /// Such as "writes" or "release fence".
    pub words: String,
    /// The whole of it, as a sentence.
    pub sentence: String,
    pub location: Option<Location>,
    /// Which of the finding's accesses it is, from 1.
    pub access: Option<usize>,
    pub element: Option<String>,
    /// What it read or left.
    pub value: Option<String>,
    /// What the intended run has here, if that differs.
    pub intended: Option<String>,
    /// How many times in a row it ran.
    pub times: usize,
    /// Steps of these rows that were folded away just before it.
    pub folded: usize,
    /// What each cell holds after it.
    pub cells: Vec<Option<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum EdgeKind {
    HappensBefore,
    /// A strong read takes its value from this write, which by itself orders nothing else.
    ReadsFrom,
    /// A thread starts an asynchronous operation.
    Starts,
    /// The order that the program needs and does not have.
    Missing,
}

/// Between steps, by index.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub kind: EdgeKind,
    pub label: String,
}

/// Who waits for what, and who could have provided it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct WaitGraph {
    pub nodes: Vec<WaitNode>,
    pub edges: Vec<WaitEdge>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum WaitRole {
    Waiter,
    Awaited,
    /// Threads that have gone, or cannot start.
    Absent,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WaitNode {
    pub role: WaitRole,
    pub name: String,
    pub detail: String,
}

/// Between nodes, by index.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WaitEdge {
    pub from: usize,
    pub to: usize,
    pub label: String,
}
