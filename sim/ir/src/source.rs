//! Where instructions come from.

use std::collections::HashMap;
use std::hash::Hasher;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use fnv::FnvHasher;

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
    /// The innermost frame of its line information. A frame in the input itself is a call that
    /// was inlined while it was read.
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

/// Whose code a file holds (R2).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    User,
    /// An installed library of algorithms, which is shown where the user's lines say too little.
    Library,
    /// Thin wrappers round instructions, and whatever a compiler wrote.
    Toolkit,
}

#[derive(Clone, Debug)]
pub struct SourceFile {
    /// As it is shown to the user.
    pub path: String,
    /// `None` when the file could not be found. Once it has a text, that must not change.
    pub text: Option<Arc<str>>,
    pub owner: Owner,
    line_starts: OnceLock<Arc<[usize]>>,
    line_digests: OnceLock<Arc<[u64]>>,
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

impl SourceFile {
    pub fn new(path: String, text: Option<Arc<str>>, owner: Owner) -> Self {
        SourceFile {
            path,
            text,
            owner,
            line_starts: OnceLock::new(),
            line_digests: OnceLock::new(),
        }
    }

    fn line_starts(&self) -> &[usize] {
        let Some(text) = &self.text else { return &[] };
        self.line_starts.get_or_init(|| {
            let ends = memchr::memchr_iter(b'\n', text.as_bytes()).map(|newline| newline + 1);
            [0].into_iter().chain(ends).collect()
        })
    }

    /// The offset and the text of a line, counted from 1.
    pub fn line(&self, line: u32) -> Option<(usize, &str)> {
        let start = *self.line_starts().get(line.checked_sub(1)? as usize)?;
        Some((start, self.text.as_deref()?[start..].lines().next().unwrap_or_default()))
    }

    /// Both count from 1, and the column in characters.
    pub fn line_and_column(&self, offset: usize) -> (u32, u32) {
        let line = self.line_starts().partition_point(|&start| start <= offset).max(1) as u32;
        let (start, text) = self.line(line).unwrap_or_default();
        (line, line_and_column(text, offset - start).1)
    }

    /// Names a line by its code, and by how many like it come before it in its function. Comments,
    /// spacing, and lines that are added or removed elsewhere leave it as it is.
    pub fn line_digest(&self, line: u32) -> Option<u64> {
        let text = self.text.as_deref()?;
        let digests = self.line_digests.get_or_init(|| {
            let mut earlier = HashMap::<u64, u64>::new();
            let digest = |line: &str| {
                if line.starts_with('}') || line.starts_with("def ") {
                    earlier = HashMap::new();
                }
                let code =
                    ["//", "/*", " # "].iter().filter_map(|opening| line.find(opening)).min();
                let mut hasher = FnvHasher::default();
                let words = line[..code.unwrap_or(line.len())].split_whitespace();
                words.for_each(|word| hasher.write(word.as_bytes()));
                let count = earlier.entry(hasher.finish()).and_modify(|it| *it += 1).or_default();
                hasher.write(&count.to_le_bytes());
                hasher.finish()
            };
            text.lines().map(digest).collect()
        });
        digests.get(line.checked_sub(1)? as usize).copied()
    }
}

/// Without its folders.
pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

impl Sources {
    /// Sources whose file 0 is this input.
    pub fn of_input(path: &str, text: Arc<str>) -> Self {
        let input = SourceFile::new(path.to_owned(), Some(text), Owner::User);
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

    /// The frames of `origins`, which are an instruction and then the calls that led to it, that
    /// lie in a source worth showing.
    pub fn source_frames(&self, origins: &[Origin]) -> impl Iterator<Item = &Frame> {
        let frames = origins.iter().flat_map(|&origin| self.frames_of(origin));
        frames.filter(|frame| {
            frame.line > 0 && frame.file.0 > 0 && self.file(frame.file).owner != Owner::Toolkit
        })
    }

    /// The innermost frame in the user's own source, or else in a library's (R2).
    pub fn shown_frame(&self, origins: &[Origin]) -> Option<&Frame> {
        let is_users = |frame: &&Frame| self.file(frame.file).owner == Owner::User;
        self.source_frames(origins).find(is_users).or_else(|| self.source_frames(origins).next())
    }

    /// That frame, or without one the instruction's place in the input.
    pub fn place(&self, origins: &[Origin]) -> Place {
        match self.shown_frame(origins) {
            Some(frame) => self.place_of(frame),
            None => self.place_in_input(origins.first().copied().unwrap_or_default()),
        }
    }

    /// The instruction's place and that of each call that led to it, innermost first.
    pub fn stack(&self, origins: &[Origin]) -> Vec<Place> {
        let mut stack = Vec::from_iter(self.source_frames(origins).map(|it| self.place_of(it)));
        if stack.is_empty() {
            for &origin in origins {
                let calls = self.frames_of(origin).filter(|frame| frame.file.0 == 0);
                stack.push(self.place_in_input(origin));
                stack.extend(calls.map(|frame| self.place_of(frame)));
            }
        }
        stack.dedup();
        stack
    }

    fn place_of(&self, frame: &Frame) -> Place {
        let line = self.file(frame.file).line(frame.line).map(|(_, text)| text);
        let before = line.and_then(|line| line.get(..frame.column.checked_sub(1)? as usize));
        let column = before.map_or(frame.column, |before| before.chars().count() as u32 + 1);
        Place { file: frame.file, line: frame.line, column, span: None }
    }

    pub fn place_in_input(&self, origin: Origin) -> Place {
        let input = self.files.first();
        let (line, column) = input.map_or((1, 1), |it| it.line_and_column(origin.start as usize));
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
