//! Integer intrinsics, and reductions over a vector.

use warpsift_ir::IntegerOp::*;
use warpsift_ir::{Comparison, FloatOp, IntegerOp, Operand, Operands, Type};

use super::{Intrinsic, Lowered, one};
use crate::cursor::Parsed;
use crate::llvm::lower::{Lowering, Value, ZERO};
use crate::llvm::types::Ty;

pub(super) fn lower(this: &mut Lowering, call: &Intrinsic) -> Lowered {
    let stem = call.stem;
    if let Some(name) = stem.strip_prefix("vector.reduce.") {
        return reduce(this, name, call);
    }
    if let Some(name @ ("sadd" | "uadd" | "ssub" | "usub" | "smul" | "umul")) =
        stem.strip_suffix(".with.overflow")
    {
        return with_overflow(this, name, call);
    }
    let arguments = match stem {
        "abs" | "ctpop" | "ctlz" | "cttz" | "bswap" | "bitreverse" => call.like_result(1)?,
        "smin" | "smax" | "umin" | "umax" | "sadd.sat" | "uadd.sat" | "ssub.sat" | "usub.sat" => {
            call.like_result(2)?
        }
        "fshl" | "fshr" => call.like_result(3)?,
        "scmp" | "ucmp" => {
            call.require(call.value(0)?.ty == call.value(1)?.ty)?;
            let compare = |this: &mut Lowering, each: &[Value]| {
                three_way(this, stem, each, call.result().scalar())
            };
            return Ok(Some(this.map(call.result(), &call.arguments, compare)?.words));
        }
        _ => return on_words(this, call),
    };
    Ok(Some(this.map(call.result(), arguments, |this, each| scalar(this, stem, each))?.words))
}

fn scalar(this: &mut Lowering, stem: &str, arguments: &[Value]) -> Parsed<Operands> {
    let (a, bits, signed) = (&arguments[0], arguments[0].bits(), stem.starts_with('s'));
    match stem {
        "abs" => this.integer_at_width(Abs, true, &[a]),
        "smin" | "umin" => this.integer_at_width(Min, signed, &[a, &arguments[1]]),
        "smax" | "umax" => this.integer_at_width(Max, signed, &[a, &arguments[1]]),
        "sadd.sat" | "uadd.sat" => at_top(this, AddSaturating, signed, arguments),
        "ssub.sat" | "usub.sat" => at_top(this, SubSaturating, signed, arguments),
        "bswap" => Ok(this.reorder_bytes(&a.words, (0..bits / 8).rev())),
        "bitreverse" => {
            let (words, ty) = this.widen(a, false)?;
            let reversed = this.integer(ReverseBits, ty, &[&words]);
            Ok(this.cut(&reversed, ty.bits() as usize - bits, bits))
        }
        "fshl" | "fshr" => funnel(this, stem == "fshl", arguments),
        _ => {
            let (words, ty) = this.widen(a, false)?;
            let count = match stem {
                "ctpop" => this.integer(CountOnes, ty, &[&words])[0],
                "ctlz" => {
                    let count = this.integer(LeadingZeros, ty, &[&words])[0];
                    this.word(Sub, count, ty.bits() - bits as u32)
                }
                _ => {
                    let count = this.integer(TrailingZeros, ty, &[&words])[0];
                    this.word(Min, count, bits as u32)
                }
            };
            Ok([count][..].into())
        }
    }
}

/// Works in the top bits of the container, so that an odd width saturates where it should.
fn at_top(
    this: &mut Lowering,
    op: IntegerOp,
    signed: bool,
    arguments: &[Value],
) -> Parsed<Operands> {
    let bits = arguments[0].bits();
    let ty = this.container(bits, signed)?;
    let spare = ty.bits() as usize - bits;
    let raised: Operands =
        arguments.iter().flat_map(|each| this.join(&[(&[], spare), (&each.words, bits)])).collect();
    let result = this.integer(op, ty, &[&raised]);
    Ok(this.cut(&result, spare, bits))
}

