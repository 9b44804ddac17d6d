//! How a kernel uses its values: what type an access moves, and which accesses a pointer reaches.
//!
//! Both follow registers in the order of the text, and are only good enough for a report.

use hashbrown::{HashMap, HashSet};
use warpsift_ir::*;

/// How far a value is followed.
const MOST_INSTRUCTIONS: usize = 2000;

fn instructions(function: &Function) -> impl DoubleEndedIterator<Item = &Instruction> {
    function.blocks.iter().flat_map(|block| &block.instructions)
}

fn holds(registers: &HashSet<Reg>, words: &[Operand]) -> bool {
    words.iter().any(|word| matches!(word, Operand::Reg(reg) if registers.contains(reg)))
}

/// The type that an operation takes its inputs for; `None` if it only moves bits.
fn input_type(op: Arith) -> Option<Type> {
    use IntegerOp::*;
    match op {
        Arith::Move | Arith::Select | Arith::PermuteBytes => None,
        Arith::Integer(And | Or | Xor | ShiftLeft | ShiftRight | FunnelLeft | FunnelRight, _) => {
            None
        }
        Arith::Convert { from, to, .. } => Some(from).filter(|_| from.is_float() || to.is_float()),
        Arith::Float(_, ty, _) => Some(ty),
        // Most instructions are the same for both signs, and small negative numbers are common.
        Arith::Integer(_, ty) | Arith::Compare { ty, .. } => Some(match ty {
            Type::U32 => Type::I32,
            Type::U64 => Type::I64,
            other => other,
        }),
    }
}

/// The type of what the access at this origin loads or stores.
pub fn type_at(program: &Program, origin: Origin) -> Option<Type> {
    let is_access = |it: &Instruction| {
        let is_matrix =
            matches!(it.op, Op::Matrix(_) | Op::LoadMatrices { .. } | Op::StoreMatrices { .. });
        it.origin == origin && (is_matrix || it.op.access().is_some())
    };
    let mut functions = program.functions.iter();
    let (function, index) =
        functions.find_map(|it| Some((it, instructions(it).position(is_access)?)))?;
    let mut rest = instructions(function).skip(index);
    let op = &rest.next()?.op;
    let ty = match op {
        Op::Atomic(atomic) if atomic.ty.is_float() => Some(atomic.ty),
        Op::Matrix(product) => Some(product.b_type),
        Op::Load { outputs, .. } | Op::LoadMatrices { outputs, .. } => {
            // A loop may load for its next trip.
            let earlier =
                instructions(function).take(index).skip(index.saturating_sub(MOST_INSTRUCTIONS));
            used_as(outputs, rest.take(MOST_INSTRUCTIONS).chain(earlier))
        }
        Op::Store { inputs, .. } | Op::StoreMatrices { inputs, .. } => {
            made_as(inputs, instructions(function).rev().skip(rest.count() + 1))
        }
        _ => None,
    };
    let bytes = op.access().map_or(4, Access::bytes);
    // An integer says nothing of how narrow the elements that were packed into it are.
    ty.filter(|ty| {
        if ty.is_float() {
            ty.bytes() <= bytes
        } else {
            op.access().is_some_and(|it| ty.bytes() == it.element_bytes.into())
        }
    })
}

fn used_as<'a>(loaded: &[Reg], later: impl Iterator<Item = &'a Instruction>) -> Option<Type> {
    let (mut holders, mut is_widened) = (HashSet::from_iter(loaded.iter().copied()), false);
    for instruction in later {
        match &instruction.op {
            Op::Compute { op, inputs, outputs } if holds(&holders, inputs) => match input_type(*op)
            {
                // A bf16 becomes an f32 by a shift.
                Some(Type::F32) if is_widened => return Some(Type::Bf16),
                Some(ty) => return Some(ty),
                None => {
                    is_widened |= matches!(op, Arith::Integer(IntegerOp::ShiftLeft, _))
                        && inputs.last() == Some(&16.into());
                    holders.extend(outputs);
                }
            },
            Op::Collective(exchange) if holds(&holders, &exchange.inputs) => {
                holders.extend(&exchange.outputs)
            }
            Op::Atomic(atomic) if holds(&holders, &atomic.value) && atomic.ty.is_float() => {
                return Some(atomic.ty);
            }
            Op::Matrix(product) => {
                let is_in = |input: &MatrixInput| match input {
                    MatrixInput::Registers { words, .. } => holds(&holders, words),
                    _ => false,
                };
                let inputs =
                    [(is_in(&product.a), product.a_type), (is_in(&product.b), product.b_type)];
                let found = inputs
                    .into_iter()
                    .chain([(holds(&holders, &product.c), product.c_type)])
                    .find(|it| it.0);
                if let Some((_, ty)) = found {
                    return Some(ty);
                }
            }
            _ => {}
        }
    }
    None
}

fn made_as<'a>(stored: &[Operand], earlier: impl Iterator<Item = &'a Instruction>) -> Option<Type> {
    let registers = |words: &[Operand]| {
        Vec::from_iter(
            words
                .iter()
                .filter_map(|word| if let Operand::Reg(reg) = word { Some(*reg) } else { None }),
        )
    };
    let mut sources: HashSet<Reg> = HashSet::from_iter(registers(stored));
    for instruction in earlier.take(MOST_INSTRUCTIONS) {
        let writes = |outputs: &[Reg]| outputs.iter().any(|reg| sources.contains(reg));
        match &instruction.op {
            Op::Compute { op, inputs, outputs } if writes(outputs) => match (op, input_type(*op)) {
                (Arith::Convert { to, .. }, Some(_)) => return Some(*to),
                (Arith::Compare { .. }, _) => {}
                (_, Some(ty)) => return Some(ty),
                (Arith::Select, None) => sources.extend(registers(&inputs[1..])),
                (_, None) => sources.extend(registers(inputs)),
            },
            Op::Collective(exchange) if writes(&exchange.outputs) => {
                sources.extend(registers(&exchange.inputs[..1]))
            }
            Op::Matrix(product) if writes(&product.d) => return Some(product.d_type),
            _ => {}
        }
    }
    None
}

