//! Which ways round two accesses can meet with no barrier between them.
//!
//! It goes by the code alone, so a baseline that records it holds under every schedule.

use std::collections::BTreeSet;

use warpsift_ir::{Op, Participants};

use super::chain::fingerprint;
use crate::Kind;
use crate::code::{Code, Pc, Step};
use crate::incident::Site;
use crate::names::Names;

/// As [`crate::Waived::directions`].
pub fn of(names: Names, pairs: &[[Site; 2]]) -> BTreeSet<String> {
    let writes = |site| names.op(site).is_some_and(|op| op.effects().writes_memory());
    let rank = |site| fingerprint(names, Kind::Race, &[site], "");
    let mut directions = BTreeSet::new();
    for &[a, b] in pairs.iter().filter(|[a, b]| a.launch == b.launch) {
        let code = &names.plans[a.launch].code;
        for (first, second) in [(a, b), (b, a)] {
            let hazard = match (writes(first), writes(second)) {
                (true, false) => "RAW",
                (false, true) => "WAR",
                _ if rank(first) <= rank(second) => "WAW",
                _ => "WAW reversed",
            };
            if is_open(code, first.pc, second.pc, |it| !matches!(it, Participants::Warp { .. })) {
                directions.insert(hazard.to_owned());
            }
            if is_open(code, first.pc, second.pc, |_| true) {
                directions.insert(format!("{hazard} in a warp"));
            }
        }
    }
    directions
}

/// Whether some path between two steps, round loops too, passes no barrier that counts.
fn is_open(code: &Code, from: Pc, to: Pc, counts: fn(&Participants) -> bool) -> bool {
    let mut seen = bitvec::bitvec![0; code.steps.len()];
    let mut next = vec![from + 1];
    while let Some(pc) = next.pop() {
        if pc == to {
            return true;
        }
        match code.steps.get(pc as usize).filter(|_| !seen.replace(pc as usize, true)) {
            None | Some(Step::Exit) => {}
            Some(Step::Op(Op::Barrier(barrier), _)) if counts(&barrier.participants) => {}
            Some(&Step::Jump(target)) => next.push(target),
            Some(&Step::Branch(_, target)) => next.extend([target, pc + 1]),
            Some(&Step::Repeat(id)) => next.push(code.loops[id as usize].steps.start),
            Some(_) => next.push(pc + 1),
        }
    }
    false
}
