//! Which lanes of a warp have run together, for the notes that rest on that (G15, I10).

use smallvec::SmallVec;
use warpsift_ir::{Fence, Spaces};

/// Groups of lanes, each with a time. None is part of a later one.
#[derive(Default)]
struct Groups(SmallVec<[(u64, u32); 2]>);

impl Groups {
    fn add(&mut self, lanes: u64, time: u32) {
        self.0.retain(|(earlier, _)| *earlier & !lanes != 0);
        self.0.push((lanes, time));
    }

    fn hold(&self, lanes: u64, since: u32) -> bool {
        self.0.iter().any(|&(group, time)| lanes & !group == 0 && time >= since)
    }
}

#[derive(Default)]
pub struct Convergence {
    /// The lanes that are at the running step, whatever its guard.
    pub running: u64,
    /// The groups that branches have parted, each with the last time at which it was one.
    parted: Groups,
    /// The lanes of the last release fence, its time and its spaces.
    released: Option<(u64, u32, Spaces)>,
    /// For shared memory and for global: the groups that have released and then acquired together.
    fenced: [Groups; 2],
}

impl Convergence {
    pub fn part(&mut self, lanes: u64, time: u32) {
        self.parted.add(lanes, time);
    }

    /// Whether all these lanes have been at one step since a time.
    pub fn have_met(&self, lanes: u64, since: u32) -> bool {
        lanes & !self.running == 0 || self.parted.hold(lanes, since)
    }

    /// Lanes in step run a fence that holds them all.
    pub fn fence(&mut self, fence: &Fence, lanes: u64, time: u32) {
        if fence.order.releases() {
            self.released = Some((lanes, time, fence.spaces));
        }
        let Some((releasers, time, spaces)) = self.released.filter(|_| fence.order.acquires())
        else {
            return;
        };
        let is_fenced =
            [spaces.shared && fence.spaces.shared, spaces.global && fence.spaces.global];
        for (groups, _) in self.fenced.iter_mut().zip(is_fenced).filter(|it| it.1) {
            groups.add(lanes & releasers, time);
        }
    }

    pub fn have_fenced(&self, lanes: u64, since: u32, is_shared: bool) -> bool {
        self.fenced[usize::from(!is_shared)].hold(lanes, since)
    }
}
