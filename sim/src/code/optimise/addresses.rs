//! Moves constants into the offsets of addresses, and names the space of generic ones.

use warpsift_ir::address::{LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW};
use warpsift_ir::{Address, Arith, CopyEnd, IntegerOp, Op, Operand, Space};

use super::facts::Facts;

/// How many additions are looked through, so that a long chain costs no more than its length.
const MAX_ADDITIONS: usize = 8;

pub fn simplify(op: &mut Op, facts: &Facts, addresses_hold_rank: bool) {
    let windows = [
        (SHARED_WINDOW, Space::Shared),
        (LOCAL_WINDOW, Space::Local),
        (PARAM_WINDOW, Space::Param),
    ];
    let simplify = |address: &mut Address, spaces: usize| {
        let variable = address.variable;
        fold_offset(address, facts);
        let mut known = windows[..spaces].iter().skip(addresses_hold_rank.into());
        if address.space == Space::Generic
            && let Some(&(_, space)) = known.find(|&&(high, _)| address.high == high.into())
        {
            *address = Address::new(space, &[address.low], address.offset);
            fold_offset(address, facts);
        }
        address.variable = variable;
    };
    // An operation takes a space only if it may name that space itself.
    match op {
        Op::Load { access, .. } => simplify(&mut access.address, 3),
        Op::Store { access, .. } => simplify(&mut access.address, 2),
        Op::Atomic(atomic) => simplify(&mut atomic.access.address, 1),
        Op::Mbarrier(barrier) => simplify(&mut barrier.address, 1),
        Op::LoadMatrices { rows, .. } | Op::StoreMatrices { rows, .. } => {
            simplify(&mut rows.address, 1)
        }
        Op::Copy(copy) => {
            for end in [&mut copy.source, &mut copy.destination] {
                if let CopyEnd::Memory(address) = end {
                    simplify(address, 0);
                }
            }
        }
        _ => {}
    }
}

/// The value of one word, or of two that are the sign extension of one.
pub fn small_constant(words: &[Operand]) -> Option<i32> {
    match *words {
        [Operand::Constant(low)] => Some(low as i32),
        [Operand::Constant(low), Operand::Constant(high)] => {
            (high as i32 == low as i32 >> 31).then_some(low as i32)
        }
        _ => None,
    }
}

fn fold_offset(address: &mut Address, facts: &Facts) {
    let words = if address.space.is_wide() { 2 } else { 1 };
    for _ in 0..MAX_ADDITIONS {
        let Some(folded) = without_addition(address, words, facts) else { break };
        *address = folded;
    }
    if let (Operand::Constant(base), 1) = (address.low, words) {
        *address =
            Address::new(address.space, &[0.into()], address.offset.wrapping_add_unsigned(base));
    }
}

fn without_addition(address: &Address, words: usize, facts: &Facts) -> Option<Address> {
    let (op, inputs) = facts.definition(&[address.low, address.high][..words])?;
    let Arith::Integer(op @ (IntegerOp::Add | IntegerOp::Sub), ty) = op else { return None };
    if ty.bits() < 32 * words as u32 {
        return None;
    }
    let (a, b) = (&inputs[..words], &inputs[ty.words()..][..words]);
    let (base, added) = match (op, small_constant(b)) {
        (IntegerOp::Add, Some(added)) => (a, added),
        (IntegerOp::Add, None) => (b, small_constant(a)?),
        (_, taken) => (a, taken?.checked_neg()?),
    };
    Some(Address::new(address.space, base, address.offset.checked_add(added)?))
}
