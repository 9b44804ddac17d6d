//! Which lanes of a warp have run together, for the notes that rest on that (G15, I10).

use smallvec::SmallVec;

#[derive(Default)]
pub struct Convergence {
    /// The lanes that are at the running step, whatever its guard.
    pub running: u64,
    /// Those that have not exited.
    pub live: u64,
    /// The groups that branches have parted, each with the last time at which it was one.
    parted: SmallVec<[(u64, u32); 2]>,
}

impl Convergence {
    pub fn part(&mut self, lanes: u64, time: u32) {
        self.parted.retain(|(earlier, _)| *earlier & !lanes != 0);
        self.parted.push((lanes, time));
    }

    /// Whether all these lanes have been at one step since a time.
    pub fn have_met(&self, lanes: u64, since: u32) -> bool {
        lanes & !self.running == 0
            || self.parted.iter().any(|&(group, time)| lanes & !group == 0 && time >= since)
    }
}