fn funnel(this: &mut Lowering, left: bool, arguments: &[Value]) -> Parsed<Operands> {
    let [high, low, amount] = arguments else { return Err(this.ill_typed()) };
    let bits = high.bits() as u32;
    let amount = if bits.is_power_of_two() {
        this.word(And, amount.words[0], bits - 1)
    } else {
        this.integer_at_width(
            Rem,
            false,
            &[amount, &Value::new(&high.ty, [bits.into()][..].into())],
        )?[0]
    };
    let ty = this.container(high.bits(), false)?;
    if ty.bits() == bits {
        return Ok(this.integer(
            if left { FunnelLeft } else { FunnelRight },
            ty,
            &[&low.words, &high.words, &[amount]],
        ));
    }
    let rest = this.word(Sub, bits, amount);
    let (up, down) = if left { (amount, rest) } else { (rest, amount) };
    let (high, low) =
        (this.shift(ShiftLeft, false, high, up)?, this.shift(ShiftRight, false, low, down)?);
    Ok(high.into_iter().zip(low).map(|(high, low)| this.word(Or, high, low)).collect())
}

fn three_way(this: &mut Lowering, stem: &str, arguments: &[Value], ty: &Ty) -> Parsed<Operands> {
    let [above, below] = if stem == "scmp" { ["sgt", "slt"] } else { ["ugt", "ult"] };
    let above = this.integer_compare(above, &arguments[0], &arguments[1])?;
    let below = this.integer_compare(below, &arguments[0], &arguments[1])?;
    let sign = Value::filled(&Ty::WORD, this.word(Sub, above, below));
    Ok(this.resize(&sign, ty.bits(), true))
}

fn with_overflow(this: &mut Lowering, name: &str, call: &Intrinsic) -> Lowered {
    let operands = [call.value(0)?.clone(), call.value(1)?.clone()];
    let ty = operands[0].ty.clone();
    call.require(ty == operands[1].ty && matches!(ty.scalar(), Ty::Int(_)))?;
    let wrapped = this.binary(&name[1..], &operands)?;
    let [a, b] = operands;
    let overflows =
        this.map(&ty.with_scalar(Ty::BOOL), &[a, b, wrapped.clone()], |this, each| {
            Ok([overflows(this, name, [&each[0], &each[1], &each[2]])?][..].into())
        })?;
    Ok(Some([wrapped.words, overflows.words].concat().into()))
}

/// From the two operands and the wrapped result.
fn overflows(
    this: &mut Lowering,
    name: &str,
    values @ [a, b, wrapped]: [&Value; 3],
) -> Parsed<Operand> {
    match name {
        "uadd" => this.integer_compare("ult", wrapped, a),
        "usub" => this.integer_compare("ult", a, b),
        "sadd" | "ssub" => {
            let lowers = if name == "sadd" { "slt" } else { "sgt" };
            let should_fall = this.integer_compare(lowers, b, &Value::filled(&b.ty, ZERO))?;
            let fell = this.integer_compare("slt", wrapped, a)?;
            Ok(this.word(Xor, should_fall, fell))
        }
        _ => {
            let wide = Ty::Int((2 * a.bits() as u32).next_power_of_two().max(32));
            let [a, b, wrapped] = values
                .map(|value| Value::new(&wide, this.resize(value, wide.bits(), name == "smul")));
            let exact = this.binary("mul", &[a, b])?;
            this.integer_compare("ne", &exact, &wrapped)
        }
    }
}

fn reduce(this: &mut Lowering, name: &str, call: &Intrinsic) -> Lowered {
    // A float sum or product starts from a scalar that comes before the vector.
    let elements: Vec<_> =
        call.arguments.iter().flat_map(|argument| this.elements(argument)).collect();
    call.require(elements.iter().all(|element| element.ty == *call.result()))?;
    let mut elements = elements.into_iter();
    let mut total = elements.next().ok_or_else(call.mismatch)?;
    for next in elements {
        let float_op = [
            ("fmin", FloatOp::Min),
            ("fmax", FloatOp::Max),
            ("fminimum", FloatOp::Minimum),
            ("fmaximum", FloatOp::Maximum),
        ]
        .into_iter()
        .find(|(known, _)| *known == name);
        let words = match (name, float_op) {
            (_, Some((_, op))) => {
                this.float(op, this.float_type(&next.ty)?, &[&total.words, &next.words])
            }
            ("add" | "mul" | "and" | "or" | "xor" | "fadd" | "fmul", _) => {
                this.binary(name, &[total, next])?.words
            }
            ("smin" | "smax" | "umin" | "umax", _) => scalar(this, name, &[total, next])?,
            _ => return Ok(None),
        };
        total = Value::new(call.result(), words);
    }
    Ok(Some(total.words))
}

