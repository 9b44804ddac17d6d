//! Targets, compiler passes and axiomatic memory models.

pub mod cat;
mod dialect;
mod label;
pub mod litmus;
pub mod passes;
pub mod targets;

use warpsift_ir::{InputError, Target};

/// Overrides the fields that the keys of `--set` name, and returns the passes that they switch on.
pub fn apply_settings(
    settings: &[(String, String)],
    target: &mut Target,
) -> Result<passes::Passes, InputError> {
    let mut passes = passes::Passes::default();
    for (key, value) in settings {
        if !passes.set(key, value)? {
            targets::set(target, key, value)?;
        }
    }
    Ok(passes)
}
