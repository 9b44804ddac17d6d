//! Marks on values: which bytes are uninitialised (R3), and which come from a suspect read.

use hashbrown::HashMap;
use indexmap::IndexSet;
use smallvec::SmallVec;
use warpsift_ir::{Arith, IntegerOp};

use crate::code::Pc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Taint {
    /// Read by one side of the conflict with this index.
    Conflict(u32),
    /// Read from unwritten memory, by the load with this index.
    Unwritten(u32),
    /// Taken from a lane that did not take part, at this step (W2).
    AbsentLane(Pc),
    /// Read from a clock.
    Timing,
    /// Based on the pointer of this instance of a `restrict` promise (N4).
    RestrictScope(u32),
}

/// The mark of one word: a bit for each uninitialised byte, a bit for each tainted byte, one that
/// says whether the uninitialised bytes were last computed with, and a set of taints.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark(u32);

const UNDEFINED: u32 = 0x0f;
const TAINTED: u32 = 0xf0;
const COMPUTED: u32 = 0x100;
const BYTES: u32 = UNDEFINED | TAINTED | COMPUTED;

impl Mark {
    pub const CLEAN: Mark = Mark(0);
    pub const UNDEFINED: Mark = Mark(UNDEFINED);

    fn new(bytes: u32, set: u32) -> Self {
        let bytes = if bytes & UNDEFINED == 0 { bytes & TAINTED } else { bytes };
        Mark(if bytes == 0 { 0 } else { set << 9 | bytes })
    }

    pub fn undefined_at(bytes: u32) -> Self {
        Mark(bytes & UNDEFINED)
    }

    pub fn is_clean(self) -> bool {
        self.0 == 0
    }

    pub fn undefined(self) -> u32 {
        self.0 & UNDEFINED
    }

    pub fn set(self) -> u32 {
        self.0 >> 9
    }

    /// Its uninitialised bytes were last an operand, and not copied or packed as padding is.
    pub fn is_computed(self) -> bool {
        self.0 & COMPUTED != 0
    }

    fn computed(self, is_computed: bool) -> Self {
        Mark::new(
            self.0 & (UNDEFINED | TAINTED) | if is_computed { COMPUTED } else { 0 },
            self.set(),
        )
    }

    /// Only these of its four bytes.
    pub fn keep(self, bytes: u32) -> Self {
        Mark::new(self.0 & (((bytes & 15) * 0x11) | COMPUTED), self.set())
    }

    /// Byte `from` alone, moved to byte `to`.
    pub fn byte(self, from: usize, to: usize) -> Self {
        Mark::new((self.0 >> from & 0x11) << to, self.set())
    }

    /// What arithmetic makes of it: all four bytes are affected.
    pub fn spread(self) -> Self {
        let whole = |nibble: u32| if self.0 & nibble == 0 { 0 } else { nibble };
        Mark::new(whole(UNDEFINED) | whole(TAINTED) | COMPUTED, self.set())
    }
}

/// Sets of taints, each stored once. Set 0 is empty.
#[derive(Default)]
pub struct Taints {
    sets: IndexSet<SmallVec<[Taint; 2]>, hashbrown::DefaultHashBuilder>,
    unions: HashMap<(u32, u32), u32>,
}

impl Taints {
    pub fn members(&self, set: u32) -> &[Taint] {
        set.checked_sub(1).map_or(&[], |index| &self.sets[index as usize])
    }

    pub fn set_of(&mut self, taints: impl IntoIterator<Item = Taint>) -> u32 {
        let mut members: SmallVec<[Taint; 2]> = taints.into_iter().collect();
        members.sort();
        members.dedup();
        if members.is_empty() { 0 } else { self.sets.insert_full(members).0 as u32 + 1 }
    }

    pub fn only(&mut self, set: u32, wanted: impl Fn(&Taint) -> bool) -> u32 {
        if self.members(set).iter().all(&wanted) {
            return set;
        }
        let kept: SmallVec<[Taint; 2]> = self.members(set).iter().copied().filter(wanted).collect();
        self.set_of(kept)
    }

    pub fn union_of_sets(&mut self, a: u32, b: u32) -> u32 {
        if a == 0 || b == 0 || a == b {
            return a.max(b);
        }
        if let Some(&known) = self.unions.get(&(a, b)) {
            return known;
        }
        let both: SmallVec<[Taint; 4]> =
            self.members(a).iter().chain(self.members(b)).copied().collect();
        let union = self.set_of(both);
        self.unions.insert((a, b), union);
        union
    }

    #[inline]
    pub fn union(&mut self, a: Mark, b: Mark) -> Mark {
        if a.is_clean() || b.is_clean() {
            return Mark(a.0 | b.0);
        }
        Mark::new((a.0 | b.0) & BYTES, self.union_of_sets(a.set(), b.set()))
    }

    /// Taints these bytes of a word.
    pub fn taint(&mut self, mark: Mark, bytes: u32, taint: Taint) -> Mark {
        let set = self.set_of([taint]);
        self.union(mark, Mark::new((bytes & 15) << 4, set))
    }

    /// Says why a word's bytes are uninitialised, unless it says so already.
    pub fn explain(&mut self, mark: Mark, why: Taint) -> Mark {
        let is_explained =
            |taint: &Taint| matches!(taint, Taint::Unwritten(_) | Taint::AbsentLane(_));
        if mark.undefined() == 0 || self.members(mark.set()).iter().any(is_explained) {
            return mark;
        }
        let set = self.set_of([why]);
        Mark::new(mark.0 & BYTES, self.union_of_sets(mark.set(), set))
    }

