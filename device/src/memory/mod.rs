//! Allocations: device memory, and the host memory that kernels can reach.
//!
//! No address is ever given out twice, so a stale pointer stays out of bounds.

mod bounds;
mod contents;
mod mirrors;

use std::collections::{BTreeMap, VecDeque};

use hashbrown::HashMap;
use rangemap::RangeSet;
use warpsift_ir::{Buffer, ByteMask, Description, Shape, Type, address};

pub use self::contents::Contents;
use crate::{Answer, Callers, Code, Handle, Ordinal};

/// Of each GPU.
pub const CAPACITY: u64 = 16 << 30;
/// Freed buffers are kept within these limits, so that a finding can name them.
const MOST_FREED: usize = 64;
const MOST_FREED_BYTES: u64 = 256 << 20;
/// Past so many times either, one goes even if a task that used it may still race.
const MOST_NEEDED: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Device,
    /// From this pool, in a stream's order.
    Pooled(Handle),
    /// A module's variable.
    Variable,
    /// What the program has mapped into addresses that it reserved.
    Mapped,
    /// A copy of the caller's own memory, for one launch. It may lie at any address.
    Lent,
    /// The last three lie in the host.
    Pinned,
    /// Pinned, but allocated by the program.
    Registered,
    Managed,
}

#[derive(Clone)]
pub struct Allocation {
    pub kind: Kind,
    pub gpu: Ordinal,
    pub bytes: u64,
    /// A bit for each GPU whose kernels may use it, beside those that peer access lets in.
    pub users: u32,
    /// Unique in the process.
    pub number: u64,
    /// The bytes of the host's memory that copies have changed since its buffer last had them.
    stale: RangeSet<u64>,
    /// Of its contents, until they change: a digest, and the value of every byte if that is one.
    digest: Option<u128>,
    filled_with: Option<u8>,
    is_changed: bool,
}

#[derive(Default)]
pub struct Memory {
    /// The size of each allocation that a graph makes anew at every launch, by its address. Work may
    /// name one between two launches, so that is held to it only when it runs.
    pub of_graphs: BTreeMap<u64, u64>,
    /// One for each allocation, by rising address. See [`mirrors`] for those of the host's memory.
    pub(crate) buffers: Vec<Buffer>,
    allocations: BTreeMap<u64, Allocation>,
    used_bytes: HashMap<Ordinal, u64>,
    /// By GPU: a bit for each GPU that has peer access to it.
    pub peers: HashMap<Ordinal, u32>,
    /// Addresses and sizes, oldest first.
    freed: VecDeque<(u64, u64)>,
    /// AMD's buffer resources keep only so many, so later allocations go between the earlier ones.
    pub has_48_bit_addresses: bool,
    addresses_given: usize,
    allocations_made: u64,
}

const PLACES_IN_48_BITS: usize = ((1 << 48) / address::BUFFER_SPACING) as usize;

pub fn is_on_device(address: u64) -> bool {
    address >= address::of_buffer(0)
}

/// A runtime knows no types, so a buffer is counted in words where it can be.
pub(crate) fn buffer(name: &str, address: u64, bytes: Vec<u8>) -> Buffer {
    let element = if bytes.len().is_multiple_of(4) { Type::U32 } else { Type::U8 };
    let description = Description { is_untyped: true, ..Description::default() };
    let name = name.to_owned();
    Buffer { name, address, element, bytes, unwritten: None, freed: false, description }
}

/// So many bytes that nothing has written, unless the system refuses them.
fn unwritten(bytes: u64) -> Answer<(Vec<u8>, Option<ByteMask>)> {
    let no_room = |()| Code::MemoryAllocation.because("the host has no room for it");
    let zeros = bytemuck::try_zeroed_vec(bytes as usize).map_err(no_room)?;
    // The mask's own allocation would end the process if it were refused.
    drop(bytemuck::try_zeroed_vec::<u8>(zeros.len() / 8).map_err(no_room)?);
    Ok((zeros, Some(ByteMask::repeat(true, bytes as usize))))
}

