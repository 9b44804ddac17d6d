//! Litmus tests in the PTX, Vulkan and OpenCL dialects, and the `.cat` models that judge them.

mod cat;
mod clauses;
mod initial;
mod lexer;
mod lift;
mod lower;
mod opencl;
mod ptx;
mod qualifiers;
mod reader;
mod table;
mod vulkan;

use warpsift_ir::InputError;
use warpsift_models::litmus::{Dialect, Test};

pub use cat::{built_in_model, read_model};
pub use lift::lift;
pub use lower::{Lowered, Placement, lower};
use reader::Reader;

use crate::Input;

pub fn read(input: &Input) -> Result<Test, InputError> {
    let mut reader = Reader::new(input)?;
    let registers = reader.initial_state()?;
    match reader.test.dialect {
        Dialect::OpenCl => reader.functions()?,
        _ => reader.table()?,
    }
    reader.set_registers(registers)?;
    reader.clauses()?;
    Ok(reader.test)
}
