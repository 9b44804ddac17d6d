//! Loads, stores and atomics (P1 to P7).

use warpsift_ir::*;

use super::addresses::{SHARED_SPACES, WRITABLE_SPACES};
use super::values::constant;
use super::{Lowered, Lowering};
use crate::cursor::Parsed;
use crate::ptx::syntax::{Form, Term};
use crate::ptx::types::*;

pub const SCOPES: &[(&str, Scope)] = &[
    ("cta", Scope::Cta),
    ("cluster", Scope::Cluster),
    ("gpu", Scope::Device),
    ("sys", Scope::System),
];

pub const RELAXED: (&str, Order) = ("relaxed", Order::Relaxed);
pub const ACQUIRE: (&str, Order) = ("acquire", Order::Acquire);
pub const RELEASE: (&str, Order) = ("release", Order::Release);
pub const ACQ_REL: (&str, Order) = ("acq_rel", Order::AcqRel);

pub const REDUCTIONS: &[(&str, AtomicOp)] = &[
    ("add", AtomicOp::Add),
    ("min", AtomicOp::Min),
    ("max", AtomicOp::Max),
    ("and", AtomicOp::And),
    ("or", AtomicOp::Or),
    ("xor", AtomicOp::Xor),
    ("inc", AtomicOp::Increment),
    ("dec", AtomicOp::Decrement),
];

const DATA_TYPES: &[TypeSet] = &[BYTES, BITS, INTEGERS, FLOATS, &["b128"]];
const MULTIMEM_TYPES: &[TypeSet] =
    &[WIDE_BITS, WIDE_INTEGERS, FLOATS, HALVES, &["e4m3", "e5m2", "e4m3x2", "e5m2x2"]];
const MAX_ACCESS_BYTES: usize = 32;

const CACHE_HINTS: &[&str] = &[
    "L1::evict_normal",
    "L1::evict_unchanged",
    "L1::evict_first",
    "L1::evict_last",
    "L1::no_allocate",
    "L2::evict_normal",
    "L2::evict_first",
    "L2::evict_last",
    "L2::64B",
    "L2::128B",
    "L2::256B",
];

/// The qualifiers of a load or a store. The access still lacks its address.
struct Transfer {
    access: Access,
    space: Space,
    ty: Ty,
    count: usize,
}

