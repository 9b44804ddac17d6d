//! The library of scenarios: every `.sift` file in a folder of this crate, built into the program.

mod repair;

use include_dir::{Dir, File, include_dir};

pub use repair::Repair;

static CRATE: Dir = include_dir!("$CARGO_MANIFEST_DIR");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The file's stem, such as `triton-11401`.
    pub name: &'static str,
    /// Such as `reports/triton-11401.sift`.
    pub path: &'static str,
    pub text: &'static str,
}

fn entry(file: &'static File) -> Option<Entry> {
    let name = file.path().file_name()?.to_str()?.strip_suffix(".sift")?;
    Some(Entry { name, path: file.path().to_str()?, text: file.contents_utf8()? })
}

/// In the order of their paths.
pub fn all() -> Vec<Entry> {
    let mut entries: Vec<Entry> = CRATE.dirs().flat_map(Dir::files).filter_map(entry).collect();
    entries.sort_by_key(|entry| entry.path);
    entries
}

/// By name or by path, so that the file a finding names can be replayed.
pub fn find(name: &str) -> Option<Entry> {
    all().into_iter().find(|entry| entry.name == name || entry.path == name)
}
