//! A hang's wait-for graph: one column of boxes, with the arrows beside it.
//!
//! Each end of an arrow has a height to itself, and arrows that pass one another have different
//! tracks. So they may cross, but never run together.

use askama::Template;
use indexmap::IndexSet;
use warpsift_sim::timeline::{WaitGraph, WaitRole};

use super::text::{Arrow, Caption, stacked, thread_name, wrapped};

const BOX_WIDTH: i32 = 216;
const LEAST_HEIGHT: i32 = 62;
/// Between two ends of arrows on one box.
const END_GAP: i32 = 20;
const BOX_GAP: i32 = 12;
const LABEL_WIDTH: i32 = 88;
const TRACK_GAP: i32 = 11;
const MARGIN: i32 = 4;
const CHARACTERS: usize = 26;

#[derive(Template)]
#[template(path = "html/graph.html")]
pub struct Graph {
    width: i32,
    height: i32,
    nodes: Vec<Node>,
    arrows: Vec<Arrow>,
}

struct Node {
    top: i32,
    height: i32,
    class: &'static str,
    captions: Vec<Caption>,
}

impl Graph {
    pub fn new(graph: &WaitGraph) -> Self {
        let mut order = IndexSet::new();
        (0..graph.nodes.len()).for_each(|node| visit(graph, node, &mut order));
        let (mut nodes, mut top) = (Vec::new(), MARGIN);
        // For each arrow, the heights of its tail and its head.
        let mut heights = vec![[0; 2]; graph.edges.len()];
        for (position, &index) in order.iter().enumerate() {
            let mut ends = Vec::new();
            for (edge, link) in graph.edges.iter().enumerate() {
                ends.extend((link.from == index).then_some((edge, 0, link.to)));
                ends.extend((link.to == index).then_some((edge, 1, link.from)));
            }
            // Those that go up come first, and a long arrow goes round the shorter ones.
            ends.sort_by_key(|(.., other)| {
                let other = order.get_index_of(other);
                (other > Some(position), std::cmp::Reverse(other))
            });
            let height = LEAST_HEIGHT.max(END_GAP * ends.len() as i32);
            let first = top + (height - END_GAP * (ends.len() as i32 - 1)) / 2;
            for (&(edge, end, _), slot) in ends.iter().zip(0..) {
                heights[edge][end] = first + slot * END_GAP;
            }
            nodes.push(node(graph, index, top, height));
            top += height + BOX_GAP;
        }
        let (tracks, right) = (tracks(&heights), MARGIN + BOX_WIDTH);
        let x_of = |track: usize| right + LABEL_WIDTH + track as i32 * TRACK_GAP;
        let arrows =
            graph.edges.iter().zip(heights).zip(&tracks).map(|((edge, [y0, y1]), &track)| {
                let is_waiting = graph.nodes[edge.from].role == WaitRole::Waiter;
                let points = [(right, y0), (x_of(track), y0), (x_of(track), y1), (right, y1)];
                let class = if is_waiting { "before" } else { "missing" };
                Arrow::new(&points, class, &edge.label, (right + LABEL_WIDTH / 2, y0))
            });
        let width = x_of(tracks.iter().copied().max().unwrap_or(0)) + MARGIN;
        Graph { width, height: top, nodes, arrows: arrows.collect() }
    }
}

/// Depth first, so that most arrows lead to the next box.
fn visit(graph: &WaitGraph, node: usize, order: &mut IndexSet<usize>) {
    if order.insert(node) {
        let onward = graph.edges.iter().filter(|edge| edge.from == node);
        onward.for_each(|edge| visit(graph, edge.to, order));
    }
}

fn node(graph: &WaitGraph, index: usize, top: i32, height: i32) -> Node {
    let node = &graph.nodes[index];
    let class = match node.role {
        WaitRole::Waiter => "fault",
        WaitRole::Awaited => "awaited",
        WaitRole::Absent => "absent",
    };
    let name = wrapped(&thread_name(&node.name), CHARACTERS, 2).into_iter();
    let detail = wrapped(&node.detail, CHARACTERS + 2, 2).into_iter().map(|line| ("", line));
    let lines = name.map(|line| ("strong", line)).chain(detail).collect();
    Node { top, height, class, captions: stacked(MARGIN + BOX_WIDTH / 2, top + height / 2, lines) }
}

/// Gives each arrow, shortest first, the innermost track that is free between its ends.
fn tracks(heights: &[[i32; 2]]) -> Vec<usize> {
    let span = |edge: usize| (heights[edge].into_iter().min(), heights[edge].into_iter().max());
    let meet = |one, other| span(one).0 <= span(other).1 && span(other).0 <= span(one).1;
    let mut edges = Vec::from_iter(0..heights.len());
    edges.sort_by_key(|&edge| heights[edge][0].abs_diff(heights[edge][1]));
    let mut tracks = vec![0; heights.len()];
    for (placed, &edge) in edges.iter().enumerate() {
        while edges[..placed].iter().any(|&it| tracks[it] == tracks[edge] && meet(it, edge)) {
            tracks[edge] += 1;
        }
    }
    tracks
}