/// Where pointers to one allocation come from.
#[derive(Default)]
pub struct Roots {
    pub variable: Option<VariableId>,
    /// Offsets among the launch's argument bytes, each with the offset that it points to.
    pub arguments: Vec<(usize, i64)>,
}

/// The instructions that go through such a pointer, each with its offset if that is a constant.
pub fn accesses_through<'a>(
    launch: &'a Launch,
    roots: &Roots,
) -> Vec<(&'a Instruction, Option<i64>)> {
    let program = &launch.module.program;
    let mut pointers: HashMap<(usize, Reg), Option<i64>> = HashMap::new();
    let (mut found, mut constants) = (Vec::new(), HashMap::new());
    // Loops and calls bring a pointer to code that comes before it.
    for _ in 0..3 {
        found.clear();
        for (index, function) in program.functions.iter().enumerate() {
            if function.kernel.is_some() && index != launch.kernel.0 as usize {
                continue;
            }
            for instruction in instructions(function) {
                let constant = |word: &Operand| match word {
                    Operand::Constant(value) => Some(*value),
                    Operand::Reg(reg) => constants.get(&(index, *reg)).copied(),
                    Operand::Undefined => None,
                };
                let offset = |word: &Operand| match word {
                    Operand::Reg(reg) => pointers.get(&(index, *reg)).copied(),
                    _ => None,
                };
                let through = addresses(&instruction.op)
                    .find_map(|it| Some(offset(&it.low)?.map(|at| at + i64::from(it.offset))));
                found.extend(through.map(|at| (instruction, at)));
                for (key, new) in derived(program, index, &instruction.op, roots, offset, constant)
                {
                    pointers
                        .entry(key)
                        .and_modify(|old| *old = old.filter(|_| *old == new))
                        .or_insert(new);
                }
                // The address of a parameter is a constant, which may pass through registers.
                if let Op::Compute { op, inputs, outputs } = &instruction.op {
                    let value = match op {
                        Arith::Move => constant(&inputs[0]),
                        Arith::Integer(IntegerOp::Add, _) => constant(&inputs[0])
                            .zip(constant(&inputs[inputs.len() / 2]))
                            .map(|(a, b)| a.wrapping_add(b)),
                        _ => None,
                    };
                    constants.extend(value.map(|value| ((index, outputs[0]), value)));
                }
            }
        }
    }
    found
}

fn addresses(op: &Op) -> impl Iterator<Item = Address> {
    let all = match op {
        Op::Mbarrier(barrier) => [Some(barrier.address), None],
        Op::Copy(copy) => [
            if let CopyEnd::Memory(address) = copy.destination { Some(address) } else { None },
            if let Completion::Barrier(address) = copy.completion { Some(address) } else { None },
        ],
        _ => [op.access().map(|access| access.address), None],
    };
    all.into_iter().flatten()
}

/// The registers that an operation makes the low words of pointers, by function.
fn derived(
    program: &Program,
    function: usize,
    op: &Op,
    roots: &Roots,
    offset: impl Fn(&Operand) -> Option<Option<i64>>,
    constant: impl Fn(&Operand) -> Option<u32>,
) -> Vec<((usize, Reg), Option<i64>)> {
    let own = |reg: Reg, at: Option<i64>| ((function, reg), at);
    match op {
        Op::AddressOf { variable, outputs } if Some(*variable) == roots.variable => {
            vec![own(outputs[0], Some(0))]
        }
        Op::Load { access: Access { address, .. }, outputs } if address.space == Space::Param => {
            let Some(base) = constant(&address.low) else { return Vec::new() };
            let start = base.wrapping_add_signed(address.offset) as usize;
            let word = |&(at, points_to): &(usize, i64)| {
                Some(own(*outputs.get(at.checked_sub(start)? / 4)?, Some(points_to)))
            };
            roots.arguments.iter().filter_map(word).collect()
        }
        Op::BeginRestrict { pointer, outputs, .. } => {
            Vec::from_iter(offset(&pointer[0]).map(|at| own(outputs[0], at)))
        }
        Op::Compute {
            op: op @ (Arith::Move | Arith::Select | Arith::Integer(..) | Arith::Convert { .. }),
            inputs,
            outputs,
        } => {
            let Some(at) = inputs.iter().find_map(&offset) else { return Vec::new() };
            let at = match (op, inputs[inputs.len() / 2]) {
                (Arith::Move | Arith::Convert { .. }, _) => at,
                (Arith::Integer(IntegerOp::Add, _), Operand::Constant(step)) => {
                    at.map(|at| at + i64::from(step as i32))
                }
                _ => None,
            };
            vec![own(outputs[0], at)]
        }
        Op::Call { callee: Callee::Direct(id), arguments, .. } => {
            let passed = arguments.iter().zip(&program.function(*id).inputs);
            passed.filter_map(|(word, &reg)| Some(((id.0 as usize, reg), offset(word)?))).collect()
        }
        _ => Vec::new(),
    }
}
