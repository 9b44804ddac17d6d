//! Edits that change one word of a statement, so that it orders more or promises less.

use warpsift_ir::*;

use super::edit::{Edit, Editor, quoted};
use super::remedy::{order_word, scope_name, scope_word};
use super::roles::waits_for_phase;
use super::source::Node;
use super::splice::{Splice, find_word};

/// The scope and the order of whatever has them.
pub fn manner(op: &Op) -> Option<(Scope, Order)> {
    match op {
        Op::Fence(fence) if !fence.barrier_init_only && fence.assumed.is_none() => {
            Some((fence.scope, fence.order))
        }
        Op::Mbarrier(barrier) => Some((barrier.scope, barrier.order)),
        _ => op.access().filter(|it| it.order != Order::Weak).map(|it| (it.scope, it.order)),
    }
}

/// Each word, and what goes in its place.
type Spellings = Vec<(String, String)>;

fn pairs<const N: usize>(pairs: [(&str, &str); N]) -> Spellings {
    pairs.into_iter().map(|(old, new)| (old.to_owned(), new.to_owned())).collect()
}

fn respelt(text: &str, start: usize, spellings: &Spellings) -> Option<Splice> {
    let found = spellings.iter().find_map(|(old, new)| Some((find_word(text, old)?, new)));
    found.map(|(span, new)| Splice::new(start + span.start..start + span.end, new))
}

/// How C++ and Triton write the scopes from a thread up.
const SCOPES_IN_SOURCE: [[&str; 6]; 5] = [
    ["", "", "__threadfence_block", "__threadfence", "__threadfence", "__threadfence_system"],
    [
        "thread_scope_thread",
        "",
        "thread_scope_block",
        "thread_scope_device",
        "thread_scope_device",
        "thread_scope_system",
    ],
    [
        "__HIP_MEMORY_SCOPE_SINGLETHREAD",
        "__HIP_MEMORY_SCOPE_WAVEFRONT",
        "__HIP_MEMORY_SCOPE_WORKGROUP",
        "__HIP_MEMORY_SCOPE_AGENT",
        "__HIP_MEMORY_SCOPE_AGENT",
        "__HIP_MEMORY_SCOPE_SYSTEM",
    ],
    ["\"singlethread\"", "\"wavefront\"", "\"workgroup\"", "\"agent\"", "\"agent\"", "\"\""],
    ["\"cta\"", "\"cta\"", "\"cta\"", "\"gpu\"", "\"gpu\"", "\"sys\""],
];
const ATOMICS: [&str; 11] =
    ["Add", "Sub", "Exch", "Min", "Max", "Inc", "Dec", "CAS", "And", "Or", "Xor"];

