//! `warpsift explain`.

use warpsift_ir::InputError;
use warpsift_sim::Options;

use super::{Output, Status};
use crate::learn::Topic;
use crate::render;
use crate::render::aligned;

/// Describe a kind of finding or a class of note, with a smallest example and its fix
#[derive(clap::Args)]
pub struct Arguments {
    /// The name in a report's brackets, such as race [default: list them all]
    #[arg(value_name = "KIND")]
    name: Option<String>,
}

pub fn run(arguments: Arguments) -> Result<Status, InputError> {
    let text = match arguments.name {
        Some(name) => explain(Topic::named(&name)?)?,
        None => list(),
    };
    Output::stdout().write(&text).map(|()| Status::Clean)
}

fn list() -> String {
    let table = |topics: Vec<Topic>| {
        let row =
            |it: Topic| vec![format!("  {}", it.name()), it.explanation().paragraphs.remove(0)];
        aligned(&Vec::from_iter(topics.into_iter().map(row)))
    };
    let (findings, notes) = Topic::all().partition(|topic| matches!(topic, Topic::Finding(_)));
    format!("Findings:\n{}\nNotes:\n{}", table(findings), table(notes))
}

fn explain(topic: Topic) -> Result<String, InputError> {
    let explanation = topic.explanation();
    let [report, _] = explanation.check(&Options::default())?;
    let finding: String =
        report.findings.iter().take(1).map(|it| render::finding(it, None)).collect();
    let denied = if let Topic::Note(_) = topic { ", with the class denied" } else { "" };
    Ok(format!(
        "{}\n\n{}An example (-) and its fix (+):\n\n{}\nBefore the fix{denied}:\n\n{finding}",
        topic.name(),
        render::paragraphs(&explanation.paragraphs),
        explanation.example.difference(),
    ))
}
