//! A timeline as a picture: a row for each thread, and time from left to right.
//!
//! A step starts after the middle of the one before it, so that order stays plain and rows can
//! share their width.

use std::ops::Range;

use askama::Template;
use warpsift_sim::Location;
use warpsift_sim::timeline::{Action, Edge, EdgeKind, Row, Step, Timeline};

use super::text::{Arrow, Caption, clipped, stacked, thread_name, width_of, wrapped};

const NAMES_WIDTH: i32 = 142;
const ROW_HEIGHT: i32 = 112;
const BOX_HEIGHT: i32 = 52;
const GAP: i32 = 16;
/// Of an arrow, beside its label.
const LABEL_MARGIN: i32 = 28;
/// Room for the sign that steps were folded away.
const FOLD_WIDTH: i32 = 26;
const WORDS_WIDTH: usize = 13;
/// An element and its value that are longer than this take a line each.
const LONG_VALUE: usize = 16;

#[derive(Template)]
#[template(path = "html/chart.html")]
pub struct Chart {
    pub width: i32,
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
    /// Of its first row, where its words stand.
    middle: i32,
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
}

fn middle_of(row: usize) -> i32 {
    row as i32 * ROW_HEIGHT + BOX_HEIGHT / 2 + 22
}

impl Chart {
    pub fn new(timeline: &Timeline) -> Self {
        let mut ends = vec![NAMES_WIDTH; timeline.rows.len()];
        let mut shapes: Vec<Shape> = Vec::new();
        for (index, step) in timeline.steps.iter().enumerate() {
            let end_of = |rows: Range<usize>| ends[rows].iter().fold(0, |x, &end| x.max(end));
            let rows = span(step.rows.iter()).unwrap_or(0..ends.len());
            let folded = if step.folded > 0 { FOLD_WIDTH } else { 0 };
            let after_last = shapes.last().map_or(0, |last| match step.access.or(last.access) {
                Some(_) => last.x + last.width,
                None => last.centre(),
            });
            // An arrow that crosses rows to get here must find them empty.
            let linked_steps = linked(timeline, index).flat_map(|edge| [edge.from, edge.to]);
            let linked_rows = linked_steps.flat_map(|step| &timeline.steps[step].rows);
            let crossed = span(linked_rows).map_or(0, end_of) - GAP;
            let x = (end_of(rows.clone()) + GAP + folded).max(after_last).max(crossed);
            let width = width(step);
            let labelled = linked(timeline, index).map(|edge| {
                let early = &shapes[edge.from.min(edge.to)];
                early.x + early.width + width_of(&label(edge)) + LABEL_MARGIN - width
            });
            let shape = shape(step, labelled.fold(x, i32::max), timeline.rows.len());
            ends[rows].fill(shape.x + width);
            shapes.push(shape);
        }
        let arrows = Vec::from_iter(timeline.edges.iter().map(|edge| arrow(&shapes, edge)));
        let lowest = middle_of(timeline.rows.len()) - ROW_HEIGHT + BOX_HEIGHT / 2 + 24;
        Chart {
            width: ends.into_iter().fold(0, i32::max) + 6,
            height: arrows.iter().map(|arrow| arrow.label.y + 8).fold(lowest, i32::max),
            lanes: timeline.rows.iter().enumerate().map(lane).collect(),
            arrows,
            shapes,
        }
    }

    /// Gives charts one width, so that they are shrunk alike.
    pub fn align<'a>(charts: impl Iterator<Item = &'a mut Chart>) {
        let charts = Vec::from_iter(charts);
        let width = charts.iter().map(|chart| chart.width).fold(0, i32::max);
        charts.into_iter().for_each(|chart| chart.width = width);
    }
}

fn span<'a>(rows: impl Iterator<Item = &'a usize> + Clone) -> Option<Range<usize>> {
    Some(*rows.clone().min()?..rows.max()? + 1)
}

