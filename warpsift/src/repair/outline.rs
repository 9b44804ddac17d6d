//! The input as a list of statements, and the points between them where something can be inserted.

use std::collections::BTreeMap;
use std::ops::Range;

use warpsift_ir::cfg::Cfg;
use warpsift_ir::*;

use crate::Case;
use crate::placement::{Role, Words, is_visible, launched_functions};

pub type SourceLine = (FileId, u32);

#[derive(Default)]
pub struct Statement<'a> {
    pub span: Range<usize>,
    pub instructions: Vec<&'a Instruction>,
    pub terminators: Vec<&'a Terminator>,
    /// Statements of one region are run by the same threads, equally often.
    pub region: (usize, usize),
    /// Of loops in compiled code, and of blocks in a scenario.
    pub depth: usize,
    /// It lies in a loop that only polls.
    pub spins: bool,
    /// The line that it was compiled from, after the lines of the calls that lead there.
    pub lines: Vec<SourceLine>,
}

#[derive(Clone, Copy)]
pub struct Point {
    pub statement: usize,
    /// It follows its statement, which runs on into another block.
    pub is_after: bool,
    /// Points of one class are safe for the same barriers.
    pub class: usize,
}

pub struct Outline<'a> {
    pub program: &'a Program,
    pub text: &'a str,
    /// In the order of the text.
    pub statements: Vec<Statement<'a>>,
    pub points: Vec<Point>,
}

impl Statement<'_> {
    pub fn has(&self, test: impl Fn(&Op) -> bool) -> bool {
        self.instructions.iter().any(|instruction| test(&instruction.op))
    }

    pub fn synchronises(&self) -> bool {
        self.has(|op| Role::of(op).is_some() || matches!(op, Op::MemoryBarrier(_) | Op::Commit(_)))
    }

    pub fn accesses(&self) -> bool {
        self.has(|op| is_visible(op) && !matches!(op, Op::MemoryBarrier(_)))
    }

    /// Other threads may be waiting for it, or it for them, apart from any whole barrier.
    fn signals(&self) -> bool {
        self.has(|op| match op {
            Op::Barrier(barrier) => barrier.half != Half::Both,
            _ => matches!(op, Op::MemoryBarrier(_)),
        })
    }
}

pub fn words_of(statements: &[Statement]) -> Words {
    let terminators = statements.iter().flat_map(|statement| &statement.terminators);
    let conditions = terminators.filter_map(|terminator| match terminator {
        Terminator::Branch { condition: Operand::Reg(reg), .. } => Some(*reg),
        _ => None,
    });
    Words::of(statements.iter().flat_map(|it| it.instructions.iter().copied())).and_read(conditions)
}

impl<'a> Outline<'a> {
    pub fn of(case: &'a Case) -> Option<Self> {
        let program = case.program()?;
        let text = program.sources.files.first()?.text.as_deref()?;
        let mut statements = BTreeMap::new();
        for (index, function) in launched_functions(case).into_iter().enumerate() {
            add_statements(index, function, &program.sources, &mut statements);
        }
        let mut statements: Vec<Statement> = statements.into_values().collect();
        if program.language == Language::Scenario {
            statements = scenario_statements(text, statements);
        }
        let mut outline = Outline { program, text, statements, points: Vec::new() };
        outline.find_points();
        Some(outline)
    }

    pub fn text_of(&self, statement: usize) -> &'a str {
        &self.text[self.statements[statement].span.clone()]
    }

    pub fn offset(&self, point: Point) -> usize {
        let span = &self.statements[point.statement].span;
        if point.is_after {
            return span.end;
        }
        // Nothing may come between the arguments of a PTX call and the call.
        let is_call = self.statements[point.statement].has(|op| matches!(op, Op::Call { .. }));
        let before = &self.text[..span.start];
        let sequence = is_call.then(|| before.rfind("{ // callseq")).flatten();
        sequence.filter(|&at| !before[at..].contains('}')).unwrap_or(span.start)
    }

    fn find_points(&mut self) {
        let is_scenario = self.program.language == Language::Scenario;
        let (mut classes, mut signals) = (indexmap::IndexSet::new(), 0);
        for (index, statement) in self.statements.iter().enumerate() {
            let jumps = statement.terminators.iter().any(|it| matches!(it, Terminator::Jump(_)));
            let runs_on = self.program.language == Language::Ptx
                && jumps
                && !self.text_of(index).contains("bra");
            let ends_block = !statement.terminators.is_empty() && !runs_on;
            let before =
                is_scenario || statement.accesses() || statement.synchronises() || ends_block;
            for (is_after, is_wanted) in [(false, before), (true, runs_on)] {
                // Only trying it tells whether a scenario takes a statement at some place.
                signals += usize::from(is_after && (is_scenario || statement.signals()));
                if is_wanted && !statement.spins {
                    let class = classes.insert_full((statement.region, signals)).0;
                    self.points.push(Point { statement: index, is_after, class });
                }
            }
        }
    }
}

