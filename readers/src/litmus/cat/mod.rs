//! Reads a `.cat` file and those that it includes.
//!
//! An include is looked for beside the including file, then among the built-in files, and is read
//! only once. The parts of herd's language that compute with sets of sets are errors that say so.

mod expressions;

use std::path::{Path, PathBuf};

use logos::{FilterResult, Lexer, Logos};
use warpsift_models::cat::syntax::{Form, Property, Statement};
use warpsift_models::cat::{Model, library};

use super::reader::look_up;
use crate::Input;
use crate::cursor::{Cursor, Parsed};

const MAX_FILES: usize = 64;

const PROPERTIES: [(&str, Property); 3] = [
    ("acyclic", Property::Acyclic),
    ("irreflexive", Property::Irreflexive),
    ("empty", Property::Empty),
];

#[derive(Logos, Clone, Copy, Debug, PartialEq)]
#[logos(skip r"\s+", skip(r"(//|#)[^\n]*", allow_greedy = true))]
enum Kind {
    #[regex(r"[A-Za-z_][A-Za-z0-9_.\-]*'*")]
    Name,
    #[regex(
        "let|rec|and|in|fun|as|include|show|unshow|flag|undefined_unless|procedure|call|end",
        priority = 9
    )]
    #[regex("acyclic|irreflexive|empty|with|from|try|begin|if|then|else", priority = 9)]
    Keyword,
    #[regex(
        r"match|enum|forall|instructions|assert|'[A-Za-z_][A-Za-z0-9_.\-]*|\+\+|\|\|",
        priority = 9
    )]
    Unsupported,
    #[regex(r#""[^"]*""#)]
    Text,
    #[regex(r"[0-9]+|[|&;\\*+?~=,:()\[\]{}]|->|\^(-1|\+|\*)")]
    Sign,
    #[token("(*", skip_comment)]
    Comment,
}

/// Comments nest.
fn skip_comment(lexer: &mut Lexer<Kind>) -> FilterResult<(), ()> {
    let (rest, mut at, mut depth) = (lexer.remainder().as_bytes(), 0, 1);
    while depth > 0 {
        match rest.get(at..at + 2) {
            Some(b"(*") => (at, depth) = (at + 2, depth + 1),
            Some(b"*)") => (at, depth) = (at + 2, depth - 1),
            Some(_) => at += 1,
            None => return FilterResult::Error(()),
        }
    }
    lexer.bump(at);
    FilterResult::Skip
}

struct Parser<'a> {
    cursor: Cursor<'a, Kind>,
    /// `None` in a built-in file, which includes only its own kind.
    folder: Option<&'a Path>,
    included: &'a mut Vec<PathBuf>,
}

/// One of [`library::MODELS`].
pub fn built_in_model(name: &str) -> Parsed<Model> {
    let file = format!("{name}.cat");
    let is_model = library::MODELS.iter().any(|(own, _)| *own == name);
    let text = library::file(&file).filter(|_| is_model).ok_or_else(|| {
        let names: Vec<_> = library::MODELS.iter().map(|(name, _)| *name).collect();
        warpsift_ir::InputError::new(format!("there is no model `{name}`"))
            .with_help(format!("use a `.cat` file, or one of {}", names.join(", ")))
    })?;
    compile(name, &Input::new(&file, text), None)
}

pub fn read_model(input: &Input) -> Parsed<Model> {
    if input.text.trim().is_empty() {
        return Err(warpsift_ir::InputError::new(format!("{} is empty", input.path))
            .with_help("a model that is meant to allow everything needs at least a title"));
    }
    compile(&input.path, input, Path::new(&input.path).parent())
}

fn compile(name: &str, input: &Input, folder: Option<&Path>) -> Parsed<Model> {
    let included = &mut vec![library::PRELUDE.into()];
    included.extend(folder.and_then(|_| Path::new(&input.path).canonicalize().ok()));
    let prelude = Input::new(library::PRELUDE, library::file(library::PRELUDE).unwrap_or(""));
    let mut statements = file(&prelude, None, included)?;
    statements.extend(file(input, folder, included)?);
    Model::compile(name, &statements)
}

fn file(
    input: &Input,
    folder: Option<&Path>,
    included: &mut Vec<PathBuf>,
) -> Parsed<Vec<Statement>> {
    let mut parser = Parser { cursor: Cursor::new(input)?, folder, included };
    while parser.cursor.eat_kind(Kind::Name).is_some() && parser.cursor.position < 2 {}
    parser.cursor.eat_kind(Kind::Text);
    let statements = parser.statements()?;
    if parser.cursor.at_end() { Ok(statements) } else { Err(parser.unexpected("a statement")) }
}

