//! The places between two statements of a source, and the points of the input that stand for each.
//!
//! A compiler copies a statement when it unrolls or inlines. A gap has a point at every copy, so what
//! is checked there is what the user would get, for any count of trips.

use std::collections::HashMap;

use warpsift_ir::{FrameId, Origin};
use warpsift_readers::statements::Form;

use super::outline::{Outline, Point};
use super::source::{Node, Source};
use super::splice::find_word;

/// How many branches outwards of an access a barrier is tried, where there is no source.
const MOST_BRANCHES: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    /// Sorted.
    pub points: Vec<Point>,
    /// `None` for points of the input alone.
    pub beside: Option<Node>,
    pub is_after: bool,
    /// It lies in a function that only one of two accesses is in, which others may call too.
    pub is_in_a_callee: bool,
}

type Inside = HashMap<usize, Option<FrameId>>;

impl Outline<'_> {
    /// Where threads come into these anchors from others.
    fn entries(&self, inside: &Inside) -> Option<Vec<Point>> {
        let mut points = Vec::new();
        for (&statement, call) in inside {
            let own = &self.statements[statement];
            let outer =
                Vec::from_iter(own.previous.iter().filter(|it| inside.get(it) != Some(call)));
            if outer.len() == own.previous.len() {
                points.push(Point { statement, is_after: false });
            } else if own.is_first || !outer.is_empty() {
                points.push(self.on_the_way_in(statement, inside)?);
            }
        }
        Some(points)
    }

    /// The end of the block that runs into a loop.
    fn on_the_way_in(&self, first: usize, inside: &Inside) -> Option<Point> {
        let region = self.statements[first].region;
        let before = (0..first)
            .rev()
            .find(|&it| self.statements[it].region != region && !inside.contains_key(&it))?;
        let jumps = self.text_of(before).trim_start().starts_with("br");
        (!self.statements[before].branches())
            .then_some(Point { statement: before, is_after: !jumps })
    }

    /// Where threads leave these anchors for others, unless they get there by a jump.
    fn exits(&self, inside: &Inside, is_jump: &dyn Fn(usize) -> bool) -> Option<Vec<Point>> {
        let mut points = Vec::new();
        for (&last, call) in inside {
            for &statement in self.statements[last]
                .next
                .iter()
                .filter(|&it| inside.get(it) != Some(call) && !is_jump(*it))
            {
                let next = &self.statements[statement];
                if !next.is_first && next.previous.iter().all(|it| inside.get(it) == Some(call)) {
                    points.push(Point { statement, is_after: false });
                } else if !self.statements[last].branches() {
                    points.push(Point { statement: last, is_after: true });
                } else {
                    points.push(self.on_the_way_out(last, statement)?);
                }
            }
        }
        Some(points)
    }

    /// The start of the block in which the sides of a branch join, if no other way leads there.
    fn on_the_way_out(&self, branch: usize, next: usize) -> Option<Point> {
        let region = self.statements[branch].region;
        let join = (branch + 1..next).find(|&it| self.statements[it].region == region)?;
        (!self.text_of(join).contains("= phi "))
            .then_some(Point { statement: join, is_after: false })
    }

    /// Where a loop that has only these anchors was unrolled: each that is like the first, again.
    fn repeats(&self, inside: &Inside) -> Vec<Point> {
        let form = |index: usize| {
            let it = &self.statements[index];
            (it.origin.frame, it.op().map(std::mem::discriminant))
        };
        let Some(&first) = inside.keys().min() else { return Vec::new() };
        let is_repeat = |&&index: &&usize| {
            let previous = &self.statements[index].previous;
            index != first
                && form(index) == form(first)
                && previous.iter().all(|&it| {
                    it < index && (form(it) != form(first) || self.statements[it].branches())
                })
        };
        inside
            .keys()
            .filter(is_repeat)
            .map(|&statement| Point { statement, is_after: false })
            .collect()
    }
}

