//! The events of one path of each thread, with all that is fixed about them.

use warpsift_ir::Scope;

use super::meetings::Meeting;
use super::paths::{Ending, Event, Path};
use super::terms::{Assumption, Symbol, Term};
use super::{Tag, Test};
use crate::cat::{Facts, Matrix, Primitive};

pub struct Skeleton<'a> {
    pub test: &'a Test,
    pub paths: &'a [&'a Path],
    /// Each thread's in program order, then the initial write of each location in use.
    pub events: Vec<Event>,
    pub terms: Vec<Term>,
    pub assumptions: Vec<Assumption>,
    /// For each thread, how many events and how many terms come before its own.
    offsets: Vec<(usize, usize)>,
    meets: Vec<(usize, usize)>,
}

impl<'a> Skeleton<'a> {
    pub fn new(test: &'a Test, paths: &'a [&'a Path], meeting: &Meeting) -> Self {
        let mut skeleton = Skeleton {
            test,
            paths,
            events: Vec::new(),
            terms: Vec::new(),
            assumptions: Vec::new(),
            offsets: Vec::new(),
            meets: Vec::new(),
        };
        paths.iter().for_each(|path| skeleton.append(path));
        let Skeleton { events, assumptions, offsets, meets, .. } = &mut skeleton;
        let event = |(thread, index): (usize, usize)| offsets[thread].0 + index;
        meets.extend(meeting.edges.iter().map(|&(from, to)| (event(from), event(to))));
        assumptions.extend(meeting.equal_ids.iter().map(|&(a, b, equal)| {
            Assumption::equal(events[event(a)].value, events[event(b)].value, equal)
        }));
        let mut used: Vec<_> = events.iter().filter_map(Event::location).collect();
        used.sort_unstable();
        used.dedup();
        events.extend(used.into_iter().map(|index| {
            let location = &test.locations[index];
            let event = Event::new(location.label.with(Tag::Write).with(Tag::Initial), None, 0);
            let value = Symbol::Known(location.initial);
            Event { address: Some((index, 0)), value, has_effect: true, ..event }
        }));
        skeleton
    }

    fn append(&mut self, path: &Path) {
        let (events, terms) = (self.events.len(), self.terms.len());
        self.offsets.push((events, terms));
        self.events.extend(path.events.iter().map(|event| Event {
            value: event.value.shifted(terms),
            index: event.index.shifted(terms),
            condition: event.condition.shifted(terms),
            ..*event
        }));
        self.terms.extend(path.terms.iter().map(|&term| match term {
            Term::Read(event) => Term::Read(events + event),
            Term::Apply(operator, a, b) => {
                Term::Apply(operator, a.shifted(terms), b.shifted(terms))
            }
        }));
        let shift =
            |it: &Assumption| Assumption { a: it.a.shifted(terms), b: it.b.shifted(terms), ..*it };
        self.assumptions.extend(path.assumptions.iter().map(shift));
    }

    pub fn register(&self, thread: usize, register: usize) -> Symbol {
        self.paths[thread].registers[register].shifted(self.offsets[thread].1)
    }

    pub fn tagged(&self, tag: Tag) -> impl DoubleEndedIterator<Item = usize> + Clone {
        (0..self.events.len()).filter(move |&event| self.events[event].label.has(tag))
    }

    /// The initial write comes last.
    pub fn writes_to(
        &self,
        location: Option<usize>,
    ) -> impl DoubleEndedIterator<Item = usize> + Clone {
        self.tagged(Tag::Write).filter(move |&write| self.events[write].location() == location)
    }

    /// Whether an event belongs to the round in which its thread spins.
    pub fn is_spinning(&self, event: usize) -> bool {
        self.events[event].thread.is_some_and(|thread| match self.paths[thread].ending {
            Ending::Spinning { round } => event + round >= self.end_of(thread),
            _ => false,
        })
    }

    fn end_of(&self, thread: usize) -> usize {
        self.offsets[thread].0 + self.paths[thread].events.len()
    }

    fn fill_dependency(&self, on: impl Fn(&Event) -> Option<Symbol>, into: &mut Matrix) {
        for (index, event) in self.events.iter().enumerate() {
            let reads = on(event).map(|symbol| symbol.reads(&self.terms)).unwrap_or_default();
            reads.into_iter().for_each(|read| into.insert(read, index));
        }
    }

    fn fill_control(&self, into: &mut Matrix) {
        self.fill_dependency(|event| Some(event.condition), into);
        for (thread, (path, &(first, _))) in self.paths.iter().zip(&self.offsets).enumerate() {
            for &(before, condition) in &path.branches {
                for read in condition.reads(&path.terms) {
                    (first + before..self.end_of(thread))
                        .for_each(|to| into.insert(first + read, to));
                }
            }
        }
    }

    /// Relates events of threads, given the threads and the narrowest scope that holds both.
    fn fill_by_threads(&self, into: &mut Matrix, related: impl Fn(usize, usize, Scope) -> bool) {
        let span = |thread: usize| self.offsets[thread].0..self.end_of(thread);
        for (a, b) in (0..self.paths.len()).flat_map(|a| (0..self.paths.len()).map(move |b| (a, b)))
        {
            let scope = self.test.common_scope(a, b);
            for from in span(a) {
                span(b).filter(|&to| related(from, to, scope)).for_each(|to| into.insert(from, to));
            }
        }
    }
}

impl Facts for Skeleton<'_> {
    fn size(&self) -> usize {
        self.events.len()
    }

    fn fill(&self, primitive: Primitive, into: &mut Matrix) {
        let events = &self.events;
        let mut fill_set = |member: &dyn Fn(&Event) -> bool| {
            (0..events.len()).filter(|&at| member(&events[at])).for_each(|at| into.insert(at, at));
        };
        match primitive {
            Primitive::Tagged(tag) => fill_set(&|event| event.label.has(tag)),
            Primitive::Scoped(scope) => fill_set(&|event| event.label.scope == Some(scope)),
            Primitive::Identity => fill_set(&|_| true),
            Primitive::ProgramOrder => {
                self.fill_by_threads(into, |a, b, scope| scope == Scope::Thread && a < b);
            }
            Primitive::SameLocation => into.insert_where(|a, b| {
                events[a].address.is_some() && events[a].location() == events[b].location()
            }),
            Primitive::SameAddress => into.insert_where(|a, b| {
                events[a].address.is_some() && events[a].address == events[b].address
            }),
            Primitive::Within(wanted) => self.fill_by_threads(into, |_, _, scope| scope <= wanted),
            Primitive::InScope => self.fill_by_threads(into, |a, b, scope| {
                Some(scope) <= events[a].label.scope.min(events[b].label.scope)
            }),
            Primitive::ReadModifyWrite => (0..events.len())
                .filter(|&write| events[write].completes_update)
                .for_each(|write| into.insert(write - 1, write)),
            Primitive::AddressDependency => self.fill_dependency(|event| Some(event.index), into),
            Primitive::DataDependency => {
                self.fill_dependency(|it| it.label.has(Tag::Write).then_some(it.value), into);
            }
            Primitive::ControlDependency => self.fill_control(into),
            Primitive::Meets => self.meets.iter().for_each(|&(from, to)| into.insert(from, to)),
            Primitive::SystemOrder if self.test.system_order.is_empty() => {}
            Primitive::SystemOrder => into.insert_where(|a, b| {
                let threads = events[a].thread.zip(events[b].thread);
                threads.is_some_and(|pair| self.test.system_order.contains(&pair))
            }),
        }
    }
}
