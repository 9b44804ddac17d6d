//! A process's memory, reached as a debugger does.
//!
//! Pinned and managed memory are shared mappings of one file that has no name. warpsift uses the
//! file, so a page is in the process's tables only if the process itself has touched it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, memfd_create};
use warpsift_device::{Answer, Code, Failure};
use warpsift_ir::InputError;

use super::{Process, wire};

pub const PAGE_BYTES: u64 = 4096;
/// Mappings are asked for from here up, so that addresses are the same in every run.
const FIRST_MAPPING: u64 = 0x2000_0000_0000;
/// Left empty after each mapping, so that no stray index lands in the next.
const MAPPING_GAP: u64 = 1 << 26;
/// Less than this is not worth starting a thread for.
const BYTES_PER_THREAD: usize = 2 << 20;
/// The bits of an entry of `pagemap` that say that the page is present, or swapped out.
const IS_RESIDENT: u64 = 3 << 62;

pub struct Memory {
    process: u32,
    /// It is slower than the system's calls for the purpose, but passes guards.
    debugged: File,
    page_tables: Option<File>,
    shared: File,
    /// By address: a size, and an offset in the shared file.
    mappings: BTreeMap<u64, (u64, u64)>,
    next_offset: u64,
    free_swap: u64,
    threads: usize,
}

/// The memory of a process that has ended is empty, whereas a bad address is the system's error.
fn unmapped(address: u64, error: &io::Error) -> Failure {
    match error.raw_os_error() {
        Some(_) => Code::InvalidValue.because(format!("the host has no memory at {address:#x}")),
        None => Failure::Gone,
    }
}

fn free_swap() -> u64 {
    // SAFETY: the struct holds only numbers, and the call writes nothing else.
    unsafe {
        let mut information: libc::sysinfo = std::mem::zeroed();
        libc::sysinfo(&mut information);
        information.freeswap as u64
    }
}

fn vector(address: u64, bytes: usize) -> libc::iovec {
    libc::iovec { iov_base: address as *mut _, iov_len: bytes }
}

/// Moves each part on a thread of its own.
fn in_parts<T: Send>(
    mut parts: impl Iterator<Item = (u64, T)>,
    moves: impl Fn(u64, T) -> io::Result<()> + Sync,
) -> Answer {
    let moves = &|(address, part)| moves(address, part).map_err(|error| unmapped(address, &error));
    let (Some(first), mut rest) = (parts.next(), parts.peekable()) else { return Ok(()) };
    if rest.peek().is_none() {
        return moves(first);
    }
    std::thread::scope(|scope| {
        let others = Vec::from_iter(rest.map(|part| scope.spawn(move || moves(part))));
        moves(first)?;
        others.into_iter().try_for_each(|it| it.join().unwrap_or(Err(Failure::Ended)))
    })
}

impl Memory {
    pub fn new(process: u32, threads: usize) -> Answer<Self> {
        let path = format!("/proc/{process}/mem");
        #[expect(clippy::disallowed_methods, reason = "it is a process's memory, and no file")]
        let debugged = File::options().read(true).write(true).open(&path).map_err(|error| {
            InputError::new(format!("cannot reach the program's memory in {path}: {error}"))
                .with_help("warpsift needs the permission that a debugger has over its child")
        })?;
        let shared = memfd_create("warpsift", MemfdFlags::CLOEXEC)
            .map_err(|error| InputError::new(format!("cannot make shared memory: {error}")))?;
        Ok(Memory {
            process,
            debugged,
            page_tables: File::open(format!("/proc/{process}/pagemap")).ok(),
            shared: shared.into(),
            mappings: BTreeMap::new(),
            next_offset: 0,
            free_swap: free_swap(),
            threads,
        })
    }

    /// Where some bytes lie in the shared file, if they do.
    fn offset_of(&self, address: u64, count: usize) -> Option<u64> {
        let (start, (bytes, offset)) = self.mappings.range(..=address).next_back()?;
        ((address - start).checked_add(count as u64)? <= *bytes).then(|| offset + (address - start))
    }

    fn part_bytes(&self, bytes: usize) -> usize {
        bytes.div_ceil(self.threads.max(1)).max(BYTES_PER_THREAD)
    }

