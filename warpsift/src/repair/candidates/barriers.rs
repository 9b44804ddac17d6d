//! Barriers to add, widen or double.

use indexmap::IndexSet;
use warpsift_ir::*;
use warpsift_readers::statements::Form;
use warpsift_sim::Finding;

use super::{Candidate, MOST_FLAGS, Proposer, alone, ends};
use crate::repair::edit::{Edit, quoted};
use crate::repair::gaps::Gap;
use crate::repair::outline::Point;
use crate::repair::remedy::Remedy;
use crate::repair::roles::{barrier, is_half, wide_barrier};

/// How many of the best gaps between two accesses are tried.
const MOST_GAPS: usize = 4;

impl<'a> Proposer<'a> {
    /// Those that part the finding's accesses, with those that part the most other pairs first.
    pub(super) fn best_gaps(&self) -> Vec<Gap> {
        let outline = &self.source().outline;
        let Some([first, second]) = ends(self.finding) else { return Vec::new() };
        // What follows a wait is a barrier's usual place, even in a helper.
        let after_wait = |finding: &Finding| {
            let gaps = finding.clues.wait.as_ref().map(|wait| self.gaps_beside(wait, true));
            gaps.and_then(|gaps| gaps.into_iter().next())
        };
        let mut gaps = self.gaps_between(first, second);
        let own_level = gaps.iter().take_while(|gap| !gap.is_in_a_callee).count().min(2);
        gaps.splice(own_level..own_level, after_wait(self.finding));
        let open_pair = |finding: &Finding| {
            let [first, second] = ends(finding)?;
            outline.parting(first, second).filter(|&pair| outline.is_open(pair, &[]))
        };
        let Some(own) = open_pair(self.finding) else {
            return gaps.into_iter().take(MOST_GAPS).collect();
        };
        let others =
            Vec::from_iter(self.open.iter().filter_map(|&it| Some((ends(it)?, open_pair(it)?))));
        for ([first, second], _) in others.iter().filter(|it| it.1 != own) {
            gaps.extend(self.gaps_between(first, second).into_iter().take(2));
        }
        gaps.extend(self.open.iter().filter_map(|&it| after_wait(it)));
        gaps.sort_by_key(|gap| gap.is_in_a_callee);
        let mut seen = IndexSet::new();
        gaps.retain(|gap| {
            !outline.is_open(own, &gap.points)
                && seen.insert((gap.points.clone(), gap.beside.is_some()))
        });
        let is_compilers =
            |gap: &Gap| gap.beside.is_none() && !self.source().path(second).is_empty();
        gaps.sort_by_cached_key(|gap| {
            (
                is_compilers(gap),
                gap.is_in_a_callee,
                others.iter().filter(|it| outline.is_open(it.1, &gap.points)).count(),
            )
        });
        let (own, compilers): (Vec<_>, Vec<_>) =
            gaps.into_iter().partition(|gap| !is_compilers(gap));
        own.into_iter().take(MOST_GAPS).chain(compilers.into_iter().take(MOST_GAPS)).collect()
    }

    /// The barriers that hold threads this far apart, the narrowest first.
    pub(super) fn barriers_for(&self, distance: Scope) -> Vec<Remedy> {
        let (launch, program) = (self.launch(), self.source().outline.program);
        let kernel = program.function(launch.kernel).kernel.as_ref();
        // That its threads are in one warp may only be because this launch has no other.
        let could_be_larger = program.language != Language::Scenario
            && volume(launch.block) <= self.job.target.warp_width.into()
            && kernel.is_some_and(|it| it.required_block.is_none());
        let scopes: &[Scope] = match distance {
            Scope::Thread | Scope::Warp if program.is_tiled => &[Scope::Cta],
            Scope::Thread | Scope::Warp if could_be_larger => &[Scope::Cta, Scope::Warp],
            Scope::Thread | Scope::Warp => &[Scope::Warp, Scope::Cta],
            Scope::Cta => &[Scope::Cta],
            Scope::Cluster => &[Scope::Cluster],
            _ if launch.cooperative => &[Scope::Device],
            _ => &[],
        };
        let own = if distance <= Scope::Cta { self.partial_barriers() } else { IndexSet::new() };
        scopes
            .iter()
            .filter(|_| self.are_in_one_launch())
            .map(|&it| Remedy::Barrier(it))
            .chain(own)
            .collect()
    }

