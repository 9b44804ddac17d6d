//! The statements of the user's sources, and which statements of the input each was compiled to.

use std::collections::HashMap;
use std::ops::Range;

use warpsift_ir::{FileId, Frame, FrameId, Language, Origin, Owner, SourceFile, file_name};
use warpsift_readers::Input;
use warpsift_readers::statements::{Statement, Statements};

use super::outline::Outline;
use super::remedy::Dialect;

/// A statement of a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub file: FileId,
    pub index: usize,
}

/// Where an instruction, or a call that led to it, stands.
#[derive(Clone, Copy)]
struct Position {
    file: FileId,
    offset: usize,
    /// Tells one inlined copy of its function from another.
    call: Option<FrameId>,
}

pub struct Source<'a> {
    pub outline: Outline<'a>,
    /// By file, cut when they are first asked for.
    statements: Vec<std::cell::OnceCell<Statements>>,
    /// By anchor.
    positions: HashMap<usize, Vec<Position>>,
}

impl<'a> Source<'a> {
    pub fn new(outline: Outline<'a>) -> Self {
        let statements = outline.program.sources.files.iter().map(|_| Default::default()).collect();
        let mut source = Source { outline, statements, positions: HashMap::new() };
        let positions =
            |&index: &usize| (index, source.positions_of(source.outline.statements[index].origin));
        source.positions = source.outline.anchors.iter().map(positions).collect();
        source
    }

    pub fn file(&self, id: FileId) -> &'a SourceFile {
        self.outline.program.sources.file(id)
    }

    /// `None` for a file that a repair cannot be spelt in.
    pub fn dialect(&self, id: FileId) -> Option<Dialect> {
        let (program, file) = (self.outline.program, self.file(id));
        let text = file.text.as_deref()?;
        let is_python = file.path.ends_with(".py") || program.is_tiled;
        match program.language {
            Language::Scenario => Some(Dialect::Scenario),
            _ if id == FileId(0) || file.owner == Owner::Toolkit => None,
            _ if is_python => (program.is_tiled && text.contains("tl.") && !text.contains("gluon"))
                .then_some(Dialect::Triton),
            Language::Ptx => Some(Dialect::Cuda),
            Language::Llvm => Some(Dialect::Hip),
        }
    }

    pub fn statements(&self, id: FileId) -> &Statements {
        self.statements[id.0 as usize].get_or_init(|| {
            let SourceFile { path, text, .. } = self.file(id);
            match self.dialect(id).zip(text.clone()) {
                Some((Dialect::Scenario, text)) => {
                    Statements::of_scenario(&Input { path: path.clone(), text })
                }
                Some((Dialect::Triton, text)) => Statements::of_python(&text),
                Some((_, text)) => Statements::of_c(&text),
                None => Statements::default(),
            }
        })
    }

    pub fn node(&self, node: Node) -> &Statement {
        &self.statements(node.file).0[node.index]
    }

    pub fn text(&self, file: FileId) -> &'a str {
        self.file(file).text.as_deref().unwrap_or_default()
    }

    pub fn code(&self, node: Node) -> &'a str {
        &self.text(node.file)[self.node(node).span.clone()]
    }

    /// The statements that hold one, the nearest first.
    pub fn outwards(&self, node: Node) -> impl Iterator<Item = Node> {
        let parent = move |it: &Node| Some(Node { index: self.node(*it).parent?, ..node });
        std::iter::successors(parent(&node), parent)
    }

    /// Its first and its last.
    pub fn lines(&self, node: Node) -> [u32; 2] {
        let Range { start, end } = self.node(node).span;
        [start, end].map(|offset| self.file(node.file).line_and_column(offset).0)
    }

    /// Outermost first.
    fn positions_of(&self, origin: Origin) -> Vec<Position> {
        let position = |frame: &Frame| {
            let file = Some(self.file(frame.file)).filter(|file| file.owner != Owner::Toolkit)?;
            let (start, line) = file.line(frame.line)?;
            let code = line.len() - line.trim_start().len()..line.trim_end().len();
            let column =
                Some(frame.column.saturating_sub(1) as usize).filter(|it| code.contains(it));
            Some(Position {
                file: frame.file,
                offset: start + column.unwrap_or(code.start),
                call: frame.inlined_at,
            })
        };
        let own = Position { file: FileId(0), offset: origin.start as usize, call: origin.frame };
        let frames = self.outline.program.sources.frames_of(origin).filter_map(position);
        let mut positions =
            Vec::from_iter(self.outline.is_scenario().then_some(own).into_iter().chain(frames));
        positions.reverse();
        positions
    }

    /// For each function on the way to an instruction, the statements round it, outermost first.
    pub fn levels(&self, origins: &[Origin]) -> Vec<Vec<Node>> {
        let positions = origins.iter().rev().flat_map(|&origin| self.positions_of(origin));
        let around = |Position { file, offset, .. }| {
            Vec::from_iter(
                self.statements(file).around(offset).into_iter().map(|index| Node { file, index }),
            )
        };
        positions.map(around).filter(|nodes| !nodes.is_empty()).collect()
    }

    /// Whether an instruction comes from a file of the user's or of a library that was not found.
    pub fn lacks_text(&self, origins: &[Origin]) -> bool {
        let mut files =
            self.outline.program.sources.source_frames(origins).map(|it| self.file(it.file));
        files.any(|file| file.text.is_none())
    }

    pub fn path(&self, origins: &[Origin]) -> Vec<Node> {
        self.levels(origins).concat()
    }

    /// The anchors that a statement of the source was compiled to, each with its inlined copy.
    pub fn anchors_in(&self, node: Node) -> HashMap<usize, Option<FrameId>> {
        let (span, statements) = (&self.node(node).span, self.statements(node.file));
        // The body of a lambda runs where it is called.
        let is_inside = |it: &&Position| {
            it.file == node.file
                && span.contains(&it.offset)
                && statements.around(it.offset).contains(&node.index)
        };
        let inside = |(&anchor, positions): (&usize, &Vec<Position>)| {
            Some((anchor, positions.iter().find(is_inside)?.call))
        };
        self.positions.iter().filter_map(inside).collect()
    }

    /// What follows a line's number in a sentence, unless the file is `home`.
    pub fn of_file(&self, file: FileId, home: Option<FileId>) -> String {
        if Some(file) == home {
            String::new()
        } else {
            format!(" of {}", file_name(&self.file(file).path))
        }
    }
}
