//! One change: in words, as it is made to the input, and as the user would make it to the source.

use std::ops::Range;

use warpsift_ir::{FileId, Half, Op, Owner, Scope};
use warpsift_readers::statements::Form;
use warpsift_sim::JobChange;

use super::gaps::Gap;
use super::outline::{Point, SourceLine};
use super::remedy::{Dialect, Remedy};
use super::roles::barrier;
use super::source::{Node, Source};
use super::splice::{Splice, end_of_line, indentation, lead_of, newline_at, own_line, with_label};

/// Leads from a line of compiled code to the line of its source.
const FROM: &str = ", which is from ";

#[derive(Clone, Debug, Default)]
pub struct Edit {
    /// Such as "put `__syncthreads()` before line 7".
    pub words: String,
    /// The line that the words are about.
    pub line: SourceLine,
    pub splices: Vec<Splice>,
    pub change: Option<JobChange>,
    /// Empty if it cannot be spelt there.
    pub in_source: Vec<(FileId, Splice)>,
    /// It is made to code that a compiler wrote, and has no counterpart that the user could write.
    pub is_compilers: bool,
    /// It is made only to the copies of a statement that were seen to need it.
    pub skips_copies: bool,
    /// It can hold threads up.
    pub blocks: bool,
    /// It inserts outside every branch of its function, so a thread can miss it only by exiting.
    pub is_unconditional: bool,
    /// Where it inserts, and if that is a barrier, for whom.
    pub points: Vec<Point>,
    pub holds: Option<Scope>,
    /// What to try in its place once it is known to be needed, the cheapest first.
    pub cheaper: Vec<Edit>,
    /// The same at the other end of a loop's body, and the words for that place.
    pub alternative: Option<Box<Edit>>,
    pub place: String,
}

/// Code in a sentence.
pub fn quoted(code: &str) -> String {
    format!("`{}`", Vec::from_iter(code.trim_end_matches(';').split_whitespace()).join(" "))
}

/// Makes the edits of one finding.
#[derive(Clone, Copy)]
pub struct Editor<'a> {
    pub source: &'a Source<'a>,
    /// The file whose lines need no name.
    pub home: Option<FileId>,
}