impl Editor<'_> {
    /// Changes the instruction at `origins`, and each copy of its statement, by `in_input`.
    ///
    /// The statement is the innermost that has one of the words `in_source`. Without one, the edit is
    /// only put into words, which are given the line.
    pub fn rewriting(
        &self,
        origins: &[Origin],
        in_input: impl Fn(usize) -> Option<Splice>,
        in_source: impl Fn(Node) -> Option<Splice>,
        words: impl FnOnce(String) -> String,
    ) -> Option<Edit> {
        let outline = &self.source.outline;
        let own = outline.statement_of(*origins.first()?)?;
        let (splice, levels) = (in_input(own)?, self.source.levels(origins));
        let nodes = Vec::from_iter(levels.iter().rev().filter_map(|level| level.last().copied()));
        let spelt = match outline.is_scenario() {
            true => nodes.first().map(|&node| (node, splice.clone())),
            false => nodes.iter().find_map(|&node| Some((node, in_source(node)?))),
        };
        let Some(node) = spelt
            .as_ref()
            .map(|it| it.0)
            .or(nodes.last().copied().filter(|_| nodes.len() < 3))
            .or(nodes.first().copied())
        else {
            return Some(self.in_input(own, vec![splice], words));
        };
        let kind = |index: usize| outline.statements[index].op().map(std::mem::discriminant);
        let copies = self.source.anchors_in(node).into_keys().filter(|&it| kind(it) == kind(own));
        let line = spelt.as_ref().map_or(self.line_of(node), |it| {
            (node.file, self.source.file(node.file).line_and_column(it.1.span.start).0)
        });
        Some(Edit {
            words: words(self.line(line)),
            line,
            splices: if outline.is_scenario() {
                vec![splice]
            } else {
                copies.filter_map(in_input).collect()
            },
            in_source: Vec::from_iter(spelt.map(|(node, splice)| (node.file, splice))),
            ..Edit::default()
        })
    }

    fn respelling(
        &self,
        origins: &[Origin],
        in_input: Spellings,
        in_source: Spellings,
        words: impl FnOnce(String) -> String,
    ) -> Option<Edit> {
        let outline = &self.source.outline;
        let in_input = self.with_options(in_input);
        self.rewriting(
            origins,
            |index| {
                respelt(outline.text_of(index), outline.statements[index].span.start, &in_input)
            },
            |node| respelt(self.source.code(node), self.source.node(node).span.start, &in_source),
            words,
        )
    }

    /// In a scenario, an option that can be a word stands for it.
    fn with_options(&self, mut spellings: Spellings) -> Spellings {
        let outline = &self.source.outline;
        let lines = outline.text.lines().take(if outline.is_scenario() { usize::MAX } else { 0 });
        for (name, values) in lines.filter_map(|line| line.strip_prefix("option ")?.split_once('='))
        {
            let values = values.split("//").next().unwrap_or_default();
            let new = spellings
                .iter()
                .find(|(old, _)| find_word(values, old).is_some())
                .map(|it| it.1.clone());
            spellings.extend(new.map(|new| (name.trim().to_owned(), new)));
        }
        spellings
    }

    fn noun(&self, origins: &[Origin]) -> &'static str {
        match self.source.outline.op_at(origins) {
            Some(Op::Fence(_)) => "the fence",
            Some(Op::Load { .. }) => "the load",
            Some(Op::Store { .. }) => "the store",
            Some(Op::Atomic(_)) => "the atomic",
            Some(Op::Barrier(_)) => "the barrier",
            Some(op) if waits_for_phase(op) => "the wait",
            _ => "the arrival",
        }
    }

    pub fn widen_scope(&self, origins: &[Origin], wanted: Scope) -> Option<Edit> {
        let outline = &self.source.outline;
        let (op, language) = (outline.op_at(origins)?, outline.program.language);
        let is_mbarrier = matches!(op, Op::Mbarrier(_));
        let wanted = if is_mbarrier { wanted.min(Scope::Cluster) } else { wanted };
        let (scope, _) = manner(op).filter(|(scope, _)| *scope < wanted)?;
        let in_ptx = [scope, wanted].map(|it| scope_word(it, Language::Ptx));
        let membars = [scope, wanted]
            .map(|it| format!("membar.{}", ["cta", "cta", "cta", "gl", "gl", "sys"][it as usize]));
        let ptx = pairs([(&membars[0], &membars[1]), (in_ptx[0], in_ptx[1])]);
        let (old, new) = (scope_word(scope, language), scope_word(wanted, language));
        let in_input = match language {
            Language::Ptx if is_mbarrier => {
                [ptx.clone(), pairs([(".shared", ".cluster.shared")])].concat()
            }
            Language::Ptx => [
                ptx.clone(),
                pairs([("atom", &format!("atom.{new}")), ("red", &format!("red.{new}"))]),
            ]
            .concat(),
            // A scenario's call may leave its scope out.
            Language::Scenario => {
                pairs([(old, new), (in_ptx[0], new), (")", &format!(", {new})"))])
            }
            Language::Llvm => pairs([(old, new)]),
        };
        let in_input = self.options_first(in_input);
        let named = SCOPES_IN_SOURCE
            .iter()
            .map(|row| (row[scope as usize].to_owned(), row[wanted as usize].to_owned()));
        let suffix = |scope| {
            if scope <= Scope::Cta {
                "_block"
            } else if scope == Scope::System {
                "_system"
            } else {
                ""
            }
        };
        let atomics = ATOMICS.map(|it| {
            (format!("atomic{it}{}", suffix(scope)), format!("atomic{it}{}", suffix(wanted)))
        });
        let words =
            |line| format!("give {} on {line} {} scope", self.noun(origins), scope_name(wanted));
        self.respelling(origins, in_input, named.chain(atomics).chain(ptx).collect(), words)
    }

    /// An option is a better place for a word than the end of a call.
    fn options_first(&self, spellings: Spellings) -> Spellings {
        let (ends, words): (Spellings, Spellings) =
            spellings.into_iter().partition(|it| it.0 == ")");
        [self.with_options(words), ends].concat()
    }

    /// `None` unless the source has a word for it.
    pub fn raise_order(&self, origins: &[Origin], order: Order) -> Option<Edit> {
        let outline = &self.source.outline;
        let op = outline.op_at(origins)?;
        let old = manner(op).map_or(Order::Relaxed, |it| it.1);
        let order =
            if old == Order::Relaxed || order == Order::SeqCst { order } else { Order::AcqRel };
        let (old, new) = (order_word(old), order_word(order));
        let in_input = match (outline.program.language, op) {
            (Language::Scenario, Op::Barrier(_)) => pairs([(" relaxed", "")]),
            (Language::Scenario, Op::Atomic(_)) => {
                self.options_first(pairs([(old, new), (")", &format!(", {new})"))]))
            }
            (Language::Ptx, Op::Fence(_)) => pairs([(old, "sc")]),
            // Of the two orders of a compare-and-swap, the first is that of its success.
            (Language::Llvm, _) => pairs([
                ("monotonic monotonic", &format!("{new} monotonic")),
                ("monotonic", new),
                (old, new),
            ]),
            _ => pairs([(old, new)]),
        };
        let in_c = |order: &str| {
            [
                format!("memory_order_{order}"),
                format!("__ATOMIC_{}", order.to_uppercase()),
                format!("NV_ATOMIC_{}", order.to_uppercase()),
            ]
        };
        let in_source = in_c(old).into_iter().zip(in_c(new)).chain(
            if outline.program.language == Language::Ptx {
                in_input.clone()
            } else {
                pairs([(old, new)])
            },
        );
        let words = |line| format!("give {} on {line} {new} order", self.noun(origins));
        self.respelling(origins, in_input, in_source.collect(), words)
            .filter(|it| !it.in_source.is_empty() || it.is_compilers)
    }

    /// Each lower count of a wait, the highest first.
    pub fn lower_counts(&self, origins: &[Origin]) -> Vec<Edit> {
        /// A count that is out by more is as well mended by 0.
        const MOST_STEPS: u32 = 3;
        let outline = &self.source.outline;
        let Some(&Op::WaitGroups { keep, .. }) = outline.op_at(origins) else { return Vec::new() };
        let edit = |count: u32| {
            let spellings = pairs([(&keep.to_string(), &count.to_string())]);
            let in_input = |index: usize| {
                let text = outline.text_of(index);
                let argument = text.find('(').filter(|_| outline.is_scenario()).map(|open| {
                    let start = outline.statements[index].span.start + open + 1;
                    Splice::new(
                        start..start + text[open + 1..].find([',', ')']).unwrap_or(0),
                        count.to_string(),
                    )
                });
                respelt(text, outline.statements[index].span.start, &spellings).or(argument)
            };
            // The count must be the only number there.
            let in_source = |node| {
                let code = self.source.code(node);
                let words = code.split(|it: char| !it.is_alphanumeric() && !"_%".contains(it));
                let is_alone =
                    words.filter(|it| it.starts_with(|it: char| it.is_ascii_digit())).count() == 1;
                respelt(code, self.source.node(node).span.start, &spellings)
                    .filter(|_| is_alone && !code.contains(['-', '+']))
            };
            let words = |line| {
                format!(
                    "have the wait on {line} leave {} in flight, not {keep}",
                    counted(count.into(), "group")
                )
            };
            self.rewriting(origins, in_input, in_source, words)
        };
        (0..keep)
            .rev()
            .filter(|&count| count == 0 || keep - count <= MOST_STEPS)
            .filter_map(edit)
            .collect()
    }

    /// Of a fence that orders only some spaces.
    pub fn order_all_spaces(&self, origins: &[Origin]) -> Option<Edit> {
        let outline = &self.source.outline;
        let is_partial =
            matches!(outline.op_at(origins)?, Op::Fence(it) if it.spaces != Spaces::ALL);
        let in_input = |index: usize| {
            let (text, start) = (outline.text_of(index), outline.statements[index].span.start);
            let tag = text.find(", !mmra !").map(|tag| {
                let end = text[tag + 1..].find(',').map_or(text.len(), |at| tag + 1 + at);
                Splice::new(start + tag..start + end, "")
            });
            tag.or_else(|| {
                respelt(
                    text,
                    start,
                    &self.with_options(pairs([("shared", "all"), ("global", "all")])),
                )
            })
        };
        let spaces = pairs([(", \"local\"", ""), (", \"global\"", "")]);
        let in_source =
            |node| respelt(self.source.code(node), self.source.node(node).span.start, &spaces);
        let words = |line| format!("have the fence on {line} order every address space");
        self.rewriting(origins, in_input, in_source, words).filter(|_| is_partial)
    }

    /// Of a load through the read-only cache.
    pub fn make_coherent(&self, origins: &[Origin]) -> Option<Edit> {
        self.source.outline.op_at(origins)?.access().filter(|it| it.non_coherent)?;
        let in_input = if self.source.outline.is_scenario() {
            pairs([("nc", "plain")])
        } else {
            pairs([(".nc", "")])
        };
        let words = |line| format!("make the load on {line} a plain one");
        let mut edit =
            self.respelling(origins, in_input, pairs([("__ldg", "*"), (".nc", "")]), words)?;
        if edit.in_source.is_empty() && !edit.is_compilers {
            edit.words += ", by dropping `__restrict__` from its pointer";
        }
        Some(edit)
    }

    /// Lets a barrier pair with any other of its kind, by count and not by place.
    pub fn pair_by_count(&self, origins: &[Origin]) -> Option<Edit> {
        let outline = &self.source.outline;
        let is_whole = |it: &Barrier| {
            it.half == Half::Both
                && it.vote.is_none()
                && matches!(it.participants, Participants::Cta { count: None, .. })
        };
        outline.op_at(origins).filter(|op| matches!(op, Op::Barrier(it) if is_whole(it)))?;
        let in_input = |index: usize| {
            let (text, span) = (outline.text_of(index), &outline.statements[index].span);
            match outline.program.language {
                Language::Scenario => {
                    let kept =
                        text.split_whitespace().filter(|word| !word.starts_with("instance="));
                    Some(Splice::new(
                        span.clone(),
                        Vec::from_iter(kept).join(" ") + " instance=any",
                    ))
                }
                _ => respelt(
                    text,
                    span.start,
                    &pairs([("bar.sync", "barrier.sync"), (".aligned", "")]),
                ),
            }
        };
        let spellings =
            pairs([("__syncthreads()", "__barrier_sync(0)"), ("bar.sync", "barrier.sync")]);
        let in_source =
            |node| respelt(self.source.code(node), self.source.node(node).span.start, &spellings);
        let words =
            |line| format!("let the barrier on {line} pair by count, wherever the others stand");
        self.rewriting(origins, in_input, in_source, words).filter(|it| !it.in_source.is_empty())
    }

    /// Drops a false `restrict`.
    pub fn drop_restrict(
        &self,
        origins: &[Origin],
        launch: usize,
        id: RestrictScopeId,
    ) -> Option<Edit> {
        let (source, outline) = (self.source, &self.source.outline);
        let RestrictScope { name, origin, .. } =
            outline.program.restrict_scopes.get(id.0 as usize)?;
        if outline.is_scenario() {
            let span = origin.start as usize..origin.end as usize - name.len();
            let (line, splice) = (
                (FileId(0), source.file(FileId(0)).line_and_column(span.start).0),
                Splice::new(span, ""),
            );
            let words = format!(
                "drop {} from `{name}` on {}",
                quoted(&outline.text[splice.span.clone()]),
                self.line(line)
            );
            return Some(Edit {
                words,
                line,
                splices: vec![splice.clone()],
                in_source: vec![(FileId(0), splice)],
                ..Edit::default()
            });
        }
        let declared = source.path(origins).into_iter().rev().find_map(|node| {
            let before = &source.text(node.file)[..source.node(node).span.start];
            let spellings = ["__restrict__ ", "__restrict "].into_iter();
            let found = spellings.filter_map(|it| {
                find_word(before, &format!("{it}{name}")).map(|at| at.start..at.start + it.len())
            });
            Some((node.file, Splice::new(found.max_by_key(|it| it.start)?, "")))
        });
        let line = declared
            .as_ref()
            .map(|(file, it)| (*file, source.file(*file).line_and_column(it.span.start).0));
        let place = line.map(|it| format!(" on {}", self.line(it))).unwrap_or_default();
        Some(Edit {
            words: format!("drop `__restrict__` from `{name}`{place}"),
            line: line.unwrap_or_default(),
            change: Some(warpsift_sim::JobChange::DropRestrict { launch, restrict_scope: id }),
            in_source: Vec::from_iter(declared),
            ..Edit::default()
        })
    }
}
