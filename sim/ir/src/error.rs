//! Input that is bad or not modelled.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::{Origin, Sources, line_and_column};

#[derive(Clone, Debug, PartialEq)]
pub struct InputError {
    pub message: String,
    pub at: Option<Box<Excerpt>>,
    pub help: Option<String>,
}

/// The bytes of a file that an error is about.
#[derive(Clone, Debug, PartialEq)]
pub struct Excerpt {
    pub path: String,
    pub text: Arc<str>,
    pub span: Range<usize>,
}

impl InputError {
    pub fn new(message: impl Into<String>) -> Self {
        InputError { message: message.into(), at: None, help: None }
    }

    pub fn at(mut self, path: &str, text: &Arc<str>, span: Range<usize>) -> Self {
        self.at = Some(Box::new(Excerpt { path: path.to_owned(), text: text.clone(), span }));
        self
    }

    /// Places the error at an instruction of a program's input.
    pub fn at_origin(self, sources: &Sources, origin: Origin) -> Self {
        match sources.files.first().and_then(|file| Some((file, file.text.as_ref()?))) {
            Some((file, text)) => self.at(&file.path, text, origin.span()),
            None => self,
        }
    }

    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Suggests the closest of the known names, if one is close.
    pub fn suggesting<'a>(self, written: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let distances =
            known.into_iter().map(|name| (strsim::damerau_levenshtein(written, name), name));
        match distances.min().filter(|&(distance, _)| distance <= written.len().max(3) / 3) {
            Some((_, name)) => self.with_help(format!("did you mean `{name}`?")),
            None => self,
        }
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(at) = &self.at {
            let (line, column) = line_and_column(&at.text, at.span.start);
            write!(f, "{}:{line}:{column}: ", at.path)?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for InputError {}

/// Such as "1 argument" and "2 arguments".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
