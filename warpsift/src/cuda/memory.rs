//! Device memory, and the host memory that kernels can reach.
//!
//! No address is ever used twice, so a stale pointer stays out of bounds. Pinned and managed memory
//! live in the program. A buffer mirrors them while kernels run; pinned memory gets one only once
//! its address has been seen on its way to the device, since most of it only stages copies.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use warpsift_ir::{Buffer, Description, Type, address};

use super::failure::{Answer, Code, Failure};
use super::host::Host;

pub const CAPACITY: u64 = 16 << 30;
/// Freed buffers are kept within these limits, so that a finding can name them.
const MOST_FREED: usize = 64;
const MOST_FREED_BYTES: u64 = 256 << 20;
const PAGE_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub enum Mapping {
    Pinned,
    /// Pinned, but allocated by the program.
    Registered,
    Managed,
}

pub struct Region {
    pub mapping: Mapping,
    pub bytes: u64,
    name: String,
    description: Description,
    /// What the host held when it was last mirrored. `None` while it has no buffer.
    mirrored: Option<Vec<u8>>,
}

#[derive(Default)]
pub struct Memory {
    /// By rising address.
    pub buffers: Vec<Buffer>,
    pub used_bytes: u64,
    regions: BTreeMap<u64, Region>,
    /// Addresses and sizes, oldest first.
    freed: VecDeque<(u64, u64)>,
    addresses_given: usize,
    allocations: u64,
    /// Where the program made the call that is being answered, if that allocates.
    pub callers: Vec<(String, u32)>,
    /// The mirrors may be newer than the host.
    is_mirrored: bool,
}

pub fn is_on_device(address: u64) -> bool {
    address >= address::of_buffer(0)
}

/// The runtime knows no types, so a buffer is counted in words where it can be.
pub fn buffer(name: &str, address: u64, bytes: Vec<u8>) -> Buffer {
    let element = if bytes.len().is_multiple_of(4) { Type::U32 } else { Type::U8 };
    let description = Description { is_untyped: true, ..Description::default() };
    Buffer {
        name: name.to_owned(),
        address,
        element,
        bytes,
        unwritten: None,
        freed: false,
        description,
    }
}

/// The aligned words of some bytes, any of which may be a pointer.
pub fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
}

impl Memory {
    /// Empty, and never to give out an address that the old one gave.
    pub fn after_reset(old: &Memory) -> Self {
        Memory { addresses_given: old.addresses_given, ..Memory::default() }
    }

    pub fn new_address(&mut self) -> u64 {
        self.addresses_given += 1;
        address::of_buffer(self.addresses_given - 1)
    }

    fn new_name(&mut self, kind: &str) -> String {
        self.allocations += 1;
        format!("{kind}_{}", self.allocations)
    }

    fn new_description(&mut self) -> Description {
        Description {
            is_unnamed: true,
            is_untyped: true,
            allocated_at: std::mem::take(&mut self.callers),
            ..Description::default()
        }
    }

    pub fn insert(&mut self, buffer: Buffer) {
        let index = self.buffers.partition_point(|other| other.address < buffer.address);
        self.buffers.insert(index, buffer);
    }

    pub fn remove(&mut self, address: u64) -> Option<Buffer> {
        let index = self.buffers.binary_search_by_key(&address, |buffer| buffer.address).ok()?;
        Some(self.buffers.remove(index))
    }

    pub fn allocate(&mut self, bytes: u64) -> Answer<u64> {
        if bytes == 0 {
            return Ok(0);
        }
        let rule = "the simulated device has 16 GiB";
        Code::MemoryAllocation.unless(bytes <= CAPACITY - self.used_bytes, rule)?;
        self.used_bytes += bytes;
        let address = self.new_address();
        let mut fresh = buffer(&self.new_name("device"), address, vec![0; bytes as usize]);
        fresh.mark_unwritten();
        fresh.description = self.new_description();
        self.insert(fresh);
        Ok(address)
    }

