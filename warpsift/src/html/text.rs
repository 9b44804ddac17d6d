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

    pub fn all(paragraphs: &[String]) -> Vec<Self> {
        paragraphs.iter().map(|text| Prose::new(text)).collect()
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
            let is_in_brackets = line.starts_with('(') && !line.contains(')');
            is_in_brackets
                || line.chars().count() + word.chars().count() < width && !word.starts_with('(')
        };
        match lines.last_mut().filter(|line| is_last || fits(line)) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(word.to_owned()),
        }
    }
    lines.iter().map(|line| clipped(line, width + 8)).collect()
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
const CHARACTER_WIDTH: i32 = 7;

pub fn width_of(text: &str) -> i32 {
    CHARACTER_WIDTH * text.chars().count() as i32
}

/// Lines, each with its class, centred on `y`.
pub fn stacked(x: i32, y: i32, lines: Vec<(&'static str, String)>) -> Vec<Caption> {
    let top = y + 4 - LINE_HEIGHT * (lines.len() as i32 - 1) / 2;
    let caption = |((class, text), row)| Caption { x, y: top + row * LINE_HEIGHT, class, text };
    lines.into_iter().zip(0..).map(caption).collect()
}

/// An arrow of straight pieces, with a label on it.
pub struct Arrow {
    pub points: String,
    pub class: &'static str,
    pub label: Caption,
    /// The step from which it is shown.
    pub step: usize,
}

impl Arrow {
    pub fn new(points: &[(i32, i32)], class: &'static str, label: &str, at: (i32, i32)) -> Self {
        let points = Vec::from_iter(points.iter().map(|(x, y)| format!("{x},{y}"))).join(" ");
        let label = Caption { x: at.0, y: at.1 + 4, class, text: label.to_owned() };
        Arrow { points, class, label, step: 0 }
    }

    pub fn label_width(&self) -> i32 {
        width_of(&self.label.text) + 6
    }
}

/// A thread's name without the brackets round its kernel, which would start a line.
pub fn thread_name(name: &str) -> String {
    name.replace(" (`", " `").replace("`),", "`,")
}
