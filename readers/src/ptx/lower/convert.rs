//! `cvt`.

use smallvec::smallvec;
use warpsift_ir::IntegerOp::*;
use warpsift_ir::{
    Arith, Clamp, Comparison, FloatMode, FloatOp, Operand, Operands, Rounding, Type,
};

use super::float::ROUNDINGS;
use super::values::{ZERO, constant};
use super::{Lowered, Lowering};
use crate::cursor::Parsed;
use crate::ptx::types::*;

const TO_WHOLE: &[(&str, Rounding)] = &[
    ("rni", Rounding::NearestEven),
    ("rzi", Rounding::TowardZero),
    ("rmi", Rounding::Down),
    ("rpi", Rounding::Up),
];

const TYPES: &[TypeSet] = &[
    &["u8", "s8", "tf32", "e4m3x2", "e5m2x2", "e2m1x2", "e2m3x2", "e3m2x2"],
    INTEGERS,
    FLOATS,
    HALVES,
];

/// The width and the signedness of what `cvt.pack` packs.
const PACKED_PARTS: &[(&str, (u32, bool))] = &[
    ("u16", (16, false)),
    ("s16", (16, true)),
    ("u8", (8, false)),
    ("s8", (8, true)),
    ("u4", (4, false)),
    ("s4", (4, true)),
    ("u2", (2, false)),
    ("s2", (2, true)),
];

#[derive(Clone, Copy)]
struct Conversion {
    from: Type,
    to: Type,
    mode: FloatMode,
    to_whole: bool,
}

impl Lowering<'_, '_> {
    pub fn cvt(&mut self) -> Lowered {
        if self.qualifiers.take("pack") {
            return self.cvt_pack();
        }
        if self.qualifiers.mnemonic.contains(".ue8m0x2") {
            return self.cvt_exponents();
        }
        if self.qualifiers.take("rs") {
            return self.cvt_stochastic();
        }
        let (to, from) = (self.qualifiers.ty(TYPES)?, self.qualifiers.ty(TYPES)?);
        let conversion = self.conversion(from.element, to.element)?;
        if from.packed && !to.packed || to.packed && !from.packed && from.element != Type::F32 {
            return Err(self.qualifiers.bad_combination());
        }
        let terms = self.counted_operands(2 + usize::from(to.packed && !from.packed))?;
        let mut results = Vec::new();
        // Of two sources, the first goes to the upper half.
        for term in terms[1..].iter().rev() {
            let value = self.read_low(term, from)?;
            if from.packed {
                for index in 0..2 {
                    let part = match from.element {
                        Type::E2m1 => {
                            let shifted = self.ir.word(ShiftRight, value[0], 4 * index as u32);
                            smallvec![self.ir.word(And, shifted, 15)]
                        }
                        ty => self.unpack(&value, index, ty, 32),
                    };
                    results.push(self.convert(conversion, &part));
                }
            } else {
                results.push(self.convert(conversion, &value));
            }
        }
        let result = match to.element {
            Type::E2m1 => {
                let upper = self.ir.word(ShiftLeft, results[1][0], 4);
                smallvec![self.ir.word(Or, upper, results[0][0])]
            }
            ty => self.pack(&results, ty.bits()),
        };
        self.write_vector(&terms[0], to, 1, |this, regs| this.ir.assign(&regs, &result))
    }

    /// To and from pairs of `ue8m0`, which is the exponent of an `f32` (T43).
    fn cvt_exponents(&mut self) -> Lowered {
        if self.qualifiers.mnemonic.ends_with(".bf16x2.ue8m0x2") {
            self.qualifiers.require(&["rn", "bf16x2", "ue8m0x2"])?;
            let [d, a] = self.operands()?;
            let pair = self.read_low(a, Type::U16.into())?;
            let [low, high] = [0, 1].map(|at| {
                let exponent = self.extract(pair[0], at, Type::U8, 32);
                self.power_of_two(exponent)
            });
            let result = self.permute(low, high, 0x7632.into());
            return self.write(d, Type::U32, &[result]);
        }
        self.qualifiers.require(&["ue8m0x2"])?;
        let rounds_up = self.qualifiers.one_of(&[("rz", false), ("rp", true)])?;
        let (stays_finite, from) =
            (self.qualifiers.take("satfinite"), self.qualifiers.ty(&[&["f32", "bf16x2"]])?);
        let terms = self.counted_operands(if from.packed { 2 } else { 3 })?;
        let words = self.read_all(&terms[1..], from)?;
        let singles = match from.packed {
            true => [0x1044, 0x3244].map(|selector| self.permute(words[0], ZERO, selector.into())),
            false => [words[1], words[0]],
        };
        let exponents = singles.map(|single| {
            let magnitude = self.ir.word(And, single, u32::MAX >> 1);
            // The least value is half the least normal `f32`.
            let is_above_least = self.test_word(Comparison::GT, magnitude, 1 << 22);
            let raised = self.ir.word(Add, magnitude, if rounds_up { (1 << 23) - 1 } else { 0 });
            let exponent = self.ir.word(ShiftRight, raised, 23);
            let exponent = self.ir.word(Min, exponent, 0xff - u32::from(stays_finite));
            let number = self.pick(is_above_least, exponent, ZERO);
            let is_nan = self.test_word(Comparison::GT, magnitude, f32::INFINITY.to_bits());
            smallvec![self.pick(is_nan, 0xff.into(), number)]
        });
        let result = self.pack(&exponents, 8);
        self.write_vector(&terms[0], Type::U16.into(), 1, |this, regs| {
            this.ir.assign(&regs, &result)
        })
    }

