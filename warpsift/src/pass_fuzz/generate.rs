//! Grows programs of 4 to 12 operations from a fuzzer's bytes, or from a seed.

use std::ops::Range;

use arbitrary::{Result, Unstructured};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use super::sequence::{SLOT_BYTES, SLOTS};
use super::{Operation, Reach, Sequence, Step};

/// Every path is run, so a program meets few branches. One in a loop is met twice.
const MOST_DECISIONS: u32 = 2;
const MOST_NESTING: u32 = 2;
/// More than the largest program draws.
const BYTES_PER_PROGRAM: usize = 256;
/// One step in so many is of each kind that has a body.
const SHAPES: usize = 12;

/// The kinds of step that have a body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Shape {
    Loop,
    Branch,
    OptionalLoop,
    Copy,
    Mbarrier,
    BulkCopy,
}

const SHAPE_NAMES: [(Shape, &str); 6] = [
    (Shape::Loop, "loop"),
    (Shape::Branch, "branch"),
    (Shape::OptionalLoop, "optional-loop"),
    (Shape::Copy, "copy"),
    (Shape::Mbarrier, "mbarrier"),
    (Shape::BulkCopy, "bulk-copy"),
];

/// What programs are made of. It is parsed from names with commas between them, or from `all`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vocabulary {
    pub(super) operations: Vec<Operation>,
    shapes: Vec<Shape>,
}

impl Default for Vocabulary {
    fn default() -> Self {
        let operations = Operation::ALL[..=Operation::Broadcast as usize].to_vec();
        Vocabulary { operations, shapes: vec![Shape::Loop, Shape::Branch] }
    }
}

impl std::str::FromStr for Vocabulary {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let words = Vec::from_iter(list.split(',').map(str::trim));
        let names =
            [&Operation::ALL.map(Operation::name)[..], &SHAPE_NAMES.map(|it| it.1)].concat();
        if let Some(word) = words.iter().find(|&word| *word != "all" && !names.contains(word)) {
            return Err(format!(
                "there is no `{word}`; use `all`, or some of {}",
                names.join(", ")
            ));
        }
        let has = |name| words.contains(&name) || words.contains(&"all");
        let operations = Vec::from_iter(Operation::ALL.into_iter().filter(|it| has(it.name())));
        if operations.is_empty() {
            return Err("name at least one operation that has no body, such as `read`".into());
        }
        let shapes = SHAPE_NAMES.into_iter().filter(|it| has(it.1)).map(|it| it.0).collect();
        Ok(Vocabulary { operations, shapes })
    }
}

impl Vocabulary {
    pub fn all() -> Self {
        Vocabulary {
            operations: Operation::ALL.to_vec(),
            shapes: SHAPE_NAMES.map(|it| it.0).to_vec(),
        }
    }

    /// A program with no barriers.
    pub fn grow(&self, bytes: &mut Unstructured) -> Result<Sequence> {
        let mut operations = self.operations.clone();
        let is_local = |op: &Operation| op.reads() != Some(Reach::Cluster);
        let is_alone = bytes.int_in_range(0..=3)? == 0 && operations.iter().any(is_local);
        operations.retain(|op| !is_alone || is_local(op));
        let count = bytes.int_in_range(4..=12)?;
        let mut grower = Grower { bytes, operations, shapes: &self.shapes, decisions: 0 };
        let top = Place { depth: 0, runs: 1, slots: 0..SLOTS, is_in_flight: false };
        Ok(Sequence { cluster: if is_alone { 1 } else { 2 }, steps: grower.steps(count, &top)? })
    }

    pub fn program(&self, seed: u64) -> Sequence {
        let mut bytes = [0; BYTES_PER_PROGRAM];
        ChaCha8Rng::seed_from_u64(seed).fill_bytes(&mut bytes);
        self.grow(&mut Unstructured::new(&bytes)).expect("no draw is from an empty range")
    }
}

impl Sequence {
    pub fn from_seed(seed: u64) -> Sequence {
        Vocabulary::default().program(seed)
    }
}

/// Where some steps stand.
#[derive(Clone)]
struct Place {
    depth: u32,
    runs: u32,
    /// Those that no copy is on its way to.
    slots: Range<u32>,
    /// Between a start and its wait, where nothing else starts.
    is_in_flight: bool,
}

struct Grower<'a, 'b> {
    bytes: &'a mut Unstructured<'b>,
    operations: Vec<Operation>,
    shapes: &'a [Shape],
    decisions: u32,
}

impl Grower<'_, '_> {
    /// Steps with `count` operations.
    fn steps(&mut self, mut count: u32, place: &Place) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        while count > 0 {
            let fits = |shape: &&Shape| match shape {
                _ if place.depth == MOST_NESTING => false,
                Shape::Loop => true,
                Shape::Branch | Shape::OptionalLoop => {
                    self.decisions + place.runs <= MOST_DECISIONS
                }
                Shape::Copy | Shape::Mbarrier | Shape::BulkCopy => !place.is_in_flight,
            };
            // Bytes that have run out give zeros, and so plain operations.
            let index = SHAPES - 1 - self.bytes.choose_index(SHAPES)?;
            let shape = self.shapes.get(index).filter(fits);
            let inside =
                if shape.is_some() { self.bytes.int_in_range(1..=count.min(4))? } else { 1 };
            count -= inside;
            steps.push(match shape {
                Some(&shape) => self.nested(shape, inside, place)?,
                None => {
                    let op = *self.bytes.choose(&self.operations)?;
                    Step::Scratch { op, bytes: in_bytes(self.slots(&place.slots)?) }
                }
            });
        }
        Ok(steps)
    }

    fn nested(&mut self, shape: Shape, count: u32, outer: &Place) -> Result<Step> {
        let mut place = Place { depth: outer.depth + 1, ..outer.clone() };
        match shape {
            Shape::Branch | Shape::OptionalLoop => self.decisions += outer.runs,
            Shape::Loop => {}
            _ => place.is_in_flight = true,
        }
        Ok(match shape {
            Shape::Loop | Shape::OptionalLoop => {
                place.runs *= 2;
                Step::Loop { body: self.steps(count, &place)?, optional: shape != Shape::Loop }
            }
            Shape::Branch => {
                let first = self.bytes.int_in_range(1..=count)?;
                let then = self.steps(first, &place)?;
                Step::Branch { then, otherwise: self.steps(count - first, &place)? }
            }
            Shape::Mbarrier => Step::Mbarrier { body: self.steps(count, &place)? },
            Shape::Copy | Shape::BulkCopy => {
                let taken = self.slots(&place.slots)?;
                let is_more_below = taken.start > SLOTS - taken.end;
                place.slots = if is_more_below { 0..taken.start } else { taken.end..SLOTS };
                let (bytes, body) = (in_bytes(taken), self.steps(count - 1, &place)?);
                match shape {
                    Shape::Copy => Step::Copy { bytes, body },
                    _ => Step::BulkCopy { bytes, body },
                }
            }
        })
    }

    /// One or two of those that are free.
    fn slots(&mut self, free: &Range<u32>) -> Result<Range<u32>> {
        let count = if self.bytes.int_in_range(0..=3)? == 3 && free.len() > 1 { 2 } else { 1 };
        let first = self.bytes.int_in_range(free.start..=free.end - count)?;
        Ok(first..first + count)
    }
}

fn in_bytes(slots: Range<u32>) -> Range<u32> {
    slots.start * SLOT_BYTES..slots.end * SLOT_BYTES
}