impl Kind {
    pub fn is_in_host(self) -> bool {
        matches!(self, Kind::Pinned | Kind::Registered | Kind::Managed)
    }
}

impl Memory {
    /// The start of a stretch of the device's addresses that is far from all others.
    pub fn new_address(&mut self) -> u64 {
        let number = self.addresses_given;
        self.addresses_given += 1;
        let (round, place) = (number / PLACES_IN_48_BITS, number % PLACES_IN_48_BITS);
        let between = round as u64 * CAPACITY;
        match self.has_48_bit_addresses && between < address::BUFFER_SPACING {
            true => address::of_buffer(place) + between,
            false => address::of_buffer(number),
        }
    }

    pub fn used_bytes(&self, gpu: Ordinal) -> u64 {
        self.used_bytes.get(&gpu).copied().unwrap_or(0)
    }

    /// Memory of the device, at a new address.
    pub fn allocate(
        &mut self,
        kind: Kind,
        gpu: Ordinal,
        bytes: u64,
        callers: Callers,
    ) -> Answer<u64> {
        if bytes == 0 {
            return Ok(0);
        }
        let address = self.new_address();
        self.add(address, kind, gpu, bytes, callers).map(|()| address)
    }

    /// Memory of either side, at an address that the caller has chosen. Nothing has written it,
    /// unless it is registered.
    pub fn add(
        &mut self,
        address: u64,
        kind: Kind,
        gpu: Ordinal,
        bytes: u64,
        callers: Callers,
    ) -> Answer {
        let code =
            if kind.is_in_host() { Code::HostMemoryAlreadyRegistered } else { Code::InvalidValue };
        let is_apart = self.overlapping(address..address.saturating_add(bytes)).next().is_none();
        code.unless(is_apart, "some of those addresses are in use")?;
        let stem = match kind {
            Kind::Managed => "managed",
            Kind::Pinned | Kind::Registered => "pinned",
            _ => "device",
        };
        let mut fresh =
            buffer(&format!("{stem}_{}", self.allocations_made + 1), address, Vec::new());
        if !kind.is_in_host() {
            let has_room = bytes <= CAPACITY.saturating_sub(self.used_bytes(gpu));
            Code::MemoryAllocation.unless(has_room, "the simulated device has 16 GiB")?;
            (fresh.bytes, fresh.unwritten) = unwritten(bytes)?;
        }
        fresh.element = if bytes.is_multiple_of(4) { Type::U32 } else { Type::U8 };
        (fresh.description.is_unnamed, fresh.description.allocated_at) = (true, callers);
        self.allocations_made += 1;
        self.insert(fresh, kind, gpu, bytes);
        if kind == Kind::Managed {
            self.expose(address).inspect_err(|_| _ = self.remove(address))?;
        }
        Ok(())
    }

    pub(crate) fn insert(&mut self, buffer: Buffer, kind: Kind, gpu: Ordinal, bytes: u64) {
        let users = match kind {
            Kind::Mapped => 0,
            _ if kind.is_in_host() => u32::MAX,
            _ => 1 << gpu,
        };
        let (number, (stale, digest, filled_with, is_changed)) =
            (self.allocations_made, Default::default());
        let allocation =
            Allocation { kind, gpu, bytes, users, number, stale, digest, filled_with, is_changed };
        *self.used_bytes.entry(gpu).or_default() += allocation.counted_bytes();
        self.allocations.insert(buffer.address, allocation);
        let index = self.buffers.partition_point(|other| other.address < buffer.address);
        self.buffers.insert(index, buffer);
    }

    pub fn lend(&mut self, buffer: Buffer, gpu: Ordinal) {
        let bytes = buffer.bytes.len() as u64;
        self.insert(buffer, Kind::Lent, gpu, bytes);
    }

    /// Forgets what was lent, and returns its bytes if a task has written any.
    pub fn give_back(&mut self, address: u64) -> Option<Vec<u8>> {
        let index = self.index_of(address)?;
        let bytes = std::mem::take(&mut self.buffers[index].bytes);
        self.remove(address)?.is_changed.then_some(bytes)
    }

