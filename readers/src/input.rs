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

impl Input {
    pub fn new(path: &str, text: &str) -> Self {
        Input { path: path.to_owned(), text: text.strip_prefix('\u{feff}').unwrap_or(text).into() }
    }

    pub fn open(path: &Path) -> Result<Self, InputError> {
        use std::io::Read;
        let shown = path.display().to_string();
        let unreadable =
            |error: &dyn Error| InputError::new(format!("cannot read {shown}: {error}"));
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| unreadable(&error))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(InputError::new(format!(
                "{shown} is larger than the limit of {} MiB",
                MAX_BYTES >> 20
            )));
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
