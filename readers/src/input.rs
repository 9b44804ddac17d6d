//! A text file to read, and errors placed in it.

use std::error::Error;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use warpsift_ir::{InputError, SourceFile};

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

impl Input {
    pub fn new(path: &str, text: &str) -> Self {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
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
        use std::io::Read;
        let shown = path.display().to_string();
        let unreadable =
            |error: &dyn Error| InputError::new(format!("cannot read {shown}: {error}"));
        Input::refuse_too_large(path)?;
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| unreadable(&error))?;
        // A pipe has no size until it is read.
        if bytes.len() as u64 > MAX_BYTES {
            return Err(too_large(path));
        }
        crate::llvm::refuse_bitcode(&shown, &bytes)?;
        Ok(Input::new(&shown, str::from_utf8(&bytes).map_err(|error| unreadable(&error))?))
    }

    pub fn error(&self, span: Range<usize>, message: impl Into<String>) -> InputError {
        InputError::new(message).at(&self.path, &self.text, span)
    }

    /// A source that this input's line information names: as written, or else beside the input.
    pub fn source_file(&self, named: &str, is_users: bool) -> SourceFile {
        let folder = Path::new(&self.path).parent().unwrap_or(Path::new(""));
        let beside = Path::new(named).file_name().map(|name| folder.join(name));
        let mut candidates =
            [folder.join(named)].into_iter().chain(beside).filter(|path| path.is_file());
        match candidates.find_map(|path| Input::open(&path).ok()) {
            Some(found) => SourceFile { path: found.path, text: Some(found.text), is_users },
            None => SourceFile { path: named.to_owned(), text: None, is_users },
        }
    }
}
