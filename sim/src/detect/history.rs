//! The writes to one location that a load may still return, in coherence order (P21, P23).

use smallvec::SmallVec;
use warpsift_ir::{NoteClass, Scope};

use super::{Accessor, Detector, Mark};
use crate::code::Pc;
use crate::order::{Channel, Epoch, Message, Who};

#[derive(Clone, Default)]
pub struct Write {
    pub value: u128,
    pub marks: [Mark; 4],
    /// `None` for the value that the location held before its history began.
    pub by: Option<(Epoch, Pc)>,
    pub who: Who,
    /// `None` for a plain write.
    pub scope: Option<Scope>,
    /// It read an earlier write, and no morally strong one may come between them.
    pub is_atomic: bool,
    /// How many racing writes have come between them.
    pub intruders: usize,
    /// Its chain of morally strong atomics, and its place in that chain (P16).
    pub link: (u32, u32),
    pub message: Message,
    /// Morally strong readers: whoever follows one cannot go back to an older write.
    pub readers: SmallVec<[Epoch; 1]>,
}

impl Write {
    /// P13, for accesses of the same bytes.
    pub fn is_morally_strong(&self, who: Who, lane: u64, scope: Option<Scope>) -> bool {
        let is_own = self.who == who && self.by.is_some_and(|(epoch, _)| epoch.lanes == lane);
        is_own || self.scope.min(scope).is_some_and(|scope| self.who.distance(who) <= scope)
    }

    /// Whether a write placed this many writes before it falls between it and the one it read.
    fn spans(&self, distance: usize) -> bool {
        self.is_atomic && distance <= self.intruders
    }
}

#[derive(Default)]
pub struct History {
    pub writes: SmallVec<[Write; 1]>,
    chains: u32,
}

impl History {
    /// The atomics that a write just after the one at `after` would part from what they read.
    pub fn atomics_across(&self, after: usize) -> impl Iterator<Item = &Write> {
        let later = self.writes[after + 1..].iter().enumerate();
        later.filter(|(distance, write)| write.spans(*distance)).map(|(_, write)| write)
    }

    /// Puts a write just after the one at `after`, and keeps at most `depth` writes.
    pub fn insert(
        &mut self,
        after: usize,
        mut write: Write,
        continues_chain: bool,
        depth: usize,
    ) -> (u32, u32) {
        let (chain, place) = self.writes[after].link;
        self.chains += u32::from(!continues_chain);
        write.link = if continues_chain { (chain, place + 1) } else { (self.chains, 0) };
        let link = write.link;
        if depth == 1 {
            self.writes[0] = write;
            return link;
        }
        for (distance, later) in self.writes[after + 1..].iter_mut().enumerate() {
            later.intruders += usize::from(later.spans(distance));
        }
        self.writes.insert(after + 1, write);
        if self.writes.len() > depth {
            self.writes.remove(0);
        }
        link
    }

    /// Starts again from the bytes in memory.
    pub fn restart(&mut self, value: u128, marks: [Mark; 4]) {
        self.chains += 1;
        self.writes.clear();
        self.writes.push(Write { value, marks, link: (self.chains, 0), ..Write::default() });
    }
}

impl Detector<'_> {
    /// The index of the oldest write that this lane may read, or write just after.
    pub fn oldest_visible(
        &self,
        history: &History,
        now: &Accessor,
        lane: u64,
        is_volatile: bool,
    ) -> usize {
        let in_lockstep = is_volatile
            && self.topology.plan_of(now.who.cta).target.lockstep
            && self.accepts(NoteClass::Lockstep);
        let assumed = [
            (Channel::Coherent, true),
            (Channel::Unacquired, self.accepts(NoteClass::MissingAcquire)),
            (
                now.channel(Channel::AssumedShared, Channel::AssumedGlobal),
                self.accepts(NoteClass::PinnedWait),
            ),
        ];
        let is_known = |epoch: Epoch| {
            self.precedes(epoch, now, lane)
                || (in_lockstep && now.is_in_step_with(epoch, lane))
                || assumed
                    .iter()
                    .any(|&(channel, holds)| holds && self.unknown(now, channel, epoch) == 0)
        };
        let hides_older = |write: &Write| {
            write.by.is_none_or(|(epoch, _)| is_known(epoch))
                || write.readers.iter().any(|&reader| is_known(reader))
        };
        history.writes.iter().rposition(hides_older).unwrap_or(0)
    }
}
