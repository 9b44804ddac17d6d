//! The qualifiers of the instruction being lowered, taken in any order.

use warpsift_ir::InputError;

use super::Lowered;
use crate::Input;
use crate::cursor::Parsed;
use crate::ptx::syntax::{Instruction, error_at};
use crate::ptx::types::{Ty, TypeSet};

pub struct Qualifiers<'a> {
    input: &'a Input,
    pub opcode: &'a str,
    pub mnemonic: &'a str,
    left: Vec<&'a str>,
    /// What was looked for and not found: the names that a misspelling may have meant.
    missed: Vec<&'static str>,
}

impl<'a> Qualifiers<'a> {
    pub fn new(input: &'a Input) -> Self {
        Qualifiers { input, opcode: "", mnemonic: "", left: Vec::new(), missed: Vec::new() }
    }

    pub fn begin(&mut self, instruction: &Instruction<'a>) {
        (self.opcode, self.mnemonic) = (instruction.opcode, instruction.mnemonic);
        self.left.extend(instruction.qualifiers());
        self.missed.clear();
    }

    /// The first that `parse` accepts.
    pub fn parse<T>(&mut self, parse: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let mut found = self.left.iter().enumerate();
        let (index, value) = found.find_map(|(index, name)| Some((index, parse(name)?)))?;
        self.left.remove(index);
        Some(value)
    }

    /// The meaning of the first that is among these.
    pub fn choose<T: Copy>(&mut self, options: &[(&'static str, T)]) -> Option<T> {
        let chosen = self.parse(|name| Some(options.iter().find(|option| option.0 == name)?.1));
        if chosen.is_none() && !self.left.is_empty() {
            self.missed.extend(options.iter().map(|option| option.0));
        }
        chosen
    }

    pub fn one_of<T: Copy>(&mut self, options: &[(&'static str, T)]) -> Parsed<T> {
        self.choose(options).ok_or_else(|| self.lacks(options.iter().map(|option| option.0)))
    }

    pub fn take(&mut self, name: &'static str) -> bool {
        self.choose(&[(name, ())]).is_some()
    }

    pub fn take_any(&mut self, names: &[&'static str]) -> Option<&'static str> {
        names.iter().copied().find(|name| self.take(name))
    }

    pub fn require(&mut self, names: &[&'static str]) -> Lowered {
        names.iter().try_for_each(|&name| self.one_of(&[(name, ())]))
    }

    pub fn require_any(&mut self, names: &[&'static str]) -> Parsed<&'static str> {
        self.take_any(names).ok_or_else(|| self.lacks(names.iter().copied()))
    }

    pub fn peek_type(&self) -> Option<Ty> {
        self.left.iter().find_map(|name| Ty::named(name))
    }

    /// The first type that is left, which must be in one of these sets.
    pub fn ty(&mut self, allowed: &[TypeSet]) -> Parsed<Ty> {
        match self.parse(|name| Some((name, Ty::named(name)?))) {
            Some((name, ty)) if allowed.iter().any(|set| set.contains(&name)) => Ok(ty),
            Some((name, _)) => Err(self.not_modelled(name)),
            None => Err(self.lacks(allowed.concat())),
        }
    }

    /// How many elements a vector has; 1 for a scalar.
    pub fn vector(&mut self) -> usize {
        self.choose(&[("v2", 2), ("v4", 4), ("v8", 8)]).unwrap_or(1)
    }

    pub fn finish(&self) -> Lowered {
        match self.left.first() {
            Some(name) => Err(self.not_modelled(name).suggesting(name, self.missed.clone())),
            None => Ok(()),
        }
    }

    /// Refuses qualifiers that are known and cannot be modelled, before they confuse the rest.
    pub fn refuse(&mut self, is_refused: impl Fn(&str) -> bool) -> Lowered {
        match self.left.iter().find(|name| is_refused(name)) {
            Some(name) => Err(self.not_modelled(name)),
            None => Ok(()),
        }
    }

    pub fn bad_combination(&self) -> InputError {
        error_at(self.input, self.mnemonic, format!("`{}` is not modelled", self.mnemonic))
    }

    fn not_modelled(&self, name: &str) -> InputError {
        let message = format!("`.{name}` in `{}` is unknown or not modelled", self.mnemonic);
        error_at(self.input, name, message)
    }

    fn lacks(&self, options: impl IntoIterator<Item = &'static str>) -> InputError {
        let options: Vec<_> = options.into_iter().collect();
        let unknown = self.left.iter().filter(|name| Ty::named(name).is_none());
        let mut guesses =
            unknown.map(|name| self.not_modelled(name).suggesting(name, options.clone()));
        guesses.find(|error| error.help.is_some()).unwrap_or_else(|| {
            let which = if options.len() > 1 { "one of " } else { "" };
            self.bad_combination()
                .with_help(format!("it needs {which}`.{}`", options.join("`, `.")))
        })
    }
}