impl<'a> Lowering<'a, '_> {
    /// Drops cache hints, and the operand that holds a policy (P5).
    pub fn skip_cache_hints(&mut self) -> Lowered {
        while self.qualifiers.parse(|name| CACHE_HINTS.contains(&name).then_some(())).is_some() {}
        if self.qualifiers.take("L2::cache_hint") {
            let policy = self.split_off_last()?;
            self.read(policy, Type::U64)?;
        }
        Ok(())
    }

    /// A plain access to `count` values of a type, at no address yet (P26).
    fn vector_access(&self, ty: Ty, count: usize) -> Parsed<Access> {
        if ty.bytes() * count > MAX_ACCESS_BYTES {
            return Err(self.qualifiers.bad_combination());
        }
        Ok(Access {
            elements: (count << usize::from(ty.packed)) as u8,
            align: (ty.bytes() * count) as u8,
            ..Access::plain(Address::new(Space::Generic, &[0.into()], 0), ty.element.bytes() as u8)
        })
    }

    /// Of the cache operators, those that `bypass` the cache may stand in for an order (I8).
    fn transfer(
        &mut self,
        orders: &[(&'static str, Order)],
        bypass: &[&'static str],
        others: &[&'static str],
    ) -> Parsed<Transfer> {
        let (ty, space) = (self.qualifiers.ty(DATA_TYPES)?, self.any_space());
        let count = self.qualifiers.vector();
        let mut access = self.vector_access(ty, count)?;
        if let Some(order) = self.qualifiers.choose(orders) {
            (access.order, access.scope) = (order, self.qualifiers.one_of(SCOPES)?);
            access.volatile = self.qualifiers.take("mmio");
        } else if self.qualifiers.take("volatile") {
            access.volatile = true;
            if self.module.target.memory.volatile_is_strong {
                access.order = Order::Relaxed;
            }
        } else {
            self.qualifiers.take("weak");
            if self.qualifiers.take_any(bypass).is_none() {
                self.qualifiers.take_any(others);
            } else if matches!(space, Space::Global | Space::Generic) {
                (access.assumed_strong, access.scope) =
                    (Some(NoteClass::CachedPoll), Scope::Device);
            }
        }
        self.skip_cache_hints()?;
        Ok(Transfer { access, space, ty, count })
    }

    /// `ld`, and `ldu`, which `is_uniform`.
    pub fn load(&mut self, is_uniform: bool) -> Lowered {
        let Transfer { mut access, space, ty, count } =
            self.transfer(&[RELAXED, ACQUIRE], &["cg", "cv"], &["ca", "cs", "lu"])?;
        let may_be_stale = space == Space::Global && access.order == Order::Weak;
        if is_uniform || may_be_stale && self.qualifiers.take("nc") {
            (access.non_coherent, access.assumed_strong) = (true, None);
        }
        let [d, a] = self.operands()?;
        if space == Space::Param
            && let Some(slice) = self.parameter_slice(a, access.bytes())?
        {
            return self.write_vector(d, ty, count, |this, regs| this.load_slice(slice, regs));
        }
        access.address = self.address(a, space)?;
        self.write_vector(d, ty, count, |this, outputs| this.ir.emit(Op::Load { access, outputs }))
    }

    pub fn store(&mut self) -> Lowered {
        if self.qualifiers.take("async") {
            return self.store_async(false);
        }
        if self.qualifiers.take("bulk") {
            return self.store_zeros();
        }
        self.qualifiers.refuse(|name| name == "const")?;
        let Transfer { mut access, space, ty, count } =
            self.transfer(&[RELAXED, RELEASE], &["cg", "wt"], &["wb", "cs"])?;
        let [a, b] = self.operands()?;
        if b.elements().len() == count
            && count > 1
            && b.elements().iter().any(|it| matches!(it.form, Form::Sink))
        {
            access.address = self.address(a, space)?;
            return self.store_some(access, b.elements(), ty);
        }
        let inputs = self.read_vector(b, ty, count)?;
        if space == Space::Param
            && let Some(slice) = self.parameter_slice(a, access.bytes())?
        {
            self.store_slice(slice, inputs);
            return Ok(());
        }
        access.address = self.address(a, space)?;
        if access.address.space == Space::Param {
            return Err(self.error(a.text, "a kernel's parameters cannot be written"));
        }
        self.ir.emit(Op::Store { access, inputs });
        Ok(())
    }

    /// A vector in which `_` skips an element (T45).
    fn store_some(&mut self, whole: Access, terms: &'a [Term<'a>], ty: Ty) -> Lowered {
        let start = self.ir.word(IntegerOp::Add, whole.address.low, whole.address.offset as u32);
        self.require_aligned(start, whole.align.into(), "a vector must be aligned to its size");
        for (index, term) in (0..).zip(terms).filter(|(_, it)| !matches!(it.form, Form::Sink)) {
            let address = self.advanced(whole.address, (index * ty.bytes() as u32).into());
            let access = Access { address, elements: 1, align: ty.bytes() as u8, ..whole };
            let inputs = self.read_low(term, ty)?;
            self.ir.emit(Op::Store { access, inputs });
        }
        Ok(())
    }

    /// `st.bulk` (T45).
    fn store_zeros(&mut self) -> Lowered {
        self.qualifiers.take("weak");
        let space = self.space_among(&SHARED_SPACES[..2]);
        let [a, size, value] = self.operands()?;
        self.immediate(value, |value| value == 0)?;
        let (start, size) =
            (self.shared_address(a, space)?, self.read_low(size, Type::U32.into())?[0]);
        self.require_aligned(size, 8, "the size of `st.bulk` must be a multiple of 8 bytes");
        // A store past all of shared memory shows what the rest would.
        let most = self.module.target.limits.shared_bytes_per_cta.saturating_add(8);
        let size = self.ir.word(IntegerOp::Min, size, most);
        self.repeat(size, 8, |this, done| {
            let access = Access::plain(this.advanced(start, done), 8);
            this.ir.emit(Op::Store { access, inputs: constant(0, 64) });
        });
        Ok(())
    }

    /// A weak store that leaves 128 bytes uninitialised.
    pub fn discard(&mut self) -> Lowered {
        let space = self.space_among(&WRITABLE_SPACES[..1]);
        self.qualifiers.require(&["L2"])?;
        let [a, size] = self.operands()?;
        let (start, size) = (self.address(a, space)?, self.immediate(size, |it| it == 128)? as u32);
        let low = self.ir.word(IntegerOp::Add, start.low, start.offset as u32);
        self.require_aligned(low, size, "`discard` needs an address that is a multiple of 128");
        for at in (0..size).step_by(16) {
            let access = Access {
                purpose: Purpose::Discard,
                ..Access::plain(self.advanced(start, at.into()), 16)
            };
            self.ir.emit(Op::Store { access, inputs: [Operand::Undefined; 4].into() });
        }
        Ok(())
    }

    /// The one copy that a multicast address has here. A generic one must lie in global memory too.
    fn copy_of_multicast(&mut self, term: &'a Term<'a>) -> Parsed<Address> {
        let mut address = self.address(term, Space::Global)?;
        let bit = self.ir.word(IntegerOp::And, address.high, address::MULTICAST_BIT);
        let is_set = self.test_word(Comparison::NE, bit, 0);
        let is_global = self.test_word(Comparison::LT, address.high, address::FUNCTION_WINDOW);
        let condition = self.ir.word(IntegerOp::And, is_set, is_global);
        let rule = "`multimem` needs a multicast address, which a launch file gives with `multicast = true`";
        self.ir.emit(Op::Require { condition, rule, is_of_alignment: false });
        address.high = self.ir.word(IntegerOp::Xor, address.high, bit);
        Ok(address)
    }

    /// A reduction over the one copy of an address is that copy.
    pub fn multimem(&mut self) -> Lowered {
        let kind = self.qualifiers.require_any(&["ld_reduce", "st", "red"])?;
        let (ty, count) = (self.qualifiers.ty(MULTIMEM_TYPES)?, self.qualifiers.vector());
        let op = if kind == "st" {
            AtomicOp::Exchange
        } else {
            self.qualifiers.one_of(&REDUCTIONS[..6])?
        };
        self.qualifiers.take_any(if kind == "ld_reduce" { &["acc::f32", "acc::f16"] } else { &[] });
        let stronger = if kind == "ld_reduce" { ACQUIRE } else { RELEASE };
        let order = self.qualifiers.choose(&[("weak", Order::Weak), RELAXED, stronger]);
        let access = Access {
            order: order.unwrap_or(if kind == "red" { Order::Relaxed } else { Order::Weak }),
            scope: self.qualifiers.choose(SCOPES).unwrap_or(Scope::System),
            ..self.vector_access(ty, count)?
        };
        self.space_among(&WRITABLE_SPACES[..1]);
        let [first, second] = self.operands()?;
        if kind == "ld_reduce" {
            let access = Access { address: self.copy_of_multicast(second)?, ..access };
            return self.write_vector(first, ty, count, |this, outputs| {
                this.ir.emit(Op::Load { access, outputs })
            });
        }
        let access = Access { address: self.copy_of_multicast(first)?, ..access };
        let (value, ty) = (self.read_vector(second, ty, count)?, ty.element);
        let (expected, old) = Default::default();
        self.ir.emit(match kind {
            "st" => Op::Store { access, inputs: value },
            _ => Op::Atomic(Box::new(Atomic { access, op, ty, value, expected, old })),
        });
        Ok(())
    }

    /// The type that goes with an atomic operation, and the operation as that type does it.
    pub fn atomic_type(&mut self, op: AtomicOp) -> Parsed<(AtomicOp, Ty)> {
        let ty = self.qualifiers.ty(match op {
            AtomicOp::Add => &[WIDE_INTEGERS, FLOATS, HALVES],
            AtomicOp::Min | AtomicOp::Max => &[WIDE_INTEGERS, HALVES],
            AtomicOp::Increment | AtomicOp::Decrement => &[&["u32"]],
            AtomicOp::Exchange | AtomicOp::CompareExchange => &[BITS, &["b128"]],
            _ => &[WIDE_BITS, WIDE_INTEGERS],
        })?;
        let flushes = !self.qualifiers.take("noftz") && ty.element == Type::F32;
        Ok((if flushes { AtomicOp::AddFlushing } else { op }, ty))
    }

    /// `atom`, which `gives_old`, and `red`.
    pub fn atomic(&mut self, gives_old: bool) -> Lowered {
        if !gives_old && self.qualifiers.take("async") {
            return self.store_async(true);
        }
        let swaps = [("exch", AtomicOp::Exchange), ("cas", AtomicOp::CompareExchange)];
        let swap = self.qualifiers.choose(if gives_old { &swaps } else { &[] });
        let op = swap.map_or_else(|| self.qualifiers.one_of(REDUCTIONS), Ok)?;
        let (op, ty) = self.atomic_type(op)?;
        let (space, count) = (self.space_among(WRITABLE_SPACES), self.qualifiers.vector());
        let orders = [RELAXED, RELEASE, ACQUIRE, ACQ_REL];
        let order = self.qualifiers.choose(if gives_old { &orders } else { &orders[..2] });
        let scope = self.qualifiers.choose(SCOPES).unwrap_or(Scope::Device);
        self.skip_cache_hints()?;
        let compares = op == AtomicOp::CompareExchange;
        let terms = self.counted_operands(2 + usize::from(gives_old) + usize::from(compares))?;
        let sources = &terms[usize::from(gives_old)..];
        let access = Access {
            address: self.address(&sources[0], space)?,
            order: order.unwrap_or(Order::Relaxed),
            scope,
            ..self.vector_access(ty, count)?
        };
        let expected = self.read_all(&sources[1..sources.len() - 1], ty)?;
        let value = self.read_vector(&sources[sources.len() - 1], ty, count)?;
        let emit = |this: &mut Self, old| {
            let atomic = Atomic { access, op, ty: ty.element, value, expected, old };
            this.ir.emit(Op::Atomic(Box::new(atomic)));
        };
        if gives_old && (swap.is_some() || !matches!(terms[0].form, Form::Sink)) {
            return self.write_vector(&terms[0], ty, count, emit);
        }
        emit(self, Regs::new());
        Ok(())
    }
}