fn add_statements<'a>(
    index: usize,
    function: &'a Function,
    sources: &Sources,
    statements: &mut BTreeMap<u32, Statement<'a>>,
) {
    let cfg = Cfg::of(function);
    let (dominators, post_dominators) = (cfg.dominators(), cfg.post_dominators());
    let loops = cfg.loops(&dominators);
    let mut works = vec![false; loops.loops.len()];
    for &node in &cfg.order {
        if function.blocks[node].instructions.iter().any(|it| is_work(&it.op)) {
            loops.around(node).for_each(|id| works[id] = true);
        }
    }
    for &node in &cfg.order {
        let is_peer = |&other: &usize| {
            loops.innermost[other] == loops.innermost[node]
                && post_dominators.dominates(node, other)
        };
        let region = (index, dominators.chain(node).filter(is_peer).last().unwrap_or(node));
        let new = |origin: Origin| {
            let frames = sources.frames_of(origin);
            let users = frames.filter(|it| it.line > 0 && sources.file(it.file).is_users);
            let mut lines: Vec<SourceLine> = users.map(|frame| (frame.file, frame.line)).collect();
            lines.reverse();
            let spins = loops.innermost[node].is_some_and(|id| !works[id]);
            let depth = loops.around(node).count();
            Statement { span: origin.span(), region, depth, spins, lines, ..Statement::default() }
        };
        let block = &function.blocks[node];
        for it in &block.instructions {
            statements
                .entry(it.origin.start)
                .or_insert_with(|| new(it.origin))
                .instructions
                .push(it);
        }
        let last = block.terminator_origin;
        statements
            .entry(last.start)
            .or_insert_with(|| new(last))
            .terminators
            .push(&block.terminator);
    }
    statements.remove(&function.origin.start);
}

fn is_work(op: &Op) -> bool {
    match op {
        Op::MemoryBarrier(_) => false,
        Op::Barrier(_) => true,
        Op::Load { access, .. } if access.order != Order::Weak || access.volatile => false,
        Op::Atomic(atomic) if !atomic.old.is_empty() => false,
        _ => is_visible(op),
    }
}

/// A scenario's instructions come from expressions too, so its statements are cut from the text:
/// one starts on each line, and after each `{` and `;`. Those that this case leaves out are dropped.
fn scenario_statements<'a>(text: &str, parts: Vec<Statement<'a>>) -> Vec<Statement<'a>> {
    let mut parts = parts.into_iter().peekable();
    let (mut statements, mut blocks, mut start) = (Vec::<Statement>::new(), Vec::new(), 0);
    for (line, whole) in (1..).zip(text.split_inclusive('\n')) {
        let code = whole.split("//").next().unwrap_or(whole);
        let mut at = start;
        for piece in code.split_inclusive(['{', ';']) {
            let span = at + piece.len() - piece.trim_start().len()..at + piece.trim_end().len();
            let (region, depth) = ((0, blocks.last().copied().unwrap_or(0)), blocks.len());
            let lines = vec![(FileId(0), line)];
            let mut statement = Statement { span, region, depth, lines, ..Statement::default() };
            at += piece.len();
            while let Some(part) = parts.next_if(|part| part.span.start < at) {
                statement.instructions.extend(part.instructions);
                statement.terminators.extend(part.terminators);
            }
            let is_live = !statement.instructions.is_empty() || !statement.terminators.is_empty();
            let ends_live_block = piece.trim_start().starts_with('}')
                && statements.last().is_some_and(|last| last.span.start > region.1);
            if depth > 0 && (is_live || ends_live_block) && !piece.trim().is_empty() {
                statements.push(statement);
            }
            blocks.truncate(blocks.len().saturating_sub(piece.matches('}').count()));
            blocks.extend(piece.ends_with('{').then_some(at - 1));
        }
        start += whole.len();
    }
    statements
}
