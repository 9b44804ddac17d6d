//! The caller's memory as a job's buffers, and back.
//!
//! An allocation is the whole of what some arrays are views of, so a kernel may touch the bytes
//! between and around them, as it could on a device. Allocations that overlap are one buffer.

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use warpsift::ir::{Buffer, InputError, Job, Shape, address};
use warpsift::launch::type_named;

use crate::raise;

/// What `torch.empty` is filled with. It is a NaN as f32, f16 and bf16.
pub const UNWRITTEN: u32 = 0x7fa5_7fa5;
/// A compiler may rely on this much of an address's alignment, so a buffer keeps it.
const KEPT_ALIGNMENT: u64 = 16;

#[derive(FromPyObject)]
pub struct Allocation {
    pub name: String,
    dtype: String,
    #[pyo3(from_py_with = PyBuffer::get)]
    bytes: PyBuffer<u8>,
    /// Its words that hold [`UNWRITTEN`] are uninitialised.
    is_marked: bool,
    /// The kernel can read its address from memory, so it must stay there.
    is_pinned: bool,
    /// The first view of it: its offset in bytes, its extents, and its strides in elements.
    view: Option<(u64, Vec<u64>, Vec<u64>)>,
    allocated_at: Option<(String, u32)>,
}

/// Where an allocation lies in a job.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub buffer: usize,
    pub offset: usize,
}

impl Allocation {
    fn start(&self) -> u64 {
        self.bytes.buf_ptr() as u64
    }

    pub fn len(&self) -> usize {
        self.bytes.len_bytes()
    }

    pub fn contents(&self, _attached: Python) -> &[u8] {
        assert!(self.bytes.is_c_contiguous(), "the package passes only flat views");
        match self.len() {
            0 => &[],
            // SAFETY: the view keeps these bytes in place, and no Python code runs while they are
            // read. The safe way is one more copy of every tensor in every call.
            len => unsafe { std::slice::from_raw_parts(self.bytes.buf_ptr().cast(), len) },
        }
    }

    fn update(&self, py: Python, place: Place, job: &Job) -> PyResult<()> {
        let new = &job.buffers[place.buffer].bytes[place.offset..][..self.len()];
        if self.contents(py) == new {
            return Ok(());
        }
        if self.bytes.readonly() {
            let message = format!("the kernel writes to `{}`, which is read-only", self.name);
            return Err(raise(InputError::new(message)));
        }
        self.bytes.copy_from_slice(py, new)
    }
}

/// Adds a buffer for each group of overlapping allocations, named after the first of them.
pub fn add_buffers(py: Python, job: &mut Job, allocations: &[Allocation]) -> PyResult<Vec<Place>> {
    let mut places = vec![Place::default(); allocations.len()];
    for Group { start, end, members } in overlapping(allocations) {
        let first = &allocations[members.iter().copied().min().unwrap_or_default()];
        let (index, element) = (job.buffers.len(), type_named(&first.dtype).map_err(raise)?);
        let buffer =
            job.add_buffer(&first.name, element, Vec::with_capacity((end - start) as usize));
        buffer.address = match members.iter().any(|&member| allocations[member].is_pinned) {
            true => start,
            false => address::of_buffer(index) + start % KEPT_ALIGNMENT,
        };
        buffer.description.allocated_at.extend(first.allocated_at.clone());
        if let Some((offset, extents, strides)) = first.view.clone() {
            buffer.description.shape =
                Shape::Tensor { offset: first.start() - start + offset, extents, strides };
        }
        for &member in &members {
            let offset = (allocations[member].start() - start) as usize;
            let beyond = allocations[member].contents(py).get(buffer.bytes.len() - offset..);
            buffer.bytes.extend_from_slice(beyond.unwrap_or_default());
            places[member] = Place { buffer: index, offset };
        }
        if members.iter().any(|&member| allocations[member].is_marked) {
            mark_unwritten_words(buffer);
        }
    }
    Ok(places)
}

/// Gives the caller what the kernels changed.
pub fn update(py: Python, allocations: &[Allocation], places: &[Place], job: &Job) -> PyResult<()> {
    allocations.iter().zip(places).try_for_each(|(one, &place)| one.update(py, place, job))
}

struct Group {
    start: u64,
    end: u64,
    /// By rising address.
    members: Vec<usize>,
}

/// In the order of their first members, which unlike their addresses is the same in every run.
fn overlapping(allocations: &[Allocation]) -> Vec<Group> {
    let mut order = Vec::from_iter(0..allocations.len());
    order.sort_by_key(|&index| allocations[index].start());
    let mut groups: Vec<Group> = Vec::new();
    for index in order {
        let start = allocations[index].start();
        let end = start + allocations[index].len() as u64;
        match groups.last_mut().filter(|group| start < group.end) {
            Some(group) => {
                group.end = group.end.max(end);
                group.members.push(index);
            }
            None => groups.push(Group { start, end, members: vec![index] }),
        }
    }
    groups.sort_by_key(|group| group.members.iter().copied().min());
    groups
}

fn mark_unwritten_words(buffer: &mut Buffer) {
    let is_unwritten = |word: &[u8; 4]| u32::from_le_bytes(*word) == UNWRITTEN;
    if !buffer.bytes.as_chunks().0.iter().any(is_unwritten) {
        return;
    }
    buffer.mark_unwritten();
    let masks = buffer.unwritten.iter_mut().flat_map(|bits| bits.as_raw_mut_slice());
    for (mask, bytes) in masks.zip(buffer.bytes.chunks(u64::BITS as usize)) {
        let words = bytes.as_chunks().0.iter().rev();
        *mask = words.fold(0, |mask, word| mask << 4 | (0xf * u64::from(is_unwritten(word))));
    }
}
