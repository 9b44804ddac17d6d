//! `warpsift targets`.

use std::path::Path;

use warpsift_ir::{InputError, Target};
use warpsift_models::targets;
use warpsift_readers::launch::load_target;

use super::{Output, Status};
use crate::render::aligned;
use crate::render::printable;

/// List the built-in targets, or print every field of one
#[derive(clap::Args)]
pub struct Arguments {
    /// The target to print, as a target file whose keys are those that --set takes
    #[arg(value_name = "NAME|FILE.toml")]
    name: Option<String>,
}

pub fn run(arguments: Arguments) -> Result<Status, InputError> {
    let text = match &arguments.name {
        Some(name) => {
            let fields = targets::fields(&load_target(name, Path::new(""))?);
            fields.iter().map(|(key, value)| format!("{key} = {value}\n")).collect()
        }
        None => {
            let heading =
                ["target", "warp", "lanes", "SMs", "barriers", "device"].map(String::from);
            let rows = targets::built_in().into_iter().map(row);
            aligned(&Vec::from_iter([heading.to_vec()].into_iter().chain(rows)))
        }
    };
    Output::stdout().write(&printable(&text))?;
    Ok(Status::Clean)
}

fn row(target: Target) -> Vec<String> {
    vec![
        target.name,
        target.warp_width.to_string(),
        if target.lockstep { "lockstep" } else { "independent" }.to_owned(),
        target.limits.multiprocessors.to_string(),
        Vec::from_iter(target.barriers.into_keys()).join(" "),
        target.description,
    ]
}
