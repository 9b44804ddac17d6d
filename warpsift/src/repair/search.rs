//! Finds the edits that make one case clean.
//!
//! A move adds nothing, so moves are tried first. After that the search works backwards, because a
//! repair often needs several edits before any finding goes away: it makes every edit of some kind
//! that is safe, and if the case is then clean, takes out all that it can, the dearest first.

use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};
use warpsift_ir::*;
use warpsift_sim::{Finding, Kind, Options, Report, Verdict};

use super::edit::{self, Edit};
use super::outline::{Outline, Point, Statement};
use super::remedy::Remedy;
use super::reread::Rereader;
use crate::Case;
use crate::placement::{Role, check_briefly_first, on_one_schedule, sites};

pub struct Searcher<'a> {
    pub case: &'a Case,
    pub outline: &'a Outline<'a>,
    pub rereader: &'a Rereader<'a>,
    pub report: &'a Report,
    pub options: &'a Options,
}

fn classes(report: &Report) -> impl Iterator<Item = Idiom> {
    report.notes.iter().filter_map(|note| note.class)
}

/// How much it has of what a barrier in the wrong place causes.
fn misuses(report: &Report) -> usize {
    let kinds = [Kind::DivergentBarrier, Kind::BarrierMisuse, Kind::Deadlock];
    report.findings.iter().filter(|finding| kinds.contains(&finding.kind)).count()
        + classes(report).filter(|&class| class == Idiom::EarlyExit).count()
        + usize::from(report.stopped.is_some())
}

