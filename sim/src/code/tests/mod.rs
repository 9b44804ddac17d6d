mod evaluate;
mod random;

use warpsift_arith::Level;
use warpsift_ir::*;

use super::Code;

fn kernel() -> Builder {
    let bytes = 0..evaluate::ARGUMENTS.len();
    let parameter = Parameter { name: "arguments".into(), bytes, ty: None, is_pointer: false };
    let kernel = Some(Kernel { parameters: vec![parameter], ..Kernel::default() });
    Builder::new(Function { kernel, ..Function::default() })
}

fn variable(space: Space, bytes: Option<usize>, align: usize) -> Variable {
    let (symbol, name, pointers) = Default::default();
    Variable { symbol, name, space, bytes, align, element: None, initial: None, pointers }
}

/// Function 0 is the kernel.
fn decode(program: Program) -> Result<Code, InputError> {
    let addresses = vec![0; program.variables.len()];
    Code::decode(&Module { program, addresses }, FunctionId(0), Level::new())
}
