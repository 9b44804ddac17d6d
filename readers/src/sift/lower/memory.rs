//! Declares variables, and finds places within them.

use smallvec::SmallVec;
use warpsift_ir::address::{RANK_SHIFT, SHARED_OFFSET_MASK};
use warpsift_ir::{
    Address, Arith, Declared, IntegerOp, Operand, Operands, Space, Type, Variable, VariableId,
};

use super::Lowering;
use super::place::{Base, Element, Place};
use super::value::{Scalar, Value};
use crate::cursor::Parsed;
use crate::sift::ast::{Declaration, Expr, ExprKind, Shape, Span};

const MAX_VARIABLE_BYTES: usize = 64 << 20;
const MAX_DIMS: usize = 8;

impl<'a> Lowering<'a> {
    pub(super) fn declare(&mut self, declaration: &'a Declaration<'a>) -> Parsed<()> {
        let Declaration { space, name, volatile, shape, initial } = declaration;
        let (element, dims) = self.shape(shape)?;
        let mut place = Place { dims, ..Place::of_variable(VariableId(0), *space, element) };
        place.volatile = volatile.as_ref().map_or(Ok(false), |when| self.known_truth(when))?;
        self.check_declaration(declaration, &place)?;
        let (key, bytes) = ((name.start, place.bytes(), element), place.bytes());
        let id = match self.variables.get(&key).filter(|_| *space == Space::Shared) {
            Some(&id) => id,
            None => {
                self.spend(bytes / 128, &name.span())?;
                let mut variable = new_variable(name.text, *space, element, bytes);
                if element != Element::TensorMap {
                    variable.declared.extents = place.dims.iter().map(|&it| it.into()).collect();
                }
                if *space == Space::Global {
                    self.initialise(&mut variable, &place, initial.as_ref())?;
                }
                self.add_variable(variable)
            }
        };
        self.variables.insert(key, id);
        place.base = Base::Variable(id);
        self.names.bind(name.text, Value::Place(place), false);
        Ok(())
    }

    pub(super) fn add_variable(&mut self, variable: Variable) -> VariableId {
        let id = VariableId(self.program.variables.len() as u32);
        if variable.space == Space::Local {
            self.builder.function.locals.push(id);
        }
        self.program.variables.push(variable);
        id
    }

    fn check_declaration(&self, declaration: &Declaration, place: &Place) -> Parsed<()> {
        let problem = match (place.space, place.element) {
            _ if place.bytes() > MAX_VARIABLE_BYTES => "a variable is 64 MiB at most",
            (Space::Global, _) if self.dims.is_some() => "declare global memory outside kernels",
            (Space::Local, _) if self.dims.is_none() => "declare local memory inside a kernel",
            (Space::Global | Space::Local, Element::Mbarrier) => {
                "an mbarrier lives in shared memory"
            }
            (Space::Shared | Space::Local, _) if declaration.initial.is_some() => {
                "only global memory starts with contents: store to this in the kernel"
            }
            (_, Element::Number(Type::U1)) => "memory holds no `bool`: use `u8`",
            _ => return Ok(()),
        };
        Err(self.error(&declaration.name.span(), problem))
    }

    pub(super) fn shape(&mut self, shape: &'a Shape<'a>) -> Parsed<(Element, SmallVec<[u32; 4]>)> {
        let (name, span) = (shape.element.text, shape.element.span());
        if shape.dims.len() > MAX_DIMS {
            return Err(self.error(&span, format!("an array has {MAX_DIMS} dimensions at most")));
        }
        let dims = shape.dims.iter().map(|dim| self.known_count(dim, 1)).collect::<Parsed<_>>()?;
        Ok((self.element(name, &span)?, dims))
    }

    pub(super) fn element(&self, name: &str, span: &Span) -> Parsed<Element> {
        match (self.names.get(name).map(|binding| &binding.value), name) {
            (Some(Value::Word(word)), _) => self.number_type(word, span).map(Element::Number),
            (_, "mbarrier") => Ok(Element::Mbarrier),
            (_, "tensormap") => Ok(Element::TensorMap),
            _ => self.number_type(name, span).map(Element::Number),
        }
    }