/// AMD's operations on single words.
fn on_words(this: &mut Lowering, call: &Intrinsic) -> Lowered {
    let name = call.name.strip_prefix("amdgcn.").unwrap_or_default();
    match call.amd() {
        "ubfe" | "sbfe" => {
            let [word, start, width] = call.words()?;
            let ty = if call.amd() == "sbfe" { Type::I32 } else { Type::U32 };
            let [start, width] = [start, width].map(|field| this.word(And, field, 31));
            let lowered = this.integer(ShiftRight, ty, &[&[word, start]])[0];
            let spare = this.word(Sub, 32, width);
            let raised = this.word(ShiftLeft, lowered, spare);
            Ok(Some(this.integer(ShiftRight, ty, &[&[raised, spare]])))
        }
        "alignbit" | "alignbyte" => {
            let [high, low, count] = call.words()?;
            let amount = this.word(ShiftLeft, count, if name == "alignbyte" { 3 } else { 0 });
            let amount = this.word(And, amount, 31);
            Ok(Some(this.integer(FunnelRight, Type::U32, &[&[low, high, amount]])))
        }
        "mul" | "mul.u24" | "mulhi" | "mulhi.u24" if name.contains("24") => {
            let signed = name.contains(".i24");
            let factors = call.words::<2>()?.map(|word| {
                let low = Value::new(&Ty::Int(24), this.cut(&[word], 0, 24));
                this.resize(&low, 32, signed)[0]
            });
            let product =
                this.integer(MulWide, if signed { Type::I32 } else { Type::U32 }, &[&factors]);
            let skipped = usize::from(name.starts_with("mulhi"));
            Ok(Some(product.into_iter().skip(skipped).take(call.result().words()).collect()))
        }
        "prng.b32" => {
            let state = call.word(0)?;
            let (doubled, top) = (this.word(ShiftLeft, state, 1), this.word(ShiftRight, state, 31));
            let feedback = this.word(Mul, top, 197);
            one(this.word(Xor, doubled, feedback))
        }
        "bitop3" => {
            let (words, table) = (call.words::<3>()?, call.constant(3)?);
            let ones = u32::MAX >> (32 - call.result().bits().clamp(1, 32));
            let mut any = ZERO;
            for row in (0..8).filter(|row| table >> row & 1 != 0) {
                let all = (0..3).fold(ones.into(), |all: Operand, at| {
                    let term = this.word(Xor, words[at], if row << at & 4 != 0 { 0 } else { ones });
                    this.word(And, all, term)
                });
                any = this.word(Or, any, all);
            }
            one(any)
        }
        "perm" => one(permute(this, call.words()?)),
        _ => Ok(None),
    }
}

/// `v_perm_b32`: selectors 0 to 7 pick a byte, 8 to 11 the sign of a half, 12 zero and the rest ones.
fn permute(this: &mut Lowering, [high, low, selectors]: [Operand; 3]) -> Operand {
    if let Operand::Constant(selectors) = selectors
        && selectors.to_le_bytes().iter().all(|selector| !(8..12).contains(selector))
    {
        let order = selectors.to_le_bytes().map(|selector| usize::from(selector.min(13)));
        return this.reorder_bytes(&[low, high, ZERO, 0xff00.into()], order.into_iter())[0];
    }
    let permute = |this: &mut Lowering, inputs: [Operand; 3]| {
        this.compute(warpsift_ir::Arith::PermuteBytes, &[&inputs])[0]
    };
    let signs = permute(this, [low, high, 0xfdb9.into()]);
    let bytes = [0, 8, 16, 24].map(|at| {
        let selector = this.cut(&[selectors], at, 8)[0];
        let clamped = this.word(Min, selector, 13);
        let index = this.word(And, clamped, 7);
        let [plain, special] = [[low, high], [signs, 0xff00.into()]]
            .map(|[low, high]| permute(this, [low, high, index]));
        let is_plain = this.test(Comparison::LT, selector, 8);
        this.choose(is_plain, plain, special)
    });
    this.reorder_bytes(&bytes, [0, 4, 8, 12].into_iter())[0]
}
