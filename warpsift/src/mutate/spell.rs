//! Mutations as edits of the input's text. Whoever uses one must check that it reads as meant.

use std::collections::BTreeSet;
use std::ops::Range;

use warpsift_ir::{Half, Instruction, Language, MbarrierAction, Op, Order, Program, Scope};

use super::weaken::{Weakening, order_with};
use crate::placement::{Change, Role, Site};
use crate::repair::{Remedy, Splice, changed_operand, find_word, manner, order_word, scope_word};

pub struct Speller<'a> {
    pub text: &'a str,
    pub language: Language,
}

fn instructions(program: &Program) -> impl Iterator<Item = &Instruction> {
    program.functions.iter().flat_map(|it| &it.blocks).flat_map(|it| &it.instructions)
}

/// The text with the first of these words that it has replaced.
fn respelt(text: &str, spellings: &[(&str, &str)]) -> Option<String> {
    let (span, new) = spellings.iter().find_map(|(old, new)| Some((find_word(text, old)?, new)))?;
    Some([&text[..span.start], new, &text[span.end..]].concat())
}

impl Speller<'_> {
    /// `program` is the input's own, and `changed` has this change alone.
    pub fn change(
        &self,
        change: Change,
        site: &Site,
        program: &Program,
        changed: &Program,
    ) -> Option<Vec<Splice>> {
        let is_part = |it: &Instruction| {
            site.statements.contains(&it.origin.start) && Role::of(&it.op).is_some()
        };
        let mut splices = Vec::new();
        for block in changed.functions.iter().flat_map(|it| &it.blocks).map(|it| &it.instructions) {
            let mut parts =
                Vec::from_iter(block.iter().filter(|it| is_part(it)).map(|it| self.span_of(it)));
            parts.sort_by_key(|it| it.start);
            parts.dedup();
            let Some(last) = parts.last() else { continue };
            let all = Vec::from_iter(parts.iter().map(|it| &self.text[it.clone()])).join("\n");
            match change {
                Change::Duplicate => splices.push(self.beside(last.clone(), true, &all)),
                Change::Move(distance) => {
                    let passed = match distance > 0 {
                        true => block.iter().take_while(|it| !is_part(it)).last(),
                        false => block.iter().rev().take_while(|it| !is_part(it)).last(),
                    };
                    let Some(passed) = passed else { continue };
                    splices.extend(parts.into_iter().map(|it| Splice::new(it, self.nothing())));
                    splices.push(self.beside(self.span_of(passed), distance > 0, &all));
                }
                _ => {}
            }
        }
        if !matches!(change, Change::Duplicate | Change::Move(_)) {
            let mut seen = BTreeSet::new();
            for part in
                instructions(program).filter(|it| is_part(it) && seen.insert(it.origin.start))
            {
                splices.push(self.replacement(change, part, site.role)?);
            }
        }
        Some(splices)
    }

    /// A statement of LLVM IR is a whole line.
    fn span_of(&self, instruction: &Instruction) -> Range<usize> {
        let span = instruction.origin.start as usize..instruction.origin.end as usize;
        if self.language == Language::Llvm { self.line_of(span) } else { span }
    }

    fn line_of(&self, span: Range<usize>) -> Range<usize> {
        let length = self.text[span.end..].lines().next().map_or(0, str::len);
        self.text[..span.start].rfind('\n').map_or(0, |at| at + 1)..span.end + length
    }

    /// A scenario's statement may have a label before it, and a condition after it.
    fn nothing(&self) -> &'static str {
        if self.language == Language::Scenario { "barrier none" } else { "" }
    }

    /// Puts code after or before a statement. In a scenario the span may be only a part of one.
    fn beside(&self, span: Range<usize>, is_after: bool, code: &str) -> Splice {
        let span = if self.language == Language::Scenario { self.line_of(span) } else { span };
        match is_after {
            true => Splice::new(span.end..span.end, format!("\n{code}")),
            false => Splice::new(span.start..span.start, format!("{code}\n")),
        }
    }

    fn replacement(&self, change: Change, part: &Instruction, role: Role) -> Option<Splice> {
        let (span, text) = (self.span_of(part), &self.text[self.span_of(part)]);
        let new = match (change, &part.op) {
            (Change::Remove, Op::Mbarrier(barrier)) => match (&barrier.op, self.language) {
                (MbarrierAction::Test { done: Some(_), .. }, Language::Ptx) => {
                    let (opcode, operands) = text.split_at(text.find("mbarrier")?);
                    let done =
                        operands.split([' ', '\t', ',']).filter(|it| !it.is_empty()).nth(1)?;
                    format!("{opcode}setp.eq.u32 {done}, 0, 0;")
                }
                (MbarrierAction::Test { done: Some(_), .. }, _) => "true".into(),
                _ => self.nothing().into(),
            },
            (Change::Narrow(scope), Op::Barrier(barrier)) if barrier.half != Half::Arrive => {
                Remedy::Barrier(scope).in_input(self.language)?.join("\n")
            }
            (Change::Narrow(scope), Op::Fence(_)) if role != Role::Barrier => {
                self.with_scope(part, scope)?
            }
            (Change::StripFences, Op::Mbarrier(_)) => self.with_order(part, Order::Relaxed)?,
            (Change::StripFences, Op::Barrier(barrier)) => match self.language {
                Language::Scenario => format!("{text} fences=none"),
                Language::Ptx if barrier.half == Half::Arrive => respelt(
                    text,
                    &[("release", "relaxed"), ("cluster.arrive", "cluster.arrive.relaxed")],
                )?,
                Language::Ptx if barrier.half == Half::Both => return None,
                _ => text.into(),
            },
            (Change::Remove | Change::Narrow(_) | Change::StripFences, _) => self.nothing().into(),
            (Change::Keep(groups), Op::WaitGroups { keep, .. }) => {
                let (groups, call) =
                    (groups.to_string(), format!("commit_group(); wait_group({groups})"));
                let ptx = format!("commit_group; cp.async.wait_group {groups}");
                respelt(
                    text,
                    &[(&keep.to_string(), &groups), ("wait_all()", &call), ("wait_all", &ptx)],
                )?
            }
            (Change::FlipPhase, _) => return self.with_operand(part, ["xor.b32", "^"], 1),
            _ => text.into(),
        };
        Some(Splice::new(span, new))
    }

    pub fn weakening(&self, weakening: Weakening, it: &Instruction) -> Option<Splice> {
        let text = &self.text[self.span_of(it)];
        let new = match (weakening, &it.op) {
            (Weakening::Scope(scope), _) => self.with_scope(it, scope)?,
            (Weakening::Order { acquires, releases }, _) => {
                self.with_order(it, order_with(acquires, releases))?
            }
            (Weakening::Arrivals(more), Op::Mbarrier(_)) => {
                let spellings = if more > 0 { ["add.u32", "+"] } else { ["sub.u32", "-"] };
                return self.with_operand(it, spellings, more.unsigned_abs().into());
            }
            (Weakening::Arrivals(more), _) => {
                let mut words = text.rsplit(|c: char| !c.is_alphanumeric() && c != '_');
                let count: i32 = words.find_map(|word| word.parse().ok())?;
                respelt(text, &[(&count.to_string(), &(count + more).to_string())])?
            }
        };
        Some(Splice::new(self.span_of(it), new))
    }

    fn with_operand(&self, it: &Instruction, spellings: [&str; 2], amount: u64) -> Option<Splice> {
        changed_operand(self.text, self.span_of(it), self.language, spellings, amount)
    }

    fn with_order(&self, it: &Instruction, order: Order) -> Option<String> {
        let (text, (scope, old)) = (&self.text[self.span_of(it)], manner(&it.op)?);
        let (old, new, scope) =
            (order_word(old), order_word(order), scope_word(scope, self.language));
        match (self.language, &it.op) {
            (Language::Ptx, Op::Fence(_)) => Some(format!("fence.{new}.{scope};")),
            (Language::Ptx, _) => {
                respelt(text, &[(old, new), (".shared", &format!(".{new}.{scope}.shared"))])
            }
            // A compare-and-swap has two, and that of its failure may be no stronger.
            (Language::Llvm, _) if text.contains("cmpxchg") => {
                let (head, tail) = text.split_once(&format!(" {old} "))?;
                let new = new.replace("relaxed", "monotonic");
                Some(format!("{head} {new} monotonic{}", &tail[tail.find(',')?..]))
            }
            (Language::Llvm, _) => respelt(text, &[(old, &new.replace("relaxed", "monotonic"))]),
            (Language::Scenario, _) => respelt(
                text,
                &[(old, new), ("fence", &format!("fence {new}")), (")", &format!(", {new})"))],
            ),
        }
    }

    fn with_scope(&self, it: &Instruction, scope: Scope) -> Option<String> {
        let (text, (old, order)) = (&self.text[self.span_of(it)], manner(&it.op)?);
        let (old, new) = (scope_word(old, self.language), scope_word(scope, self.language));
        match (self.language, &it.op) {
            (Language::Ptx, Op::Fence(_)) => {
                Some(format!("fence.{}.{new};", order_word(order).replace("seq_cst", "sc")))
            }
            (Language::Ptx, _) => respelt(
                text,
                &[(old, new), ("atom", &format!("atom.{new}")), ("red", &format!("red.{new}"))],
            ),
            (Language::Llvm, _) if old.is_empty() => {
                let order = order_word(order).replace("relaxed", "monotonic");
                Some(text.replacen(
                    &format!(" {order}"),
                    &format!(" syncscope(\"{new}\") {order}"),
                    1,
                ))
            }
            (Language::Scenario, Op::Fence(_)) => {
                respelt(text, &[(old, new)]).or(Some(format!("{text} {new}")))
            }
            _ => respelt(text, &[(old, new), (")", &format!(", {new})"))]),
        }
    }
}