    /// The input's own barriers for part of a CTA or a warp, which are all that its roles can use.
    pub(super) fn partial_barriers(&self) -> IndexSet<Remedy> {
        let (source, outline) = (self.source(), &self.source().outline);
        if outline.is_scenario() {
            let codes = source
                .statements(FileId(0))
                .0
                .iter()
                .filter(|it| it.form == Form::Simple)
                .map(|it| &outline.text[it.span.clone()]);
            let is_partial = |code: &&str| {
                code.starts_with("barrier ")
                    && code.contains('=')
                    && !code.contains("arrive")
                    && ["count=", "mask="].iter().any(|it| code.contains(it))
            };
            return codes
                .filter(is_partial)
                .map(|code| Remedy::Copy(vec![code.to_owned()], Some(code.to_owned())))
                .collect();
        }
        let is_counted = |op: &Op| {
            let Some(it) = barrier(op) else { return false };
            let Participants::Cta { number, count: Some(count) } = it.participants else {
                return false;
            };
            let are_constant = [number, count].iter().all(|it| matches!(it, Operand::Constant(_)));
            it.half == Half::Both && it.vote.is_none() && are_constant
        };
        let counted = outline.anchors.iter().filter(|&&it| outline.statements[it].has(is_counted));
        let copy = |code: String| {
            Remedy::Copy(
                vec![code.clone()],
                Some(format!("asm volatile(\"{code}\" ::: \"memory\");"))
                    .filter(|_| !outline.program.is_tiled),
            )
        };
        counted
            .map(|&it| copy(Vec::from_iter(outline.text_of(it).split_whitespace()).join(" ")))
            .collect()
    }

    /// Of those that lie between the accesses, and hold too few threads.
    pub(super) fn wider_barriers(&self) -> Vec<Candidate> {
        let outline = &self.source().outline;
        let is_narrow = |op: &Op| match op {
            Op::Barrier(it) if it.half == Half::Both && it.vote.is_none() => {
                match it.participants {
                    Participants::Warp { .. } => self.distance() > Scope::Warp,
                    Participants::Cta { count: None, .. } => self.distance() == Scope::Cluster,
                    _ => false,
                }
            }
            _ => false,
        };
        let before_second = self.near(1, is_narrow);
        let mut narrow = self.near(0, is_narrow);
        narrow.retain(|it| {
            before_second.contains(it) && outline.parting(it, self.access(1)).is_some()
        });
        let remedy = self.barriers_for(self.distance()).into_iter().next();
        alone(narrow.iter().take(2).filter_map(|it| self.editor.replacement(it, remedy.as_ref()?)))
    }

    pub(super) fn barriers(&self) -> Vec<Candidate> {
        let (gaps, remedies) = (self.best_gaps(), self.barriers_for(self.distance()));
        let (own, compilers): (Vec<&Gap>, Vec<&Gap>) =
            gaps.iter().partition(|gap| gap.beside.is_some());
        let edit = |gap: &Gap, remedy: &Remedy| {
            let is_at_the_start = |other: &&&Gap| {
                let ends = gap
                    .beside
                    .zip(other.beside)
                    .filter(|(a, b)| a.file == b.file && b.index < a.index);
                gap.is_after
                    && !other.is_after
                    && ends.is_some_and(|(a, b)| {
                        self.source().node(a).block == self.source().node(b).block
                    })
            };
            let alternative =
                own.iter().find(is_at_the_start).and_then(|it| self.editor.insertion(it, remedy));
            Some(Edit {
                alternative: alternative.map(Box::new),
                ..self.editor.insertion(gap, remedy)?
            })
        };
        let edits = |gaps: &[&Gap]| {
            Vec::from_iter(
                remedies.iter().flat_map(|it| gaps.iter().filter_map(|gap| edit(gap, it))),
            )
        };
        alone(edits(&own).into_iter().chain(edits(&compilers)))
    }

