//! Moves words between planes and memory, a chunk of lanes at a time where their places allow.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, mask32x16, u8x16, u8x64, u32x16};
use warpsift_arith::{CHUNK_LANES, Chunk};
use warpsift_ir::{Operand, Reg};

use super::epochs::bits_of;
use super::lanes::Lanes;
use super::pattern::Pattern;
use super::places::{CHUNK_BYTES, Places, WINDOW_BYTES, permutes_windows};
use crate::bits::{low_bits, ones};
use crate::code::plane;
use crate::exec::Registers;
use crate::exec::chunk::{ChunkMask, blend, vector};

/// Accesses of four words are common enough to move as rows, and transpose.
const QUAD_BYTES: usize = 16;

/// One word of an access: bytes `at..at + width` of each lane's.
#[derive(Clone, Copy)]
pub struct Word {
    pub at: usize,
    pub width: usize,
}

impl Word {
    #[inline(always)]
    pub fn of(index: usize, bytes: usize) -> Word {
        Word { at: 4 * index, width: 4.min(bytes - 4 * index) }
    }

    /// The bits of a register that it fills.
    #[inline(always)]
    pub fn mask(self) -> u32 {
        low_bits(8 * self.width) as u32
    }

    pub fn bytes_from(self, offset: usize) -> Range<usize> {
        offset + self.at..offset + self.at + self.width
    }
}

/// An access of `bytes` bytes by some of the lanes of `places`.
#[derive(Clone, Copy)]
pub struct Transfer<'a> {
    pub places: &'a Places,
    pub lanes: &'a Lanes,
    pub bytes: usize,
    pub level: Level,
}

impl<'p> Transfer<'p> {
    #[inline(always)]
    pub fn of(pattern: &'p Pattern, lanes: &'p Lanes, level: Level) -> Self {
        Transfer { places: &pattern.places, lanes, bytes: pattern.bytes, level }
    }

    /// As [`Self::load`], with no call for an access of one word.
    #[inline(always)]
    pub fn load_inline<S: Simd>(
        self,
        simd: S,
        memory: &[u8],
        outputs: &[Reg],
        registers: &mut Registers,
    ) {
        match self.bytes {
            4 => load_word(simd, self.places, memory, u32::MAX, registers.chunks_mut(outputs[0])),
            _ => self.load(memory, outputs, registers),
        }
    }

    /// As [`Self::store`], likewise.
    #[inline(always)]
    pub fn store_inline<S: Simd>(
        self,
        simd: S,
        memory: &mut [u8],
        inputs: &[Operand],
        registers: &Registers,
    ) {
        match self.bytes {
            4 => store_word(
                simd,
                self.places,
                self.lanes,
                memory,
                4,
                registers.chunks(plane(inputs[0])),
            ),
            _ => self.store(memory, inputs, registers),
        }
    }

    /// All the lanes of `places` load.
    #[inline(always)]
    pub fn load(self, memory: &[u8], outputs: &[Reg], registers: &mut Registers) {
        let Transfer { places, bytes, level, .. } = self;
        if bytes == QUAD_BYTES {
            return dispatch!(level, simd => load_quads(simd, places, memory, outputs, registers));
        }
        for (index, &output) in outputs.iter().enumerate() {
            let (word, into) = (Word::of(index, bytes), registers.chunks_mut(output));
            let (memory, kept) = (&memory[word.at..], word.mask());
            dispatch!(level, simd => load_word(simd, places, memory, kept, into));
        }
    }

    #[inline(always)]
    pub fn store(self, memory: &mut [u8], inputs: &[Operand], registers: &Registers) {
        let Transfer { places, lanes, bytes, level } = self;
        if bytes == QUAD_BYTES {
            let planes = four_planes(inputs, registers);
            return dispatch!(level, simd => store_quads(simd, places, lanes, memory, planes));
        }
        for (index, &input) in inputs.iter().enumerate() {
            let (word, from) = (Word::of(index, bytes), registers.chunks(plane(input)));
            let memory = &mut memory[word.at..];
            dispatch!(level, simd => store_word(simd, places, lanes, memory, word.width, from));
        }
    }

    /// Each lane's bytes in turn, from lane 0, as they would lie in memory.
    #[inline(always)]
    pub fn pack<'a>(
        level: Level,
        access: (&Lanes, usize),
        inputs: &[Operand],
        registers: &'a Registers,
        staged: &'a mut Vec<u8>,
    ) -> &'a [u8] {
        if access.1 == 4 {
            return bytemuck::cast_slice(registers.plane(plane(inputs[0])));
        }
        Transfer::pack_into(level, access, inputs, registers, staged);
        staged
    }

    pub fn pack_into(
        level: Level,
        (lanes, bytes): (&Lanes, usize),
        inputs: &[Operand],
        registers: &Registers,
        staged: &mut Vec<u8>,
    ) {
        let words = |index: usize| registers.plane(plane(inputs[index]));
        staged.resize(staged.len().max(words(0).len() * bytes), 0);
        dispatch!(level, simd => match bytes {
            4 => staged[..4 * words(0).len()].copy_from_slice(bytemuck::cast_slice(words(0))),
            2 => {
                let pairs = staged.as_chunks_mut().0.iter_mut().zip(words(0));
                pairs.for_each(|(into, &word)| *into = (word as u16).to_le_bytes());
            }
            QUAD_BYTES => {
                let planes = four_planes(inputs, registers);
                for chunk in lanes.chunk_span(simd) {
                    let rows = rows_of(simd, planes, chunk);
                    staged[size_of_val(&rows) * chunk..][..size_of_val(&rows)]
                        .copy_from_slice(rows.as_flattened());
                }
            }
            _ => {
                for index in 0..inputs.len() {
                    let word = Word::of(index, bytes);
                    for (into, &value) in staged.chunks_exact_mut(bytes).zip(words(index)) {
                        put_word(&mut into[word.at..], word.width, value);
                    }
                }
            }
        });
    }
}

