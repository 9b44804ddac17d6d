//! What stands outside kernels: launches, settings and the assertions on final memory.

use std::sync::Arc;

use warpsift_ir::{Builder, FunctionId, Kernel, Launch, Module, Title};

use super::Lowering;
use super::value::Value;
use crate::Input;
use crate::cursor::Parsed;
use crate::sift::ast::{
    Attribute, Call, Expr, ExprKind, Function, Span, Statement, StatementKind as S,
};

const MAX_LAUNCHES: usize = 1024;

#[derive(Clone, Copy)]
pub struct Dims {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: [u32; 3],
}

impl Default for Dims {
    fn default() -> Self {
        Dims { grid: [1; 3], block: [1; 3], cluster: [1; 3] }
    }
}

/// A launch whose module is not finished yet.
#[derive(Default)]
pub struct Pending<'a> {
    name: &'a str,
    span: Span,
    function: u32,
    dims: Dims,
    cooperative: bool,
    dependent: bool,
    stream: u32,
    device: u32,
    after: Vec<usize>,
    title: Title,
}

impl Pending<'_> {
    pub fn launch(self, module: &Arc<Module>, input: &Input) -> Launch {
        let Dims { grid, block, cluster } = self.dims;
        Launch {
            cluster,
            cooperative: self.cooperative,
            dependent: self.dependent,
            stream: self.stream,
            device: self.device,
            after: self.after,
            title: self.title,
            written_at: input.error(self.span, "").at.map(|at| *at),
            ..Launch::new(module.clone(), FunctionId(self.function), grid, block)
        }
    }
}

impl<'a> Lowering<'a> {
    pub(super) fn host_statement(&mut self, statement: &'a Statement<'a>) -> Parsed<()> {
        let span = &statement.span;
        match &statement.kind {
            S::Function(function) => {
                self.names.bind(function.name.text, Value::Function(function), false)
            }
            S::Kernel(kernel, attributes) => {
                self.names.bind(kernel.name.text, Value::Kernel(kernel), false);
                if let Some(last) = attributes.last() {
                    self.launch_in_place(kernel, attributes, span.start..last.value.span.end)?;
                }
            }
            S::Launch(call, attributes) => self.launch_by_name(call, attributes, span)?,
            S::Assert(condition, message) => {
                self.final_assertion.get_or_insert(span.clone());
                self.dims = Some(Dims::default());
                self.assertion(condition, *message)?;
                self.dims = None;
            }
            S::Set(key, value) => self.set(*key, value)?,
            S::Strict => self.strict = true,
            S::Exhaustive => self.exhaustive = true,
            S::Allow(class) => self.allowed.push(*class),
            S::Deny(class) => self.denied.push(*class),
            S::Let(_) => {
                let error = self.error(span, "`let` belongs inside a kernel");
                return Err(
                    error.with_help("name a constant with `const`, or memory with `global`")
                );
            }
            _ => return Err(self.error(span, "this belongs inside a kernel")),
        }
        Ok(())
    }

    fn launch_in_place(
        &mut self,
        kernel: &'a Function<'a>,
        attributes: &'a [Attribute<'a>],
        span: Span,
    ) -> Parsed<()> {
        if !kernel.parameters.is_empty() {
            let help =
                format!("give the shape with them: `launch {}(…) block 32`", kernel.name.text);
            return Err(self.error(&span, "this kernel needs arguments").with_help(help));
        }
        self.launch(kernel, Vec::new(), attributes, &span)
    }

    fn launch_by_name(
        &mut self,
        call: &'a Call<'a>,
        attributes: &'a [Attribute<'a>],
        span: &Span,
    ) -> Parsed<()> {
        let kernel = match self.names.get(call.name.text).map(|binding| &binding.value) {
            Some(&Value::Kernel(kernel)) => kernel,
            Some(other) => return Err(self.mismatch(&call.name.span(), "a kernel", other)),
            None => return Err(self.unknown_name(call.name.text, &call.name.span())),
        };
        self.check_arity(kernel, call, span)?;
        let arguments = call.positional.iter().map(|argument| self.known(argument));
        let arguments = arguments.collect::<Parsed<_>>()?;
        self.launch(kernel, arguments, attributes, span)
    }

    fn launch(
        &mut self,
        kernel: &'a Function<'a>,
        arguments: Vec<Value<'a>>,
        attributes: &'a [Attribute<'a>],
        span: &Span,
    ) -> Parsed<()> {
        if self.launches.len() == MAX_LAUNCHES {
            return Err(self.error(span, format!("a case has {MAX_LAUNCHES} launches at most")));
        }
        let mut pending =
            Pending { name: kernel.name.text, span: span.clone(), ..Pending::default() };
        for attribute in attributes {
            self.attribute(&mut pending, attribute)?;
        }
        let function = warpsift_ir::Function {
            origin: self.origin(&kernel.name.span()),
            ..Default::default()
        };
        let outside = std::mem::replace(&mut self.builder, Builder::new(function));
        self.dims = Some(pending.dims);
        self.inline(kernel, arguments, span)?;
        if std::mem::take(&mut self.fences_wait_for_loads) {
            self.wait_for_loads_at_fences();
        }
        (self.dims, self.is_reachable) = (None, true);
        self.add_launch(pending);
        self.builder = outside;
        Ok(())
    }

    /// Takes the builder's function as the launch's kernel.
    fn add_launch(&mut self, pending: Pending<'a>) {
        let function = self.program.functions.len() as u32;
        self.program.functions.push(warpsift_ir::Function {
            symbol: format!("{}.{function}", pending.name),
            name: pending.name.to_owned(),
            kernel: Some(Kernel { addresses_hold_rank: true, ..Kernel::default() }),
            ..std::mem::take(&mut self.builder.function)
        });
        self.launches.push(Pending { function, ..pending });
    }

    pub(super) fn launch_final_assertions(&mut self) {
        if let Some(span) = self.final_assertion.take() {
            self.builder.function.origin = self.origin(&span);
            let after = (0..self.launches.len()).collect();
            self.add_launch(Pending {
                name: "final assertions",
                span,
                after,
                title: Title::Other("the host".into()),
                ..Pending::default()
            });
        }
    }

    fn attribute(
        &mut self,
        pending: &mut Pending,
        Attribute { name, value }: &'a Attribute<'a>,
    ) -> Parsed<()> {
        match name.text {
            "grid" => pending.dims.grid = self.sizes(value)?,
            "block" => pending.dims.block = self.sizes(value)?,
            "cluster" => pending.dims.cluster = self.sizes(value)?,
            "stream" => pending.stream = self.known_count(value, 0)?,
            "device" => pending.device = self.known_count(value, 0)?,
            "cooperative" => pending.cooperative = self.known_truth(value)?,
            "dependent" => pending.dependent = self.known_truth(value)?,
            _ => {
                let kernel = self.word(value)?;
                let latest = self.launches.iter().rposition(|launch| launch.name == kernel);
                let never = || self.error(&value.span, format!("`{kernel}` has not been launched"));
                pending.after.push(latest.ok_or_else(never)?);
            }
        }
        Ok(())
    }

    fn sizes(&mut self, expr: &'a Expr<'a>) -> Parsed<[u32; 3]> {
        let given = match &expr.kind {
            ExprKind::List(sizes) if (1..=3).contains(&sizes.len()) => &sizes[..],
            _ => std::slice::from_ref(expr),
        };
        let mut sizes = [1; 3];
        for (size, expr) in sizes.iter_mut().zip(given) {
            *size = self.known_count(expr, 1)?;
        }
        Ok(sizes)
    }
}
