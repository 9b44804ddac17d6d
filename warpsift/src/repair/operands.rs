//! Edits of what an access or an mbarrier does: atomics in place of plain accesses, and
//! another parity or count of bytes.

use std::ops::Range;

use indexmap::IndexSet;
use warpsift_ir::*;
use warpsift_readers::statements::Form;

use super::edit::{Edit, Editor};
use super::remedy::{Dialect, Remedy, scope_word};
use super::roles::waits_for_phase;
use super::source::Node;
use super::splice::Splice;
use super::splice::find_word;

/// The opcode of a PTX instruction, and its operands.
fn parts(text: &str) -> Option<(&str, Vec<&str>)> {
    let (opcode, rest) = text.trim_end_matches(';').split_once(char::is_whitespace)?;
    Some((opcode, rest.split(',').map(str::trim).collect()))
}

/// Where the arguments of the call that some text is lie in it.
fn arguments(text: &str) -> Vec<Range<usize>> {
    let (mut all, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, character) in text.char_indices() {
        depth += i32::from("([".contains(character));
        if depth == 1 && "(,)".contains(character) {
            all.extend((character != '(').then_some(start..at));
            start = at + 1 + usize::from(text[at + 1..].starts_with(' '));
        }
        depth -= i32::from(")]".contains(character));
    }
    all
}

/// The updates that have an atomic form: the operator, and its name in PTX and scenarios, and in CUDA.
const UPDATES: [[&str; 3]; 4] =
    [["+=", "add", "Add"], ["|=", "or", "Or"], ["&=", "and", "And"], ["^=", "xor", "Xor"]];

