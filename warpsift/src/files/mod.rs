//! Every write to the file system. `clippy.toml` keeps all other modules from making one.
//!
//! A file is replaced only if it is empty or holds an earlier output of the same kind, and was not
//! read as an input. Its extension plays no part. Files appear whole or not at all, and a stream is
//! written in place.
#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

mod destination;
mod earlier;
mod scratch;

use std::collections::hash_map::{Entry, HashMap};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use warpsift_ir::InputError;
use warpsift_readers::Input;

use destination::Destination;
pub use earlier::Kind;
pub(crate) use scratch::Scratch;

/// Refuses at once a file that [`write()`] would not replace, and so spares a long check.
pub fn check_report(path: &Path) -> Result<(), InputError> {
    check_early(path, Kind::Report)
}

pub(crate) fn check_early(path: &Path, kind: Kind) -> Result<(), InputError> {
    // Its folder may be one that the command has yet to make.
    if path.exists() { check(path, kind, &[]).map(drop) } else { Ok(()) }
}

/// Whether both lead to one file, which need not exist yet.
pub fn are_same(one: &Path, other: &Path) -> bool {
    let both = (Destination::of(one), Destination::of(other));
    one == other
        || matches!(both, (Ok(Destination::File(one)), Ok(Destination::File(other))) if one == other)
}

/// Where the path leads, if these bytes may go there.
fn check(path: &Path, kind: Kind, bytes: &[u8]) -> Result<Destination, InputError> {
    let destination = Destination::of(path).map_err(cannot_write(path))?;
    let Destination::File(place) = &destination else { return Ok(destination) };
    let shown = path.display();
    if Input::was_opened(place) {
        return Err(InputError::new(format!("the output would overwrite the input {shown}")));
    }
    if !earlier::is_expendable(place, kind, bytes).map_err(cannot_write(path))? {
        let message =
            format!("the output would overwrite {shown}, which is no earlier {}", kind.name());
        return Err(InputError::new(message).with_help("choose another name, or remove it first"));
    }
    // A rename would take no notice of it.
    if place.metadata().is_ok_and(|file| file.permissions().readonly()) {
        return Err(InputError::new(format!(
            "the output would overwrite {shown}, which is read-only"
        )));
    }
    Ok(destination)
}

/// Writes a whole file, or leaves what was there.
pub fn write(path: &Path, kind: Kind, bytes: &[u8]) -> Result<(), InputError> {
    let (destination, mut drafts) = (check(path, kind, bytes)?, Drafts::default());
    let written = drafts.add(destination, bytes, Some(kind)).and_then(|()| drafts.put_in_place());
    written.map_err(cannot_write(path))
}

/// Writes a whole file where there is none.
pub(crate) fn create(path: &Path, bytes: &[u8]) -> Result<(), InputError> {
    refuse_existing(path, "choose another name")?;
    let mut drafts = Drafts::default();
    let drafted = Destination::of(path).and_then(|it| drafts.add(it, bytes, None));
    drafted.and_then(|()| drafts.put_in_place()).map_err(cannot_write(path))
}

/// Writes all of these files or none, and holds only one in memory at a time. None may exist yet,
/// unless the user has asked to `overwrite`.
pub fn write_folder(
    folder: &Path,
    files: impl IntoIterator<Item = (String, Vec<u8>)>,
    overwrite: bool,
) -> Result<(), InputError> {
    fs::create_dir_all(folder).map_err(cannot_write(folder))?;
    let mut drafts = Drafts::default();
    for (name, bytes) in files {
        if !overwrite {
            check_free(folder, &name)?;
        }
        let path = &folder.join(name);
        Destination::of(path)
            .and_then(|destination| drafts.add(destination, &bytes, None))
            .map_err(cannot_write(path))?;
    }
    drafts.put_in_place().map_err(cannot_write(folder))
}

/// Refuses at once a name that [`write_folder`] would.
pub fn check_free(folder: &Path, name: &str) -> Result<(), InputError> {
    refuse_existing(&folder.join(name), "choose another folder, or give `--force` to overwrite it")
}

fn refuse_existing(path: &Path, help: &str) -> Result<(), InputError> {
    match path.symlink_metadata() {
        Ok(_) => Err(InputError::new(format!("{} already exists", path.display())).with_help(help)),
        Err(_) => Ok(()),
    }
}

fn cannot_write(path: &Path) -> impl Fn(io::Error) -> InputError {
    move |error| InputError::new(format!("cannot write {}: {error}", path.display()))
}

/// Whole files that wait near their places. They are removed unless they are put there.
#[derive(Default)]
struct Drafts {
    /// By the folder that each lies in: a link may lead to another file system.
    scratches: HashMap<PathBuf, Scratch>,
    moves: Vec<(PathBuf, PathBuf)>,
}

impl Drafts {
    fn add(&mut self, to: Destination, bytes: &[u8], kind: Option<Kind>) -> io::Result<()> {
        let place = match to {
            Destination::File(place) => place,
            Destination::Device(path) => return fs::write(path, bytes),
            #[cfg(unix)]
            Destination::Descriptor(mut stream) => return stream.write_all(bytes),
        };
        let folder = place.parent().unwrap_or(&place);
        let scratch = match self.scratches.entry(folder.to_owned()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Scratch::inside(folder, ".warpsift-")?),
        };
        let draft = scratch.path().join(self.moves.len().to_string());
        let mut file = File::create_new(&draft)?;
        file.write_all(bytes)?;
        if let Some(kind) = kind {
            earlier::stamp(&file, &place, kind, bytes);
        }
        if let Ok(existing) = place.metadata() {
            file.set_permissions(existing.permissions())?;
        }
        self.moves.push((draft, place));
        Ok(())
    }

    fn put_in_place(&self) -> io::Result<()> {
        self.moves.iter().try_for_each(|(draft, place)| fs::rename(draft, place))
    }
}
