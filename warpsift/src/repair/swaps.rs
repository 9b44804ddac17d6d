//! Edits that move compiled synchronisation, with the code that computes its operands, to the other
//! side of the accesses that race.
//!
//! A move swaps two neighbouring runs of lines that the same threads pass through and that share no
//! register. Every copy that the compiler made of a source line moves with it.

use std::ops::Range;

use indexmap::IndexMap;
use warpsift_ir::{Language, Op};
use warpsift_sim::Finding;

use super::edit::{Edit, Editor};
use super::outline::{Outline, SourceLine, Statement, words_of};
use super::source::Node;
use super::splice::{Splice, lead_of};

/// How many levels of inlined calls are looked into for the line to move.
const LEVELS: usize = 3;

/// How many statements that compute a wait's operands may move up with it.
const MOST_OPERANDS: usize = 16;

struct Mover<'a> {
    editor: Editor<'a>,
    outline: &'a Outline<'a>,
    /// By statement: it is the access of a race that should come second, or first.
    races: [Vec<bool>; 2],
}

impl Outline<'_> {
    /// The statements that stand at this place of some finding, and their copies.
    fn named_by(&self, findings: &[&Finding], place: usize) -> Vec<bool> {
        let accesses = || findings.iter().filter_map(|finding| finding.accesses.get(place));
        let is_named = |it: &&Statement| {
            accesses().any(|at| at.origins.first().is_some_and(|at| at.start == it.origin.start))
        };
        let named: Vec<&Statement> = self.statements.iter().filter(is_named).collect();
        let races = |it: &Statement| {
            let is_copy =
                |of: &&Statement| !it.lines.is_empty() && of.lines.last() == it.lines.last();
            it.accesses() && named.iter().any(|other| other.span == it.span || is_copy(other))
        };
        self.statements.iter().map(races).collect()
    }
}

impl Editor<'_> {
    /// Synchronisation goes below an access that should come first, or above one that should come
    /// second. The other way round can end a race too, but with the wrong value.
    pub fn swaps(&self, findings: &[&Finding]) -> Vec<Edit> {
        let outline = &self.source.outline;
        let mover = Mover {
            editor: *self,
            outline,
            races: [1, 0].map(|it| outline.named_by(findings, it)),
        };
        let mut edits: Vec<Edit> = Vec::new();
        for units in mover.units().values() {
            for is_down in [true, false] {
                let mut copies = units.iter().filter_map(|unit| mover.shift(unit, is_down));
                let Some(mut edit) = copies.next() else { continue };
                edit.splices.extend(copies.flat_map(|copy| copy.splices));
                let spans =
                    |edit: &Edit| Vec::from_iter(edit.splices.iter().map(|it| it.span.clone()));
                if edits.iter().all(|known| spans(known) != spans(&edit)) {
                    edits.push(edit);
                }
            }
        }
        edits
    }
}

