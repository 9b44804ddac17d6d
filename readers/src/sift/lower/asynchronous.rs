//! Copies that run beside their thread, the groups that complete them, and tensor maps.

use warpsift_ir::{
    AsyncCopy, AtomicOp, Completion, CopyEnd, InitialPointer, Op, Operand, Operands, Proxy, Queue,
    Space, TensorMap, Type, Variable,
};

use super::Lowering;
use super::access::ATOMICS;
use super::arguments::{Arguments, BuiltIn};
use super::place::{Base, Element, Place};
use super::value::{Scalar, Value};
use crate::cursor::Parsed;
use crate::sift::ast::{Binary, Expr, ExprKind};

pub const BUILT_INS: &[BuiltIn] = &[
    ("copy_async", |this, arguments| this.copy_async(arguments)),
    ("copy_bulk", |this, arguments| this.copy_bulk(arguments)),
    ("copy_to_lds", |this, arguments| this.copy_to_lds(arguments)),
    ("store_async", |this, arguments| this.store_async(arguments)),
    ("tensor_load", |this, arguments| this.tensor_load(arguments)),
    ("tensor_store", |this, arguments| this.tensor_store(arguments)),
    ("try_cancel", |this, arguments| {
        let answer = this.next_place_in(arguments, OWN_SHARED)?;
        this.check_size(&answer, &[16], arguments)?;
        let copy = copy(CopyEnd::Cancellation, CopyEnd::Memory(this.address(&answer)), 16);
        this.issue_bulk(arguments, copy, true)
    }),
    ("retarget", |this, arguments| this.retarget(arguments)),
    ("commit_group", |this, arguments| {
        let queue = this.queue(arguments)?;
        this.perform(arguments, Op::Commit(queue))
    }),
    ("wait_group", |this, arguments| {
        let count = this.next(arguments, "how many groups may stay in flight")?;
        let (keep, queue) = (this.known_count(count, 0)?, this.queue(arguments)?);
        let reads_only = queue == Queue::Bulk && this.flag(arguments, "read")?;
        this.perform(arguments, Op::WaitGroups { queue, keep, reads_only })
    }),
    ("wait_all", |this, arguments| {
        this.emit(arguments.span, Op::Commit(Queue::Copy));
        this.perform(arguments, Op::WaitGroups { queue: Queue::Copy, keep: 0, reads_only: false })
    }),
];

const OWN_SHARED: (&str, &[Space]) = ("this CTA's shared memory", &[Space::Shared]);
const ANY_SHARED: (&str, &[Space]) = ("shared memory", &[Space::Shared, Space::Cluster]);
const GLOBAL: (&str, &[Space]) = ("global memory", &[Space::Global]);

/// A generic copy on the plain queue, for the others to differ from.
fn copy(source: CopyEnd, destination: CopyEnd, bytes: usize) -> AsyncCopy {
    AsyncCopy {
        source,
        destination,
        bytes: Operand::Constant(bytes as u32),
        bytes_read: None,
        align: bytes.min(16) as u8,
        reduce: None,
        multicast: None,
        proxy: Proxy::Generic,
        mode: Default::default(),
        signals_pair: false,
        completion: Completion::Group(Queue::Copy),
    }
}

impl<'a> Lowering<'a> {
    fn queue(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Queue> {
        let queues = [("copy", Queue::Copy), ("bulk", Queue::Bulk), ("matrix", Queue::Matrix)];
        Ok(self.choice(arguments, &queues)?.unwrap_or(Queue::Copy))
    }

    pub(super) fn next_place_in(
        &mut self,
        arguments: &mut Arguments<'a>,
        (wanted, spaces): (&str, &[Space]),
    ) -> Parsed<Place> {
        let expr = self.next(arguments, &format!("a place in {wanted}"))?;
        let place = self.place(expr)?;
        if !spaces.contains(&place.space) {
            return Err(self.mismatch(&expr.span, wanted, &Value::Place(place)));
        }
        Ok(place)
    }

    /// The destination gives the size. A source of one element only says where to start.
    fn copy_between(
        &mut self,
        to: &Place,
        from: &Place,
        arguments: &Arguments,
    ) -> Parsed<AsyncCopy> {
        if from.count() > 1 && from.bytes() != to.bytes() {
            let message = format!("this copies {} bytes into {}", from.bytes(), to.bytes());
            return Err(self.error(arguments.span, message));
        }
        let [source, destination] = [from, to].map(|end| CopyEnd::Memory(self.address(end)));
        Ok(copy(source, destination, to.bytes()))
    }

    pub(super) fn check_size(
        &self,
        place: &Place,
        sizes: &[usize],
        arguments: &Arguments,
    ) -> Parsed<()> {
        if sizes.contains(&place.bytes()) {
            return Ok(());
        }
        let message = format!("this moves {} bytes, and must move one of {sizes:?}", place.bytes());
        Err(self.error(arguments.span, message))
    }

    fn issue(&mut self, arguments: &Arguments, copy: AsyncCopy) -> Parsed<Value<'a>> {
        self.perform(arguments, Op::Copy(Box::new(copy)))
    }