impl Editor<'_> {
    /// Such as "line 7 of scan.cuh".
    pub fn line(&self, (file, line): SourceLine) -> String {
        format!("line {line}{}", self.source.of_file(file, self.home))
    }

    pub fn line_of(&self, node: Node) -> SourceLine {
        (node.file, self.source.lines(node)[0])
    }

    /// An edit that is made to the input alone. That is the user's, unless it has a source.
    pub fn in_input(
        &self,
        statement: usize,
        splices: Vec<Splice>,
        words: impl FnOnce(String) -> String,
    ) -> Edit {
        let (source, own) = (self.source, &self.source.outline.statements[statement]);
        let line = (FileId(0), source.file(FileId(0)).line_and_column(own.span.start).0);
        let has_source = own.lines.iter().any(|it| source.file(it.0).text.is_some());
        let is_compilers = has_source || source.file(FileId(0)).owner != Owner::User;
        let in_source =
            splices.iter().filter(|_| !is_compilers).map(|it| (FileId(0), it.clone())).collect();
        let from = own.lines.last().map(|&it| format!("{FROM}{}", self.line(it)));
        let words = words(self.line(line) + &from.unwrap_or_default());
        Edit {
            words,
            line,
            splices,
            in_source,
            is_compilers,
            skips_copies: !source.outline.is_scenario(),
            ..Edit::default()
        }
    }

    /// `None` if the input's language or the source's cannot say it.
    pub fn insertion(&self, gap: &Gap, remedy: &Remedy) -> Option<Edit> {
        let outline = &self.source.outline;
        let lines = remedy.in_input(outline.program.language)?;
        let at_point = |&point| {
            let at = outline.offset(point);
            let separator = format!(
                "{}{}",
                newline_at(outline.text, at),
                indentation(lead_of(outline.text, at))
            );
            let code = lines.join(&separator);
            let text = if point.is_after { separator + &code } else { code + &separator };
            Splice { span: at..at, text, rank: remedy.rank() }
        };
        let (splices, blocks) = (Vec::from_iter(gap.points.iter().map(at_point)), remedy.blocks());
        let (points, holds) = (
            gap.points.clone(),
            if let Remedy::Barrier(scope) = remedy { Some(*scope) } else { None },
        );
        let Some(node) = gap.beside else {
            let (first, more) = gap.points.split_first()?;
            let what = if let [only] = &lines[..] { quoted(only) } else { remedy.name() };
            let side = if first.is_after { "after" } else { "before" };
            let copies = if more.is_empty() {
                String::new()
            } else {
                format!(", and at {} more like it", more.len())
            };
            let between = outline.lines_round(*first).map(|[upper, lower]| {
                let file = self.source.of_file(upper.0, self.home);
                format!(", which is between lines {} and {}{file}", upper.1, lower.1)
            });
            let words = |line: String| {
                let line = match (line.split_once(FROM), between) {
                    (Some((own, _)), Some(between)) => format!("{own}{between}"),
                    _ => line,
                };
                format!("put {what} {side} {line}{copies}")
            };
            return Some(Edit {
                blocks,
                points,
                holds,
                ..self.in_input(first.statement, splices, words)
            });
        };
        let code =
            remedy.in_source(self.source.dialect(node.file)?, self.source.text(node.file))?;
        let (header, include) = self.header_for(&code, node.file).unzip();
        let mut in_source = self.beside(node, gap.is_after, &code, remedy.rank());
        in_source.extend(include);
        let (place, line) = self.gap_in_words(node, gap.is_after);
        let place = place + &header.unwrap_or_default();
        Some(Edit {
            words: format!("put {} {place}", quoted(&code)),
            place,
            line,
            is_unconditional: self
                .source
                .outwards(node)
                .all(|it| self.source.node(it).form != Form::Branch),
            splices: if outline.is_scenario() { in_source.clone() } else { splices },
            in_source: in_source.into_iter().map(|splice| (node.file, splice)).collect(),
            blocks,
            points,
            holds,
            ..Edit::default()
        })
    }

    /// The words and the splice for a header that some code needs, and a file lacks.
    fn header_for(&self, code: &str, file: FileId) -> Option<(String, Splice)> {
        const INCLUDE: &str = "#include <cooperative_groups.h>";
        let text = self.source.text(file);
        let is_lacking = code.starts_with("cooperative_groups::") && !text.contains(INCLUDE);
        let splice = Splice::new(0..0, format!("{INCLUDE}{}", newline_at(text, 0)));
        is_lacking.then(|| (format!(", with `{INCLUDE}`"), splice))
    }

    /// Any place from the last statement that has an anchor to the next is as good as the gap itself.
    fn gap_in_words(&self, node: Node, is_after: bool) -> (String, SourceLine) {
        let source = self.source;
        let [before, after] = source.statements(node.file).neighbours(node.index);
        let others =
            if is_after { after } else { before }.into_iter().map(|index| Node { index, ..node });
        let other = others.into_iter().find(|&it| !source.anchors_in(it).is_empty());
        let (upper, lower) = if is_after { (Some(node), other) } else { (other, Some(node)) };
        let (upper, lower) =
            (upper.map(|it| source.lines(it)[1]), lower.map(|it| source.lines(it)[0]));
        let (side, line) = if is_after {
            ("after", source.lines(node)[1])
        } else {
            ("before", source.lines(node)[0])
        };
        let (text, span) = (source.text(node.file), &source.node(node).span);
        let has_own_line = match is_after {
            true => end_of_line(text, span.end).is_some(),
            false => own_line(text, span.start).is_some(),
        };
        let file = source.of_file(node.file, self.home);
        let words = match upper.zip(lower) {
            _ if source.node(node).block.is_none() => {
                format!("{side} line {line}{file}, with braces round both")
            }
            _ if !has_own_line => {
                format!("{side} {} on line {line}{file}", quoted(self.heading(node)))
            }
            Some((upper, lower)) if upper < lower => {
                format!("between lines {upper} and {lower}{file}")
            }
            _ => format!("{side} line {line}{file}"),
        };
        (words, (node.file, line))
    }

    /// A simple statement, or the start of another.
    fn heading(&self, node: Node) -> &str {
        let code = self.source.code(node);
        match self.source.node(node).form {
            Form::Simple => code,
            _ => code.split(['{', '\n']).next().unwrap_or(code),
        }
    }

    /// Puts a statement before or after another, on a line of its own where that one has.
    fn beside(&self, node: Node, is_after: bool, code: &str, rank: u32) -> Vec<Splice> {
        let (text, own) = (self.source.text(node.file), self.source.node(node));
        let Range { start, end } = own.span;
        let (newline, margin) = (newline_at(text, end), indentation(lead_of(text, start)));
        let gap = if code.ends_with([';', '}']) && !self.source.outline.is_scenario() {
            " "
        } else {
            "; "
        };
        let at = |offset: usize, text: String| Splice { span: offset..offset, text, rank };
        match (own.block, is_after) {
            (None, false) => vec![at(start, format!("{{ {code} ")), at(end, " }".into())],
            (None, true) => vec![at(start, "{ ".into()), at(end, format!(" {code} }}"))],
            (_, true) => vec![match end_of_line(text, end) {
                Some(rest) if text[end + rest.len()..].starts_with(newline) => {
                    at(end + rest.len() + newline.len(), format!("{margin}{code}{newline}"))
                }
                Some(rest) => at(end + rest.len(), format!("{newline}{margin}{code}")),
                None => at(end, format!("{gap}{code}")),
            }],
            (_, false) => vec![match own_line(text, start) {
                Some(line) => {
                    let above = text[..line].split_inclusive('\n').rev();
                    let pragmas = above.take_while(|it| it.trim_start().starts_with("#pragma"));
                    at(
                        line - pragmas.map(str::len).sum::<usize>(),
                        format!("{margin}{code}{newline}"),
                    )
                }
                None => at(with_label(text, start), format!("{code}{gap}")),
            }],
        }
    }

    /// Takes a statement out, with its line if it has that to itself.
    fn without(&self, node: Node) -> Splice {
        let (text, span) = (self.source.text(node.file), self.source.node(node).span.clone());
        let lead = lead_of(text, span.start);
        match end_of_line(text, span.end).filter(|_| lead.trim().is_empty()) {
            Some(rest) => {
                let end = span.end + rest.len();
                Splice::new(
                    span.start - lead.len()..(end + newline_at(text, end).len()).min(text.len()),
                    "",
                )
            }
            None => Splice::new(span, ""),
        }
    }

    /// The input's statements of a statement of the source that holds only barriers and fences.
    fn bare_synchronisation(&self, node: Node) -> Option<Vec<usize>> {
        let statements = &self.source.outline.statements;
        let mut anchors = Vec::from_iter(self.source.anchors_in(node).into_keys());
        anchors.sort_unstable();
        let is_bare = |&index: &usize| {
            let gives_value =
                statements[index].has(|op| matches!(op, Op::Barrier(it) if it.vote.is_some()));
            let needs_operands = statements[index].has(|op| matches!(op, Op::Mbarrier(_)))
                || statements[index].branches();
            !statements[index].accesses()
                && !gives_value
                && (self.source.outline.is_scenario() || !needs_operands)
        };
        (anchors.iter().any(|&it| statements[it].synchronises()) && anchors.iter().all(is_bare))
            .then_some(anchors)
    }

    /// The statement again, as something to insert.
    pub fn copy_of(&self, node: Node) -> Option<Remedy> {
        let (outline, anchors) = (&self.source.outline, self.bare_synchronisation(node)?);
        let code = self.source.code(node).to_owned();
        if outline.is_scenario() {
            return Some(Remedy::Copy(vec![code.clone()], Some(code)));
        }
        let first = self.source.gap(node, false)?.points.into_iter().map(|it| it.statement);
        let end = first.into_iter().find(|&it| it > anchors[0]).unwrap_or(usize::MAX);
        let texts =
            anchors.iter().take_while(|&&it| it < end).map(|&it| outline.text_of(it).to_owned());
        Some(Remedy::Copy(texts.collect(), Some(code)))
    }

    /// Takes out a statement that only synchronises.
    pub fn removal(&self, node: Node) -> Option<Edit> {
        let outline = &self.source.outline;
        let anchors =
            self.bare_synchronisation(node).filter(|_| self.source.node(node).block.is_some())?;
        let in_input =
            anchors.into_iter().map(|it| Splice::new(outline.statements[it].span.clone(), ""));
        Some(Edit {
            words: format!(
                "take out {} on {}",
                quoted(self.heading(node)),
                self.line(self.line_of(node))
            ),
            line: self.line_of(node),
            splices: if outline.is_scenario() {
                vec![self.without(node)]
            } else {
                in_input.collect()
            },
            in_source: vec![(node.file, self.without(node))],
            blocks: true,
            ..Edit::default()
        })
    }

    /// Moves a statement that only synchronises.
    pub fn relocation(&self, node: Node, gap: &Gap) -> Option<Edit> {
        let target =
            gap.beside.filter(|it| *it != node && self.source.node(*it).block.is_some())?;
        let (removal, insertion) =
            (self.removal(node)?, self.insertion(gap, &self.copy_of(node)?)?);
        Some(Edit {
            splices: [removal.splices, insertion.splices].concat(),
            ..self.moved_in_source(node, target, gap.is_after)
        })
    }

    /// With no splices of the input.
    pub fn moved_in_source(&self, node: Node, target: Node, is_after: bool) -> Edit {
        let put = self
            .beside(target, is_after, self.source.code(node), 0)
            .into_iter()
            .map(|it| (target.file, it));
        let side = if is_after { "after" } else { "before" };
        let to = self.line((target.file, self.source.lines(target)[usize::from(is_after)]));
        Edit {
            words: format!(
                "move {} from {} to {side} {to}",
                quoted(self.heading(node)),
                self.line(self.line_of(node))
            ),
            line: self.line_of(node),
            in_source: put.chain([(node.file, self.without(node))]).collect(),
            blocks: true,
            ..Edit::default()
        }
    }

    /// Puts another barrier in place of the one at an instruction.
    pub fn replacement(&self, origins: &[warpsift_ir::Origin], remedy: &Remedy) -> Option<Edit> {
        let outline = &self.source.outline;
        let lines = remedy.in_input(outline.program.language)?;
        let in_input = |index: usize| {
            let span = outline.statements[index].span.clone();
            let separator = format!(
                "{}{}",
                newline_at(outline.text, span.start),
                indentation(lead_of(outline.text, span.start))
            );
            Splice::new(span, lines.join(&separator))
        };
        let Some(node) = self.source.path(origins).pop() else {
            let index = outline.statement_of(*origins.first()?)?;
            let words = |line| format!("make the barrier on {line} {}", remedy.name());
            return Some(Edit {
                blocks: true,
                ..self.in_input(index, vec![in_input(index)], words)
            });
        };
        let anchors = self
            .bare_synchronisation(node)
            .filter(|_| self.source.node(node).form == Form::Simple)?;
        let waits = |op: &Op| barrier(op).is_some_and(|it| it.half != Half::Arrive);
        let barriers = anchors.into_iter().filter(|&it| outline.statements[it].has(waits));
        let dialect = self.source.dialect(node.file)?;
        let code = remedy.in_source(dialect, self.source.text(node.file))?;
        let splice = Splice::new(self.source.node(node).span.clone(), &code);
        let (header, include) = self.header_for(&code, node.file).unzip();
        Some(Edit {
            words: format!(
                "replace {} on {} with {}{}",
                quoted(self.source.code(node)),
                self.line(self.line_of(node)),
                quoted(&code),
                header.unwrap_or_default()
            ),
            line: self.line_of(node),
            splices: if dialect == Dialect::Scenario {
                vec![splice.clone()]
            } else {
                barriers.map(in_input).collect()
            },
            in_source: include.into_iter().chain([splice]).map(|it| (node.file, it)).collect(),
            blocks: true,
            ..Edit::default()
        })
    }
}
