//! Strong writes that do not race, but whose order decides what a place is left with (P32). Both
//! passes keep them this way.

use warpsift_ir::NoteClass;

use super::drop_repeats;
use crate::code::{BlindWrite, Pc};
use crate::plan::Plan;

/// A reduction is held to this many of the equal stores before it.
const STORES_LOOKED_AT: usize = 32;
/// A list that has grown to a power of two this long is searched for repeats.
const LONG_LIST: usize = 64;

/// How a pass records a write.
pub trait Recorded: Copy {
    /// Writes with equal keys differ only in time, and the later stands for both.
    fn key(&self) -> impl Ord + use<Self>;
    /// Takes in more lanes of the same instruction, if it can.
    fn absorb(&mut self, new: &Self) -> bool;
}

#[derive(Clone, Copy)]
struct Entry<W> {
    write: W,
    bytes: u64,
    /// What a store left, or a hash of that.
    value: u128,
}

/// For each byte of a line, the blind writes since the last store that changed it.
pub struct Overwrites<W> {
    stores: Vec<Entry<W>>,
    reductions: Vec<Entry<W>>,
}

impl<W> Default for Overwrites<W> {
    fn default() -> Self {
        Overwrites { stores: Vec::new(), reductions: Vec::new() }
    }
}

impl<W: Recorded> Overwrites<W> {
    /// Adds a store of a value, or a reduction. `judge` is shown each earlier write that must
    /// precede it, and whether a read could since have returned that write.
    pub fn add(
        &mut self,
        write: W,
        (bytes, stored): (u64, Option<u128>),
        mut judge: impl FnMut(&W, bool),
    ) {
        let overlaps = |old: &&Entry<W>| old.bytes & bytes != 0;
        let (mut hidden, mut stores) = (0, self.stores.iter().rev().filter(overlaps));
        let mut judge_store = |old: &Entry<W>| {
            judge(&old.write, old.bytes & bytes & hidden == 0);
            hidden |= old.bytes;
        };
        let Some(value) = stored else {
            stores.take(STORES_LOOKED_AT).for_each(judge_store);
            return push(&mut self.reductions, Entry { write, bytes, value: 0 });
        };
        let repeats = |last: &Entry<W>| last.value == value && bytes & !last.bytes == 0;
        if !stores.clone().next().is_some_and(repeats) {
            stores.by_ref().filter(|old| old.value != value).for_each(&mut judge_store);
            forget(&mut self.stores, |old| if old.value == value { 0 } else { bytes });
        }
        self.reductions.iter().filter(overlaps).for_each(|old| judge(&old.write, true));
        forget(&mut self.reductions, |_| bytes);
        push(&mut self.stores, Entry { write, bytes, value });
    }

    /// A plain write has been judged against all of these.
    pub fn forget(&mut self, bytes: u64) {
        forget(&mut self.stores, |_| bytes);
        forget(&mut self.reductions, |_| bytes);
    }
}

fn forget<W>(list: &mut Vec<Entry<W>>, bytes: impl Fn(&Entry<W>) -> u64) {
    list.retain_mut(|old| {
        old.bytes &= !bytes(old);
        old.bytes != 0
    });
}

fn push<W: Recorded>(list: &mut Vec<Entry<W>>, new: Entry<W>) {
    if let Some(last) = list.last_mut().filter(|last| last.value == new.value)
        && last.write.absorb(&new.write)
    {
        last.bytes |= new.bytes;
        return;
    }
    drop_repeats(list, LONG_LIST, |old| (old.write.key(), old.bytes));
    list.push(new);
}

/// The class of note for two such writes that are unordered; `None` for a finding.
pub fn class_of_overwrite(writes: [(&Plan, Pc); 2], lacks_only_acquire: bool) -> Option<NoteClass> {
    let lines = |(plan, pc): (&Plan, Pc)| {
        let sources = &plan.launch.module.program.sources;
        let origins = plan.code.sites[pc as usize].origins.iter();
        let frames = origins.clone().flat_map(|&origin| sources.frames_of(origin));
        let lines = Vec::from_iter(frames.map(|frame| (frame.file, frame.line)));
        let in_input = origins.filter(|_| lines.is_empty()).map(|origin| origin.start);
        (Vec::from_iter(in_input), lines)
    };
    let kinds = writes.map(|(plan, pc)| plan.code.sites[pc as usize].blind_write);
    let is_volatile = |kind| matches!(kind, Some(BlindWrite::Store { is_volatile: true, .. }));
    if lacks_only_acquire {
        Some(NoteClass::MissingAcquire)
    } else if kinds.contains(&Some(BlindWrite::Sum))
        || (kinds.into_iter().all(is_volatile) && lines(writes[0]) != lines(writes[1]))
    {
        None
    } else {
        Some(NoteClass::UnorderedStores)
    }
}
