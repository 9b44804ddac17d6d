//! Where instructions come from.

use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileId(pub u32);
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FrameId(pub u32);

/// An instruction's place in the input, which is file 0, and in the source it was compiled from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Origin {
    /// The bytes of the input that it was read from.
    pub start: u32,
    pub end: u32,
    /// The innermost frame of its line information.
    pub frame: Option<FrameId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub file: FileId,
    pub line: u32,
    /// In bytes, as compilers count. From 1; 0 when unknown.
    pub column: u32,
    pub inlined_at: Option<FrameId>,
}

#[derive(Clone, Debug)]
pub struct SourceFile {
    /// As it is shown to the user.
    pub path: String,
    /// `None` when the file could not be found.
    pub text: Option<Arc<str>>,
    /// Not a toolkit header or a compiler's own module (R2).
    pub is_users: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub files: Vec<SourceFile>,
    pub frames: Vec<Frame>,
}

/// A place to show.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Place {
    pub file: FileId,
    pub line: u32,
    /// In characters, if the file was found.
    pub column: u32,
    /// Bytes of the file, when the place is in the input itself.
    pub span: Option<Range<usize>>,
}

impl Origin {
    pub fn new(span: Range<usize>, frame: Option<FrameId>) -> Self {
        Origin { start: span.start as u32, end: span.end as u32, frame }
    }

    pub fn span(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl Sources {
    /// Sources whose file 0 is this input.
    pub fn of_input(path: &str, text: Arc<str>) -> Self {
        let input = SourceFile { path: path.to_owned(), text: Some(text), is_users: true };
        Sources { files: vec![input], frames: Vec::new() }
    }

    pub fn file(&self, id: FileId) -> &SourceFile {
        &self.files[id.0 as usize]
    }

    pub fn add_frame(&mut self, frame: Frame) -> FrameId {
        self.frames.push(frame);
        FrameId(self.frames.len() as u32 - 1)
    }

    /// An origin's frames, innermost first.
    pub fn frames_of(&self, origin: Origin) -> impl Iterator<Item = &Frame> {
        let frame = |id: Option<FrameId>| id.map(|id| &self.frames[id.0 as usize]);
        std::iter::successors(frame(origin.frame), move |inner| frame(inner.inlined_at))
    }

    /// The innermost frame in the user's own source, looking outwards through `origins`: an
    /// instruction and then the calls that led to it (R2).
    pub fn users_frame(&self, origins: &[Origin]) -> Option<&Frame> {
        let mut frames = origins.iter().flat_map(|&origin| self.frames_of(origin));
        frames.find(|frame| frame.line > 0 && self.file(frame.file).is_users)
    }

    /// That frame, or without one the instruction's place in the input.
    pub fn place(&self, origins: &[Origin]) -> Place {
        match self.users_frame(origins) {
            Some(frame) => {
                let column = self.column_in_characters(frame).unwrap_or(frame.column);
                Place { file: frame.file, line: frame.line, column, span: None }
            }
            None => self.place_in_input(origins.first().copied().unwrap_or_default()),
        }
    }

    fn column_in_characters(&self, frame: &Frame) -> Option<u32> {
        let text = self.file(frame.file).text.as_deref()?;
        let ends = memchr::memchr_iter(b'\n', text.as_bytes()).map(|newline| newline + 1);
        let start = [0].into_iter().chain(ends).nth(frame.line as usize - 1)?;
        let line = text[start..].lines().next()?;
        let before = line.get(..frame.column.checked_sub(1)? as usize)?;
        Some(before.chars().count() as u32 + 1)
    }

    pub fn place_in_input(&self, origin: Origin) -> Place {
        let text = self.files.first().and_then(|file| file.text.as_deref()).unwrap_or("");
        let (line, column) = line_and_column(text, origin.start as usize);
        Place { file: FileId(0), line, column, span: Some(origin.span()) }
    }
}

/// Both count from 1.
pub fn line_and_column(text: &str, offset: usize) -> (u32, u32) {
    let before = &text[..text.floor_char_boundary(offset)];
    let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
    let line = memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1;
    (line as u32, before[line_start..].chars().count() as u32 + 1)
}
