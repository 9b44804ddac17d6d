//! Writing files so that a failure leaves nothing half written.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;
use warpsift_ir::InputError;

/// A whole file, beside its place. It is removed unless it is put there.
struct Draft {
    file: TempPath,
    place: PathBuf,
}

impl Draft {
    fn beside(path: &Path, bytes: &[u8]) -> io::Result<Draft> {
        let existing = path.metadata().ok();
        // The canonical path keeps a symbolic link a link.
        let place = if existing.is_some() { path.canonicalize()? } else { path.to_owned() };
        let folder = place.parent().unwrap_or(Path::new("."));
        let mut file = tempfile::Builder::new()
            .prefix(".warpsift")
            .make_in(folder, |path| std::fs::File::create_new(path))?;
        if let Some(existing) = existing {
            file.as_file().set_permissions(existing.permissions())?;
        }
        file.as_file_mut().write_all(bytes)?;
        Ok(Draft { file: file.into_temp_path(), place })
    }
}

/// Writes all of these files whole, or leaves what was there. A device or a pipe is written in
/// place.
fn write_all(
    files: impl IntoIterator<Item = (PathBuf, impl AsRef<[u8]>)>,
) -> Result<(), InputError> {
    let mut drafts = Vec::new();
    for (path, bytes) in files {
        let written = match path.metadata() {
            Ok(existing) if !existing.is_file() => std::fs::write(&path, bytes),
            _ => Draft::beside(&path, bytes.as_ref()).map(|draft| drafts.push(draft)),
        };
        written.map_err(|error| cannot_write(&path, &error))?;
    }
    drafts.into_iter().try_for_each(|Draft { file, place }| {
        file.persist(&place).map_err(|failure| cannot_write(&place, &failure.error))
    })
}

/// Writes a whole file, or leaves what was there. A device or a pipe is written in place.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), InputError> {
    write_all([(path.to_owned(), bytes)])
}

/// Writes a whole file where there is none.
pub(crate) fn create(path: &Path, bytes: &[u8]) -> io::Result<()> {
    Ok(Draft::beside(path, bytes)?.file.persist_noclobber(path)?)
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
    fill_folder(folder, files.iter().map(|(name, bytes)| (name, bytes)))
}

/// Writes all of these files or none, and holds only one in memory at a time.
pub(crate) fn fill_folder(
    folder: &Path,
    files: impl Iterator<Item = (impl AsRef<Path>, impl AsRef<[u8]>)>,
) -> Result<(), InputError> {
    std::fs::create_dir_all(folder).map_err(|error| cannot_write(folder, &error))?;
    write_all(files.map(|(name, bytes)| (folder.join(name), bytes)))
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
