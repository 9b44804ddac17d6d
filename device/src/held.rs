//! Kernels that a host function holds up, and the host's accesses to their memory meanwhile.
//!
//! What such a kernel touches is not known yet. So all that its arguments point into is guarded,
//! and a thread that touches it stands still until the kernel has run. If the function does not
//! end, it may be waiting for that thread, which is then trusted.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use hashbrown::HashSet;

use crate::{Answer, Device, Failure, Fault, Host, is_on_device};

/// How long a thread stands still. It halves each time that it is in vain, down to the second.
const PATIENCE: [Duration; 2] = [Duration::from_secs(2), Duration::from_millis(2)];

#[derive(Default)]
pub struct Held {
    /// The size of each guarded allocation, by its address.
    allocations: BTreeMap<u64, u64>,
    /// Those that are open until the host function ends.
    trusted: HashSet<u64>,
    waiting_since: Option<Instant>,
    vain_waits: u32,
}

impl Held {
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.allocations.iter().map(|(&start, bytes)| start..start + bytes)
    }

    pub fn end_callback(&mut self) {
        (self.trusted, self.waiting_since) = Default::default();
    }
}

impl<H: Host> Device<H> {
    /// Must follow each run of the queue.
    pub(crate) fn watch_held_kernels(&mut self) {
        let mut words = Vec::new();
        if self.memory.has_mirrors() && self.has_callback() {
            for launch in self.queue.untried_kernels().map(|kernel| &kernel.launch) {
                let arguments = launch.arguments.as_chunks().0.iter();
                words.extend(arguments.map(|it| u64::from_le_bytes(*it)));
                words.extend(&launch.module.addresses);
            }
        }
        let in_host = words.into_iter().filter(|&word| !is_on_device(word));
        let found = in_host.filter_map(|word| self.memory.find(word).map(|it| (it.0, it.1.bytes)));
        let allocations = found.filter(|(start, _)| !self.held.trusted.contains(start)).collect();
        if self.held.allocations != allocations {
            self.held.allocations = allocations;
            self.guards.renew();
        }
    }

    /// [`Failure::Blocked`] while the access must wait. Returns whether it has lifted a guard.
    pub(crate) fn wait_for_held_kernels(&mut self, fault: &Fault) -> Answer<bool> {
        let held = &mut self.held;
        let Some(range) = held.ranges().find(|it| it.contains(&fault.address)) else {
            return Ok(false);
        };
        if !fault.is_in_callback {
            let patience = PATIENCE[1].max(PATIENCE[0] / 2u32.saturating_pow(held.vain_waits));
            if held.waiting_since.get_or_insert_with(Instant::now).elapsed() < patience {
                return Err(Failure::Blocked);
            }
            held.vain_waits += 1;
        }
        held.trusted.insert(range.start);
        self.watch_held_kernels();
        Ok(true)
    }
}