    /// The size of the live allocation that starts here.
    pub fn allocation(&self, address: u64) -> Answer<u64> {
        let (index, offset) = self.locate(address, 0)?;
        let Buffer { name, bytes, .. } = &self.buffers[index];
        match offset {
            0 => Ok(bytes.len() as u64),
            _ => Err(Failure::OutOfBounds(format!("a pointer {offset} bytes into `{name}`"))),
        }
    }

    pub fn free(&mut self, address: u64) -> Answer {
        let (bytes, (index, _)) = (self.allocation(address)?, self.locate(address, 0)?);
        self.buffers[index].freed = true;
        self.used_bytes = self.used_bytes.saturating_sub(bytes);
        self.freed.push_back((address, bytes));
        while self.freed.len() > MOST_FREED
            || self.freed.iter().skip(1).map(|&(_, bytes)| bytes).sum::<u64>() > MOST_FREED_BYTES
        {
            self.freed.pop_front().map(|(oldest, _)| self.remove(oldest));
        }
        Ok(())
    }

    /// The buffer and offset of a range of device memory.
    pub fn locate(&self, address: u64, count: u64) -> Answer<(usize, usize)> {
        let index = self.buffers.partition_point(|buffer| buffer.address <= address).checked_sub(1);
        let is_near = |&index: &usize| {
            let start = self.buffers[index].address;
            is_on_device(start) && address - start < address::BUFFER_SPACING
        };
        let Some(index) = index.filter(is_near) else {
            return Err(Failure::OutOfBounds("a pointer to no device memory".into()));
        };
        let Buffer { name, bytes, freed, address: start, .. } = &self.buffers[index];
        let (offset, size) = (address - start, bytes.len() as u64);
        Err(Failure::OutOfBounds(match offset.saturating_add(count) {
            _ if *freed => format!("`{name}`, which has been freed"),
            end if end > size => format!("bytes {offset}..{end} of `{name}`, which has {size}"),
            _ => return Ok((index, offset as usize)),
        }))
    }

    /// A copy of some device or host memory.
    pub fn load(&mut self, host: &Host, address: u64, count: u64) -> Answer<Buffer> {
        if !is_on_device(address) {
            self.update_host(host)?;
            let bytes = host.read(address, count)?;
            self.expose(words(&bytes));
            return Ok(buffer("staging", 0, bytes));
        }
        let (index, offset) = self.locate(address, count)?;
        let (source, range) = (&self.buffers[index], offset..offset + count as usize);
        let unwritten = source.unwritten.as_ref().map(|bits| &bits[range.clone()]);
        let unwritten = unwritten.filter(|bits| bits.any()).map(Into::into);
        Ok(Buffer { unwritten, ..buffer("staging", 0, source.bytes[range].to_vec()) })
    }

    pub fn store(&mut self, host: &Host, address: u64, data: &Buffer) -> Answer {
        if !is_on_device(address) {
            self.update_host(host)?;
            return host.write(address, &data.bytes);
        }
        let (index, offset) = self.locate(address, data.bytes.len() as u64)?;
        let (buffer, range) = (&mut self.buffers[index], offset..offset + data.bytes.len());
        buffer.bytes[range.clone()].copy_from_slice(&data.bytes);
        match (&data.unwritten, &mut buffer.unwritten) {
            (None, own) if range.len() == buffer.bytes.len() => *own = None,
            (None, own) => own.iter_mut().for_each(|own| own[range.clone()].fill(false)),
            (Some(copied), own) => {
                let own = own.get_or_insert_default();
                own.resize(buffer.bytes.len(), false);
                own[range].copy_from_bitslice(copied);
            }
        }
        Ok(())
    }

    /// Counts the unwritten bytes of a mirror or a staging buffer, which the host now owns.
    pub fn take_unwritten(&mut self, addresses: Range<u64>) -> usize {
        let Some(buffer) = self.buffers.iter_mut().rfind(|it| it.address <= addresses.start) else {
            return 0;
        };
        let range =
            (addresses.start - buffer.address) as usize..(addresses.end - buffer.address) as usize;
        let Some(bits) = buffer.unwritten.as_mut().and_then(|bits| bits.get_mut(range)) else {
            return 0;
        };
        let count = bits.count_ones();
        bits.fill(false);
        count
    }

