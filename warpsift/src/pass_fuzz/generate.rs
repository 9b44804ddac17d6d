//! Grows programs of 4 to 12 operations from a fuzzer's bytes, or from a seed.

use arbitrary::{Arbitrary, Result, Unstructured};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use super::sequence::{SLOT_BYTES, SLOTS};
use super::{Operation, Sequence, Step};

/// Every path is run, so a program meets few branches. One in a loop is met twice.
const MOST_DECISIONS: u32 = 2;
const MOST_NESTING: u32 = 2;
/// More than the largest program draws.
const BYTES_PER_PROGRAM: usize = 128;

struct Grower<'a, 'b> {
    bytes: &'a mut Unstructured<'b>,
    operations: &'static [Operation],
    decisions: u32,
}

impl Grower<'_, '_> {
    /// Steps with `count` operations, which are run `runs` times.
    fn steps(&mut self, mut count: u32, depth: u32, runs: u32) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        while count > 0 {
            let shape = if depth < MOST_NESTING { self.bytes.int_in_range(0..=11)? } else { 0 };
            let can_branch = self.decisions + runs <= MOST_DECISIONS;
            let is_nested = shape == 11 || (shape == 10 && can_branch);
            let inside = if is_nested { self.bytes.int_in_range(1..=count.min(4))? } else { 1 };
            count -= inside;
            steps.push(match shape {
                11 => Step::Loop { body: self.steps(inside, depth + 1, 2 * runs)? },
                _ if is_nested => self.branch(inside, depth + 1, runs)?,
                _ => self.operation()?,
            });
        }
        Ok(steps)
    }

    fn branch(&mut self, count: u32, depth: u32, runs: u32) -> Result<Step> {
        self.decisions += runs;
        let first = self.bytes.int_in_range(1..=count)?;
        let then = self.steps(first, depth, runs)?;
        Ok(Step::Branch { then, otherwise: self.steps(count - first, depth, runs)? })
    }

    fn operation(&mut self) -> Result<Step> {
        let op = self.operations[self.bytes.choose_index(self.operations.len())?];
        let slots = if self.bytes.int_in_range(0..=3)? == 3 { 2 } else { 1 };
        let first = self.bytes.int_in_range(0..=SLOTS - slots)?;
        Ok(Step::Scratch { op, bytes: first * SLOT_BYTES..(first + slots) * SLOT_BYTES })
    }
}

/// A program with no barriers.
impl<'b> Arbitrary<'b> for Sequence {
    fn arbitrary(bytes: &mut Unstructured<'b>) -> Result<Self> {
        let cluster = if bytes.int_in_range(0..=3)? == 0 { 1 } else { 2 };
        let operations = &Operation::ALL[..if cluster == 1 { 3 } else { 5 }];
        let count = bytes.int_in_range(4..=12)?;
        let steps = Grower { bytes, operations, decisions: 0 }.steps(count, 0, 1)?;
        Ok(Sequence { cluster, steps })
    }
}

impl Sequence {
    pub fn from_seed(seed: u64) -> Sequence {
        let mut bytes = [0; BYTES_PER_PROGRAM];
        ChaCha8Rng::seed_from_u64(seed).fill_bytes(&mut bytes);
        Sequence::arbitrary(&mut Unstructured::new(&bytes)).expect("no draw is from an empty range")
    }
}
