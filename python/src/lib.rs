//! `warpsift._native`: what the Python package asks of Rust. `_native.pyi` has its types.
//!
//! Options arrive as the command's own flags, so that both front ends parse and refuse alike.

mod checker;
mod kernel;
mod memory;
mod outcome;
mod wait;

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;
use warpsift::baseline::Recorder;
use warpsift::files;
use warpsift::render::{self, Body, Record};

pyo3::create_exception!(
    warpsift,
    InputError,
    pyo3::exceptions::PyValueError,
    "Input that is bad, or that warpsift does not model."
);

fn raise(error: warpsift::ir::InputError) -> PyErr {
    let text = render::plain(&render::error(&error));
    InputError::new_err(text.trim_start_matches("error: ").trim_end().to_owned())
}

/// Runs a command line, whose first word is the program's name, and returns its exit status.
#[pyfunction]
fn command(py: Python, words: Vec<OsString>) -> u8 {
    py.detach(|| warpsift::command::main(words))
}

/// On Linux, returns in a fork whose descendants end with this process. Call it before any thread
/// is started.
#[pyfunction]
fn continue_below_reaper() -> PyResult<()> {
    // SAFETY: this thread is attached, and the interpreter is told of the fork as `os.fork` tells it.
    #[cfg(target_os = "linux")]
    unsafe {
        pyo3::ffi::PyOS_BeforeFork();
        warpsift::continue_below_reaper().inspect_err(|_| pyo3::ffi::PyOS_AfterFork_Parent())?;
        pyo3::ffi::PyOS_AfterFork_Child();
    }
    Ok(())
}

/// One SARIF log of reports in their JSON form.
#[pyfunction]
fn sarif(lines: Vec<String>) -> PyResult<String> {
    Ok(render::sarif(&records(&lines)?))
}

fn records(lines: &[String]) -> PyResult<Vec<Record>> {
    let records: Result<_, _> = lines.iter().map(|it| serde_json::from_str(it)).collect();
    records.map_err(|error| InputError::new_err(error.to_string()))
}

/// Writes the findings that these reports let pass, and returns a line that says so.
#[pyfunction]
fn write_baseline(path: PathBuf, lines: Vec<String>, is_complete: bool) -> PyResult<String> {
    let mut recorder = Recorder::new(&path).map_err(raise)?;
    for record in records(&lines)? {
        recorder.add(if let Body::Report(report) = &record.body { Some(report) } else { None });
    }
    if !is_complete {
        recorder.add(None);
    }
    recorder.write().map_err(raise)
}

/// Refuses at once a file that `write_report` would.
#[pyfunction]
fn check_report(path: PathBuf) -> PyResult<()> {
    files::check_report(&path).map_err(raise)
}

/// Writes a whole report, on the command's terms.
#[pyfunction]
fn write_report(path: PathBuf, text: &str) -> PyResult<()> {
    files::write(&path, files::Kind::Report, text.as_bytes()).map_err(raise)
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        InputError, check_report, checker::Checker, checker::script_of, command,
        continue_below_reaper, kernel::Kernel, outcome::Checked, sarif, write_baseline,
        write_report,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const UNWRITTEN: u32 = super::memory::UNWRITTEN;
}