    fn initialise(
        &mut self,
        variable: &mut Variable,
        place: &Place,
        initial: Option<&'a Expr<'a>>,
    ) -> Parsed<()> {
        let bytes = variable.initial.insert(Vec::new());
        let Some(expr) = initial else { return Ok(()) };
        let (ty, values) = match (&expr.kind, place.element) {
            (ExprKind::Name("uninitialised"), _) => {
                variable.initial = None;
                return Ok(());
            }
            (ExprKind::Name("iota"), Element::Number(ty)) => {
                self.spend(place.count(), &expr.span)?;
                (ty, (0..place.count() as i128).map(Value::Int).collect())
            }
            (_, Element::Number(ty)) => {
                let value = self.known(expr)?;
                (ty, self.exactly(place.count(), &value, &expr.span)?)
            }
            _ => return self.initialise_tensor_map(variable, expr),
        };
        for value in &values {
            let words = self.coerce(value, ty, &expr.span)?.constant_words();
            let words = words.ok_or_else(|| self.mismatch(&expr.span, "a constant", value))?;
            bytes.extend(words.iter().flat_map(|word| word.to_le_bytes()).take(ty.bytes()));
        }
        Ok(())
    }

    pub(super) fn known(&mut self, expr: &'a Expr<'a>) -> Parsed<Value<'a>> {
        let value = self.eval(expr)?;
        if value.is_known() {
            Ok(value)
        } else {
            Err(self.mismatch(&expr.span, "a constant", &value))
        }
    }

    pub(super) fn place(&mut self, expr: &'a Expr<'a>) -> Parsed<Place> {
        match self.reference(expr)? {
            Value::Place(place) => Ok(place),
            other => Err(self.mismatch(&expr.span, "a place in memory", &other)),
        }
    }

    pub(super) fn address_of(&mut self, inner: &'a Expr<'a>) -> Parsed<Value<'a>> {
        let mut place = self.place(inner)?;
        if place.dims.len() > MAX_DIMS {
            return Err(self.error(&inner.span, "this is a pointer already"));
        }
        place.dims.insert(0, 1);
        Ok(Value::Place(place))
    }

    pub(super) fn dereference(&mut self, inner: &'a Expr<'a>) -> Parsed<Value<'a>> {
        let place = self.place(inner)?;
        self.row(place, &Value::Int(0), &inner.span).map(Value::Place)
    }

    pub(super) fn index(&mut self, [array, index]: &'a [Expr<'a>; 2]) -> Parsed<Value<'a>> {
        match self.reference(array)? {
            Value::Place(place) => {
                let value = self.eval(index)?;
                self.row(place, &value, &index.span).map(Value::Place)
            }
            Value::List(items) => {
                let at = self.known_count(index, 0)? as usize;
                let beyond = || self.error(&index.span, format!("the list has {}", items.len()));
                items.get(at).cloned().ok_or_else(beyond)
            }
            other => Err(self.mismatch(&array.span, "an array or a list", &other)),
        }
    }

    pub(super) fn slice(&mut self, parts: &'a [Expr<'a>; 3], counted: bool) -> Parsed<Value<'a>> {
        let [array, start, end] = parts;
        let (place, first) = (self.place(array)?, self.eval(start)?);
        let length = match first {
            _ if counted => self.known_count(end, 1)?,
            Value::Int(first @ 0..0xffff_ffff) => {
                self.known_count(end, first as u32 + 1)? - first as u32
            }
            _ => {
                let error = self.mismatch(&start.span, "a constant start", &first);
                return Err(error.with_help("give the length instead: `[start..+length]`"));
            }
        };
        let mut slice = self.row(place, &first, &start.span)?;
        slice.dims.insert(0, length);
        if slice.bytes() > MAX_VARIABLE_BYTES {
            return Err(self.error(&end.span, "a slice is 64 MiB at most"));
        }
        Ok(Value::Place(slice))
    }

    /// Steps along the outermost dimension. Bounds are the machine's to check.
    fn row(&mut self, mut place: Place, index: &Value, span: &Span) -> Parsed<Place> {
        if place.dims.is_empty() {
            let message = format!("{} is not an array, so it takes no index", place.description());
            return Err(self.error(span, message));
        }
        place.dims.remove(0);
        let stride = place.bytes() as u32;
        if let Value::Int(index) = index {
            let offset = index.checked_mul(stride.into()).and_then(|b| i32::try_from(b).ok());
            let offset = offset.and_then(|offset| offset.checked_add(place.offset));
            place.offset = offset.ok_or_else(|| self.error(span, "this index is beyond 2 GiB"))?;
            return Ok(place);
        }
        let (op, ty) = match (place.space, self.type_of(index, span)?) {
            (Space::Global, ty) if ty.bits() > 32 => (IntegerOp::MulAdd, Type::I64),
            (Space::Global, Type::U32) => (IntegerOp::MulAddWide, Type::U32),
            (Space::Global, _) => (IntegerOp::MulAddWide, Type::I32),
            _ => (IntegerOp::MulAdd, Type::I32),
        };
        let mut inputs = self.coerce(index, ty, span)?.words;
        inputs.extend(Scalar::constant(ty, stride.into()).words);
        inputs.extend(self.base_words(&place));
        place.base = Base::Words(self.builder.compute(Arith::Integer(op, ty), &inputs));
        Ok(place)
    }

    /// The same place in the shared memory of the CTA with this rank (C4).
    pub(super) fn remote(&mut self, [array, rank]: &'a [Expr<'a>; 2]) -> Parsed<Value<'a>> {
        let place = self.place(array)?;
        if !place.is_shared() {
            return Err(self.mismatch(&array.span, "shared memory", &Value::Place(place)));
        }
        let (rank, own) = (self.eval_word(rank)?, self.base_words(&place)[0]);
        let offset = self.builder.word(IntegerOp::And, own, SHARED_OFFSET_MASK);
        let inputs = [rank, Operand::Constant(1 << RANK_SHIFT), offset];
        let words = self.builder.compute(Arith::Integer(IntegerOp::MulAdd, Type::U32), &inputs);
        Ok(Value::Place(Place { base: Base::Words(words), space: Space::Cluster, ..place }))
    }

    /// Two words in global memory, and one elsewhere.
    pub(super) fn base_words(&mut self, place: &Place) -> Operands {
        match &place.base {
            Base::Words(words) => words.clone(),
            Base::Variable(id) => {
                let count = if place.space == Space::Global { 2 } else { 1 };
                self.builder.address_of(*id)[..count].into()
            }
        }
    }

    pub(super) fn address(&mut self, place: &Place) -> Address {
        Address::new(place.space, &self.base_words(place), place.offset)
    }

    /// The numbers of a list or an array, which is loaded one element at a time.
    pub(super) fn elements(&mut self, value: &Value<'a>, span: &Span) -> Parsed<Vec<Value<'a>>> {
        match value {
            Value::List(items) => {
                self.spend(items.len(), span)?;
                let parts = items.iter().map(|item| self.elements(item, span));
                Ok(parts.collect::<Parsed<Vec<_>>>()?.concat())
            }
            Value::Place(place) => {
                self.spend(place.count().saturating_mul(4), span)?;
                (0..place.count())
                    .map(|index| self.load_plainly(&place.flat(index), span))
                    .collect()
            }
            _ => self.type_of(value, span).map(|_| vec![value.clone()]),
        }
    }

    /// `count` numbers. A single one is repeated.
    pub(super) fn exactly(
        &mut self,
        count: usize,
        value: &Value<'a>,
        span: &Span,
    ) -> Parsed<Vec<Value<'a>>> {
        if value.ty().is_some() {
            self.spend(count, span)?;
            return Ok(vec![value.clone(); count]);
        }
        let elements = self.elements(value, span)?;
        if elements.len() != count {
            let message = format!("expected {count} elements, found {}", elements.len());
            return Err(self.error(span, message));
        }
        Ok(elements)
    }
}

/// Aligned for any vector or copy that could fit in it.
pub fn new_variable(name: &str, space: Space, element: Element, bytes: usize) -> Variable {
    let ty = match element {
        Element::Number(ty) => ty,
        Element::Mbarrier => Type::U64,
        Element::TensorMap => Type::U32,
    };
    let align = match bytes {
        0..16 => 8,
        16..256 => 128,
        _ => 1 << bytes.min(1024).ilog2(),
    };
    Variable {
        symbol: name.to_owned(),
        name: name.to_owned(),
        space,
        bytes: Some(bytes),
        align,
        element: Some(ty),
        declared: Declared { element: Some(ty), ..Declared::default() },
        ..Variable::default()
    }
}