impl Source<'_> {
    pub fn gap(&self, node: Node, is_after: bool) -> Option<Gap> {
        let (outline, own, inside) = (&self.outline, self.node(node), self.anchors_in(node));
        if own.block.is_none() && (outline.is_scenario() || self.is_alone_on_a_branch(node)) {
            return None;
        }
        let points = if is_after {
            outline.exits(&inside, &self.jumps_out_of(node))
        } else {
            outline.entries(&inside)
        };
        // A scenario is edited as it is written, so its points only serve to rank its gaps.
        let mut points = if outline.is_scenario() {
            points.unwrap_or_default()
        } else {
            points.filter(|it| !it.is_empty())?
        };
        let around = own
            .parent
            .map(|index| Node { index, ..node })
            .filter(|&it| self.node(it).form == Form::Loop);
        if own.form != Form::Loop
            && around.is_some_and(|it| self.anchors_in(it).len() == inside.len())
        {
            points.extend(outline.repeats(&inside));
        }
        points.sort_unstable();
        points.dedup();
        Some(Gap { points, beside: Some(node), is_after, is_in_a_callee: false })
    }

    /// Whether a `break` or the like in a statement is what leads from it to an anchor.
    fn jumps_out_of(&self, node: Node) -> impl Fn(usize) -> bool {
        let keywords: &[&str] = if self.node(node).form == Form::Loop {
            &["return", "goto"]
        } else {
            &["return", "goto", "break", "continue"]
        };
        let jumps = keywords.iter().any(|it| find_word(self.code(node), it).is_some());
        let [_, after] = self.statements(node.file).neighbours(node.index);
        let mut later = after
            .into_iter()
            .filter(|_| jumps)
            .map(|index| self.anchors_in(Node { index, ..node }));
        let next = later.find(|anchors| !anchors.is_empty()).unwrap_or_default();
        move |anchor| jumps && !next.contains_key(&anchor)
    }

    /// Line information does not tell such a statement from the condition on its line.
    fn is_alone_on_a_branch(&self, node: Node) -> bool {
        self.node(node)
            .parent
            .is_some_and(|index| self.lines(Node { index, ..node })[0] == self.lines(node)[0])
    }

    /// The gaps that can lie on the way from one instruction to another, the likeliest first.
    pub fn gaps_between(&self, first: &[Origin], second: &[Origin]) -> Vec<Gap> {
        let (from, to) = (self.path(first), self.path(second));
        let common = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
        let wraps = from
            .get(common)
            .zip(to.get(common))
            .is_some_and(|(a, b)| a.file == b.file && a.index > b.index);
        let mut places = Vec::new();
        for depth in common..from.len().max(to.len()) {
            let pair =
                [to.get(depth).map(|&it| (it, false)), from.get(depth).map(|&it| (it, true))];
            places.extend(pair.into_iter().cycle().skip(usize::from(wraps)).take(2).flatten());
        }
        places.extend(from[..common].iter().rev().flat_map(|&it| [(it, true), (it, false)]));
        let levels = [self.levels(first), self.levels(second)];
        let parting = levels[0].iter().zip(&levels[1]).take_while(|(a, b)| a == b).count();
        let gap = |(node, is_after): (Node, bool)| {
            let is_in_a_callee = !levels[usize::from(!is_after)]
                .iter()
                .take(parting + 1)
                .any(|it| it.contains(&node));
            Some(Gap { is_in_a_callee, ..self.gap(node, is_after)? })
        };
        let mut gaps = Vec::from_iter(places.into_iter().filter_map(gap));
        gaps.sort_by_key(|gap| gap.is_in_a_callee);
        gaps
    }

    /// The gaps right before or after an instruction, and then those further out.
    pub fn gaps_beside(&self, origins: &[Origin], is_after: bool) -> Vec<Gap> {
        let path = self.path(origins);
        let gaps = path.iter().rev().filter_map(|&node| self.gap(node, is_after));
        let spins = |gap: &Gap| {
            gap.points
                .iter()
                .any(|it| self.outline.statements[it.statement].spins && it.is_after == is_after)
        };
        let is_in_a_poll = |gap: &Gap| {
            is_after && spins(gap) || gap.beside.is_some_and(|it| self.is_in_a_poll(it))
        };
        let gaps = gaps.filter(|gap| !is_in_a_poll(gap));
        match path.is_empty() {
            true => self.gaps_in_input(origins, is_after),
            false => gaps.collect(),
        }
    }

    fn is_in_a_poll(&self, node: Node) -> bool {
        let mut loops = self.outwards(node).filter(|&it| self.node(it).form == Form::Loop);
        loops.next().is_some_and(|it| {
            self.anchors_in(it).keys().any(|&anchor| self.outline.statements[anchor].spins)
        }) && self.anchors_in(node).keys().any(|&anchor| self.outline.statements[anchor].spins)
    }

    /// Before or after the run of like accesses that an instruction is in: for that run alone, for
    /// all copies of it, and outside each branch round it.
    pub fn gaps_in_input(&self, origins: &[Origin], is_after: bool) -> Vec<Gap> {
        let outline = &self.outline;
        let statements = &outline.statements;
        let own = origins.first().and_then(|&origin| outline.statement_of(origin));
        let Some(own) = own.filter(|_| !outline.is_scenario()) else { return Vec::new() };
        let kind = |index: usize| statements[index].op().map(std::mem::discriminant);
        let onward = |index: usize| {
            if is_after { &statements[index].next } else { &statements[index].previous }
        };
        let end_of_run = |start: usize| {
            let step = |&index: &usize| match onward(index)[..] {
                [other]
                    if kind(other) == kind(own)
                        && (other > index) == is_after
                        && statements[other].region == statements[index].region =>
                {
                    Some(other)
                }
                _ => None,
            };
            std::iter::successors(Some(start), step).last().unwrap_or(start)
        };
        let gap = |mut points: Vec<Point>| {
            points.sort_unstable();
            points.dedup();
            Gap { points, beside: None, is_after, is_in_a_callee: false }
        };
        let point = |index: usize| Point { statement: end_of_run(index), is_after };
        let is_copy = |&index: &usize| {
            !statements[own].lines.is_empty()
                && statements[index].lines == statements[own].lines
                && kind(index) == kind(own)
        };
        let mut gaps =
            Vec::from_iter((!statements[own].spins || !is_after).then(|| gap(vec![point(own)])));
        let copies = gap(outline.anchors.iter().copied().filter(is_copy).map(point).collect());
        gaps.extend((copies.points.len() > 1).then_some(copies));
        let mut regions = vec![statements[own].region];
        let outwards: Box<dyn Iterator<Item = &usize>> = match is_after {
            true => Box::new(outline.anchors.iter().filter(|&&it| it > own)),
            false => Box::new(
                outline.anchors.iter().rev().filter(|&&it| it < own && statements[it].branches()),
            ),
        };
        for &statement in outwards {
            let region = statements[statement].region;
            if regions.len() <= MOST_BRANCHES
                && !regions.contains(&region)
                && !statements[statement].spins
            {
                regions.push(region);
                gaps.push(gap(vec![Point { statement, is_after: false }]));
            }
        }
        gaps
    }
}
