//! The files that a program loads in place of the vendor's.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use include_dir::{Dir, include_dir};
use warpsift_readers::has_extension;

/// Those that it exports, sorted.
pub static FUNCTIONS: LazyLock<Vec<&str>> =
    LazyLock::new(|| include_str!("../stand-in/functions.txt").split_whitespace().collect());

macro_rules! library {
    ($name:literal) => {
        ($name, include_bytes!(concat!(env!("OUT_DIR"), "/", $name)))
    };
}

/// By name. The driver is last.
pub const LIBRARIES: [(&str, &[u8]); 9] = [
    library!("libnvidia-ml.so.1"),
    library!("libamdhip64.so.6"),
    library!("libcudart.so.13"),
    library!("libcudart.so.12"),
    library!("libcublas.so.13"),
    library!("libcublas.so.12"),
    library!("libcublasLt.so.13"),
    library!("libcublasLt.so.12"),
    library!("libcuda.so.1"),
];
/// What the linker looks for, and the library that it finds.
pub const LINK_NAMES: [(&str, &str); 6] = [
    ("libnvidia-ml.so", "libnvidia-ml.so.1"),
    ("libamdhip64.so", "libamdhip64.so.6"),
    ("libcudart.so", "libcudart.so.13"),
    ("libcublas.so", "libcublas.so.13"),
    ("libcublasLt.so", "libcublasLt.so.13"),
    ("libcuda.so", "libcuda.so.1"),
];
/// What Python's frameworks need besides, in an interpreter that may not have our package.
static HOOKS: Dir = include_dir!("$CARGO_MANIFEST_DIR/stand-in/warpsift_hooks");

/// The hooks' sources, each with its place in a folder on Python's path.
pub fn hooks() -> Vec<(PathBuf, &'static [u8])> {
    let (mut files, mut folders) = (Vec::new(), vec![&HOOKS]);
    while let Some(folder) = folders.pop() {
        for file in folder.files().filter(|file| has_extension(file.path(), &["py"])) {
            // Python runs the module of this name as it starts, if it is at the top of its path.
            let package = if file.path() == "sitecustomize.py" { "" } else { "warpsift_hooks" };
            files.push((Path::new(package).join(file.path()), file.contents()));
        }
        folders.extend(folder.dirs());
    }
    files
}
