//! Parameters and calls.
//!
//! A kernel's parameters are memory. Those of a function or a call are words, unless the function
//! takes the address of one: that one is copied to local memory.

use hashbrown::HashSet;
use warpsift_ir::*;

use super::operands::Arg;
use super::scopes::{Symbol, consecutive};
use super::values::{ZERO, operands_of};
use super::{Lowered, Lowering};
use crate::cursor::Parsed;
use crate::ptx::pointers::used_as_addresses;
use crate::ptx::syntax::{Declaration, Form, Statement, Storage, Term, walk};
use crate::ptx::types::unsigned;

/// Bytes of a parameter that is held in words.
pub struct Slice {
    words: Regs,
    /// Within the first word.
    at: u32,
    bytes: u32,
}

impl<'a> Lowering<'a, '_> {
    pub fn declare_kernel_parameters(&mut self, body: &'a [Statement<'a>]) -> Lowered {
        let header = self.header;
        let addresses = used_as_addresses(body);
        let (mut parameters, mut end) = (Vec::new(), 0usize);
        for declared in &header.parameters {
            let start = end.next_multiple_of(declared.alignment());
            end = start.saturating_add(declared.bytes());
            self.check_parameter_size(declared, end)?;
            self.bind(declared.name, Symbol::KernelParameter { offset: start as u32 })?;
            let is_scalar = declared.dimensions.is_empty() && declared.vector == 1;
            let ty = is_scalar.then_some(declared.ty.element);
            let is_address = ty == Some(Type::U64) && addresses.contains(declared.name);
            parameters.push(Parameter {
                name: declared.name.to_owned(),
                bytes: start..end,
                ty,
                is_pointer: declared.is_pointer || is_address,
                ..Parameter::default()
            });
        }
        self.ir.function.kernel = Some(Kernel {
            parameters,
            required_block: header.required_block,
            max_threads: header.max_threads,
            stated_grid: None,
            required_cluster: header.required_cluster,
            max_cluster: header.max_cluster.filter(|&most| most > 0),
            max_registers: self.max_registers(),
            addresses_hold_rank: self.module.addresses_hold_rank,
        });
        Ok(())
    }

    pub fn declare_function_parameters(&mut self, body: &'a [Statement<'a>]) -> Lowered {
        let mut as_values = HashSet::new();
        walk(body, &mut |statement| {
            if let Statement::Instruction(instruction) = statement
                && matches!(instruction.opcode, "mov" | "cvta")
            {
                as_values.extend(instruction.operands.get(1).and_then(Term::name));
            }
        });
        for declared in self.header.results.iter().chain(&self.header.parameters) {
            if declared.storage == Storage::Param && as_values.contains(declared.name) {
                self.check_parameter_size(declared, declared.bytes())?;
                let id = self.new_variable(declared)?;
                let variable = &mut self.module.variables[id.0 as usize];
                (variable.bytes, variable.align) =
                    (Some(4 * declared.words()), variable.align.max(4));
                self.has_parameter_in_memory = true;
                self.bind(declared.name, Symbol::Variable(id))?;
            } else {
                self.declare(declared)?;
            }
        }
        self.header.parameters.iter().try_for_each(|declared| self.receive(declared))
    }

    fn receive(&mut self, declared: &'a Declaration<'a>) -> Lowered {
        let (words, in_memory) = self.parameter_words(declared)?;
        for (access, &word) in in_memory.into_iter().zip(&words) {
            self.ir.emit(Op::Store { access, inputs: operands_of(&[word]) });
        }
        self.ir.function.inputs.extend(words);
        Ok(())
    }

    pub fn end_with_return(&mut self) -> Lowered {
        let mut results = Vec::new();
        for declared in &self.header.results {
            let (words, in_memory) = self.parameter_words(declared)?;
            for (access, &word) in in_memory.into_iter().zip(&words) {
                self.ir.emit(Op::Load { access, outputs: [word][..].into() });
            }
            results.extend(operands_of(&words));
        }
        self.ir.terminate(Terminator::Return(results));
        Ok(())
    }

    /// The words that carry one of this function's parameters, and where each lies if in memory.
    fn parameter_words(&mut self, declared: &'a Declaration<'a>) -> Parsed<(Regs, Vec<Access>)> {
        let symbol = self.own_parameter(declared.name)?;
        let Symbol::Variable(id) = symbol else {
            return Ok((self.words_of(declared.name, symbol)?, Vec::new()));
        };
        let base = self.ir.address_of(id);
        let word = |index| Access::plain(Address::new(Space::Local, &base, 4 * index as i32), 4);
        Ok((self.ir.new_regs(declared.words()), (0..declared.words()).map(word).collect()))
    }

    fn words_of(&self, name: &str, symbol: Symbol) -> Parsed<Regs> {
        match symbol {
            Symbol::Register(register) => Ok(register.words()),
            Symbol::Words { first, count } => Ok(consecutive(first, count)),
            _ => Err(self.error(name, "expected a register or a `.param` variable")),
        }
    }

    /// The bytes at an address, if it names a parameter that is held in words.
    pub fn parameter_slice(&mut self, term: Arg<'a>, bytes: usize) -> Parsed<Option<Slice>> {
        let Form::Address(inside) = &term.form else { return Ok(None) };
        let [Term { form: Form::Name(name, offset), .. }] = inside[..] else { return Ok(None) };
        let Some(Symbol::Words { first, count }) = self.find(name) else { return Ok(None) };
        let fits = |at: &usize| at.is_multiple_of(bytes.min(4)) && at + bytes <= 4 * count;
        let Some(at) = usize::try_from(offset).ok().filter(fits) else {
            return Err(self.error(term.text, format!("this is misaligned or outside `{name}`")));
        };
        let words = consecutive(Reg(first.0 + at as u32 / 4), bytes.div_ceil(4));
        Ok(Some(Slice { words, at: at as u32 % 4, bytes: bytes as u32 }))
    }

    pub fn load_slice(&mut self, slice: Slice, outputs: Regs) {
        let mut words = operands_of(&slice.words);
        words[0] = self.extract(words[0], slice.at, unsigned(8 * slice.bytes.min(4)), 32);
        self.ir.assign(&outputs, &words);
    }

    pub fn store_slice(&mut self, slice: Slice, mut words: Operands) {
        words[0] = self.insert(slice.words[0].into(), slice.at, slice.bytes.min(4), words[0]);
        self.ir.assign(&slice.words, &words);
    }

    pub fn call(&mut self) -> Lowered {
        self.qualifiers.take("uni");
        let (_, terms) = self.operands_and_optional::<0>(4)?;
        let list = |terms: &'a [Term<'a>]| match terms {
            [Term { form: Form::List(inside), .. }, rest @ ..] => (&inside[..], rest),
            _ => (&[][..], terms),
        };
        let (result_terms, rest) = list(terms);
        let Some((function, rest)) = rest.split_first() else {
            return Err(self.error(self.qualifiers.mnemonic, "`call` needs a function"));
        };
        let mut results = Vec::new();
        for term in result_terms {
            let symbol = self.resolve(term.text)?;
            results.extend(self.words_of(term.text, symbol)?);
        }
        let argument_terms = list(rest).0;
        if self.module.is_external(function.text) {
            return self.call_runtime(function.text, argument_terms, &results);
        }
        let (callee, arguments) = match self.resolve(function.text)? {
            Symbol::Function(id) => (
                Callee::Direct(id),
                self.direct_arguments(function.text, id, argument_terms, &results)?,
            ),
            _ => {
                self.module.reach_indirectly()?;
                let address = self.read(function, Type::U64)?[0];
                (Callee::Indirect(address), self.arguments(argument_terms, &[])?)
            }
        };
        self.ir.emit(Op::Call { callee, arguments, results });
        Ok(())
    }

    fn direct_arguments(
        &mut self,
        name: &str,
        id: FunctionId,
        terms: &'a [Term<'a>],
        results: &[Reg],
    ) -> Parsed<Vec<Operand>> {
        let header = self.module.headers[id.0 as usize];
        let arguments = self.arguments(terms, &header.parameters)?;
        let words =
            |all: &[Declaration]| all.iter().map(Declaration::words).fold(0, usize::saturating_add);
        if header.is_kernel
            || (arguments.len(), results.len())
                != (words(&header.parameters), words(&header.results))
        {
            return Err(self.error(name, "this call does not match the function's parameters"));
        }
        self.module.reach(id);
        Ok(arguments)
    }

    /// A constant takes its width from its declaration.
    fn arguments(
        &mut self,
        terms: &'a [Term<'a>],
        declared: &[Declaration],
    ) -> Parsed<Vec<Operand>> {
        let mut words = Vec::new();
        for (index, term) in terms.iter().enumerate() {
            words.extend(match (&term.form, declared.get(index)) {
                (Form::Literal(_), Some(declared)) => self.read(term, declared.ty)?,
                _ => {
                    let symbol = self.resolve(term.text)?;
                    operands_of(&self.words_of(term.text, symbol)?)
                }
            });
        }
        Ok(words)
    }

    /// The functions that the driver supplies.
    fn call_runtime(&mut self, name: &'a str, terms: &'a [Term<'a>], results: &[Reg]) -> Lowered {
        let words = self.arguments(terms, &[])?;
        let pointer = |index: usize| Address::new(Space::Generic, &words[2 * index..], 0);
        let op = match (name, words.len()) {
            ("vprintf", 4) => {
                Op::Print(Printing::Call { format: pointer(0), arguments: pointer(1) })
            }
            ("__assertfail" | "__assert_fail", 2..) => {
                Op::Assert { condition: ZERO, message: Message::InMemory(pointer(0)) }
            }
            _ => return self.module.global(name).map(drop),
        };
        self.ir.emit(op);
        self.ir.assign(results, &[ZERO]);
        Ok(())
    }
}
