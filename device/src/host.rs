//! What a device needs of the process that uses it.

use std::ops::Range;
use std::time::Duration;

use warpsift_ir::{InputError, Job, Program, Target};
use warpsift_sim::{Options, Report, Rerun};

use crate::{Answer, UnitId};

/// The files and lines of the user's own that led to a call, innermost first.
pub type Callers = Vec<(String, u32)>;

/// Which of the host's accesses to a page must come to [`crate::Device::host_faults`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Guard {
    None,
    Writes,
    All,
}

/// What came of some launches, or of a call.
pub struct Checked {
    /// Such as "launch 3: reduce". Empty for a call.
    pub name: String,
    /// The file that it is of, if that is not the program.
    pub file: Option<String>,
    /// The kernel of each launch that it is the first report of, and the time that they all took.
    pub kernels: Vec<String>,
    pub elapsed: Duration,
    pub result: Result<Report, InputError>,
    /// How many were reported clean, and turn out to have a part in its findings.
    pub revised: usize,
    /// The launches with memory as they found it, if [`Host::saves`].
    pub before: Option<Job>,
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
    /// Whether it wants the inputs of a launch that is clean, or of one that is not.
    fn saves(&self, is_clean: bool) -> bool;
    /// As the last argument of [`warpsift_sim::Simulator::examine`].
    fn add_help(&self, report: &mut Report, rerun: &Rerun, options: &Options);
    fn report(&mut self, checked: Checked) -> Answer;
    /// What kernels have printed.
    fn print(&mut self, text: &str) -> Answer;
}

impl Checked {
    pub fn of_call(report: Report) -> Self {
        let (name, file, kernels, elapsed) = Default::default();
        Checked { name, file, kernels, elapsed, result: Ok(report), revised: 0, before: None }
    }

    pub fn of_error(error: InputError) -> Self {
        Checked { result: Err(error), ..Checked::of_call(Report::default()) }
    }
}
