//! The stand-in for NVIDIA's libraries, answered by threads of this process, for the pytest plugin.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use signal_hook::consts::SIGINT;
use signal_hook::{SigId, low_level};
use warpsift::command::session::locked;
use warpsift::cuda::{Settings, StandIn};

use crate::checker::Checker;
use crate::raise;

#[pyclass(frozen, module = "warpsift._native")]
pub struct Server {
    settings: Arc<Settings>,
    /// What to load before any of NVIDIA's own.
    #[pyo3(get)]
    libraries: Vec<PathBuf>,
    #[pyo3(get)]
    environment: Vec<(&'static str, OsString)>,
    interrupt: Mutex<Option<SigId>>,
}

#[pymethods]
impl Server {
    /// It has the checker's target for good.
    #[new]
    fn new(checker: &Checker) -> PyResult<Self> {
        let (loader, session) = (checker.flags.target.loader(), checker.session.clone());
        let settings = Arc::new(Settings::new("python", loader, Default::default(), session));
        let stand_in = StandIn::install().map_err(raise)?;
        let (libraries, environment) = (stand_in.libraries(), stand_in.environment());
        stand_in.serve_in_background(settings.clone()).map_err(raise)?;
        Ok(Server { settings, libraries, environment, interrupt: Mutex::default() })
    }

    /// Python hears Ctrl-C only once a call returns, so that also stops this checker's launch.
    fn report_to(&self, checker: &Checker) -> PyResult<()> {
        self.settings.report_to(checker.session.clone());
        let monitor = locked(&checker.session).options.monitor.clone();
        // SAFETY: the handler only stores to an atomic.
        let id = unsafe { low_level::register(SIGINT, move || monitor.stop.store(true, Relaxed)) }?;
        locked(&self.interrupt).replace(id).map(low_level::unregister);
        Ok(())
    }
}
