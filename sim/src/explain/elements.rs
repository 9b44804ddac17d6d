//! The user's own names for buffers and their elements, and values in their own type.

use warpsift_arith::to_f64;
use warpsift_ir::{Op, Parameter, Shape, Space, Type, Variable, VariableId, counted};

use super::usage::{self, Roots};
use crate::incident::{ByteRange, MemoryId, Site};
use crate::names::Names;

/// The part of a variable that a byte range falls in.
pub struct Element {
    /// Such as `scratch[3]`.
    pub name: String,
    pub ty: Option<Type>,
    pub byte_range: ByteRange,
}

/// A pointer into a buffer, among a launch's arguments.
struct Pointer<'a> {
    index: usize,
    parameter: &'a Parameter,
    /// Among the argument bytes.
    at: usize,
    /// In the buffer.
    offset: usize,
}

impl Pointer<'_> {
    fn is_whole_argument(&self) -> bool {
        self.parameter.bytes.len() == size_of::<u64>()
    }
}

/// An element's name in a sentence. That of a byte of scratch is prose already.
pub fn quoted(name: &str) -> String {
    if name.starts_with("byte ") { name.to_owned() } else { format!("`{name}`") }
}

/// Where the type is unknown, bits that make an ordinary float are shown as one.
pub fn value(ty: Option<Type>, size: usize, bits: u128) -> String {
    let bits = bits & u128::MAX >> (128 - 8 * size.clamp(1, 16));
    let is_ordinary =
        |&ty: &Type| ty.bytes() == size && (1e-9..1e12).contains(&to_f64(ty, bits).abs());
    let signed = (bits << (128 - 8 * size.clamp(1, 16))) as i128 >> (128 - 8 * size.clamp(1, 16));
    match ty
        .filter(|ty| ty.bytes() == size)
        .or([Type::F32, Type::F64].into_iter().find(is_ordinary))
    {
        Some(Type::F64) => format!("{:?}", to_f64(Type::F64, bits)),
        Some(ty) if ty.is_float() => format!("{:?}", to_f64(ty, bits) as f32),
        Some(ty) if ty.is_signed() => signed.to_string(),
        Some(_) => bits.to_string(),
        None if size > 1 && signed.unsigned_abs() < 1 << (4 * size).min(24) => signed.to_string(),
        None if size == 1 => bits.to_string(),
        None => format!("{bits:#x}"),
    }
}

impl Element {
    pub fn value(&self, bits: u128) -> String {
        value(self.ty, self.byte_range.size, bits)
    }

    pub fn quoted(&self) -> String {
        quoted(&self.name)
    }
}

impl MemoryId {
    pub fn space(self) -> Space {
        match self {
            MemoryId::Buffer(_) => Space::Global,
            MemoryId::Shared(_) => Space::Shared,
            MemoryId::Tensor(_) => Space::Tensor,
        }
    }
}

/// Such as `[1][2]` for the element of this size that lies `offset` bytes in.
fn subscript(shape: &Shape, offset: usize, size: usize, bytes: usize) -> String {
    let index = (offset / size) as u64;
    match shape {
        Shape::Array(extents) if extents.is_empty() && bytes == size => String::new(),
        Shape::Array(extents)
            if extents.iter().product::<u64>() * size as u64 == bytes as u64 && offset < bytes =>
        {
            let inner = |axis: usize| extents[axis + 1..].iter().product::<u64>();
            (0..extents.len())
                .map(|axis| format!("[{}]", index / inner(axis) % extents[axis]))
                .collect()
        }
        Shape::Tensor { offset: start, extents, strides } => {
            let index = (offset as i64 - *start as i64).div_euclid(size as i64);
            match coordinates(index, extents, strides).filter(|it| !it.is_empty()) {
                Some(all) => {
                    format!("[{}]", Vec::from_iter(all.iter().map(u64::to_string)).join(", "))
                }
                None => format!("[{index}]"),
            }
        }
        _ => format!("[{index}]"),
    }
}

