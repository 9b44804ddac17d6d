//! Writing files so that a failure leaves nothing half written.

use std::io::{self, Write};
use std::path::Path;

use warpsift_ir::InputError;

/// Writes a whole file, or leaves what was there. A device or a pipe is written in place.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), InputError> {
    let written = match path.metadata() {
        Ok(existing) if !existing.is_file() => std::fs::write(path, bytes),
        // The canonical path keeps a symbolic link a link.
        Ok(existing) => {
            path.canonicalize().and_then(|path| replace(&path, bytes, Some(existing.permissions())))
        }
        Err(_) => replace(path, bytes, None),
    };
    written.map_err(|error| cannot_write(path, &error))
}

fn replace(path: &Path, bytes: &[u8], mode: Option<std::fs::Permissions>) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let mut draft = tempfile::Builder::new()
        .prefix(".warpsift")
        .make_in(folder, |path| std::fs::File::create_new(path))?;
    if let Some(mode) = mode {
        draft.as_file().set_permissions(mode)?;
    }
    draft.as_file_mut().write_all(bytes)?;
    draft.persist(path)?;
    Ok(())
}

/// Writes named files into a folder. Unless `overwrite`, it writes none if any of them exists.
pub fn write_folder(
    folder: &Path,
    files: &[(String, Vec<u8>)],
    overwrite: bool,
) -> Result<(), InputError> {
    if !overwrite {
        refuse_existing(folder, files)?;
    }
    std::fs::create_dir_all(folder).map_err(|error| cannot_write(folder, &error))?;
    files.iter().try_for_each(|(name, bytes)| write_atomically(&folder.join(name), bytes))
}

/// An error if the folder has a file of one of these names.
pub fn refuse_existing<T>(folder: &Path, files: &[(String, T)]) -> Result<(), InputError> {
    let mut paths = files.iter().map(|(name, _)| folder.join(name));
    match paths.find(|path| path.symlink_metadata().is_ok()) {
        Some(path) => Err(InputError::new(format!("{} already exists", path.display()))
            .with_help("choose another folder, or give `--force` to overwrite it")),
        None => Ok(()),
    }
}

fn cannot_write(path: &Path, error: &io::Error) -> InputError {
    InputError::new(format!("cannot write {}: {error}", path.display()))
}
