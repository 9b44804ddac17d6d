//! Accepted idioms: code that breaks the letter of the model and is reported as a note.

use serde::{Deserialize, Serialize};

macro_rules! note_classes {
    ($($variant:ident $name:literal $rule:literal $summary:literal,)*) => {
        /// A class of note. Each can be denied, which makes it a finding and withdraws what it assumes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum NoteClass {
            $(#[doc = $summary] #[serde(rename = $name)] $variant,)*
        }

        impl NoteClass {
            pub const ALL: &[NoteClass] = &[$(NoteClass::$variant),*];

            pub const fn name(self) -> &'static str {
                match self { $(NoteClass::$variant => $name,)* }
            }

            /// The id of its rule in the manual.
            pub const fn rule(self) -> &'static str {
                match self { $(NoteClass::$variant => $rule,)* }
            }

            pub const fn summary(self) -> &'static str {
                match self { $(NoteClass::$variant => $summary,)* }
            }

            pub fn named(name: &str) -> Option<NoteClass> {
                Self::ALL.iter().copied().find(|class| class.name() == name)
            }
        }
    };
}

note_classes! {
    EqualStores "equal-stores" "I1" "unordered stores write equal bytes, for this input",
    UnusedRead "unused-read" "I4" "a racing read's value is never used, for this input",
    VolatileFlag "volatile-flag" "I5" "volatile accesses stand in for relaxed atomics",
    MissingAcquire "missing-acquire" "I6" "strong data is accessed behind a flag with a release but no acquire",
    CachedPoll "cached-poll" "I8" "accesses that bypass the cache stand in for relaxed atomics",
    WholeVector "whole-vector" "I9" "a strong vector access is taken to be one indivisible access",
    FedCollective "fed-collective" "I12" "only a warp collective lies between a read that fed it and its overwrite, or in the toolkit's own scratch",
    MatrixRows "matrix-rows" "I13" "a warp's matrix load or store meets its own accesses with no warp barrier",
    CasGuess "cas-guess" "I16" "a plain read gives a compare-and-swap its first guess",
    WideAtomic "wide-atomic" "I16" "an atomic covers a neighbour's bytes and leaves them unchanged",
    UnorderedBranch "unordered-branch" "P30" "a branch depends on whether a strong load sees an unordered write",
    UpdateInPlace "update-in-place" "P27" "bytes are overwritten after a non-coherent load of them",
    EarlyExit "early-exit" "B9" "a barrier completes without threads that have exited",
    UnwaitedPhase "unwaited-phase" "M14" "an mbarrier's phase passes with no successful wait",
    NarrowRemoteArrive "narrow-remote-arrive" "M16" "an arrive at CTA scope frees a buffer for another CTA",
    BarrierReuse "barrier-reuse" "M18" "a live mbarrier's bytes are reused without invalidating it",
    MatrixRegisters "matrix-registers" "A8" "the registers of a matrix product in flight are touched",
    UnfencedCopy "unfenced-copy" "A13" "the async proxy meets another copy's bytes with no proxy fence",
    SettledRead "settled-read" "A14" "a finished read is overwritten with no fence between",
    CopyAtExit "copy-at-exit" "A18" "a thread exits with a copy or a commit still in flight",
    UnwrittenOutput "unwritten-output" "R3" "bytes that nothing has written reach the host",
    LaunchOrder "launch-order" "F6" "CTAs rely on starting in rising order",
    CoResidency "co-residency" "F6" "CTAs must be resident together, but the launch is not cooperative",
    PinnedWait "pinned-wait" "G12" "a counter wait and a bare barrier stand in for fences",
    Lockstep "lockstep" "G15" "volatile accesses, or fences with no flag, rely on a warp's lanes running in lockstep",
    RestrictAtomics "restrict-atomics" "N3" "threads share bytes through a restrict pointer by atomics",
    PaddingStored "padding-stored" "R3" "a partly uninitialised element or copied vector is written to global memory",
    OldAtomic "old-atomic" "P30" "an atomic load may return an old value, which reaches only other atomics",
    UnorderedStores "unordered-stores" "P32" "the order of two strong writes decides what a place is left with",
    ReductionRounding "reduction-rounding" "I3" "lanes store sums of one reduction that differ by a fused rounding; in Triton, `enable_fp_fusion=False` makes them equal",
    ConvergedWarp "converged-warp" "I10" "a whole warp loads a word, and one lane then stores it with no warp barrier between",
    ImpliedLanes "implied-lanes" "T17" "an address of tensor memory names no quarter, and is taken to mean the warp's own",
    UnfencedTensor "unfenced-tensor" "T18" "tensor memory is handed over by a release and an acquire, with no fences of its own",
    TensorPipeOrder "tensor-pipe-order" "T19" "a thread's products and copies into tensor memory are taken to run in the order of their issue",
    AllocationSlot "allocation-slot" "T21" "a copy overwrites the address that an allocation stored, with no proxy fence",
    PairAllocation "pair-allocation" "T22" "a pair allocates or frees tensor memory with no cluster barrier before",
    CommitOrder "commit-order" "T22a" "a thread's commits are taken to arrive in order",
    UnfencedInit "unfenced-init" "M17" "a relaxed cluster barrier stands between an mbarrier's initialisation and its use, with no fence",
    DoubleArrival "double-arrival" "B7" "a warp arrives at a barrier and then waits in the same phase, and counts twice",
}
