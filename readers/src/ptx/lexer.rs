//! Tokens.
//!
//! In a module, a function's body or a debug section is a single token, found by counting braces.
//! A text that starts with a brace is such a body, and its braces are ordinary punctuation.

use logos::{Lexer, Logos};

#[derive(Default)]
pub struct Context {
    in_body: bool,
    in_initialiser: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Logos)]
#[logos(extras = Context)]
#[logos(skip r"[ \t\r\n\f]+")]
#[logos(skip(r"//[^\n]*", allow_greedy = true))]
#[logos(skip r"/\*[^*]*\*+([^/*][^*]*\*+)*/")]
pub enum Kind {
    /// A name, or an opcode with its qualifiers.
    #[regex(r"([a-zA-Z_$]|%[a-zA-Z0-9_$])[a-zA-Z0-9_$]*(\.[a-zA-Z0-9_]+(::[a-zA-Z0-9_]+)*)*")]
    Word,
    #[regex(r"\.[a-zA-Z_][a-zA-Z0-9_]*(::[a-zA-Z0-9_]+)*")]
    Directive,
    #[regex(r"[0-9][0-9a-zA-Z]*|[0-9]+(\.[0-9]*)?([eE][+-]?[0-9]+)?")]
    Number,
    #[regex(r#""([^"\\\n]|\\[^\n])*""#)]
    Text,
    #[regex(r"[-+*/%&|^~!?:,@()\[\]<>}]|<<|>>|<=|>=|==|!=|&&|\|\|")]
    #[token("=", |lexer| lexer.extras.in_initialiser = true)]
    #[token(";", |lexer| lexer.extras.in_initialiser = false)]
    Punctuation,
    #[token("{", open_brace)]
    Block,
    /// A block that the end of the file cuts short.
    Unclosed,
}

fn open_brace(lexer: &mut Lexer<Kind>) -> Kind {
    lexer.extras.in_body |= lexer.span().start == 0;
    if lexer.extras.in_body || lexer.extras.in_initialiser {
        return Kind::Punctuation;
    }
    let length = length_to_closing_brace(lexer.remainder());
    lexer.bump(length.unwrap_or(lexer.remainder().len()));
    if length.is_some() { Kind::Block } else { Kind::Unclosed }
}

fn length_to_closing_brace(text: &str) -> Option<usize> {
    let (mut at, mut depth) = (0, 1);
    while depth > 0 {
        at += text.as_bytes()[at..].iter().position(|byte| b"{}/\"".contains(byte))?;
        let rest = &text[at..];
        at += match rest.as_bytes() {
            [b'/', b'/', ..] => rest.find('\n')?,
            [b'/', b'*', ..] => rest[2..].find("*/")? + 4,
            [b'"', ..] => rest[1..].find(['"', '\n'])? + 2,
            _ => 1,
        };
        depth += i64::from(rest.starts_with('{')) - i64::from(rest.starts_with('}'));
    }
    Some(at)
}
