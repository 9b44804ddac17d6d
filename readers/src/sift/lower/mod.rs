//! One case of a scenario, from syntax tree to [`Job`].
//!
//! Lowering is evaluation: what is known now is computed, and the rest is emitted. Each launch gets
//! its own copy of its kernel, so its shape and arguments are known too.

mod access;
mod arguments;
mod asynchronous;
mod calls;
mod expr;
mod flow;
mod inline;
mod launch;
mod memory;
mod names;
mod operators;
mod place;
mod sync;
mod tensor_memory;
mod types;
mod value;
mod warp;

use std::sync::Arc;

use hashbrown::HashMap;
use warpsift_ir::{
    Builder, FrameId, Function, InputError, Job, NoteClass, Op, Origin, Program, RestrictScopeId,
    Sources, Target, VariableId,
};
use warpsift_models::passes::Passes;
use warpsift_models::targets;

use self::flow::Frame;
use self::launch::{Dims, Pending};
use self::names::Names;
use self::place::Element;
use self::value::Value;
use super::ast::{Expr, Name, Row, Scenario, Span, StatementKind};
use super::parse::integer;
use super::{Case, Expect};
use crate::Input;
use crate::cursor::Parsed;

/// Statements and expressions lowered over all cases, once calls and lists are expanded.
const MAX_STEPS: usize = 2_000_000;
/// Blocks, expressions and calls inside one another.
const MAX_DEPTH: usize = 200;

#[derive(Default)]
pub struct Budget {
    steps: usize,
}

/// What makes one case.
pub struct Selection<'a> {
    pub row: &'a Row<'a>,
    /// By option.
    pub values: &'a [&'a str],
    pub target: &'a Arc<Target>,
    /// These win over the scenario's `set` lines.
    pub settings: &'a [&'a (String, String)],
}

struct Lowering<'a> {
    input: &'a Input,
    scenario: &'a Scenario<'a>,
    selection: &'a Selection<'a>,
    budget: &'a mut Budget,
    depth: usize,
    names: Names<'a>,

    target: Arc<Target>,
    passes: Passes,
    strict: bool,
    exhaustive: bool,
    allowed: Vec<NoteClass>,
    denied: Vec<NoteClass>,

    program: Program,
    /// A declaration is one variable, however often its function is inlined.
    variables: HashMap<(usize, usize, Element), VariableId>,
    launches: Vec<Pending<'a>>,
    /// Outside kernels, it builds the one that checks the final assertions.
    builder: Builder,
    /// Where the first of those stands.
    final_assertion: Option<Span>,
    /// The launch being lowered; `None` outside kernels.
    dims: Option<Dims>,
    frame: Frame<'a>,
    /// The innermost call that is being inlined.
    call: Option<FrameId>,
    /// Control can reach the place where the builder stands.
    is_reachable: bool,
    /// The `scoped` parameters of the calls that are open.
    alias_scopes: Vec<RestrictScopeId>,
    /// The kernel has direct-to-LDS loads that a release fence waits for (G16).
    fences_wait_for_loads: bool,
}

pub fn lower<'a>(
    input: &'a Input,
    scenario: &'a Scenario<'a>,
    selection: &'a Selection<'a>,
    budget: &'a mut Budget,
) -> Parsed<Case> {
    let sources = Sources::of_input(&input.path, input.text.clone());
    let mut lowering = Lowering {
        input,
        scenario,
        selection,
        budget,
        depth: 0,
        names: Names::default(),
        target: selection.target.clone(),
        passes: Passes::default(),
        strict: selection.row.strict,
        exhaustive: false,
        allowed: Vec::new(),
        denied: Vec::new(),
        program: Program { sources, ..Program::default() },
        variables: HashMap::new(),
        launches: Vec::new(),
        builder: Builder::new(Function::default()),
        final_assertion: None,
        dims: None,
        frame: Frame::default(),
        call: None,
        is_reachable: true,
        alias_scopes: Vec::new(),
        fences_wait_for_loads: false,
    };
    lowering.apply_requested_settings()?;
    lowering.bind_options_and_functions();
    scenario.body.iter().try_for_each(|statement| lowering.statement(statement))?;
    lowering.finish()
}

impl<'a> Lowering<'a> {
    fn bind_options_and_functions(&mut self) {
        for (option, &text) in self.scenario.options.iter().zip(self.selection.values) {
            let number = text.starts_with(|c: char| c.is_ascii_digit()).then(|| integer(text));
            let value = match (text.parse(), number.flatten()) {
                (Ok(truth), _) => Value::Bool(truth),
                (_, Some(number)) => Value::Int(number),
                _ => Value::Word(text),
            };
            self.names.bind(option.name.text, value, false);
        }
        self.names.bind("target", Value::Word(&self.selection.target.name), false);
        for statement in &self.scenario.body {
            if let StatementKind::Function(function) = &statement.kind {
                self.names.bind(function.name.text, Value::Function(function), false);
            }
        }
    }

