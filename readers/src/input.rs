//! A text file to read, and errors placed in it.

use std::collections::BTreeSet;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use warpsift_ir::{InputError, SourceFile, file_name};

use crate::toolkits::owner_of;

/// Above the largest compiler output seen, and within the 32 bits of a span.
const MAX_BYTES: u64 = 256 << 20;

#[derive(Clone, Debug)]
pub struct Input {
    /// As it is shown to the user.
    pub path: String,
    pub text: Arc<str>,
}

/// Whether a file's name has one of these extensions, in upper or lower case.
pub fn has_extension(path: impl AsRef<Path>, extensions: &[&str]) -> bool {
    let own = path.as_ref().extension();
    own.is_some_and(|own| extensions.iter().any(|one| own.eq_ignore_ascii_case(one)))
}

fn too_large(path: &Path) -> InputError {
    let (path, limit) = (path.display(), MAX_BYTES >> 20);
    InputError::new(format!("{path} is larger than the limit of {limit} MiB"))
}

/// Inputs name further inputs, so only the function that opens them can know them all.
fn opened() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    static OPENED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    OPENED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A compiler takes a source in any encoding that extends ASCII, and in no other.
pub fn refuse_utf16(path: &str, bytes: &[u8]) -> Result<(), InputError> {
    if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [1..=127, 0, _, 0, ..] | [0, 1..=127, 0, ..] =
        bytes
    {
        return Err(InputError::new(format!("{path} is UTF-16, and warpsift reads UTF-8"))
            .with_help(
                "convert it with `iconv -f UTF-16 -t UTF-8`; in PowerShell, replace `>` by \
                 `| Out-File -Encoding utf8`",
            ));
    }
    Ok(())
}

/// Refuses the bytes of a bitcode file, bare or wrapped, with the way to get text.
fn refuse_bitcode(path: &str, bytes: &[u8]) -> Result<(), InputError> {
    if bytes.starts_with(b"BC\xc0\xde") || bytes.starts_with(b"\xde\xc0\x17\x0b") {
        return Err(InputError::new(format!("{path} is LLVM bitcode, and warpsift reads text"))
            .with_help("convert it with `llvm-dis`, or compile with `-S -emit-llvm`"));
    }
    Ok(())
}

fn as_utf8<'a>(path: &str, bytes: &'a [u8]) -> Result<&'a str, InputError> {
    refuse_utf16(path, bytes)?;
    str::from_utf8(bytes).map_err(|error| {
        let (text, at) = (String::from_utf8_lossy(bytes).into(), error.valid_up_to());
        InputError::new("this is not UTF-8")
            .at(path, &text, at..at + char::REPLACEMENT_CHARACTER.len_utf8())
            .with_help("save the file as UTF-8, or convert it with `iconv`")
    })
}

impl Input {
    pub fn new(path: &str, text: &str) -> Self {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        // NVRTC counts the NUL that ends its PTX in the size that it gives.
        let text = text.trim_end().strip_suffix('\0').map_or(text, |it| it.trim_end_matches('\0'));
        // Where every line ends in a bare CR, a comment would otherwise swallow the file.
        let text = if text.contains('\n') { text.into() } else { text.replace('\r', "\n").into() };
        Input { path: path.to_owned(), text }
    }

    pub fn refuse_too_large(path: &Path) -> Result<(), InputError> {
        match path.metadata() {
            Ok(file) if file.len() > MAX_BYTES => Err(too_large(path)),
            _ => Ok(()),
        }
    }

    pub fn open(path: &Path) -> Result<Self, InputError> {
        let shown = path.display().to_string();
        Input::refuse_too_large(path)?;
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| InputError::new(format!("cannot read {shown}: {error}")))?;
        // A pipe has no size until it is read.
        if bytes.len() as u64 > MAX_BYTES {
            return Err(too_large(path));
        }
        refuse_bitcode(&shown, &bytes)?;
        opened().extend(path.canonicalize());
        Ok(Input::new(&shown, as_utf8(&shown, &bytes)?))
    }

    /// Whether this process has read the file, under any of its names, as an input or a source.
    pub fn was_opened(path: &Path) -> bool {
        path.canonicalize().is_ok_and(|path| opened().contains(&path))
    }

    pub fn error(&self, span: Range<usize>, message: impl Into<String>) -> InputError {
        InputError::new(message).at(&self.path, &self.text, span)
    }

    /// A source that this input's line information names: as written, or else beside the input.
    pub(crate) fn source_file(&self, named: &str) -> SourceFile {
        let folder = Path::new(&self.path).parent().unwrap_or(Path::new(""));
        // Code that was compiled on Windows may be checked anywhere.
        let portable = named.replace('\\', "/");
        let paths = [named, &portable, file_name(named)].map(|path| folder.join(path));
        let mut candidates = paths.into_iter().filter(|path| path.is_file());
        match candidates.find_map(|path| Input::open(&path).ok()) {
            Some(found) => SourceFile::new(found.path, Some(found.text), owner_of(named)),
            None => SourceFile::new(portable, None, owner_of(named)),
        }
    }
}
