//! Line information: frames from `.loc`, and which files are the user's own (R2).

use hashbrown::HashMap;
use warpsift_ir::{FileId, Frame, FrameId, Owner, Sources, file_name};

use super::syntax::{Location, Position, error_at};
use crate::Input;
use crate::cursor::Parsed;
use crate::toolkits::owner_of;

pub struct Lines<'a> {
    input: &'a Input,
    paths: HashMap<u32, &'a str>,
    by_file_name: HashMap<&'a str, &'a str>,
    files: HashMap<&'a str, FileId>,
    frames: HashMap<Frame, FrameId>,
    /// `inlined_at` names only a position. It means the frame that last stood there under the
    /// current outermost frame or, failing that, under any (`None`).
    latest: HashMap<(Position, Option<FrameId>), FrameId>,
    outermost: Option<FrameId>,
    /// The frames since the last label or branch, by their position and `inlined_at`.
    in_block: HashMap<(Position, Option<Position>), FrameId>,
    pub sources: Sources,
}

impl<'a> Lines<'a> {
    pub fn new(input: &'a Input, files: &'a [(u32, String)]) -> Self {
        Lines {
            input,
            paths: files.iter().map(|(number, path)| (*number, path.as_str())).collect(),
            by_file_name: files.iter().rev().map(|(_, path)| (file_name(path), &**path)).collect(),
            files: HashMap::new(),
            frames: HashMap::new(),
            latest: HashMap::new(),
            outermost: None,
            in_block: HashMap::new(),
            sources: Sources::of_input(&input.path, input.text.clone()),
        }
    }

    pub fn begin_function(&mut self) {
        self.latest.clear();
        self.outermost = None;
        self.begin_block();
    }

    pub fn begin_block(&mut self) {
        self.in_block.clear();
    }

    /// A branch belongs with its comparison, though an instruction from another call of the same
    /// function may have been hoisted between them.
    pub fn frame_of_branch(&mut self, location: &Location) -> Parsed<FrameId> {
        match self.in_block.get(&(location.position, location.inlined_at)) {
            Some(&frame) if location.inlined_at.is_some() => Ok(self.enter(location, frame)),
            _ => self.frame(location),
        }
    }

    fn enter(&mut self, location: &Location, frame: FrameId) -> FrameId {
        self.outermost = Some(self.outermost_of(frame));
        self.latest.extend([self.outermost, None].map(|under| ((location.position, under), frame)));
        self.in_block.insert((location.position, location.inlined_at), frame);
        frame
    }

    fn outermost_of(&self, mut frame: FrameId) -> FrameId {
        while let Some(caller) = self.sources.frames[frame.0 as usize].inlined_at {
            frame = caller;
        }
        frame
    }

    fn latest_at(&self, position: Position) -> Option<FrameId> {
        [self.outermost, None]
            .iter()
            .find_map(|&under| self.latest.get(&(position, under)).copied())
    }

    pub fn frame(&mut self, location: &Location) -> Parsed<FrameId> {
        let caller = match location.inlined_at {
            Some(position) => match self.latest_at(position) {
                Some(frame) => Some(frame),
                None => Some(self.frame_at(location, position, None)?),
            },
            None => self.callers_in_comment(location.comment),
        };
        let frame = self.frame_at(location, location.position, caller)?;
        Ok(self.enter(location, frame))
    }

    /// A kernel's own file is the user's even when it cannot be found.
    pub fn kernel_starts_at(&mut self, frame: FrameId) {
        let id = self.sources.frames[self.outermost_of(frame).0 as usize].file;
        let file = &mut self.sources.files[id.0 as usize];
        if file.text.is_none() {
            file.owner = owner_of(&file.path);
        }
    }

    /// Triton 3.6 and 3.7 give call sites only as `@[ a.py:1:2 @[ b.py:3:4 ] ]`.
    fn callers_in_comment(&mut self, comment: &str) -> Option<FrameId> {
        let (_, sites) = comment.split_once("@[")?;
        sites.rsplit("@[").fold(None, |caller, site| {
            let frame = self.site_in_comment(site.trim_matches([' ', ']']), caller);
            frame.or(caller)
        })
    }

    fn site_in_comment(&mut self, site: &str, inlined_at: Option<FrameId>) -> Option<FrameId> {
        let mut parts = file_name(site).split(':');
        let path = *self.by_file_name.get(parts.next()?)?;
        let line = parts.next()?.parse().ok()?;
        let column = parts.next().and_then(|column| column.parse().ok()).unwrap_or(0);
        let file = self.file(path);
        Some(self.intern(Frame { file, line, column, inlined_at }))
    }

    fn frame_at(
        &mut self,
        location: &Location,
        [number, line, column]: Position,
        inlined_at: Option<FrameId>,
    ) -> Parsed<FrameId> {
        let Some(&path) = self.paths.get(&number) else {
            let error =
                error_at(self.input, location.text, format!("there is no `.file {number}`"));
            return Err(error.with_help("the file may have been cut short"));
        };
        let file = self.file(path);
        Ok(self.intern(Frame { file, line, column, inlined_at }))
    }

    fn intern(&mut self, frame: Frame) -> FrameId {
        *self.frames.entry(frame).or_insert_with(|| self.sources.add_frame(frame))
    }

    fn file(&mut self, path: &'a str) -> FileId {
        *self.files.entry(path).or_insert_with(|| {
            let mut file = self.input.source_file(path);
            if file.text.is_none() && file.owner == Owner::User {
                file.owner = Owner::Toolkit;
            }
            self.sources.files.push(file);
            FileId(self.sources.files.len() as u32 - 1)
        })
    }
}
