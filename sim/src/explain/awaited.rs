//! The value that a spin waits for, read off the comparison that its load goes into.
//!
//! The loop is stuck, so it waits for the opposite of what that comparison now gives.

use warpsift_ir::{Arith, Comparison, IntegerOp, Op, Reg, Type};

use super::elements::value;
use crate::code::Step;
use crate::incident::{Awaited, Waiter};
use crate::names::Names;

/// Something computed from the polled value: its planes, how to write it, and what it now is.
#[derive(Clone)]
struct Term {
    planes: Vec<Reg>,
    text: String,
    bits: u64,
}

/// Such as `count >= 4`.
pub fn condition(names: Names, waiter: &Waiter) -> Option<String> {
    let Awaited::Change { byte_range, value: held, ref registers, .. } = waiter.awaited else {
        return None;
    };
    let site = waiter.actor.site;
    let (code, element) = (&names.plans[site.launch].code, names.element(site, byte_range));
    let loaded = match names.op(site)? {
        Op::Load { outputs, access } if access.elements == 1 => outputs,
        Op::Atomic(atomic) => &atomic.old,
        _ => return None,
    };
    let (text, bits) = (element.name.clone(), held as u64);
    let mut terms = vec![Term { planes: loaded.to_vec(), text: text.clone(), bits }];
    if let [low, high] = loaded[..] {
        terms.push(Term {
            planes: vec![low],
            text: format!("({text} & 0xffffffff)"),
            bits: bits as u32 as u64,
        });
        terms.push(Term { planes: vec![high], text: format!("({text} >> 32)"), bits: bits >> 32 });
    }
    let end = code.loops[code.sites[site.pc as usize].innermost_loop? as usize].steps.end as usize;
    for pc in site.pc as usize + 1..end {
        // A comparison with zero is folded into its branch.
        if let Step::Branch(guard, _) = &code.steps[pc]
            && let Some(term) = terms.iter().find(|it| it.planes == [guard.predicate])
        {
            return opposite(term, Comparison::NE, Type::U32, None, 0);
        }
        let Step::Compute(computation, _) = &code.steps[pc] else { continue };
        let (inputs, outputs) = (computation.inputs(), computation.outputs());
        // The registers are those of the end of an iteration.
        let number = |planes: &[Reg]| {
            let is_kept =
                !code.steps[pc..end].iter().any(|step| planes.iter().any(|&it| writes(step, it)));
            let words = planes.iter().rev().map(|plane| registers.get(plane.0 as usize));
            words
                .into_iter()
                .try_fold(0, |all: u64, word| Some(all << 32 | u64::from(*word?)))
                .filter(|_| is_kept)
        };
        let term = |planes: &[Reg]| terms.iter().find(|term| term.planes == planes).cloned();
        let derived = match computation.op {
            Arith::Move => term(inputs),
            Arith::Convert { from, to, .. } if !from.is_float() && !to.is_float() => term(inputs),
            Arith::Integer(op, ty) if ty.bits() <= 64 && inputs.len() > ty.words() => {
                let (left, right) = inputs.split_at(ty.words());
                let swapped = term(right)
                    .filter(|_| matches!(op, IntegerOp::And | IntegerOp::Xor | IntegerOp::Add));
                let operands = term(left).map(|it| (it, right)).or(swapped.map(|it| (it, left)));
                operands.and_then(|(term, other)| apply(op, ty, term, number(other)?))
            }
            Arith::Compare { test, ty, .. } if ty.bits() <= 64 => {
                let (left, right) = inputs.split_at(ty.words());
                let mirrored = Comparison(test.0 & 0b1010 | (test.0 & 1) << 2 | test.0 >> 2 & 1);
                let sides = term(left)
                    .map(|it| (it, test, right))
                    .or(term(right).map(|it| (it, mirrored, left)));
                if let Some((term, test, other)) = sides {
                    let shown =
                        element.ty.filter(|it| term.text == text && it.is_float() == ty.is_float());
                    return opposite(
                        &term,
                        test,
                        ty,
                        shown.filter(|it| it.bytes() == ty.bytes()),
                        number(other)?,
                    );
                }
                None
            }
            _ => None,
        };
        terms.retain(|term| !term.planes.iter().any(|plane| outputs.contains(plane)));
        terms.extend(derived.map(|term| Term { planes: outputs.to_vec(), ..term }));
    }
    None
}

fn writes(step: &Step, plane: Reg) -> bool {
    match step {
        Step::Compute(computation, _) => computation.outputs().contains(&plane),
        Step::Op(op, _) => {
            let mut is_written = false;
            op.clone().visit_words(|word| {
                is_written |= matches!(word, warpsift_ir::Use::Write(reg) if *reg == plane)
            });
            is_written
        }
        _ => false,
    }
}

fn apply(op: IntegerOp, ty: Type, term: Term, other: u64) -> Option<Term> {
    let mask = u64::MAX >> (64 - ty.bits());
    let (sign, bits) = match op {
        IntegerOp::And => {
            return Some(Term {
                text: format!("({} & {other:#x})", term.text),
                bits: term.bits & other,
                ..term
            });
        }
        IntegerOp::Xor => ("^", term.bits ^ other),
        IntegerOp::Add => ("+", term.bits.wrapping_add(other)),
        IntegerOp::Sub => ("-", term.bits.wrapping_sub(other)),
        IntegerOp::ShiftRight if !ty.is_signed() => (">>", term.bits.checked_shr(other as u32)?),
        _ => return None,
    };
    let text = format!("({} {sign} {})", term.text, value(None, ty.bytes(), other.into()));
    Some(Term { text, bits: bits & mask, ..term })
}

fn opposite(
    term: &Term,
    test: Comparison,
    ty: Type,
    shown: Option<Type>,
    other: u64,
) -> Option<String> {
    let [own, theirs] = [term.bits, other].map(|bits| bits << (64 - ty.bits()));
    let order = match ty {
        _ if ty.is_float() => {
            let [own, theirs] =
                [term.bits, other].map(|bits| warpsift_arith::to_f64(ty, bits.into()));
            own.partial_cmp(&theirs)?
        }
        _ if ty.is_signed() => (own as i64).cmp(&(theirs as i64)),
        _ => own.cmp(&theirs),
    };
    let holds = test.0 & 1 << (order as i8 + 1) != 0;
    let sign = match Comparison((if holds { !test.0 } else { test.0 }) & Comparison::ORDERED.0) {
        Comparison::LT => "<",
        Comparison::EQ => "==",
        Comparison::LE => "<=",
        Comparison::GT => ">",
        Comparison::NE => "!=",
        Comparison::GE => ">=",
        _ => return None,
    };
    Some(format!("{} {sign} {}", term.text, value(shown.or(Some(ty)), ty.bytes(), other.into())))
}
