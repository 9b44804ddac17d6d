//! The input as statements, and the ways that lead from one access or barrier to the next.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use warpsift_ir::cfg::Cfg;
use warpsift_ir::*;

use super::roles::{is_strong, wide_barrier};
use crate::placement::{Role, Words, is_visible};

pub type SourceLine = (FileId, u32);

#[derive(Default)]
pub struct Statement<'a> {
    pub origin: Origin,
    pub span: Range<usize>,
    pub instructions: Vec<&'a Instruction>,
    pub terminators: Vec<&'a Terminator>,
    /// Statements of one region are run by the same threads, equally often.
    pub region: (usize, usize),
    /// It lies in a loop that only polls.
    pub spins: bool,
    /// The line that it was compiled from, after the lines of the calls that lead there.
    pub lines: Vec<SourceLine>,
    /// For an anchor, the anchors that can come just before and just after it.
    pub previous: Vec<usize>,
    pub next: Vec<usize>,
    /// It is an anchor that can be the first of its function.
    pub is_first: bool,
}

/// A place in the input where something can be inserted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Point {
    pub statement: usize,
    pub is_after: bool,
}

pub struct Outline<'a> {
    pub program: &'a Program,
    pub text: &'a str,
    /// In the order of the text. A scenario has one for each copy that inlining made, in their order.
    pub statements: Vec<Statement<'a>>,
    /// The statements that a compiler keeps in their order: accesses, synchronisation and branches.
    pub anchors: Vec<usize>,
}

impl Statement<'_> {
    pub fn has(&self, test: impl Fn(&Op) -> bool) -> bool {
        self.instructions.iter().any(|instruction| test(&instruction.op))
    }

    pub fn synchronises(&self) -> bool {
        self.has(|op| Role::of(op).is_some() || matches!(op, Op::Mbarrier(_)))
    }

    pub fn accesses(&self) -> bool {
        self.has(|op| is_visible(op) && !matches!(op, Op::Mbarrier(_)))
    }

    pub fn branches(&self) -> bool {
        self.terminators.iter().any(|it| matches!(it, Terminator::Branch { .. }))
    }

    /// The access, or else what synchronises.
    pub fn op(&self) -> Option<&Op> {
        let ops = || self.instructions.iter().map(|it| &it.op);
        let synchronises = |op: &&Op| Role::of(op).is_some();
        ops().find(|op| is_visible(op)).or_else(|| ops().rfind(synchronises))
    }

    fn is_anchor(&self, has_lines: bool) -> bool {
        let ends = self
            .terminators
            .iter()
            .any(|it| matches!(it, Terminator::Return(_) | Terminator::Exit));
        // A branch with no line belongs to no statement of the source.
        self.accesses()
            || self.synchronises()
            || ends
            || self.branches() && !(has_lines && self.lines.is_empty())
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

/// Statements by their offset, or in a scenario by their turn, and the ways between them.
#[derive(Default)]
struct Draft<'a> {
    statements: BTreeMap<u32, Statement<'a>>,
    ways: Vec<(Option<u32>, u32)>,
}

impl<'a> Outline<'a> {
    /// Of these functions of a program.
    pub fn of(program: &'a Program, functions: &[&'a Function]) -> Option<Self> {
        let text = program.sources.files.first()?.text.as_deref()?;
        let mut draft = Draft::default();
        for (index, function) in functions.iter().enumerate() {
            draft.add_function(index, function, program);
        }
        let indices: HashMap<u32, usize> = draft.statements.keys().copied().zip(0..).collect();
        let mut before = vec![Vec::new(); indices.len()];
        for (from, to) in draft.ways.into_iter().filter(|&(from, to)| from != Some(to)) {
            before[indices[&to]].push(from.map(|from| indices[&from]));
        }
        let statements = Vec::from_iter(draft.statements.into_values());
        let mut outline = Outline { program, text, statements, anchors: Vec::new() };
        outline.link_anchors(&before);
        Some(outline)
    }

    fn link_anchors(&mut self, before: &[Vec<Option<usize>>]) {
        let has_lines = self.statements.iter().any(|it| !it.lines.is_empty());
        let is_anchor = Vec::from_iter(self.statements.iter().map(|it| it.is_anchor(has_lines)));
        self.anchors = (0..is_anchor.len()).filter(|&index| is_anchor[index]).collect();
        let mut seen_from = vec![usize::MAX; is_anchor.len()];
        for &anchor in &self.anchors {
            let mut pending = before[anchor].clone();
            while let Some(earlier) = pending.pop() {
                match earlier {
                    None => self.statements[anchor].is_first = true,
                    Some(earlier)
                        if std::mem::replace(&mut seen_from[earlier], anchor) == anchor => {}
                    Some(earlier) if is_anchor[earlier] => {
                        self.statements[anchor].previous.push(earlier);
                        self.statements[earlier].next.push(anchor);
                    }
                    Some(earlier) => pending.extend(&before[earlier]),
                }
            }
        }
    }

    pub fn is_scenario(&self) -> bool {
        self.program.language == Language::Scenario
    }

    pub fn text_of(&self, statement: usize) -> &'a str {
        &self.text[self.statements[statement].span.clone()]
    }

    /// The anchor that holds an instruction. In a scenario, it is the first copy of it.
    pub fn statement_of(&self, origin: Origin) -> Option<usize> {
        let is_it = |it: &Statement| {
            it.origin == origin || !self.is_scenario() && it.origin.start == origin.start
        };
        self.anchors.iter().copied().find(|&index| is_it(&self.statements[index]))
    }

    pub fn op_at(&self, origins: &[Origin]) -> Option<&Op> {
        self.statements[self.statement_of(*origins.first()?)?].op()
    }

    /// Whether a load is all that its loop does.
    pub fn polls(&self, load: usize) -> bool {
        let own = &self.statements[load];
        let leads_back = |&branch: &usize| {
            self.statements[branch].branches() && self.statements[branch].next.contains(&load)
        };
        own.has(|op| matches!(op, Op::Load { .. })) && own.next.iter().any(leads_back)
    }

    /// Two instructions, or the calls that lead to them, in the function where their ways part.
    pub fn parting(&self, first: &[Origin], second: &[Origin]) -> Option<[usize; 2]> {
        let mut levels = first.iter().rev().zip(second.iter().rev());
        let (a, b) = levels.find(|(a, b)| a != b).or(first.first().zip(second.first()))?;
        Some([self.statement_of(*a)?, self.statement_of(*b)?])
    }

    /// Whether a thread can go from one anchor to another past no CTA barrier and none of these
    /// points, which are sorted.
    pub fn is_open(&self, [from, to]: [usize; 2], points: &[Point]) -> bool {
        let is_closed = |statement: usize, is_after| {
            points.binary_search(&Point { statement, is_after }).is_ok()
        };
        let holds_all = |op: &Op| wide_barrier(op).is_some_and(|it| it.half == Half::Both);
        let (mut seen, mut pending) = (vec![false; self.statements.len()], vec![from]);
        while let Some(index) = pending.pop() {
            for &next in self.statements[index].next.iter().filter(|_| !is_closed(index, true)) {
                if is_closed(next, false) || std::mem::replace(&mut seen[next], true) {
                    continue;
                }
                if next == to {
                    return true;
                }
                pending.extend((!self.statements[next].has(holds_all)).then_some(next));
            }
        }
        false
    }

    /// The lines of the anchors on each side of a point, in the function where their calls part.
    pub fn lines_round(&self, point: Point) -> Option<[SourceLine; 2]> {
        let next =
            self.anchors.partition_point(|&it| it < point.statement + usize::from(point.is_after));
        let (before, after) = self.anchors.split_at(next);
        let lines =
            |&index: &usize| Some(&self.statements[index].lines).filter(|it| !it.is_empty());
        let (upper, lower) = (before.iter().rev().find_map(lines)?, after.iter().find_map(lines)?);
        let (&upper, &lower) = upper.iter().zip(lower).find(|(a, b)| a != b)?;
        (upper.0 == lower.0 && upper.1 < lower.1).then_some([upper, lower])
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
}

