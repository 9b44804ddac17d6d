//! The writes to one location that a load may still return, in coherence order (P21, P23).

use smallvec::SmallVec;
use warpsift_ir::Scope;

use super::{Accessor, Detector, Mark};
use crate::code::Pc;
use crate::order::{Channel, Message, Stamp, Who};
use warpsift_ir::Idiom;

#[derive(Clone, Default)]
pub struct Write {
    pub value: u128,
    pub marks: [Mark; 4],
    /// `None` for the value that the location held before its history began.
    pub by: Option<(Stamp, Pc)>,
    pub who: Who,
    /// `None` for a plain write.
    pub scope: Option<Scope>,
    /// It read the write just before it, so nothing can come between them.
    pub is_atomic: bool,
    /// Its chain of morally strong atomics, and its place in that chain (P16).
    pub link: (u32, u32),
    pub message: Message,
    /// Morally strong readers: whoever follows one cannot go back to an older write.
    pub readers: SmallVec<[Stamp; 1]>,
}

impl Write {
    /// P13, for accesses of the same bytes.
    pub fn is_morally_strong(&self, who: Who, lane: u64, scope: Option<Scope>) -> bool {
        let is_own = self.who == who && self.by.is_some_and(|(stamp, _)| stamp.lanes == lane);
        is_own || self.scope.min(scope).is_some_and(|scope| self.who.distance(who) <= scope)
    }
}

#[derive(Default)]
pub struct History {
    pub writes: SmallVec<[Write; 1]>,
    chains: u32,
}

impl History {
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
            && self.accepts(Idiom::Lockstep);
        let assumed = [
            (Channel::Coherent, true),
            (Channel::Unacquired, self.accepts(Idiom::MissingAcquire)),
            (
                now.channel(Channel::AssumedShared, Channel::AssumedGlobal),
                self.accepts(Idiom::PinnedWait),
            ),
        ];
        let is_known = |stamp: Stamp| {
            self.precedes(stamp, now, lane)
                || (in_lockstep && now.is_own_warp(stamp))
                || assumed
                    .iter()
                    .any(|&(channel, holds)| holds && self.unknown(now, channel, stamp) == 0)
        };
        let hides_older = |write: &Write| {
            write.by.is_none_or(|(stamp, _)| is_known(stamp))
                || write.readers.iter().any(|&reader| is_known(reader))
        };
        history.writes.iter().rposition(hides_older).unwrap_or(0)
    }
}
