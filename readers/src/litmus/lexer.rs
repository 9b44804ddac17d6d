//! The tokens of all three dialects.

use logos::{Filter, FilterResult, Lexer, Logos};

#[derive(Default)]
pub struct Context {
    has_begun: bool,
    is_c: bool,
    braces: usize,
}

#[derive(Logos, Clone, Copy, Debug, PartialEq)]
#[logos(extras = Context, skip r"\s+", skip(r"//[^\n]*", allow_greedy = true))]
pub enum Kind {
    /// The first word also takes in the free text up to the initial state.
    #[regex(r"[A-Za-z_\u{c0}-\u{24f}][A-Za-z0-9_\u{c0}-\u{24f}]*", word)]
    Word,
    #[regex(r"[0-9][0-9A-Za-z]*")]
    Number,
    #[regex(r"[-+*/%&|^~!<>=;:,.@)\[\]]|[-+*/%&|^<>=!]=|&&|\|\||\+\+|--|<<|>>|/\\|\\/")]
    #[token("{", |lexer| lexer.extras.braces += 1)]
    #[token("}", |lexer| lexer.extras.braces = lexer.extras.braces.saturating_sub(1))]
    Punctuation,
    #[token("(", parenthesis)]
    Parenthesis,
    /// One that is never closed. Others are skipped.
    #[token("/*", |lexer| skip_past(lexer, "*/"))]
    Comment,
}

fn word(lexer: &mut Lexer<Kind>) {
    if std::mem::replace(&mut lexer.extras.has_begun, true) {
        return;
    }
    lexer.extras.is_c = lexer.slice().eq_ignore_ascii_case("opencl");
    loop {
        let rest = lexer.remainder();
        let next = rest.find(['{', '(']).unwrap_or(rest.len());
        lexer.bump(next);
        match &rest[next..] {
            comment if comment.starts_with("(*") && lexer.extras.is_c => {
                lexer.bump(comment.find("*)").map_or(comment.len(), |end| end + 2));
            }
            other if other.starts_with('(') => lexer.bump(1),
            _ => return,
        }
    }
}

/// `(*` opens a comment, except where C means it as a dereference.
fn parenthesis(lexer: &mut Lexer<Kind>) -> FilterResult<(), ()> {
    let Some(rest) = lexer.remainder().strip_prefix('*') else { return FilterResult::Emit(()) };
    let is_operand =
        rest.starts_with(|next: char| next.is_alphabetic() || matches!(next, '_' | '('));
    if is_operand && lexer.extras.is_c && lexer.extras.braces > 0 {
        return FilterResult::Emit(());
    }
    let Some(end) = rest.find("*)") else { return FilterResult::Error(()) };
    lexer.bump(1 + end + 2);
    FilterResult::Skip
}

fn skip_past(lexer: &mut Lexer<Kind>, end: &str) -> Filter<()> {
    let found = lexer.remainder().find(end);
    lexer.bump(found.map_or(lexer.remainder().len(), |at| at + end.len()));
    if found.is_some() { Filter::Skip } else { Filter::Emit(()) }
}
