//! What might cure a finding, the likeliest and the cheapest first.
//!
//! A candidate is a set of edits. It may have more than it needs, since those are taken out again
//! once the whole is known to work.

use indexmap::IndexSet;
use warpsift_ir::*;
use warpsift_readers::statements::Form;
use warpsift_sim::{Finding, JobChange, Kind, Reason};

use super::edit::{Edit, Editor, quoted};
use super::gaps::Gap;
use super::remedy::Remedy;
use super::source::{Node, Source};
use super::strengthen::manner;

pub type Candidate = Vec<Edit>;

/// How many of the best gaps between two accesses are tried.
const MOST_GAPS: usize = 4;
/// How many of the flags nearest to an access are given more order.
const MOST_FLAGS: usize = 2;

pub struct Proposer<'a> {
    pub editor: Editor<'a>,
    pub job: &'a Job,
    pub finding: &'a Finding,
    /// The findings of the same module that have no cure yet. A gap is better the more it parts.
    pub open: &'a [&'a Finding],
    /// Moves are tried first, as they add nothing, though they seldom work.
    pub is_thorough: bool,
}

fn alone(edits: impl IntoIterator<Item = Edit>) -> Vec<Candidate> {
    edits.into_iter().map(|edit| vec![edit]).collect()
}

/// Where the order that a pair lacks must start from, and where it must lead.
fn ends(finding: &Finding) -> Option<[&[Origin]; 2]> {
    let [first, second] = &finding.accesses[..] else { return None };
    finding
        .hazard
        .map(|_| [&finding.clues.wait.as_ref().unwrap_or(&first.origins)[..], &second.origins])
}

