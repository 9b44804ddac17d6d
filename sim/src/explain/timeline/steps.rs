//! Puts the moments that are shown into words, with what memory and registers hold after each.

use indexmap::{IndexMap, IndexSet};
use warpsift_ir::Op;

use super::fold::fold;
use super::moments::{Moment, moments};
use super::participants::ParticipantList;
use super::words;
use crate::explain::elements::Element;
use crate::incident::ByteRange;
use crate::names::Names;
use crate::precise::{Event, What};
use crate::timeline::{Action, Cell, Edge, EdgeKind, Row, Step, Timeline};
use crate::{Change, Finding, Hazard, Kind};

/// One run of one finding.
pub struct Telling<'a> {
    pub names: Names<'a>,
    pub finding: &'a Finding,
    pub participants: &'a ParticipantList,
    pub is_intended: bool,
    /// An assertion that fails in it does so because of the finding.
    pub shows_failure: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Memory(ByteRange),
    Register(usize),
}

impl Telling<'_> {
    pub fn timeline(&self, events: &[Event], title: &str, outcome: &str) -> Timeline {
        let moments = moments(self.names, self.participants, events);
        let (kept, arrows) = fold(self.participants, &moments, self.shows_failure);
        let mut cells = self.cells(kept.iter().map(|&at| &moments[at]));
        let mut held: Vec<Option<String>> = vec![None; cells.len()];
        let (mut steps, mut folded) = (Vec::new(), 0);
        for (at, moment) in moments.iter().enumerate().take(kept.last().map_or(0, |last| last + 1))
        {
            self.learn_initial(moment, &mut cells, &mut held);
            if kept.first() == Some(&at) {
                cells.values_mut().zip(&held).for_each(|(cell, it)| cell.initial.clone_from(it));
            }
            self.apply(moment, kept.contains(&at), &cells, &mut held);
            if kept.contains(&at) {
                let is_later = steps.iter().any(|step: &Step| step.access.is_some());
                let folded = std::mem::take(&mut folded);
                steps.push(Step { folded, cells: held.clone(), ..self.step(moment, is_later) });
            } else if moment.action != Action::Exit {
                folded += 1;
            }
        }
        let index = |moment: usize| kept.range(..moment).count();
        let arrow = |(from, to, kind)| edge(index(from), index(to), kind, label(kind));
        let mut edges: Vec<Edge> = arrows.into_iter().map(arrow).collect();
        edges.extend(self.missing_edge(&steps));
        let mut timeline = Timeline {
            title: title.to_owned(),
            is_intended: self.is_intended,
            rows: self.rows(&steps),
            cells: cells.into_values().collect(),
            steps,
            edges,
            outcome: outcome.to_owned(),
        };
        fill_backwards(&mut timeline);
        self.add_result(&mut timeline);
        timeline
    }

    fn rows(&self, steps: &[Step]) -> Vec<Row> {
        let has_others = steps.iter().any(|step| step.rows == [self.participants.others()]);
        let others =
            has_others.then(|| Row { name: "other threads".into(), detail: String::new() });
        self.participants
            .members
            .iter()
            .map(|participant| participant.row.clone())
            .chain(others)
            .collect()
    }

    fn element(&self, moment: &Moment, byte_range: ByteRange) -> Element {
        // The focus has one name, whichever step touches it.
        let marks = self
            .participants
            .marks
            .iter()
            .rev()
            .filter(|_| self.participants.focus == Some(byte_range));
        let mut sites = Vec::from_iter(marks.take(2).map(|mark| mark.actor.site));
        sites.extend(sites.is_empty().then_some(moment.actor.site));
        Element { byte_range, ..self.names.element_of(&sites, byte_range) }
    }

    fn cells<'m>(&self, shown: impl Iterator<Item = &'m Moment<'m>>) -> IndexMap<Holder, Cell> {
        let mut cells = IndexMap::new();
        for (moment, (byte_range, _)) in shown.filter_map(|moment| Some((moment, moment.access()?)))
        {
            let name = self.element(moment, byte_range).name;
            cells.entry(Holder::Memory(byte_range)).or_insert(Cell {
                name,
                row: None,
                initial: None,
            });
            if moment.action != Action::Write {
                let (row, name) = (moment.rows[0], "value read".to_owned());
                cells.insert(Holder::Register(row), Cell { name, row: Some(row), initial: None });
            }
        }
        cells.sort_by_key(|_, cell| cell.row);
        cells
    }

    /// The first access to an element can tell what it has held all along.
    fn learn_initial(
        &self,
        moment: &Moment,
        cells: &mut IndexMap<Holder, Cell>,
        held: &mut [Option<String>],
    ) {
        let Some(&What::Access { byte_range, value, before, .. }) = moment.event.map(|it| &it.what)
        else {
            return;
        };
        let read = (moment.action != Action::Write).then_some(value);
        if let Some((index, _, cell)) = cells.get_full_mut(&Holder::Memory(byte_range))
            && held[index].is_none()
        {
            held[index] = before.or(read).map(|bits| self.element(moment, byte_range).value(bits));
            cell.initial.clone_from(&held[index]);
        }
    }

    fn apply(
        &self,
        moment: &Moment,
        is_shown: bool,
        cells: &IndexMap<Holder, Cell>,
        held: &mut [Option<String>],
    ) {
        let Some((byte_range, bits)) = moment.access() else { return };
        let memory = (Holder::Memory(byte_range), moment.newest().unwrap_or(bits));
        let reads = is_shown && moment.action != Action::Write;
        let register = reads.then(|| (Holder::Register(moment.rows[0]), bits));
        for (holder, bits) in register.into_iter().chain([memory]) {
            if let Some(index) = cells.get_index_of(&holder) {
                held[index] = Some(self.element(moment, byte_range).value(bits));
            }
        }
    }

    fn words(&self, moment: &Moment) -> String {
        let op = self.names.op(moment.actor.site);
        match (moment.action, op) {
            (Action::Read | Action::Write, _) => {
                let is_stale =
                    moment.newest().is_some_and(|it| Some(it) != moment.access().map(|it| it.1));
                words::access(op, moment.actor.writes(), is_stale && moment.mark.is_none())
            }
            (Action::Fault, _) if self.participants.is_hang && moment.mark.is_some() => {
                if moment.access().is_some() { "spins on" } else { "waits for ever" }.into()
            }
            (action, Some(Op::Barrier(barrier))) if moment.is_stuck || action == Action::Fault => {
                format!("waits at {}", words::barrier(barrier, self.finding.space))
            }
            (_, Some(Op::Barrier(barrier))) => words::barrier(barrier, self.finding.space),
            (_, Some(Op::Assert { .. })) if moment.event.is_some() => "assertion fails".into(),
            _ if moment.event.is_some_and(|event| event.what == What::Exits) => "exits".into(),
            (Action::Fault, _) => match self.finding.kind {
                Kind::OutOfBounds => "out of bounds".into(),
                Kind::Misaligned => "misaligned".into(),
                Kind::Uninitialised if moment.mark == Some(0) => "takes an unset value".into(),
                Kind::Uninitialised => "uses the unset value".into(),
                Kind::DeadCtaAccess if moment.mark == Some(0) => "accesses a peer's memory".into(),
                Kind::DeadCtaAccess => "exits".into(),
                _ => op.and_then(words::synchronisation).unwrap_or_else(|| "goes wrong".into()),
            },
            _ => op.and_then(words::synchronisation).unwrap_or_default(),
        }
    }

    /// What the witness says that this moment gets instead.
    fn intended(&self, moment: &Moment, is_later: bool) -> Option<String> {
        let change = self.finding.witness.as_ref()?.value.as_ref()?;
        let mark = usize::from(self.finding.hazard == Some(Hazard::Raw));
        let (byte_range, bits) = moment.access().filter(|_| moment.mark == Some(mark))?;
        let is_wrong =
            !self.is_intended && self.element(moment, byte_range).value(bits) == change.got;
        // Of two writes, only the one that lands last leaves its value.
        (is_wrong && (is_later || moment.action == Action::Read)).then(|| change.intended.clone())
    }

    /// `is_later` when one of the finding's accesses has already run.
    fn step(&self, moment: &Moment, is_later: bool) -> Step {
        let access =
            moment.access().map(|(byte_range, bits)| (self.element(moment, byte_range), bits));
        let mut step = Step {
            rows: moment.rows.clone(),
            action: if moment.is_stuck { Action::Synchronise } else { moment.action },
            words: self.words(moment),
            sentence: String::new(),
            location: Some(self.names.location(moment.actor.site)),
            access: moment.mark.map(|mark| mark + 1),
            value: access.as_ref().map(|(element, bits)| element.value(*bits)),
            element: access.map(|(element, _)| element.name),
            intended: self.intended(moment, is_later),
            times: moment.times,
            folded: 0,
            cells: Vec::new(),
        };
        step.sentence = match moment.mark.filter(|_| moment.action == Action::Fault) {
            Some(mark) => self.finding.accesses[mark].label.clone(),
            None => self.sentence(moment, &step),
        };
        step
    }

    fn sentence(&self, moment: &Moment, step: &Step) -> String {
        let name = |&row: &usize| match self.participants.members.get(row) {
            Some(participant) if participant.started.is_some() => {
                format!("the {} {}", participant.row.name, participant.row.detail)
            }
            Some(participant) => participant.row.name.clone(),
            None => self.names.thread(moment.actor),
        };
        let who = IndexSet::<String>::from_iter(step.rows.iter().map(name));
        let mut sentence = format!("{}: {}", Vec::from_iter(who).join(" and "), step.words);
        if let Some((element, value)) = step.element.as_ref().zip(step.value.as_ref()) {
            let verb = if step.action == Action::Write { "leaves" } else { "gets" };
            sentence += &format!(" `{element}`, and {verb} {value}");
        }
        sentence.extend(step.intended.iter().map(|value| format!(" instead of {value}")));
        sentence
    }

    fn missing_edge(&self, steps: &[Step]) -> Option<Edge> {
        let [from, to] = [1, 2].map(|mark| steps.iter().position(|it| it.access == Some(mark)));
        Some(edge(from?, to?, EdgeKind::Missing, self.participants.missing?))
    }

    /// The first output that the order changes, as a last step and a cell.
    fn add_result(&self, timeline: &mut Timeline) {
        let output = self.finding.witness.as_ref().and_then(|witness| witness.output.clone());
        let Some(Change { element, intended, got }) = output else { return };
        let (value, intended) =
            if self.is_intended { (intended, None) } else { (got, Some(intended)) };
        let known = timeline.cells.iter().position(|cell| cell.name == element);
        let cell = known.unwrap_or_else(|| {
            timeline.cells.push(Cell { name: element.clone(), row: None, initial: None });
            timeline.steps.iter_mut().for_each(|step| step.cells.push(None));
            timeline.cells.len() - 1
        });
        let Some(mut cells) = timeline.steps.last().map(|step| step.cells.clone()) else { return };
        cells[cell] = Some(value.clone());
        let instead = intended.as_ref().map_or(String::new(), |it| format!(" instead of {it}"));
        timeline.steps.push(Step {
            rows: Vec::new(),
            action: Action::Result,
            words: "at the end".into(),
            sentence: format!("`{element}` ends as {value}{instead}"),
            location: None,
            access: None,
            element: Some(element),
            value: Some(value),
            intended,
            times: 1,
            folded: 0,
            cells,
        });
    }
}

/// Gives the steps before an element's first access the value that it turned out to hold.
fn fill_backwards(timeline: &mut Timeline) {
    for step in &mut timeline.steps {
        for (held, cell) in step.cells.iter_mut().zip(&timeline.cells) {
            *held = held.take().or_else(|| cell.initial.clone());
        }
    }
}

fn edge(from: usize, to: usize, kind: EdgeKind, label: &str) -> Edge {
    Edge { from, to, kind, label: label.to_owned() }
}

fn label(kind: EdgeKind) -> &'static str {
    match kind {
        EdgeKind::HappensBefore => "happens before",
        EdgeKind::ReadsFrom => "is seen by",
        EdgeKind::Starts => "starts",
        EdgeKind::Missing => "should come before",
    }
}