impl Parser<'_> {
    fn unexpected(&self, what: &str) -> warpsift_ir::InputError {
        let token = self.cursor.peek();
        match token.kind {
            Some(Kind::Unsupported) => {
                self.cursor.input.error(token.span(), format!("`{}` is not supported", token.text))
            }
            _ => self.cursor.expected(what),
        }
    }

    fn name(&mut self) -> Parsed<String> {
        Ok(self.cursor.expect_kind(Kind::Name, "a name")?.text.to_owned())
    }

    fn statements(&mut self) -> Parsed<Vec<Statement>> {
        self.cursor.enter()?;
        let mut statements = Vec::new();
        while !(self.cursor.at_end() || self.cursor.at("end") || self.cursor.at("else")) {
            self.statement(&mut statements)?;
        }
        self.cursor.leave();
        Ok(statements)
    }

    fn statement(&mut self, into: &mut Vec<Statement>) -> Parsed<()> {
        match self.cursor.advance().text {
            "let" => into.push(Statement::Let(self.bindings()?)),
            "include" => into.extend(self.include()?),
            "show" => into.extend(self.list(Self::shown)?),
            "unshow" => into.extend(self.list(Self::name)?.into_iter().map(Statement::Unshow)),
            "procedure" => {
                let (name, parameters) = (self.name()?, self.parameters()?);
                self.cursor.expect("=")?;
                into.push(Statement::Procedure { name, parameters, body: self.statements()? });
                self.cursor.expect("end")?;
            }
            "call" => {
                into.push(Statement::Call {
                    procedure: self.primary()?,
                    argument: self.primary()?,
                });
                self.alias()?;
            }
            "with" => {
                let name = self.name()?;
                self.cursor.expect("from")?;
                into.push(Statement::With { name, from: self.expression()? });
            }
            "if" => {
                self.variant()?;
                self.statements()?;
                if self.cursor.eat("else") {
                    into.extend(self.statements()?);
                }
                self.cursor.expect("end")?;
            }
            _ => {
                self.cursor.position -= 1;
                into.push(self.check()?);
            }
        }
        Ok(())
    }

    /// The test of an `if`. No variant is ever set, so it is false.
    fn variant(&mut self) -> Parsed<()> {
        self.cursor.eat("variant");
        self.cursor.expect_kind(Kind::Text, "the name of a variant, in quotes").map(drop)
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.cursor.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn alias(&mut self) -> Parsed<Option<String>> {
        self.cursor.eat("as").then(|| self.name()).transpose()
    }

    fn shown(&mut self) -> Parsed<Statement> {
        let relation = self.expression()?;
        match (self.alias()?, &relation.form) {
            (Some(name), _) => Ok(Statement::Show(name, relation)),
            (None, Form::Name(name)) => Ok(Statement::Show(name.clone(), relation)),
            (None, _) => Err(self.cursor.expected("`as`")),
        }
    }

    /// `undefined_unless` flags the executions in which its check fails.
    fn check(&mut self) -> Parsed<Statement> {
        let start = self.cursor.peek().start;
        let is_undefined = self.cursor.eat("undefined_unless");
        let is_flag = is_undefined || self.cursor.eat("flag");
        let negated = self.cursor.eat("~") != is_undefined;
        let property = look_up(&PROPERTIES, self.cursor.peek().text);
        let property =
            property.ok_or_else(|| self.unexpected("a statement such as `let` or `acyclic`"))?;
        self.cursor.advance();
        let of = self.expression()?;
        let written = &self.cursor.input.text[self.cursor.span_from(start)];
        let name = self
            .alias()?
            .unwrap_or_else(|| written.split_whitespace().collect::<Vec<_>>().join(" "));
        Ok(Statement::Check { property, negated, is_flag, of, name })
    }

    fn include(&mut self) -> Parsed<Vec<Statement>> {
        let token = self.cursor.expect_kind(Kind::Text, "a file name, in quotes")?;
        let (name, input) = (token.text.trim_matches('"'), self.cursor.input);
        let beside = self.folder.map(|folder| folder.join(name)).filter(|path| path.is_file());
        let identity =
            beside.as_ref().and_then(|path| path.canonicalize().ok()).unwrap_or(name.into());
        if self.included.contains(&identity) {
            return Ok(Vec::new());
        }
        if self.included.len() > MAX_FILES {
            return Err(input.error(token.span(), format!("a model has at most {MAX_FILES} files")));
        }
        self.included.push(identity);
        match (beside, library::file(name)) {
            (Some(path), _) => file(&Input::open(&path)?, path.parent(), self.included),
            (None, Some(text)) => file(&Input::new(name, text), None, self.included),
            (None, None) => Err(input.error(token.span(), format!("cannot find `{name}`"))),
        }
    }
}
