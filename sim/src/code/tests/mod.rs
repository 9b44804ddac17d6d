mod analyses;
mod evaluate;
mod lowering;
mod random;

use warpsift_arith::Level;
use warpsift_ir::*;

use super::{Code, Pc, Step};

fn kernel() -> Builder {
    let bytes = 0..evaluate::ARGUMENTS.len();
    let parameter = Parameter { name: "arguments".into(), bytes, ..Parameter::default() };
    let kernel = Some(Kernel { parameters: vec![parameter], ..Kernel::default() });
    Builder::new(Function { kernel, ..Function::default() })
}

fn variable(space: Space, bytes: Option<usize>, align: usize) -> Variable {
    Variable { space, bytes, align, ..Variable::default() }
}

/// Function 0 is the kernel.
fn decode(program: Program) -> Result<Code, InputError> {
    let addresses = vec![0; program.variables.len()];
    Code::decode(&Module { program, addresses }, FunctionId(0), Level::new(), None)
}

fn program_of(functions: impl IntoIterator<Item = Builder>) -> Program {
    let functions = functions.into_iter().map(|builder| builder.function).collect();
    let sources = Sources::of_input("input", "0123456789".into());
    Program { functions, sources, ..Program::default() }
}

fn decoded(write: impl FnOnce(&mut Builder)) -> Code {
    let mut builder = kernel();
    write(&mut builder);
    decode(program_of([builder])).unwrap()
}

/// The last step that was written under this mark.
fn marked(code: &Code, mark: usize) -> Pc {
    code.sites.iter().rposition(|site| site.origins[0].span() == (mark..mark + 1)).unwrap() as Pc
}

fn computations(code: &Code) -> Vec<Arith> {
    let op = |step: &Step| if let Step::Compute(each, _) = step { Some(each.op) } else { None };
    code.steps.iter().filter_map(op).collect()
}

fn shared(at: impl Into<Operand>) -> Access {
    Access::plain(Address::new(Space::Shared, &[at.into()], 0), 4)
}

fn relaxed(at: impl Into<Operand>) -> Access {
    Access { order: Order::Relaxed, ..shared(at) }
}

/// Structured code, in few words.
trait Sketch: Sized {
    fn mark<T>(&mut self, mark: usize, write: impl FnOnce(&mut Self) -> T) -> T;
    fn load(&mut self, access: Access) -> Operand;
    fn store(&mut self, access: Access, value: impl Into<Operand>);
    fn barrier(&mut self);
    fn ballot(&mut self, predicate: Operand) -> Operand;
    fn variable(&mut self, initial: impl Into<Operand>) -> Reg;
    fn increment(&mut self, reg: Reg);
    fn below(&mut self, value: impl Into<Operand>, bound: u32) -> Operand;
    fn when(&mut self, condition: Operand, then: impl FnOnce(&mut Self));
    /// Runs the body until it gives a value other than zero. The body is told where the loop ends.
    fn until(&mut self, body: impl FnOnce(&mut Self, BlockId) -> Operand);
    fn leave(&mut self, terminator: Terminator);
}

impl Sketch for Builder {
    fn mark<T>(&mut self, mark: usize, write: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.origin, Origin::new(mark..mark + 1, None));
        let result = write(self);
        self.origin = outer;
        result
    }

    fn load(&mut self, access: Access) -> Operand {
        let output = self.new_reg();
        self.emit(Op::Load { access, outputs: [output][..].into() });
        output.into()
    }

    fn store(&mut self, access: Access, value: impl Into<Operand>) {
        self.emit(Op::Store { access, inputs: [value.into()][..].into() });
    }

    fn barrier(&mut self) {
        self.emit(Op::Barrier(Box::new(Barrier {
            participants: Participants::Cta { number: 0.into(), count: None },
            half: Half::Both,
            instance: Instance::Same,
            fences: Spaces::ALL,
            on_exit: OnExit::Excused,
            vote: None,
        })));
    }

    fn ballot(&mut self, predicate: Operand) -> Operand {
        let (output, members, inputs) = (self.new_reg(), Operands::new(), [predicate][..].into());
        let (op, outputs) = (CollectiveOp::Ballot, [output][..].into());
        self.emit(Op::Collective(Box::new(Collective { op, members, inputs, outputs })));
        output.into()
    }

    fn variable(&mut self, initial: impl Into<Operand>) -> Reg {
        let reg = self.new_reg();
        self.assign(&[reg], &[initial.into()]);
        reg
    }

    fn increment(&mut self, reg: Reg) {
        let next = self.word(IntegerOp::Add, reg, 1);
        self.assign(&[reg], &[next]);
    }

    fn below(&mut self, value: impl Into<Operand>, bound: u32) -> Operand {
        self.compare(Comparison::LT, Type::U32, &[value.into(), bound.into()])
    }

    fn when(&mut self, condition: Operand, body: impl FnOnce(&mut Self)) {
        let (then, otherwise) = (self.new_block(), self.new_block());
        self.terminate(Terminator::Branch { condition, then, otherwise });
        self.block = then;
        body(self);
        self.terminate(Terminator::Jump(otherwise));
        self.block = otherwise;
    }

    fn until(&mut self, body: impl FnOnce(&mut Self, BlockId) -> Operand) {
        let (header, after) = (self.new_block(), self.new_block());
        self.terminate(Terminator::Jump(header));
        self.block = header;
        let condition = body(self, after);
        self.terminate(Terminator::Branch { condition, then: after, otherwise: header });
        self.block = after;
    }

    fn leave(&mut self, terminator: Terminator) {
        self.terminate(terminator);
        self.block = self.new_block();
    }
}
