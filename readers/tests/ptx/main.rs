//! The PTX reader, through its public functions.

mod corpus;
mod damage;
mod errors;
mod lines;
mod module;
#[path = "../support/skip.rs"]
mod skip;
mod synchronisation;
mod values;

use warpsift_ir::{InputError, Op, Program};
use warpsift_models::targets;
use warpsift_readers::{Input, ptx};

const PREAMBLE: &str = ".version 9.0\n.target sm_90a\n.address_size 64\n";
const REGISTERS: &str = ".reg .pred p<4>; .reg .b16 h<4>; .reg .b32 r<16>; .reg .b64 d<4>;";

fn read_input(input: &Input) -> Result<Program, InputError> {
    ptx::read(input, &targets::named(&ptx::target_name(input)?)?)
}

fn module_text(declarations: &str) -> Input {
    Input::new("test.ptx", &format!("{PREAMBLE}{declarations}"))
}

fn module(declarations: &str) -> Result<Program, InputError> {
    read_input(&module_text(declarations))
}

/// A module of one kernel, whose body starts on line 5.
fn kernel(body: &str) -> Result<Program, InputError> {
    module(&format!(".entry k() {{ {REGISTERS}\n{body}\n}}"))
}

fn all_ops(program: &Program) -> impl Iterator<Item = &Op> {
    let blocks = program.functions.iter().flat_map(|function| &function.blocks);
    blocks.flat_map(|block| &block.instructions).map(|instruction| &instruction.op)
}

/// What a body does besides computing.
fn effects(body: &str) -> Vec<Op> {
    let is_pure =
        |op: &Op| matches!(op, Op::Compute { .. } | Op::Special { .. } | Op::AddressOf { .. });
    all_ops(&kernel(body).unwrap()).filter(|op| !is_pure(op)).cloned().collect()
}