    /// The mark without the taints that are not wanted, and with no uninitialised byte.
    pub fn filter(&mut self, mark: Mark, wanted: impl Fn(&Taint) -> bool) -> Mark {
        let set = self.only(mark.set(), wanted);
        if set == 0 { Mark::CLEAN } else { Mark::new(mark.0 & TAINTED, set) }
    }

    /// Whether [`Self::propagate`] needs the inputs' values, and not just their marks.
    pub fn looks_at_values(op: Arith) -> bool {
        use IntegerOp::*;
        matches!(
            op,
            Arith::Select
                | Arith::PermuteBytes
                | Arith::Integer(And | Or | ShiftLeft | ShiftRight, _)
        )
    }

    /// The mark of output word `word` of one lane's operation (R3).
    pub fn propagate(&mut self, op: Arith, values: &[u32], marks: &[Mark], word: usize) -> Mark {
        use IntegerOp::*;
        let words = op.output_words();
        let is_exact = |input: usize| marks[input].is_clean();
        match op {
            Arith::Move => marks[0],
            Arith::Select => {
                let condition = self.without_restrict_scopes(marks[0].spread());
                self.union(condition, marks[if values[0] != 0 { 1 } else { 2 }])
            }
            Arith::PermuteBytes if is_exact(2) => {
                self.gather(marks, |to| Some((values[2] >> (4 * to) & 7) as usize))
            }
            Arith::Integer(bitwise @ (And | Or | Xor), _) => {
                let [a, b] = [(word, words + word), (words + word, word)].map(|(input, other)| {
                    let deciding = if bitwise == And { 0 } else { 0xff };
                    let decides = |byte: &u32| {
                        bitwise != Xor
                            && marks[other].keep(1 << byte).is_clean()
                            && values[other] >> (8 * byte) & 0xff == deciding
                    };
                    marks[input]
                        .keep(!(0..4).filter(decides).fold(0, |bytes, byte| bytes | 1 << byte))
                });
                let both = self.union(a, b);
                both.computed(bitwise == Xor || (bitwise == And && both.is_computed()))
            }
            Arith::Integer(shift @ (ShiftLeft | ShiftRight), ty) if is_exact(words) => {
                let (amount, width) = (values[words].min(128) as usize, ty.bytes());
                let source = |to: usize, distance: usize| match shift {
                    _ if 4 * word + to >= width => None,
                    ShiftLeft => (4 * word + to).checked_sub(distance),
                    _ if ty.is_signed() => Some((4 * word + to + distance).min(width - 1)),
                    _ => Some(4 * word + to + distance).filter(|&from| from < width),
                };
                let near = self.gather(marks, |to| source(to, amount / 8));
                let far = self.gather(marks, |to| source(to, amount.div_ceil(8)));
                self.union(near, far).computed(true)
            }
            Arith::Convert { from, to, mode }
                if !from.is_float() && !to.is_float() && mode == Default::default() =>
            {
                self.gather(marks, |byte| match 4 * word + byte {
                    byte if byte >= to.bytes() => None,
                    byte if from.is_signed() => Some(byte.min(from.bytes() - 1)),
                    byte => Some(byte).filter(|&byte| byte < from.bytes()),
                })
            }
            _ => {
                let all =
                    marks.iter().fold(Mark::CLEAN, |all, &mark| self.union(all, mark)).spread();
                match op {
                    Arith::Compare { .. } => self.without_restrict_scopes(all).keep(1),
                    Arith::Float(_, _, mode) if mode.packed => self.by_halves(marks),
                    Arith::Integer(_, ty)
                    | Arith::Float(_, ty, _)
                    | Arith::Convert { to: ty, .. }
                        if ty.bits() < 32 =>
                    {
                        let is_wide = matches!(op, Arith::Integer(MulWide | MulAddWide, _));
                        all.keep((1 << (ty.bytes() << usize::from(is_wide))) - 1)
                    }
                    _ => all,
                }
            }
        }
    }

    fn by_halves(&mut self, marks: &[Mark]) -> Mark {
        let all = marks.iter().fold(Mark::CLEAN, |all, &mark| self.union(all, mark));
        self.union(all.keep(0b0011).spread().keep(0b0011), all.keep(0b1100).spread().keep(0b1100))
    }

    fn without_restrict_scopes(&mut self, mark: Mark) -> Mark {
        let set = self.only(mark.set(), |taint| !matches!(taint, Taint::RestrictScope(_)));
        Mark::new(mark.0 & if set == 0 { UNDEFINED | COMPUTED } else { BYTES }, set)
    }

    /// A word made of the bytes that `source` names among `marks`.
    pub fn gather(&mut self, marks: &[Mark], source: impl Fn(usize) -> Option<usize>) -> Mark {
        let bytes =
            (0..4).filter_map(|to| source(to).map(|from| marks[from / 4].byte(from % 4, to)));
        bytes.fold(Mark::CLEAN, |word, byte| self.union(word, byte))
    }
}

#[cfg(test)]
mod tests {
    use warpsift_ir::Type;

    use super::*;

    #[test]
    fn marks_follow_bytes_through_masks_and_shifts_and_spread_through_sums() {
        let marks = [Mark::undefined_at(0b1100), Mark::CLEAN];
        let result = |op, right| {
            Taints::default().propagate(Arith::Integer(op, Type::U32), &[0, right], &marks, 0)
        };
        assert_eq!(result(IntegerOp::And, 0xffff), Mark::CLEAN);
        assert_eq!(result(IntegerOp::And, 0x1_ffff).undefined(), 0b0100);
        assert_eq!(result(IntegerOp::ShiftLeft, 16), Mark::CLEAN);
        assert_eq!(result(IntegerOp::ShiftRight, 12).undefined(), 0b0111);
        assert_eq!(result(IntegerOp::Add, 0).undefined(), 0b1111);
    }
}