impl Searcher<'_> {
    pub fn search(&self) -> Option<Vec<Edit>> {
        let mut moves = self.outline.moves(&self.report.findings).into_iter();
        if let Some(found) = moves.find(|edit| self.clean_with([edit]).is_some()) {
            return Some(vec![found]);
        }
        let distance = self.report.findings.iter().map(|it| self.distance(it)).max()?;
        let points = &self.open_points();
        let light = self.light_edits(distance.max(Scope::Cta), points);
        let with_light = |heavy: Vec<Edit>| {
            let both = (!light.is_empty()).then(|| [&heavy[..], &light].concat());
            self.fewest(heavy).or_else(|| self.fewest(both?))
        };
        let scopes = self.barrier_scopes();
        // Warp barriers pair up across instructions, so a search among them alone finds odd repairs.
        // One that suffices is reached later, by narrowing.
        let least = scopes
            .iter()
            .rposition(|&scope| scope <= distance.clamp(Scope::Cta, Scope::Cluster))
            .unwrap_or(0);
        (self.fewest(light.clone()))
            .or_else(|| {
                (least..scopes.len())
                    .find_map(|top| with_light(self.barriers(points, &scopes[..=top])))
            })
            .or_else(|| self.duplicates().into_iter().find_map(with_light))
    }

    fn edited<'e>(&self, edits: impl IntoIterator<Item = &'e Edit>) -> Option<Case> {
        let is_going = !self.options.monitor.should_stop();
        is_going.then(|| self.rereader.read(&edit::apply(self.outline.text, edits)).ok())?
    }

    /// The report, if the edits make the case clean with no barrier that threads leave early.
    fn clean_with<'e>(&self, edits: impl IntoIterator<Item = &'e Edit>) -> Option<Report> {
        let report = check_briefly_first(&self.edited(edits)?, self.options).ok()?;
        let exits = |report| classes(report).any(|class| class == Idiom::EarlyExit);
        let is_clean = report.verdict == Verdict::Clean && (!exits(&report) || exits(self.report));
        is_clean.then_some(report)
    }

    /// The narrowest scope that holds the threads of a finding.
    fn distance(&self, finding: &Finding) -> Scope {
        let [first, second] = match &finding.accesses[..] {
            _ if finding.kind == Kind::DeadCtaAccess => return Scope::Cluster,
            [first, second] => [first, second],
            _ => return Scope::Cta,
        };
        let job = &self.case.job;
        let apart = |a: u32, b: u32, size: u32| a / size != b / size;
        let launch = &job.launches[first.launch];
        let clusters_are_rows = launch.cluster[1..] == [1, 1];
        if launch.device != job.launches[second.launch].device {
            Scope::System
        } else if first.launch != second.launch {
            Scope::Device
        } else if first.cta != second.cta {
            let is_shared = finding.space == Some(Space::Shared);
            let is_near = clusters_are_rows && !apart(first.cta, second.cta, launch.cluster[0]);
            if is_shared || is_near { Scope::Cluster } else { Scope::Device }
        } else if apart(first.thread, second.thread, job.target.warp_width) {
            Scope::Cta
        } else {
            Scope::Warp
        }
    }

    /// The scopes that a barrier can have in these launches, narrowest first.
    fn barrier_scopes(&self) -> Vec<Scope> {
        let any = |test: fn(&Launch) -> bool| self.case.job.launches.iter().any(test);
        let scopes = [
            (Scope::Warp, true),
            (Scope::Cta, true),
            (Scope::Cluster, any(|launch| launch.cluster != [1; 3])),
            (Scope::Device, any(|launch| launch.cooperative)),
        ];
        scopes.into_iter().filter_map(|(scope, exists)| exists.then_some(scope)).collect()
    }

    /// The points where a statement can stand, which in a scenario only reading it tells.
    fn open_points(&self) -> Vec<Point> {
        let is_open = |&point: &Point| {
            self.outline.program.language != Language::Scenario
                || self.edited(&self.outline.insertion(point, &Remedy::Fence(Scope::Cta))).is_some()
        };
        self.outline.points.iter().copied().filter(is_open).collect()
    }

    /// Each point with the first of these barriers that is safe there, beside all chosen before it.
    /// Alone, a barrier for part of a warp can pass just because the other lanes exit.
    fn safe_barriers<'r>(
        &self,
        points: &[Point],
        choices: &'r [Remedy],
    ) -> Vec<(Point, &'r Remedy)> {
        let mut classes: IndexMap<usize, Vec<Point>> = IndexMap::new();
        points.iter().for_each(|&point| classes.entry(point.class).or_default().push(point));
        let brief = on_one_schedule(self.options);
        let misuses_with =
            |edits: &[Edit]| Some(misuses(&self.edited(edits)?.check(&brief).result.ok()?));
        let (usual, mut edits, mut safe) = (misuses_with(&[]), Vec::new(), Vec::new());
        for remedy in choices {
            classes.retain(|_, points| {
                let known = edits.len();
                edits.extend(points.iter().filter_map(|&it| self.outline.insertion(it, remedy)));
                let is_safe =
                    edits.len() > known && misuses_with(&edits).is_some_and(|it| Some(it) <= usual);
                match is_safe {
                    true => safe.extend(points.iter().map(|&point| (point, remedy))),
                    false => edits.truncate(known),
                }
                !is_safe
            });
        }
        safe
    }

    /// The widest barrier that is safe at each point, inserted or put in place of a narrower one.
    fn barriers(&self, points: &[Point], scopes: &[Scope]) -> Vec<Edit> {
        let mut choices: Vec<Remedy> = scopes.iter().map(|&scope| Remedy::Barrier(scope)).collect();
        if scopes.len() > 1 {
            choices.extend(self.counted_barriers());
        }
        choices.sort_by_key(|remedy| Reverse(remedy.weight()));
        let mut edits = Vec::new();
        for (point, remedy) in self.safe_barriers(points, &choices) {
            for make in [Outline::insertion, Outline::widening] {
                let narrower = choices.iter().rev().filter(|it| it.weight() < remedy.weight());
                let cheaper = narrower.filter_map(|it| make(self.outline, point, it)).collect();
                edits.extend(make(self.outline, point, remedy).map(|it| Edit { cheaper, ..it }));
            }
        }
        edits
    }

    /// The input's own barriers for part of a CTA, which are the only ones that its roles can use.
    fn counted_barriers(&self) -> IndexSet<Remedy> {
        let is_counted = |op: &Op| {
            use Operand::Constant;
            matches!(op, Op::Barrier(it) if it.half == Half::Both && it.vote.is_none()
                && matches!(it.participants, Participants::Cta { number: Constant(_), count: Some(Constant(_)) }))
        };
        let sites = sites(self.case).into_iter().filter(|site| is_counted(&site.op));
        sites
            .map(|site| Remedy::Copy(vec![self.outline.text[site.origin.span()].to_owned()], None))
            .collect()
    }

    /// Each barrier once more, right before itself, which undoes a fold. Those of a region come
    /// together, since doubling one that sets groups of waves apart would only scale the fault.
    fn duplicates(&self) -> Vec<Vec<Edit>> {
        let Outline { statements, points, text, program } = self.outline;
        let duplicate = |site: crate::placement::Site| {
            let all = statements.iter().flat_map(|statement| &statement.instructions);
            let parts = all.filter(|it| site.statements.contains(&it.origin.start));
            let parts: IndexSet<_> = parts.map(|instruction| instruction.origin.span()).collect();
            let first = parts.first()?.start;
            let point = points.iter().find(|it| statements[it.statement].span.contains(&first))?;
            let &(file, line) =
                statements[point.statement].lines.first().unwrap_or(&Default::default());
            let source = program.sources.file(file).text.as_deref();
            let line = source.and_then(|text| text.lines().nth(line.checked_sub(1)? as usize));
            let code = parts.into_iter().map(|span| text[span].to_owned()).collect();
            let copy = Remedy::Copy(code, line.map(|it| it.trim().to_owned()));
            Some((statements[point.statement].region, self.outline.insertion(*point, &copy)?))
        };
        let barriers =
            sites(self.case).into_iter().filter(|it| it.role == Role::Barrier && !it.votes());
        let mut regions: IndexMap<_, Vec<Edit>> = IndexMap::new();
        for (region, edit) in barriers.filter_map(duplicate) {
            regions.entry(region).or_default().push(edit);
        }
        regions.into_values().collect()
    }

    /// What holds up no other thread: stronger forms, fences and waits.
    fn light_edits(&self, distance: Scope, points: &[Point]) -> Vec<Edit> {
        let outline = self.outline;
        let mut edits = outline.strengthenings(distance);
        edits.retain(|edit| self.edited([edit]).is_some());
        let all = outline.statements.iter().flat_map(|statement| &statement.instructions);
        let mut remedies: IndexSet<Remedy> = all.flat_map(|it| remedies_for(&it.op)).collect();
        let is_dependent = self.case.job.launches.iter().any(|launch| launch.dependent);
        remedies.extend(is_dependent.then_some(Remedy::DependencyWait));
        let mut previous = 0;
        for &point in points {
            let nearby = &outline.statements[previous..=point.statement];
            let fence = nearby.iter().any(passes_on_order).then_some(Remedy::Fence(distance));
            edits.extend(
                remedies.iter().chain(&fence).filter_map(|it| outline.insertion(point, it)),
            );
            previous = point.statement;
        }
        edits
    }

    /// The cheapest part of a pool that keeps the case clean, if the whole pool makes it so.
    fn fewest(&self, mut pool: Vec<Edit>) -> Option<Vec<Edit>> {
        if pool.is_empty() {
            return None;
        }
        // A note that the whole pool does without would stand in for an edit that was taken out.
        let allowed: Vec<Idiom> =
            classes(&self.clean_with(&pool)?).chain(classes(self.report)).collect();
        let holds = |edits: &mut dyn Iterator<Item = &Edit>| {
            self.clean_with(edits)
                .is_some_and(|it| classes(&it).all(|class| allowed.contains(&class)))
        };
        // Taking out the earlier of equals leaves each barrier as late as it can be, where it also
        // serves the most of what follows.
        pool.sort_by_key(|edit| (Reverse(edit.cost), edit.at));
        let mut kept = Vec::new();
        shed(&pool, 0..pool.len(), &mut kept, &holds, true);
        for index in 0..kept.len() {
            let works = |cheaper: &&Edit| {
                holds(&mut kept[..index].iter().chain([*cheaper]).chain(&kept[index + 1..]))
            };
            if let Some(cheaper) = kept[index].cheaper.iter().find(works) {
                kept[index] = cheaper.clone();
            }
        }
        kept.sort_by_key(|edit| (edit.at, edit.splices[0].rank));
        Some(kept)
    }
}