#[inline(always)]
fn four_planes<'a>(words: &[Operand], registers: &'a Registers) -> [&'a [Chunk]; 4] {
    let of = |word: usize| registers.chunks(plane(words[word]));
    [of(0), of(1), of(2), of(3)]
}

#[inline(always)]
fn put_chunk<S: Simd>(simd: S, into: &mut Chunk, lanes: ChunkMask, values: u32x16<S>) {
    match lanes {
        ChunkMask::MAX => values.store_array(&mut into.0),
        _ => blend(simd, into, lanes, values),
    }
}

/// Loads chunks of one shape, each from the `N` bytes at its start. Returns those that must go lane
/// by lane instead, as they would reach past the end of memory.
#[inline(always)]
fn load_shape<S: Simd, const N: usize>(
    simd: S,
    places: &Places,
    chunks: u64,
    (memory, into): (&[u8], &mut [Chunk]),
    words: impl Fn(usize, &[u8; N]) -> u32x16<S>,
) -> u64 {
    let from =
        |start: u32| memory.get(start as usize..(start as usize).wrapping_add(N))?.first_chunk();
    let (whole, mut rest, mut left) = (chunks & places.whole, chunks, 0);
    // The first stretch of whole chunks goes four at a time.
    if whole != 0 {
        let first = whole.trailing_zeros() as usize;
        let span = first..first + (whole >> first).trailing_ones() as usize / 4 * 4;
        let starts = places.starts[span.clone()].as_chunks::<4>().0;
        let fours = into[span.clone()].as_chunks_mut::<4>().0.iter_mut().zip(starts);
        for (four, (into, starts)) in fours.enumerate() {
            for index in 0..4 {
                let Some(bytes) = from(starts[index]) else { return chunks };
                words(first + 4 * four + index, bytes).store_array(&mut into[index].0);
            }
        }
        rest &= !bits_of(span);
    }
    for chunk in ones(rest) {
        match from(places.starts[chunk]) {
            Some(bytes) => {
                put_chunk(
                    simd,
                    &mut into[chunk],
                    places.lanes.chunks()[chunk],
                    words(chunk, bytes),
                );
            }
            None => left |= 1 << chunk,
        }
    }
    left
}

#[inline(always)]
fn load_word<S: Simd>(simd: S, places: &Places, memory: &[u8], kept: u32, into: &mut [Chunk]) {
    let (masks, shapes) = (places.lanes.chunks(), places.shapes);
    let mut scattered = shapes.scattered;
    if shapes.runs != 0 {
        scattered |= load_shape(
            simd,
            places,
            shapes.runs,
            (memory, into),
            #[inline(always)]
            |_, run: &[u8; CHUNK_BYTES]| u8x64::from_slice(simd, run).bitcast::<u32x16<S>>() & kept,
        );
    }
    if shapes.broadcasts != 0 {
        scattered |= load_shape(
            simd,
            places,
            shapes.broadcasts,
            (memory, into),
            #[inline(always)]
            |_, &word| u32x16::splat(simd, u32::from_le_bytes(word)) & kept,
        );
    }
    if shapes.windows != 0 && permutes_windows(simd) {
        scattered |= load_shape(
            simd,
            places,
            shapes.windows,
            (memory, into),
            #[inline(always)]
            |chunk, window: &[u8; WINDOW_BYTES]| {
                let offsets = vector(simd, &places.offsets[chunk]) - places.starts[chunk];
                permute(simd, window, offsets) & kept
            },
        );
    }
    for chunk in ones(scattered) {
        let (into, offsets) = (&mut into[chunk].0, &places.offsets[chunk].0);
        if masks[chunk] == ChunkMask::MAX {
            for (into, &offset) in into.iter_mut().zip(offsets) {
                *into = word_at(memory, offset as usize) & kept;
            }
        } else {
            for lane in ones(masks[chunk]) {
                into[lane] = word_at(memory, offsets[lane] as usize) & kept;
            }
        }
    }
}

