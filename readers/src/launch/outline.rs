//! A job's launches over empty buffers, so that an impossible one is refused before any fill.

use std::sync::Arc;

use warpsift_ir::{InputError, Job, Module, Program, Space};

/// Smaller buffers are filled in less time than an outline takes to check.
pub const WORTH_AN_OUTLINE: u64 = 256 << 20;

/// Holds a job's launches to their limits, which only the simulator knows.
pub type Admit = fn(&Job) -> Result<(), InputError>;

/// What a program's variables take in global memory.
pub fn variable_bytes(program: &Program) -> u64 {
    let globals = program.variables.iter().filter(|variable| variable.space == Space::Global);
    globals
        .filter_map(|variable| variable.bytes)
        .fold(0, |sum, bytes| sum.saturating_add(bytes as u64))
}

/// As [`Job::add_module`], with an empty buffer for each variable.
pub fn add_module(job: &mut Job, program: &Program) -> Arc<Module> {
    let mut program = program.clone();
    for variable in program.variables.iter_mut().filter(|it| it.space == Space::Global) {
        (variable.bytes, variable.initial, variable.pointers) = (Some(0), None, Vec::new());
    }
    job.add_module(program)
}
