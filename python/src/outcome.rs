//! A finished check, in each of the forms that Python shows.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pyo3::prelude::*;
use warpsift::command::session::without_replay;
use warpsift::html::{Page, Section};
use warpsift::ir::InputError;
use warpsift::render::{self, Record};
use warpsift::sim::{Options, Verdict};
use warpsift::{Case, Outcome};

use crate::raise;
use crate::wait::interruptible;

#[pyclass(frozen, module = "warpsift._native")]
pub struct Checked {
    pub outcome: Outcome,
    /// The case before it ran. A program's clean launches do not keep theirs.
    pub before: Option<Case>,
    /// The flags of its replay commands, or `None` if no file holds the case.
    pub replay_flags: Option<Vec<String>>,
    pub options: Options,
    pub time_limit: Option<Duration>,
}

#[pymethods]
impl Checked {
    #[getter]
    pub fn is_clean(&self) -> bool {
        self.outcome.result.as_ref().is_ok_and(|report| report.verdict == Verdict::Clean)
    }

    fn json(&self) -> String {
        render::json_line(&Record::from(&self.outcome))
    }

    fn text(&self) -> String {
        render::plain(&self.shown(&self.outcome, render::outcome))
    }

    /// The pictures need traces, so the case runs again.
    fn html(&self, py: Python) -> PyResult<String> {
        let options = Options { monitor: Arc::default(), ..self.options.clone() };
        let before = self.before.as_ref().filter(|_| self.has_findings());
        let trace = || before.map(|case| case.clone().illustrate(&options));
        let traced = interruptible(py, &options.monitor, self.time_limit, trace)?;
        let (outcome, replays) = traced.unwrap_or_else(|| (self.outcome.clone(), Vec::new()));
        let section =
            self.shown(&outcome, |outcome, flags| Section::of_check(outcome, &replays, flags));
        Ok(Page::new(&outcome.heading.file, vec![section]).render())
    }

    fn save(&self, folder: PathBuf, overwrite: bool) -> PyResult<()> {
        let gone =
            || InputError::new("the inputs of a clean launch are kept only with `save_clean`");
        self.before
            .as_ref()
            .ok_or_else(gone)
            .and_then(|it| it.save(&folder, overwrite))
            .map_err(raise)
    }
}

impl Checked {
    fn has_findings(&self) -> bool {
        self.outcome.result.as_ref().is_ok_and(|report| !report.findings.is_empty())
    }

    fn shown<T>(&self, outcome: &Outcome, show: impl FnOnce(&Outcome, &[String]) -> T) -> T {
        match &self.replay_flags {
            Some(flags) => show(outcome, flags),
            None => show(&without_replay(outcome), &[]),
        }
    }
}
