//! What a run saw, before it is judged against the user's leniency and put into words.

use std::sync::Arc;

use indexmap::IndexMap;
use warpsift_ir::{NoteClass, RestrictScopeId, Scope};

use crate::Kind;
use crate::code::Pc;
use crate::order::{Epoch, Topology};

/// Examples kept of one conflict, for the search for a witness.
const MAX_INSTANCES: usize = 12;

type Table<K, V> = IndexMap<K, V, hashbrown::DefaultHashBuilder>;

/// A buffer by index, or the shared or tensor memory of a CTA.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MemoryId {
    Buffer(u32),
    Shared(u32),
    Tensor(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ByteRange {
    pub memory_id: MemoryId,
    pub offset: usize,
    pub size: usize,
}

impl ByteRange {
    pub fn range(self) -> std::ops::Range<usize> {
        self.offset..self.offset + self.size
    }

    pub fn overlaps(self, other: ByteRange) -> bool {
        self.memory_id == other.memory_id
            && self.offset < other.range().end
            && other.offset < self.range().end
    }
}

/// A step of one launch's kernel. Launches are counted through the job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Site {
    pub launch: usize,
    pub pc: Pc,
}

/// What kind of access it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Traits(u16);

impl Traits {
    pub const READ: Self = Self(0);
    pub const WRITE: Self = Self(1);
    pub const ATOMIC: Self = Self(2);
    pub const ASYNC_PROXY: Self = Self(4);
    pub const NON_COHERENT: Self = Self(8);
    /// A matrix load or store (I13).
    pub const ROWS: Self = Self(16);
    pub const TENSOR_MAP: Self = Self(32);
    pub const VOLATILE: Self = Self(64);
    /// A write that stands in for earlier accesses which were dropped.
    pub const ABSORBING: Self = Self(128);
    /// A copy's or a product's, which goes on after its step.
    pub const ASYNCHRONOUS: Self = Self(256);
    /// The store of the address of new columns of tensor memory (T21).
    pub const ALLOCATION_SLOT: Self = Self(512);

    pub fn has(self, any: Self) -> bool {
        self.0 & any.0 != 0
    }

    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::READ }
    }
}

impl std::ops::BitOr for Traits {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// One lane at one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Actor {
    pub site: Site,
    pub epoch: Epoch,
    /// The CTA's number within its launch.
    pub cta: u32,
    pub traits: Traits,
}

impl Actor {
    pub fn new(topology: &Topology, epoch: Epoch, pc: Pc) -> Self {
        let launch = topology.launch_of(epoch.cta);
        Actor {
            site: Site { launch: topology.plans[launch].index, pc },
            epoch: Epoch { lanes: epoch.lanes & epoch.lanes.wrapping_neg(), ..epoch },
            cta: epoch.cta - topology.first_cta(launch),
            traits: Traits::READ,
        }
    }

    pub fn writes(&self) -> bool {
        self.traits.has(Traits::WRITE)
    }
}

/// Why two accesses are in conflict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    Unordered,
    /// The threads meet, but nothing fences this space.
    Unfenced,
    /// Both are strong, but they are this far apart and a scope is narrower.
    NarrowScope(Scope),
    MixedSize,
    /// The threads are ordered, but no proxy fence lies on the path.
    Proxy,
    /// The tensor map was released, or not even that.
    TensorMap {
        released: bool,
    },
    /// Morally strong and unordered (P30).
    Stale,
    /// Two such writes, whose order decides what is left (P32).
    Overwrite,
    NonCoherent,
    RestrictScope(RestrictScopeId),
}

