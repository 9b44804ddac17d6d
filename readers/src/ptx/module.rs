//! A module's symbols, and which of its functions have been reached.

use hashbrown::HashMap;
use warpsift_ir::*;

use super::fragments::Layouts;
use super::lines::Lines;
use super::parse;
use super::syntax::{Header, Outline, Statement, Term, error_at, walk};
use crate::cursor::Parsed;
use crate::{Input, names};

/// Code with none of these cannot tell one CTA of a cluster from another by an address.
const CLUSTER_FEATURES: [&str; 8] = [
    "cta_group::2",
    "mapa.",
    "getctarank.",
    "multicast::cluster",
    "barrier.cluster",
    "%cluster_cta",
    ".explicitcluster",
    ".reqnctapercluster",
];

#[derive(Clone, Copy)]
pub enum Global {
    Variable(VariableId),
    Function(FunctionId),
}

/// Why a name that is declared has no definition here.
#[derive(Clone, Copy, PartialEq)]
pub enum Absent {
    External,
    Opaque,
}

pub struct Module<'a> {
    pub input: &'a Input,
    pub target: &'a Target,
    pub outline: &'a Outline<'a>,
    pub symbols: HashMap<&'a str, Result<Global, Absent>>,
    pub variables: Vec<Variable>,
    pub reserved_scratch: Option<VariableId>,
    pub lines: Lines<'a>,
    pub layouts: Layouts,
    pub addresses_hold_rank: bool,
    /// Indexed by [`FunctionId`].
    pub headers: Vec<&'a Header<'a>>,
    pub address_taken: Vec<bool>,
    pub is_reached: Vec<bool>,
    pub reached: Vec<FunctionId>,
    calls_indirectly: bool,
}

impl<'a> Module<'a> {
    pub fn new(input: &'a Input, target: &'a Target, outline: &'a Outline<'a>) -> Parsed<Self> {
        let headers: Vec<_> = outline.functions.iter().filter(|one| one.body.is_some()).collect();
        let mut module = Module {
            input,
            target,
            outline,
            symbols: HashMap::new(),
            variables: Vec::new(),
            reserved_scratch: None,
            lines: Lines::new(input, &outline.files),
            layouts: Layouts::default(),
            addresses_hold_rank: CLUSTER_FEATURES.iter().any(|text| input.text.contains(text)),
            address_taken: vec![false; headers.len()],
            is_reached: vec![false; headers.len()],
            reached: Vec::new(),
            calls_indirectly: false,
            headers,
        };
        module.declare_functions(outline)?;
        module.declare_variables(&outline.variables)?;
        Ok(module)
    }

    pub fn error(&self, part: &str, message: impl Into<String>) -> InputError {
        error_at(self.input, part, message)
    }

    pub fn define(&mut self, name: &'a str, global: Global) -> Parsed<()> {
        match self.symbols.insert(name, Ok(global)) {
            None | Some(Err(Absent::External)) => Ok(()),
            Some(_) => Err(self.error(name, format!("`{name}` is defined twice"))),
        }
    }

    fn declare_functions(&mut self, outline: &Outline<'a>) -> Parsed<()> {
        self.symbols.extend(outline.opaque.iter().map(|&name| (name, Err(Absent::Opaque))));
        self.symbols
            .extend(outline.functions.iter().map(|one| (one.symbol, Err(Absent::External))));
        for index in 0..self.headers.len() {
            self.define(self.headers[index].symbol, Global::Function(FunctionId(index as u32)))?;
        }
        for &(alias, name) in &outline.aliases {
            self.define(alias, self.global(name)?)?;
        }
        Ok(())
    }

    /// A variable or a function that is defined in this module.
    pub fn global(&self, name: &str) -> Parsed<Global> {
        match self.symbols.get(name) {
            Some(Err(Absent::External)) => Err(self
                .error(name, format!("`{}` is not defined in this file", names::of_function(name)))
                .with_help("code from other files and from the device runtime is not modelled")),
            Some(Err(Absent::Opaque)) => {
                Err(self.error(name, "textures and surfaces are not modelled"))
            }
            Some(&Ok(global)) => Ok(global),
            None => Err(self
                .error(name, format!("`{name}` is not declared"))
                .suggesting(name, self.symbols.keys().copied())),
        }
    }

    pub fn is_external(&self, name: &str) -> bool {
        matches!(self.symbols.get(name), Some(Err(Absent::External)))
    }

    pub fn reach(&mut self, id: FunctionId) {
        if !std::mem::replace(&mut self.is_reached[id.0 as usize], true) {
            self.reached.push(id);
        }
    }

    /// Reaches every function whose address is taken, even by a kernel that is not wanted: that
    /// one may have left the address in memory.
    pub fn reach_indirectly(&mut self) -> Parsed<()> {
        if std::mem::replace(&mut self.calls_indirectly, true) {
            return Ok(());
        }
        for text in self.headers.iter().filter_map(|header| header.body) {
            walk(&parse::body(self.input, text)?, &mut |statement| {
                let Statement::Instruction(instruction) = statement else { return };
                let operands = instruction.operands.iter().filter(|_| instruction.opcode != "call");
                for name in operands.filter_map(Term::name) {
                    if let Some(Ok(Global::Function(id))) = self.symbols.get(name) {
                        self.address_taken[id.0 as usize] = true;
                    }
                }
            });
        }
        for index in 0..self.headers.len() {
            if self.address_taken[index] && !self.headers[index].is_kernel {
                self.reach(FunctionId(index as u32));
            }
        }
        Ok(())
    }
}
