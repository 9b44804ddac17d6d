//! The sources that Python's compiled code names.

use std::path::Path;

use warpsift_ir::Program;

/// Shortens paths under the current folder, which code scanning needs, and gives a text to the
/// sources that are in no file, such as a notebook's cells.
pub fn supply_sources(program: &mut Program, text_of: impl Fn(&str) -> Option<String>) {
    let folder = std::env::current_dir().unwrap_or_default();
    for file in program.sources.files.iter_mut().skip(1) {
        if file.text.is_none() {
            file.text = text_of(&file.path).map(Into::into);
        }
        if let Ok(shorter) = Path::new(&file.path).strip_prefix(&folder) {
            file.path = shorter.display().to_string();
        }
    }
}