    /// Where threads are far apart, or hand over by arriving, a barrier for them all is a last resort.
    pub(super) fn likely_barriers_at_flags(&self) -> Vec<Candidate> {
        let starts_with_mbarrier = |side: usize| {
            let nearest = self.near(side, |op| matches!(op, Op::Mbarrier(_) | Op::Barrier(_)));
            matches!(nearest.first().and_then(|it| self.op(it)), Some(Op::Mbarrier(_)))
        };
        let is_likely =
            self.distance() > Scope::Cluster || starts_with_mbarrier(0) && starts_with_mbarrier(1);
        if is_likely { self.barriers_at_flags() } else { Vec::new() }
    }

    /// One thread passes a flag or arrives for others, who must meet it first, or afterwards.
    pub(super) fn barriers_at_flags(&self) -> Vec<Candidate> {
        let is_flag = |op: &Op| op.access().is_some() || matches!(op, Op::Mbarrier(_));
        let flags = [0, 1].map(|side| {
            Vec::from_iter(
                self.near(side, is_flag)
                    .into_iter()
                    .filter(|&it| it != self.access(0) && it != self.access(1))
                    .take(MOST_FLAGS),
            )
        });
        let (first, light) =
            (ends(self.finding).map_or(self.access(0), |it| it[0]), self.light_edits());
        let mut candidates = Vec::new();
        for remedy in self
            .barriers_for(if self.distance() > Scope::Cta { Scope::Cta } else { Scope::Warp })
            .into_iter()
            .chain([Remedy::Barrier(Scope::Warp)])
            .collect::<IndexSet<_>>()
        {
            let first_edit =
                |gaps: Vec<Gap>| gaps.iter().find_map(|gap| self.editor.insertion(gap, &remedy));
            // A fence that is there already serves all only if it follows the barrier.
            let gaps =
                flags[0].iter().flat_map(|flag| self.gaps_between(first, flag).into_iter().take(2));
            let before =
                Vec::from_iter(gaps.filter_map(|gap| self.editor.insertion(&gap, &remedy)));
            let after = Vec::from_iter(
                flags[1]
                    .iter()
                    .filter_map(|flag| first_edit(self.gaps_between(flag, self.access(1))))
                    .take(1),
            );
            let both = before.first().zip(after.first()).map(|(a, b)| vec![a.clone(), b.clone()]);
            for barriers in alone(before.into_iter().chain(after)).into_iter().chain(both) {
                candidates.push([barriers, light.clone()].concat());
            }
        }
        candidates
    }

    /// Two lines that race one way round often race the other way too, in the next trip.
    pub(super) fn pairs_of_barriers(&self) -> Vec<Candidate> {
        let outline = &self.source().outline;
        let is_one_way = |[first, second]: &[&[Origin]; 2]| {
            outline.parting(first, second).is_some_and(|it| outline.is_open(it, &[]))
        };
        let Some([first, second]) = ends(self.finding).filter(is_one_way) else {
            return Vec::new();
        };
        let (there, back, light) = (
            self.gaps_between(first, second),
            self.gaps_between(second, first),
            self.light_edits(),
        );
        let mut candidates = Vec::new();
        for remedy in self.barriers_for(self.distance()) {
            let edits = |gaps: &[Gap]| {
                Vec::from_iter(
                    gaps.iter().filter_map(|gap| self.editor.insertion(gap, &remedy)).take(2),
                )
            };
            let mut both = [edits(&there), edits(&back)].concat();
            let mut seen = IndexSet::new();
            both.retain(|edit| seen.insert(edit.words.clone()));
            let with_light =
                (!light.is_empty()).then(|| [&both[..both.len().min(1)], &light].concat());
            candidates.extend(with_light.into_iter().chain((both.len() > 1).then_some(both)));
        }
        candidates
    }

    /// Which access is meant to come first is a guess, and a poor one if no way leads from it to
    /// the other.
    pub(super) fn barriers_the_other_way(&self) -> Vec<Candidate> {
        let outline = &self.source().outline;
        let is_open =
            |from, to| outline.parting(from, to).is_some_and(|it| outline.is_open(it, &[]));
        let (first, second) = (self.access(0), self.access(1));
        if is_open(first, second) || !is_open(second, first) {
            return Vec::new();
        }
        let (gaps, remedies) =
            (self.gaps_between(second, first), self.barriers_for(self.distance()));
        alone(
            gaps.iter()
                .filter_map(|gap| self.editor.insertion(gap, remedies.first()?))
                .take(MOST_GAPS),
        )
    }