    /// The region that holds an address of the host, and where it starts.
    pub fn region(&self, address: u64) -> Option<(u64, &Region)> {
        let (&start, region) = self.regions.range(..=address).next_back()?;
        (address - start < region.bytes).then_some((start, region))
    }

    pub fn add_region(&mut self, address: u64, bytes: u64, mapping: Mapping) -> Answer {
        let last = self.regions.range(..address.saturating_add(bytes)).next_back();
        let is_apart = last.is_none_or(|(start, region)| start + region.bytes <= address);
        Code::HostMemoryAlreadyRegistered.unless(is_apart, "it is pinned already")?;
        let name = self.new_name(if mapping == Mapping::Managed { "managed" } else { "pinned" });
        let description = self.new_description();
        self.regions.insert(address, Region { mapping, bytes, name, description, mirrored: None });
        self.expose((mapping == Mapping::Managed).then_some(address));
        Ok(())
    }

    /// Returns its size, if a region of this kind starts here.
    pub fn remove_region(&mut self, address: u64, mapping: Mapping) -> Option<u64> {
        let bytes = self.regions.get(&address).filter(|region| region.mapping == mapping)?.bytes;
        self.regions.remove(&address);
        self.remove(address);
        Some(bytes)
    }

    /// Gives a mirror to each region that one of these words points into.
    pub fn expose(&mut self, words: impl IntoIterator<Item = u64>) {
        let mut hidden = self.regions.iter().filter(|(_, region)| region.mirrored.is_none());
        let Some((&lowest, _)) = hidden.next() else { return };
        for word in words.into_iter().filter(|&word| word >= lowest && !is_on_device(word)) {
            if let Some((&start, region)) = self.regions.range_mut(..=word).next_back()
                && word - start < region.bytes
                && region.mirrored.is_none()
            {
                let mut mirror = buffer(&region.name, start, vec![0; region.bytes as usize]);
                mirror.description = region.description.clone();
                region.mirrored = Some(mirror.bytes.clone());
                self.insert(mirror);
            }
        }
    }

    /// The mirrors, which come before every buffer of the device.
    fn mirror_count(&self) -> usize {
        self.buffers.partition_point(|buffer| !is_on_device(buffer.address))
    }

    pub fn has_mirrors(&self) -> bool {
        self.mirror_count() > 0
    }

    /// Leaves the mirrors as they were last seen, and never turns to the host again.
    pub fn lose_host(&mut self) {
        self.regions.clear();
    }

    /// Must precede a kernel.
    pub fn update_mirrors(&mut self, host: &Host) -> Answer {
        while !self.is_mirrored {
            let count = self.mirror_count();
            let seen = self.regions.values_mut().filter_map(|region| region.mirrored.as_mut());
            for (mirror, seen) in self.buffers.iter_mut().zip(seen) {
                host.read_into(mirror.address, seen)?;
                mirror.bytes.copy_from_slice(seen);
            }
            if count < self.regions.len() {
                let held = self.buffers[..count].iter().flat_map(|mirror| words(&mirror.bytes));
                self.expose(Vec::from_iter(held));
            }
            self.is_mirrored = count == self.mirror_count();
        }
        Ok(())
    }

    /// Writes back the pages that kernels have changed.
    pub fn update_host(&mut self, host: &Host) -> Answer {
        if !std::mem::take(&mut self.is_mirrored) {
            return Ok(());
        }
        let seen = self.regions.values().filter_map(|region| region.mirrored.as_ref());
        for (mirror, seen) in self.buffers.iter().zip(seen) {
            let pages = mirror.bytes.chunks(PAGE_BYTES).zip(seen.chunks(PAGE_BYTES));
            for (address, (now, before)) in (mirror.address..).step_by(PAGE_BYTES).zip(pages) {
                if now != before {
                    host.write(address, now)?;
                }
            }
        }
        Ok(())
    }
}
