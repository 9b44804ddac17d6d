//! Holds a blind strong write to the earlier ones of its line (P32).

use std::ops::Range;

use super::flags::Flags;
use super::lanes::Lanes;
use super::overwrites::{Numbered, Overwrites};
use super::pattern::PatternId;
use super::records::Record;
use super::run::Run;
use super::strong_op::Strong;
use super::{Cluster, Doubt, Proved, RerunSetting};
use crate::bits::Digest;
use crate::detect::class_of_overwrite;
use crate::incident::Traits;
use crate::order::Channel;

/// Equal for stores that leave the same value in each element that both have.
fn value_of(data: &[u8], element: usize, bytes: u64) -> u128 {
    let first = &data[..element.min(data.len())];
    match data.chunks(element).all(|other| other == first) {
        true => crate::bits::little_endian(first),
        false => u128::from(Digest::default().bytes(data).0) << 64 | u128::from(bytes),
    }
}

impl Cluster<'_> {
    /// Adds the lanes whose staged bytes these are to a line's blind writes, or to its reads. Where
    /// they seem out of order, the rerun setting would make the views exact.
    #[inline(never)]
    pub fn order_blind_writes(
        &mut self,
        line: &mut Overwrites,
        op: &Strong,
        (new, staged): (Record, Range<usize>),
        (space, setting): (Channel, Option<RerunSetting>),
    ) -> Proved {
        if op.blind_write.is_none() {
            if !op.outputs.is_empty() {
                line.add_read(new);
            }
            return Ok(());
        }
        let operands = &self.operands_of_atomics.values[staged];
        let stored = op.stores_blindly().then(|| value_of(operands, op.element, new.bytes));
        line.count += 1;
        let (Overwrites { writes, reads, count }, mut wanted) = (line, None);
        writes.add(
            Numbered(new, *count),
            (new.bytes, stored),
            |&Numbered(old, number), is_seen| {
                let mut later = reads.iter().rev().take_while(|read| is_seen && read.1 > number);
                let follows = self.follows(&old, &new, space);
                let observes = |Numbered(read, _): &Numbered| {
                    old.bytes & new.bytes & !read.bytes == 0 && self.follows_any(read, &new, space)
                };
                if !follows && !later.any(observes) {
                    match setting {
                        None => self.meet_out_of_order(&old, &new),
                        _ => wanted = setting,
                    }
                }
            },
        );
        wanted.map_or(Ok(()), |setting| Err(setting.into()))
    }

    pub fn order_blind_writes_in_shared(
        &mut self,
        flags: &mut Flags,
        op: &Strong,
        (rank, id): (usize, PatternId),
        lanes: &Lanes,
    ) -> Proved {
        let (places, size) = (&self.shareds[rank].patterns.get(id).places, op.access.bytes());
        let runs = Vec::from_iter(
            lanes.iter().map(|lane| Run::of_lane(0, lane, places.offset(lane), size)),
        );
        let setting = (!self.setup.orders_shared).then_some(RerunSetting::OrdersShared);
        self.clocks.tick();
        for run in runs {
            let (line, piece) = run.pieces().next().expect("an access has bytes");
            if op.blind_write.is_some() || flags.overwrites.contains_key(&line) {
                let (record, start) =
                    (self.record_of(&run, (line, &piece), op.role(true)), run.first_lane * size);
                let (line, staged) =
                    (flags.overwrites.entry(line).or_default(), start..start + piece.len());
                self.order_blind_writes(line, op, (record, staged), (Channel::Shared, setting))?;
            }
        }
        Ok(())
    }

    #[cold]
    fn meet_out_of_order(&mut self, old: &Record, new: &Record) {
        self.clocks.read_all();
        let writes = [old, new].map(|it| (self.setup.topology.plan_of(it.cta), it.pc));
        match class_of_overwrite(writes, self.follows(old, new, Channel::Unacquired)) {
            Some(class) => self.note_pair(class, [(old, Traits::WRITE), (new, Traits::WRITE)]),
            None => _ = self.doubt_with(Doubt::Race, Some(old.cta)),
        }
    }
}
