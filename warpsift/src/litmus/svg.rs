//! An execution as a graph: a column for each thread, and a row for each step.

use askama::Template;
use warpsift_models::cat::Edge;
use warpsift_models::litmus::{Execution, Question, Test};

use super::text::{caption, fate_words};
use super::{step_name, written};
use crate::render::printable;

const BOX_WIDTH: i32 = 220;
const BOX_HEIGHT: i32 = 44;
const COLUMN: i32 = BOX_WIDTH + 110;
const ROW: i32 = BOX_HEIGHT + 46;
const MARGIN: i32 = 70;
const FIRST_ROW: i32 = 104;
const BEND: i32 = 50;
/// What fits in a box, and the width of one such character of the caption.
const MAX_CHARACTERS: usize = 31;
const CHARACTER_WIDTH: i32 = 8;

#[derive(Template)]
#[template(path = "execution.svg")]
struct Picture {
    width: i32,
    height: i32,
    caption: String,
    columns: Vec<Heading>,
    boxes: Vec<Node>,
    arrows: Vec<Arrow>,
}

struct Heading {
    x: i32,
    name: String,
}

/// Placed by its centre.
struct Node {
    x: i32,
    y: i32,
    action: String,
    instruction: String,
}

struct Arrow {
    path: String,
    x: i32,
    y: i32,
    name: String,
    is_at_fault: bool,
}

/// A whole `<svg>` element, which can also stand inside an HTML page. The cycle that an axiom
/// forbids, or the pair that races, is drawn in red.
pub fn svg(test: &Test, question: Question, execution: &Execution) -> String {
    let (boxes, mut columns) = (nodes(test, execution), Vec::new());
    for (column, (thread, &fate)) in (0..).zip(test.threads.iter().zip(&execution.fates)) {
        let name = format!("{} {}", thread.name, fate_words(fate).unwrap_or(""));
        columns.push(Heading { x: centre(column), name: printable(name.trim_end()).into_owned() });
    }
    let edge = |from, to, relation: &str| Edge { from, to, relation: relation.to_owned() };
    let mut faults: Vec<_> = execution.violation.iter().flat_map(|it| it.path.clone()).collect();
    faults.extend(execution.race.map(|(a, b)| edge(a, b, "race")));
    let follows =
        |&to: &usize| execution.steps[to].thread.is_some() && boxes[to].x == boxes[to - 1].x;
    let program_order = (1..boxes.len()).filter(follows).map(|to| edge(to - 1, to, "po"));
    let is_new = |edge: &Edge| !faults.iter().any(|it| (it.from, it.to) == (edge.from, edge.to));
    let is_telling =
        |edge: &Edge| edge.relation == "rf" || execution.steps[edge.from].thread.is_some();
    let others =
        program_order.chain(execution.edges.iter().cloned()).filter(is_new).filter(is_telling);
    let mut arrows: Vec<_> = others.map(|edge| arrow(&boxes, &edge, false)).collect();
    arrows.extend(faults.iter().map(|edge| arrow(&boxes, edge, true)));
    let caption =
        printable(&format!("{}: {}", test.name, caption(test, question, execution))).into_owned();
    let right = boxes.iter().map(|it| it.x).chain(columns.iter().map(|it| it.x)).max().unwrap_or(0);
    let caption_width = CHARACTER_WIDTH * caption.chars().count().min(200) as i32;
    let width = (right + BOX_WIDTH / 2 + MARGIN).max(caption_width + 32);
    let height = boxes.iter().map(|it| it.y).fold(FIRST_ROW, i32::max) + MARGIN;
    let picture = Picture { width, height, caption, columns, boxes, arrows };
    picture.render().expect("a template of strings and numbers cannot fail")
}

fn centre(column: i32) -> i32 {
    MARGIN + BOX_WIDTH / 2 + column * COLUMN
}

/// Initial writes have the last column.
fn nodes(test: &Test, execution: &Execution) -> Vec<Node> {
    let short = |text: &str| {
        let text = printable(text);
        let cut =
            text.char_indices().nth(MAX_CHARACTERS).map(|(at, _)| format!("{}…", &text[..at]));
        cut.unwrap_or(text.into_owned())
    };
    let mut rows = vec![0; test.threads.len() + 1];
    let steps = execution.steps.iter().enumerate();
    steps
        .map(|(index, step)| {
            let column = step.thread.unwrap_or(test.threads.len());
            rows[column] += 1;
            let instruction = step.thread.map(|_| written(test, step.span.clone()));
            Node {
                x: centre(column as i32),
                y: FIRST_ROW + BOX_HEIGHT / 2 + (rows[column] - 1) * ROW,
                action: short(&format!("{}: {}", step_name(index), step.action)),
                instruction: short(instruction.as_deref().unwrap_or("initial value")),
            }
        })
        .collect()
}

/// Straight down to the next box, round the side within a column, or across to another. An edge
/// that passes a column runs in the gap between two rows, so that it crosses no box.
fn arrow(boxes: &[Node], edge: &Edge, is_at_fault: bool) -> Arrow {
    let (from, to) = (&boxes[edge.from], &boxes[edge.to]);
    let (side, down) = ((to.x - from.x).signum(), (to.y - from.y).signum());
    // Edges to the right run high and those to the left low, so that a pair stays apart.
    let (x0, x1) = (from.x + side * BOX_WIDTH / 2, to.x - side * BOX_WIDTH / 2);
    let (y0, y1, bend) = (from.y - side * 8, to.y - side * 8, side * BEND);
    let (path, x, y) = if side == 0 && y1 - y0 == ROW && edge.relation == "po" {
        (format!("M{x0},{} V{}", y0 + BOX_HEIGHT / 2, y1 - BOX_HEIGHT / 2), x0, (y0 + y1) / 2 - 4)
    } else if side == 0 {
        let (x, out) = (x0 - down * BOX_WIDTH / 2, x0 - down * (BOX_WIDTH / 2 + BEND));
        (format!("M{x},{y0} C{out},{y0} {out},{y1} {x},{y1}"), (x + 3 * out) / 4, (y0 + y1) / 2)
    } else if (to.x - from.x).abs() == COLUMN {
        // The name stands two thirds of the way along, so that edges that cross keep theirs apart.
        let path = format!("M{x0},{y0} C{},{y0} {},{y1} {x1},{y1}", x0 + bend, x1 - bend);
        (path, (x0 + 2 * x1) / 3, (y0 + 3 * y1) / 4)
    } else {
        let gap = from.y + if down == 0 { -side } else { down } * ROW / 2 - side * 9;
        let (near, far) = (x0 + bend, x1 - bend);
        let onto = format!("M{x0},{y0} C{near},{y0} {near},{gap} {},{gap}", near + bend);
        let off = format!("H{} C{far},{gap} {far},{y1} {x1},{y1}", far - bend);
        (format!("{onto} {off}"), near + 2 * bend, gap)
    };
    Arrow { path, x, y: y + 4, name: edge.relation.clone(), is_at_fault }
}
