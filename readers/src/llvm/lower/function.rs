//! One function: its parameters and its prologue.

use hashbrown::HashMap;
use warpsift_ir::*;

use super::runtime::Runtime;
use super::{Binding, Known, Linker, Lowering, Place, Site, Value};
use crate::cursor::Parsed;
use crate::llvm::syntax::{self, Attribute, Manner, find, unquote};
use crate::llvm::types::{Ty, space};
use crate::names;

/// Holds what runs before the first block of the text, and stays open until the end.
const PROLOGUE: BlockId = BlockId(0);
const MAX_ARGUMENT_BYTES: usize = 1 << 16;

impl<'a, 'l> Lowering<'a, 'l> {
    pub fn function(
        linker: &'l mut Linker<'a>,
        source: &'a syntax::Function<'a>,
    ) -> Parsed<Function> {
        let symbol = unquote(source.name);
        let origin = Origin::new(source.span.clone(), linker.function_frame(source));
        let function =
            Function { name: names::of_function(&symbol), symbol, origin, ..Function::default() };
        let attributes = linker.attributes_of(source);
        let mut lowering = Lowering {
            linker,
            builder: Builder::new(function),
            source,
            locals: HashMap::new(),
            known: Known::default(),
            flushes: attributes.iter().any(asks_to_flush),
            clamps_overflow: false,
            restrict_scopes: Vec::new(),
            packets: Vec::new(),
            m0: None,
            runtime: Runtime::default(),
        };
        if source.is_kernel {
            lowering.builder.function.kernel = Some(lowering.stated_launch(&attributes));
        }
        for (index, parameter) in source.parameters.iter().enumerate() {
            lowering.parameter(index, parameter)?;
        }
        lowering.add_stated_sizes();
        let entry = lowering.body()?;
        lowering.in_prologue(|lowering| lowering.builder.terminate(Terminator::Jump(entry)));
        Ok(lowering.builder.function)
    }

    /// An error at the current instruction.
    pub fn error(&self, message: impl Into<String>) -> InputError {
        self.linker.input.error(self.builder.origin.span(), message)
    }

    pub fn require(&self, holds: bool) -> Parsed<()> {
        if holds { Ok(()) } else { Err(self.ill_typed()) }
    }

    pub fn ill_typed(&self) -> InputError {
        self.error("the operands do not have the types that this instruction takes")
    }

    pub fn id(&self) -> FunctionId {
        FunctionId(self.linker.program.functions.len() as u32)
    }

    pub fn check_size(&self) -> Parsed<()> {
        if self.builder.function.register_count > self.linker.registers_left {
            let limit = super::MAX_REGISTERS;
            return Err(self.error(format!("the module needs more than {limit} registers")));
        }
        Ok(())
    }

    pub fn in_prologue<T>(&mut self, emit: impl FnOnce(&mut Self) -> T) -> T {
        let builder = &mut self.builder;
        let block = std::mem::replace(&mut builder.block, PROLOGUE);
        let origin = std::mem::replace(&mut builder.origin, builder.function.origin);
        let aliases = builder.aliases.take();
        let result = emit(self);
        (self.builder.block, self.builder.origin, self.builder.aliases) = (block, origin, aliases);
        result
    }

    fn parameter(&mut self, index: usize, parameter: &'a syntax::Parameter<'a>) -> Parsed<()> {
        self.builder.origin = Origin::new(parameter.span.clone(), self.builder.origin.frame);
        self.check_fits(&parameter.ty)?;
        let mut words = if self.source.is_kernel {
            self.kernel_argument(index, parameter)?
        } else {
            let inputs = self.builder.new_regs(parameter.ty.words());
            self.builder.function.inputs.extend(&inputs);
            inputs.into_iter().map(Operand::from).collect()
        };
        let has = |key| find(&parameter.attributes, key).is_some();
        // The compiler itself makes the copy or the slot that these three point to.
        if has("noalias") && !["byref", "byval", "sret"].into_iter().any(has) {
            words = self.begin_restrict(index, parameter.name, words);
        }
        self.locals.insert(parameter.name, Binding::Value(Value::new(&parameter.ty, words)));
        self.check_size()
    }

    fn kernel_argument(&mut self, index: usize, parameter: &syntax::Parameter) -> Parsed<Operands> {
        if parameter.ty == Ty::Pointer(space::LDS) {
            return Err(self
                .error("a kernel parameter that points to LDS is not modelled")
                .with_help("declare an array in LDS, or an `extern __shared__` one"));
        }
        let referenced = find(&parameter.attributes, "byref").and_then(|byref| byref.ty.as_ref());
        let ty = referenced.unwrap_or(&parameter.ty);
        let stated =
            referenced.and(find(&parameter.attributes, "align")).and_then(Attribute::alignment);
        let start = self.argument_bytes().next_multiple_of(stated.unwrap_or(ty.align()));
        let end = start.saturating_add(ty.size());
        if end > MAX_ARGUMENT_BYTES {
            return Err(
                self.error(format!("the arguments take more than {MAX_ARGUMENT_BYTES} bytes"))
            );
        }
        let is_scalar = !ty.is_aggregate() && ty.count().is_none();
        self.builder.function.kernel.get_or_insert_default().parameters.push(Parameter {
            name: parameter_name(index, parameter.name),
            bytes: start..end,
            ty: ty.element().filter(|_| is_scalar),
            is_pointer: matches!(ty, Ty::Pointer(_)),
            ..Parameter::default()
        });
        let address = [Operand::Constant(start as u32), Operand::Constant(address::PARAM_WINDOW)];
        if referenced.is_some() {
            return Ok(address[..parameter.ty.words().min(2)].into());
        }
        let place = Place::Memory(Address::new(Space::Param, &address, 0));
        Ok(self.load(ty, &Site { place, manner: Manner::PLAIN })?.words)
    }

    /// The bytes of the kernel's arguments so far.
    fn argument_bytes(&self) -> usize {
        let kernel = self.builder.function.kernel.as_ref();
        kernel.and_then(|kernel| kernel.parameters.last()).map_or(0, |last| last.bytes.end)
    }
}

impl<'a> Linker<'a> {
    fn attributes_of(&self, function: &syntax::Function<'a>) -> Vec<Attribute<'a>> {
        let groups =
            function.attributes.iter().filter_map(|own| self.module.attribute_groups.get(own.key));
        function.attributes.iter().chain(groups.flatten()).cloned().collect()
    }
}

/// Optimised code numbers its parameters instead of naming them.
pub fn parameter_name(index: usize, name: &str) -> String {
    if name.bytes().all(|byte| byte.is_ascii_digit()) {
        format!("argument {index}")
    } else {
        unquote(name).trim_end_matches(".coerce").to_owned()
    }
}

fn asks_to_flush(attribute: &Attribute) -> bool {
    match attribute.key {
        "denormal-fp-math-f32" => attribute.value.starts_with("preserve-sign"),
        "denormal_fpenv" => attribute.value.contains("float: preservesign"),
        _ => false,
    }
}
