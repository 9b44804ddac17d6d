//! Gives the statements of one function their meaning.
//!
//! A lowering first takes its qualifiers and then asks for its operands, at which point any
//! qualifier that is left is an error. Steps on the way to a result go to fresh registers with no
//! guard; only what has an effect, or writes a named register, is guarded.

mod addresses;
mod barriers;
mod bits;
mod byte_matrices;
mod calls;
mod cancel;
mod compare;
mod control;
mod convert;
mod copies;
mod float;
mod integer;
mod matrix;
mod memory;
mod opcodes;
mod operands;
mod qualifiers;
mod register_counts;
mod scales;
mod scopes;
mod special;
mod stack;
mod tensor_maps;
mod tensor_memory;
mod tensor_products;
mod values;
mod video;
mod warp;
mod wmma;

use hashbrown::HashSet;
use qualifiers::Qualifiers;
use scopes::Names;
use warpsift_ir::{BlockId, Builder, Function, Guard, InputError, Origin, Reg, Type};

use super::module::Module;
use super::restrictions;
use super::syntax::{Form, Header, Instruction, Statement, Term, span_of, walk};
use crate::cursor::Parsed;

type Lowered = Parsed<()>;

struct Lowering<'a, 'm> {
    module: &'a mut Module<'m>,
    header: &'a Header<'a>,
    ir: Builder,
    scopes: Vec<Names<'a>>,
    /// Labels that something may jump to. The others begin no block.
    jumped_to: HashSet<&'a str>,
    /// The mnemonics that have been held to the assembler's restrictions.
    checked: HashSet<&'a str>,
    /// Blocks in the order of the text.
    block_order: Vec<BlockId>,
    /// A parameter of this function lives in local memory, since its address is taken.
    has_parameter_in_memory: bool,
    carry: Option<Reg>,
    /// Whether its instructions on tensor memory are those of a pair, once one has said.
    is_paired: Option<bool>,
    stack: Option<stack::Stack>,
    qualifiers: Qualifiers<'a>,
    terms: &'a [Term<'a>],
}

fn is_branch(statement: &Statement) -> bool {
    matches!(statement, Statement::Instruction(instruction) if instruction.opcode == "bra")
}

/// Fills in a function that has only its names.
pub fn function<'a>(
    module: &'a mut Module,
    header: &'a Header<'a>,
    body: &'a [Statement<'a>],
    named: Function,
) -> Parsed<Function> {
    module.lines.begin_function();
    let mut lowering = Lowering {
        qualifiers: Qualifiers::new(module.input),
        module,
        header,
        ir: Builder::new(named),
        scopes: vec![Names::default()],
        jumped_to: labels_jumped_to(body),
        checked: HashSet::new(),
        block_order: vec![BlockId(0)],
        has_parameter_in_memory: false,
        carry: None,
        is_paired: None,
        stack: None,
        terms: &[],
    };
    match header.is_kernel {
        true => lowering.declare_kernel_parameters(body)?,
        false => lowering.declare_function_parameters(body)?,
    }
    lowering.declare_stack(body);
    lowering.scope(body)?;
    lowering.end_with_return()?;
    Ok(control::in_text_order(lowering.ir.function, &lowering.block_order))
}

fn labels_jumped_to<'a>(body: &'a [Statement<'a>]) -> HashSet<&'a str> {
    let mut names = HashSet::new();
    walk(body, &mut |statement| match statement {
        Statement::Instruction(Instruction { opcode: "bra", operands, .. }) => {
            names.extend(operands.iter().filter_map(Term::name));
        }
        Statement::BranchTargets { labels, .. } => names.extend(labels.iter().copied()),
        _ => {}
    });
    names
}

impl<'a> Lowering<'a, '_> {
    fn error(&self, part: &str, message: impl Into<String>) -> InputError {
        self.module.error(part, message)
    }

    fn scope(&mut self, statements: &'a [Statement<'a>]) -> Lowered {
        self.scopes.push(Names::default());
        self.declare_labels(statements)?;
        for (index, statement) in statements.iter().enumerate() {
            if is_branch(statement) || matches!(statement, Statement::Label(_)) {
                self.module.lines.begin_block();
            }
            match statement {
                Statement::Instruction(instruction) => self.instruction(instruction)?,
                Statement::Label(name) => self.label(name)?,
                Statement::Declare(declared) => self.declare(declared)?,
                Statement::Scope(inner) => self.scope(inner)?,
                Statement::Location(location) => {
                    let frame = match statements.get(index + 1).is_some_and(is_branch) {
                        true => self.module.lines.frame_of_branch(location)?,
                        false => self.module.lines.frame(location)?,
                    };
                    self.ir.origin.frame = Some(frame);
                    let first = *self.ir.function.origin.frame.get_or_insert(frame);
                    if self.header.is_kernel && first == frame {
                        self.module.lines.kernel_starts_at(frame);
                    }
                }
                Statement::BranchTargets { .. } => {}
            }
        }
        self.scopes.pop();
        Ok(())
    }

    fn instruction(&mut self, instruction: &'a Instruction<'a>) -> Lowered {
        let lower = opcodes::lowering_of(self.module.input, instruction)?;
        let span = span_of(self.module.input, instruction.text);
        self.ir.origin = Origin::new(span, self.ir.origin.frame);
        self.ir.guard = instruction.guard.as_ref().map(|term| self.guard(term)).transpose()?;
        self.qualifiers.begin(instruction);
        self.terms = &instruction.operands;
        lower(self)?;
        self.ir.guard = None;
        self.qualifiers.finish()?;
        if self.checked.insert(instruction.mnemonic) {
            restrictions::check(self.module.input, self.module.outline, instruction)?;
        }
        Ok(())
    }

    fn guard(&mut self, term: &'a Term<'a>) -> Parsed<Guard> {
        let (term, negated) = match &term.form {
            Form::Not(inner) => (&**inner, true),
            _ => (term, false),
        };
        Ok(Guard { predicate: self.destination(term, Type::U1)?[0], negated })
    }
}
