//! TOML values that know where they were written, so that every complaint has a place.

use std::ops::Range;
use std::path::PathBuf;

use toml::Spanned;
use toml::de::{DeTable, DeValue};
use warpsift_ir::{Excerpt, InputError, Type};

use super::{Number, type_named};
use crate::Input;

pub type Read<T> = Result<T, InputError>;

#[derive(Clone, Copy)]
pub struct Value<'a> {
    input: &'a Input,
    value: &'a Spanned<DeValue<'a>>,
}

/// A table all of whose keys are known.
pub struct Table<'a> {
    pub whole: Value<'a>,
    entries: &'a DeTable<'a>,
}

/// An entry of a table whose keys the user chooses.
#[derive(Clone, Copy)]
pub struct Named<'a> {
    pub name: &'a str,
    pub value: Value<'a>,
}

impl<'a> Value<'a> {
    pub fn new(input: &'a Input, value: &'a Spanned<DeValue<'a>>) -> Self {
        Value { input, value }
    }

    pub fn raw(self) -> &'a DeValue<'a> {
        self.value.get_ref()
    }

    pub fn span(self) -> Range<usize> {
        self.value.span()
    }

    pub fn excerpt(self) -> Excerpt {
        Excerpt { path: self.input.path.clone(), text: self.input.text.clone(), span: self.span() }
    }

    pub fn error(self, message: impl Into<String>) -> InputError {
        self.input.error(self.span(), message)
    }

    /// Places an error here, unless it has a place of its own.
    pub fn locate(self, mut error: InputError) -> InputError {
        error.at.get_or_insert_with(|| Box::new(self.excerpt()));
        error
    }

    pub fn expected(self, what: &str) -> InputError {
        let found = self.raw().type_str();
        let article = if found.starts_with(['a', 'i']) { "an" } else { "a" };
        self.error(format!("expected {what}, found {article} {found}"))
    }

    pub fn string(self) -> Read<&'a str> {
        self.raw().as_str().ok_or_else(|| self.expected("a string"))
    }

    pub fn path(self) -> Read<PathBuf> {
        Ok(super::beside(self.input, self.string()?))
    }

    pub fn boolean(self) -> Read<bool> {
        self.raw().as_bool().ok_or_else(|| self.expected("`true` or `false`"))
    }

    pub fn element_type(self) -> Read<Type> {
        type_named(self.string()?).map_err(|error| self.locate(error))
    }

    pub fn number(self) -> Read<Number> {
        let number = match self.raw() {
            DeValue::Integer(digits) => {
                i128::from_str_radix(digits.as_str(), digits.radix()).ok().map(Number::Integer)
            }
            DeValue::Float(digits) => Number::parse(digits.as_str()),
            DeValue::Boolean(truth) => Some(Number::Integer((*truth).into())),
            _ => return Err(self.expected("a number")),
        };
        number.ok_or_else(|| self.error("this number is too large"))
    }

    pub fn integer<T: TryFrom<i128>>(self) -> Read<T> {
        match self.raw().is_integer().then(|| self.number()).transpose()? {
            Some(Number::Integer(integer)) => T::try_from(integer).map_err(|_| {
                let fault = if integer < 0 { "negative" } else { "too large" };
                self.error(format!("{integer} is out of range: it is {fault}"))
            }),
            _ => Err(self.expected("a whole number")),
        }
    }

    pub fn list<T>(self, read: impl FnMut(Value<'a>) -> Read<T>) -> Read<Vec<T>> {
        let items = self.raw().as_array().ok_or_else(|| self.expected("a list"))?;
        items.iter().map(|item| Value::new(self.input, item)).map(read).collect()
    }

    fn entries(self) -> Read<&'a DeTable<'a>> {
        self.raw().as_table().ok_or_else(|| self.expected("a table"))
    }

    pub fn table(self, known: &[&str]) -> Read<Table<'a>> {
        let entries = self.entries()?;
        let unknown = entries.keys().filter(|key| !known.contains(&key.get_ref().as_ref()));
        match unknown.min_by_key(|key| key.span().start) {
            Some(key) => Err(self
                .input
                .error(key.span(), format!("unknown key `{}`", key.get_ref()))
                .with_help(format!("the keys here are `{}`", known.join("`, `")))
                .suggesting(key.get_ref(), known.iter().copied())),
            None => Ok(Table { whole: self, entries }),
        }
    }
}

impl<'a> Table<'a> {
    pub fn get(&self, key: &str) -> Option<Value<'a>> {
        self.entries.get(key).map(|value| Value::new(self.whole.input, value))
    }

    pub fn require(&self, key: &str) -> Read<Value<'a>> {
        self.get(key).ok_or_else(|| self.whole.error(format!("`{key}` is missing")))
    }

    pub fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(Value<'a>) -> Read<T>,
    ) -> Read<Option<T>> {
        self.get(key).map(read).transpose()
    }

    /// The one of these keys that is given, if any is.
    pub fn one_of(&self, keys: &[&'static str]) -> Read<Option<(&'static str, Value<'a>)>> {
        let mut given = keys.iter().filter_map(|&key| Some((key, self.get(key)?)));
        match (given.next(), given.next()) {
            (Some((first, _)), Some((second, value))) => {
                Err(value.error(format!("`{first}` and `{second}` cannot be given together")))
            }
            (first, _) => Ok(first),
        }
    }

    /// The entries of the table under a key, in the order written.
    pub fn named(&self, key: &str) -> Read<Vec<Named<'a>>> {
        let entries = self.optional(key, Value::entries)?.into_iter().flatten();
        let mut named: Vec<_> = entries
            .map(|(name, value)| Named {
                name: name.get_ref(),
                value: Value::new(self.whole.input, value),
            })
            .collect();
        named.sort_by_key(|entry| entry.value.span().start);
        Ok(named)
    }
}
