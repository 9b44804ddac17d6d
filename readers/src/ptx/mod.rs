//! Reads PTX, as nvcc, clang, Triton and other compilers write it for sm_70 and later.
//!
//! Every instruction is parsed to one shape (guard, opcode, qualifiers, operands) and gets its
//! meaning while it is lowered. Each lowering takes the qualifiers that it knows, in any order, and
//! one that is left over is an error. The body of a function that no wanted kernel reaches is
//! never looked into.

mod fragments;
mod lexer;
mod lines;
mod link;
mod listing;
mod lower;
mod module;
mod parse;
mod paths;
mod pointers;
mod program;
mod restrictions;
mod syntax;
mod types;
mod variables;

use warpsift_ir::{InputError, Program, Target};

use crate::{Input, names};

pub use link::link;
pub use paths::escaped_path;

/// Lane masks are 32 bits, and compilers fold this number into the code.
pub const WARP_WIDTH: u32 = 32;

/// The name of the target that the code was compiled for: the newest, in a listing of several.
pub fn target_name(input: &Input) -> Result<String, InputError> {
    Ok(listing::newest_target(&parse::outlines(input)?).to_owned())
}

/// The symbols of the kernels that the code defines, in order.
pub fn kernel_symbols(input: &Input) -> Result<Vec<String>, InputError> {
    let modules = parse::outlines(input)?;
    Ok(modules.iter().flat_map(syntax::Outline::kernel_symbols).map(str::to_owned).collect())
}

pub fn read(input: &Input, target: &Target) -> Result<Program, InputError> {
    read_kernels(input, target, &|_| true)
}

/// Reads only the kernels whose symbol or name is wanted, and the functions that they reach.
///
/// Functions and the module's variables have the same ids whatever is wanted. A function that is
/// not read is no kernel, and fails an assertion if it is ever run.
pub fn read_kernels(
    input: &Input,
    target: &Target,
    wanted: &dyn Fn(&str) -> bool,
) -> Result<Program, InputError> {
    only_module(read_modules(input, target, wanted)?)
}

/// As [`read_kernels`], for each module of a listing that has a wanted kernel. There is at least one.
pub(crate) fn read_modules(
    input: &Input,
    target: &Target,
    wanted: &dyn Fn(&str) -> bool,
) -> Result<Vec<Program>, InputError> {
    if target.warp_width != WARP_WIDTH {
        let (name, lanes) = (&target.name, target.warp_width);
        let message = format!("PTX is for warps of {WARP_WIDTH} lanes; {name} has {lanes}");
        return Err(
            InputError::new(message).with_help(format!("pass `--set warp_width={WARP_WIDTH}`"))
        );
    }
    let modules = parse::outlines(input)?;
    let is_wanted = |symbol: &str| wanted(symbol) || wanted(&names::of_function(symbol));
    let chosen = listing::choose(&modules, target, is_wanted);
    let read = |outline| module::Module::new(input, target, outline)?.into_program(wanted);
    chosen.into_iter().map(read).collect()
}

/// For what needs all its kernels in one module.
pub fn only_module(modules: Vec<Program>) -> Result<Program, InputError> {
    let [only] = modules.try_into().map_err(|modules: Vec<_>| {
        InputError::new(format!("the kernels lie in {} modules of the listing", modules.len()))
            .with_help("name kernels of one source, or give `cuobjdump -ptx` a single object file")
    })?;
    Ok(only)
}
