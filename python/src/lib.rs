//! `warpsift._native`: what the Python package asks of Rust. `_native.pyi` has its types.
//!
//! Options arrive as the command's own flags, so that both front ends parse and refuse alike.

mod checker;
mod interpreter;
mod kernel;
mod outcome;
#[cfg(target_os = "linux")]
mod server;
mod wait;

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;
use serde::de::DeserializeOwned;
use warpsift::baseline::Recorder;
use warpsift::command::tally::Tally;
use warpsift::files;
use warpsift::render::{self, Body, Record};
use warpsift_device::Failure;

/// It takes memory in huge pages. Page faults are otherwise half the time of a test on large tensors.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pyo3::import_exception!(warpsift_hooks.errors, InputError);

fn raise(error: warpsift::ir::InputError) -> PyErr {
    InputError::new_err(warpsift::render::exception(&error))
}

/// For the interpreter's own memory, which refuses nothing but by an error.
fn raise_failure(failure: Failure) -> PyErr {
    match failure {
        Failure::Unsupported(error) => raise(error),
        other => InputError::new_err(format!("{other:?}")),
    }
}

fn parsed<T: DeserializeOwned>(text: &str) -> PyResult<T> {
    serde_json::from_str(text).map_err(|error| InputError::new_err(error.to_string()))
}

/// Runs a command line, whose first word is the program's name, and returns its exit status.
#[pyfunction]
fn command(py: Python, words: Vec<OsString>) -> u8 {
    py.detach(|| warpsift::command::main(words))
}

/// The table of the kernels that some checkers have checked.
#[pyfunction]
fn kernel_table(tallies: Vec<String>) -> PyResult<String> {
    let mut all = Tally::default();
    tallies.iter().try_for_each(|one| parsed(one).map(|it| all.merge(it)))?;
    Ok(all.to_string())
}

/// One SARIF log of reports in their JSON form.
#[pyfunction]
fn sarif(lines: Vec<String>) -> PyResult<String> {
    Ok(render::sarif(&records(&lines)?))
}

fn records(lines: &[String]) -> PyResult<Vec<Record>> {
    lines.iter().map(|line| parsed(line)).collect()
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
        check_report, checker::Checker, command, kernel::Kernel, kernel_table, outcome::Checked,
        sarif, write_baseline, write_report,
    };

    #[cfg(target_os = "linux")]
    #[pymodule_export]
    use super::server::Server;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
