//! The entry point: checks jobs, and keeps decoded kernels from one job to the next.

use warpsift_ir::{InputError, Job};

use crate::plan::Planner;
use crate::{Options, Report};

#[derive(Default)]
pub struct Simulator {
    planner: Planner,
}

impl Simulator {
    /// Runs the launches and leaves in `job.buffers` what the first schedule computed.
    pub fn check(&mut self, job: &mut Job, options: &Options) -> Result<Report, InputError> {
        let plans = self.planner.plan(job, options)?;
        let mut memory = crate::memory::Global::new(&mut job.buffers);
        for plan in &plans {
            if crate::sieve::run(plan, &mut memory, options).is_none() {
                return Err(InputError::new(
                    "this launch needs the precise pass, which is not built yet",
                ));
            }
        }
        Ok(Report { schedules: 1, ..Report::default() })
    }
}
