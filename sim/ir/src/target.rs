//! A device's limits and semantics, as data.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::{Barrier, Half, Instance, OnExit, Participants, Space, Spaces};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Target {
    pub name: String,
    pub description: String,
    /// 64 at most.
    pub warp_width: u32,
    /// A warp has one program counter, so a lane that spins starves the others (F1, G15).
    pub lockstep: bool,
    pub progress: Progress,
    pub limits: Limits,
    pub memory: MemoryRules,
    /// What each kind of barrier means. Every target has `warp` and `cta`.
    pub barriers: IndexMap<String, BarrierRules>,
}

/// Which CTAs are promised to run while others wait for them (F2, F3, F6).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Progress {
    /// Only those that have started. Relying on more is a note if it works in rising order.
    Started,
    /// CTAs start in rising order whenever there is room.
    Rising,
    /// CTAs start in any order whenever there is room: a hang in any order is a deadlock.
    AnyOrder,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    pub multiprocessors: u32,
    pub threads_per_multiprocessor: u32,
    pub ctas_per_multiprocessor: u32,
    pub shared_bytes_per_multiprocessor: u32,
    /// Taken from the multiprocessor for each CTA, on top of its own (F8).
    pub shared_bytes_reserved: u32,
    pub shared_bytes_per_cta: u32,
    pub threads_per_cta: u32,
    pub block: [u32; 3],
    pub grid: [u32; 3],
    pub ctas_per_cluster: u32,
    pub barriers_per_cta: u32,
    /// Of each thread, for recursive calls (V7). Without it, only warpsift's own limit holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stack_bytes: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MemoryRules {
    /// Volatile accesses are relaxed at system scope (P3), or else plain (G1).
    pub volatile_is_strong: bool,
    /// A release also covers the thread's later strong stores to the same place (P14, G1).
    pub release_covers_later_stores: bool,
    /// Two sequentially consistent fences synchronise with no flag between them (P22, G1).
    pub sc_fences_synchronise: bool,
    /// A strong read orders later accesses to that place after the write that it read (P20, G1).
    pub observing_orders_location: bool,
    /// A counter wait and a bare barrier also order global memory within a CTA (G13).
    pub pinned_wait_orders_global: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BarrierRules {
    pub instance: Instance,
    pub fences: Vec<Space>,
    /// Its arrive and its wait may stand apart.
    pub split: bool,
    pub on_exit: OnExit,
}

impl BarrierRules {
    pub fn barrier(&self, participants: Participants, half: Half) -> Barrier {
        let fences = Spaces {
            shared: self.fences.contains(&Space::Shared),
            global: self.fences.contains(&Space::Global),
        };
        Barrier {
            participants,
            half,
            instance: self.instance,
            fences,
            on_exit: self.on_exit,
            vote: None,
        }
    }
}

impl Target {
    /// How many CTAs of this size fit on one multiprocessor: an upper bound (F8).
    pub fn ctas_per_multiprocessor(&self, threads: u32, shared_bytes: u32) -> u32 {
        let limits = &self.limits;
        let by_threads =
            limits.threads_per_multiprocessor / threads.max(1).next_multiple_of(self.warp_width);
        let footprint = shared_bytes.saturating_add(limits.shared_bytes_reserved);
        let by_memory =
            limits.shared_bytes_per_multiprocessor.checked_div(footprint).unwrap_or(u32::MAX);
        limits.ctas_per_multiprocessor.min(by_threads).min(by_memory)
    }
}
