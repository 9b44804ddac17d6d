//! Debug locations, as frames through their inlined calls (R2).

use std::path::Path;

use hashbrown::HashMap;
use warpsift_ir::{FileId, Frame, FrameId, Owner};

use super::Linker;
use crate::llvm::syntax::{self, Metadata, Node, attached};

/// Deeper than compilers inline or nest. A longer chain, which may be a cycle, loses its outer end.
const MAX_CHAIN: usize = 1000;

/// Nodes are known by where they are written.
#[derive(Default)]
pub struct Frames {
    frames: HashMap<usize, FrameId>,
    files: HashMap<String, FileId>,
}

impl<'a> Linker<'a> {
    /// The frame of a function's own line. A file that holds a kernel is worth showing.
    pub(super) fn function_frame(&mut self, function: &'a syntax::Function<'a>) -> Option<FrameId> {
        let subprogram = self.module.nodes.get(attached(&function.attachments, "dbg")?)?;
        let file = self.file_of(subprogram)?;
        let owner = &mut self.program.sources.files[file.0 as usize].owner;
        if function.is_kernel && *owner == Owner::Toolkit {
            *owner = Owner::Library;
        }
        Some(self.add_frame(subprogram, file, None))
    }

    pub(super) fn frame(&mut self, attachments: &'a [(&'a str, Metadata<'a>)]) -> Option<FrameId> {
        let nodes = &self.module.nodes;
        let innermost = nodes.get(attached(attachments, "dbg")?);
        let mut caller = None;
        let mut unseen = Vec::new();
        for location in std::iter::successors(innermost, |inner| nodes.follow(inner, "inlinedAt"))
            .take(MAX_CHAIN)
        {
            caller = self.frames.frames.get(&location.start).copied();
            if caller.is_some() {
                break;
            }
            unseen.push(location);
        }
        for location in unseen.into_iter().rev() {
            let frame = self.file_of(location).map(|file| self.add_frame(location, file, caller));
            caller = frame.or(caller);
            self.frames.frames.extend(caller.map(|frame| (location.start, frame)));
        }
        caller
    }

    fn add_frame(&mut self, node: &Node, file: FileId, inlined_at: Option<FrameId>) -> FrameId {
        let [line, column] = ["line", "column"]
            .map(|field| node.field(field).and_then(Metadata::number).unwrap_or(0));
        self.program.sources.add_frame(Frame { file, line, column, inlined_at })
    }

    fn file_of(&mut self, node: &'a Node<'a>) -> Option<FileId> {
        let nodes = &self.module.nodes;
        let mut scopes =
            std::iter::successors(Some(node), |inner| nodes.follow(inner, "scope")).take(MAX_CHAIN);
        let file = scopes.find_map(|scope| nodes.follow(scope, "file"))?;
        let folder =
            file.field("directory").and_then(Metadata::text).filter(|folder| folder != ".");
        let path = Path::new(&folder.unwrap_or_default()).join(file.field("filename")?.text()?);
        let files = &mut self.program.sources.files;
        let id = self.frames.files.entry(path.display().to_string()).or_insert_with_key(|path| {
            files.push(self.input.source_file(path));
            FileId(files.len() as u32 - 1)
        });
        Some(*id)
    }
}