/// The arrows between this step and earlier ones.
fn linked(timeline: &Timeline, step: usize) -> impl Iterator<Item = &Edge> + Clone {
    timeline.edges.iter().filter(move |edge| edge.from.max(edge.to) == step)
}

fn lane((index, row): (usize, &Row)) -> Lane {
    let name = wrapped(&thread_name(&row.name), 18, 3);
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
        let mut parts = vec![clipped(element, 20), format!("= {}", clipped(value, 18))];
        if parts.join(" ").chars().count() <= LONG_VALUE {
            parts = vec![parts.join(" ")];
        }
        lines.extend(parts.into_iter().map(|part| ("strong", part)));
    }
    lines.extend(
        step.intended.iter().map(|value| ("wrong", format!("✗ not {}", clipped(value, 18)))),
    );
    lines
}

fn width(step: &Step) -> i32 {
    lines(step).iter().map(|(_, line)| width_of(line)).fold(42, i32::max) + 16
}

fn shape(step: &Step, x: i32, rows: usize) -> Shape {
    let lines = lines(step);
    let width = width(step);
    let reach = if step.action == Action::Barrier { 30 } else { BOX_HEIGHT / 2 };
    let reach = reach.max(7 * lines.len() as i32 + 4);
    let all = Vec::from_iter(0..rows);
    let own = if step.rows.is_empty() { &all } else { &step.rows };
    let extent = |run: &[usize]| {
        let top = middle_of(run[0]) - reach;
        (top, middle_of(run[run.len() - 1]) + reach - top)
    };
    let boxes = own.chunk_by(|a, b| a + 1 == *b).map(extent).collect();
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
    let mut shape =
        Shape { class, x, width, boxes, middle: middle_of(own[0]), captions, access, folded };
    shape.captions = stacked(shape.centre(), shape.middle, lines);
    let times = if step.times > 1 { format!(" ×{}", step.times) } else { String::new() };
    let (x, y) = (x + 2, shape.bottom() + 12);
    let line = |at: &Location| format!("line {}{times}", at.line);
    shape.captions.extend(step.location.iter().map(|at| Caption {
        x,
        y,
        class: "line",
        text: line(at),
    }));
    shape
}

fn label(edge: &Edge) -> String {
    match edge.kind {
        EdgeKind::HappensBefore => edge.label.clone(),
        EdgeKind::ReadsFrom => "seen".to_owned(),
        EdgeKind::Starts => String::new(),
        EdgeKind::Missing => format!("✗ {}", edge.label),
    }
}

/// It runs along the gap next to the earlier step, and crosses rows at the later one.
fn arrow(shapes: &[Shape], edge: &Edge) -> Arrow {
    let (early, late) = (&shapes[edge.from.min(edge.to)], &shapes[edge.from.max(edge.to)]);
    // The line number stands under a box's left, so arrows use its right, each kind its own spot.
    let (class, shift, inset) = match edge.kind {
        EdgeKind::HappensBefore => ("before", -3, 14),
        EdgeKind::ReadsFrom => ("seen", -3, 14),
        EdgeKind::Starts => ("seen", -3, 30),
        EdgeKind::Missing => ("missing", 14, 14),
    };
    let (x0, x1) = (early.x + early.width - inset, late.x + late.width - inset);
    let (y0, gap, y1) = if late.bottom() < early.top() {
        (early.top(), early.middle - ROW_HEIGHT / 2 + shift, late.bottom())
    } else {
        let gap = (early.middle + ROW_HEIGHT / 2).max(early.bottom() + 16) + shift;
        (early.bottom(), gap, if late.top() > early.bottom() { late.top() } else { late.bottom() })
    };
    let mut points = [(x0, y0), (x0, gap), (x1, gap), (x1, y1)];
    if edge.from > edge.to {
        points.reverse();
    }
    let label = label(edge);
    let at = (x0 + (width_of(&label) + LABEL_MARGIN) / 2, gap);
    Arrow { step: edge.from.max(edge.to) + 1, ..Arrow::new(&points, class, &label, at) }
}
