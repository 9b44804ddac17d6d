//! Edits that make a statement order more than it does, by changing one word of it.

use std::ops::Range;

use warpsift_ir::*;

use super::edit::{Action, Edit};
use super::outline::{Outline, Point};
use super::remedy::{Remedy, scope_word};

const SCOPES: [Scope; 5] = [Scope::Thread, Scope::Warp, Scope::Cta, Scope::Cluster, Scope::Device];

/// Where a whole word last stands in some text, as `cta` does in `fence.cta` but not `shared::cta`.
fn find_word(text: &str, word: &str) -> Option<Range<usize>> {
    let is_part = |c: char| c.is_alphanumeric() || "_:%!".contains(c);
    let mut spans = text.rmatch_indices(word).map(|(at, _)| at..at + word.len());
    spans.find(|it| !text[..it.start].ends_with(is_part) && !text[it.end..].starts_with(is_part))
}

/// The scope and the order of whatever has them.
fn manner(op: &Op) -> Option<(Scope, Order)> {
    match op {
        Op::Fence(fence) if !fence.barrier_init_only => Some((fence.scope, fence.order)),
        Op::MemoryBarrier(barrier) => Some((barrier.scope, barrier.order)),
        _ => op.access().filter(|it| it.order != Order::Weak).map(|it| (it.scope, it.order)),
    }
}

struct Rewriter<'a> {
    outline: &'a Outline<'a>,
    statement: usize,
    op: &'a Op,
    start: usize,
    text: &'a str,
}

impl Rewriter<'_> {
    fn replace(&self, word: &str, new: &str, summary: String) -> Option<Edit> {
        let found = find_word(self.text, word)?;
        let span = self.start + found.start..self.start + found.end;
        Some(self.outline.rewriting(self.statement, span, new, summary))
    }

    fn widen_scope(&self, wanted: Scope) -> Option<Edit> {
        let language = self.outline.program.language;
        let is_mbarrier = matches!(self.op, Op::MemoryBarrier(_));
        let wanted = if is_mbarrier { wanted.min(Scope::Cluster) } else { wanted };
        let (scope, _) = manner(self.op).filter(|(scope, _)| *scope < wanted)?;
        let word = match scope_word(wanted, language) {
            "gpu" if self.text.contains("membar") => "gl",
            word => word,
        };
        let summary = format!("widen the scope to the {}", scope_word(wanted, Language::Scenario));
        let mut edit =
            self.replace(scope_word(*SCOPES.get(scope as usize)?, language), word, summary)?;
        if let (Op::Fence(_), [in_source]) = (self.op, &mut edit.in_source[..]) {
            in_source.action = Action::Replace(Remedy::Fence(wanted));
        }
        Some(edit)
    }

    fn raise_order(&self) -> Option<Edit> {
        let orders: &[&str] = match self.op {
            Op::Load { .. } => &["acquire"],
            Op::Atomic(atomic) if !atomic.old.is_empty() => &["acq_rel", "acquire", "release"],
            Op::MemoryBarrier(barrier) => match barrier.op {
                MemoryBarrierOp::Test { .. } => &["acquire"],
                MemoryBarrierOp::Arrive { .. } => &["release"],
                _ => &[],
            },
            Op::Barrier(_) if self.outline.program.language == Language::Scenario => &[""],
            Op::Store { .. } | Op::Atomic(_) | Op::Barrier(_) => &["release"],
            _ => &[],
        };
        let relaxed =
            if self.outline.program.language == Language::Llvm { "monotonic" } else { "relaxed" };
        // Of the two orders of a compare-and-swap, the first is that of its success.
        let first = self.text.find(relaxed)? + relaxed.len();
        let head = Rewriter { text: &self.text[..first], ..*self };
        let edit = |order: &&str| {
            let wanted = if order.is_empty() { "order memory" } else { order };
            head.replace(relaxed, order, format!("make it {wanted}, not relaxed"))
        };
        best_of(orders.iter().filter_map(edit))
    }

    fn wait_for_more(&self) -> Option<Edit> {
        let &Op::WaitGroups { keep, .. } = self.op else { return None };
        let edit = |count: u32| {
            let summary = format!("leave {count} in flight, not {keep}");
            self.replace(&keep.to_string(), &count.to_string(), summary)
        };
        best_of((0..keep.min(1)).chain((1..keep.min(8)).rev()).filter_map(edit))
    }

    fn order_all_spaces(&self) -> Option<Edit> {
        let tag = self.text.find(", !mmra !").filter(|_| matches!(self.op, Op::Fence(_)))?;
        let end = self.text[tag + 1..].find(',').map_or(self.text.len(), |at| tag + 1 + at);
        let summary = "make the fence order every address space".to_owned();
        Some(self.outline.rewriting(
            self.statement,
            self.start + tag..self.start + end,
            "",
            summary,
        ))
    }
}

/// The first edit, with the others as its cheaper forms.
fn best_of(mut edits: impl Iterator<Item = Edit>) -> Option<Edit> {
    let first = edits.next()?;
    Some(Edit { cheaper: edits.collect(), ..first })
}

impl Outline<'_> {
    /// For threads that are this far apart. Some may not be readable.
    pub fn strengthenings(&self, distance: Scope) -> Vec<Edit> {
        let mut edits: Vec<Edit> = Vec::new();
        for (statement, it) in self.statements.iter().enumerate() {
            for Instruction { op, origin, .. } in &it.instructions {
                let (start, text) = (origin.start as usize, &self.text[origin.span()]);
                let rewriter = Rewriter { outline: self, statement, op, start, text };
                let (scope, order) = (rewriter.widen_scope(distance), rewriter.raise_order());
                edits.extend(
                    [scope, order, rewriter.wait_for_more(), rewriter.order_all_spaces()]
                        .into_iter()
                        .flatten(),
                );
            }
        }
        edits.sort_by_key(|edit| edit.splices[0].span.start);
        edits.dedup_by_key(|edit| edit.splices[0].span.start);
        edits
    }

    /// Puts a wider barrier in place of a whole warp's or CTA's that stands at this point.
    pub fn widening(&self, point: Point, remedy: &Remedy) -> Option<Edit> {
        let statement = self.statements.get(point.statement).filter(|_| !point.is_after)?;
        let (instruction, scope) = statement.instructions.iter().find_map(|it| match &it.op {
            Op::Barrier(barrier) if barrier.half == Half::Both && barrier.vote.is_none() => {
                match barrier.participants {
                    Participants::Warp { .. } => Some((it, Scope::Warp)),
                    Participants::Cta { count: None, .. } => Some((it, Scope::Cta)),
                    _ => None,
                }
            }
            _ => None,
        })?;
        let span = instruction.origin.span();
        let is_wider = matches!(remedy, Remedy::Barrier(wider) if *wider > scope);
        let code = remedy
            .in_input(self.program.language)
            .filter(|_| is_wider && instruction.guard.is_none())?;
        let code = code.join(&self.separator(span.start));
        let mut edit =
            self.rewriting(point.statement, span, &code, format!("make it {}", remedy.name()));
        edit.cost.weight = 2 * remedy.weight();
        edit.in_source.iter_mut().for_each(|it| it.action = Action::Replace(remedy.clone()));
        Some(edit)
    }
}