    /// Random bits are added to those that will be dropped (T43).
    fn cvt_stochastic(&mut self) -> Lowered {
        self.qualifiers.refuse(|name| name.ends_with("x4"))?;
        let to = self.qualifiers.ty(&[&["f16x2", "bf16x2"]])?;
        self.qualifiers.require(&["f32"])?;
        let conversion = self.conversion(Type::F32, to.element)?;
        let [d, a, b, random] = self.operands()?;
        let (sources, random) =
            ([self.read(b, Type::F32)?, self.read(a, Type::F32)?], self.word(random)?);
        let dropped = if to.element == Type::F16 { 0x1fff } else { 0xffff };
        let results = [0, 1].map(|half| {
            let (value, bits) =
                (sources[half][0], self.extract(random, 2 * half as u32, Type::U16, 32));
            let magnitude = self.ir.word(And, value, u32::MAX >> 1);
            let is_finite = self.test_word(Comparison::LT, magnitude, f32::INFINITY.to_bits());
            let bits = self.ir.word(And, bits, dropped);
            // Below the normal halves more bits are dropped. Adding the least normal lines them up.
            let least_normal = if to.element == Type::F16 { (127 - 14) << 23 } else { 0 };
            let is_subnormal = self.test_word(Comparison::LT, magnitude, least_normal);
            let bias = self.pick(is_subnormal, least_normal.into(), ZERO);
            let mode = FloatMode { rounding: Rounding::TowardZero, ..FloatMode::default() };
            let float = |op| Arith::Float(op, Type::F32, mode);
            let biased = self.ir.compute(float(FloatOp::Add), &[magnitude, bias])[0];
            let raised = self.ir.word(Add, biased, bits);
            let cut = self.ir.word(And, raised, !dropped);
            let cut = self.ir.compute(float(FloatOp::Sub), &[cut, bias])[0];
            let sign = self.ir.word(Xor, value, magnitude);
            let cut = self.ir.word(Or, cut, sign);
            let rounded = self.pick(is_finite, cut, value);
            self.convert(conversion, &[rounded])
        });
        let result = self.pack(&results, 16);
        self.write(d, to, &result)
    }

    fn conversion(&mut self, from: Type, to: Type) -> Parsed<Conversion> {
        let qualifiers = &mut self.qualifiers;
        let whole = match (from.is_float(), to.is_float()) {
            (true, false) => Some(qualifiers.one_of(TO_WHOLE)?),
            _ if from == to && to.is_float() => qualifiers.choose(TO_WHOLE),
            _ => None,
        };
        let rounding = match whole {
            None if to == Type::Tf32 && qualifiers.take("rna") => Some(Rounding::NearestAway),
            None if to.is_float() => qualifiers.choose(ROUNDINGS),
            _ => whole,
        };
        let clamp = match qualifiers.take("sat") {
            true if to.is_float() => Clamp::Unit,
            true if !from.is_float() => Clamp::Range,
            false if to.is_float() => match (qualifiers.take("satfinite"), qualifiers.take("relu"))
            {
                (true, true) => Clamp::RangeRelu,
                (true, false) => Clamp::Range,
                (false, true) => Clamp::Relu,
                (false, false) => Clamp::None,
            },
            _ => Clamp::None,
        };
        let flush = qualifiers.take("ftz") && [from, to].contains(&Type::F32);
        let mode =
            FloatMode { rounding: rounding.unwrap_or_default(), flush, clamp, packed: false };
        Ok(Conversion { from, to, mode, to_whole: whole.is_some() && to.is_float() })
    }

    fn convert(&mut self, conversion: Conversion, value: &[Operand]) -> Operands {
        let Conversion { from, to, mode, to_whole } = conversion;
        if to_whole {
            return self.ir.compute(Arith::Float(FloatOp::RoundToWhole, to, mode), value);
        }
        if !from.is_float() && !to.is_float() && mode.clamp == Clamp::None {
            return self.resize(value, from, to.bits());
        }
        let result = self.ir.compute(Arith::Convert { from, to, mode }, value);
        if from.is_float() && !to.is_float() && (from == Type::F64 || to.bits() == 64) {
            // Where either side has 64 bits, a NaN gives the top bit alone.
            let is_nan = self.test(Comparison::UNORDERED, from, value, value);
            return self.ir.select(is_nan, &constant(1 << (to.bits() - 1), to.bits()), &result);
        }
        result
    }

    fn cvt_pack(&mut self) -> Lowered {
        let (bits, is_signed) = self.qualifiers.one_of(PACKED_PARTS)?;
        self.qualifiers.require(if bits == 16 {
            &["sat", "s32"]
        } else {
            &["sat", "s32", "b32"]
        })?;
        let terms = self.counted_operands(if bits == 16 { 3 } else { 4 })?;
        let inputs = self.read_all(&terms[1..], Type::U32)?;
        let mask = (1u32 << bits) - 1;
        let (least, most) = if is_signed { (!(mask >> 1), mask >> 1) } else { (0, mask) };
        let mut packed = inputs.get(2).copied().unwrap_or(ZERO);
        for &input in &inputs[..2] {
            let raised = self.integer(Max, Type::I32, &[&[input, least.into()]])[0];
            let clamped = self.integer(Min, Type::I32, &[&[raised, most.into()]])[0];
            let (part, shifted) =
                (self.ir.word(And, clamped, mask), self.ir.word(ShiftLeft, packed, bits));
            packed = self.ir.word(Or, shifted, part);
        }
        self.write(&terms[0], Type::U32, &[packed])
    }
}
