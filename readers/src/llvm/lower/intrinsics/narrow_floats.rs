//! Conversions to and from floats of 8, 6 and 4 bits, with or without a scale.

use warpsift_ir::{
    Arith, Clamp, Comparison, FloatMode, FloatOp, IntegerOp, Operand, Operands, Rounding, Type,
};

use super::{Intrinsic, Lowered};
use crate::cursor::Parsed;
use crate::llvm::chip::Generation;
use crate::llvm::lower::{Lowering, Value, ZERO};
use crate::llvm::types::Ty;

/// What the name of a narrow float means on a chip.
pub fn narrow_float(name: &str, generation: Generation) -> Option<Type> {
    match (name, generation) {
        ("fp8", Generation::Gfx94) => Some(Type::E4m3Fnuz),
        ("bf8", Generation::Gfx94) => Some(Type::E5m2Fnuz),
        ("fp8", _) => Some(Type::E4m3),
        ("bf8", _) => Some(Type::E5m2),
        ("fp6", _) => Some(Type::E2m3),
        ("bf6", _) => Some(Type::E3m2),
        ("fp4", _) => Some(Type::E2m1),
        _ => None,
    }
}

/// AMD packs 6-bit floats with no gaps.
pub fn packed_bits(ty: Type) -> usize {
    if matches!(ty, Type::E2m3 | Type::E3m2) { 6 } else { ty.bits() as usize }
}

fn wide_float(name: &str) -> Option<Type> {
    match name {
        "f16" => Some(Type::F16),
        "bf16" => Some(Type::Bf16),
        "f32" => Some(Type::F32),
        _ => None,
    }
}

/// A name such as `cvt.scalef32.sr.pk.fp4.f32`.
struct Conversion {
    from: Type,
    to: Type,
    count: usize,
    is_scaled: bool,
    is_stochastic: bool,
}

pub(super) fn lower(this: &mut Lowering, call: &Intrinsic) -> Lowered {
    let Some(name) = call.name.strip_prefix("amdgcn.cvt.") else { return Ok(None) };
    let parts: Vec<_> = name.split('.').collect();
    let [words @ .., to, from] = &parts[..] else { return Ok(None) };
    let mut count = 1;
    for &word in words.iter().filter(|word| !["scalef32", "sr"].contains(word)) {
        count = match word {
            "pk" => 2,
            "pk8" => 8,
            "pk16" => 16,
            "pk32" | "2xpk16" => 32,
            _ => return Ok(None),
        };
    }
    let [is_scaled, is_stochastic] = ["scalef32", "sr"].map(|word| words.contains(&word));
    let conversion = |from, to| Conversion { from, to, count, is_scaled, is_stochastic };
    let narrow_type = |name| narrow_float(name, this.linker.generation);
    match (narrow_type(from).zip(wide_float(to)), wide_float(from).zip(narrow_type(to))) {
        (Some((from, to)), _) => widen(this, call, &conversion(from, to)).map(Some),
        (_, Some((from, to))) => narrow(this, call, &conversion(from, to)).map(Some),
        _ => Ok(None),
    }
}

/// Only the exponent of a scale counts.
fn power_of_two(this: &mut Lowering, scale: Operand) -> Operand {
    let exponent = this.cut(&[scale], 23, 8)[0];
    this.word(IntegerOp::Sub, exponent, 127)
}

/// `old` with its `index`th run of `bits` replaced.
fn replace(
    this: &mut Lowering,
    old: &[Operand],
    new: &[Operand],
    bits: usize,
    index: u32,
) -> Operands {
    let (bytes, first) = (bits / 8, index as usize * bits / 8 % 4);
    let source = |at: usize| if (first..first + bytes).contains(&at) { 4 + at - first } else { at };
    this.reorder_bytes(&[old[0], new[0]], (0..4).map(source))
}

