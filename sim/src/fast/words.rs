//! Strong accesses of one word for each lane, which have no message to pass. They are most of the
//! work of a hash table or a sort, so each operation has a loop of its own.

use std::hint::select_unpredictable;

use bitvec::vec::BitVec;
use fearless_simd::{Level, dispatch};
use warpsift_arith::{CHUNK_LANES, add_singles, combine};
use warpsift_ir::{AtomicOp, Buffer, Type};

use super::places::Places;
use super::prefetch::prefetch;
use super::reductions::Class;
use super::strong_op::{Staged, Strong};
use crate::bits::ones;
use crate::memory::{PAGE_BYTES, SavedPage};

/// A buffer of this size no longer stays in the cache beside everything else.
const UNCACHED_BYTES: usize = 256 << 10;
const WORD_BITS: usize = usize::BITS as usize;

/// A buffer that has no other kind of access, and that is all initialised.
pub struct Words<'m> {
    index: usize,
    pub buffer: &'m mut Buffer,
    /// Of a word: four or eight.
    pub bytes: usize,
    /// By word, until two accesses have contended.
    touched: Option<BitVec>,
    /// What they all commute under, once there are any.
    class: Option<Option<Class>>,
    pub saved: Vec<SavedPage>,
    /// By page.
    is_saved: BitVec,
}

impl<'m> Words<'m> {
    pub fn new(index: usize, buffer: &'m mut Buffer, bytes: usize) -> Self {
        let bits = |size: usize| BitVec::repeat(false, buffer.bytes.len().div_ceil(size));
        Words {
            index,
            bytes,
            touched: Some(bits(bytes)),
            class: None,
            saved: Vec::new(),
            is_saved: bits(PAGE_BYTES),
            buffer,
        }
    }

    /// Must come before each access. Returns whether any two so far have contended.
    pub fn prepare(&mut self, places: &Places, class: Option<Class>) -> bool {
        if self.buffer.bytes.len() >= UNCACHED_BYTES && places.shapes.scattered != 0 {
            places.for_each(&places.lanes, |_, offset| {
                prefetch(self.buffer.bytes.as_ptr().addr() + offset)
            });
        }
        if self.saved.len() < self.is_saved.len() {
            places.for_each(&places.lanes, |_, offset| {
                let page = offset / PAGE_BYTES;
                if self.is_saved.as_raw_slice()[page / WORD_BITS] >> (page % WORD_BITS) & 1 == 0 {
                    self.is_saved.set(page, true);
                    let start = page * PAGE_BYTES;
                    self.saved.push(SavedPage::new(
                        self.index,
                        start,
                        &mut self.buffer.bytes[start..],
                        None,
                    ));
                }
            });
        }
        let class =
            *self.class.insert(class.filter(|_| self.class.is_none_or(|known| known == class)));
        let (mut again, shift) = (0, self.bytes.ilog2());
        if let Some(touched) = self.touched.as_mut().map(BitVec::as_raw_mut_slice) {
            places.for_each(&places.lanes, |_, offset| {
                let (word, bit) = (
                    &mut touched[(offset >> shift) / WORD_BITS],
                    1 << ((offset >> shift) % WORD_BITS),
                );
                (again, *word) = (again | *word & bit, *word | bit);
            });
        }
        self.touched.take_if(|_| again != 0 && class.is_none());
        self.touched.is_none()
    }
}

/// Where an instruction's words lie, and the order of its lanes.
pub struct Update<'a> {
    pub memory: &'a mut [u8],
    pub places: &'a Places,
    pub staged: &'a mut Staged,
    pub level: Level,
    pub is_shared: bool,
    pub is_reversed: bool,
}

impl Update<'_> {
    /// Returns whether memory has changed.
    pub fn run(self, op: &Strong) -> bool {
        match op.access.bytes() {
            4 => self.run_sized::<4>(op),
            _ => self.run_sized::<8>(op),
        }
    }

    fn run_sized<const N: usize>(self, op: &Strong) -> bool {
        let is_shared = self.is_shared;
        match op.atomic.map(|atomic| (atomic.op, atomic.ty)) {
            None if !op.writes() => self.each::<N>(|old, _, _| old),
            None | Some((AtomicOp::Exchange, _)) => self.each::<N>(|_, value, _| value),
            Some((AtomicOp::CompareExchange, _)) => self.each::<N>(|old, value, expected| {
                select_unpredictable(old == expected, value, old)
            }),
            Some((AtomicOp::Add, ty)) if !ty.is_float() => {
                self.each::<N>(|old, value, _| old.wrapping_add(value))
            }
            Some((op @ (AtomicOp::Add | AtomicOp::AddFlushing), Type::F32)) if N == 4 => {
                let flush = op == AtomicOp::AddFlushing && !is_shared;
                self.each::<N>(
                    #[inline(always)]
                    |old, value, _| add_singles(old as u32, value as u32, flush).into(),
                )
            }
            Some((op, ty)) => self.each::<N>(|old, value, _| {
                combine(op, ty, old.into(), value.into(), is_shared) as u64
            }),
        }
    }

    /// `new` takes the old word, the lane's value, and the one that it expects.
    #[inline(never)]
    fn each<const N: usize>(self, new: impl Fn(u64, u64, u64) -> u64) -> bool {
        let Update { memory, places, staged, level, is_reversed, .. } = self;
        let flip = if is_reversed { usize::MAX } else { 0 };
        let in_order = |bits: u64| {
            ones(if is_reversed { bits.reverse_bits() } else { bits }).map(move |it| it ^ flip)
        };
        let (runs, zeros) =
            (if N == 4 { places.shapes.runs & places.whole } else { 0 }, [[0; N]; CHUNK_LANES]);
        dispatch!(level, _ => {
            let mut changed = 0;
            for chunk in in_order(places.shapes.all()).map(|chunk| chunk % 64) {
                let [values, expected] = [&staged.values, &staged.expected].map(|bytes| {
                    *bytes.as_chunks::<N>().0.as_chunks::<CHUNK_LANES>().0.get(chunk).unwrap_or(&zeros)
                });
                let olds = &mut staged.old.as_chunks_mut::<N>().0.as_chunks_mut::<CHUNK_LANES>().0[chunk];
                if runs >> chunk & 1 != 0 {
                    let words = memory[places.starts[chunk] as usize..].as_chunks_mut::<N>().0;
                    let words: &mut [[u8; N]; CHUNK_LANES] = words.first_chunk_mut().expect("it is in bounds");
                    *olds = *words;
                    for lane in 0..CHUNK_LANES {
                        words[lane] = bytes_of(new(number(olds[lane]), number(values[lane]), number(expected[lane])));
                    }
                    changed |= u64::from(*olds != *words);
                    continue;
                }
                let offsets = &places.offsets[chunk].0;
                for lane in in_order(places.lanes.chunks()[chunk].into()).map(|lane| lane % CHUNK_LANES) {
                    let word: &mut [u8; N] = memory[offsets[lane] as usize..].first_chunk_mut().expect("it is in bounds");
                    olds[lane] = *word;
                    *word = bytes_of(new(number(*word), number(values[lane]), number(expected[lane])));
                    changed |= number(*word) ^ number(olds[lane]);
                }
            }
            changed != 0
        })
    }
}

#[inline(always)]
fn number<const N: usize>(bytes: [u8; N]) -> u64 {
    let mut padded = [0; 8];
    padded[..N].copy_from_slice(&bytes);
    u64::from_le_bytes(padded)
}

#[inline(always)]
fn bytes_of<const N: usize>(number: u64) -> [u8; N] {
    *number.to_le_bytes().first_chunk().expect("a word has at most eight bytes")
}
