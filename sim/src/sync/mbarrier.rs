//! An mbarrier, which counts lanes and bytes (M1 to M8).
//!
//! The phase turns over as soon as neither arrivals nor bytes are outstanding.

use warpsift_ir::{MbarrierAction, Operand};

pub const MBARRIER_BYTES: usize = 8;
const COUNT_LIMIT: i64 = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Mbarrier {
    pub phase: u32,
    expected: i64,
    pub pending: i64,
    pub bytes: i64,
}

/// What an operation or a copy does to the counts.
#[derive(Clone, Copy, Default)]
pub struct Change {
    arrivals: i64,
    bytes: i64,
    drops: bool,
    /// Only bytes are added, which cannot be what a phase was waiting for.
    only_expects: bool,
    must_not_complete: bool,
}

impl Change {
    /// Of one lane, whose operands `word` gives.
    pub fn of(op: &MbarrierAction, mut word: impl FnMut(Operand) -> u32) -> Self {
        use MbarrierAction::*;
        let (mut word, none) = (|operand| i64::from(word(operand)), Change::default());
        match *op {
            Arrive { count, bytes, drop, must_not_complete, .. } => {
                let (arrivals, bytes) = (word(count), word(bytes));
                Change { arrivals, bytes, drops: drop, must_not_complete, ..none }
            }
            ExpectBytes(bytes) => Change { bytes: word(bytes), only_expects: true, ..none },
            CompleteBytes(bytes) => Change { bytes: -word(bytes), ..none },
            ArriveAfterCopies { raises_pending } => {
                Change { arrivals: i64::from(!raises_pending), ..none }
            }
            Init { .. } | Invalidate | Test { .. } => none,
        }
    }

    pub fn of_commit() -> Self {
        Change { arrivals: 1, ..Change::default() }
    }

    pub fn of_copy(bytes: usize) -> Self {
        Change { bytes: -(bytes as i64), ..Change::default() }
    }

    /// Of so many lanes together.
    pub fn times(self, lanes: usize) -> Self {
        let lanes = lanes as i64;
        Change { arrivals: self.arrivals * lanes, bytes: self.bytes * lanes, ..self }
    }
}

impl Mbarrier {
    /// With what is wrong with the count, if anything.
    pub fn new(count: u32) -> (Self, Option<String>) {
        let (count, most) = (i64::from(count), COUNT_LIMIT - 1);
        let misuse = (!(1..=most).contains(&count))
            .then(|| format!("an mbarrier's count must be from 1 to {most}, not {count}"));
        (Mbarrier { expected: count, pending: count, ..Mbarrier::default() }, misuse)
    }

    /// Whether the phase with this parity is over (M12).
    pub fn has_passed(&self, parity: u32) -> bool {
        (parity ^ self.phase) & 1 == 1
    }

    /// What an arrive hands back, before it is counted.
    pub fn token(&self) -> [u32; 2] {
        [self.phase, self.pending as u32]
    }

    /// Returns whether it ends the phase, and the rule that it breaks, if any.
    pub fn apply(&mut self, change: Change) -> (bool, Option<&'static str>) {
        self.pending -= change.arrivals;
        self.bytes += change.bytes;
        self.expected -= if change.drops { change.arrivals } else { 0 };
        let completes = self.pending <= 0 && self.bytes == 0 && !change.only_expects;
        let misuse = if self.pending < 0 || self.bytes.abs() >= COUNT_LIMIT {
            Some("an mbarrier gets more arrivals or bytes than its phase can count")
        } else {
            (completes && change.must_not_complete)
                .then_some("an arrive that promises not to complete the phase completes it")
        };
        if completes {
            (self.phase, self.pending) = (self.phase + 1, self.expected);
        }
        (completes, misuse)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arrive(count: u32, bytes: u32, drop: bool) -> Change {
        let (count, bytes, token) = (count.into(), bytes.into(), Default::default());
        let op = MbarrierAction::Arrive { count, bytes, drop, must_not_complete: false, token };
        Change::of(&op, |word| if let Operand::Constant(value) = word { value } else { 0 })
    }

    #[test]
    fn a_phase_needs_its_arrivals_and_its_bytes_in_any_order() {
        for order in [[0, 1, 2], [2, 0, 1], [1, 2, 0]] {
            let changes = [arrive(1, 64, false), arrive(1, 0, false), Change::of_copy(64)];
            let (mut barrier, _) = Mbarrier::new(2);
            assert_eq!(order.map(|at| barrier.apply(changes[at]).0), [false, false, true]);
            assert_eq!((barrier.has_passed(0), barrier.has_passed(1)), (true, false));
        }
    }

    #[test]
    fn a_dropped_arrival_is_not_expected_again() {
        let (mut barrier, _) = Mbarrier::new(2);
        barrier.apply(arrive(1, 0, true));
        barrier.apply(arrive(1, 0, false));
        assert_eq!(barrier.token(), [1, 1]);
    }

    #[test]
    fn counts_out_of_range_are_a_misuse() {
        assert!(Mbarrier::new(0).1.is_some() && Mbarrier::new(1 << 20).1.is_some());
        let (mut barrier, misuse) = Mbarrier::new(32);
        assert_eq!((misuse, barrier.apply(arrive(1, 0, false).times(32))), (None, (true, None)));
        assert!(barrier.apply(arrive(1, 0, false).times(33)).1.is_some());
    }
}
