//! What each class of note means to a report. [`NoteClass`] has its name, its rule and its summary.

use warpsift_ir::NoteClass;

use crate::Kind;

pub struct NoteMeaning {
    /// The finding that it is once denied.
    pub kind: Kind,
    /// What each thread does, where the note is not about a pair of accesses.
    pub actions: [&'static str; 2],
    /// It lets a missing order pass, so a repair must not bring one about.
    pub stands_in_for_order: bool,
}

impl NoteMeaning {
    pub fn of(class: NoteClass) -> Self {
        use Kind::*;
        use NoteClass::*;
        let accesses = ["accesses it here"; 2];
        let (kind, actions, stands_in_for_order) = match class {
            EqualStores | UnusedRead | VolatileFlag | CachedPoll | WholeVector | CasGuess
            | WideAtomic | PinnedWait | UnfencedTensor | AllocationSlot => (Race, accesses, false),
            FedCollective | MatrixRows | NarrowRemoteArrive | UnfencedCopy | SettledRead
            | Lockstep | ConvergedWarp | TensorPipeOrder | UnfencedInit => (Race, accesses, true),
            MissingAcquire | UnorderedBranch | OldAtomic => (StaleRead, accesses, true),
            UnorderedStores => (LostWrite, ["writes here"; 2], true),
            ReductionRounding => (Race, ["stores its sum here", ""], false),
            MatrixRegisters => {
                (Race, ["starts the product here", "touches its registers here"], false)
            }
            UpdateInPlace | RestrictAtomics => (Restrict, accesses, false),
            EarlyExit => (DivergentBarrier, ["waits here", "has exited here"], true),
            UnwaitedPhase => (BarrierMisuse, ["arrives here", ""], false),
            BarrierReuse => {
                (BarrierMisuse, ["reuses the bytes here", "initialised the barrier here"], false)
            }
            ImpliedLanes => (TensorMemoryMisuse, ["names lane 0 here", ""], false),
            PairAllocation => (TensorMemoryMisuse, accesses, true),
            CommitOrder => (BarrierMisuse, ["ends the mbarrier's life here", ""], false),
            CopyAtExit => (DeadCtaAccess, ["starts it here", ""], false),
            DoubleArrival => (BarrierMisuse, ["waits here", "has arrived here"], true),
            LaunchOrder | CoResidency => (Deadlock, ["waits here", ""], false),
            PaddingStored | UnwrittenOutput => (Uninitialised, ["stores it here", ""], false),
        };
        NoteMeaning { kind, actions, stands_in_for_order }
    }
}