/// The place, the amount and the operation of `place += amount`, `place++` and the like.
fn update(code: &str) -> Option<(&str, &str, [&'static str; 3])> {
    let code = code.trim_end_matches(';');
    let by_one = code.strip_suffix("++").or_else(|| code.strip_prefix("++"));
    let compound = UPDATES.into_iter().find_map(|it| Some((code.split_once(it[0])?, it)));
    let ((place, amount), operation) = compound.or(by_one.map(|it| ((it, "1"), UPDATES[0])))?;
    (!amount.contains('=')).then(|| (place.trim(), amount.trim(), operation))
}

/// Changes the last operand of an operation on an mbarrier, by an opcode of PTX or an operator.
pub fn changed_operand(
    input: &str,
    span: Range<usize>,
    language: Language,
    [in_ptx, operator]: [&str; 2],
    amount: u64,
) -> Option<Splice> {
    let (text, start) = (&input[span.clone()], span.start);
    if language == Language::Scenario {
        let all = arguments(text);
        let named = all.iter().find_map(|it| {
            Some(it.end - text[it.clone()].strip_prefix("expect_tx=")?.len()..it.end)
        });
        let span = named.or(all.get(1).cloned())?;
        return Some(Splice::new(
            start + span.start..start + span.end,
            format!("({}) {operator} {amount}", &text[span]),
        ));
    }
    let (head, rest) = text.trim_end_matches(';').split_once(']')?;
    let (operand, tail) =
        rest.trim_start().strip_prefix(',').map(|it| it.split_once(',').unwrap_or((it, "")))?;
    let tail = if tail.is_empty() { String::new() } else { format!(",{tail}") };
    let change = format!(".reg .b32 changed; {in_ptx} changed,{operand}, {amount};");
    Some(Splice::new(span, format!("{{ {change} {head}], changed{tail}; }}")))
}

impl Editor<'_> {
    fn splice(&self, statement: usize, text: String) -> Splice {
        Splice::new(self.source.outline.statements[statement].span.clone(), text)
    }

    /// The simple statement that an instruction of a scenario is in.
    fn simple_statement(&self, origins: &[Origin]) -> Option<Node> {
        self.source.path(origins).pop().filter(|&it| self.source.node(it).form == Form::Simple)
    }

    /// Makes a plain load or store a relaxed atomic.
    pub fn make_atomic(&self, origins: &[Origin], scope: Scope) -> Option<Edit> {
        let outline = &self.source.outline;
        let op = outline.op_at(origins)?;
        op.access().filter(|it| it.order == Order::Weak && !it.volatile)?;
        let (is_load, language) = (matches!(op, Op::Load { .. }), outline.program.language);
        let (noun, word) = (if is_load { "load" } else { "store" }, scope_word(scope, language));
        let in_input = |index: usize| {
            let text = outline.text_of(index);
            let new = match language {
                Language::Ptx => {
                    let opcode = if is_load { "ld." } else { "st." };
                    text.replace(".weak", "").replacen(
                        opcode,
                        &format!("{opcode}relaxed.{word}."),
                        1,
                    )
                }
                Language::Llvm => text
                    .replacen(&format!("{noun} "), &format!("{noun} atomic "), 1)
                    .replacen(", align", &format!(" syncscope(\"{word}\") monotonic, align"), 1),
                Language::Scenario if text.starts_with(&format!("{noun}(")) => {
                    let last = arguments(text).get(usize::from(!is_load))?.end;
                    format!("{}, relaxed)", &text[..last])
                }
                Language::Scenario if is_load => format!("load({text}, relaxed)"),
                Language::Scenario => {
                    let node = self.simple_statement(origins)?;
                    let (place, value) = self.source.code(node).split_once(" = ")?;
                    return Some(Splice::new(
                        self.source.node(node).span.clone(),
                        format!("store({place}, {value}, relaxed)"),
                    ));
                }
            };
            Some(self.splice(index, new))
        };
        let mut edit = self.rewriting(
            origins,
            in_input,
            |_| None,
            |line| format!("make the {noun} on {line} a relaxed atomic"),
        )?;
        match self.source.dialect(edit.line.0) {
            Some(Dialect::Cuda) => {
                edit.words += ", through `cuda::atomic_ref` with `cuda::memory_order_relaxed`"
            }
            Some(Dialect::Hip) => {
                edit.words += &format!(", with `__hip_atomic_{noun}` and `__ATOMIC_RELAXED`")
            }
            _ => {}
        }
        Some(edit)
    }

    /// Makes a load, an update and this store one atomic. The load stays, and is then unused.
    pub fn make_update_atomic(&self, origins: &[Origin]) -> Option<Edit> {
        let outline = &self.source.outline;
        outline.op_at(origins).filter(|op| matches!(op, Op::Store { .. }))?;
        let in_input = |index: usize| match outline.program.language {
            Language::Scenario => {
                let node = self.simple_statement(origins)?;
                let code = self.source.code(node);
                let (place, amount, [_, name, _]) = update(code).or_else(|| {
                    let (place, (old, amount)) = code
                        .split_once(" = ")
                        .and_then(|it| Some((it.0, it.1.split_once(" + ")?)))?;
                    (old == place
                        || find_word(outline.text, &format!("let {old} = {place}")).is_some())
                    .then_some((place, amount, UPDATES[0]))
                })?;
                let place =
                    place.strip_prefix('*').map_or(place.to_owned(), |it| format!("{it}[0]"));
                Some(Splice::new(
                    self.source.node(node).span.clone(),
                    format!("atomic_{name}({place}, {amount})"),
                ))
            }
            Language::Ptx => self.reduction(index).map(|text| self.splice(index, text)),
            Language::Llvm => None,
        };
        let in_source = |node: Node| {
            let (all, span) =
                (self.source.statements(node.file), self.source.node(node).span.clone());
            let inside = all.0[node.index..].iter().take_while(|it| it.span.start < span.end);
            let mut found = inside.filter(|it| it.form == Form::Simple).filter_map(|it| {
                let (place, amount, [.., name]) =
                    update(&self.source.text(node.file)[it.span.clone()])?;
                Some(Splice::new(it.span.clone(), format!("atomic{name}(&{place}, {amount});")))
            });
            found.next().filter(|_| {
                found.next().is_none() && self.source.dialect(node.file) == Some(Dialect::Cuda)
            })
        };
        self.rewriting(origins, in_input, in_source, |line| {
            format!("make the update on {line} one atomic")
        })
    }

    /// The `red` that does what a store in PTX does, if that stores an update of what was there.
    fn reduction(&self, store: usize) -> Option<String> {
        let outline = &self.source.outline;
        let (opcode, operands) = parts(outline.text_of(store))?;
        let [address, result] = operands[..] else { return None };
        let region = outline.statements[store].region;
        let earlier = || {
            (0..store)
                .rev()
                .take_while(|&it| outline.statements[it].region == region)
                .filter_map(|it| parts(outline.text_of(it)))
        };
        let (operation, terms) = earlier().find(|(_, operands)| operands[0] == result)?;
        let (name, ty) = (operation.split('.').next()?, operation.rsplit('.').next()?);
        UPDATES.iter().find(|it| it[1] == name)?;
        let is_old = |term: &str| {
            earlier()
                .any(|(opcode, operands)| opcode.starts_with("ld.") && operands == [term, address])
        };
        let amount = match terms[..] {
            [_, old, amount] if is_old(old) => amount,
            [_, amount, old] if is_old(old) => amount,
            _ => return None,
        };
        let space = opcode.strip_prefix("st")?.rsplit_once('.')?.0;
        Some(format!("red{space}.{name}.{} {address}, {amount};", ty.replace("s64", "u64")))
    }

    /// Changes the last operand of an operation on an mbarrier.
    fn with_operand(
        &self,
        origins: &[Origin],
        in_ptx: &str,
        operator: &str,
        amount: u64,
        words: impl FnOnce(String) -> String,
    ) -> Option<Edit> {
        let outline = &self.source.outline;
        let in_input = |index: usize| {
            let span = outline.statements[index].span.clone();
            changed_operand(
                outline.text,
                span,
                outline.program.language,
                [in_ptx, operator],
                amount,
            )
        };
        self.rewriting(origins, in_input, |_| None, words).map(|edit| Edit { blocks: true, ..edit })
    }

    /// In a scenario, waits for the mbarrier that a copy completes on. Their parities are those
    /// that its other waits use, and the opposites.
    pub fn waits_for(&self, copy: &[Origin]) -> Vec<Remedy> {
        let outline = &self.source.outline;
        let text = copy
            .first()
            .and_then(|&it| outline.statement_of(it))
            .map_or("", |it| outline.text_of(it));
        let mut given = arguments(text).into_iter().map(|it| &text[it]);
        let barrier = match text.contains("tmem_commit(") {
            true => given.next(),
            false => given.find_map(|it| it.strip_prefix("mbarrier=")),
        };
        let waits = outline
            .anchors
            .iter()
            .map(|&it| outline.text_of(it))
            .filter(|it| it.starts_with("wait("));
        let parities = waits.filter_map(|it| Some(&it[arguments(it).get(1)?.clone()])).chain(["0"]);
        let both = parities.flat_map(|it| {
            [it.to_owned(), it.strip_suffix(" ^ 1").map_or(format!("({it}) ^ 1"), str::to_owned)]
        });
        let codes = IndexSet::<_>::from_iter(both)
            .into_iter()
            .filter_map(|it| Some(format!("wait({}, {it})", barrier?)));
        codes
            .filter(|_| outline.is_scenario())
            .map(|code| Remedy::Copy(vec![code.clone()], Some(code)))
            .collect()
    }

    pub fn flip_parity(&self, origins: &[Origin]) -> Option<Edit> {
        let is_wait = waits_for_phase(self.source.outline.op_at(origins)?);
        let words = |line| format!("wait for the other parity on {line}");
        self.with_operand(origins, "xor.b32", "^", 1, words).filter(|_| is_wait)
    }

    /// `surplus` is what a phase expects beyond what comes.
    pub fn expect_what_comes(&self, origins: &[Origin], surplus: i64) -> Option<Edit> {
        let outline = &self.source.outline;
        let text = outline.text_of(outline.statement_of(*origins.first()?)?);
        let (in_ptx, operator, word) =
            if surplus > 0 { ("sub.u32", "-", "fewer") } else { ("add.u32", "+", "more") };
        let words = |line| format!("expect {} {word} bytes on {line}", surplus.unsigned_abs());
        self.with_operand(origins, in_ptx, operator, surplus.unsigned_abs(), words)
            .filter(|_| text.contains("expect_tx"))
    }
}
