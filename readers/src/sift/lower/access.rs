//! Loads, stores and atomics.

use std::sync::Arc;

use warpsift_ir::{
    Access, AliasScopes, Arith, Atomic, AtomicOp, IntegerOp, NoteClass, Op, Operand, Operands,
    Order, Reg, RestrictScopeId, Scope, Space, Type,
};

use super::Lowering;
use super::arguments::Arguments;
use super::place::{Element, Place};
use super::value::{Scalar, Value};
use crate::cursor::Parsed;
use crate::sift::ast::Span;

/// How an access is ordered.
#[derive(Clone, Copy, PartialEq)]
pub enum Strength {
    Ordered(Order),
    Volatile,
    /// It bypasses the first cache, as `.cg` does (I8).
    Uncached,
    NonCoherent,
}

const PLAIN: Strength = Strength::Ordered(Order::Weak);

pub const ORDERS: [(&str, Strength); 9] = [
    ("plain", PLAIN),
    ("volatile", Strength::Volatile),
    ("relaxed", Strength::Ordered(Order::Relaxed)),
    ("acquire", Strength::Ordered(Order::Acquire)),
    ("release", Strength::Ordered(Order::Release)),
    ("acq_rel", Strength::Ordered(Order::AcqRel)),
    ("seq_cst", Strength::Ordered(Order::SeqCst)),
    ("cg", Strength::Uncached),
    ("nc", Strength::NonCoherent),
];

pub const SCOPES: [(&str, Scope); 8] = [
    ("thread", Scope::Thread),
    ("warp", Scope::Warp),
    ("cta", Scope::Cta),
    ("cluster", Scope::Cluster),
    ("device", Scope::Device),
    ("gpu", Scope::Device),
    ("system", Scope::System),
    ("sys", Scope::System),
];

pub const ATOMICS: [(&str, AtomicOp); 12] = [
    ("add", AtomicOp::Add),
    ("sub", AtomicOp::Sub),
    ("min", AtomicOp::Min),
    ("max", AtomicOp::Max),
    ("and", AtomicOp::And),
    ("nand", AtomicOp::Nand),
    ("or", AtomicOp::Or),
    ("xor", AtomicOp::Xor),
    ("inc", AtomicOp::Increment),
    ("dec", AtomicOp::Decrement),
    ("xchg", AtomicOp::Exchange),
    ("cas", AtomicOp::CompareExchange),
];

impl<'a> Lowering<'a> {
    pub(super) fn numbers_in(&self, place: &Place, span: &Span) -> Parsed<Type> {
        match place.element {
            Element::Number(ty) => Ok(ty),
            _ => Err(self.mismatch(span, "numbers", &Value::Place(place.clone()))),
        }
    }

    /// One access to the whole place, which is a vector if it is an array.
    fn access(&mut self, place: &Place, strength: Strength, span: &Span) -> Parsed<Access> {
        let element_bytes = self.numbers_in(place, span)?.bytes() as u8;
        if !matches!(place.bytes(), 1 | 2 | 4 | 8 | 16 | 32) {
            let message =
                format!("one access covers 1, 2, 4, 8, 16 or 32 bytes, not {}", place.bytes());
            return Err(self.error(span, message));
        }
        let mut access = Access::plain(self.address(place), element_bytes);
        (access.elements, access.align) = (place.count() as u8, place.bytes() as u8);
        access.volatile = place.volatile || strength == Strength::Volatile;
        match strength {
            Strength::Ordered(order) if order != Order::Weak => access.order = order,
            _ if access.volatile && self.target.memory.volatile_is_strong => {
                access.order = Order::Relaxed;
            }
            _ if access.volatile => access.assumed_strong = Some(NoteClass::VolatileFlag),
            Strength::Uncached => {
                (access.assumed_strong, access.scope) =
                    (Some(NoteClass::CachedPoll), Scope::Device);
            }
            _ => access.non_coherent = strength == Strength::NonCoherent,
        }
        Ok(access)
    }

    /// An access with the order and scope that the call's last arguments give it.
    fn ordered_access(
        &mut self,
        place: &Place,
        arguments: &mut Arguments<'a>,
        default: Strength,
        forbidden: &[&str],
    ) -> Parsed<Access> {
        let allowed: Vec<_> = ORDERS.into_iter().filter(|o| !forbidden.contains(&o.0)).collect();
        let strength = self.choice(arguments, &allowed)?.unwrap_or(default);
        let scope = self.choice(arguments, &SCOPES)?;
        let mut access = self.access(place, strength, arguments.span)?;
        access.one_space = self.flag(arguments, "one_as")?;
        if matches!(strength, Strength::Ordered(order) if order != Order::Weak) {
            access.scope = scope.unwrap_or(Scope::Device);
        }
        if access.non_coherent && place.space != Space::Global {
            return Err(self.error(arguments.span, "only global memory can be loaded with `nc`"));
        }
        Ok(access)
    }

    /// Gives the next instruction what inlining `restrict` leaves behind (N6).
    pub(super) fn attach_alias_scopes(&mut self, based_on: Option<RestrictScopeId>) {
        if !self.alias_scopes.is_empty() {
            let scopes = self.alias_scopes.iter().copied();
            let (within, apart_from) = scopes.partition(|&scope| Some(scope) == based_on);
            self.builder.aliases = Some(Arc::new(AliasScopes { within, apart_from }));
        }
    }

    fn emit_access(&mut self, place: &Place, span: &Span, op: Op) {
        self.attach_alias_scopes(place.alias_scope);
        self.emit(span, op);
    }