impl<'a> Draft<'a> {
    fn add_function(&mut self, index: usize, function: &'a Function, program: &Program) {
        let cfg = Cfg::of(function);
        let (dominators, post_dominators) = (cfg.dominators(), cfg.post_dominators());
        let loops = cfg.loops(&dominators);
        let mut works = vec![false; loops.loops.len()];
        for &node in &cfg.order {
            if function.blocks[node].instructions.iter().any(|it| is_work(&it.op)) {
                loops.around(node).for_each(|id| works[id] = true);
            }
        }
        let (mut ends, mut regions) = (HashMap::new(), vec![0; cfg.nodes()]);
        for &node in &cfg.order {
            let own_loop = loops.innermost[node];
            let header = own_loop.map_or(0, |id| loops.loops[id].header);
            let always_leads_here = |&other: &usize| {
                dominators.dominates(header, other) && post_dominators.dominates(node, other)
            };
            let mut earlier = dominators.chain(node).skip(1).take_while(always_leads_here);
            let peer = earlier.find(|&other| loops.innermost[other] == own_loop);
            regions[node] = peer.map_or(node, |peer| regions[peer]);
            let region = (index, regions[node]);
            let spins = loops.innermost[node].is_some_and(|id| !works[id]);
            let block = &function.blocks[node];
            let parts = block.instructions.iter().map(|it| (it.origin, Some(it)));
            let (mut first, mut last) = (None, None::<(u32, Origin)>);
            for (origin, instruction) in parts.chain([(block.terminator_origin, None)]) {
                let key = match last {
                    _ if program.language != Language::Scenario => origin.start,
                    Some((key, same)) if same == origin => key,
                    _ => self.statements.len() as u32,
                };
                let statement = self.statements.entry(key).or_insert_with(|| {
                    let origins = [origin];
                    let frames = program.sources.source_frames(&origins);
                    let mut lines = Vec::from_iter(frames.map(|frame| (frame.file, frame.line)));
                    lines.reverse();
                    Statement {
                        origin,
                        span: origin.span(),
                        region,
                        spins,
                        lines,
                        ..Statement::default()
                    }
                });
                match instruction {
                    Some(instruction) => statement.instructions.push(instruction),
                    None => statement.terminators.push(&block.terminator),
                }
                self.ways.extend(last.map(|(last, _)| (Some(last), key)));
                (first, last) = (first.or(Some(key)), Some((key, origin)));
            }
            ends.extend(first.zip(last).map(|(first, last)| (node, (first, last.0))));
        }
        self.ways.push((None, ends[&0].0));
        for &node in &cfg.order {
            self.ways.extend(
                cfg.successors[node]
                    .iter()
                    .filter_map(|to| Some((Some(ends[&node].1), ends.get(to)?.0))),
            );
        }
    }
}

fn is_work(op: &Op) -> bool {
    match op {
        Op::Mbarrier(_) => false,
        Op::Barrier(_) => true,
        Op::Load { .. } if is_strong(op) => false,
        Op::Atomic(atomic) if !atomic.old.is_empty() => false,
        _ => is_visible(op),
    }
}
