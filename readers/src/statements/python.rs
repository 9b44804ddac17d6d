//! The statements of Python.

use std::ops::Range;

use logos::Logos;

use super::{Form, Statement, Statements};

#[derive(Logos, Clone, Copy, PartialEq)]
#[logos(skip r"[ \t\r]+|\\\r?\n")]
#[logos(skip(r"#[^\n]*", allow_greedy = true))]
enum Token {
    #[token("\n")]
    Newline,
    #[regex(r"[(\[{]")]
    Opening,
    #[regex(r"[)\]}]")]
    Closing,
    #[regex(r#""""([^"]|"[^"]|""[^"])*"""|'''([^']|'[^']|''[^'])*'''"#)]
    #[regex(r#""([^"\\\n]|\\.)*"|'([^'\\\n]|\\.)*'"#)]
    #[regex(r"[A-Za-z0-9_]+|[-+*/%&|^<>=!~:;,.@]")]
    Other,
}

/// Each line with its continuations.
fn logical_lines(text: &str) -> Vec<Range<usize>> {
    let (mut lines, mut open, mut brackets) = (Vec::new(), None::<Range<usize>>, 0usize);
    for (token, span) in Token::lexer(text).spanned() {
        match token {
            Ok(Token::Newline) if brackets == 0 => lines.extend(open.take()),
            Ok(Token::Newline) | Err(()) => {}
            Ok(token) => {
                brackets += usize::from(token == Token::Opening);
                brackets = brackets.saturating_sub(usize::from(token == Token::Closing));
                open.get_or_insert(span.clone()).end = span.end;
            }
        }
    }
    lines.extend(open);
    lines
}

pub fn cut(text: &str) -> Statements {
    let mut statements = Statements::default();
    // Each compound statement that is open: its indentation, its index, and its current block.
    let mut open: Vec<(usize, usize, usize)> = Vec::new();
    for span in logical_lines(text) {
        let indentation = span.start - text[..span.start].rfind('\n').map_or(0, |at| at + 1);
        let keyword =
            text[span.clone()].split(|it: char| !it.is_alphanumeric() && it != '_').next();
        let goes_on = matches!(keyword, Some("elif" | "else"));
        while open.last().is_some_and(|it| it.0 + usize::from(!goes_on) > indentation) {
            open.pop();
        }
        open.iter().for_each(|it| statements.0[it.1].span.end = span.end);
        if let Some(last) = open.last_mut().filter(|_| goes_on) {
            last.2 = span.start;
            continue;
        }
        let form = match keyword {
            Some("def" | "class") => Form::Definition,
            Some("for" | "while") => Form::Loop,
            Some("if" | "with") => Form::Branch,
            _ => Form::Simple,
        };
        let (parent, block) =
            (open.last().map(|it| it.1), open.last().map_or(usize::MAX, |it| it.2));
        let own =
            statements.add(Statement { span: span.clone(), form, parent, block: Some(block) });
        open.extend((form != Form::Simple).then_some((indentation, own, span.start)));
    }
    statements
}