    pub(super) fn load_plainly(&mut self, place: &Place, span: &Span) -> Parsed<Value<'a>> {
        let access = self.access(place, PLAIN, span)?;
        self.emit_load(place, access, span)
    }

    /// An array is stored one element at a time.
    pub(super) fn store_plainly(
        &mut self,
        place: &Place,
        value: &Value<'a>,
        span: &Span,
    ) -> Parsed<()> {
        for (index, value) in self.exactly(place.count(), value, span)?.iter().enumerate() {
            let place = place.flat(index);
            let (inputs, access) =
                (self.pack(&place, value, span)?, self.access(&place, PLAIN, span)?);
            self.emit_access(&place, span, Op::Store { access, inputs });
        }
        Ok(())
    }

    fn emit_load(&mut self, place: &Place, access: Access, span: &Span) -> Parsed<Value<'a>> {
        let outputs = self.builder.new_regs(access.words());
        self.emit_access(place, span, Op::Load { access, outputs: outputs.clone() });
        self.unpack(place, &outputs, span)
    }

    pub(super) fn load(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let place = self.next_place(arguments, "a place to load")?;
        let access = self.ordered_access(&place, arguments, PLAIN, &["release", "acq_rel"])?;
        self.emit_load(&place, access, arguments.span)
    }

    pub(super) fn store(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let place = self.next_place(arguments, "a place to store to")?;
        let inputs = self.next_packed(arguments, &place, "a value to store")?;
        let access =
            self.ordered_access(&place, arguments, PLAIN, &["acquire", "acq_rel", "nc"])?;
        self.emit_access(&place, arguments.span, Op::Store { access, inputs });
        Ok(Value::Nothing)
    }

    pub(super) fn atomic(
        &mut self,
        op: AtomicOp,
        arguments: &mut Arguments<'a>,
    ) -> Parsed<Value<'a>> {
        let place = self.next_place(arguments, "a place to update")?;
        let ty = self.reducible(op, &place, arguments.span)?;
        let expected = match op {
            AtomicOp::CompareExchange => self.next_packed(arguments, &place, "the old value")?,
            _ => Operands::new(),
        };
        let value = self.next_packed(arguments, &place, "a value")?;
        let relaxed = Strength::Ordered(Order::Relaxed);
        let access =
            self.ordered_access(&place, arguments, relaxed, &["plain", "volatile", "cg", "nc"])?;
        let flushes = op == AtomicOp::Add && ty.is_float() && self.flag(arguments, "ftz")?;
        let op = if flushes { AtomicOp::AddFlushing } else { op };
        let is_reduction = op != AtomicOp::CompareExchange && self.flag(arguments, "red")?;
        let old = self.builder.new_regs(if is_reduction { 0 } else { access.words() });
        let atomic = Atomic { access, op, ty, value, expected, old: old.clone() };
        self.emit_access(&place, arguments.span, Op::Atomic(Box::new(atomic)));
        if is_reduction { Ok(Value::Nothing) } else { self.unpack(&place, &old, arguments.span) }
    }

    /// The type of a place that this operation can update.
    pub(super) fn reducible(&self, op: AtomicOp, place: &Place, span: &Span) -> Parsed<Type> {
        use AtomicOp::*;
        let ty = self.numbers_in(place, span)?;
        let moves_bits = matches!(op, Exchange | CompareExchange);
        let is_computable = matches!(ty, Type::F16 | Type::Bf16 | Type::F32 | Type::F64);
        if ty.is_float() && !moves_bits && !(is_computable && matches!(op, Add | Sub | Min | Max)) {
            return Err(self.error(span, format!("this cannot update {}", place.description())));
        }
        Ok(ty)
    }

    pub(super) fn next_packed(
        &mut self,
        arguments: &mut Arguments<'a>,
        place: &Place,
        what: &str,
    ) -> Parsed<Operands> {
        let expr = self.next(arguments, what)?;
        let value = self.eval(expr)?;
        self.pack(place, &value, &expr.span)
    }

    /// The words of a value as it lies in the place.
    fn pack(&mut self, place: &Place, value: &Value<'a>, span: &Span) -> Parsed<Operands> {
        let ty = self.numbers_in(place, span)?;
        let mut words = Operands::new();
        for (index, value) in self.exactly(place.count(), value, span)?.iter().enumerate() {
            let element = self.coerce(value, ty, span)?.words;
            match (index as u32).wrapping_mul(ty.bits()) % 32 {
                0 => words.extend(element),
                shift => {
                    let last = words.len() - 1;
                    let moved = self.builder.word(IntegerOp::ShiftLeft, element[0], shift);
                    words[last] = self.builder.word(IntegerOp::Or, words[last], moved);
                }
            }
        }
        Ok(words)
    }

    fn unpack(&mut self, place: &Place, regs: &[Reg], span: &Span) -> Parsed<Value<'a>> {
        let ty = self.numbers_in(place, span)?;
        if place.count() == 1 {
            return Ok(Scalar::of_regs(ty, regs).into());
        }
        let element = |index: usize| {
            let (word, byte) = (index * ty.bytes() / 4, (index * ty.bytes() % 4) as u32);
            let selector = match ty.bytes() {
                1 => 0x4440 | byte,
                2 => 0x4410 + byte * 0x11,
                _ => return Scalar::of_regs(ty, &regs[word..][..ty.words()]).into(),
            };
            let inputs = [regs[word].into(), Operand::Constant(0), selector.into()];
            Scalar { ty, words: self.builder.compute(Arith::PermuteBytes, &inputs) }.into()
        };
        Ok(Value::List((0..place.count()).map(element).collect()))
    }
}