    /// A barrier once more, right before itself, which undoes a fold.
    fn doubled(&self, origins: &[Origin]) -> Option<Edit> {
        let (source, outline) = (self.source(), &self.source().outline);
        let in_source = source.path(origins).into_iter().find_map(|node| {
            let copy =
                self.editor.copy_of(node).filter(|_| source.node(node).form == Form::Simple)?;
            let line = self.editor.line(self.editor.line_of(node));
            let words = format!("have {} on {line} twice", quoted(source.code(node)));
            Some(Edit { words, ..self.editor.insertion(&source.gap(node, false)?, &copy)? })
        });
        if in_source.is_some() || outline.is_scenario() {
            return in_source;
        }
        let own = outline.statement_of(*origins.first()?)?;
        let is_part = |&it: &usize| {
            outline.statements[it].synchronises() && !outline.statements[it].accesses()
        };
        let is_split = outline.statements[own].has(|op| is_half(op, Half::Arrive));
        let parts = outline.anchors.iter().copied().skip_while(|&it| it < own).take_while(is_part);
        let parts = parts.take(1 + usize::from(is_split)).map(|it| outline.text_of(it).to_owned());
        let points = vec![Point { statement: own, is_after: false }];
        let gap = Gap { points, beside: None, is_after: false, is_in_a_callee: false };
        self.editor.insertion(&gap, &Remedy::Copy(parts.collect(), None))
    }

    /// Those of a region also come together, since doubling one that sets groups of waves apart
    /// would only scale the fault.
    pub(super) fn doubled_barriers(&self) -> Vec<Candidate> {
        let outline = &self.source().outline;
        let is_whole =
            |op: &Op| wide_barrier(op).is_some_and(|it| it.vote.is_none() && it.half != Half::Wait);
        let near = IndexSet::<_>::from_iter(
            [1, 0].into_iter().flat_map(|side| self.near(side, is_whole).into_iter().take(2)),
        );
        let mut candidates = alone(near.iter().filter_map(|it| self.doubled(it)));
        let regions = IndexSet::<_>::from_iter(
            near.iter()
                .filter_map(|it| outline.statement_of(*it.first()?))
                .map(|it| outline.statements[it].region),
        );
        for region in regions {
            let all = outline
                .statements
                .iter()
                .filter(|it| it.region == region && it.op().is_some_and(is_whole));
            candidates.extend(
                Some(Vec::from_iter(all.filter_map(|it| self.doubled(&[it.origin]))))
                    .filter(|it| it.len() > 1),
            );
        }
        candidates
    }

    pub(super) fn cluster_barriers(&self) -> Vec<Candidate> {
        let (access, remedy) = (self.access(0), Remedy::Barrier(Scope::Cluster));
        let has_exited = self.finding.accesses.len() > 1;
        let mut gaps = self.gaps_beside(access, has_exited);
        gaps.reverse();
        if let Some(exit) = self.finding.accesses.get(1) {
            gaps.extend(self.source().gaps_in_input(&exit.origins, false).into_iter().take(1));
        }
        let wait = match self.op(access) {
            Some(Op::Copy(copy)) if let Completion::Group(queue) = copy.completion => {
                Some(Remedy::Wait(queue, 0))
            }
            _ => None,
        };
        // A CTA that may not have started may also have exited.
        let at_end =
            |is_after| self.editor.insertion(self.gaps_beside(access, is_after).last()?, &remedy);
        let at_both_ends = [false, true].into_iter().filter_map(at_end).collect();
        let remedies = Vec::from_iter(wait.into_iter().chain([remedy]));
        let edits = remedies
            .iter()
            .flat_map(|it| gaps.iter().filter_map(|gap| self.editor.insertion(gap, it)));
        [alone(edits), vec![at_both_ends]].concat()
    }
}
