//! Variables in memory, and their initial bytes.

use warpsift_ir::address::FUNCTION_WINDOW;
use warpsift_ir::{Declared, InitialPointer, Space, Variable, VariableId};

use super::module::{Absent, Global, Module};
use super::syntax::{Declaration, Form, Storage, Term};
use super::types::Ty;
use crate::cursor::Parsed;
use crate::names;

const MAX_GLOBAL_BYTES: usize = u32::MAX as usize;
/// Far above what a CTA or a thread can have.
const MAX_OTHER_BYTES: usize = 1 << 23;
const RESERVED_SCRATCH_BYTES: usize = 288;

#[derive(Default)]
struct Image {
    bytes: Vec<u8>,
    pointers: Vec<InitialPointer>,
}

impl Image {
    fn put(&mut self, at: usize, value: u128, length: usize) {
        self.bytes.resize(self.bytes.len().max(at + length), 0);
        self.bytes[at..at + length].copy_from_slice(&value.to_le_bytes()[..length]);
    }
}

impl<'a> Module<'a> {
    pub fn declare_variables(&mut self, declarations: &'a [Declaration<'a>]) -> Parsed<()> {
        let mut defined = Vec::new();
        for declared in declarations {
            if declared.is_extern && declared.storage == Storage::Global {
                self.symbols.entry(declared.name).or_insert(Err(Absent::External));
            } else {
                let id = self.add_variable(declared)?;
                self.define(declared.name, Global::Variable(id))?;
                defined.push((id, declared));
            }
        }
        defined.into_iter().try_for_each(|(id, declared)| self.initialise(id, declared))
    }

    /// A parameter becomes a local variable.
    pub fn add_variable(&mut self, declared: &Declaration) -> Parsed<VariableId> {
        let (space, limit) = match declared.storage {
            Storage::Global => (Space::Global, MAX_GLOBAL_BYTES),
            Storage::Shared => (Space::Shared, MAX_OTHER_BYTES),
            _ => (Space::Local, MAX_OTHER_BYTES),
        };
        if declared.bytes() > limit {
            let message = format!("this variable is larger than the limit of {limit} bytes");
            return Err(self.error(declared.name, message));
        }
        let is_dynamic = space == Space::Shared && declared.bytes() == 0;
        self.variables.push(Variable {
            symbol: declared.name.to_owned(),
            name: names::of_variable(declared.name),
            space,
            bytes: (!is_dynamic).then_some(declared.bytes()),
            align: declared.alignment(),
            element: (!declared.ty.untyped).then_some(declared.ty.element),
            // A module's variables start as zero (P29).
            initial: (space == Space::Global).then(Vec::new),
            is_constant: declared.is_constant,
            ..Variable::default()
        });
        Ok(VariableId(self.variables.len() as u32 - 1))
    }

    /// The zeroed shared memory that the driver gives each CTA for cooperative groups.
    pub fn reserved_scratch(&mut self) -> VariableId {
        *self.reserved_scratch.get_or_insert_with(|| {
            self.variables.push(Variable {
                symbol: "%reserved_smem_offset_1".to_owned(),
                name: "reserved_shared_memory".to_owned(),
                space: Space::Shared,
                bytes: Some(RESERVED_SCRATCH_BYTES),
                align: 16,
                initial: Some(Vec::new()),
                declared: Declared {
                    scratch: Some("the driver's shared scratch"),
                    ..Declared::default()
                },
                ..Variable::default()
            });
            VariableId(self.variables.len() as u32 - 1)
        })
    }

    pub fn initialise(&mut self, id: VariableId, declared: &Declaration) -> Parsed<()> {
        let Some(term) = &declared.initialiser else { return Ok(()) };
        let mut shape = declared.dimensions.clone();
        shape.extend((declared.vector > 1).then_some(declared.vector));
        let mut image = Image::default();
        self.fill(&mut image, 0, term, declared.ty, &shape)?;
        if image.bytes.len() > declared.bytes() {
            return Err(self.error(declared.name, "its initial value is larger than it is"));
        }
        let variable = &mut self.variables[id.0 as usize];
        (variable.initial, variable.pointers) = (Some(image.bytes), image.pointers);
        Ok(())
    }

    fn fill(
        &mut self,
        image: &mut Image,
        at: usize,
        term: &Term,
        ty: Ty,
        shape: &[usize],
    ) -> Parsed<()> {
        match (&term.form, shape) {
            (Form::List(terms), [length, inner @ ..]) if !shape.contains(&0) => {
                if let Some(extra) = terms.get(*length) {
                    return Err(self.error(extra.text, format!("only {length} values fit here")));
                }
                let stride = ty.bytes() * inner.iter().product::<usize>();
                for (index, term) in terms.iter().enumerate() {
                    self.fill(image, at + index * stride, term, ty, inner)?;
                }
            }
            (&Form::Literal(literal), []) if let Some(bits) = ty.encode(literal) => {
                image.put(at, bits, ty.bytes());
            }
            (Form::Name(..), []) if ty.bits() == 64 => self.fill_address(image, at, term)?,
            // The eight bytes of an address come in order, so the first stands for all.
            (Form::ByteOf(0, address), []) => self.fill_address(image, at, address)?,
            (Form::ByteOf(..), []) if at < image.bytes.len() => {}
            _ => return Err(self.error(term.text, "this does not fit the variable's type")),
        }
        Ok(())
    }

    fn fill_address(&mut self, image: &mut Image, at: usize, term: &Term) -> Parsed<()> {
        let Form::Name(name, offset) = term.form else {
            return Err(self.error(term.text, "expected a variable or a function"));
        };
        image.put(at, 0, 8);
        // Tables of virtual functions name `__cxa_pure_virtual`; a call through null is reported.
        if self.is_external(name) && name.starts_with("__cxa_") {
            return Ok(());
        }
        match self.global(name)? {
            Global::Function(id) => {
                self.address_taken[id.0 as usize] = true;
                image.put(at, u128::from(FUNCTION_WINDOW) << 32 | u128::from(id.0), 8);
            }
            Global::Variable(to) if self.variables[to.0 as usize].space == Space::Global => {
                image.pointers.push(InitialPointer { at, to, offset });
            }
            _ => return Err(self.error(name, "only a global address can be an initial value")),
        }
        Ok(())
    }
}