impl Cause {
    pub fn kind(self) -> Kind {
        match self {
            Cause::Stale => Kind::StaleRead,
            Cause::Overwrite => Kind::LostWrite,
            Cause::NonCoherent | Cause::RestrictScope(_) => Kind::Restrict,
            _ => Kind::Race,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ConflictKey {
    /// Sorted.
    pub sites: [Site; 2],
    pub cause: Cause,
    pub class: Option<NoteClass>,
}

/// Two accesses, in the order in which they ran.
#[derive(Clone, Copy, Debug)]
pub struct Instance {
    pub actors: [Actor; 2],
    pub byte_range: ByteRange,
}

impl Instance {
    /// 0 within a warp, 1 within a CTA, and 2 beyond.
    pub fn separation(&self) -> u8 {
        let [a, b] = self.actors.map(|actor| actor.epoch);
        if a.cta != b.cta { 2 } else { u8::from(a.agent.warp() != b.agent.warp()) }
    }
}

/// How far the value that was read has gone.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    /// A store, an address, a branch or an assertion (I4).
    pub used: bool,
    pub polled: bool,
    pub branched: bool,
    /// Global memory or an assertion.
    pub escaped: bool,
    /// Global memory, in the loop that it can end.
    pub drives_work: bool,
    /// Atomics, from a load that may be old by design.
    pub fed_atomics: bool,
    /// A branch that decides the conflict's store, where threads store different values.
    pub guards_store: bool,
    /// An assertion that failed, or an output that is wrong.
    pub failed: bool,
    /// Where it was stored, when that is being followed.
    pub stored: Vec<ByteRange>,
}

#[derive(Clone, Debug, Default)]
pub struct Conflict {
    pub instances: Vec<Instance>,
    pub count: u64,
    pub reach: Reach,
    /// Some of its reads ran before the conflict was known.
    pub has_suspects: bool,
}

/// What a stuck group of lanes waits for.
#[derive(Clone, Debug, PartialEq)]
pub enum Awaited {
    /// A change of this value; the write that left it, if that is known.
    Change {
        byte_range: ByteRange,
        value: u128,
        left_by: Option<Actor>,
        /// One lane's, by plane.
        registers: Vec<u32>,
    },
    Nothing,
    /// Another branch of its lockstep warp, which spins.
    OwnWarp,
    Lanes {
        missing: u64,
    },
    Warps {
        number: Option<u32>,
        arrived: usize,
        expected: usize,
    },
    /// `is_late` when its warp never saw the phase two before, which has the same parity (M12).
    Phase {
        byte_range: ByteRange,
        phase: u32,
        pending: i64,
        bytes: i64,
        is_late: bool,
    },
    Warpgroup,
    EarlierLaunch,
    /// Free columns of tensor memory, or the other CTA of its pair.
    Columns,
    /// For each lane.
    Registers {
        lacking: u32,
    },
}

#[derive(Clone, Debug)]
pub struct Waiter {
    pub actor: Actor,
    pub threads: usize,
    pub awaited: Awaited,
}

#[derive(Clone, Debug, Default)]
pub struct Hang {
    /// One for each step at which lanes are stuck; those that spin come first.
    pub waiters: Vec<Waiter>,
    /// Threads of the stuck CTAs that have exited, and one of them.
    pub exited: usize,
    pub last_exit: Option<Actor>,
    pub resident: u32,
    pub finished: u32,
    pub never_started: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Use {
    Address,
    Branch,
    Assertion,
    GlobalStore,
    Synchronisation,
}

#[derive(Clone, Debug)]
pub enum Problem {
    /// `within` is the nearest allocation, its size, and the offset from it.
    OutOfBounds {
        address: u64,
        size: usize,
        space: warpsift_ir::Space,
        within: Option<(MemoryId, usize, i64)>,
    },
    /// Out of the shared or local variable that the address came from, and at this offset from it.
    Overrun {
        variable: warpsift_ir::VariableId,
        bytes: usize,
        offset: i64,
        size: usize,
    },
    Misaligned {
        address: u64,
        align: usize,
        space: warpsift_ir::Space,
    },
    Uninitialised {
        used_as: Use,
        read: Option<Option<ByteRange>>,
    },
    PartlyUninitialised,
    Assertion(Arc<str>),
    /// Lanes of one warp are at different barriers, or some pass one by.
    SplitWarp {
        skipping: Option<u64>,
    },
    DifferentBarriers,
    Misuse(String),
    OfTensorMemory(String),
    /// A copy uses a tensor map from before the launch, which its CTA has not acquired (A15).
    UnacquiredMap(ByteRange),
    /// The CTA whose memory is touched, by its number within the launch.
    DeadCta {
        target: u32,
        before_start: bool,
    },
    Hang(Box<Hang>),
    /// No more to say than the idiom's own summary.
    NoteClass,
    WrongOutput {
        buffer: usize,
        index: usize,
        got: u128,
        wanted: u128,
        count: usize,
        unwritten: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FaultKey {
    pub kind: Kind,
    pub class: Option<NoteClass>,
    pub sites: [Option<Site>; 2],
}

#[derive(Clone, Debug)]
pub struct Fault {
    /// The one at fault, then another that it concerns.
    pub actors: [Option<Actor>; 2],
    pub problem: Problem,
}

#[derive(Clone, Default)]
pub struct Incidents {
    pub conflicts: Table<ConflictKey, Conflict>,
    pub faults: Table<FaultKey, Fault>,
    pub has_stale_reads: bool,
    /// Loads of unwritten memory, by the number in a taint. Local memory has no byte range.
    pub unwritten: Table<Site, (Actor, Option<ByteRange>)>,
}

impl Incidents {
    /// Returns the conflict's index.
    pub fn conflict(
        &mut self,
        cause: Cause,
        class: Option<NoteClass>,
        instance: Instance,
    ) -> usize {
        let mut sites = instance.actors.map(|actor| actor.site);
        sites.sort();
        self.has_stale_reads |= cause == Cause::Stale;
        let entry = self.conflicts.entry(ConflictKey { sites, cause, class });
        let index = entry.index();
        let conflict = entry.or_default();
        // What orders the threads that are furthest apart also orders the others.
        let apart = conflict.instances.first().map(Instance::separation);
        match apart.cmp(&Some(instance.separation())) {
            std::cmp::Ordering::Greater => return index,
            std::cmp::Ordering::Less => (conflict.instances, conflict.count) = (Vec::new(), 0),
            std::cmp::Ordering::Equal => {}
        }
        conflict.count += 1;
        // Later examples, ever more thinly, differ more from the first than its neighbours do.
        if conflict.instances.len() < MAX_INSTANCES
            && conflict.count == 3u64.pow(conflict.instances.len() as u32)
        {
            conflict.instances.push(instance);
        }
        index
    }

    pub fn fault(
        &mut self,
        kind: Kind,
        class: Option<NoteClass>,
        actors: [Option<Actor>; 2],
        problem: impl FnOnce() -> Problem,
    ) {
        let sites = actors.map(|actor| actor.map(|actor| actor.site));
        self.faults
            .entry(FaultKey { kind, class, sites })
            .or_insert_with(|| Fault { actors, problem: problem() });
    }

    /// A note with no more to say than its class does.
    pub fn note(&mut self, class: NoteClass, actors: [Option<Actor>; 2]) {
        self.fault(crate::NoteMeaning::of(class).kind, Some(class), actors, || Problem::NoteClass);
    }

    /// A test and then a store lose no update while all threads store the same.
    pub fn accept_equal_stores(&mut self) {
        let overwrites = self
            .conflicts
            .iter()
            .filter(|(key, conflict)| key.cause == Cause::Overwrite && conflict.count > 0);
        let differing = Vec::from_iter(overwrites.flat_map(|(key, _)| key.sites));
        for (key, conflict) in &mut self.conflicts {
            conflict.reach.guards_store &= key.sites.iter().any(|site| differing.contains(site));
        }
    }

    /// Readies the incidents of one pass for the next, which sees them all again.
    pub fn for_next_pass(mut self) -> Self {
        self.faults.clear();
        self.conflicts.values_mut().for_each(|conflict| *conflict = Conflict::default());
        self
    }
}
