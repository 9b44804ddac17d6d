//! What a path leads to, through its symbolic links.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

pub enum Destination {
    /// A regular file or nothing yet, by a path with no link in it.
    File(PathBuf),
    /// Or a named pipe.
    Device(PathBuf),
    /// One that this process has open, such as `/dev/stdout`. Opening it by name would lose its
    /// position, and with it the earlier lines of a log.
    #[cfg(unix)]
    Descriptor(std::fs::File),
}

impl Destination {
    pub fn of(path: &Path) -> io::Result<Destination> {
        let existing = path.metadata().ok();
        let mut place = std::path::absolute(path)?;
        if path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator) {
            return Err(ErrorKind::IsADirectory.into());
        }
        for _ in 0..MOST_LINKS {
            let (folder, name) =
                place.parent().zip(place.file_name()).ok_or(ErrorKind::NotFound)?;
            let folder = folder.canonicalize()?;
            #[cfg(unix)]
            if let Some(stream) = descriptor(&folder, name) {
                return stream.map(Destination::Descriptor);
            }
            place = match folder.join(name).read_link() {
                Ok(target) => folder.join(target),
                Err(_) if existing.is_some_and(|it| !it.is_file()) => {
                    return Ok(Destination::Device(path.to_owned()));
                }
                Err(_) => return Ok(Destination::File(folder.join(name))),
            };
        }
        Err(io::Error::other("it leads through too many links"))
    }
}

/// A copy of the descriptor that this entry stands for, if it is one.
#[cfg(unix)]
fn descriptor(folder: &Path, name: &std::ffi::OsStr) -> Option<io::Result<std::fs::File>> {
    let number = name.to_str()?.parse().ok()?;
    let lists_ours = |list| Path::new(list).canonicalize().is_ok_and(|list| list == folder);
    (["/dev/fd", "/proc/self/fd"].into_iter().any(lists_ours)).then(|| {
        folder.join(name).symlink_metadata()?;
        // SAFETY: the folder lists it as open, and it is borrowed only to be copied.
        let borrowed = unsafe { std::os::fd::BorrowedFd::borrow_raw(number) };
        Ok(borrowed.try_clone_to_owned()?.into())
    })
}
