//! Who holds which columns (T2 to T4, T8).
//!
//! A warp that must wait simply asks again. Waiting for its peer gives it no order.

use std::ops::Range;

use warpsift_ir::NoteClass;

use super::{
    Access, Area, COLUMNS, Clash, Flaw, Issuer, Role, TensorMemory, Verdicts, misuse_unless,
};
use crate::code::Pc;
use crate::order::{Agent, Channel, Epoch};

const LEAST_COLUMNS: u32 = 32;

struct Allocation {
    columns: Range<u32>,
    made: (Epoch, Pc),
    by_peer: Option<Epoch>,
}

#[derive(Default)]
pub struct Columns {
    live: Vec<Allocation>,
    /// One past the last column that was ever allocated.
    reach: u32,
    last_count: Option<u32>,
    has_relinquished: bool,
    /// The latest steps of each warp that took columns, and that did anything here.
    takers: Vec<Epoch>,
    users: Vec<Epoch>,
    /// A warp that waits for its peer's, with how many it wants, and one that has been given them.
    request: Option<(Epoch, Pc, u32)>,
    granted: Vec<(Agent, u32)>,
    /// How often it has freed columns, and the warps that wait for the peer to have done so too.
    frees: u32,
    freeing: Vec<(Agent, u32)>,
}

fn take<T>(waiting: &mut Vec<(Agent, T)>, warp: Agent) -> Option<T> {
    waiting.iter().position(|it| it.0 == warp).map(|index| waiting.remove(index).1)
}

fn note_latest(epochs: &mut Vec<Epoch>, new: Epoch) {
    epochs.retain(|old| old.agent != new.agent);
    epochs.push(new);
}

impl Columns {
    fn is_free(&self, columns: &Range<u32>) -> bool {
        self.live
            .iter()
            .all(|it| it.columns.end <= columns.start || columns.end <= it.columns.start)
    }

    /// Taking columns commutes with nothing else that is done here.
    fn note_step(&mut self, issuer: &Issuer, takes: bool, verdicts: &mut Verdicts) {
        let earlier = if takes { &self.users } else { &self.takers };
        verdicts.depends_on_order |=
            earlier.iter().any(|&it| !issuer.knows(Channel::Execution, it));
        note_latest(&mut self.users, issuer.epoch());
        if takes {
            note_latest(&mut self.takers, issuer.epoch());
        }
    }

    /// Whether all of an access's columns are allocated. It must follow their allocation.
    pub(super) fn admit(&self, new: &Access, issuer: &Issuer, verdicts: &mut Verdicts) -> bool {
        let mut column = new.area.columns.start;
        while column < new.area.columns.end {
            let Some(held) = self.live.iter().find(|it| it.columns.contains(&column)) else {
                // In another order it may meet the columns, and race there.
                verdicts.depends_on_order = true;
                let lies = format!("column {column} of tensor memory is accessed");
                verdicts.flaws.push(match column < self.reach {
                    true => Flaw::Misuse(format!("{lies} while it is free")),
                    false => Flaw::OutOfBounds(format!("{lies}, and has not been allocated")),
                });
                return false;
            };
            let (epoch, pc) = held.made;
            if ![epoch]
                .into_iter()
                .chain(held.by_peer)
                .any(|it| issuer.knows(Channel::Execution, it))
            {
                let cell = (new.area.lanes.trailing_zeros(), column);
                verdicts.clashes.push(Clash {
                    steps: [(epoch, pc, true), new.step()],
                    cell,
                    class: None,
                });
            }
            column = held.columns.end;
        }
        true
    }
}

impl TensorMemory {
    fn grant(&mut self, columns: Range<u32>, made: (Epoch, Pc), by_peer: Option<Epoch>) {
        self.cells.clear(&columns);
        let own = &mut self.columns;
        (own.reach, own.last_count) = (own.reach.max(columns.end), Some(columns.len() as u32));
        own.request = own.request.filter(|request| request.0.agent != made.0.agent);
        own.live.push(Allocation { columns, made, by_peer });
    }

