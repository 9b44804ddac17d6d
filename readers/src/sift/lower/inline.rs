//! Calls of the scenario's own functions, which are inlined.

use warpsift_ir::{FileId, Frame, Op, RestrictScope, RestrictScopeId};

use super::Lowering;
use super::place::{Base, Place};
use super::value::Value;
use crate::cursor::Parsed;
use crate::sift::ast::{Call, Function, Parameter, Span};

impl<'a> Lowering<'a> {
    pub(super) fn call_function(
        &mut self,
        function: &'a Function<'a>,
        call: &'a Call<'a>,
        span: &Span,
    ) -> Parsed<Value<'a>> {
        if self.dims.is_none() {
            return Err(
                self.error(span, "a function can be called only from a kernel or an assertion")
            );
        }
        self.check_arity(function, call, span)?;
        let values = call.positional.iter().map(|argument| self.eval(argument));
        let values = values.collect::<Parsed<Vec<_>>>()?;
        let (line, _) = self.program.sources.files[0].line_and_column(span.start);
        let (start, _) = self.program.sources.files[0].line(line).unwrap_or_default();
        let (column, inlined_at) = ((span.start - start) as u32 + 1, self.call);
        let frame = Frame { file: FileId(0), line, column, inlined_at };
        self.call = Some(self.program.sources.add_frame(frame));
        let result = self.inline(function, values, span);
        self.call = inlined_at;
        result
    }

    pub(super) fn check_arity(&self, function: &Function, call: &Call, span: &Span) -> Parsed<()> {
        let (name, wanted) = (function.name.text, function.parameters.len());
        match call.named.first() {
            Some(named) => {
                Err(self
                    .error(&named.name.span(), format!("`{name}` takes its arguments in order")))
            }
            None if call.positional.len() == wanted => Ok(()),
            None => {
                let given = call.positional.len();
                Err(self.error(
                    span,
                    format!("`{name}` has {wanted} parameters, and this gives {given}"),
                ))
            }
        }
    }

    pub(super) fn inline(
        &mut self,
        function: &'a Function<'a>,
        arguments: Vec<Value<'a>>,
        span: &Span,
    ) -> Parsed<Value<'a>> {
        let (callers_names, callers_frame) =
            (self.names.enter_function(), std::mem::take(&mut self.frame));
        let (callers_scopes, mut restrict_scopes) = (self.alias_scopes.len(), Vec::new());
        for (parameter, value) in function.parameters.iter().zip(arguments) {
            let value = self.parameter(function, parameter, value, &mut restrict_scopes, span)?;
            self.names.bind(parameter.name.text, value, false);
        }
        self.nested(span, |this| this.block(&function.body))?;
        let frame = std::mem::replace(&mut self.frame, callers_frame);
        let result = frame.result.clone().unwrap_or(Value::Nothing);
        if self.is_reachable && !matches!(result, Value::Nothing) {
            let message = "this function returns a value, but can also reach its end";
            return Err(self.error(&function.name.span(), message));
        }
        self.is_reachable |= frame.result.is_some() && frame.after.is_none();
        self.resume(frame.after);
        if self.is_reachable {
            restrict_scopes
                .into_iter()
                .for_each(|restrict_scope| self.emit(span, Op::EndRestrict(restrict_scope)));
        }
        self.alias_scopes.truncate(callers_scopes);
        self.names.leave_function(callers_names);
        Ok(result)
    }

    fn parameter(
        &mut self,
        function: &Function,
        parameter: &'a Parameter<'a>,
        value: Value<'a>,
        restrict_scopes: &mut Vec<RestrictScopeId>,
        call: &Span,
    ) -> Parsed<Value<'a>> {
        let value = match parameter.ty {
            Some(name) => {
                let ty = self.number_type(name.text, &name.span())?;
                self.coerce(&value, ty, call)?.into()
            }
            None => value,
        };
        let Some(qualifier) = &parameter.restrict_scope else { return Ok(value) };
        if !self.known_truth(&qualifier.value)? {
            return Ok(value);
        }
        let Value::Place(place) = value else {
            let wanted = format!("an array or a pointer for `{}`", parameter.name.text);
            return Err(self.mismatch(call, &wanted, &value).with_help("`&x` points to `x`"));
        };
        let span = qualifier.name.start..parameter.name.span().end;
        let restrict_scope = RestrictScopeId(self.program.restrict_scopes.len() as u32);
        let (name, domain) = (parameter.name.text.to_owned(), function.name.start as u32);
        self.program.restrict_scopes.push(RestrictScope {
            name,
            origin: self.origin(&span),
            domain,
        });
        if qualifier.name.text == "scoped" {
            self.emit(&span, Op::DeclareScope(restrict_scope));
            self.alias_scopes.push(restrict_scope);
            return Ok(Value::Place(Place { alias_scope: Some(restrict_scope), ..place }));
        }
        let pointer = self.base_words(&place);
        let outputs = self.builder.new_regs(pointer.len());
        let base = Base::Words(outputs.iter().map(|&reg| reg.into()).collect());
        self.emit(&span, Op::BeginRestrict { restrict_scope, pointer, outputs });
        restrict_scopes.push(restrict_scope);
        Ok(Value::Place(Place { base, ..place }))
    }
}