/// The arguments are the old word if the result is half of one, the source, the scale, which part of
/// the source to take, and which half to write.
fn widen(this: &mut Lowering, call: &Intrinsic, conversion: &Conversion) -> Parsed<Operands> {
    let &Conversion { from, to, count, is_scaled, .. } = conversion;
    let keeps_half = count * to.bits() as usize == 16 && call.result().bits() == 32;
    let (at, bits) = (usize::from(keeps_half), packed_bits(from));
    let selector = at + 1 + usize::from(is_scaled);
    let part = if selector < call.arguments.len() { call.constant(selector)? % 4 } else { 0 };
    let power = if is_scaled { Some(power_of_two(this, call.word(at + 1)?)) } else { None };
    let source = &call.value(at)?.words;
    let element = |index: usize| {
        let narrow = this.cut(source, bits * (part as usize * count + index), bits);
        let mut value = this.convert(from, Type::F32, &narrow);
        if let Some(power) = power {
            value = this.float(FloatOp::Scale, Type::F32, &[&value, &[power]]);
        }
        Value::new(&Ty::Float(to), this.convert(Type::F32, to, &value))
    };
    let elements: Vec<_> = (0..count).map(element).collect();
    let words = this.concatenate(&elements);
    if !keeps_half {
        return Ok(words);
    }
    Ok(replace(this, &[call.word(0)?], &words, 16, call.constant(selector + 1)?))
}

/// The arguments are the sources, the random bits, the scale and the part to write. Where the result
/// is part of a word, the old word comes first with a scale, and before the part without one.
fn narrow(this: &mut Lowering, call: &Intrinsic, conversion: &Conversion) -> Parsed<Operands> {
    let &Conversion { from, to, count, is_scaled, is_stochastic } = conversion;
    let bits = packed_bits(to);
    let mut arguments: Vec<&Value> = call.arguments.iter().collect();
    let mut kept = None;
    if count * bits < call.result().bits() {
        call.require(arguments.len() > 2)?;
        let part = call.constant(arguments.len() - 1)?;
        arguments.pop();
        kept = Some((arguments.remove(if is_scaled { 0 } else { arguments.len() - 1 }), part));
    }
    let mut last_word = |is_there: bool| {
        let word = || arguments.pop().and_then(|it| it.words.first().copied());
        is_there.then(word).map(|word| word.ok_or_else(call.mismatch)).transpose()
    };
    let (scale, random) = (last_word(is_scaled)?, last_word(is_stochastic)?);
    let (width, sources) = (from.bits() as usize, arguments.len());
    call.require(arguments.iter().map(|it| it.bits()).sum::<usize>() == count * width)?;
    let power = scale.map(|scale| {
        let power = power_of_two(this, scale);
        this.word(IntegerOp::Sub, ZERO, power)
    });
    // Two sources alternate.
    let element = |index: usize| {
        let wide = this.cut(&arguments[index % sources].words, index / sources * width, width);
        let mut single = this.convert(from, Type::F32, &wide);
        if let Some(power) = power {
            single = this.float(FloatOp::Scale, Type::F32, &[&single, &[power]]);
        }
        Value::filled(&Ty::Int(bits as u32), round(this, single[0], to, random))
    };
    let elements: Vec<_> = (0..count).map(element).collect();
    let words = this.concatenate(&elements);
    let Some((old, part)) = kept else { return Ok(words) };
    call.require(!old.words.is_empty())?;
    Ok(replace(this, &old.words, &words, count * bits, part))
}

/// With random bits, they are added below the last digit that is kept, and the rest is cut off.
fn round(this: &mut Lowering, single: Operand, to: Type, random: Option<Operand>) -> Operand {
    let magnitude = this.word(IntegerOp::And, single, u32::MAX >> 1);
    let is_finite = this.test(Comparison::LT, magnitude, f32::INFINITY.to_bits());
    let (mut value, mut rounding) = (single, Rounding::NearestEven);
    if let Some(random) = random {
        let digits: u32 = match to {
            Type::E2m1 => 1,
            Type::E3m2 | Type::E5m2 | Type::E5m2Fnuz => 2,
            _ => 3,
        };
        let noise = this.word(IntegerOp::ShiftRight, random, 9 + digits);
        let sum = this.word(IntegerOp::Add, single, noise);
        (value, rounding) = (this.choose(is_finite, sum, single), Rounding::TowardZero);
    }
    let flush = this.flushes;
    let mut convert = |clamp| {
        let mode = FloatMode { rounding, clamp, flush, ..FloatMode::default() };
        this.builder.compute(Arith::Convert { from: Type::F32, to, mode }, &[value])[0]
    };
    let [plain, clamped] = [Clamp::None, Clamp::Range].map(&mut convert);
    match packed_bits(to) {
        8 if this.clamps_overflow => this.choose(is_finite, clamped, plain),
        8 => plain,
        _ => clamped,
    }
}
