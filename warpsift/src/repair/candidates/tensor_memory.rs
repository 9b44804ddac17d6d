//! The waits and fences of tensor memory.

use warpsift_ir::{Op, TensorOp};

use super::{Candidate, Proposer};
use crate::repair::remedy::Remedy;
use crate::repair::roles::{arrives_in_phase, barrier};

impl Proposer<'_> {
    /// A wait for a load or a store, as late as the signal that follows it. Then a barrier too.
    pub(super) fn waits_for_transfer(&self, for_stores: bool) -> Vec<Candidate> {
        let wait = &Remedy::TensorWait { for_stores };
        let signal = self.near(0, |op| barrier(op).is_some() || arrives_in_phase(op));
        let waits = signal.first().and_then(|it| self.put_beside(it, false, wait)).into_iter();
        let between = self.gaps_between(self.access(0), self.access(1));
        let waits = waits
            .chain(between.first().and_then(|gap| self.editor.insertion(gap, wait)))
            .chain(self.put_beside(self.access(0), true, wait));
        let barriers = self.barriers_for(self.distance());
        let with_barrier = between.iter().take(2).filter_map(|gap| {
            let barrier = barriers.iter().find_map(|it| self.editor.insertion(gap, it))?;
            Some(vec![self.editor.insertion(gap, wait)?, barrier])
        });
        waits.map(|edit| vec![edit]).chain(with_barrier).collect()
    }

    /// A wait on the mbarrier of the commit that follows a copy or a product.
    pub(super) fn waits_for_commit(&self) -> Vec<Candidate> {
        let commits = self.near(0, |op| matches!(op.tensor(), Some(TensorOp::Commit { .. })));
        let waits = commits.into_iter().take(2).flat_map(|it| self.editor.waits_for(it));
        super::alone(waits.filter_map(|wait| self.put_beside(self.access(1), false, &wait)))
    }

    pub(super) fn tensor_fences(&self) -> Vec<Candidate> {
        if self.op(self.access(1)).and_then(Op::tensor).is_none() {
            return Vec::new();
        }
        let signal = self.near(0, |op| barrier(op).is_some() || arrives_in_phase(op));
        let release =
            signal.first().and_then(|it| self.put_beside(it, false, &Remedy::TensorRelease));
        let acquire = self.put_beside(self.access(1), false, &Remedy::TensorAcquire);
        vec![release.into_iter().chain(acquire).collect()]
    }
}
