//! Memory that is allocated and freed in a stream's order. A pool never hands an address out again.

use std::collections::HashMap;

use warpsift_device::{Answer, Area, Code, Failure, Handle, Host, Kind, Operation, Ordinal, Work};

use super::{Call, Runtime, halves};

/// What stands for the pool of graphs' own allocations.
pub const OF_GRAPHS: Handle = 0;
/// A pool reserves memory in these units.
const RESERVED_UNIT: u64 = 32 << 20;
/// With more than this in use, queued frees are carried out before an allocation.
const MOST_UNFREED_BYTES: u64 = 1 << 30;
const ON_DEVICE: u32 = 1;
const READ_AND_WRITE: u32 = 3;

#[derive(Default)]
pub struct Pools {
    pools: HashMap<Handle, Pool>,
    /// By GPU: its default pool, and its current one.
    chosen: HashMap<Ordinal, [Handle; 2]>,
}

#[derive(Default)]
struct Pool {
    gpu: Ordinal,
    /// As [`warpsift_device::Allocation::users`].
    users: u32,
    /// What the program has set, by `cudaMemPoolAttr`.
    attributes: HashMap<u32, u64>,
    most_used: u64,
}

impl Runtime<'_> {
    pub(super) fn pool_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let [a, b, c, d, ..] = call.words;
        match call.stem {
            "MallocAsync" | "MemAllocAsync" => self.allocate_in_stream(call, None, c)?,
            "MallocFromPoolAsync" | "MemAllocFromPoolAsync" => {
                self.allocate_in_stream(call, Some(c), d)?
            }
            "FreeAsync" | "MemFreeAsync" if a == 0 => {}
            "FreeAsync" | "MemFreeAsync" => {
                self.stream(call, b).and_then(|it| self.free_in_stream(call, it, a))?
            }
            "DeviceGetDefaultMemPool" | "DeviceGetMemPool" => {
                let pool = self.chosen_pools(self.ordinal(b)?)
                    [usize::from(call.stem == "DeviceGetMemPool")];
                self.host().write_word(a, pool)?;
            }
            "DeviceSetMemPool" => {
                Code::InvalidValue
                    .unless(self.pool(b)?.gpu == a as u32, "the pool is of another device")?;
                self.chosen_pools(a as u32)[1] = b;
            }
            "MemPoolCreate" => {
                let pool = self.new_pool(self.location(self.host().words::<2>(b)?[1])?);
                self.host().write_word(a, pool)?;
            }
            "MemPoolDestroy" => {
                let gpu = self.pool(a)?.gpu;
                let [default, current] = self.chosen_pools(gpu);
                Code::InvalidValue.unless(*default != a, "it is a device's default pool")?;
                *current = if *current == a { *default } else { *current };
                self.pools.pools.remove(&a);
            }
            "MemPoolTrimTo" => _ = self.pool(a)?,
            "MemPoolSetAttribute" => {
                let value = if b as u32 <= 3 {
                    self.host().ints::<1>(c)?[0].into()
                } else {
                    self.host().words::<1>(c)?[0]
                };
                self.pool(a)?.attributes.insert(b as u32, value);
            }
            "MemPoolGetAttribute" => {
                let used = self.used_by(a)?;
                let pool = self.pool(a)?;
                let (set, most) = (pool.attributes.get(&(b as u32)).copied(), pool.most_used);
                match b as u32 {
                    1..=3 => self.host().write_int(c, set.unwrap_or(1) as u32)?,
                    4 => self.host().write_word(c, set.unwrap_or(0))?,
                    5 => self.host().write_word(c, used.next_multiple_of(RESERVED_UNIT))?,
                    6 => self.host().write_word(c, most.next_multiple_of(RESERVED_UNIT))?,
                    7 => self.host().write_word(c, used)?,
                    8 => self.host().write_word(c, most)?,
                    _ => return Err(Code::InvalidValue.because("no such attribute")),
                }
            }
            "MemPoolSetAccess" => {
                self.device.advance()?;
                let before = self.pool(a)?.users;
                let users = self.users_after(before, b, c)?;
                self.pool(a)?.users = users;
                let own = self.device.memory.live().filter(|(_, it)| it.kind == Kind::Pooled(a));
                for start in Vec::from_iter(own.map(|(buffer, _)| buffer.address)) {
                    self.device.memory.starting_at(start)?.users = users;
                }
            }
            "MemPoolGetAccess" => {
                let gpu = self.location(self.host().words::<1>(c)?[0])?;
                let flags = (self.pool(b)?.users >> gpu & 1) * READ_AND_WRITE;
                self.host().write_int(a, flags)?;
            }
            "DeviceGetGraphMemAttribute" => {
                let used = self.used_by(OF_GRAPHS)?.next_multiple_of(RESERVED_UNIT);
                self.host().write_word(c, used)?;
            }
            "DeviceSetGraphMemAttribute" | "DeviceGraphMemTrim" => _ = self.ordinal(a)?,
            _ => return Ok(None),
        }
        Ok(Some(()))
    }

    /// The GPU of a `cudaMemLocation`.
    pub(super) fn location(&self, word: u64) -> Answer<Ordinal> {
        let [kind, gpu] = halves(word);
        Code::NotSupported
            .unless(kind == ON_DEVICE, "only a device's memory can be had in this way")?;
        self.ordinal(gpu.into())
    }

    /// Applies a list of `cudaMemAccessDesc` to a set of GPUs.
    pub(super) fn users_after(&self, mut users: u32, list: u64, count: u64) -> Answer<u32> {
        for &[kind, gpu, flags] in
            self.host().read_ints(list, count.saturating_mul(3))?.as_chunks().0
        {
            let bit = 1 << self.location(u64::from(kind) | u64::from(gpu) << 32)?;
            users = if flags == 0 { users & !bit } else { users | bit };
        }
        Ok(users)
    }

    fn pool(&mut self, handle: Handle) -> Answer<&mut Pool> {
        self.pools.pools.get_mut(&handle).ok_or_else(|| Code::InvalidValue.no_such("pool"))
    }

    fn new_pool(&mut self, gpu: Ordinal) -> Handle {
        let handle = self.device.streams.new_handle();
        self.pools.pools.insert(handle, Pool { gpu, users: 1 << gpu, ..Pool::default() });
        handle
    }

    fn chosen_pools(&mut self, gpu: Ordinal) -> &mut [Handle; 2] {
        let known = self.pools.chosen.get(&gpu).copied();
        let pools = known.unwrap_or_else(|| [self.new_pool(gpu); 2]);
        self.pools.chosen.entry(gpu).or_insert(pools)
    }

    fn used_by(&mut self, pool: Handle) -> Answer<u64> {
        self.device.advance()?;
        Ok(self
            .device
            .memory
            .live()
            .filter(|(_, it)| it.kind == Kind::Pooled(pool))
            .map(|(_, it)| it.bytes)
            .sum())
    }

    /// New memory, and the work before which it may not be used.
    pub(super) fn allocation(
        &mut self,
        call: &Call,
        pool: Handle,
        gpu: Ordinal,
        users: u32,
        bytes: u64,
    ) -> Answer<(u64, Work)> {
        if self.device.memory.used_bytes(gpu).saturating_add(bytes) > MOST_UNFREED_BYTES {
            self.device.advance()?;
        }
        let callers = self.device.host.callers()?;
        let address = self.device.memory.allocate(Kind::Pooled(pool), gpu, bytes, callers)?;
        if let Some((_, allocation)) = self.device.memory.find(address) {
            allocation.users |= users;
        }
        self.device.memory.of_graphs.extend((pool == OF_GRAPHS).then_some((address, bytes)));
        Ok((
            address,
            self.device
                .transfer(&call.quoted(), Operation::Allocate(Area::flat(address, bytes)))?,
        ))
    }

    fn allocate_in_stream(&mut self, call: &Call, pool: Option<Handle>, stream: u64) -> Answer {
        let ([out, bytes, ..], stream) = (call.words, self.stream(call, stream)?);
        if bytes == 0 {
            return self.host().write_word(out, 0);
        }
        let gpu = self.device.streams.get(stream)?.gpu;
        let pool = pool.unwrap_or_else(|| self.chosen_pools(gpu)[1]);
        let &mut Pool { gpu, users, .. } = self.pool(pool)?;
        let owner = if self.device.is_capturing(stream)? { OF_GRAPHS } else { pool };
        let (address, work) = self.allocation(call, owner, gpu, users, bytes)?;
        self.device.submit(stream, work)?;
        let used = self
            .device
            .memory
            .live()
            .filter(|(_, it)| it.kind == Kind::Pooled(pool))
            .map(|(_, it)| it.bytes)
            .sum();
        let pool = self.pool(pool)?;
        pool.most_used = pool.most_used.max(used);
        self.host().write_word(out, address)
    }

    pub(super) fn freeing(&mut self, call: &Call, address: u64) -> Answer<Work> {
        let bytes = match self.device.memory.of_graphs.get(&address) {
            Some(&bytes) => bytes,
            None => match self.device.memory.starting_at(address)? {
                it if matches!(it.kind, Kind::Device | Kind::Pooled(_)) => it.bytes,
                _ => {
                    let what = "a pointer to no allocation of its kind";
                    return Err(Failure::OutOfBounds(what.into()));
                }
            },
        };
        self.device.transfer(&call.quoted(), Operation::Free(Area::flat(address, bytes)))
    }

    pub(super) fn free_in_stream(&mut self, call: &Call, stream: Handle, address: u64) -> Answer {
        let work = self.freeing(call, address)?;
        self.device.submit(stream, work)
    }
}
