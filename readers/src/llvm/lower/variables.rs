//! Variables: a module's, with their initial contents, and a function's own.

use std::ops::Range;

use warpsift_ir::*;

use super::{Linker, Lowering, Value, pointer};
use crate::cursor::Parsed;
use crate::llvm::syntax::{Expression, Global, Operation, Typed, unquote};
use crate::llvm::types::{Ty, space};
use crate::names;

const MAX_GLOBAL_BYTES: usize = 1 << 30;
/// A lane of the hardware has less than this.
const MAX_LOCAL_BYTES: usize = 1 << 20;
/// The device libraries and clang read the version of the code object from this variable.
const ABI_VERSION: (&str, u32) = ("__oclc_ABI_version", 600);

impl<'a> Lowering<'a, '_> {
    pub(super) fn global_address(&mut self, name: &'a str, span: &Range<usize>) -> Parsed<Value> {
        let name = self.linker.unaliased(name);
        if let Some(address) = self.linker.function_address(name) {
            return Ok(Value::new(
                &Ty::Pointer(space::FLAT),
                address.map(Operand::from)[..].into(),
            ));
        }
        let global = self
            .linker
            .module
            .globals
            .get(name)
            .ok_or_else(|| self.undefined_function(name, span))?;
        let variable = self.linker.variable(name, global)?;
        Ok(self.variable_address(variable, global.space))
    }

    fn variable_address(&mut self, variable: VariableId, space: u32) -> Value {
        let words = self.builder.address_of(variable);
        self.known.in_variable.insert(words[0]);
        Value::new(&Ty::Pointer(space), words[..].into())
    }

    pub fn alloca(
        &mut self,
        ty: &Ty,
        count: Option<&Typed>,
        align: Option<usize>,
        space: u32,
    ) -> Parsed<Value> {
        let count =
            count.map_or(Some(1), Typed::literal).and_then(|count| usize::try_from(count).ok());
        let count = count.ok_or_else(|| {
            self.error("an `alloca` whose size is not a constant is not modelled")
        })?;
        let bytes = ty.size().saturating_mul(count);
        if bytes > MAX_LOCAL_BYTES {
            return Err(
                self.error(format!("a private variable is limited to {MAX_LOCAL_BYTES} bytes"))
            );
        }
        let written = &self.linker.input.text[self.builder.origin.span()];
        let name = written.split_once('=').map_or("temporary", |(name, _)| name.trim()).to_owned();
        let pointer = self.local_variable(name, bytes, align.unwrap_or(ty.align()), ty.element());
        if space == space::PRIVATE {
            Ok(pointer)
        } else {
            self.cast("addrspacecast", &pointer, &Ty::Pointer(space))
        }
    }

    pub fn local_variable(
        &mut self,
        name: String,
        bytes: usize,
        align: usize,
        element: Option<Type>,
    ) -> Value {
        let id = self.linker.add_variable(name, Space::Local, Some(bytes), align, element);
        self.builder.function.locals.push(id);
        self.variable_address(id, space::PRIVATE)
    }
}

impl<'a> Linker<'a> {
    fn add_variable(
        &mut self,
        symbol: String,
        space: Space,
        bytes: Option<usize>,
        align: usize,
        element: Option<Type>,
    ) -> VariableId {
        let name = names::of_variable(&symbol);
        let variable =
            Variable { symbol, name, space, bytes, align, element, ..Variable::default() };
        self.program.variables.push(variable);
        VariableId(self.program.variables.len() as u32 - 1)
    }

    fn variable(&mut self, name: &'a str, global: &'a Global<'a>) -> Parsed<VariableId> {
        if let Some(&id) = self.variables.get(name) {
            return Ok(id);
        }
        let error = |message: String| self.input.error(global.span.clone(), message);
        let space = match global.space {
            space::FLAT | space::GLOBAL | space::CONSTANT => Space::Global,
            space::LDS => Space::Shared,
            other => {
                return Err(error(format!("variables in address space {other} are not modelled")));
            }
        };
        let size = global.ty.size();
        if size > MAX_GLOBAL_BYTES {
            return Err(error(format!("a variable is limited to {} MiB", MAX_GLOBAL_BYTES >> 20)));
        }
        if global.initial.is_none() && space == Space::Global && (name, size) != (ABI_VERSION.0, 4)
        {
            return Err(error(format!(
                "`{}` is not defined in this module",
                names::of_variable(&unquote(name))
            ))
            .with_help("join the module that defines it to this one with `llvm-link -S`"));
        }
        let is_dynamic = space == Space::Shared && size == 0;
        let align = global.align.unwrap_or(global.ty.align());
        let element = global.ty.element().filter(|&ty| !is_dynamic || ty != Type::I8);
        let id =
            self.add_variable(unquote(name), space, (!is_dynamic).then_some(size), align, element);
        self.variables.insert(name, id);
        let levels = std::iter::successors(Some(&global.ty), |ty| match ty {
            Ty::Array(_, inner) | Ty::Vector(_, inner) => Some(inner),
            _ => None,
        });
        let extents = levels.filter_map(|ty| match ty {
            Ty::Array(count, _) | Ty::Vector(count, _) => Some(*count as u64),
            _ => None,
        });
        self.program.variables[id.0 as usize].declared.extents = extents.collect();
        self.program.variables[id.0 as usize].is_constant = global.space == space::CONSTANT;
        match &global.initial {
            // Nothing initialises LDS, whatever the text says.
            _ if space == Space::Shared => {}
            Some(Typed { value: Expression::Undefined, .. }) => {}
            Some(initial) => self.uninitialised.push((id, initial)),
            None => {
                self.program.variables[id.0 as usize].initial =
                    Some(ABI_VERSION.1.to_le_bytes().into())
            }
        }
        Ok(id)
    }

