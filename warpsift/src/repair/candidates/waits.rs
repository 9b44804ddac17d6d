//! Waits for asynchronous operations, for phases and for launches.

use indexmap::IndexSet;
use warpsift_ir::*;
use warpsift_readers::statements::Form;
use warpsift_sim::{JobChange, Reason};

use super::{Candidate, Proposer, alone};
use crate::repair::edit::Edit;
use crate::repair::gaps::Gap;
use crate::repair::remedy::Remedy;
use crate::repair::roles::{arrives_in_phase, waits_for_phase};

impl<'a> Proposer<'a> {
    pub(super) fn launch_order(&self) -> Vec<Candidate> {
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

    pub(super) fn launches_in_turn(&self) -> Vec<Candidate> {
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
    pub(super) fn waits(&self) -> Vec<Candidate> {
        let first = self.op(self.access(0));
        // Its wait may also come too late, after the signal.
        match first.and_then(Op::tensor) {
            Some(TensorOp::Load { .. }) => return self.waits_for_transfer(false),
            Some(TensorOp::Store { .. }) => return self.waits_for_transfer(true),
            _ => {}
        }
        let queue = match first {
            _ if self.finding.cause != Some(Reason::InFlight) => return Vec::new(),
            Some(Op::Copy(copy)) => match copy.completion {
                Completion::Group(queue) => queue,
                Completion::Barrier(_) => return self.waits_for_a_phase(),
            },
            Some(Op::Tensor(_)) => return self.waits_for_commit(),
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
        let highest =
            lowered.iter().filter(|counts| counts.len() > 1).map(|counts| counts[0].clone());
        let mut candidates = alone(self.earlier_commit(queue).into_iter().chain(highest));
        // A prologue's wait and its loop's are often out by the same count.
        let all = self.source().outline.statements.iter().filter(|it| it.has(is_wait));
        let all = IndexSet::<_>::from_iter(all.map(|it| it.origin));
        let mut together = Vec::from_iter(
            all.into_iter().filter_map(|it| self.editor.lower_counts(&[it]).into_iter().next()),
        );
        together.dedup_by(|a, b| a.words == b.words);
        let leaves_some = lowered.iter().any(|counts| counts.len() > 1);
        candidates.extend((together.len() > 1 && leaves_some).then_some(together));
        let lowest = |counts: &Vec<Edit>| {
            let (last, higher) = counts.split_last()?;
            Some(Edit { cheaper: higher.iter().skip(1).cloned().collect(), ..last.clone() })
        };
        let wait_at = |gap: &Gap| {
            let cheaper = (1..=3)
                .rev()
                .filter_map(|keep| self.editor.insertion(gap, &Remedy::Wait(queue, keep)));
            Some(Edit {
                cheaper: cheaper.collect(),
                ..self.editor.insertion(gap, &Remedy::Wait(queue, 0))?
            })
        };
        let is_signal = |op: &Op| matches!(op, Op::Barrier(_)) || arrives_in_phase(op);
        let signals = IndexSet::<_>::from_iter(
            [1, 0].into_iter().filter_map(|side| self.near(side, is_signal).first().copied()),
        );
        let before_signals =
            signals.into_iter().filter_map(|it| self.gaps_beside(it, false).into_iter().next());
        let between = self.gaps_between(self.access(0), self.access(1));
        let after_issue = self.gaps_beside(self.access(0), true).into_iter().take(1);
        let gaps = before_signals.chain(between.iter().take(1).cloned());
        let mut added = alone(gaps.filter_map(|gap| wait_at(&gap)));
        let barriers = self.barriers_for(self.distance());
        for gap in between.iter().take(2) {
            let barrier = barriers.iter().find_map(|it| self.editor.insertion(gap, it));
            added.extend(wait_at(gap).zip(barrier).map(|(wait, barrier)| vec![wait, barrier]));
        }
        let drained = alone(lowered.iter().filter_map(lowest));
        // Draining each trip of a loop for the sake of what follows it would undo its pipeline.
        let loops = |origins: &[Origin]| {
            Vec::from_iter(
                self.source()
                    .path(origins)
                    .into_iter()
                    .filter(|&it| self.source().node(it).form == Form::Loop),
            )
        };
        if let Some(own) = loops(self.access(0)).first()
            && !loops(self.access(1)).contains(own)
        {
            let signal = self.near(1, is_signal).first().copied();
            let signal = signal.filter(|it| !loops(it).contains(own));
            let before = signal.and_then(|it| self.gaps_beside(it, false).into_iter().next());
            candidates.extend(alone(before.and_then(|gap| wait_at(&gap))));
            let is_outside = |edits: &Candidate| {
                between.first().is_some_and(|gap| edits[0].points == gap.points)
            };
            candidates.extend(added.iter().filter(|it| is_outside(it)).cloned());
        }
        let last = alone(after_issue.filter_map(|gap| wait_at(&gap)));
        [candidates, drained, added, last].concat()
    }

    /// A commit that comes after the wait belongs right after the copy.
    pub(super) fn earlier_commit(&self, queue: Queue) -> Option<Edit> {
        let is_own = |op: &Op| match op {
            Op::Commit(own) | Op::WaitGroups { queue: own, .. } => *own == queue,
            _ => false,
        };
        let near = self.near(0, is_own);
        let late = near
            .iter()
            .position(|it| matches!(self.op(it), Some(Op::Commit(_))))
            .filter(|&at| at > 0)?;
        let (from, to) = (self.source().path(near[late]), self.source().path(self.access(0)));
        let (&commit, &copy) = from.iter().zip(&to).find(|(a, b)| a != b)?;
        self.editor.relocation(commit, &self.source().gap(copy, true)?)
    }

    pub(super) fn waits_for_a_phase(&self) -> Vec<Candidate> {
        let waits = self
            .editor
            .waits_for(self.access(0))
            .into_iter()
            .filter(|_| self.near(1, waits_for_phase).is_empty());
        alone(waits.filter_map(|wait| self.put_beside(self.access(1), false, &wait)))
    }

    /// A wrong count of bytes or a wrong parity, or waiters that must meet before the next phase.
    pub(super) fn phases(&self) -> Vec<Candidate> {
        let (arrivals, surplus) = self.finding.clues.surplus.clone().unwrap_or_default();
        let bytes = Vec::from_iter(
            arrivals.iter().filter_map(|it| self.editor.expect_what_comes(it, surplus)),
        );
        let waits = Vec::from_iter(
            self.finding
                .accesses
                .iter()
                .map(|it| &it.origins[..])
                .filter(|it| matches!(self.op(it), Some(Op::Mbarrier(_)))),
        );
        let meetings = self.partial_barriers().into_iter().flat_map(|barrier| {
            Vec::from_iter(waits.iter().filter_map(|it| self.put_beside(it, true, &barrier)))
        });
        let flips = waits.iter().filter_map(|it| self.editor.flip_parity(it));
        [bytes].into_iter().chain(alone(meetings.chain(flips))).collect()
    }
}
