//! A session, as the devices of a program see it.

use std::sync::Arc;
use std::time::Duration;

use warpsift_device::{Checked, Runner, locked};
use warpsift_ir::{InputError, Program, Target};
use warpsift_sim::{Options, Report, Rerun};

use super::Shared;
use crate::repair::{Reading, add_help};
use crate::{Loader, render};

pub struct SessionRunner {
    pub loader: Loader,
    pub session: Shared,
}

impl Runner for SessionRunner {
    fn options(&self) -> Options {
        locked(&self.session).options.clone()
    }

    fn launch_time_limit(&self) -> Option<Duration> {
        locked(&self.session).launch_time_limit
    }

    fn target(&self) -> (Option<&str>, &[(String, String)]) {
        (self.loader.targets.first().map(String::as_str), &self.loader.settings)
    }

    fn saves(&self, is_clean: bool) -> bool {
        let session = locked(&self.session);
        (session.folder.is_some() || session.kept.is_some()) && (session.saves_clean || !is_clean)
    }

    fn add_help(&self, report: &mut Report, rerun: &Rerun, options: &Options) {
        add_help(report, rerun, Reading { settings: &self.loader.settings, row: "" }, options);
    }

    fn report(&self, checked: Checked) -> Result<(), InputError> {
        locked(&self.session).report(checked)
    }

    fn warn(&self, message: &str) {
        locked(&self.session).warn(message);
    }

    fn begin_request(&self) {
        let mut session = locked(&self.session);
        (session.failure, session.is_python) = (None, true);
    }

    fn take_failure(&self) -> Option<InputError> {
        locked(&self.session).failure.take()
    }

    fn message_of(&self, error: &InputError) -> String {
        render::exception(error)
    }

    fn read_kernel(&self, file: &str, kernel: &str) -> Result<(Program, Arc<Target>), InputError> {
        let mut loader = self.loader.clone();
        loader.first_look.kernel = Some(kernel.to_owned());
        loader.code(file, None)
    }

    fn autotune(&self) -> u32 {
        locked(&self.session).autotune
    }

    fn count_left_out(&self, configurations: u64) {
        locked(&self.session).tally.left_out += configurations;
    }
}
