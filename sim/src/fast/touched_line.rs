//! A line of a buffer as one CTA has left it, until it is committed.

use super::run::{LINE_BYTES, Owners, Run};
use crate::code::Pc;

/// Stands for a store's `Pc` when bytes are not simply the value of one step.
pub const SEVERAL_STORES: Pc = Pc::MAX;

/// What one CTA did to 64 bytes of a buffer. The masks have a bit for each byte.
#[derive(Clone, Copy)]
pub struct Line {
    /// Only the written bytes count, until the others have been fetched.
    pub data: [u8; LINE_BYTES],
    pub is_fetched: bool,
    /// The bytes that nothing had written when they were fetched.
    pub unwritten: u64,
    pub buffer: u32,
    pub index: u32,
    pub written: u64,
    pub read: u64,
    /// No write may touch these, and no access at all may touch the sealed ones.
    pub frozen: u64,
    pub sealed: u64,
    /// The step that wrote all of `written`, and never changed a byte of it.
    pub store: Pc,
    pub history: History,
}

#[derive(Clone, Copy)]
pub enum History {
    /// Every access so far gave each byte to the same lane, so none raced.
    Owned { owners: Owners, read_at: u32, written_at: u32 },
    /// The first of its cells, each for `1 << shift` bytes.
    Cells { first: u32, shift: u8 },
}

impl Line {
    #[inline(always)]
    pub fn new(run: &Run, index: usize) -> Self {
        Line {
            data: [0; LINE_BYTES],
            is_fetched: false,
            unwritten: 0,
            buffer: run.buffer as u32,
            index: index as u32,
            written: 0,
            read: 0,
            frozen: 0,
            sealed: 0,
            store: SEVERAL_STORES,
            history: History::Owned { owners: run.owners(index), read_at: 0, written_at: 0 },
        }
    }
}
