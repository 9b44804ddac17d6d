//! Strong accesses of one word for each lane, which have no message to pass. They are most of the
//! work of a hash table or a sort, so each operation has a loop of its own.

use warpsift_arith::{CHUNK_LANES, combine};
use warpsift_ir::{AtomicOp, Type};

use super::block::{BLOCK_BYTES, Block};
use super::global::Buffers;
use super::lanes::Lanes;
use super::places::Places;
use super::run::LINE_BYTES;
use super::strong::{Seen, Staged, Strong};
use crate::bits::ones;

/// Locks that one instruction may hold at once.
const HELD_BLOCKS: usize = 64;

/// Where the words lie.
pub trait Words {
    /// `None` leaves the lane for the general rule.
    fn word(&mut self, offset: usize) -> Option<&mut [u8; 4]>;
}

impl Words for &mut [u8] {
    #[inline(always)]
    fn word(&mut self, offset: usize) -> Option<&mut [u8; 4]> {
        self[offset..].first_chunk_mut()
    }
}

/// A tracked buffer. Only the cluster whose turn it is may hold several of its blocks.
pub struct InBlocks<'l, 'm, 's> {
    cursor: super::global::Cursor<'l, 'm, HELD_BLOCKS>,
    buffer: u32,
    op: &'s Strong<'s>,
    pub contends: bool,
}

impl<'l, 'm, 's> InBlocks<'l, 'm, 's> {
    pub fn new(memory: &'l Buffers<'m>, buffer: usize, op: &'s Strong) -> Self {
        InBlocks { cursor: memory.cursor_of(), buffer: buffer as u32, op, contends: false }
    }
}

impl Words for &mut InBlocks<'_, '_, '_> {
    #[inline(always)]
    fn word(&mut self, offset: usize) -> Option<&mut [u8; 4]> {
        let block: &mut Block = self.cursor.block(self.buffer, (offset / LINE_BYTES) as u32);
        let (word, contends) = block.strong_word(offset % BLOCK_BYTES, self.op.class)?;
        self.contends |= contends;
        Some(word)
    }
}

impl Strong<'_> {
    /// Returns the lanes that it has left.
    pub fn update_words(
        &self,
        memory: impl Words,
        places: &Places,
        staged: &mut Staged,
        (is_shared, is_reversed): (bool, bool),
        seen: &mut Seen,
    ) -> Lanes {
        let each = Each { memory, places, staged, is_reversed, seen };
        match self.atomic.map(|atomic| (atomic.op, atomic.ty)) {
            None if !self.writes() => each.run(|old, _, _| old),
            None | Some((AtomicOp::Exchange, _)) => each.run(|_, value, _| value),
            Some((AtomicOp::CompareExchange, _)) => each.run(|old, value, expected| {
                std::hint::select_unpredictable(old == expected, value, old)
            }),
            Some((AtomicOp::Add, Type::U32 | Type::I32)) => {
                each.run(|old, value, _| old.wrapping_add(value))
            }
            Some((op, ty)) => each
                .run(|old, value, _| combine(op, ty, old.into(), value.into(), is_shared) as u32),
        }
    }
}

struct Each<'a, W> {
    memory: W,
    places: &'a Places,
    staged: &'a mut Staged,
    is_reversed: bool,
    seen: &'a mut Seen,
}

impl<W: Words> Each<'_, W> {
    /// `new` takes the old word, the lane's value, and the one that it expects.
    #[inline(never)]
    fn run(mut self, new: impl Fn(u32, u32, u32) -> u32) -> Lanes {
        let (mut left, mut changed) = (Lanes::NONE, 0);
        let flip = if self.is_reversed { usize::MAX } else { 0 };
        let in_order = |bits: u64| if flip == 0 { bits } else { bits.reverse_bits() };
        let operands = |bytes: &[u8], chunk: usize| {
            bytes.as_chunks::<64>().0.get(chunk).map_or([0; CHUNK_LANES], |&it| bytemuck::cast(it))
        };
        for chunk in ones(in_order(self.places.shapes.all())).map(|chunk| (chunk ^ flip) % 64) {
            let (values, expected): ([u32; CHUNK_LANES], _) =
                (operands(&self.staged.values, chunk), operands(&self.staged.expected, chunk));
            let (offsets, olds) = (
                &self.places.offsets[chunk].0,
                &mut self.staged.old.as_chunks_mut::<4>().0[CHUNK_LANES * chunk..][..CHUNK_LANES],
            );
            for lane in ones(in_order(self.places.lanes.chunks()[chunk].into()))
                .map(|lane| (lane ^ flip) % CHUNK_LANES)
            {
                let Some(word) = self.memory.word(offsets[lane] as usize) else {
                    left.insert(CHUNK_LANES * chunk + lane);
                    continue;
                };
                let old = u32::from_le_bytes(*word);
                let new = new(old, values[lane], expected[lane]);
                (olds[lane], *word) = (*word, new.to_le_bytes());
                changed |= old ^ new;
            }
        }
        self.seen.has_changed |= changed != 0;
        left
    }
}
