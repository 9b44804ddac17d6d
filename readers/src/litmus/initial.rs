//! The block of initial values and aliases that opens a test.

use warpsift_models::litmus::{Address, Test};

use super::lexer::Kind;
use super::reader::{Reader, ThreadName};
use crate::cursor::{Parsed, Token};

/// It is read before its thread is.
pub struct InitialRegister<'a> {
    thread: ThreadName,
    name: &'a str,
    value: i32,
}

impl<'a> Reader<'a> {
    pub fn initial_state(&mut self) -> Parsed<Vec<InitialRegister<'a>>> {
        let mut registers = Vec::new();
        self.block(|reader| {
            if !reader.at_thread_prefix() {
                return reader.initial_location();
            }
            let thread = reader.thread_name()?;
            reader.cursor.expect(":")?;
            let name = reader.word("a register")?;
            if registers.len() == Test::MAX_INSTRUCTIONS {
                return Err(reader.error(name.span(), "too many registers have initial values"));
            }
            reader.cursor.expect("=")?;
            registers.push(InitialRegister { thread, name: name.text, value: reader.integer()? });
            Ok(())
        })?;
        Ok(registers)
    }

    pub fn set_registers(&mut self, registers: Vec<InitialRegister>) -> Parsed<()> {
        for InitialRegister { thread, name, value } in registers {
            let thread = self.thread(&thread)?;
            let register = self.register(thread, name);
            self.test.threads[thread].registers[register].initial = value;
        }
        Ok(())
    }

    /// `{ item; item }`, where the last `;` is optional.
    pub fn block(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<()>) -> Parsed<()> {
        self.cursor.expect("{")?;
        while !self.cursor.eat("}") {
            if !self.cursor.eat(";") {
                item(self)?;
                if !self.cursor.at("}") {
                    self.cursor.expect(";")?;
                }
            }
        }
        Ok(())
    }

    fn initial_location(&mut self) -> Parsed<()> {
        while self.eat_type() {}
        let bracketed = self.cursor.eat("[");
        let name = self.word("a location")?;
        if bracketed {
            self.cursor.expect("]")?;
        }
        if self.cursor.at("@") || self.cursor.at("aliases") {
            return self.alias(name);
        }
        if self.cursor.eat("[") {
            return self.array(name);
        }
        let location = self.address(name)?.location;
        if self.cursor.eat("=") {
            self.test.locations[location].initial = self.integer()?;
        }
        Ok(())
    }

    fn array(&mut self, name: Token<'a, Kind>) -> Parsed<()> {
        let stated = if self.cursor.at("]") { None } else { Some(self.integer()?.max(0) as usize) };
        self.cursor.expect("]")?;
        let mut values = Vec::new();
        if self.cursor.eat("=") {
            self.cursor.expect("{")?;
            while values.is_empty() || self.cursor.eat(",") {
                values.push(self.integer()?);
            }
            self.cursor.expect("}")?;
        }
        let length = stated.unwrap_or(values.len());
        if length < values.len().max(1) {
            return Err(self.error(self.cursor.span_from(name.start), "this array is too short"));
        }
        let first = self.declare(name, Some(length))?.location;
        self.test.locations[first..]
            .iter_mut()
            .zip(values)
            .for_each(|(at, value)| at.initial = value);
        Ok(())
    }

    /// A generic alias is a second virtual address. One for another proxy is the same address.
    fn alias(&mut self, name: Token<'a, Kind>) -> Parsed<()> {
        let mut is_new_address = true;
        if self.cursor.eat("@") {
            is_new_address = self.cursor.at("generic");
            if !["generic", "surface", "texture", "constant"].iter().any(|it| self.cursor.eat(it)) {
                return Err(self.cursor.expected("`generic`, `surface`, `texture` or `constant`"));
            }
        }
        self.cursor.expect("aliases")?;
        let original = self.word("a location")?;
        let original = self.address(original)?;
        let alias = if is_new_address { self.addresses.len() } else { original.alias };
        self.name_address(name, Address { alias, ..original }).map(drop)
    }
}
