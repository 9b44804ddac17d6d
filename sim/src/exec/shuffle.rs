//! Moves a matrix between a warp's registers and a tile, sixteen words at a time.
//!
//! A layout is worked out once into byte permutations of pairs of chunks. The layouts of real
//! hardware need one to three for each chunk of the result.

use std::rc::Rc;
use std::sync::Arc;

use fearless_simd::prelude::*;
use hashbrown::HashMap;
use indexmap::IndexSet;
use warpsift_arith::{CHUNK_LANES, Chunk, HIGH_WORD_CHUNKS};
use warpsift_ir::{Layout, Type};

use super::chunk::vector;

const CHUNK_BYTES: usize = size_of::<Chunk>();
/// Past this many layouts, the cache starts again.
const MAX_CACHED: usize = 4096;

/// The chunks that each word of a warp's registers takes, as they are given to a shuffle.
pub const CHUNKS_PER_WORD: usize = 4;

/// The index of a chunk: among a warp's registers, or from the start of a tile.
type Place = u16;

/// Picks bytes from two chunks.
#[derive(Clone, Copy)]
struct Step {
    sources: [Place; 2],
    pattern: u16,
    target: Place,
}

pub struct Shuffle {
    firsts: Vec<Step>,
    /// For targets with more than two sources. In place of its first, each takes the result so far.
    further: Vec<Step>,
    patterns: Vec<Chunk>,
    /// For elements of less than a byte, how far to shift each word of each target.
    shifts: Vec<(Place, Chunk)>,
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
    fn new(first_chunk: usize, index: usize, bit: usize) -> Self {
        let place = (first_chunk + index / CHUNK_LANES) as Place;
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
        let mut wanted = std::collections::BTreeMap::<Place, Wanted>::new();
        let held = layout.indices.iter().enumerate().filter(|(_, index)| **index != Layout::UNUSED);
        for (entry, &index) in held {
            let (lane, bit) = (entry / layout.per_lane, entry % layout.per_lane * bits);
            for word in 0..ty.words() {
                let ends = [
                    Spot::new((bit / 32 + word) * CHUNKS_PER_WORD, lane, bit % 32),
                    Spot::new(word * HIGH_WORD_CHUNKS, index.into(), 0),
                ];
                let [from, to] =
                    if direction == Direction::ToTile { ends } else { [ends[1], ends[0]] };
                let (bytes, shifts) =
                    wanted.entry(to.place).or_insert(([None; _], Chunk::default()));
                for byte in 0..ty.bytes().min(4) {
                    bytes[to.byte() + byte] = Some((from.place, from.byte() + byte));
                }
                shifts.0[to.lane] = from.bit as u32 % 8;
            }
        }
        let (mut firsts, mut further, mut patterns) = (Vec::new(), Vec::new(), IndexSet::new());
        for (&target, (bytes, _)) in &wanted {
            let steps = steps_to(target, bytes, &mut patterns);
            firsts.push(steps[0]);
            further.extend(&steps[1..]);
        }
        let shifts = wanted.iter().filter(|_| bits < 8).map(|(&to, (_, by))| (to, *by)).collect();
        let patterns = patterns.into_iter().map(bytemuck::cast::<[u8; CHUNK_BYTES], _>).collect();
        Shuffle { firsts, further, patterns, shifts }
    }

    /// Bytes that hold no element get a value that depends only on the sources.
    #[inline(always)]
    pub fn run<S: Simd>(&self, simd: S, from: &[Chunk], into: &mut [Chunk]) {
        let patterns = &self.patterns[..];
        let at = |place: Place| usize::from(place);
        for &Step { sources: [first, second], pattern, target } in &self.firsts {
            let pattern = vector(simd, &patterns[usize::from(pattern)]).to_bytes();
            vector(simd, &from[at(first)])
                .concat_swizzle_dyn(vector(simd, &from[at(second)]), pattern)
                .store_array(&mut into[at(target)].0);
        }
        for &Step { sources: [_, second], pattern, target } in &self.further {
            let pattern = vector(simd, &patterns[usize::from(pattern)]).to_bytes();
            vector(simd, &into[at(target)])
                .concat_swizzle_dyn(vector(simd, &from[at(second)]), pattern)
                .store_array(&mut into[at(target)].0);
        }
        for (target, shifts) in &self.shifts {
            let words = &mut into[at(*target)];
            (vector(simd, words) >> vector(simd, shifts)).store_array(&mut words.0);
        }
    }
}

fn steps_to(
    target: Place,
    bytes: &[Option<(Place, usize)>; CHUNK_BYTES],
    patterns: &mut IndexSet<[u8; CHUNK_BYTES]>,
) -> Vec<Step> {
    let mut sources = Vec::new();
    for &(source, _) in bytes.iter().flatten() {
        if !sources.contains(&source) {
            sources.push(source);
        }
    }
    let (first, rest) = (sources[0], &sources[usize::from(sources.len() > 1)..]);
    // Unwanted bytes repeat a wanted one, since the rest of a tile may be stale.
    let filler = bytes.iter().flatten().next().copied().unwrap_or_default();
    let step = |(number, &source): (usize, &Place)| {
        let pattern = std::array::from_fn(|at| match bytes[at].unwrap_or(filler) {
            (from, byte) if from == source => (CHUNK_BYTES + byte) as u8,
            (from, byte) if from == first && number == 0 => byte as u8,
            _ => at as u8,
        });
        Step { sources: [first, source], pattern: patterns.insert_full(pattern).0 as u16, target }
    };
    rest.iter().enumerate().map(step).collect()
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
