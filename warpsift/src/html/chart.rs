//! A timeline as a picture: a row for each thread, and time from left to right.
//!
//! A step starts after the middle of the one before it, so that order stays plain and rows can
//! share their width.

use askama::Template;
use warpsift_sim::timeline::{Action, Edge, EdgeKind, Row, Step, Timeline};

use super::text::{Arrow, Caption, clipped, stacked, width_of, wrapped};

const NAMES_WIDTH: i32 = 142;
const ROW_HEIGHT: i32 = 100;
const BOX_HEIGHT: i32 = 52;
const GAP: i32 = 16;
/// Room for the sign that steps were folded away.
const FOLD_WIDTH: i32 = 26;
const WORDS_WIDTH: usize = 16;

#[derive(Template)]
#[template(path = "html/chart.html")]
pub struct Chart {
    width: i32,
    height: i32,
    lanes: Vec<Lane>,
    shapes: Vec<Shape>,
    arrows: Vec<Arrow>,
}

struct Lane {
    y: i32,
    captions: Vec<Caption>,
}

/// A step.
struct Shape {
    class: String,
    x: i32,
    width: i32,
    /// The top and the height of each of its boxes: a barrier skips the rows that take no part.
    boxes: Vec<(i32, i32)>,
    captions: Vec<Caption>,
    access: Option<usize>,
    folded: usize,
}

impl Shape {
    fn centre(&self) -> i32 {
        self.x + self.width / 2
    }

    fn top(&self) -> i32 {
        self.boxes[0].0
    }

    fn bottom(&self) -> i32 {
        self.boxes.last().map_or(0, |(top, height)| top + height)
    }

    fn middle(&self) -> i32 {
        self.top() + self.boxes[0].1 / 2
    }
}

fn middle_of(row: usize) -> i32 {
    row as i32 * ROW_HEIGHT + BOX_HEIGHT / 2 + 20
}

impl Chart {
    pub fn new(timeline: &Timeline) -> Self {
        let mut ends = vec![NAMES_WIDTH; timeline.rows.len()];
        let mut shapes: Vec<Shape> = Vec::new();
        for step in &timeline.steps {
            let rows = match (step.rows.first(), step.rows.last()) {
                (Some(&first), Some(&last)) => first..last + 1,
                _ => 0..ends.len(),
            };
            let after_last = shapes.last().map_or(0, |last| match step.access.or(last.access) {
                Some(_) => last.x + last.width,
                None => last.centre(),
            });
            let free = ends[rows.clone()].iter().fold(after_last - GAP, |x, &end| x.max(end));
            let x = free + GAP + if step.folded > 0 { FOLD_WIDTH } else { 0 };
            let shape = shape(step, x, timeline.rows.len());
            ends[rows].fill(x + shape.width);
            shapes.push(shape);
        }
        Chart {
            width: ends.iter().max().unwrap_or(&0) + GAP + 8,
            height: middle_of(timeline.rows.len()) - ROW_HEIGHT + BOX_HEIGHT / 2 + 24,
            lanes: timeline.rows.iter().enumerate().map(lane).collect(),
            arrows: timeline.edges.iter().map(|edge| arrow(&shapes, edge)).collect(),
            shapes,
        }
    }
}

fn lane((index, row): (usize, &Row)) -> Lane {
    let name = wrapped(&row.name.replace(" (`", " `").replace("`),", "`,"), 18, 3);
    let detail = wrapped(&row.detail, 19, 2).into_iter().map(|line| ("faint", line));
    let lines = name.into_iter().map(|line| ("strong", line)).chain(detail).collect();
    Lane { y: middle_of(index), captions: stacked(2, middle_of(index), lines) }
}

fn lines(step: &Step) -> Vec<(&'static str, String)> {
    let is_narrow = step.action == Action::Barrier;
    let words = wrapped(&step.words, if is_narrow { 9 } else { WORDS_WIDTH }, 3);
    let class = |line: &String| if line.starts_with('(') { "faint" } else { "" };
    let mut lines = Vec::from_iter(words.into_iter().map(|line| (class(&line), line)));
    if let Some((element, value)) = step.element.as_ref().zip(step.value.as_ref()) {
        lines.push(("strong", format!("{} = {}", clipped(element, 20), clipped(value, 18))));
    }
    lines.extend(
        step.intended.iter().map(|value| ("wrong", format!("✗ not {}", clipped(value, 18)))),
    );
    lines
}

fn shape(step: &Step, x: i32, rows: usize) -> Shape {
    let lines = lines(step);
    let width = lines.iter().map(|(_, line)| width_of(line)).fold(42, i32::max) + 16;
    let reach = if step.action == Action::Barrier { 34 } else { BOX_HEIGHT / 2 };
    let reach = reach.max(7 * lines.len() as i32 + 4);
    let all = Vec::from_iter(0..rows);
    let own = if step.rows.is_empty() { &all } else { &step.rows };
    let span = |run: &[usize]| {
        let top = middle_of(run[0]) - reach;
        (top, middle_of(run[run.len() - 1]) + reach - top)
    };
    let boxes = own.chunk_by(|a, b| a + 1 == *b).map(span).collect();
    let kind = match step.action {
        Action::Read => "read",
        Action::Write => "write",
        Action::Barrier if step.words.ends_with("(no fence)") => "band hollow",
        Action::Barrier => "band",
        Action::Synchronise | Action::Exit => "sync",
        Action::Fault => "fault",
        Action::Result => "result",
    };
    let class = format!("{kind}{}", if step.intended.is_some() { " fault" } else { "" });
    let (access, folded, captions) = (step.access, step.folded, Vec::new());
    let mut shape = Shape { class, x, width, boxes, captions, access, folded };
    shape.captions = stacked(shape.centre(), shape.middle(), lines);
    let times = if step.times > 1 { format!(" ×{}", step.times) } else { String::new() };
    let (x, y) = (x + 2, shape.bottom() + 12);
    let line = |at: &warpsift_sim::Location| format!("line {}{times}", at.line);
    shape.captions.extend(step.location.iter().map(|at| Caption {
        x,
        y,
        class: "line",
        text: line(at),
    }));
    shape
}

fn arrow(shapes: &[Shape], edge: &Edge) -> Arrow {
    let (from, to) = (&shapes[edge.from], &shapes[edge.to]);
    let (class, label) = match edge.kind {
        EdgeKind::HappensBefore => ("before", edge.label.clone()),
        EdgeKind::ReadsFrom => ("seen", "seen, no order".to_owned()),
        EdgeKind::Starts => ("seen", String::new()),
        EdgeKind::Missing => ("missing", format!("✗ {}", edge.label)),
    };
    // The line number stands under a box's left half, so arrows use the right.
    let port = |shape: &Shape| shape.x + shape.width * 3 / 4;
    let (x0, x1) = (port(from), port(to));
    let points = if from.bottom() < to.top() {
        let (y0, y1) = (from.bottom(), to.top() - 2);
        [(x0, y0), (x0, y0 + 34), (to.centre(), y1 - 34), (to.centre(), y1)]
    } else if to.bottom() < from.top() {
        let (y0, y1) = (from.top(), to.bottom() + 2);
        [(from.centre(), y0), (from.centre(), y0 - 34), (x1, y1 + 34), (x1, y1)]
    } else {
        let (y0, y1) = (from.bottom(), to.bottom() + 2);
        [(x0, y0), (x0, y0 + 22), (x1, y1 + 22), (x1, y1)]
    };
    Arrow { step: edge.from.max(edge.to) + 1, ..Arrow::new(points, class, &label) }
}
