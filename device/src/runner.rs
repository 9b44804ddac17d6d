//! Whoever runs a program on a device: the command, or the Python package.

use std::sync::Arc;
use std::time::Duration;

use warpsift_ir::{InputError, Job, Program, Target};
use warpsift_sim::{Options, Report, Rerun};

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
    /// The launches with memory as they found it, if [`Runner::saves`].
    pub before: Option<Job>,
}

/// It holds the user's flags and takes the reports, for all the processes of a program.
pub trait Runner: Send + Sync {
    fn options(&self) -> Options;
    fn launch_time_limit(&self) -> Option<Duration>;
    /// The target that the user asked for, and the keys and values of `--set`.
    fn target(&self) -> (Option<&str>, &[(String, String)]);

    /// Whether it wants the inputs of a launch that is clean, or of one that is not.
    fn saves(&self, is_clean: bool) -> bool;
    /// As the last argument of [`warpsift_sim::Simulator::examine`].
    fn add_help(&self, report: &mut Report, rerun: &Rerun, options: &Options);
    fn report(&self, checked: Checked) -> Result<(), InputError>;
    fn warn(&self, message: &str);

    /// Python has made a request. Any earlier failure is not that request's.
    fn begin_request(&self);
    /// Why the request's launch could not be checked.
    fn take_failure(&self) -> Option<InputError>;
    /// An error's words, as a Python exception gives them.
    fn message_of(&self, error: &InputError) -> String;
    /// Compiled code in a file, and its target.
    fn read_kernel(&self, file: &str, kernel: &str) -> Result<(Program, Arc<Target>), InputError>;
    /// How many configurations of an autotuner are checked.
    fn autotune(&self) -> u32;
    fn count_left_out(&self, configurations: u64);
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
