//! The PTX reader, through its public functions.

mod corpus;

use warpsift_ir::{InputError, Program};
use warpsift_models::targets;
use warpsift_readers::{Input, ptx};

fn read_input(input: &Input) -> Result<Program, InputError> {
    ptx::read(input, &targets::named(&ptx::target_name(input)?)?)
}
