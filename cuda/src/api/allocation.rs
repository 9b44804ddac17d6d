//! Allocating and freeing device, pinned and managed memory.

use warpsift_device::{Answer, CAPACITY, Callers, Code, Failure, Host, Kind, Ordinal};

use super::{Call, Runtime};

const PITCH_ALIGNMENT: u64 = 512;

fn pitch_for(width: u64) -> u64 {
    width.min(CAPACITY + 1).next_multiple_of(PITCH_ALIGNMENT)
}

impl Runtime<'_> {
    pub(super) fn allocation_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let ([a, b, c, d, _, _, width, height, depth, ..], gpu) = (call.words, self.gpu(call));
        match call.stem {
            "Malloc" | "MemAlloc" => {
                Code::InvalidValue.unless(b != 0 || !call.is_driver(), "the size is 0")?;
                self.allocate(call, Kind::Device, b)?;
            }
            "MallocPitch" | "MemAllocPitch" => {
                self.allocate(call, Kind::Device, pitch_for(c).saturating_mul(d))?;
                self.host().write_word(b, pitch_for(c))?;
            }
            // Its extent comes after the registers.
            "Malloc3D" => {
                self.allocate(
                    call,
                    Kind::Device,
                    pitch_for(width).saturating_mul(height).saturating_mul(depth),
                )?;
                self.host().write_words(a + 8, &[pitch_for(width), width, height])?;
            }
            "MallocHost" | "HostAlloc" | "MemAllocHost" | "MemHostAlloc" => {
                self.allocate(call, Kind::Pinned, b)?
            }
            "MallocManaged" | "MemAllocManaged" => self.allocate(call, Kind::Managed, b)?,
            "HostRegister" | "MemHostRegister" => {
                Code::InvalidValue.unless(a != 0 && b != 0, "the range is empty")?;
                [a, a.saturating_add(b - 1)]
                    .into_iter()
                    .try_for_each(|end| self.host().read_into(end, &mut [0]))?;
                let callers = self.device.host.callers()?;
                self.device.memory.add(a, Kind::Registered, gpu, b, callers)?;
            }
            "HostUnregister" | "MemHostUnregister" => {
                let is_known = self
                    .device
                    .memory
                    .find(a)
                    .is_some_and(|it| (it.0, it.1.kind) == (a, Kind::Registered));
                Code::HostMemoryNotRegistered.unless(is_known, "no such range is registered")?;
                self.free_in_host(a)?;
            }
            "Free" | "MemFree" | "FreeHost" | "MemFreeHost" if a == 0 => {}
            "Free" | "MemFree" | "FreeHost" | "MemFreeHost" => self.free(call, a)?,
            "MemGetInfo" => {
                self.device.advance()?;
                self.host()
                    .offer_word(a, CAPACITY.saturating_sub(self.device.memory.used_bytes(gpu)))?;
                self.host().offer_word(b, CAPACITY)?;
            }
            // Where managed memory lies changes no result.
            "MemPrefetchAsync" | "MemAdvise" => {}
            _ => return Ok(None),
        }
        Ok(Some(()))
    }

    /// Writes the address where the call's first argument points.
    fn allocate(&mut self, call: &Call, kind: Kind, bytes: u64) -> Answer {
        self.refuse_in_capture(call)?;
        let (gpu, callers) = (self.gpu(call), self.device.host.callers()?);
        let address = match kind.is_in_host() {
            true => self.allocate_in_host(kind, gpu, bytes, callers),
            false => self.device.memory.allocate(kind, gpu, bytes, callers),
        };
        self.host().write_word(call.words[0], *address.as_ref().unwrap_or(&0))?;
        address.map(drop)
    }

    pub(super) fn allocate_in_host(
        &mut self,
        kind: Kind,
        gpu: Ordinal,
        bytes: u64,
        callers: Callers,
    ) -> Answer<u64> {
        if bytes == 0 {
            return Ok(0);
        }
        Code::MemoryAllocation.unless(bytes <= CAPACITY, "the limit is 16 GiB")?;
        let address = self.device.host.map(bytes)?;
        let added = self.device.memory.add(address, kind, gpu, bytes, callers);
        added.map(|()| address).or_else(|failure| self.device.host.unmap(address).and(Err(failure)))
    }

    fn free(&mut self, call: &Call, address: u64) -> Answer {
        self.refuse_in_capture(call)?;
        self.device.advance()?;
        let allocation = self.device.memory.starting_at(address)?;
        match (allocation.kind, allocation.gpu, call.stem.ends_with("Host")) {
            (Kind::Pinned, _, true) | (Kind::Managed, _, false) => self.free_in_host(address),
            (Kind::Device, gpu, false) => {
                self.device.wait(&self.device.streams.all_on(gpu))?;
                // Another GPU's kernels are not waited for.
                self.free_now(call, gpu, address)
            }
            (Kind::Pooled(_), gpu, false) => self.free_now(call, gpu, address),
            _ => Err(Failure::OutOfBounds("a pointer to no allocation of its kind".into())),
        }
    }

    /// After only what the host has waited for.
    fn free_now(&mut self, call: &Call, gpu: Ordinal, address: u64) -> Answer {
        if self.device.streams.has_waited_for(&self.device.streams.all()) {
            return self.device.memory.free(address);
        }
        let stream = self.device.streams.create(gpu, false, 0);
        self.free_in_stream(call, stream, address)?;
        self.device.wait_for_stream(stream)?;
        self.device.streams.destroy(stream)
    }

    fn free_in_host(&mut self, address: u64) -> Answer {
        self.device.wait(&self.device.streams.all())?;
        self.device.update_guards()?;
        self.device.memory.remove(address);
        self.device.host.unmap(address)
    }
}
