//! What a device needs of the process that uses it.

use std::ops::Range;
use std::sync::Arc;

use warpsift_ir::{Program, Target};

use crate::{Answer, Checked, Runner};

/// The host numbers its units as it likes.
pub type UnitId = usize;

/// The files and lines of the user's own that led to a call, innermost first.
pub type Callers = Vec<(String, u32)>;

/// Which of the host's accesses to a page must come to [`crate::Device::host_faults`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Guard {
    None,
    Writes,
    All,
}

pub trait Host {
    /// The device's own reads and writes of the host's memory pass every guard.
    fn read_into(&self, address: u64, bytes: &mut [u8]) -> Answer;
    fn write(&self, address: u64, bytes: &[u8]) -> Answer;

    /// The pages of pinned or managed memory that the host may have touched since it was last asked.
    fn take_touched(&mut self, memory: Range<u64>) -> Answer<Vec<Range<u64>>>;
    /// Whole pages of pinned or managed memory. A host that cannot guard them misses its own races.
    fn guard(&mut self, pages: Range<u64>, guard: Guard) -> Answer;
    /// Of the call or the access that is being answered.
    fn callers(&mut self) -> Answer<Callers>;

    /// Reads the kernels of a unit whose symbols are wanted. `more` is PTX to read with them.
    fn read_code(
        &mut self,
        unit: UnitId,
        target: &Target,
        wanted: &[&str],
        more: &str,
    ) -> Answer<Program>;

    /// Whether the next launch, of a kernel with this name and this symbol, is to be checked.
    /// Otherwise it runs only for its results.
    fn is_chosen(&mut self, name: &str, symbol: &str) -> bool;
    fn runner(&self) -> Arc<dyn Runner>;
    /// What kernels have printed.
    fn print(&mut self, text: &str) -> Answer;

    fn report(&self, checked: Checked) -> Answer {
        Ok(self.runner().report(checked)?)
    }
}
