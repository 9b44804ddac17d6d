//! The blind strong writes to one line, and the reads that have seen them (P32).

use super::records::Record;
use crate::detect::{self, Recorded};

/// Older reads are dropped, which only loses order.
const MOST_READS: usize = 1 << 12;

/// An access, and how many of its line came before it.
#[derive(Clone, Copy)]
pub struct Numbered(pub Record, pub u32);

#[derive(Default)]
pub struct Overwrites {
    pub writes: detect::Overwrites<Numbered>,
    /// Strong reads since the first of those writes. Whoever follows one follows what it saw (P20).
    pub reads: Vec<Numbered>,
    pub count: u32,
}

impl Recorded for Numbered {
    fn key(&self) -> impl Ord + use<> {
        self.0.key()
    }

    fn absorb(&mut self, new: &Self) -> bool {
        self.0.extend(&new.0)
    }
}

impl Overwrites {
    pub fn forget(&mut self, bytes: u64) {
        self.writes.forget(bytes);
    }

    pub fn add_read(&mut self, read: Record) {
        self.count += 1;
        if let Some(last) = self.reads.last_mut().filter(|last| last.0.key() == read.key()) {
            *last = Numbered(read, self.count);
            return;
        }
        if self.reads.len() == MOST_READS {
            self.reads.drain(..MOST_READS / 2);
        }
        self.reads.push(Numbered(read, self.count));
    }
}