    fn copy_async(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let to = self.next_place_in(arguments, OWN_SHARED)?;
        let from = self.next_place_in(arguments, GLOBAL)?;
        self.check_size(&to, &[4, 8, 16], arguments)?;
        let bytes_read = self.named_word(arguments, "read")?;
        let copy = AsyncCopy { bytes_read, ..self.copy_between(&to, &from, arguments)? };
        self.issue(arguments, copy)
    }

    /// Each is a group of its own, so that a wait count counts loads (G16).
    fn copy_to_lds(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let to = self.next_place_in(arguments, OWN_SHARED)?;
        let from = self.next_place_in(arguments, GLOBAL)?;
        self.check_size(&to, &[1, 2, 4, 12, 16], arguments)?;
        self.fences_wait_for_loads |= !self.flag(arguments, "async")?;
        let (completion, align) = (Completion::Group(Queue::Warp), to.bytes().min(4) as u8);
        let copy = AsyncCopy { completion, align, ..self.copy_between(&to, &from, arguments)? };
        self.issue(arguments, copy)?;
        self.perform(arguments, Op::Commit(Queue::Warp))
    }

    fn copy_bulk(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let spaces = [Space::Global, Space::Shared, Space::Cluster];
        let to = self.next_place_in(arguments, ("global or shared memory", &spaces))?;
        let sources = ("global memory or this CTA's shared memory", &spaces[..2]);
        let from =
            self.next_place_in(arguments, if to.is_shared() { sources } else { OWN_SHARED })?;
        let mut copy = self.copy_between(&to, &from, arguments)?;
        copy.bytes = self.named_word(arguments, "bytes")?.unwrap_or(copy.bytes);
        copy.reduce = self.reduction(arguments, &to)?;
        self.issue_bulk(arguments, copy, to.is_shared())
    }