    /// Says what reports are to call the allocation that starts here, and what it holds.
    pub fn describe(&mut self, address: u64, name: &str, element: Type, shape: Shape) {
        let Some(index) = self.index_of(address) else { return };
        let buffer = &mut self.buffers[index];
        name.clone_into(&mut buffer.name);
        buffer.description.is_unnamed = false;
        if buffer.bytes.len().is_multiple_of(element.bytes()) {
            (buffer.element, buffer.description.is_untyped) = (element, false);
            buffer.description.shape = shape;
        }
    }

    /// Forgets an allocation at once. No task may be using it.
    pub fn remove(&mut self, address: u64) -> Option<Allocation> {
        let buffer = self.buffers.remove(self.index_of(address)?);
        let allocation = self.allocations.remove(&address)?;
        if !buffer.freed {
            *self.used_bytes.entry(allocation.gpu).or_default() -= allocation.counted_bytes();
        }
        Some(allocation)
    }

    /// Frees device memory. It keeps its buffer for a while.
    pub fn free(&mut self, address: u64) -> Answer {
        let &mut Allocation { gpu, bytes, .. } = self.starting_at(address)?;
        self.index_of(address).into_iter().for_each(|index| self.buffers[index].freed = true);
        *self.used_bytes.entry(gpu).or_default() -= bytes;
        self.freed.push_back((address, bytes));
        self.evict_past(MOST_NEEDED, |_| false);
        Ok(())
    }

    /// Makes an allocation live and unwritten again, as each launch of a graph does for its own.
    pub(crate) fn revive(&mut self, address: u64, gpu: Ordinal, bytes: u64) -> Answer {
        if self.find(address).is_some() {
            return Ok(());
        }
        self.freed.retain(|&(freed, _)| freed != address);
        let old = self.buffer_at(address).map(|it| (it.name.clone(), it.description.clone()));
        let allocation = self.remove(address);
        let kind = allocation.as_ref().map_or(Kind::Pooled(0), |it| it.kind);
        self.add(address, kind, gpu, bytes, Callers::new())?;
        if let Some((index, old)) = self.index_of(address).zip(old) {
            (self.buffers[index].name, self.buffers[index].description) = old;
        }
        self.starting_at(address)?.users |= allocation.map_or(0, |it| it.users);
        Ok(())
    }

    /// Drops the oldest freed buffers that are past the limits, as long as none is needed.
    pub(crate) fn evict(&mut self, is_needed: impl Fn(u64) -> bool) {
        self.evict_past(1, is_needed);
    }

    fn evict_past(&mut self, times: usize, is_needed: impl Fn(u64) -> bool) {
        while self.freed.len() > times * MOST_FREED
            || self.freed.iter().skip(1).map(|&(_, bytes)| bytes).sum::<u64>()
                > times as u64 * MOST_FREED_BYTES
        {
            match self.freed.pop_front_if(|&mut (address, _)| !is_needed(address)) {
                Some((oldest, _)) => self.remove(oldest),
                None => break,
            };
        }
    }

    /// Returns what lay in the host.
    pub(crate) fn reset(&mut self, gpu: Ordinal) -> Vec<(u64, Allocation)> {
        let own = self.allocations.iter().filter(|(_, it)| it.gpu == gpu);
        // A module's managed variable stays where the host's code expects it.
        let is_named = |start| self.buffer_at(start).is_some_and(|it| !it.description.is_unnamed);
        let own = own.filter(|&(&start, it)| it.kind != Kind::Managed || !is_named(start));
        let starts = Vec::from_iter(own.map(|(&start, _)| start));
        self.peers.remove(&gpu);
        self.peers.values_mut().for_each(|peers| *peers &= !(1 << gpu));
        let removed = starts.into_iter().filter_map(|start| Some((start, self.remove(start)?)));
        removed.filter(|(_, it)| it.kind.is_in_host()).collect()
    }
}

impl Allocation {
    fn counted_bytes(&self) -> u64 {
        if self.kind.is_in_host() || self.kind == Kind::Lent { 0 } else { self.bytes }
    }
}