#[inline(always)]
fn store_word<S: Simd>(
    simd: S,
    places: &Places,
    lanes: &Lanes,
    memory: &mut [u8],
    width: usize,
    from: &[Chunk],
) {
    let (masks, runs) = (lanes.chunks(), if width == 4 { places.shapes.runs } else { 0 });
    let mut scattered = places.shapes.all() & !runs;
    for chunk in ones(runs) {
        let start = places.starts[chunk] as usize;
        let Some(run) = memory.get_mut(start..start.wrapping_add(CHUNK_BYTES)) else {
            scattered |= 1 << chunk;
            continue;
        };
        let present = mask32x16::from_bitmask(simd, masks[chunk].into());
        let old = u8x64::from_slice(simd, run).bitcast();
        present.select(vector(simd, &from[chunk]), old).to_bytes().store_slice(run);
    }
    for chunk in ones(scattered) {
        let (offsets, values) = (&places.offsets[chunk].0, &from[chunk].0);
        for lane in ones(masks[chunk]) {
            put_word(&mut memory[offsets[lane] as usize..], width, values[lane]);
        }
    }
}

#[inline(always)]
fn load_quads<S: Simd>(
    simd: S,
    places: &Places,
    memory: &[u8],
    outputs: &[Reg],
    registers: &mut Registers,
) {
    for chunk in ones(places.shapes.all()) {
        let offsets = &places.offsets[chunk].0;
        let (a, b) =
            four_rows(simd, memory, offsets, 0).deinterleave(four_rows(simd, memory, offsets, 4));
        let (c, d) =
            four_rows(simd, memory, offsets, 8).deinterleave(four_rows(simd, memory, offsets, 12));
        let ((first, third), (second, fourth)) = (a.deinterleave(c), b.deinterleave(d));
        for (&output, words) in outputs.iter().zip([first, second, third, fourth]) {
            put_chunk(
                simd,
                &mut registers.chunks_mut(output)[chunk],
                places.lanes.chunks()[chunk],
                words,
            );
        }
    }
}

/// Sixteen bytes from each of four offsets, side by side.
#[inline(always)]
pub fn four_rows<S: Simd>(simd: S, memory: &[u8], offsets: &[u32], first: usize) -> u32x16<S> {
    let row = |index: usize| &memory[offsets[first + index] as usize..][..QUAD_BYTES];
    let low = u8x16::from_slice(simd, row(0)).combine(u8x16::from_slice(simd, row(1)));
    low.combine(u8x16::from_slice(simd, row(2)).combine(u8x16::from_slice(simd, row(3)))).bitcast()
}

/// The four words of each lane of a chunk.
#[inline(always)]
fn rows_of<S: Simd>(
    simd: S,
    planes: [&[Chunk]; 4],
    chunk: usize,
) -> [[u8; QUAD_BYTES]; CHUNK_LANES] {
    let (a, b) = vector(simd, &planes[0][chunk]).interleave(vector(simd, &planes[2][chunk]));
    let (c, d) = vector(simd, &planes[1][chunk]).interleave(vector(simd, &planes[3][chunk]));
    let ((first, second), (third, fourth)) = (a.interleave(c), b.interleave(d));
    bytemuck::cast([first.to_array(), second.to_array(), third.to_array(), fourth.to_array()])
}

#[inline(always)]
fn store_quads<S: Simd>(
    simd: S,
    places: &Places,
    lanes: &Lanes,
    memory: &mut [u8],
    planes: [&[Chunk]; 4],
) {
    for chunk in ones(places.shapes.all()) {
        let (rows, offsets) = (rows_of(simd, planes, chunk), &places.offsets[chunk].0);
        for lane in ones(lanes.chunks()[chunk]) {
            memory[offsets[lane] as usize..][..QUAD_BYTES].copy_from_slice(&rows[lane]);
        }
    }
}

/// The words at these byte offsets in a window.
#[inline(always)]
pub fn permute<S: Simd>(simd: S, window: &[u8], offsets: u32x16<S>) -> u32x16<S> {
    let (low, high) = window[..WINDOW_BYTES].split_at(CHUNK_BYTES);
    let indices = (offsets * 0x0101_0101 + 0x0302_0100).to_bytes();
    u8x64::from_slice(simd, low)
        .concat_swizzle_dyn(u8x64::from_slice(simd, high), indices)
        .bitcast()
}

/// Zeros stand for bytes past the end, which a narrow access masks off.
#[inline(always)]
pub fn word_at(memory: &[u8], offset: usize) -> u32 {
    #[cold]
    #[inline(never)]
    fn tail(memory: &[u8], offset: usize) -> u32 {
        memory[offset..].iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte))
    }
    match memory.get(offset..offset + 4) {
        Some(bytes) => bytemuck::pod_read_unaligned(bytes),
        None => tail(memory, offset),
    }
}

#[inline(always)]
pub fn put_word(memory: &mut [u8], width: usize, word: u32) {
    let bytes = word.to_le_bytes();
    if width == 4 {
        memory[..4].copy_from_slice(&bytes);
    } else if width == 2 {
        memory[..2].copy_from_slice(&bytes[..2]);
    } else {
        (0..width).for_each(|byte| memory[byte] = (word >> (8 * byte)) as u8);
    }
}
