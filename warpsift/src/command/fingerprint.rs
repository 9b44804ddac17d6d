//! Tells whether two shards were given the same run.

use std::hash::Hasher;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use fnv::FnvHasher;
use warpsift_readers::launch::LaunchFile;
use warpsift_readers::{Input, has_extension};

/// Leaves out carriage returns, so that checkouts on different systems agree.
#[derive(Default)]
struct Fingerprint(FnvHasher);

impl Write for Fingerprint {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        bytes.split(|&byte| byte == b'\r').for_each(|part| self.0.write(part));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A hash of the version, the arguments, and the contents of these files and of those they name.
pub fn of_run(arguments: impl std::fmt::Debug, files: &[PathBuf]) -> String {
    let mut fingerprint = Fingerprint::default();
    fingerprint.0.write(format!("{}{arguments:?}", env!("CARGO_PKG_VERSION")).as_bytes());
    // A pipe can be read only once, and a built-in name is no file.
    let files = files.iter().filter(|file| file.is_file());
    for file in files.flat_map(|file| [vec![file.clone()], named_by(file)].concat()) {
        // What cannot be read is its case's error.
        let _ = std::fs::File::open(file).and_then(|mut it| io::copy(&mut it, &mut fingerprint));
    }
    format!("{:016x}", fingerprint.0.finish())
}

fn named_by(file: &Path) -> Vec<PathBuf> {
    let input = has_extension(file, &["toml"]).then(|| Input::open(file).ok()).flatten();
    input.and_then(|input| Some(LaunchFile::parse(&input).ok()?.named_files())).unwrap_or_default()
}