/// `None` for an element that lies outside the view, or in one of its gaps.
fn coordinates(index: i64, extents: &[u64], strides: &[u64]) -> Option<Vec<u64>> {
    let (mut rest, mut all) = (u64::try_from(index).ok()?, vec![0; extents.len()]);
    let mut axes = Vec::from_iter((0..extents.len()).filter(|&axis| strides[axis] > 0));
    axes.sort_by_key(|&axis| std::cmp::Reverse(strides[axis]));
    for axis in axes {
        all[axis] = (rest / strides[axis]).min(extents[axis].checked_sub(1)?);
        rest -= all[axis] * strides[axis];
    }
    (rest == 0).then_some(all)
}

impl<'a> Names<'a> {
    fn pointers(&self, launch: usize, buffer: usize) -> Vec<Pointer<'a>> {
        let (launch, buffer) = (&self.plans[launch].launch, &self.buffers[buffer]);
        let kernel = launch.module.program.function(launch.kernel).kernel.iter();
        let words = kernel.flat_map(|it| it.parameters.iter().enumerate()).flat_map(
            |(index, parameter)| {
                let starts =
                    parameter.bytes.clone().step_by(8).filter(|at| at + 8 <= parameter.bytes.end);
                starts.map(move |at| (index, parameter, at))
            },
        );
        let pointer = |(index, parameter, at): (usize, &'a Parameter, usize)| {
            let address = u64::from_le_bytes(*launch.arguments.get(at..)?.first_chunk()?);
            let offset = usize::try_from(address.checked_sub(buffer.address)?).ok()?;
            (offset < buffer.bytes.len().max(1)).then_some(Pointer { index, parameter, at, offset })
        };
        words.filter_map(pointer).collect()
    }

    /// The one that points nearest below an offset.
    fn pointer_to(&self, launch: usize, buffer: usize, offset: usize) -> Option<Pointer<'a>> {
        let pointers = self.pointers(launch, buffer).into_iter();
        pointers.min_by_key(|it| (it.offset > offset, it.offset.abs_diff(offset)))
    }

    /// The shared variable that an offset falls in, and its bytes.
    pub fn shared_variable(
        &self,
        launch: usize,
        offset: usize,
    ) -> Option<(VariableId, &'a Variable, std::ops::Range<usize>)> {
        let plan = &self.plans[launch];
        let placed = plan.code.shared.iter().rfind(|placed| placed.bytes.start <= offset)?;
        Some((
            placed.variable,
            plan.launch.module.program.variable(placed.variable),
            placed.bytes.clone(),
        ))
    }

    /// Where a launch gets its pointers to a byte range from, and the byte range's offset from those roots.
    pub fn roots(&self, launch: usize, byte_range: ByteRange) -> (Roots, usize) {
        let MemoryId::Buffer(buffer) = byte_range.memory_id else {
            let found = self.shared_variable(launch, byte_range.offset);
            let start = found.as_ref().map_or(0, |it| it.2.start);
            return (
                Roots { variable: found.map(|it| it.0), ..Roots::default() },
                byte_range.offset - start,
            );
        };
        let (buffer, addresses) = (buffer as usize, &self.plans[launch].launch.module.addresses);
        let variable = addresses.iter().position(|&it| it == self.buffers[buffer].address);
        let arguments =
            self.pointers(launch, buffer).iter().map(|it| (it.at, it.offset as i64)).collect();
        (Roots { variable: variable.map(|it| VariableId(it as u32)), arguments }, byte_range.offset)
    }

    /// A buffer's name in a launch, and the offset that the name stands for.
    pub fn buffer_name(&self, launch: usize, buffer: usize, offset: usize) -> (&'a str, usize) {
        let own = &self.buffers[buffer];
        let pointer = self.pointer_to(launch, buffer, offset);
        let pointer = pointer.filter(|it| {
            own.description.is_unnamed && it.is_whole_argument() && it.offset <= offset
        });
        let named = pointer.and_then(|it| Some((it.parameter.source_name.as_deref()?, it.offset)));
        named.unwrap_or((&own.name, 0))
    }

    /// Which argument a buffer is and where it was allocated, unless its name says all.
    pub fn provenance(&self, launch: usize, buffer: usize, offset: usize) -> Option<String> {
        let (own, (name, _)) = (&self.buffers[buffer], self.buffer_name(launch, buffer, offset));
        let is_news = |it: &Pointer| {
            own.description.is_unnamed
                || it.parameter.source_name.as_ref().is_some_and(|it| it != name)
        };
        let argument = self.pointer_to(launch, buffer, offset).filter(is_news).map(|pointer| {
            let source_name = pointer.parameter.source_name.as_ref().filter(|it| *it != name);
            let called = source_name.map(|it| format!(" (`{it}`)")).unwrap_or_default();
            let argument =
                format!("argument {}{called} of `{}`", pointer.index + 1, self.kernel(launch));
            match pointer.is_whole_argument() {
                true => format!("is {argument}"),
                false => format!(
                    "is passed at byte {} of {argument}",
                    pointer.at - pointer.parameter.bytes.start
                ),
            }
        });
        let calls = own
            .description
            .allocated_at
            .iter()
            .map(|(file, line)| format!("{}:{line}", warpsift_ir::file_name(file)));
        let calls = Vec::from_iter(calls).join(", from ");
        let size = counted(own.bytes.len() as u64, "byte");
        let allocation =
            (!calls.is_empty()).then(|| format!("lies in the {size} allocated at {calls}"));
        let facts = Vec::from_iter(argument.into_iter().chain(allocation));
        (!facts.is_empty()).then(|| format!("`{name}` {}", facts.join(", and ")))
    }

    /// What the buffer or the kernel's parameter says that it holds. A float says more than an
    /// integer, which may only stand for its bits.
    fn stated_type(&self, launch: usize, buffer: usize, offset: usize) -> Option<Type> {
        let own = &self.buffers[buffer];
        let pointer = self.pointer_to(launch, buffer, offset).filter(Pointer::is_whole_argument);
        let types = [
            (!own.description.is_untyped).then_some(own.element),
            pointer.and_then(|it| it.parameter.pointee),
        ];
        types.into_iter().flatten().min_by_key(|ty| (!ty.is_float(), ty.bytes() == 1))
    }

    pub fn element(&self, site: Site, byte_range: ByteRange) -> Element {
        self.element_of(&[site], byte_range)
    }

    /// The element at the start of a byte range that these steps touch. The first one's launch names it.
    pub fn element_of(&self, sites: &[Site], byte_range: ByteRange) -> Element {
        let launch = sites[0].launch;
        let size = |site: Site| match self.op(site) {
            Some(Op::Mbarrier(_)) => Some(8),
            Some(Op::LoadMatrices { .. } | Op::StoreMatrices { .. }) => Some(2),
            op => op.and_then(Op::access).map(|access| usize::from(access.element_bytes)),
        };
        let accessed = sites.iter().filter_map(|&site| size(site)).min().unwrap_or(4);
        let variable = self
            .shared_variable(launch, byte_range.offset)
            .filter(|_| byte_range.memory_id.space() == Space::Shared);
        let stated = match byte_range.memory_id {
            MemoryId::Tensor(_) => {
                let (lane, column) = crate::tensor_memory::cell_at(byte_range.offset);
                let name = format!("lane {lane}, column {column} of tensor memory");
                let ty = sites.iter().find_map(|&site| match self.op(site)?.tensor()? {
                    warpsift_ir::TensorOp::Multiply(it)
                        if it.kind != warpsift_ir::FactorKind::Integers =>
                    {
                        Some(Type::F32)
                    }
                    _ => None,
                });
                return Element { name, ty, byte_range };
            }
            MemoryId::Buffer(index) => self.stated_type(launch, index as usize, byte_range.offset),
            MemoryId::Shared(_) => {
                variable.as_ref().and_then(|(_, it, _)| it.declared.element.or(it.element))
            }
        };
        // Compilers declare most variables as bytes, whatever they hold.
        let is_scenario = self.program(sites[0]).language == warpsift_ir::Language::Scenario;
        let stated =
            stated.filter(|ty| ty.bytes() > 1 || ty.is_float() || accessed == 1 || is_scenario);
        let used = || {
            let types = sites
                .iter()
                .filter_map(|&it| usage::type_at(self.program(it), *self.origins(it).first()?));
            types.min_by_key(|ty| !ty.is_float())
        };
        // Shared memory that is declared as integers may be raw storage for anything.
        let is_raw = !is_scenario && variable.is_some() && stated.is_some_and(|ty| !ty.is_float());
        let ty = match is_raw {
            true => {
                used().filter(|ty| ty.is_float()).or(stated.filter(|ty| ty.bytes() == accessed))
            }
            false => stated.or_else(used),
        };
        let stride = ty.map_or(accessed, Type::bytes);
        let MemoryId::Buffer(buffer) = byte_range.memory_id else {
            let offset = byte_range.offset - variable.as_ref().map_or(0, |it| it.2.start);
            let name = match variable {
                Some((_, Variable { declared, name, .. }, bytes)) => match declared.scratch {
                    Some(scratch) => format!("byte {offset} of {scratch}"),
                    None => {
                        name.clone()
                            + &subscript(
                                &Shape::Array(declared.extents.clone()),
                                offset,
                                stride,
                                bytes.len(),
                            )
                    }
                },
                None => format!("byte {offset} of shared memory"),
            };
            return Element {
                name,
                ty,
                byte_range: ByteRange {
                    size: byte_range.size.min(stride - offset % stride),
                    ..byte_range
                },
            };
        };
        let (name, start) = self.in_buffer(launch, buffer as usize, byte_range.offset, stride);
        Element {
            name,
            ty,
            byte_range: ByteRange {
                size: byte_range.size.min(stride - (byte_range.offset - start) % stride),
                ..byte_range
            },
        }
    }

    /// An element's name, and the offset that its index counts from.
    pub fn in_buffer(
        &self,
        launch: usize,
        buffer: usize,
        offset: usize,
        size: usize,
    ) -> (String, usize) {
        let (own, (name, start)) =
            (&self.buffers[buffer], self.buffer_name(launch, buffer, offset));
        let is_other_view =
            matches!(own.description.shape, Shape::Tensor { .. }) && size != own.element.bytes();
        let shape = if is_other_view { &Shape::Flat } else { &own.description.shape };
        (name.to_owned() + &subscript(shape, offset - start, size, own.bytes.len()), start)
    }

    fn last_launch_with(&self, buffer: usize) -> usize {
        (0..self.plans.len())
            .rfind(|&launch| !self.pointers(launch, buffer).is_empty())
            .unwrap_or(0)
    }

    /// As [`Self::provenance`], for an output that has only a made-up name.
    pub fn provenance_of_output(&self, buffer: usize, offset: usize) -> Option<String> {
        let (own, launch) = (&self.buffers[buffer], self.last_launch_with(buffer));
        let is_made_up =
            own.description.is_unnamed && self.buffer_name(launch, buffer, offset).0 == own.name;
        self.provenance(launch, buffer, offset).filter(|_| is_made_up)
    }

    /// The first element that differs in two pieces of a buffer, and its two values.
    pub fn difference(
        &self,
        buffer: usize,
        offset: usize,
        pieces: [u128; 2],
    ) -> (Element, [u128; 2]) {
        let offset_of_byte = offset + (pieces[0] ^ pieces[1]).trailing_zeros() as usize / 8;
        let launch = self.last_launch_with(buffer);
        let byte_range = ByteRange {
            memory_id: MemoryId::Buffer(buffer as u32),
            offset: offset_of_byte,
            size: 1,
        };
        let stored = || {
            let plan = &self.plans[launch].launch;
            let accesses =
                usage::accesses_through(plan, &self.roots(launch, byte_range).0).into_iter();
            let stores = accesses.filter(|(it, _)| !matches!(it.op, Op::Load { .. }));
            stores.take(4).find_map(|(it, _)| usage::type_at(&plan.module.program, it.origin))
        };
        let stated = self.stated_type(launch, buffer, offset_of_byte);
        let ty = stated.filter(|ty| ty.bytes() > 1).or_else(stored).or(stated);
        let size = ty.unwrap_or(self.buffers[buffer].element).bytes();
        let start = offset_of_byte - offset_of_byte % size;
        let (name, _) = self.in_buffer(launch, buffer, start, size);
        (
            Element { name, ty, byte_range: ByteRange { offset: start, size, ..byte_range } },
            pieces.map(|it| it >> (8 * (start - offset))),
        )
    }
}
