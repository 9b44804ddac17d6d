//! Calls: of functions, of intrinsics and of inline assembly.

use warpsift_ir::{Callee, InputError, Op, Operand};

use super::{Binding, Lowering, Value};
use crate::cursor::Parsed;
use crate::llvm::syntax::{self, Attribute, Expression, Typed, find, unquote};
use crate::llvm::types::{Ty, space};
use crate::names;

impl<'a> Lowering<'a, '_> {
    pub(super) fn call(&mut self, call: &'a syntax::Call<'a>) -> Parsed<Binding> {
        self.check_fits(&call.result)?;
        let callee = match &call.callee {
            syntax::Callee::Assembly { text, constraints } => {
                return self.assembly(text, constraints, call).map(Binding::Value);
            }
            syntax::Callee::Pointer(Typed { value: Expression::Global(name), span, .. }) => {
                let name = self.linker.unaliased(name);
                if let Some(intrinsic) = name.strip_prefix("llvm.") {
                    return self.intrinsic(intrinsic, span, call);
                }
                if let Some(value) = self.runtime_call(name, call)? {
                    return Ok(Binding::Value(value));
                }
                let id = self
                    .linker
                    .function(name)
                    .ok_or_else(|| self.undefined_function(name, span))?;
                self.check_signature(&self.linker.module.functions[name], call)?;
                Callee::Direct(id)
            }
            syntax::Callee::Pointer(pointer) => Callee::Indirect(self.value(pointer)?.words[0]),
        };
        let mut arguments = Vec::new();
        for (argument, attributes) in &call.arguments {
            arguments.extend(self.argument(argument, attributes)?.words);
        }
        let results = self.builder.new_regs(call.result.words());
        self.builder.emit(Op::Call { callee, arguments, results: results.to_vec() });
        Ok(Binding::Value(Value::new(
            &call.result,
            results.into_iter().map(Operand::from).collect(),
        )))
    }

    fn check_signature(&self, callee: &syntax::Function, call: &syntax::Call) -> Parsed<()> {
        if callee.is_kernel {
            return Err(self.error("a kernel cannot be called"));
        }
        let given = call.arguments.iter().map(|(argument, _)| &argument.ty);
        if callee.result != call.result || !given.eq(callee.parameters.iter().map(|each| &each.ty))
        {
            return Err(self.error("this call's arguments or result are not those of the function"));
        }
        Ok(())
    }

    /// A `byval` argument is a pointer to a copy.
    fn argument(&mut self, argument: &'a Typed<'a>, attributes: &[Attribute]) -> Parsed<Value> {
        let value = self.value(argument)?;
        let Some(ty) = find(attributes, "byval").and_then(|byval| byval.ty.as_ref()) else {
            return Ok(value);
        };
        let align = find(attributes, "align").and_then(Attribute::alignment).unwrap_or(ty.align());
        let Ty::Pointer(space @ (space::FLAT | space::PRIVATE)) = value.ty else {
            return Err(self.ill_typed());
        };
        let copy = self.alloca(ty, None, Some(align), space)?;
        self.transfer(
            [&copy, &value],
            (ty.size() as u32).into(),
            syntax::Manner::aligned(align),
            false,
        )?;
        Ok(copy)
    }

    pub(super) fn undefined_function(
        &self,
        name: &str,
        span: &std::ops::Range<usize>,
    ) -> InputError {
        let help = if ["__ocml_", "__ockl_"].iter().any(|prefix| name.starts_with(prefix)) {
            "it is in AMD's device libraries: compile without `-nogpulib`, or add them with `llvm-link -S`"
        } else {
            "join the module that defines it to this one with `llvm-link -S`"
        };
        let message =
            format!("`{}` is not defined in this module", names::of_function(&unquote(name)));
        self.linker.input.error(span.clone(), message).with_help(help)
    }
}