    /// The address of the columns, or `None` if the warp must wait.
    pub fn allocate(
        &mut self,
        peer: Option<(&mut TensorMemory, u32)>,
        count: u32,
        issuer: &Issuer,
        verdicts: &mut Verdicts,
    ) -> Option<u32> {
        let (own, epoch) = (&mut self.columns, issuer.epoch());
        if let Some(address) = take(&mut own.granted, epoch.agent) {
            return Some(address);
        }
        let rules = [
            (
                count.is_power_of_two() && (LEAST_COLUMNS..=COLUMNS).contains(&count),
                "the columns that are allocated must be a power of two from 32 to 512",
            ),
            (
                own.last_count.is_none_or(|last| count <= last),
                "a CTA allocates more columns than it did the time before",
            ),
            (!own.has_relinquished, "a CTA allocates columns after it has given up its permit"),
        ];
        verdicts.flaws.extend(
            rules.map(|(holds, rule)| misuse_unless(holds, rule).err()).into_iter().flatten(),
        );
        own.note_step(issuer, true, verdicts);
        let count = count.clamp(LEAST_COLUMNS, COLUMNS).next_power_of_two();
        let mut places = (0..COLUMNS).step_by(count as usize).map(|first| first..first + count);
        let Some((peer, peer_cta)) = peer else {
            let columns = places.find(|it| own.is_free(it))?;
            self.grant(columns.clone(), (epoch, issuer.pc), None);
            return Some(columns.start);
        };

        if !issuer.knows_started(peer_cta) {
            verdicts.notes.push(NoteClass::PairAllocation);
        }
        let columns = places.find(|it| own.is_free(it) && peer.columns.is_free(it));
        let Some(((theirs, pc, wanted), columns)) = peer.columns.request.zip(columns) else {
            own.request.get_or_insert((epoch, issuer.pc, count));
            return None;
        };
        let rule = "the two CTAs of a pair allocate different numbers of columns";
        verdicts.flaws.extend(misuse_unless(wanted == count, rule).err());
        peer.grant(columns.clone(), (theirs, pc), Some(epoch));
        peer.columns.granted.push((theirs.agent, columns.start));
        self.grant(columns.clone(), (epoch, issuer.pc), Some(theirs));
        Some(columns.start)
    }

    /// Returns whether the warp goes on. In a pair it may wait for its peer, so here it always does.
    pub fn free(
        &mut self,
        mut peer: Option<&mut TensorMemory>,
        (address, count): (u32, u32),
        issuer: &Issuer,
        verdicts: &mut Verdicts,
    ) -> bool {
        let warp = issuer.epoch().agent;
        let number = take(&mut self.columns.freeing, warp).unwrap_or_else(|| {
            self.give_back(peer.as_deref_mut(), Area::whole(address, count), issuer, verdicts);
            self.columns.frees += 1;
            self.columns.frees
        });
        let waits = peer.is_some_and(|peer| peer.columns.frees < number);
        self.columns.freeing.extend(waits.then_some((warp, number)));
        !waits
    }

    fn give_back(
        &mut self,
        peer: Option<&mut TensorMemory>,
        area: Area,
        issuer: &Issuer,
        verdicts: &mut Verdicts,
    ) {
        self.columns.note_step(issuer, false, verdicts);
        let Some(index) = self.columns.live.iter().position(|it| it.columns == area.columns) else {
            let (count, address) = (area.columns.len(), area.columns.start);
            let text =
                format!("{count} columns are freed at {address:#x}, where no such allocation lies");
            return verdicts.flaws.push(Flaw::Misuse(text));
        };
        let follows_peer =
            self.columns.live[index].by_peer.is_none_or(|it| issuer.knows(Channel::Execution, it));
        let rule = "a CTA of a pair frees columns with no order after its peer's allocation";
        verdicts.flaws.extend(misuse_unless(follows_peer, rule).err());
        self.access(issuer.access(area.clone(), Role::Free), issuer, verdicts);
        self.history.forget(&area);
        self.columns.live.remove(index);
        if let Some(peer) = peer.filter(|peer| !peer.columns.is_free(&area.columns)) {
            peer.history.add(issuer.access(area, Role::FreeByPeer), issuer, verdicts);
        }
    }

    pub fn relinquish(&mut self, issuer: &Issuer, verdicts: &mut Verdicts) {
        self.columns.note_step(issuer, false, verdicts);
        self.columns.has_relinquished = true;
    }

    /// An allocation that has not been freed, and its size.
    pub fn still_held(&self) -> Option<((Epoch, Pc), usize)> {
        self.columns.live.first().map(|it| (it.made, it.columns.len()))
    }
}
