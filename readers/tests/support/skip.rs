//! What some tests need from outside the repository. Test crates include this file by its path.
#![allow(dead_code)]

use std::io::Write;
use std::path::{Path, PathBuf};

/// Says that the test is skipped if it lacks what it needs. It should then return.
pub fn unless_lacking<T>(found: Option<T>, need: &str) -> Option<T> {
    if found.is_none() {
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        // Unlike `eprintln!`, this is not hidden when the test passes.
        let line = format!("skipped for want of {need}: {test}\n");
        std::io::stderr().write_all(line.as_bytes()).unwrap();
    }
    found
}

/// A folder of the data that lies beside the checkout.
pub fn shared(name: &str) -> Option<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared").join(name);
    unless_lacking(folder.is_dir().then_some(folder), &format!("../shared/{name}"))
}
