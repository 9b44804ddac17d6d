//! The work that a stream or a graph can hold.

use std::sync::Arc;

use warpsift_ir::Launch;

use crate::clock::Stamp;
use crate::{Area, Callers, Clock, Contents, Ordinal};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct KernelId(pub(crate) usize);

#[derive(Clone)]
pub enum Work {
    Kernel(Arc<KernelLaunch>),
    Transfer(Arc<Transfer>),
    Callback(Callback),
}

pub struct KernelLaunch {
    pub kernel: KernelId,
    /// Its place among streams and GPUs is the task's, whatever it says. If it is `dependent`, it
    /// may start before a kernel just before it in its stream has ended.
    pub launch: Launch,
    /// The file and the case that its report is of, in place of the program and its number.
    pub heading: Option<(String, String)>,
}

/// A function of the host's, and its arguments. [`crate::Device::next_callback`] gives it back.
pub type Callback = [u64; 4];

/// Work whose bytes are known beforehand.
pub struct Transfer {
    /// Such as "`cudaMemcpy`".
    pub name: String,
    pub callers: Callers,
    pub operation: Operation,
}

/// From the bytes of each input, those of each output.
type Compute = Box<dyn Fn(Vec<Vec<u8>>) -> Vec<Vec<u8>> + Send + Sync>;

pub enum Operation {
    Copy {
        to: Area,
        from: Area,
    },
    /// From pageable memory, which was read before the call returned.
    Staged {
        to: Area,
        contents: Contents,
    },
    /// Repeats one, two or four bytes.
    Fill {
        to: Area,
        pattern: Vec<u8>,
    },
    /// A library's routine, which the host computes.
    Compute {
        inputs: Vec<Area>,
        outputs: Vec<Area>,
        compute: Compute,
    },
    /// What the caller has done itself, with what it leaves in each area that it writes, unless
    /// that is there already.
    Access {
        reads: Vec<Area>,
        writes: Vec<Area>,
        results: Vec<Contents>,
    },
    /// One that the caller has yet to do, by its own number. See [`crate::Device::next_deferred`].
    Deferred(u64),
    /// Before the first and after the second, the memory may be someone else's.
    Allocate(Area),
    Free(Area),
}

#[derive(Clone)]
pub struct Task {
    pub stamp: Stamp,
    pub follows: Clock,
    /// The number of the first task in its stream that may not have ended when it starts. That is
    /// its own, unless it is a dependent launch.
    pub overlaps_from: u64,
    pub gpu: Ordinal,
    pub work: Work,
    /// A launch's number among all launches, from 1.
    pub number: u64,
    /// Otherwise a launch runs only for its results.
    pub is_checked: bool,
}

impl Operation {
    /// What it reads, and what it writes.
    pub fn areas(&self) -> (&[Area], &[Area]) {
        use std::slice::from_ref;
        match self {
            Operation::Copy { to, from } => (from_ref(from), from_ref(to)),
            Operation::Staged { to, .. } | Operation::Fill { to, .. } => (&[], from_ref(to)),
            Operation::Allocate(area) | Operation::Free(area) => (&[], from_ref(area)),
            Operation::Compute { inputs, outputs, .. } => (inputs, outputs),
            Operation::Access { reads, writes, .. } => (reads, writes),
            Operation::Deferred(_) => (&[], &[]),
        }
    }

    pub(crate) fn changes_owner(&self) -> bool {
        matches!(self, Operation::Allocate(_) | Operation::Free(_))
    }
}

impl Task {
    pub fn kernel(&self) -> Option<&KernelLaunch> {
        if let Work::Kernel(kernel) = &self.work { Some(kernel) } else { None }
    }

    pub fn transfer(&self) -> Option<&Transfer> {
        if let Work::Transfer(transfer) = &self.work { Some(transfer) } else { None }
    }

    /// All that must be kept of it once it has run.
    pub fn without_results(&self) -> Task {
        let work = match self.transfer() {
            Some(Transfer {
                name,
                callers,
                operation: Operation::Access { reads, writes, .. },
            }) => {
                let (reads, writes) = (reads.clone(), writes.clone());
                let operation = Operation::Access { reads, writes, results: Vec::new() };
                let (name, callers) = (name.clone(), callers.clone());
                Work::Transfer(Arc::new(Transfer { name, callers, operation }))
            }
            _ => self.work.clone(),
        };
        Task { work, follows: self.follows.clone(), ..*self }
    }

    /// The number of the last task of a stream that has surely ended when this one starts.
    pub fn last_followed(&self, stream: u64) -> u64 {
        let most = if stream == self.stamp.stream { self.overlaps_from - 1 } else { u64::MAX };
        self.follows.of(stream).min(most)
    }

    /// What has ended once it has.
    pub fn at_end(&self) -> Clock {
        let mut clock = self.follows.clone();
        clock.add(self.stamp);
        clock
    }
}
