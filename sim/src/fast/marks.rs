//! Which words of which lanes may be uninitialised (R3).
//!
//! A word is marked if any of its bytes is, so this marks all that the precise pass does. Moves and
//! permutations can leave a marked byte behind, as when half of a word is taken from it.

use std::cell::Cell;
use std::collections::BTreeSet;

use warpsift_ir::{Arith, Guard, Reg};

use super::lanes::Lanes;
use crate::code::{Computation, Pc};
use crate::exec::Registers;

const ALL_BYTES: u8 = 0b1111;

pub struct Marks {
    /// By plane: the bytes that are marked in some lane. With none, its entry in `lanes` is stale.
    bytes: Vec<u8>,
    lanes: Vec<Lanes>,
    marked_planes: usize,
    /// A marked word has been used where it matters.
    is_used: Cell<bool>,
    /// Steps that have selected among words or bytes of which some were marked.
    pub choices: BTreeSet<Pc>,
}

impl Marks {
    pub fn new(planes: usize) -> Self {
        Marks {
            bytes: vec![0; planes],
            lanes: Vec::new(),
            marked_planes: 0,
            is_used: Cell::new(false),
            choices: BTreeSet::new(),
        }
    }

    pub fn reset(&mut self, undefined: &[Reg], threads: &Lanes) {
        if std::mem::take(&mut self.marked_planes) > 0 {
            self.bytes.fill(0);
        }
        undefined.iter().for_each(|&reg| self.assign(reg, threads, threads));
    }

    #[inline(always)]
    pub fn any(&self, reg: Reg) -> bool {
        self.bytes[reg.0 as usize] != 0
    }

    #[inline(always)]
    pub fn has_any(&self) -> bool {
        self.marked_planes > 0
    }

    pub fn of(&self, reg: Reg) -> Lanes {
        if self.any(reg) { self.lanes[reg.0 as usize] } else { Lanes::NONE }
    }

    pub fn of_any(&self, regs: impl IntoIterator<Item = Reg>) -> Lanes {
        let marked = regs.into_iter().filter(|&reg| self.any(reg));
        marked.fold(Lanes::NONE, |all, reg| all | self.of(reg))
    }

    #[inline(always)]
    pub fn require(&self, reg: Reg, lanes: &Lanes) {
        if self.any(reg) && self.of(reg).meets(lanes) {
            self.is_used.set(true);
        }
    }

    #[inline(always)]
    pub fn take_use(&self) -> bool {
        self.is_used.get() && self.is_used.take()
    }

    /// Of the lanes that were written, only those in `marked` now are.
    pub fn assign(&mut self, reg: Reg, written: &Lanes, marked: &Lanes) {
        self.assign_bytes(reg, written, marked, ALL_BYTES);
    }

    #[inline(never)]
    fn assign_bytes(&mut self, reg: Reg, written: &Lanes, marked: &Lanes, bytes: u8) {
        let (index, kept, new) = (reg.0 as usize, self.of(reg) - *written, *marked & *written);
        let unless_empty = |lanes: Lanes, bytes: u8| if lanes.is_empty() { 0 } else { bytes };
        self.marked_planes -= usize::from(self.any(reg));
        self.bytes[index] = unless_empty(kept, self.bytes[index]) | unless_empty(new, bytes);
        if self.any(reg) {
            self.lanes.resize(self.lanes.len().max(index + 1), Lanes::NONE);
            self.lanes[index] = kept | new;
            self.marked_planes += 1;
        }
    }

    #[inline(always)]
    pub fn clear(&mut self, reg: Reg, written: &Lanes) {
        if self.any(reg) {
            self.assign(reg, written, &Lanes::NONE);
        }
    }

    /// Must come before the computation, which may overwrite a select's condition.
    #[inline(always)]
    pub fn follow(
        &mut self,
        pc: Pc,
        computation: &Computation,
        registers: &Registers,
        lanes: &Lanes,
    ) {
        if self.has_any() && computation.words.iter().any(|&word| self.any(Reg(word))) {
            self.spread(pc, computation, registers, lanes);
        }
    }

    #[inline(never)]
    fn spread(&mut self, pc: Pc, computation: &Computation, registers: &Registers, lanes: &Lanes) {
        let inputs = computation.inputs();
        let mut bytes = ALL_BYTES;
        let marked = match (computation.op, inputs) {
            (Arith::Move, &[from]) => {
                bytes = self.bytes[from.0 as usize];
                self.of(from)
            }
            (Arith::PermuteBytes, &[low, high, selector])
                if let [first, others @ ..] = registers.plane(selector)
                    && !self.any(selector)
                    && others.iter().all(|other| other == first) =>
            {
                if self.of_any([low, high]).meets(lanes) {
                    self.choices.insert(pc);
                }
                let both = self.bytes[low.0 as usize] | self.bytes[high.0 as usize] << 4;
                bytes = (0..4).map(|to| (both >> (first >> (4 * to) & 7) & 1) << to).sum();
                self.of_any([low, high])
            }
            (Arith::Select, &[condition, if_true, if_false]) => {
                if self.of_any([if_true, if_false]).meets(lanes) {
                    self.choices.insert(pc);
                }
                let mut chosen = *lanes;
                registers.narrow(Guard { predicate: condition, negated: false }, &mut chosen.0);
                self.of(condition) | (self.of(if_true) & chosen) | (self.of(if_false) - chosen)
            }
            _ => self.of_any(inputs.iter().copied()),
        };
        for &output in computation.outputs() {
            self.assign_bytes(output, lanes, &marked, bytes);
        }
    }
}