    /// The host may set or read these whether or not the wanted kernels use them.
    pub(super) fn add_host_variables(&mut self) -> Parsed<()> {
        for (name, global) in &self.module.globals {
            if global.is_known_to_host && global.initial.is_some() {
                self.variable(name, global)?;
            }
        }
        self.initialise_variables()
    }

    pub(super) fn initialise_variables(&mut self) -> Parsed<()> {
        while let Some((id, initial)) = self.uninitialised.pop() {
            let mut contents = Contents::default();
            self.write(&mut contents, 0, initial)?;
            let variable = &mut self.program.variables[id.0 as usize];
            (variable.initial, variable.pointers) = (Some(contents.bytes), contents.pointers);
        }
        Ok(())
    }

    fn write(&mut self, contents: &mut Contents, at: usize, constant: &'a Typed<'a>) -> Parsed<()> {
        let (ty, input) = (&constant.ty, self.input);
        let unreadable =
            || input.error(constant.span.clone(), "this initial value is not modelled");
        let member = |index: usize| match ty {
            Ty::Vector(count, element) if ty.is_dense() && index < *count => {
                Some((Ty::clone(element), index * element.bits() / 8))
            }
            _ => ty.member(index).map(|member| (member.ty, member.byte)),
        };
        let mut write_member = |linker: &mut Self, index: usize, value: &'a Typed<'a>| {
            let (_, byte) =
                member(index).filter(|(ty, _)| *ty == value.ty).ok_or_else(unreadable)?;
            linker.write(contents, at + byte, value)
        };
        match &constant.value {
            Expression::Zero | Expression::Undefined => {}
            Expression::Members(members) => {
                members
                    .iter()
                    .enumerate()
                    .try_for_each(|(index, value)| write_member(self, index, value))?;
            }
            Expression::Splat(value) => (0..ty.count().unwrap_or(1))
                .try_for_each(|index| write_member(self, index, value))?,
            Expression::Bits(words) => {
                contents.put(at, words.iter().flat_map(|word| word.to_le_bytes()).take(ty.size()))
            }
            Expression::Bytes(bytes) if bytes.len() == ty.size() => {
                contents.put(at, bytes.iter().copied())
            }
            _ => {
                let (name, offset) =
                    address_in(constant).filter(|_| ty.bits() == 64).ok_or_else(unreadable)?;
                let name = self.unaliased(name);
                if let Some(words) = self.function_address(name) {
                    contents.put(at, words.into_iter().flat_map(u32::to_le_bytes));
                    return Ok(());
                }
                let global =
                    self.module.globals.get(name).filter(|global| global.space != space::LDS);
                let to = self.variable(name, global.ok_or_else(unreadable)?)?;
                contents.pointers.push(InitialPointer { at, to, offset });
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct Contents {
    bytes: Vec<u8>,
    pointers: Vec<InitialPointer>,
}

impl Contents {
    /// Members are written in rising order.
    fn put(&mut self, at: usize, bytes: impl Iterator<Item = u8>) {
        self.bytes.resize(at, 0);
        self.bytes.extend(bytes);
    }
}

/// The symbol and the offset that a constant address has.
fn address_in<'a>(constant: &'a Typed<'a>) -> Option<(&'a str, i64)> {
    match &constant.value {
        Expression::Global(name) => Some((name, 0)),
        Expression::Computed(operation) => match &**operation {
            Operation::Cast(_, inner, _) if inner.ty.bits() == 64 => address_in(inner),
            Operation::ElementPointer { ty, base, indices } => {
                let steps = pointer::steps(ty, indices).filter(|steps| steps.scaled.is_empty())?;
                address_in(base).map(|(name, offset)| (name, offset.wrapping_add(steps.constant)))
            }
            _ => None,
        },
        _ => None,
    }
}