impl<'a> Proposer<'a> {
    pub fn candidates(&self) -> impl Iterator<Item = Candidate> {
        type Step<'a> = fn(&Proposer<'a>) -> Vec<Candidate>;
        let steps: &[Step<'a>] = match (self.finding.kind, self.finding.cause) {
            (_, Some(Reason::Promise | Reason::NonCoherent)) => &[Self::promises],
            (_, Some(Reason::Proxy | Reason::TensorMap)) => &[Self::proxy_fences, Self::moves],
            (_, Some(_)) => &[
                Self::launch_order,
                Self::waits,
                Self::stronger_orders,
                Self::wider_barriers,
                Self::likely_moves,
                Self::barriers,
                Self::barriers_at_flags,
                Self::pairs_of_barriers,
                Self::moves,
                Self::doubled_barriers,
                Self::atomics,
                Self::ordered_fences,
                Self::launches_in_turn,
            ],
            (Kind::DeadCtaAccess, _) => &[Self::cluster_barriers],
            (Kind::DivergentBarrier, _) => &[Self::barriers_moved_out],
            (Kind::Deadlock, _) => &[Self::job_changes, Self::phases],
            (Kind::Race, _) => &[Self::proxy_fences],
            _ => &[Self::job_changes],
        };
        Vec::from(steps)
            .into_iter()
            .flat_map(|step| step(self))
            .filter(|candidate| !candidate.is_empty())
    }

    fn source(&self) -> &'a Source<'a> {
        self.editor.source
    }

    fn access(&self, side: usize) -> &'a [Origin] {
        self.finding.accesses.get(side).map_or(&[], |access| &access.origins)
    }

    fn op(&self, origins: &[Origin]) -> Option<&'a Op> {
        self.source().outline.op_at(origins)
    }

    fn launch(&self) -> &'a Launch {
        &self.job.launches[self.finding.accesses.last().map_or(0, |access| access.launch)]
    }

    fn distance(&self) -> Scope {
        self.finding.clues.distance.unwrap_or(Scope::Cta)
    }

    fn are_in_one_launch(&self) -> bool {
        self.finding.accesses.iter().all(|it| it.launch == self.finding.accesses[0].launch)
    }

    /// What synchronises after the first access, or before the second, the nearest first.
    fn near(&self, side: usize, is_wanted: impl Fn(&Op) -> bool) -> Vec<&'a [Origin]> {
        let clues = &self.finding.clues;
        let all = [&clues.after_first, &clues.before_second][side].iter().map(|it| &it[..]);
        all.filter(|origins| self.op(origins).is_some_and(&is_wanted)).collect()
    }

    /// Triton moves the copies of a loop away from their lines, so no line there is a place to edit.
    fn can_edit_source(&self) -> bool {
        let outline = &self.source().outline;
        let has_copies =
            || outline.statements.iter().any(|it| it.has(|op| matches!(op, Op::Copy(_))));
        !(outline.program.is_tiled && self.finding.space == Some(Space::Shared) && has_copies())
    }

    fn gaps_between(&self, first: &[Origin], second: &[Origin]) -> Vec<Gap> {
        let source = self.source();
        let mut gaps =
            if self.can_edit_source() { source.gaps_between(first, second) } else { Vec::new() };
        if gaps.is_empty() || source.outline.program.is_tiled || self.is_thorough {
            let [before, after] =
                [source.gaps_in_input(second, false), source.gaps_in_input(first, true)];
            let (leading, trailing) =
                if self.finding.clues.wait.is_some() { (after, before) } else { (before, after) };
            gaps.extend(leading.into_iter().chain(trailing));
        }
        gaps
    }

    fn gaps_beside(&self, origins: &[Origin], is_after: bool) -> Vec<Gap> {
        let gaps = self.source().gaps_beside(origins, is_after);
        let is_spelt = self.can_edit_source() && !self.source().outline.program.is_tiled;
        if is_spelt && !gaps.is_empty() {
            gaps
        } else {
            self.source().gaps_in_input(origins, is_after)
        }
    }

    fn put_beside(&self, origins: &[Origin], is_after: bool, remedy: &Remedy) -> Option<Edit> {
        self.gaps_beside(origins, is_after)
            .iter()
            .find_map(|gap| self.editor.insertion(gap, remedy))
    }

    /// Those that part the finding's accesses, with those that part the most other pairs first.
    fn best_gaps(&self) -> Vec<Gap> {
        let outline = &self.source().outline;
        let Some([first, second]) = ends(self.finding) else { return Vec::new() };
        let mut gaps = self.gaps_between(first, second);
        if self.finding.clues.wait.is_some() {
            gaps.splice(0..0, self.gaps_beside(first, true).into_iter().take(1));
        }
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
                others.iter().filter(|it| outline.is_open(it.1, &gap.points)).count(),
            )
        });
        let (own, compilers): (Vec<_>, Vec<_>) =
            gaps.into_iter().partition(|gap| !is_compilers(gap));
        own.into_iter().take(MOST_GAPS).chain(compilers.into_iter().take(MOST_GAPS)).collect()
    }

    /// The barriers that hold threads this far apart, the narrowest first.
    fn barriers_for(&self, distance: Scope) -> Vec<Remedy> {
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
    fn partial_barriers(&self) -> IndexSet<Remedy> {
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
            use Operand::Constant;
            matches!(op, Op::Barrier(it) if it.half == Half::Both && it.vote.is_none()
                && matches!(it.participants, Participants::Cta { number: Constant(_), count: Some(Constant(_)) }))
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

    fn promises(&self) -> Vec<Candidate> {
        let launch = self.finding.accesses[1].launch;
        let dropped = self.finding.clues.promise.and_then(|it| {
            let is_inside = |side: &usize| self.source().levels(self.access(*side)).len();
            let side = (0..2).max_by_key(is_inside)?;
            self.editor.drop_promise(self.access(side), launch, it)
        });
        alone(
            dropped
                .into_iter()
                .chain((0..2).filter_map(|side| self.editor.make_coherent(self.access(side)))),
        )
    }

    fn proxy_fences(&self) -> Vec<Candidate> {
        let (first, second) =
            (self.access(0), self.access(self.finding.accesses.len().saturating_sub(1)));
        if self.finding.cause != Some(Reason::Proxy) {
            let release =
                self.put_beside(first, true, &Remedy::MapRelease).filter(|_| first != second);
            return vec![
                release
                    .into_iter()
                    .chain(self.put_beside(second, false, &Remedy::MapAcquire))
                    .collect(),
            ];
        }
        let signal =
            self.near(0, |op| matches!(op, Op::Barrier(_) | Op::MemoryBarrier(_))).first().copied();
        let before_signal = signal.map(|it| self.gaps_between(first, it)).unwrap_or_default();
        let gaps = before_signal
            .into_iter()
            .take(1)
            .chain(self.gaps_beside(first, true).into_iter().take(2))
            .chain(self.gaps_beside(second, false).into_iter().take(1));
        alone(gaps.filter_map(|gap| self.editor.insertion(&gap, &Remedy::ProxyFence)))
    }

    fn launch_order(&self) -> Vec<Candidate> {
        if self.are_in_one_launch() || !self.launch().dependent {
            return Vec::new();
        }
        let gaps = self.gaps_beside(self.access(1), false);
        alone(
            gaps.iter()
                .rev()
                .take(2)
                .filter_map(|gap| self.editor.insertion(gap, &Remedy::DependencyWait)),
        )
    }

    fn launches_in_turn(&self) -> Vec<Candidate> {
        let mut launches = [0, 1].map(|side| self.finding.accesses[side].launch);
        launches.sort_unstable();
        let [earlier, launch] = launches;
        let name = |index: usize| {
            let own = &self.job.launches[index];
            match &own.title {
                Title::Position => format!("launch {}", index + 1),
                Title::Number(number) => format!("launch {number}"),
                Title::Other(title) => title.clone(),
            }
        };
        let how = match self.job.launches[launch].written_at {
            _ if self.job.launches[launch].dependent => "by not letting it start early",
            Some(_) => "on one stream or with `after`",
            None => "on one stream or with an event",
        };
        let words = format!("have {} follow {}, {how}", name(launch), name(earlier));
        alone((earlier != launch).then(|| Edit {
            words,
            change: Some(JobChange::Follow { launch, earlier }),
            ..Edit::default()
        }))
    }

    /// For an asynchronous first access: a lower count, then one more wait, and a barrier after it.
    fn waits(&self) -> Vec<Candidate> {
        let queue = match self.op(self.access(0)) {
            _ if self.finding.cause != Some(Reason::InFlight) => return Vec::new(),
            Some(Op::Copy(copy)) => match copy.completion {
                Completion::Group(queue) => queue,
                Completion::Barrier(_) => return Vec::new(),
            },
            _ => Queue::Matrix,
        };
        let is_wait = |op: &Op| matches!(op, Op::WaitGroups { queue: own, .. } if *own == queue);
        let waits = IndexSet::<_>::from_iter(
            self.near(1, is_wait)
                .into_iter()
                .take(1)
                .chain(self.near(0, is_wait).into_iter().take(2)),
        );
        let lowered = Vec::from_iter(waits.iter().map(|it| self.editor.lower_counts(it)));
        let mut candidates = alone(lowered.iter().filter_map(|counts| counts.first().cloned()));
        // A prologue's wait and its loop's are often out by the same count.
        let all = self.source().outline.statements.iter().filter(|it| it.has(is_wait));
        let all = IndexSet::<_>::from_iter(all.map(|it| it.origin));
        let mut together = Vec::from_iter(
            all.into_iter().filter_map(|it| self.editor.lower_counts(&[it]).into_iter().next()),
        );
        together.dedup_by(|a, b| a.words == b.words);
        candidates.extend((together.len() > 1).then_some(together));
        let lowest = |counts: &Vec<Edit>| {
            counts
                .split_last()
                .filter(|it| !it.1.is_empty())
                .map(|(last, higher)| Edit { cheaper: higher[1..].to_vec(), ..last.clone() })
        };
        candidates.extend(alone(lowered.iter().filter_map(lowest)));
        let wait_at = |gap: &Gap| {
            let cheaper = (1..=3)
                .rev()
                .filter_map(|keep| self.editor.insertion(gap, &Remedy::Wait(queue, keep)));
            Some(Edit {
                cheaper: cheaper.collect(),
                ..self.editor.insertion(gap, &Remedy::Wait(queue, 0))?
            })
        };
        let is_signal = |op: &Op| {
            matches!(op, Op::Barrier(_))
                || matches!(op, Op::MemoryBarrier(it) if matches!(it.op, MemoryBarrierOp::Arrive { .. }))
        };
        let signals = IndexSet::<_>::from_iter(
            [1, 0].into_iter().filter_map(|side| self.near(side, is_signal).first().copied()),
        );
        let before_signals =
            signals.into_iter().filter_map(|it| self.gaps_beside(it, false).into_iter().next());
        let between = self.gaps_between(self.access(0), self.access(1));
        let after_issue = self.gaps_beside(self.access(0), true).into_iter().take(1);
        let gaps = before_signals.chain(between.iter().take(1).cloned());
        candidates.extend(alone(gaps.filter_map(|gap| wait_at(&gap))));
        let barriers = self.barriers_for(self.distance());
        for gap in between.iter().take(2) {
            let barrier = barriers.iter().find_map(|it| self.editor.insertion(gap, it));
            candidates.extend(wait_at(gap).zip(barrier).map(|(wait, barrier)| vec![wait, barrier]));
        }
        candidates.extend(alone(after_issue.filter_map(|gap| wait_at(&gap))));
        candidates
    }

    /// What holds up no thread: wider scopes, and a release and an acquire at the flags or the
    /// barrier between the accesses.
    fn light_edits(&self) -> Vec<Edit> {
        let (editor, distance) = (&self.editor, self.distance().max(Scope::Cta));
        let mut edits = Vec::from_iter(
            (0..2)
                .filter(|_| self.finding.cause == Some(Reason::NarrowScope))
                .filter_map(|side| editor.widen_scope(self.access(side), distance)),
        );
        for (side, order) in [(0, Order::Release), (1, Order::Acquire)] {
            let gives = |it: Order| if side == 0 { it.releases() } else { it.acquires() };
            let is_flag = |op: &Op| match op {
                Op::Load { .. } => side == 1,
                Op::Store { .. } => side == 0,
                Op::Atomic(atomic) => side == 0 || !atomic.old.is_empty(),
                Op::MemoryBarrier(it) if side == 0 => {
                    matches!(it.op, MemoryBarrierOp::Arrive { .. })
                }
                Op::MemoryBarrier(it) => matches!(it.op, MemoryBarrierOp::Test { .. }),
                Op::Barrier(it) => {
                    self.finding.cause == Some(Reason::Unfenced)
                        && it.fences != Spaces::ALL
                        && it.half != [Half::Wait, Half::Arrive][side]
                }
                _ => false,
            };
            let mut is_fenced = false;
            let mut flags = 0;
            for origins in self.near(side, |op| is_flag(op) || matches!(op, Op::Fence(_))) {
                let Some(op) = self
                    .op(origins)
                    .filter(|_| flags < MOST_FLAGS && origins != self.access(1 - side))
                else {
                    continue;
                };
                let own = manner(op).map_or(Order::Relaxed, |it| it.1);
                if let Op::Fence(fence) = op {
                    if gives(fence.order) && fence.assumed.is_none() && !fence.barrier_init_only {
                        let stronger = Vec::from_iter(
                            editor
                                .widen_scope(origins, distance)
                                .into_iter()
                                .chain(editor.order_all_spaces(origins)),
                        );
                        is_fenced |= !stronger.is_empty()
                            || fence.scope >= distance && fence.spaces == Spaces::ALL;
                        edits.extend(stronger);
                    }
                    continue;
                }
                flags += 1;
                edits.extend(editor.widen_scope(origins, distance));
                if !gives(own) && !is_fenced {
                    let fence = || self.put_fence(origins, side, &Remedy::Fence(order, distance));
                    edits.extend(editor.raise_order(origins, order).or_else(fence));
                }
                if matches!(op, Op::Barrier(_)) {
                    break;
                }
            }
        }
        // Two edits of one word cannot both be made.
        let mut spans = IndexSet::new();
        edits.retain(|edit| {
            edit.splices.iter().min_by_key(|it| it.span.start).is_none_or(|it| {
                spans.insert((it.span.clone(), it.span.is_empty().then(|| it.text.clone())))
            })
        });
        edits
    }

    /// Before a flag is written, or after it is read but not past the second access.
    fn put_fence(&self, flag: &[Origin], side: usize, fence: &Remedy) -> Option<Edit> {
        let second = self.source().path(self.access(1));
        let mut gaps = self.gaps_beside(flag, side == 1);
        gaps.retain(|gap| side == 0 || gap.beside.is_none_or(|node| !second.contains(&node)));
        if gaps.is_empty() && side == 1 {
            gaps = self.gaps_beside(self.access(1), false);
        }
        gaps.iter().find_map(|gap| self.editor.insertion(gap, fence))
    }

    fn stronger_orders(&self) -> Vec<Candidate> {
        vec![self.light_edits()]
    }

    /// A barrier of two CTAs' flags is made of two orders that a store and a later load keep.
    fn ordered_fences(&self) -> Vec<Candidate> {
        let statements = &self.source().outline.statements;
        let origins = |is_wanted: fn(&Op) -> bool| {
            IndexSet::<_>::from_iter(
                statements.iter().filter(|it| it.op().is_some_and(is_wanted)).map(|it| it.origin),
            )
        };
        let fences = origins(
            |op| matches!(op, Op::Fence(it) if it.order == Order::AcqRel && it.assumed.is_none()),
        );
        let stores = origins(
            |op| matches!(op, Op::Store { access, .. } if access.order != Order::Weak || access.volatile),
        );
        let fence = Remedy::Fence(Order::SeqCst, self.distance().max(Scope::Cta));
        vec![
            fences
                .into_iter()
                .filter_map(|it| self.editor.raise_order(&[it], Order::SeqCst))
                .collect(),
            stores.into_iter().filter_map(|it| self.put_beside(&[it], true, &fence)).collect(),
        ]
    }

    /// Of those that lie between the accesses, and hold too few threads.
    fn wider_barriers(&self) -> Vec<Candidate> {
        let outline = &self.source().outline;
        let is_narrow = |op: &Op| match op {
            Op::Barrier(it) if it.half == Half::Both && it.vote.is_none() => {
                match it.participants {
                    Participants::Warp { .. } => self.distance() > Scope::Warp,
                    Participants::Cta { count: None, .. } => self.distance() > Scope::Cta,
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

    /// Where an arrival or a wait stands next to an access, it is likelier to be on the wrong side
    /// of it than that a barrier is missing.
    fn likely_moves(&self) -> Vec<Candidate> {
        let is_half = |op: &Op| {
            matches!(op, Op::MemoryBarrier(_))
                || matches!(op, Op::Barrier(it) if it.half != Half::Both)
        };
        let has_halves = (0..2).any(|side| !self.near(side, is_half).is_empty());
        if has_halves || self.finding.clues.exits_early || self.is_thorough {
            self.moves()
        } else {
            Vec::new()
        }
    }

    fn moves(&self) -> Vec<Candidate> {
        let source = self.source();
        let mut edits = Vec::new();
        if self.finding.clues.exits_early {
            let barrier = self
                .near(1, |op| matches!(op, Op::Barrier(_)))
                .first()
                .and_then(|it| source.path(it).pop());
            let gaps = self.gaps_beside(self.access(0), true);
            edits.extend(gaps.iter().rev().filter_map(|gap| self.editor.relocation(barrier?, gap)));
        }
        if !source.outline.is_scenario() {
            edits.extend(self.editor.moves(&[self.finding]));
            return alone(edits);
        }
        for (side, is_after) in [(0, true), (1, false)] {
            for node in source.path(self.access(side)).into_iter().rev() {
                let [before, after] = source.statements(node.file).neighbours(node.index);
                // A commit that comes too late belongs right after the copy.
                let is_commit = |&&index: &&usize| {
                    side == 0 && source.code(Node { index, ..node }).starts_with("commit_group")
                };
                let others = [&before, &after][side].iter().map(|&index| Node { index, ..node });
                let others = others
                    .filter(|&it| self.editor.removal(it).is_some())
                    .take(2)
                    .chain(after.iter().filter(is_commit).map(|&index| Node { index, ..node }));
                edits.extend(others.filter_map(|other| {
                    self.editor.relocation(other, &source.gap(node, is_after)?)
                }));
            }
        }
        alone(edits)
    }

    fn barriers(&self) -> Vec<Candidate> {
        let (gaps, remedies) = (self.best_gaps(), self.barriers_for(self.distance()));
        let is_compilers = |gap: &&Gap| gap.beside.is_none();
        let (compilers, own): (Vec<&Gap>, Vec<&Gap>) = gaps.iter().partition(is_compilers);
        let edits = |gaps: Vec<&Gap>| {
            Vec::from_iter(
                remedies
                    .iter()
                    .flat_map(|it| gaps.iter().filter_map(|gap| self.editor.insertion(gap, it))),
            )
        };
        alone(edits(own).into_iter().chain(edits(compilers)))
    }

    /// One thread passes a flag or arrives for others, who must meet it first, or afterwards.
    fn barriers_at_flags(&self) -> Vec<Candidate> {
        let is_flag = |op: &Op| op.access().is_some() || matches!(op, Op::MemoryBarrier(_));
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
            let before = Vec::from_iter(
                flags[0].iter().filter_map(|flag| first_edit(self.gaps_between(first, flag))),
            );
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
    fn pairs_of_barriers(&self) -> Vec<Candidate> {
        let Some([first, second]) = ends(self.finding) else { return Vec::new() };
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

    /// A barrier once more, right before itself, which undoes a fold. Those of a region come
    /// together, since doubling one that sets groups of waves apart would only scale the fault.
    fn doubled_barriers(&self) -> Vec<Candidate> {
        let (source, outline) = (self.source(), &self.source().outline);
        let is_whole = |op: &Op| matches!(op, Op::Barrier(it) if it.vote.is_none() && it.half != Half::Wait && !matches!(it.participants, Participants::Warp { .. }));
        let doubled = |origins: &[Origin]| {
            let in_source = source.path(origins).into_iter().find_map(|node| {
                let copy =
                    self.editor.copy_of(node).filter(|_| source.node(node).form == Form::Simple)?;
                let words = format!(
                    "have {} on {} twice",
                    quoted(source.code(node)),
                    self.editor.line(self.editor.line_of(node))
                );
                Some(Edit { words, ..self.editor.insertion(&source.gap(node, false)?, &copy)? })
            });
            in_source.or_else(|| {
                let own = outline.statement_of(*origins.first()?)?;
                let is_part = |it: &usize| outline.statements[*it].synchronises() && !outline.statements[*it].accesses();
                let parts = outline.anchors.iter().copied().skip_while(|&it| it < own).take_while(is_part);
                let parts = parts.take(1 + usize::from(matches!(outline.statements[own].op(), Some(Op::Barrier(it)) if it.half == Half::Arrive)));
                let copy = Remedy::Copy(parts.map(|it| outline.text_of(it).to_owned()).collect(), None);
                let points = vec![super::outline::Point { statement: own, is_after: false }];
                self.editor.insertion(&Gap { points, beside: None, is_after: false }, &copy).filter(|_| !outline.is_scenario())
            })
        };
        let near = IndexSet::<_>::from_iter(
            [1, 0].into_iter().flat_map(|side| self.near(side, is_whole).into_iter().take(2)),
        );
        let mut candidates = alone(near.iter().filter_map(|it| doubled(it)));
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
                Some(Vec::from_iter(all.filter_map(|it| doubled(&[it.origin]))))
                    .filter(|it| it.len() > 1),
            );
        }
        candidates
    }

    /// Where one side is atomic already, or polls, or where the two are one update.
    fn atomics(&self) -> Vec<Candidate> {
        let outline = &self.source().outline;
        let scope = if self.finding.space == Some(Space::Shared) {
            self.distance().max(Scope::Cta)
        } else {
            self.distance().max(Scope::Device)
        };
        let is_flag = |side: usize| {
            let is_strong = self.op(self.access(side)).and_then(manner).is_some();
            let statement = self.access(side).first().and_then(|&it| outline.statement_of(it));
            is_strong || statement.is_some_and(|it| outline.polls(it))
        };
        let mut candidates = alone(
            (0..2).filter_map(|side| self.editor.make_update_atomic(self.access(side))).take(1),
        );
        if (0..2).any(is_flag) {
            let relaxed = Vec::from_iter(
                (0..2).filter_map(|side| self.editor.make_atomic(self.access(side), scope)),
            );
            candidates.push(relaxed);
        }
        candidates
    }

    fn cluster_barriers(&self) -> Vec<Candidate> {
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
        let remedies = Vec::from_iter(wait.into_iter().chain([remedy]));
        alone(
            remedies
                .iter()
                .flat_map(|it| gaps.iter().filter_map(|gap| self.editor.insertion(gap, it))),
        )
    }

    /// Out of the branch that it is in, or else out of the kernel.
    fn barriers_moved_out(&self) -> Vec<Candidate> {
        let source = self.source();
        let mut candidates = Vec::new();
        for access in &self.finding.accesses {
            let path = source.path(&access.origins);
            let Some(own) = path.iter().position(|&it| {
                source.node(it).form == Form::Simple && self.editor.removal(it).is_some()
            }) else {
                continue;
            };
            let outer = path[..own]
                .iter()
                .rev()
                .filter(|&&it| source.node(it).form == Form::Branch)
                .take(1);
            let gaps =
                outer.flat_map(|&it| [source.gap(it, true), source.gap(it, false)]).flatten();
            candidates.extend(alone(
                gaps.filter_map(|gap| self.editor.relocation(path[own], &gap))
                    .chain(self.editor.removal(path[own])),
            ));
        }
        candidates
    }

    /// A wrong count of bytes or a wrong parity, or waiters that must meet before the next phase.
    fn phases(&self) -> Vec<Candidate> {
        let (arrivals, surplus) = self.finding.clues.surplus.clone().unwrap_or_default();
        let bytes = Vec::from_iter(
            arrivals.iter().filter_map(|it| self.editor.expect_what_comes(it, surplus)),
        );
        let waits = Vec::from_iter(
            self.finding
                .accesses
                .iter()
                .map(|it| &it.origins[..])
                .filter(|it| matches!(self.op(it), Some(Op::MemoryBarrier(_)))),
        );
        let meetings = self.partial_barriers().into_iter().flat_map(|barrier| {
            Vec::from_iter(waits.iter().filter_map(|it| self.put_beside(it, true, &barrier)))
        });
        let flips = waits.iter().filter_map(|it| self.editor.flip_parity(it));
        [bytes].into_iter().chain(alone(meetings.chain(flips))).collect()
    }

    fn job_changes(&self) -> Vec<Candidate> {
        let Some((change, name)) = &self.finding.clues.change else { return Vec::new() };
        alone(super::changes::edit(*change, name, self.job))
    }
}
