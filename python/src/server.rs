//! The stand-in for NVIDIA's libraries, answered by threads of this process, for the pytest plugin.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use signal_hook::consts::SIGINT;
use signal_hook::{SigId, low_level};
use warpsift::Loader;
use warpsift::command::run::StandIn;
use warpsift_cuda::Settings;
use warpsift_device::locked;

use crate::checker::Checker;
use crate::raise;

#[pyclass(frozen, module = "warpsift._native")]
pub struct Server {
    settings: Arc<Settings>,
    loader: Loader,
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
        let loader = checker.flags.target.loader();
        let settings = Arc::new(Settings::new("python", checker.runner(loader.clone())));
        let stand_in = StandIn::install().map_err(raise)?;
        let (libraries, environment) = (stand_in.libraries(), stand_in.environment());
        stand_in.serve_in_background(settings.clone()).map_err(raise)?;
        Ok(Server { settings, loader, libraries, environment, interrupt: Mutex::default() })
    }

    /// Python hears Ctrl-C only once a call returns, so that also stops this checker's launch.
    fn report_to(&self, checker: &Checker) -> PyResult<()> {
        self.settings.report_to(checker.runner(self.loader.clone()));
        let monitor = locked(&checker.session).options.monitor.clone();
        // SAFETY: the handler only stores to an atomic.
        let id = unsafe { low_level::register(SIGINT, move || monitor.stop.store(true, Relaxed)) }?;
        locked(&self.interrupt).replace(id).map(low_level::unregister);
        Ok(())
    }
}
