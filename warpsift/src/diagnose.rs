//! A check, followed by the search for each finding's cure.

use warpsift_sim::timeline::Replay;
use warpsift_sim::{Options, Simulator};

use crate::repair::{Reading, add_help};
use crate::{Case, Outcome};

/// Findings of one case beyond these are listed without their runs.
pub(crate) const MOST_DRAWN: usize = 8;

impl Case {
    /// As [`Self::check`], and then looks for each finding's cure. That gives it its help, and puts
    /// the findings that go with it beneath it.
    pub fn diagnose(&mut self, options: &Options) -> Outcome {
        self.examine(&mut Simulator::default(), options, 0).0
    }

    /// As [`Self::diagnose`], with the runs of its first few findings, for a page.
    pub fn illustrate(&mut self, options: &Options) -> (Outcome, Vec<Replay>) {
        self.examine(&mut Simulator::default(), options, MOST_DRAWN)
    }

    /// As [`Self::diagnose`], on a simulator that may know the kernel, and with `drawn` replays.
    pub fn examine(
        &mut self,
        simulator: &mut Simulator,
        options: &Options,
        drawn: usize,
    ) -> (Outcome, Vec<Replay>) {
        let options = Options { spares_effects: true, ..self.options(options) };
        let reading = Reading { settings: &self.settings, row: &self.row };
        let mut result = simulator.examine(&mut self.job, &options, drawn, |report, rerun| {
            add_help(report, rerun, reading, &options)
        });
        let replays =
            result.as_mut().map(|(_, replays)| std::mem::take(replays)).unwrap_or_default();
        (
            Outcome { heading: self.heading.clone(), result: result.map(|(report, _)| report) },
            replays,
        )
    }
}
