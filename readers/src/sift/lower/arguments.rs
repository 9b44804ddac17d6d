//! The arguments of a built-in function. It takes those that it knows; any left over is an error.

use smallvec::SmallVec;
use warpsift_ir::{Op, Operand};

use super::Lowering;
use super::place::Place;
use super::value::{Scalar, Value};
use crate::cursor::Parsed;
use crate::sift::ast::{Attribute, Call, Expr, Span};

const MAX_ARGUMENTS: usize = 64;

pub type BuiltIn =
    (&'static str, for<'a> fn(&mut Lowering<'a>, &mut Arguments<'a>) -> Parsed<Value<'a>>);

pub struct Arguments<'a> {
    name: &'a str,
    pub span: &'a Span,
    /// Something reads the call's result.
    pub is_used: bool,
    pub positional: SmallVec<[&'a Expr<'a>; 6]>,
    named: SmallVec<[&'a Attribute<'a>; 4]>,
    /// What the function asked for, to suggest from.
    words_asked: SmallVec<[&'static str; 32]>,
    names_asked: SmallVec<[&'static str; 8]>,
}

impl<'a> Arguments<'a> {
    pub fn named(&mut self, name: &'static str) -> Option<&'a Expr<'a>> {
        self.names_asked.push(name);
        let index = self.named.iter().position(|argument| argument.name.text == name)?;
        Some(&self.named.remove(index).value)
    }

    pub fn optional(&mut self) -> Option<&'a Expr<'a>> {
        (!self.positional.is_empty()).then(|| self.positional.remove(0))
    }
}

impl<'a> Lowering<'a> {
    pub(super) fn arguments(
        &self,
        call: &'a Call<'a>,
        span: &'a Span,
        is_used: bool,
    ) -> Parsed<Arguments<'a>> {
        if call.positional.len() + call.named.len() > MAX_ARGUMENTS {
            return Err(self.error(span, format!("a call has {MAX_ARGUMENTS} arguments at most")));
        }
        Ok(Arguments {
            name: call.name.text,
            span,
            is_used,
            positional: call.positional.iter().collect(),
            named: call.named.iter().collect(),
            words_asked: SmallVec::new(),
            names_asked: SmallVec::new(),
        })
    }

    pub(super) fn finish_arguments(&mut self, arguments: &Arguments<'a>) -> Parsed<()> {
        let (span, written, known) = match (arguments.positional.first(), arguments.named.first()) {
            (Some(extra), _) => {
                let word = self.word(extra).unwrap_or(self.text(&extra.span));
                (extra.span.clone(), word, &arguments.words_asked[..])
            }
            (_, Some(extra)) => (extra.name.span(), extra.name.text, &arguments.names_asked[..]),
            _ => return Ok(()),
        };
        let error = self.error(&span, format!("this `{}` cannot take `{written}`", arguments.name));
        let others = known.iter().copied().filter(|&word| word != written);
        Err(match known {
            [] => error,
            _ => error
                .with_help(format!("it takes: {}", known.join(", ")))
                .suggesting(written, others),
        })
    }

    pub(super) fn next(&self, arguments: &mut Arguments<'a>, what: &str) -> Parsed<&'a Expr<'a>> {
        let (name, span) = (arguments.name, arguments.span);
        arguments.optional().ok_or_else(|| self.error(span, format!("`{name}` needs {what}")))
    }

    pub(super) fn next_value(
        &mut self,
        arguments: &mut Arguments<'a>,
        what: &str,
    ) -> Parsed<(Value<'a>, &'a Span)> {
        let expr = self.next(arguments, what)?;
        Ok((self.eval(expr)?, &expr.span))
    }

    pub(super) fn next_scalar(
        &mut self,
        arguments: &mut Arguments<'a>,
        what: &str,
    ) -> Parsed<Scalar> {
        let (value, span) = self.next_value(arguments, what)?;
        self.scalar(&value, span)
    }

    pub(super) fn next_word(
        &mut self,
        arguments: &mut Arguments<'a>,
        what: &str,
    ) -> Parsed<Operand> {
        let expr = self.next(arguments, what)?;
        self.eval_word(expr)
    }

    pub(super) fn next_place(
        &mut self,
        arguments: &mut Arguments<'a>,
        what: &str,
    ) -> Parsed<Place> {
        let expr = self.next(arguments, what)?;
        self.place(expr)
    }

    pub(super) fn named_word(
        &mut self,
        arguments: &mut Arguments<'a>,
        name: &'static str,
    ) -> Parsed<Option<Operand>> {
        arguments.named(name).map(|expr| self.eval_word(expr)).transpose()
    }

    /// Takes the first remaining argument that is one of these words.
    pub(super) fn choice<T: Copy>(
        &mut self,
        arguments: &mut Arguments<'a>,
        choices: &[(&'static str, T)],
    ) -> Parsed<Option<T>> {
        arguments.words_asked.extend(choices.iter().map(|choice| choice.0));
        for index in 0..arguments.positional.len() {
            let word = self.word(arguments.positional[index])?;
            if let Some(&(_, meaning)) = choices.iter().find(|choice| choice.0 == word) {
                arguments.positional.remove(index);
                return Ok(Some(meaning));
            }
        }
        Ok(None)
    }

    pub(super) fn flag(
        &mut self,
        arguments: &mut Arguments<'a>,
        word: &'static str,
    ) -> Parsed<bool> {
        Ok(self.choice(arguments, &[(word, ())])?.is_some())
    }

    /// `name=word`.
    pub(super) fn named_choice<T: Copy>(
        &mut self,
        arguments: &mut Arguments<'a>,
        name: &'static str,
        choices: &[(&'static str, T)],
    ) -> Parsed<Option<T>> {
        let Some(expr) = arguments.named(name) else { return Ok(None) };
        let word = self.word(expr)?;
        let found = choices.iter().find(|choice| choice.0 == word).map(|choice| Some(choice.1));
        found.ok_or_else(|| {
            let words: Vec<&str> = choices.iter().map(|choice| choice.0).collect();
            self.error(&expr.span, format!("`{name}` cannot be `{word}`"))
                .with_help(format!("it takes: {}", words.join(", ")))
        })
    }

    /// A call that is one instruction and gives no value.
    pub(super) fn perform(&mut self, arguments: &Arguments, op: Op) -> Parsed<Value<'a>> {
        self.emit(arguments.span, op);
        Ok(Value::Nothing)
    }
}
