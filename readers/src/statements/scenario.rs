//! Where a scenario's statements begin and end.

use super::{Form, Statement, Statements};
use crate::Input;
use crate::sift::ast::{self, StatementKind as S};
use crate::sift::parse;

/// None, if it cannot be read.
pub fn cut(input: &Input) -> Statements {
    let mut statements = Statements::default();
    if let Ok(scenario) = parse::scenario(input) {
        add(&mut statements, &input.text, None, &scenario.body);
    }
    statements
}

fn add(all: &mut Statements, text: &str, parent: Option<usize>, block: &[ast::Statement]) {
    let Some(first) = block.first().map(|it| it.span.start) else { return };
    // What `when` guards, and an `if` after `else`, have no braces.
    let is_bare = parent.is_some_and(|it| all.0[it].span.start == first)
        || text[..first].trim_end().ends_with("else") && text[first..].starts_with("if");
    for statement in block {
        let (form, blocks) = match &statement.kind {
            S::If(_, then, otherwise) => (Form::Branch, vec![then, otherwise]),
            S::For(repeat) => (Form::Loop, vec![&repeat.body]),
            S::While(_, body) => (Form::Loop, vec![body]),
            S::Function(it) | S::Kernel(it, _) => (Form::Definition, vec![&it.body]),
            _ => (Form::Simple, Vec::new()),
        };
        let (span, block) = (statement.span.clone(), (!is_bare).then_some(first));
        let own = all.add(Statement { span, form, parent, block });
        blocks.into_iter().for_each(|inner| add(all, text, Some(own), inner));
    }
}
