//! Holds a blind strong write to the earlier ones of its line (P32).

use std::hash::BuildHasher;

use super::Doubt;
use super::cluster::Cluster;
use super::records::Record;
use crate::code::BlindWrite;
use crate::detect::{self, Recorded, class_of_overwrite};
use crate::incident::Traits;
use crate::order::Channel;

/// Older reads are dropped, which only loses order.
const MOST_READS: usize = 1 << 12;

/// An access, and how many of its line came before it.
#[derive(Clone, Copy)]
struct Numbered(Record, u32);

#[derive(Default)]
pub struct Overwrites {
    writes: detect::Overwrites<Numbered>,
    /// Strong reads since the first of those writes. Whoever follows one follows what it saw (P20).
    reads: Vec<Numbered>,
    count: u32,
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

/// Equal for stores that leave the same value in each element that both have.
fn value_of(data: &[u8], element: usize, bytes: u64) -> u128 {
    let first = &data[..element.min(data.len())];
    match data.chunks(element).all(|other| other == first) {
        true => crate::bits::little_endian(first),
        false => {
            let hasher = std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default();
            u128::from(hasher.hash_one(data)) << 64 | u128::from(bytes)
        }
    }
}

impl Cluster<'_> {
    /// The running step writes blindly. Its operands are elements of this size.
    pub fn judge_overwrite(
        &mut self,
        line: &mut Overwrites,
        new: Record,
        (operands, element): (&[u8], usize),
        space: Channel,
    ) {
        let kind = self.plan.code.sites[self.pc as usize].blind_write;
        let stored = matches!(kind, Some(BlindWrite::Store { .. }))
            .then(|| value_of(operands, element, new.bytes));
        line.count += 1;
        let Overwrites { writes, reads, count } = line;
        writes.add(
            Numbered(new, *count),
            (new.bytes, stored),
            |&Numbered(old, number), is_seen| {
                self.clocks.settle();
                let mut later = reads.iter().rev().take_while(|read| is_seen && read.1 > number);
                let observes = |Numbered(read, _): &Numbered| {
                    old.bytes & new.bytes & !read.bytes == 0 && self.follows_any(read, &new, space)
                };
                if !self.follows(&old, &new, space) && !later.any(observes) {
                    self.meet_out_of_order(&old, &new);
                }
            },
        );
    }

    #[cold]
    fn meet_out_of_order(&mut self, old: &Record, new: &Record) {
        self.clocks.read_all();
        let writes = [old, new].map(|it| (self.setup.topology.plan_of(it.cta), it.pc));
        match class_of_overwrite(writes, self.follows(old, new, Channel::Unacquired)) {
            Some(idiom) => self.note_pair(idiom, [(old, Traits::WRITE), (new, Traits::WRITE)]),
            None => _ = self.doubt_with(Doubt::Race, Some(old.cta)),
        }
    }
}
