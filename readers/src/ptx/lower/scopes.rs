//! The names that a function declares. Each pair of braces is a scope.

use hashbrown::HashMap;
use warpsift_ir::{BlockId, FunctionId, Reg, Regs, Space, VariableId};

use super::{Lowered, Lowering};
use crate::cursor::Parsed;
use crate::ptx::module::Global;
use crate::ptx::syntax::{Declaration, Statement, Storage};

/// Above the 32,764 bytes that a kernel's parameters may take together.
const MAX_PARAMETER_BYTES: usize = 1 << 16;
/// Hundreds of times what the largest unrolled kernels declare.
const MAX_WORDS: u32 = 1 << 24;

#[derive(Clone, Copy)]
pub enum Symbol<'a> {
    Register(Register),
    /// A parameter of a function or of a call, held in consecutive words.
    Words {
        first: Reg,
        count: usize,
    },
    KernelParameter {
        offset: u32,
    },
    Variable(VariableId),
    Function(FunctionId),
    Label(BlockId),
    BranchTargets(&'a [&'a str]),
}

#[derive(Clone, Copy)]
pub struct Register {
    first: Reg,
    /// Of one element.
    pub bits: u32,
    pub vector: usize,
}

impl Register {
    pub fn words(self) -> Regs {
        consecutive(self.first, self.bits.div_ceil(32) as usize * self.vector)
    }

    pub fn element(self, index: usize) -> Register {
        let first = Reg(self.first.0 + index as u32 * self.bits.div_ceil(32));
        Register { first, vector: 1, ..self }
    }
}

pub fn consecutive(first: Reg, count: usize) -> Regs {
    (first.0..).take(count).map(Reg).collect()
}

#[derive(Default)]
pub struct Names<'a> {
    symbols: HashMap<&'a str, Symbol<'a>>,
    /// Declarations such as `%r<9>`. A member gets its words when it is first named.
    families: HashMap<&'a str, &'a Declaration<'a>>,
}

impl<'a> Lowering<'a, '_> {
    fn innermost(&mut self) -> &mut Names<'a> {
        self.scopes.last_mut().expect("the parameters' scope is never left")
    }

    pub fn bind(&mut self, name: &'a str, symbol: Symbol<'a>) -> Lowered {
        match self.innermost().symbols.insert(name, symbol) {
            Some(_) => Err(self.error(name, format!("`{name}` is declared twice in one scope"))),
            None => Ok(()),
        }
    }

    /// Labels are known before the statements that they label.
    pub fn declare_labels(&mut self, statements: &'a [Statement<'a>]) -> Lowered {
        for statement in statements {
            match statement {
                Statement::Label(name) if self.jumped_to.contains(name) => {
                    let block = self.ir.new_block();
                    self.bind(name, Symbol::Label(block))?;
                }
                Statement::BranchTargets { name, labels } => {
                    self.bind(name, Symbol::BranchTargets(labels))?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub fn declare(&mut self, declared: &'a Declaration<'a>) -> Lowered {
        if declared.family.is_some() {
            self.innermost().families.insert(declared.name, declared);
            return Ok(());
        }
        if self.ir.function.register_count > MAX_WORDS {
            let message = format!("a function may use at most {MAX_WORDS} registers");
            return Err(self.error(declared.name, message));
        }
        let symbol = match declared.storage {
            Storage::Register => self.new_register(declared),
            Storage::Param => {
                self.check_parameter_size(declared, declared.bytes())?;
                Symbol::Words { first: self.new_words(declared), count: declared.words() }
            }
            _ => Symbol::Variable(self.new_variable(declared)?),
        };
        self.bind(declared.name, symbol)
    }

    pub fn check_parameter_size(&self, declared: &Declaration, bytes: usize) -> Lowered {
        if bytes > MAX_PARAMETER_BYTES {
            let message = format!("parameters may take at most {MAX_PARAMETER_BYTES} bytes");
            return Err(self.error(declared.name, message));
        }
        Ok(())
    }

    pub fn new_variable(&mut self, declared: &Declaration) -> Parsed<VariableId> {
        let id = self.module.add_variable(declared)?;
        self.module.initialise(id, declared)?;
        if self.space_of(id) == Space::Local {
            self.ir.function.locals.push(id);
        }
        Ok(id)
    }

    pub fn space_of(&self, id: VariableId) -> Space {
        self.module.variables[id.0 as usize].space
    }

    fn new_words(&mut self, declared: &Declaration) -> Reg {
        let first = Reg(self.ir.function.register_count);
        self.ir.function.register_count += declared.words() as u32;
        first
    }

    fn new_register(&mut self, declared: &Declaration) -> Symbol<'a> {
        let first = self.new_words(declared);
        Symbol::Register(Register { first, bits: declared.ty.bits(), vector: declared.vector })
    }

    /// A name that this function declares.
    pub fn find(&mut self, name: &'a str) -> Option<Symbol<'a>> {
        let stem = name.trim_end_matches(|character: char| character.is_ascii_digit());
        for depth in (0..self.scopes.len()).rev() {
            let scope = &self.scopes[depth];
            if let Some(&symbol) = scope.symbols.get(name) {
                return Some(symbol);
            }
            if let Some(&declared) = scope.families.get(stem)
                && name[stem.len()..].parse().is_ok_and(|n: usize| Some(n) < declared.family)
            {
                let symbol = self.new_register(declared);
                self.scopes[depth].symbols.insert(name, symbol);
                return Some(symbol);
            }
        }
        self.find_element(name)
    }

    /// One of this function's parameters, even where the body has declared its name again.
    pub fn own_parameter(&self, name: &str) -> Parsed<Symbol<'a>> {
        let found = self.scopes[0].symbols.get(name).copied();
        found.ok_or_else(|| self.error(name, "a parameter cannot be a family of registers"))
    }

    /// `v.x` of a vector register `v`.
    fn find_element(&mut self, name: &'a str) -> Option<Symbol<'a>> {
        let (whole, field) = name.split_once('.').filter(|(_, field)| field.len() == 1)?;
        let index = "xyzw".find(field).or("rgba".find(field))?;
        let Symbol::Register(register) = self.find(whole)? else { return None };
        (register.vector > index.max(1)).then(|| Symbol::Register(register.element(index)))
    }

    pub fn resolve(&mut self, name: &'a str) -> Parsed<Symbol<'a>> {
        if let Some(symbol) = self.find(name) {
            return Ok(symbol);
        }
        match self.module.global(name) {
            Ok(Global::Variable(id)) => Ok(Symbol::Variable(id)),
            Ok(Global::Function(id)) => Ok(Symbol::Function(id)),
            Err(error) if error.help.is_some() => Err(error),
            Err(error) => {
                let locals = self.scopes.iter().flat_map(|scope| scope.symbols.keys().copied());
                Err(error.suggesting(name, locals.chain(super::special::NAMES)))
            }
        }
    }
}
