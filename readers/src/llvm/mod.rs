//! Reads textual LLVM IR for AMD GPUs.
//!
//! `syntax` parses the text, and `lower` turns each function that a kernel can reach into the IR,
//! with its intrinsics and its inline assembly. `counters` then models what the hardware's wait
//! counters order. An instruction or intrinsic that is not modelled is an error that names it;
//! attributes and metadata that only guide an optimiser are stepped over.

mod arrivals;
mod chip;
mod counters;
mod counting;
mod lower;
mod syntax;
mod types;

use warpsift_ir::{InputError, Program, Target};

use crate::Input;

pub use chip::target_name;
pub(crate) use chip::wave_width;

/// Reads every kernel of a module.
pub fn read(input: &Input, target: &Target) -> Result<Program, InputError> {
    read_kernels(input, target, &|_| true)
}

/// Reads the kernels that are `wanted`, by symbol or by name, and whatever they use.
pub fn read_kernels(
    input: &Input,
    target: &Target,
    wanted: &dyn Fn(&str) -> bool,
) -> Result<Program, InputError> {
    let generation = chip::generation(input, target)?;
    let module = syntax::parse(input)?;
    lower::lower(input, &module, target, generation, wanted)
}
