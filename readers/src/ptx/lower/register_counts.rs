//! `setmaxnreg`, and the count of registers that it starts from (F10).

use warpsift_ir::{Op, volume};

use super::{Lowered, Lowering};
use crate::ptx::WARP_WIDTH;

/// A multiprocessor's warps are dealt out to four register files.
const REGISTER_FILES: u64 = 4;
const REGISTERS_PER_FILE: u64 = 16 << 10;
/// Of a thread's count.
const STEP: u32 = 8;
const FEWEST: u32 = 24;
const MOST: u32 = 256;

impl Lowering<'_, '_> {
    pub fn setmaxnreg(&mut self) -> Lowered {
        let grows = self.qualifiers.one_of(&[("inc", true), ("dec", false)])?;
        self.qualifiers.require(&["sync", "aligned", "u32"])?;
        let [count] = self.operands()?;
        let is_count =
            |count: i64| (FEWEST..=MOST).step_by(STEP as usize).any(|it| count == it.into());
        let count = self.immediate(count, is_count)? as u32;
        self.ir.emit(Op::SetRegisters { count, grows });
        Ok(())
    }

    /// `None` where `ptxas` ignores `setmaxnreg`: with no limit to start from, and for debugging.
    pub fn max_registers(&self) -> Option<u32> {
        let header = self.header;
        let most_threads = u64::from(self.module.target.limits.threads_per_multiprocessor);
        let by_residency = || {
            let threads =
                header.required_block.map(volume).or(header.max_threads.map(u64::from))?;
            let warps = threads.div_ceil(WARP_WIDTH.into()).checked_mul(header.min_ctas?.into())?;
            (warps <= most_threads / u64::from(WARP_WIDTH)).then_some(())?;
            let lanes = warps.div_ceil(REGISTER_FILES) * u64::from(WARP_WIDTH);
            Some(REGISTERS_PER_FILE.checked_div(lanes)? as u32 / STEP * STEP)
        };
        let stated = header.max_registers.map(|most| most.min(MOST).next_multiple_of(STEP));
        let least = [stated, by_residency()].into_iter().flatten().min()?;
        (!self.module.outline.is_for_debugging).then_some(least.min(MOST))
    }
}