/// Adds to `kept` those of a part of the pool that must stay, given all that come after the part.
fn shed(
    pool: &[Edit],
    part: std::ops::Range<usize>,
    kept: &mut Vec<Edit>,
    holds: &dyn Fn(&mut dyn Iterator<Item = &Edit>) -> bool,
    is_known_to_matter: bool,
) {
    if !is_known_to_matter && holds(&mut kept.iter().chain(&pool[part.end..])) {
        return;
    }
    if part.len() == 1 {
        return kept.push(pool[part.start].clone());
    }
    let (middle, before) = (part.start + part.len() / 2, kept.len());
    shed(pool, part.start..middle, kept, holds, false);
    let rest_matters = kept.len() == before;
    shed(pool, middle..part.end, kept, holds, rest_matters);
}

/// The waits and the fence that an asynchronous operation may call for.
fn remedies_for(op: &Op) -> Vec<Remedy> {
    let effects = op.effects();
    let wait = match effects.completion {
        Some(Completion::Group(queue)) => Some(Remedy::Wait(queue)),
        Some(Completion::Barrier(_)) | None => None,
    };
    wait.into_iter().chain((effects.proxy == Proxy::Async).then_some(Remedy::ProxyFence)).collect()
}

/// A fence orders something only next to one of these.
fn passes_on_order(statement: &Statement) -> bool {
    statement.has(|op| match op {
        Op::Barrier(barrier) => barrier.fences != Spaces::ALL,
        Op::MemoryBarrier(barrier) => {
            barrier.order == Order::Relaxed || barrier.scope == Scope::Cta
        }
        _ => op.access().is_some_and(|it| it.order != Order::Weak || it.assumed_strong.is_some()),
    })
}
