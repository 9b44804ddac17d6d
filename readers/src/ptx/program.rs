//! Lowers the functions that the wanted kernels reach, and makes a program of them.

use warpsift_ir::*;

use super::module::Module;
use super::syntax::{Header, span_of};
use super::{lower, parse};
use crate::cursor::Parsed;
use crate::{declarations, names};

impl<'a> Module<'a> {
    pub fn into_program(mut self, wanted: &dyn Fn(&str) -> bool) -> Parsed<Program> {
        let mut functions: Vec<_> = self.headers.iter().map(|one| self.named(one)).collect();
        for (index, function) in functions.iter().enumerate() {
            if self.headers[index].is_kernel && (wanted(&function.symbol) || wanted(&function.name))
            {
                self.reach(FunctionId(index as u32));
            }
        }
        let mut done = 0;
        while let Some(&FunctionId(index)) = self.reached.get(done) {
            let (header, function) = (self.headers[index as usize], &mut functions[index as usize]);
            let body = parse::body(self.input, header.body.unwrap_or_default())?;
            *function = lower::function(&mut self, header, &body, std::mem::take(function))?;
            done += 1;
        }
        for (index, function) in functions.iter_mut().enumerate() {
            match self.is_reached[index] {
                true => function.address_taken = self.address_taken[index],
                false => *function = unread(std::mem::take(function)),
            }
        }
        let mut program = Program {
            language: Language::Ptx,
            functions,
            variables: self.variables,
            sources: self.lines.sources,
            ..Program::default()
        };
        declarations::add_to(&mut program);
        Ok(program)
    }

    fn named(&self, header: &Header) -> Function {
        Function {
            symbol: header.symbol.to_owned(),
            name: names::of_function(header.symbol),
            origin: Origin::new(span_of(self.input, header.symbol), None),
            ..Function::default()
        }
    }
}

/// Holds the place of a function that nothing reaches.
fn unread(function: Function) -> Function {
    let message = Message::Text("this function was not read".into());
    let mut builder = Builder::new(function);
    builder.emit(Op::Assert { condition: 0.into(), message });
    builder.function
}