    pub fn read_into(&self, address: u64, bytes: &mut [u8]) -> Answer {
        let each = self.part_bytes(bytes.len());
        in_parts((address..=u64::MAX).step_by(each).zip(bytes.chunks_mut(each)), |at, part| {
            if let Some(offset) = self.offset_of(at, part.len()) {
                return self.shared.read_exact_at(part, offset);
            }
            let ends = [part.as_mut_ptr() as u64, at].map(|start| vector(start, part.len()));
            // SAFETY: of this process's memory, it writes only the part.
            let done =
                unsafe { libc::process_vm_readv(self.process as _, &ends[0], 1, &ends[1], 1, 0) };
            let done = done.max(0) as usize;
            self.debugged.read_exact_at(&mut part[done..], at + done as u64)
        })
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Answer {
        let each = self.part_bytes(bytes.len());
        in_parts((address..=u64::MAX).step_by(each).zip(bytes.chunks(each)), |at, part| {
            if let Some(offset) = self.offset_of(at, part.len()) {
                return self.shared.write_all_at(part, offset);
            }
            let ends = [part.as_ptr() as u64, at].map(|start| vector(start, part.len()));
            // SAFETY: of this process's memory, it only reads the part.
            let done =
                unsafe { libc::process_vm_writev(self.process as _, &ends[0], 1, &ends[1], 1, 0) };
            let done = done.max(0) as usize;
            self.debugged.write_all_at(&part[done..], at + done as u64)
        })
    }

    /// The pages of a mapping that are in the process's tables, or all if that cannot be told.
    pub fn resident(&mut self, mapping: Range<u64>) -> Vec<Range<u64>> {
        let pages = mapping.start / PAGE_BYTES..mapping.end.div_ceil(PAGE_BYTES);
        let mut entries = vec![0u64; (pages.end - pages.start) as usize];
        let tables =
            self.page_tables.as_ref().filter(|_| rustix::param::page_size() as u64 == PAGE_BYTES);
        let read = tables
            .map(|it| it.read_exact_at(bytemuck::cast_slice_mut(&mut entries), 8 * pages.start));
        // A shared page that is swapped out leaves no trace in the tables.
        if !matches!(read, Some(Ok(()))) || free_swap() < self.free_swap {
            return Vec::from_iter(Some(pages.start * PAGE_BYTES..pages.end * PAGE_BYTES));
        }
        runs_of(&entries, pages.start * PAGE_BYTES)
    }
}

/// The addresses of the resident pages among some, of which the first lies here.
fn runs_of(entries: &[u64], first: u64) -> Vec<Range<u64>> {
    const STRIDE: usize = 64;
    let mut runs: Vec<Range<u64>> = Vec::new();
    let strides =
        entries.chunks(STRIDE).enumerate().filter(|(_, all)| **all != [0; STRIDE][..all.len()]);
    for (index, entry) in strides.flat_map(|(number, all)| (number * STRIDE..).zip(all)) {
        let address = first + index as u64 * PAGE_BYTES;
        match runs.last_mut() {
            _ if entry & IS_RESIDENT == 0 => {}
            Some(last) if last.end == address => last.end += PAGE_BYTES,
            _ => runs.push(address..address + PAGE_BYTES),
        }
    }
    runs
}

impl Process<'_> {
    /// New memory in the process, which is zero.
    pub fn map(&mut self, bytes: u64) -> Answer<u64> {
        let (offset, bytes) = (self.memory.next_offset, bytes.next_multiple_of(PAGE_BYTES));
        let (file, no_room) = (&self.memory.shared, "the host has no room");
        Code::MemoryAllocation.unless(file.set_len(offset + bytes).is_ok(), no_room)?;
        let order = [wire::MAP, FIRST_MAPPING + offset, bytes, file.as_raw_fd() as u64, offset];
        let address = self.order(order, &[])?;
        Code::MemoryAllocation.unless(address != u64::MAX, no_room)?;
        self.memory.mappings.insert(address, (bytes, offset));
        self.memory.next_offset += bytes.next_multiple_of(MAPPING_GAP) + MAPPING_GAP;
        Ok(address)
    }

    pub fn unmap(&mut self, address: u64) -> Answer {
        let Some((bytes, offset)) = self.memory.mappings.remove(&address) else { return Ok(()) };
        self.order_pages(wire::UNMAP, address..address + bytes, 0)?;
        let frees = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        Ok(fallocate(&self.memory.shared, frees, offset, bytes).map_err(io::Error::from)?)
    }
}
