//! The built-in targets, and users' own.

use std::sync::Arc;

use warpsift_ir::{InputError, Target};

/// A built-in target. A suffix such as the `a` of `sm_90a` is ignored.
pub fn named(_name: &str) -> Result<Target, InputError> {
    todo!()
}

pub fn built_in() -> Vec<Target> {
    todo!()
}

/// A user's target file.
pub fn parse(_path: &str, _text: &Arc<str>) -> Result<Target, InputError> {
    todo!()
}

/// Overrides one field, named by its dotted path.
pub fn set(_target: &mut Target, _key: &str, _value: &str) -> Result<(), InputError> {
    todo!()
}
