//! Real compilers' output.

use std::path::{Path, PathBuf};

use warpsift_readers::Input;

use crate::read_input;

fn ptx_files(folder: &Path, found: &mut Vec<PathBuf>) {
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            ptx_files(&path, found);
        } else if path.extension().is_some_and(|extension| extension == "ptx") {
            found.push(path);
        }
    }
}

/// `WARPSIFT_PTX_CORPUS` names another folder to read.
#[test]
fn every_file_of_the_corpus_is_read() {
    let named = std::env::var_os("WARPSIFT_PTX_CORPUS").map(PathBuf::from);
    let Some(folder) = named.or_else(|| crate::skip::shared("kernels")) else { return };
    let mut files = Vec::new();
    ptx_files(&folder, &mut files);
    assert!(!files.is_empty());
    let read = |path: &PathBuf| read_input(&Input::open(path)?);
    let errors: Vec<_> =
        files.iter().filter_map(|path| Some(read(path).err()?.to_string())).collect();
    assert!(errors.is_empty(), "{}", errors.join("\n"));
}
