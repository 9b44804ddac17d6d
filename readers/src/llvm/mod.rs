//! Reads compiled code.

use warpsift_ir::{InputError, Program, Target};

use crate::Input;

/// The name of the target that the code was compiled for.
pub fn target_name(_input: &Input) -> Result<String, InputError> {
    todo!()
}

pub fn read(_input: &Input, _target: &Target) -> Result<Program, InputError> {
    todo!()
}
