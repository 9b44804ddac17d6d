//! Moves a matrix between a warp's registers and a tile, sixteen words at a time.
//!
//! A layout is worked out once into byte permutations of pairs of chunks. The layouts of real
//! hardware need one to three for each chunk of the result.

use std::rc::Rc;
use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd::u32x16;
use hashbrown::HashMap;
use indexmap::IndexSet;
use warpsift_arith::{CHUNK_LANES, Chunk};
use warpsift_ir::{Layout, Type};

use super::chunk::vector;

const CHUNK_BYTES: usize = size_of::<Chunk>();
/// Past this many layouts, the cache starts again.
const MAX_CACHED: usize = 4096;

/// A chunk of a register's lanes, or of one word of a tile's elements.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Place {
    pub word: u16,
    pub chunk: u16,
}

/// Picks bytes from the result so far and from one more source.
#[derive(Clone, Copy)]
struct Step {
    source: Place,
    pattern: u16,
}

struct Target {
    place: Place,
    /// What the first step takes for the result so far.
    first: Place,
    steps: u16,
}

pub struct Shuffle {
    targets: Vec<Target>,
    steps: Vec<Step>,
    patterns: Vec<Chunk>,
    /// For elements of less than a byte, how far to shift each word of each target.
    shifts: Vec<Chunk>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Direction {
    ToTile,
    ToRegisters,
}

/// The word of a chunk that holds an element, and the bit of it at which the element starts.
#[derive(Clone, Copy)]
struct Spot {
    place: Place,
    lane: usize,
    bit: usize,
}

impl Spot {
    fn new(word: usize, index: usize, bit: usize) -> Self {
        let place = Place { word: word as u16, chunk: (index / CHUNK_LANES) as u16 };
        Spot { place, lane: index % CHUNK_LANES, bit }
    }

    fn byte(self) -> usize {
        4 * self.lane + self.bit / 8
    }
}

/// Where each byte of a target comes from, and how far each of its words is then shifted.
type Wanted = ([Option<(Place, usize)>; CHUNK_BYTES], Chunk);

impl Shuffle {
    fn new(layout: &Layout, ty: Type, direction: Direction) -> Self {
        let bits = ty.bits() as usize;
        let mut wanted = std::collections::BTreeMap::<(u16, u16), Wanted>::new();
        let held = layout.indices.iter().enumerate().filter(|(_, index)| **index != Layout::UNUSED);
        for (entry, &index) in held {
            let (lane, bit) = (entry / layout.per_lane, entry % layout.per_lane * bits);
            for word in 0..ty.words() {
                let ends =
                    [Spot::new(bit / 32 + word, lane, bit % 32), Spot::new(word, index.into(), 0)];
                let [from, to] =
                    if direction == Direction::ToTile { ends } else { [ends[1], ends[0]] };
                let key = (to.place.word, to.place.chunk);
                let (bytes, shifts) = wanted.entry(key).or_insert(([None; _], Chunk::default()));
                for byte in 0..ty.bytes().min(4) {
                    bytes[to.byte() + byte] = Some((from.place, from.byte() + byte));
                }
                shifts.0[to.lane] = from.bit as u32 % 8;
            }
        }
        let (mut steps, mut patterns) = (Vec::new(), IndexSet::new());
        let target = |(&(word, chunk), (bytes, _)): (_, &Wanted)| {
            Target::new(Place { word, chunk }, bytes, &mut steps, &mut patterns)
        };
        let targets = wanted.iter().map(target).collect();
        let shifts = wanted.values().filter(|_| bits < 8).map(|(_, shifts)| *shifts).collect();
        let patterns = patterns.into_iter().map(bytemuck::cast::<[u8; CHUNK_BYTES], _>).collect();
        Shuffle { targets, steps, patterns, shifts }
    }

    /// Bytes that hold no element get a value that depends only on the sources.
    #[inline(always)]
    pub fn run<S: Simd>(
        &self,
        simd: S,
        source: impl Fn(Place) -> Chunk,
        mut store: impl FnMut(Place, u32x16<S>),
    ) {
        let mut steps = self.steps.iter();
        for (index, target) in self.targets.iter().enumerate() {
            let mut result = vector(simd, &source(target.first));
            for step in steps.by_ref().take(target.steps.into()) {
                let pattern = vector(simd, &self.patterns[usize::from(step.pattern)]).to_bytes();
                result = result.concat_swizzle_dyn(vector(simd, &source(step.source)), pattern);
            }
            if let Some(shifts) = self.shifts.get(index) {
                result >>= vector(simd, shifts);
            }
            store(target.place, result);
        }
    }
}

impl Target {
    fn new(
        place: Place,
        bytes: &[Option<(Place, usize)>; CHUNK_BYTES],
        steps: &mut Vec<Step>,
        patterns: &mut IndexSet<[u8; CHUNK_BYTES]>,
    ) -> Self {
        let mut sources = Vec::new();
        for &(source, _) in bytes.iter().flatten() {
            if !sources.contains(&source) {
                sources.push(source);
            }
        }
        let (first, rest) = (sources[0], &sources[usize::from(sources.len() > 1)..]);
        // Unwanted bytes repeat a wanted one, since the rest of a tile may be stale.
        let filler = bytes.iter().flatten().next().copied().unwrap_or_default();
        for (number, &source) in rest.iter().enumerate() {
            let pattern = std::array::from_fn(|at| match bytes[at].unwrap_or(filler) {
                (from, byte) if from == source => (CHUNK_BYTES + byte) as u8,
                (from, byte) if from == first && number == 0 => byte as u8,
                _ => at as u8,
            });
            steps.push(Step { source, pattern: patterns.insert_full(pattern).0 as u16 });
        }
        Target { place, first, steps: rest.len() as u16 }
    }
}

/// A layout's address, its elements in each lane and their bits, and a direction.
type Key = (usize, usize, u32, Direction);

/// Keeps each layout alive, so that its address is not reused.
#[derive(Default)]
pub struct Shuffles(HashMap<Key, (Arc<[u16]>, Rc<Shuffle>)>);

impl Shuffles {
    pub fn get(&mut self, layout: &Layout, ty: Type, direction: Direction) -> Rc<Shuffle> {
        if self.0.len() > MAX_CACHED {
            self.0.clear();
        }
        let key = (layout.indices.as_ptr().addr(), layout.per_lane, ty.bits(), direction);
        let build = || (layout.indices.clone(), Rc::new(Shuffle::new(layout, ty, direction)));
        self.0.entry(key).or_insert_with(build).1.clone()
    }
}
