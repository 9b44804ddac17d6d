//! The driver's virtual-memory calls. Each mapping is an allocation, and takes its contents along.

use std::collections::{BTreeMap, HashMap};

use warpsift_device::{
    Answer, Area, CAPACITY, Code, Contents, Handle, Host, Kind, Ordinal, not_modelled,
};

use super::{Call, Runtime};

const GRANULARITY: u64 = 2 << 20;
/// As far apart as the device's addresses are given out.
const MOST_RESERVED_BYTES: u64 = warpsift_ir::address::BUFFER_SPACING;

#[derive(Default)]
pub struct Mappings {
    /// Sizes, by address.
    reserved: BTreeMap<u64, u64>,
    physical: HashMap<Handle, Physical>,
    /// By address.
    mapped: HashMap<u64, Handle>,
}

struct Physical {
    gpu: Ordinal,
    bytes: u64,
    /// Its `CUmemAllocationProp`.
    properties: [u64; 4],
    references: u32,
    /// What it held when it was last unmapped.
    contents: Option<Contents>,
}

fn check_size(bytes: u64) -> Answer {
    Code::InvalidValue
        .unless(bytes > 0 && bytes.is_multiple_of(GRANULARITY), "the size is no multiple of 2 MiB")
}

impl Runtime<'_> {
    pub(super) fn virtual_memory_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let [a, b, c, d, ..] = call.words;
        match call.stem {
            "MemGetAllocationGranularity" => self.host().write_word(a, GRANULARITY)?,
            "MemAddressReserve" => {
                check_size(b)?;
                Code::MemoryAllocation
                    .unless(b <= MOST_RESERVED_BYTES, "at most 256 GiB can be reserved at once")?;
                let address = self.device.memory.new_address();
                self.mappings.reserved.insert(address, b);
                self.host().write_word(a, address)?;
            }
            "MemAddressFree" => {
                Code::InvalidValue.unless(
                    self.mappings.reserved.get(&a) == Some(&b),
                    "no such range is reserved",
                )?;
                let is_unused =
                    !self.mappings.mapped.keys().any(|start| (a..a + b).contains(start));
                Code::InvalidValue.unless(is_unused, "some of it is still mapped")?;
                self.mappings.reserved.remove(&a);
            }
            "MemCreate" => {
                check_size(b)?;
                Code::MemoryAllocation.unless(b <= CAPACITY, "the simulated device has 16 GiB")?;
                let properties: [u64; 4] = self.host().words(c)?;
                let (gpu, handle) =
                    (self.location(properties[1])?, self.device.streams.new_handle());
                self.mappings.physical.insert(
                    handle,
                    Physical { gpu, bytes: b, properties, references: 1, contents: None },
                );
                self.host().write_word(a, handle)?;
            }
            "MemGetAllocationPropertiesFromHandle" => {
                let properties = self.physical(b)?.properties;
                self.host().write_words(a, &properties)?;
            }
            "MemRetainAllocationHandle" => {
                let start = self.device.memory.find(b).map_or(0, |(start, _)| start);
                let handle = self.mappings.mapped.get(&start).copied().unwrap_or(0);
                self.physical(handle)?.references += 1;
                self.host().write_word(a, handle)?;
            }
            "MemRelease" => self.release(a)?,
            "MemMap" => self.map(a, b, c, d)?,
            "MemSetAccess" => {
                self.device.advance()?;
                for start in self.mappings_in(a, b)? {
                    let before = self.device.memory.starting_at(start)?.users;
                    self.device.memory.starting_at(start)?.users =
                        self.users_after(before, c, d)?;
                }
            }
            "MemGetAccess" => {
                let gpu = self.location(self.host().words::<1>(b)?[0])?;
                let users = self.device.memory.find(c).map_or(0, |(_, it)| it.users);
                self.host().write_word(a, u64::from(users >> gpu & 1) * 3)?;
            }
            "MemUnmap" => {
                self.device.wait(&self.device.streams.all())?;
                self.mappings_in(a, b)?.into_iter().try_for_each(|start| self.unmap(start))?;
            }
            _ => return Ok(None),
        }
        Ok(Some(()))
    }

    fn physical(&mut self, handle: Handle) -> Answer<&mut Physical> {
        self.mappings
            .physical
            .get_mut(&handle)
            .ok_or_else(|| Code::InvalidValue.no_such("allocation"))
    }

    fn release(&mut self, handle: Handle) -> Answer {
        self.physical(handle)?.references -= 1;
        self.mappings.physical.retain(|_, physical| physical.references > 0);
        Ok(())
    }

    /// Those that together are just this range.
    fn mappings_in(&mut self, address: u64, bytes: u64) -> Answer<Vec<u64>> {
        let (mut starts, mut at) = (Vec::new(), address);
        while at - address < bytes && self.mappings.mapped.contains_key(&at) {
            starts.push(at);
            at += self.device.memory.starting_at(at)?.bytes;
        }
        Code::InvalidValue
            .unless(at - address == bytes, "the range is not one of whole mappings")
            .map(|()| starts)
    }

    fn map(&mut self, address: u64, bytes: u64, offset: u64, handle: Handle) -> Answer {
        check_size(bytes)?;
        let reserved = self.mappings.reserved.range(..=address).next_back();
        let is_reserved =
            reserved.is_some_and(|(start, size)| (address - start).saturating_add(bytes) <= *size);
        Code::InvalidValue.unless(
            is_reserved && address.is_multiple_of(GRANULARITY),
            "the range is not reserved",
        )?;
        if self.mappings.mapped.values().any(|&other| other == handle) {
            return Err(not_modelled("one allocation that is mapped at two addresses"));
        }
        let &mut Physical { gpu, bytes: size, .. } = self.physical(handle)?;
        Code::NotSupported
            .unless(offset == 0 && bytes == size, "only a whole allocation can be mapped")?;
        let callers = self.device.host.callers()?;
        self.device.memory.add(address, Kind::Mapped, gpu, bytes, callers)?;
        self.mappings.mapped.insert(address, handle);
        self.physical(handle)?.references += 1;
        let Some(contents) = self.physical(handle)?.contents.take() else { return Ok(()) };
        self.device.memory.write(&self.device.host, &Area::flat(address, bytes), &contents)
    }

    fn unmap(&mut self, address: u64) -> Answer {
        let handle = self.mappings.mapped.remove(&address).unwrap_or(0);
        let &mut Physical { bytes, references, .. } = self.physical(handle)?;
        if references > 1 {
            self.physical(handle)?.contents =
                Some(self.device.memory.read(self.host(), &Area::flat(address, bytes))?);
        }
        self.device.memory.remove(address);
        self.release(handle)
    }
}
