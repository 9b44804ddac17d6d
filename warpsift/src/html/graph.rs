//! A hang's wait-for graph: a column of waiters, one of what they await, and one of who is absent.

use askama::Template;
use warpsift_sim::timeline::{WaitEdge, WaitGraph, WaitRole};

use super::text::{Arrow, Caption, stacked, thread_name, wrapped};

const BOX_WIDTH: i32 = 216;
const BOX_HEIGHT: i32 = 60;
const COLUMN: i32 = BOX_WIDTH + 120;
const ROW: i32 = BOX_HEIGHT + 62;
const MARGIN: i32 = 8;
const CHARACTERS: usize = 26;

#[derive(Template)]
#[template(path = "html/graph.html")]
pub struct Graph {
    width: i32,
    height: i32,
    nodes: Vec<Node>,
    arrows: Vec<Arrow>,
}

/// Placed by its top left corner.
struct Node {
    x: i32,
    y: i32,
    class: &'static str,
    captions: Vec<Caption>,
}

impl Graph {
    pub fn new(graph: &WaitGraph) -> Self {
        let (mut rows, mut nodes) = ([0; 3], Vec::new());
        for node in &graph.nodes {
            let (column, class) = match node.role {
                WaitRole::Waiter => (0, "fault"),
                WaitRole::Awaited => (1, "awaited"),
                WaitRole::Absent => (2, "absent"),
            };
            let (x, y) = (MARGIN + column as i32 * COLUMN, MARGIN + rows[column] * ROW);
            rows[column] += 1;
            let name = thread_name(&node.name);
            let name = wrapped(&name, CHARACTERS, 2).into_iter().map(|line| ("strong", line));
            let detail =
                wrapped(&node.detail, CHARACTERS + 2, 2).into_iter().map(|line| ("", line));
            let captions =
                stacked(x + BOX_WIDTH / 2, y + BOX_HEIGHT / 2, name.chain(detail).collect());
            nodes.push(Node { x, y, class, captions });
        }
        Graph {
            width: nodes.iter().map(|node| node.x).fold(0, i32::max) + BOX_WIDTH + MARGIN,
            height: nodes.iter().map(|node| node.y).fold(0, i32::max) + BOX_HEIGHT + 4 * MARGIN,
            arrows: graph.edges.iter().map(|edge| arrow(&nodes, edge)).collect(),
            nodes,
        }
    }
}

/// Arrows to the right are straight. Those back to a waiter run between the rows.
fn arrow(nodes: &[Node], edge: &WaitEdge) -> Arrow {
    let (from, to) = (&nodes[edge.from], &nodes[edge.to]);
    let class = if from.class == "fault" { "before" } else { "missing" };
    if from.x < to.x {
        let [a, b] =
            [(from.x + BOX_WIDTH, from.y), (to.x, to.y)].map(|(x, y)| (x, y + BOX_HEIGHT / 2));
        return Arrow::new(&[a, b], class, &edge.label, ((a.0 + b.0) / 2, (a.1 + b.1) / 2));
    }
    // Those that go up keep to the left and low, so that the two of a cycle stay apart.
    let (y0, gap, shift) = match from.y <= to.y {
        true => (from.y + BOX_HEIGHT, from.y + BOX_HEIGHT + 20, 40),
        false => (from.y, from.y - 20, -40),
    };
    let (x0, middle) = (from.x + BOX_WIDTH / 2 + shift, from.x - 52 + shift / 4);
    let (x1, is_above) = (to.x + BOX_WIDTH / 2 + shift, from.y < to.y);
    let (y1, last_gap) = match (is_above, (from.y - to.y).abs() <= ROW) {
        (true, is_near) => (to.y, if is_near { gap } else { to.y - 20 }),
        (false, is_near) => (to.y + BOX_HEIGHT, if is_near { gap } else { to.y + BOX_HEIGHT + 20 }),
    };
    let points = [(x0, y0), (x0, gap), (middle, gap), (middle, last_gap), (x1, last_gap), (x1, y1)];
    Arrow::new(&points, class, &edge.label, ((x0 + middle) / 2, gap))
}
