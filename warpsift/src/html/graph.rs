//! A hang's wait-for graph: a column of waiters, one of what they await, and one of who is absent.

use askama::Template;
use warpsift_sim::timeline::{WaitEdge, WaitGraph, WaitRole};

use super::text::{Arrow, Caption, stacked, wrapped};

const BOX_WIDTH: i32 = 216;
const BOX_HEIGHT: i32 = 60;
const COLUMN: i32 = BOX_WIDTH + 104;
const ROW: i32 = BOX_HEIGHT + 56;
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
            let name = node.name.replace(" (`", " `").replace("`),", "`,");
            let name = wrapped(&name, CHARACTERS, 2).into_iter().map(|line| ("strong", line));
            let detail =
                wrapped(&node.detail, CHARACTERS + 2, 2).into_iter().map(|line| ("", line));
            let captions =
                stacked(x + BOX_WIDTH / 2, y + BOX_HEIGHT / 2, name.chain(detail).collect());
            nodes.push(Node { x, y, class, captions });
        }
        Graph {
            width: nodes.iter().map(|node| node.x).fold(0, i32::max) + BOX_WIDTH + MARGIN,
            height: nodes.iter().map(|node| node.y).fold(0, i32::max) + BOX_HEIGHT + MARGIN,
            arrows: graph.edges.iter().map(|edge| arrow(&nodes, edge)).collect(),
            nodes,
        }
    }
}

/// Arrows to the right leave from a side. Those back to a waiter use the space between the rows.
fn arrow(nodes: &[Node], edge: &WaitEdge) -> Arrow {
    let (from, to) = (&nodes[edge.from], &nodes[edge.to]);
    let class = if from.class == "fault" { "before" } else { "missing" };
    let points = if from.x < to.x || from.y == to.y {
        let (side, y) = if from.x < to.x { (1, BOX_HEIGHT / 2) } else { (-1, BOX_HEIGHT - 8) };
        let edge_of = |node: &Node, side: i32| node.x + (1 + side) * BOX_WIDTH / 2;
        let (x0, x1, y0, y1) =
            (edge_of(from, side), edge_of(to, -side) - 2 * side, from.y + y, to.y + y);
        [(x0, y0), (x0 + 40 * side, y0), (x1 - 40 * side, y1), (x1, y1)]
    } else {
        let (y0, y1, side) = match from.y < to.y {
            true => (from.y + BOX_HEIGHT, to.y - 2, 1),
            false => (from.y, to.y + BOX_HEIGHT + 2, -1),
        };
        // Shifted apart, so that the two arrows of a cycle keep their own labels.
        let (x0, x1) = (from.x + BOX_WIDTH / 2 + 70 * side, to.x + BOX_WIDTH / 2 + 70 * side);
        [(x0, y0), (x0, y0 + 44 * side), (x1, y1 - 44 * side), (x1, y1)]
    };
    Arrow::new(points, class, &edge.label)
}
