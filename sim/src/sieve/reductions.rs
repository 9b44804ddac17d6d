//! Atomics whose results no one reads, and whose order leaves no trace.

use warpsift_ir::{Atomic, AtomicOp, Type};

/// Entries that a later reduction of the same bytes can still be folded into.
const MAX_RECENT: usize = 1 << 16;

/// Reductions of one class commute.
#[derive(Clone, Copy, PartialEq)]
pub struct Class {
    op: AtomicOp,
    ty: Type,
}

pub struct Reduction {
    pub buffer: u32,
    pub offset: u32,
    pub class: Class,
    pub value: u64,
}

/// A worker's reductions of global memory, to be applied when it commits.
#[derive(Default)]
pub struct Reductions {
    pub log: Vec<Reduction>,
    /// Indices into the log, by a few bits of the offset. Any of them may be stale.
    recent: Vec<u32>,
}

impl Class {
    pub fn of(atomic: &Atomic) -> Option<Class> {
        use AtomicOp::*;
        let unsigned = [Type::U8, Type::U16, Type::U32, Type::U64];
        let unsigned = unsigned.into_iter().find(|ty| ty.bits() == atomic.ty.bits());
        let unsigned = unsigned.filter(|_| !atomic.ty.is_float())?;
        match atomic.op {
            Add | Sub => Some(Class { op: Add, ty: unsigned }),
            And | Or | Xor => Some(Class { op: atomic.op, ty: unsigned }),
            Min | Max => Some(Class { op: atomic.op, ty: atomic.ty }),
            _ => None,
        }
    }

    pub fn number(self) -> u16 {
        (self.op as u16) << 8 | self.ty as u16
    }

    pub fn bytes(self) -> usize {
        self.ty.bytes()
    }

    /// Only the low bytes of the result count.
    #[inline(always)]
    pub fn combine(self, a: u64, b: u64) -> u64 {
        let unused = 64 - self.ty.bits();
        let sign = if self.ty.is_signed() { 1 << 63 } else { 0 };
        let is_less = (a << unused) ^ sign < (b << unused) ^ sign;
        match self.op {
            AtomicOp::Add => a.wrapping_add(b),
            AtomicOp::And => a & b,
            AtomicOp::Or => a | b,
            AtomicOp::Xor => a ^ b,
            op => std::hint::select_unpredictable(is_less == (op == AtomicOp::Min), a, b),
        }
    }
}

impl Reductions {
    pub fn is_full(&self) -> bool {
        self.log.len() > MAX_RECENT
    }

    #[inline(always)]
    pub fn add(&mut self, new: Reduction) {
        let slot = new.offset as usize / 4 % MAX_RECENT;
        if slot >= self.recent.len() {
            self.recent.resize((slot + 1).next_power_of_two(), 0);
        }
        let recent = &mut self.recent[slot];
        match self.log.get_mut(*recent as usize) {
            Some(old)
                if (old.offset, old.buffer, old.class) == (new.offset, new.buffer, new.class) =>
            {
                old.value = new.class.combine(old.value, new.value);
            }
            _ => {
                *recent = self.log.len() as u32;
                self.log.push(new);
            }
        }
    }
}
