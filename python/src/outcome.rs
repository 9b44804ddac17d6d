//! A finished check, in each of the forms that Python shows.

use std::path::PathBuf;

use pyo3::prelude::*;
use warpsift::command::session::without_replay;
use warpsift::ir::InputError;
use warpsift::render::{self, Record};
use warpsift::sim::Verdict;
use warpsift::{Case, Outcome};

use crate::raise;

#[pyclass(frozen, module = "warpsift._native")]
pub struct Checked {
    pub outcome: Outcome,
    /// The case before it ran. A program's clean launches do not keep theirs.
    pub before: Option<Case>,
    /// The flags of its replay commands, or `None` if no file holds the case.
    pub replay_flags: Option<Vec<String>>,
}

#[pymethods]
impl Checked {
    #[getter]
    pub fn is_clean(&self) -> bool {
        self.outcome.result.as_ref().is_ok_and(|report| report.verdict == Verdict::Clean)
    }

    #[getter]
    fn printed(&self) -> &str {
        self.outcome.result.as_ref().map_or("", |report| &report.printed)
    }

    fn json(&self) -> String {
        render::json_line(&Record::from(&self.outcome))
    }

    fn text(&self) -> String {
        render::plain(&match &self.replay_flags {
            Some(flags) => render::outcome(&self.outcome, flags),
            None => render::outcome(&without_replay(&self.outcome), &[]),
        })
    }

    fn save(&self, folder: PathBuf, overwrite: bool) -> PyResult<()> {
        let gone = || InputError::new("the inputs of a clean launch are not kept");
        self.before
            .as_ref()
            .ok_or_else(gone)
            .and_then(|it| it.save(&folder, overwrite))
            .map_err(raise)
    }
}
