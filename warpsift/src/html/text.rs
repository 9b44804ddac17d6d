//! Text on its way into a page.

use askama::Template;

use crate::render::printable;

/// A message whose `quoted` parts are code.
#[derive(Template)]
#[template(
    ext = "html",
    source = "{% for part in text.split('`') %}\
        {% if loop.index0 % 2 == 1 %}<code>{{ part }}</code>{% else %}{{ part }}{% endif %}\
        {% endfor %}"
)]
pub struct Prose {
    text: String,
}

impl Prose {
    pub fn new(text: &str) -> Self {
        Prose { text: printable(text).into_owned() }
    }
}

/// At most `width` characters, the last of which says that there were more.
pub fn clipped(text: &str, width: usize) -> String {
    let text = printable(text);
    match text.chars().nth(width) {
        Some(_) => text.chars().take(width - 1).chain(['…']).collect(),
        None => text.into_owned(),
    }
}

/// Lines for a picture, which does not wrap text by itself. A bracket starts a line.
pub fn wrapped(text: &str, width: usize, most_lines: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.replace('`', "").split(' ').filter(|word| !word.is_empty()) {
        let is_last = lines.len() == most_lines;
        let fits = |line: &String| {
            line.chars().count() + word.chars().count() < width && !word.starts_with('(')
        };
        match lines.last_mut().filter(|line| is_last || fits(line)) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(word.to_owned()),
        }
    }
    lines.iter().map(|line| clipped(line, width + 4)).collect()
}

/// A line of text in a picture.
pub struct Caption {
    pub x: i32,
    pub y: i32,
    pub class: &'static str,
    pub text: String,
}

const LINE_HEIGHT: i32 = 14;
/// Of the monospaced font that pictures use, rounded up.
pub const CHARACTER_WIDTH: i32 = 7;

pub fn width_of(text: &str) -> i32 {
    CHARACTER_WIDTH * text.chars().count() as i32
}

/// Lines, each with its class, centred on `y`.
pub fn stacked(x: i32, y: i32, lines: Vec<(&'static str, String)>) -> Vec<Caption> {
    let top = y + 4 - LINE_HEIGHT * (lines.len() as i32 - 1) / 2;
    let caption = |((class, text), row)| Caption { x, y: top + row * LINE_HEIGHT, class, text };
    lines.into_iter().zip(0..).map(caption).collect()
}

/// An arrow with a label on it.
pub struct Arrow {
    pub path: String,
    pub class: &'static str,
    pub label: Caption,
    /// The step from which it is shown.
    pub step: usize,
}

impl Arrow {
    /// A cubic curve, labelled at its middle.
    pub fn new(points: [(i32, i32); 4], class: &'static str, label: &str) -> Self {
        let [a, b, c, d] = points;
        let middle = |a: i32, b: i32, c: i32, d: i32| (a + 3 * b + 3 * c + d) / 8;
        let (x, y) = (middle(a.0, b.0, c.0, d.0), middle(a.1, b.1, c.1, d.1) + 4);
        let [a, b, c, d] = points.map(|(x, y)| format!("{x},{y}"));
        let label = Caption { x, y, class, text: label.to_owned() };
        Arrow { path: format!("M{a} C{b} {c} {d}"), class, label, step: 0 }
    }
}