impl Mover<'_> {
    /// The runs of statements that only synchronise, by their source line or else by their place.
    fn units(&self) -> IndexMap<(&[SourceLine], usize), Vec<Range<usize>>> {
        let statements = &self.outline.statements;
        let mut units: IndexMap<_, Vec<Range<usize>>> = IndexMap::new();
        for level in 1..=LEVELS {
            let mut start = 0;
            let same = |a: &Statement, b: &Statement| {
                a.lines.len() >= level && a.lines.get(..level) == b.lines.get(..level)
            };
            for run in statements.chunk_by(same) {
                let is_sync =
                    run.iter().any(Statement::synchronises) && !run.iter().any(Statement::accesses);
                let key = match run[0].lines.get(..level) {
                    Some(lines) => Some((lines, 0)),
                    None => (level == 1).then_some((&[][..], start)),
                };
                if let Some(key) = key.filter(|_| is_sync) {
                    units.entry(key).or_default().push(start..start + run.len());
                }
                start += run.len();
            }
        }
        units
    }

    fn shift(&self, unit: &Range<usize>, is_down: bool) -> Option<Edit> {
        let before = self.outline.statements[..unit.start].iter().rev();
        let computing = before.take_while(|it| !it.accesses() && !it.synchronises());
        let most = if is_down { 0 } else { computing.take(MOST_OPERANDS).count() };
        (0..=most).find_map(|more| self.swap(unit.start - more..unit.end, is_down))
    }

    /// Moves a unit past the racing accesses that lie between it and the next synchronisation.
    fn swap(&self, unit: Range<usize>, is_down: bool) -> Option<Edit> {
        let (statements, races) = (&self.outline.statements, &self.races[usize::from(is_down)]);
        let region = statements[unit.start].region;
        let cut =
            |index: usize| self.line_start(index).filter(|_| statements[index].region == region);
        // A fence does not hold threads up, so a barrier or a wait may pass it.
        let is_open = |&index: &usize| {
            !statements[index].synchronises()
                || statements[index].has(|op| matches!(op, Op::ProxyFence(_)))
        };
        let (first, middle, end, passed) = if is_down {
            let last =
                (unit.end..statements.len()).take_while(is_open).filter(|&i| races[i]).last()?;
            let end = (last + 1..statements.len()).find(|&index| cut(index).is_some())?;
            (unit.start, unit.end, end, last)
        } else {
            let last = (0..unit.start).rev().take_while(is_open).filter(|&i| races[i]).last()?;
            ((0..=last).rfind(|&index| cut(index).is_some())?, unit.start, unit.end, last)
        };
        let (upper, lower) = (cut(first)?..cut(middle)?, cut(middle)?..cut(end)?);
        let [upper_text, lower_text] =
            [&upper, &lower].map(|span| &self.outline.text[span.clone()]);
        let is_balanced = |text: &str| text.matches('{').count() == text.matches('}').count();
        let leaves_block = self.outline.program.language == Language::Llvm
            && statements[first..end].iter().any(|it| !it.terminators.is_empty());
        let clashes =
            words_of(&statements[first..middle]).clash(&words_of(&statements[middle..end]));
        if leaves_block || clashes || !is_balanced(upper_text) || !is_balanced(lower_text) {
            return None;
        }
        let splice = Splice::new(upper.start..lower.end, [lower_text, upper_text].concat());
        let moved = unit.clone().find(|&it| statements[it].synchronises()).unwrap_or(unit.start);
        Some(self.edit(splice, moved, passed, is_down))
    }

    fn edit(&self, splice: Splice, moved: usize, passed: usize, is_down: bool) -> Edit {
        let source = self.editor.source;
        let [own, other] =
            [moved, passed].map(|it| source.path(&[self.outline.statements[it].origin]));
        let are_neighbours = |(a, b): &(&Node, &Node)| {
            a.file == b.file
                && source.node(**a).block.is_some()
                && source.node(**a).block == source.node(**b).block
        };
        match own.iter().zip(&other).find(|(a, b)| a != b).filter(are_neighbours) {
            Some((&node, &target)) => {
                Edit { splices: vec![splice], ..self.editor.moved_in_source(node, target, is_down) }
            }
            None => {
                let side = if is_down { "below" } else { "above" };
                let words = |line| {
                    format!("move what synchronises on {line} {side} the accesses that race")
                };
                Edit { blocks: true, ..self.editor.in_input(moved, vec![splice], words) }
            }
        }
    }

    /// Where a statement's lines begin, if it is the first on its line. Its line information and the
    /// comment that opens inline assembly come with it.
    fn line_start(&self, index: usize) -> Option<usize> {
        let Outline { text, statements, .. } = self.outline;
        let start = statements.get(index)?.span.start;
        let lead = lead_of(text, start);
        let is_label = lead.trim().strip_suffix(':').is_some_and(|it| !it.contains([' ', '{']));
        if !(lead.trim().is_empty() || is_label) || self.outline.text_of(index).contains("= phi ") {
            return None;
        }
        let belongs = |line: &&str| {
            [".loc", "// begin inline asm"].iter().any(|it| line.trim_start().starts_with(it))
        };
        let above = text[..start - lead.len()].split_inclusive('\n').rev().take_while(belongs);
        Some(start - lead.len() - above.map(str::len).sum::<usize>())
    }
}