    fn finish(mut self) -> Parsed<Case> {
        if self.launches.is_empty() {
            let end = self.input.text.trim_end().len();
            return Err(self.error(&(end..end), "this scenario launches no kernel").with_help(
                "give a kernel a shape, as in `kernel main grid 1 block 32 { … }`, or `launch` it",
            ));
        }
        let expected = self.expectations()?;
        self.launch_final_assertions();
        self.passes.run(&mut self.program);
        let mut job = Job::new(self.target);
        let module = job.add_module(self.program);
        let launches = self.launches.into_iter();
        job.launches.extend(launches.map(|pending| pending.launch(&module, self.input)));
        Ok(Case {
            name: String::new(),
            row: String::new(),
            job,
            strict: self.strict,
            allowed: self.allowed,
            denied: self.denied,
            exhaustive: self.exhaustive,
            expected,
        })
    }

    fn expectations(&mut self) -> Parsed<Vec<Expect>> {
        let mut expected = self.selection.row.expected.clone();
        for line in &self.scenario.expectations {
            self.spend(line.claims.len(), &(0..0))?;
            let holds = line.when.as_ref().map_or(Ok(true), |when| self.known_truth(when))?;
            if holds && (!line.otherwise || expected.is_empty()) {
                expected.extend_from_slice(&line.claims);
            }
        }
        Ok(expected)
    }

    /// A `set` line.
    fn set(&mut self, key: Name, value: &'a Expr<'a>) -> Parsed<()> {
        if !self.launches.is_empty() && !key.text.starts_with("passes.") {
            return Err(self.error(&key.span(), "the target cannot change after a launch"));
        }
        let text = self.setting_text(value)?;
        let span = key.start..value.span.end;
        self.apply(key.text, &text).map_err(|e| e.at(&self.input.path, &self.input.text, span))?;
        self.apply_requested_settings()
    }

    fn setting_text(&mut self, expr: &'a Expr<'a>) -> Parsed<String> {
        use super::ast::ExprKind;
        Ok(match &expr.kind {
            ExprKind::List(items) => {
                let items = items.iter().map(|item| self.setting_text(item));
                items.collect::<Parsed<Vec<_>>>()?.join(",")
            }
            ExprKind::Name(word) if self.names.get(word).is_none() => word.replace('_', "-"),
            _ => match self.eval(expr)? {
                Value::Int(number) => number.to_string(),
                Value::Bool(truth) => truth.to_string(),
                Value::Word(word) => word.replace('_', "-"),
                other => return Err(self.mismatch(&expr.span, "a number or a word", &other)),
            },
        })
    }

    fn apply(&mut self, key: &str, value: &str) -> Parsed<()> {
        if self.passes.set(key, value)? {
            return Ok(());
        }
        targets::set(Arc::make_mut(&mut self.target), key, value)
    }

    fn apply_requested_settings(&mut self) -> Parsed<()> {
        let options = self.scenario.options.iter().map(|option| option.name.text);
        for (key, value) in self.selection.settings {
            self.apply(key, value).map_err(|error| error.suggesting(key, options.clone()))?;
        }
        Ok(())
    }

    fn error(&self, span: &Span, message: impl Into<String>) -> InputError {
        self.input.error(span.clone(), message)
    }

    fn text(&self, span: &Span) -> &'a str {
        &self.input.text[span.clone()]
    }

    fn origin(&self, span: &Span) -> Origin {
        Origin::new(span.clone(), self.call)
    }

    fn emit(&mut self, span: &Span, op: Op) {
        let own = self.origin(span);
        let statement = std::mem::replace(&mut self.builder.origin, own);
        self.builder.emit(op);
        self.builder.origin = statement;
        self.builder.aliases = None;
    }

    fn spend(&mut self, steps: usize, span: &Span) -> Parsed<()> {
        self.budget.steps = self.budget.steps.saturating_add(steps);
        if self.budget.steps > MAX_STEPS {
            let message = format!("the cases of this scenario expand to over {MAX_STEPS} steps");
            return Err(self.error(span, message));
        }
        Ok(())
    }

    /// Runs one step of lowering that may recurse.
    fn nested<T>(&mut self, span: &Span, step: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.spend(1, span)?;
        if self.depth == MAX_DEPTH {
            let message = format!("with its calls inlined, this nests more than {MAX_DEPTH} deep");
            return Err(self.error(span, message));
        }
        self.depth += 1;
        let result = step(self);
        self.depth -= 1;
        result
    }
}
