//! Integer arithmetic.

use smallvec::smallvec;
use warpsift_ir::IntegerOp::*;
use warpsift_ir::{Arith, Comparison, IntegerOp, Operand, Reg, Type};

use super::operands::Arg;
use super::values::{ZERO, constant};
use super::{Lowered, Lowering};
use crate::cursor::Parsed;
use crate::ptx::types::*;

const SIGNED: TypeSet = &["s16", "s32", "s64"];
const PRODUCTS: &[(&str, IntegerOp)] = &[("lo", Mul), ("hi", MulHigh), ("wide", MulWide)];

/// Where signs make no difference, one operation serves both.
fn signless(ty: Ty) -> Type {
    unsigned(ty.element.bits())
}

impl<'a> Lowering<'a, '_> {
    /// `d, a, b`, all of type `ty`, worked on as `element`.
    fn binary(&mut self, op: IntegerOp, ty: Ty, element: Type) -> Lowered {
        let [d, sources @ ..] = self.operands::<3>()?;
        let inputs = self.read_all(sources, ty)?;
        if !ty.packed {
            return self.write_result(d, ty, Arith::Integer(op, element), &[&inputs]);
        }
        let result =
            self.on_elements(ty, &inputs, |this, half| this.integer(op, element, &[half])[0]);
        self.write(d, ty, &result)
    }

    /// `add` and `sub`.
    pub fn add(&mut self, subtracts: bool) -> Lowered {
        if self.qualifiers.mnemonic.contains(".cc") {
            return self.add_with_carry(subtracts, false);
        }
        if self.qualifiers.take("sat") {
            let ty = self.qualifiers.ty(&[&["s32"]])?;
            return self.binary(
                if subtracts { SubSaturating } else { AddSaturating },
                ty,
                Type::I32,
            );
        }
        let ty = self.qualifiers.ty(&[INTEGERS, PACKED_INTEGERS])?;
        self.binary(if subtracts { Sub } else { Add }, ty, signless(ty))
    }

    fn carry(&mut self) -> Reg {
        *self.carry.get_or_insert_with(|| self.ir.new_reg())
    }

    /// A subtraction adds the complement, as the hardware does, so its flag means "no borrow".
    pub fn add_with_carry(&mut self, subtracts: bool, takes_carry: bool) -> Lowered {
        let gives_carry = self.qualifiers.take("cc");
        let ty = signless(self.qualifiers.ty(&[WIDE_INTEGERS])?);
        let [d, a, b] = self.operands()?;
        let (a, mut b) = (self.read(a, ty)?, self.read(b, ty)?);
        if subtracts {
            b = self.complement(&b, ty);
        }
        let carry = if takes_carry { self.carry().into() } else { u32::from(subtracts).into() };
        self.write_sum(d, ty, [&a, &b], carry, gives_carry)
    }

    fn write_sum(
        &mut self,
        d: Arg<'a>,
        ty: Type,
        addends: [&[Operand]; 2],
        carry: Operand,
        gives_carry: bool,
    ) -> Lowered {
        let partial = self.integer(Add, ty, &addends);
        let sum = self.integer(Add, ty, &[&partial, &[carry, ZERO][..ty.words()]]);
        if gives_carry {
            let first = self.test(Comparison::LT, ty, &partial, addends[0]);
            let second = self.test(Comparison::LT, ty, &sum, &partial);
            let flag = self.carry();
            self.compute_into(smallvec![flag], Arith::Integer(Or, Type::U32), &[&[first, second]]);
        }
        self.write(d, ty, &sum)
    }

    /// The part of the product that is asked for, the factors' type and the result's.
    fn product_kind(&mut self) -> Parsed<(IntegerOp, Type, Type)> {
        let op = self.qualifiers.one_of(PRODUCTS)?;
        let allowed = if op == MulWide { &["u16", "s16", "u32", "s32"] } else { INTEGERS };
        let ty = self.qualifiers.ty(&[allowed])?;
        let result = unsigned(ty.bits() << u32::from(op == MulWide));
        Ok((op, if op == Mul { signless(ty) } else { ty.element }, result))
    }

    pub fn mul(&mut self) -> Lowered {
        let (op, ty, result) = self.product_kind()?;
        let [d, factors @ ..] = self.operands::<3>()?;
        let factors = self.read_all(factors, ty)?;
        self.write_result(d, result, Arith::Integer(op, ty), &[&factors])
    }

    /// `mad` and `madc`.
    pub fn mad(&mut self, takes_carry: bool) -> Lowered {
        let (op, ty, result) = self.product_kind()?;
        let gives_carry = op != MulWide && self.qualifiers.take("cc");
        let saturates = (op, ty) == (MulHigh, Type::I32) && self.qualifiers.take("sat");
        let [d, factors @ .., c] = self.operands::<4>()?;
        let (factors, c) = (self.read_all(factors, ty)?, self.read(c, result)?);
        if op != MulHigh && !takes_carry && !gives_carry {
            let fused = Arith::Integer(if op == Mul { MulAdd } else { MulAddWide }, ty);
            return self.write_result(d, result, fused, &[&factors, &c]);
        }
        let product = self.integer(op, ty, &[&factors]);
        if takes_carry || gives_carry {
            let carry = if takes_carry { self.carry().into() } else { ZERO };
            return self.write_sum(d, result, [&product, &c], carry, gives_carry);
        }
        let add = Arith::Integer(if saturates { AddSaturating } else { Add }, ty);
        self.write_result(d, result, add, &[&product, &c])
    }

    /// `mul24` and `mad24`.
    pub fn multiply_24(&mut self, adds: bool) -> Lowered {
        let is_high = self.qualifiers.one_of(&[("lo", false), ("hi", true)])?;
        let ty = self.qualifiers.ty(&[WORD_INTEGERS])?.element;
        let saturates = adds && is_high && ty.is_signed() && self.qualifiers.take("sat");
        let terms = self.counted_operands(3 + usize::from(adds))?;
        let inputs = self.read_all(&terms[1..], ty)?;
        let low_24 = if ty.is_signed() { 0xa210 } else { 0x4210 };
        let factors = [0, 1].map(|index| self.permute(inputs[index], ZERO, low_24.into()));
        let mut result = self.integer(if is_high { MulWide } else { Mul }, ty, &[&factors]);
        if is_high {
            result = self.integer(FunnelRight, Type::U32, &[&result, &[16.into()]]);
        }
        if adds {
            let add = if saturates { AddSaturating } else { Add };
            result = self.integer(add, ty, &[&result, &inputs[2..]]);
        }
        self.write(&terms[0], ty, &result)
    }

    /// `div` and `rem`.
    pub fn divide(&mut self, op: IntegerOp) -> Lowered {
        let ty = self.qualifiers.ty(&[INTEGERS])?;
        self.binary(op, ty, ty.element)
    }

    /// `min` and `max`.
    pub fn extreme(&mut self, op: IntegerOp) -> Lowered {
        if !self.qualifiers.take("relu") {
            let ty = self.qualifiers.ty(&[INTEGERS, PACKED_INTEGERS])?;
            return self.binary(op, ty, ty.element);
        }
        let ty = self.qualifiers.ty(&[&["s32", "s16x2"]])?;
        let [d, sources @ ..] = self.operands::<3>()?;
        let inputs = self.read_all(sources, ty)?;
        let result = self.on_elements(ty, &inputs, |this, pair| {
            let extreme = this.integer(op, ty.element, &[pair]);
            this.integer(Max, ty.element, &[&extreme, &[ZERO]])[0]
        });
        self.write(d, ty, &result)
    }

    pub fn abs(&mut self) -> Lowered {
        let ty = self.qualifiers.ty(&[SIGNED])?;
        let [d, a] = self.operands()?;
        let a = self.read(a, ty)?;
        self.write_result(d, ty, Arith::Integer(Abs, ty.element), &[&a])
    }

    pub fn neg(&mut self) -> Lowered {
        let ty = self.qualifiers.ty(&[SIGNED])?;
        let [d, a] = self.operands()?;
        let a = self.read(a, ty)?;
        self.write_result(d, ty, Arith::Integer(Sub, signless(ty)), &[&constant(0, ty.bits()), &a])
    }

    pub fn sad(&mut self) -> Lowered {
        let ty = self.qualifiers.ty(&[INTEGERS])?.element;
        let [d, pair @ .., c] = self.operands::<4>()?;
        let (pair, c) = (self.read_all(pair, ty)?, self.read(c, ty)?);
        let [larger, smaller] = [Max, Min].map(|op| self.integer(op, ty, &[&pair]));
        let distance = self.integer(Sub, ty, &[&larger, &smaller]);
        self.write_result(d, ty, Arith::Integer(Add, ty), &[&distance, &c])
    }

    /// `dp2a` and `dp4a`, which sum this many products.
    pub fn dot_product(&mut self, count: u32) -> Lowered {
        let first = if count == 2 { self.qualifiers.one_of(&[("lo", 0), ("hi", 2)])? } else { 0 };
        let mut part = |narrow: [Type; 2]| -> Parsed<Type> {
            Ok(narrow[usize::from(self.qualifiers.ty(&[WORD_INTEGERS])?.element.is_signed())])
        };
        let left = part(if count == 2 { [Type::U16, Type::I16] } else { [Type::U8, Type::I8] })?;
        let right = part([Type::U8, Type::I8])?;
        let [d, a, b, c] = self.operands()?;
        let (a, b, mut sum) = (self.word(a)?, self.word(b)?, self.word(c)?);
        for index in 0..count {
            let x = self.extract(a, index * left.bytes() as u32, left, 32);
            let y = self.extract(b, first + index, right, 32);
            sum = self.integer(MulAdd, Type::U32, &[&[x, y, sum]])[0];
        }
        self.write(d, Type::U32, &[sum])
    }

    pub fn cnot(&mut self) -> Lowered {
        let ty = self.qualifiers.ty(&[BITS])?.element;
        let [d, a] = self.operands()?;
        let a = self.read(a, ty)?;
        let is_zero = self.test(Comparison::EQ, ty, &a, &constant(0, ty.bits()));
        self.write(d, ty, &[is_zero, ZERO])
    }
}
