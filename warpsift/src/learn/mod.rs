//! The course, and an explanation of each kind of finding and note.
//!
//! Their words and programs are files in the scenario library. No verdict is written there for the
//! reader: the right prediction, each run that is shown and each mark come from the simulator.

mod explanation;
mod judge;
mod lesson;

use warpsift_ir::InputError;

pub use explanation::{Explanation, Topic};
pub use judge::{Judge, Mark, judge};
pub use lesson::{Choice, Lesson, Trial};

use crate::{Case, Input, Loader};

/// The `///` lines of a scenario, as paragraphs. A line that starts with `- ` is one by itself.
pub(crate) fn paragraphs(text: &str) -> Vec<String> {
    let lines = text.lines().map_while(|line| line.strip_prefix("///")).map(str::trim);
    let lines = Vec::from_iter(lines);
    let chunks = lines.chunk_by(|a, b| !a.is_empty() && !b.is_empty() && !b.starts_with("- "));
    chunks.map(|lines| lines.join(" ")).filter(|text| !text.is_empty()).collect()
}

/// A scenario without its prose, and without the `expect` lines that would give it away.
fn program(text: &str) -> String {
    let is_code = |line: &&str| !line.starts_with("///") && !line.starts_with("expect ");
    Vec::from_iter(text.lines().filter(is_code)).join("\n").trim().to_owned() + "\n"
}

fn only_case(input: &Input) -> Result<Case, InputError> {
    match <[Case; 1]>::try_from(Loader::default().load_text(input)?) {
        Ok([case]) => Ok(case),
        Err(_) => Err(InputError::new(format!("{} has several cases", input.path))
            .with_help("take out its `option` and `case` lines")),
    }
}

/// Makes a case expect its buffers of these names to end as another case, now checked, left them.
fn expect_as(case: &mut Case, checked: &Case, names: &[&str]) -> Result<(), String> {
    let outputs = checked.job.buffers.iter().filter(|buffer| names.contains(&buffer.name.as_str()));
    for wanted in outputs {
        let buffer = same_buffer(case, wanted)?;
        let bytes = wanted.bytes.clone();
        case.job.expectations.push(warpsift_ir::Expectation { buffer, bytes, tolerance: None });
    }
    Ok(())
}

/// The index in a case of the buffer with this one's name and shape.
fn same_buffer(case: &Case, wanted: &warpsift_ir::Buffer) -> Result<usize, String> {
    let shape =
        |buffer: &warpsift_ir::Buffer| (buffer.name.clone(), buffer.element, buffer.bytes.len());
    let found = case.job.buffers.iter().position(|buffer| shape(buffer) == shape(wanted));
    found.ok_or_else(|| format!("`{}` must be declared as it was given", wanted.name))
}
