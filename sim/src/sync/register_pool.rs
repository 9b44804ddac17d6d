//! The registers that the warps of a CTA hand to one another (F10). All counts are for one lane.

use crate::plan::Plan;

#[derive(Default)]
pub struct RegisterPool {
    /// By warp. Empty until a warp changes its count.
    held: Vec<u32>,
    free: u32,
}

#[derive(Debug, PartialEq)]
pub enum Refusal {
    /// The warp must wait.
    TooFew,
    /// It would grow to fewer than these that it has, or shrink to more.
    WrongWay(u32),
}

impl RegisterPool {
    /// Asking for the count that the warp has changes nothing, so its lanes may come one by one.
    pub fn set(
        &mut self,
        plan: &Plan,
        warp: usize,
        count: u32,
        grows: bool,
    ) -> Result<(), Refusal> {
        let Some(at_start) = plan.registers_at_start else { return Ok(()) };
        self.held.resize(plan.warps, at_start);
        let held = self.held[warp];
        if count != held && grows != (count > held) {
            return Err(Refusal::WrongWay(held));
        }
        self.free = (self.free + held).checked_sub(count).ok_or(Refusal::TooFew)?;
        self.held[warp] = count;
        Ok(())
    }

    /// For a warp that waits.
    pub fn lacking(&self, warp: usize, count: u32) -> u32 {
        count.saturating_sub(self.free + self.held[warp])
    }
}
