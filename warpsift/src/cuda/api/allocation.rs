//! Allocating and freeing device, pinned and managed memory.

use super::Call;
use crate::cuda::Runtime;
use crate::cuda::failure::{Answer, Code, Failure};
use crate::cuda::memory::{CAPACITY, Mapping, is_on_device};
use crate::cuda::queue::Work;

const PITCH_ALIGNMENT: u64 = 512;

impl Runtime<'_> {
    pub(super) fn allocation_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let [a, b, c, d, ..] = call.words;
        if ["cudaMalloc", "cudaHostAlloc", "cudaHostRegister"]
            .iter()
            .any(|it| call.name.starts_with(it))
        {
            self.memory.callers = self.host.callers()?;
        }
        match call.name {
            "cudaMalloc" | "cudaMallocAsync" => {
                self.host.write_word(a, self.memory.allocate(b)?)?
            }
            "cudaMallocPitch" => {
                let pitch = c.min(CAPACITY + 1).next_multiple_of(PITCH_ALIGNMENT);
                self.host.write_word(a, self.memory.allocate(pitch.saturating_mul(d))?)?;
                self.host.write_word(b, pitch)?;
            }
            "cudaMallocHost" | "cudaHostAlloc" | "cudaMallocManaged" => {
                let is_managed = call.name == "cudaMallocManaged";
                let mapping = if is_managed { Mapping::Managed } else { Mapping::Pinned };
                let address = self.allocate_in_host(b, mapping)?;
                self.host.write_word(a, address)?;
            }
            "cudaHostRegister" => {
                Code::InvalidValue.unless(a != 0 && b != 0, "the range is empty")?;
                self.host.read(a.saturating_add(b - 1), 1)?;
                self.memory.add_region(a, b, Mapping::Registered)?;
            }
            "cudaHostUnregister" => {
                self.wait_for_device()?;
                let was_pinned = self.memory.remove_region(a, Mapping::Registered).is_some();
                Code::HostMemoryNotRegistered.unless(was_pinned, "no such range is registered")?;
            }
            "cudaHostGetDevicePointer" => {
                Code::InvalidValue.unless(self.memory.region(b).is_some(), "it is not pinned")?;
                self.memory.expose([b]);
                self.host.write_word(a, b)?;
            }
            "cudaFree" | "cudaFreeHost" | "cudaFreeAsync" if a == 0 => {}
            "cudaFree" if is_on_device(a) => {
                self.wait_for_device()?;
                self.memory.free(a)?;
            }
            "cudaFree" => self.free_in_host(a, Mapping::Managed)?,
            "cudaFreeHost" => self.free_in_host(a, Mapping::Pinned)?,
            "cudaFreeAsync" => {
                let stream = self.stream(call, b)?;
                self.apply_frees(stream, [a])?;
                let bytes = self.memory.allocation(a)?;
                self.enqueue(stream, Work::Free { address: a, bytes })?;
            }
            "cudaMemGetInfo" => {
                self.host.write_word(a, CAPACITY - self.memory.used_bytes)?;
                self.host.write_word(b, CAPACITY)?;
            }
            "cudaPointerGetAttributes" => self.describe_pointer(a, b)?,
            // Where managed memory lies changes no result.
            "cudaMemPrefetchAsync" | "cudaMemAdvise" | "cudaStreamAttachMemAsync" => {}
            _ => return Ok(None),
        }
        Ok(Some(()))
    }

    pub(super) fn allocate_in_host(&mut self, bytes: u64, mapping: Mapping) -> Answer<u64> {
        if bytes == 0 {
            return Ok(0);
        }
        Code::MemoryAllocation.unless(bytes <= CAPACITY, "the limit is 16 GiB")?;
        let address = self.host.map(bytes)?;
        self.memory.add_region(address, bytes, mapping)?;
        Ok(address)
    }

    fn free_in_host(&mut self, address: u64, mapping: Mapping) -> Answer {
        self.wait_for_device()?;
        match self.memory.remove_region(address, mapping) {
            Some(bytes) => self.host.unmap(address, bytes),
            None => Err(Failure::OutOfBounds("a pointer to no allocation of its kind".into())),
        }
    }

    /// Carries out the queued frees of what these words point into, if a stream follows them.
    /// Within a group a free is only a write, which would let a later use pass.
    pub(super) fn apply_frees(
        &mut self,
        stream: u64,
        words: impl IntoIterator<Item = u64>,
    ) -> Answer {
        let pointers = Vec::from_iter(words.into_iter().filter(|&word| is_on_device(word)));
        let now = self.streams.now(stream);
        let last = self.queue.tasks.iter().rfind(|task| match task.work {
            Work::Free { address, bytes } if now.covers(task.stamp) => {
                pointers.iter().any(|pointer| (address..address + bytes).contains(pointer))
            }
            _ => false,
        });
        let Some(last) = last else { return Ok(()) };
        let mut until = last.follows.clone();
        until.add(last.stamp);
        self.run_early(&until)
    }

    /// Fills a `cudaPointerAttributes`.
    fn describe_pointer(&self, attributes: u64, pointer: u64) -> Answer {
        const NO_DEVICE: u64 = (-2i32 as u64) << 32;
        let fields = match self.memory.region(pointer) {
            Some((_, region)) if region.mapping == Mapping::Managed => [3, pointer, pointer],
            Some(_) => [1, pointer, pointer],
            None if self.memory.locate(pointer, 1).is_ok() => [2, pointer, 0],
            None => [NO_DEVICE, 0, pointer],
        };
        self.host.write(attributes, fields.map(u64::to_le_bytes).as_flattened())
    }
}