    fn issue_bulk(
        &mut self,
        arguments: &mut Arguments<'a>,
        mut copy: AsyncCopy,
        into_shared: bool,
    ) -> Parsed<Value<'a>> {
        let is_tensor = |end: &CopyEnd| matches!(end, CopyEnd::Tensor { .. });
        copy.align = if is_tensor(&copy.source) || is_tensor(&copy.destination) { 128 } else { 16 };
        copy.proxy = Proxy::Async;
        copy.completion = Completion::Group(Queue::Bulk);
        if into_shared {
            copy.completion = self.counted_on(arguments)?;
            copy.multicast = self.named_word(arguments, "multicast")?;
        }
        self.issue(arguments, copy)
    }

    fn counted_on(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Completion> {
        let missing =
            || self.error(arguments.span, "this needs `mbarrier=…` to count its bytes on");
        let barrier = arguments.named("mbarrier").ok_or_else(missing)?;
        self.barrier_address(barrier, true).map(Completion::Barrier)
    }

    fn reduction(
        &mut self,
        arguments: &mut Arguments<'a>,
        place: &Place,
    ) -> Parsed<Option<(AtomicOp, Type)>> {
        let op = self.named_choice(arguments, "reduce", &ATOMICS[..10])?;
        op.map(|op| Ok((op, self.reducible(op, place, arguments.span)?))).transpose()
    }

    fn store_async(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let to = self.next_place_in(arguments, ANY_SHARED)?;
        self.check_size(&to, &[4, 8, 16], arguments)?;
        let words = self.next_packed(arguments, &to, "a value to store")?;
        let mut copy = copy(CopyEnd::Words(words), CopyEnd::Memory(self.address(&to)), to.bytes());
        copy.completion = self.counted_on(arguments)?;
        copy.reduce = self.reduction(arguments, &to)?;
        self.issue(arguments, copy)
    }

    fn tensor_load(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let to = self.next_place_in(arguments, ANY_SHARED)?;
        let copy = copy(self.next_box(arguments)?, CopyEnd::Memory(self.address(&to)), 0);
        self.issue_bulk(arguments, copy, true)
    }

    fn tensor_store(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let to = self.next_box(arguments)?;
        let from = self.next_place_in(arguments, OWN_SHARED)?;
        let mut copy = copy(CopyEnd::Memory(self.address(&from)), to, 0);
        copy.reduce = self.reduction(arguments, &from)?;
        self.issue_bulk(arguments, copy, false)
    }

    fn next_map(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Place> {
        let expr = self.next(arguments, "a tensor map")?;
        self.map_place(expr)
    }

    pub(super) fn map_place(&mut self, expr: &'a Expr<'a>) -> Parsed<Place> {
        let map = self.place(expr)?;
        if map.element != Element::TensorMap || map.space != Space::Global {
            return Err(self.mismatch(&expr.span, "a global `tensormap`", &Value::Place(map)));
        }
        Ok(map)
    }

    /// A map, then coordinates in the order of the array's indices.
    fn next_box(&mut self, arguments: &mut Arguments<'a>) -> Parsed<CopyEnd> {
        let map = self.next_map(arguments)?;
        let (value, span) = self.next_value(arguments, "a list of coordinates")?;
        let values = self.elements(&value, span)?;
        if !(1..=5).contains(&values.len()) {
            return Err(self.error(span, "a tensor has 1 to 5 coordinates"));
        }
        let word = |value| Ok(self.coerce(value, Type::I32, span)?.words[0]);
        let coordinates = values.iter().rev().map(word).collect::<Parsed<Operands>>()?;
        Ok(CopyEnd::Tensor { map: self.address(&map), coordinates })
    }

    /// Points a map at another array, by a plain store (A15).
    fn retarget(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let map = self.next_map(arguments)?;
        let array = self.next_place_in(arguments, GLOBAL)?;
        let base = Scalar { ty: Type::I64, words: self.base_words(&array) }.into();
        let address =
            self.operate(Binary::Add, &base, &Value::Int(array.offset.into()), arguments.span)?;
        let words = Place { element: Element::Number(Type::U64), ..map };
        self.store_plainly(&words.flat(TensorMap::ADDRESS_AT / 8), &address, arguments.span)?;
        Ok(Value::Nothing)
    }

    /// `tensor(array, box=[…])`.
    pub(super) fn initialise_tensor_map(
        &mut self,
        variable: &mut Variable,
        expr: &'a Expr<'a>,
    ) -> Parsed<()> {
        let call = match &expr.kind {
            ExprKind::Call(call) if call.name.text == "tensor" => call,
            _ => return Err(self.error(&expr.span, "expected `tensor(array, box=[…])`")),
        };
        let arguments = &mut self.arguments(call, &expr.span, true)?;
        let array = self.next_place_in(arguments, GLOBAL)?;
        let (Base::Variable(to), 1..=5) = (&array.base, array.dims.len()) else {
            return Err(self.error(&expr.span, "a tensor is a fixed array of 1 to 5 dimensions"));
        };
        let bytes = self.tensor_map(&array, arguments)?.encode();
        if TensorMap::decode(&bytes).is_none() {
            let message = "a box's sides are 1 to 256, and a swizzle is 0, 32, 64 or 128 bytes";
            return Err(self.error(&expr.span, message));
        }
        variable.initial = Some(bytes.to_vec());
        let (at, offset) = (TensorMap::ADDRESS_AT, array.offset.into());
        variable.pointers.push(InitialPointer { at, to: *to, offset });
        self.finish_arguments(arguments)
    }

    fn tensor_map(&mut self, array: &Place, arguments: &mut Arguments<'a>) -> Parsed<TensorMap> {
        let swizzle = arguments.named("swizzle").map(|bytes| self.known_count(bytes, 0));
        let fills = [("zero", false), ("nan", true)];
        let mut map = TensorMap {
            address: 0,
            element: self.numbers_in(array, arguments.span)?,
            rank: array.dims.len(),
            dims: [1; 5],
            strides: [0; 4],
            box_dims: [1; 5],
            element_strides: [1; 5],
            swizzle_bytes: swizzle.transpose()?.unwrap_or(0),
            fills_with_nan: self.named_choice(arguments, "fill", &fills)?.unwrap_or(false),
            ..TensorMap::default()
        };
        let sides = match arguments.named("box").map(|sides| &sides.kind) {
            Some(ExprKind::List(sides)) if sides.len() == map.rank => sides,
            _ => {
                return Err(
                    self.error(arguments.span, "this needs `box=[…]`, with a side for each index")
                );
            }
        };
        let mut stride = map.element.bytes() as u64;
        for (axis, (&dim, side)) in array.dims.iter().zip(sides).rev().enumerate() {
            (map.dims[axis], map.box_dims[axis]) = (dim, self.known_count(side, 1)?);
            if axis > 0 {
                map.strides[axis - 1] = stride;
            }
            stride *= u64::from(dim);
        }
        Ok(map)
    }
}
