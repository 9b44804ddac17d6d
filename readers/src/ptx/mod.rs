//! Reads PTX, as nvcc, clang, Triton and other compilers write it for sm_70 to sm_90a.
//!
//! Every instruction is parsed to one shape (guard, opcode, qualifiers, operands) and gets its
//! meaning while it is lowered. Each lowering takes the qualifiers that it knows, in any order, and
//! one that is left over is an error. The body of a function that no wanted kernel reaches is
//! never looked into.

mod lexer;
mod lines;
mod lower;
mod module;
mod parse;
mod pointers;
mod syntax;
mod types;
mod variables;

use warpsift_ir::{InputError, Program, Target};

use crate::Input;

/// The name of the target that the code was compiled for.
pub fn target_name(input: &Input) -> Result<String, InputError> {
    Ok(parse::outline(input)?.target.to_owned())
}

/// The symbols of the kernels that the code defines, in order.
pub fn kernel_symbols(input: &Input) -> Result<Vec<String>, InputError> {
    let functions = parse::outline(input)?.functions;
    let kernels = functions.iter().filter(|function| function.is_kernel && function.body.is_some());
    Ok(kernels.map(|kernel| kernel.symbol.to_owned()).collect())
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
    let outline = parse::outline(input)?;
    module::Module::new(input, target, &outline)?.into_program(wanted)
}
