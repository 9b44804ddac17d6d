//! `warpsift scenarios`.

use warpsift_ir::InputError;
use warpsift_readers::sift::summary;
use warpsift_scenarios::{Entry, all, find};

use super::{Output, Status};
use crate::render::aligned;

/// List the built-in scenarios, or print one
#[derive(clap::Args)]
pub struct Arguments {
    /// The scenario to print, for reading or to start your own from
    name: Option<String>,
}

pub fn run(arguments: Arguments) -> Result<Status, InputError> {
    let unknown = |name: &str| {
        InputError::new(format!("there is no built-in scenario `{name}`"))
            .with_help("`warpsift scenarios` lists them")
            .suggesting(name, all().iter().map(|entry| entry.name))
    };
    let row = |entry: &Entry| vec![entry.name.to_owned(), summary(entry.text).to_owned()];
    let text = match &arguments.name {
        Some(name) => find(name).ok_or_else(|| unknown(name))?.text.to_owned(),
        None => aligned(&Vec::from_iter(all().iter().map(row))),
    };
    Output::stdout().write(&text)?;
    Ok(Status::Clean)
}
