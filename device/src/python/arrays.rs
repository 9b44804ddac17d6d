//! The caller's memory as buffers, and back.
//!
//! An allocation is the whole of what some arrays are views of, so a kernel may touch the bytes
//! between and around them, as it could on a device. Allocations that overlap are one buffer.

use crate::{Answer, CAPACITY, Host};
use serde::Deserialize;
use warpsift_ir::{Buffer, Description, InputError, Shape, Type};
use warpsift_readers::launch::type_named;

/// What `torch.empty` is filled with on the host. It is a NaN as f32, f16 and bf16.
const UNWRITTEN: u32 = 0x7fa5_7fa5;
/// A compiler may rely on this much of an address's alignment, so a buffer keeps it.
const KEPT_ALIGNMENT: u64 = 16;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Allocation {
    pub name: String,
    dtype: String,
    pub address: u64,
    pub bytes: u64,
    is_read_only: bool,
    /// Its elements that hold [`UNWRITTEN`] are uninitialised.
    is_marked: bool,
    /// The kernel can read its address from memory, so it must stay there.
    is_pinned: bool,
    /// The first view of it: its offset in bytes, its extents, and its strides in elements.
    view: Option<(u64, Vec<u64>, Vec<u64>)>,
    allocated_at: Option<(String, u32)>,
}

/// Allocations that overlap.
pub struct Group<'a> {
    start: u64,
    end: u64,
    /// In the caller's order, each with its place in that.
    pub members: Vec<(usize, &'a Allocation)>,
}

/// For an array of so many bytes, which with its gaps spans so many.
pub(super) fn require_room(address: u64, bytes: u64, span: u64) -> Answer {
    if bytes <= CAPACITY && address.checked_add(span).is_some_and(|end| end < 1 << 63) {
        return Ok(());
    }
    let limit = CAPACITY >> 30;
    let message =
        format!("an array of {bytes} bytes at {address:#x} is past the device's {limit} GiB");
    Err(InputError::new(message).into())
}

impl Allocation {
    pub fn element(&self) -> Result<Type, InputError> {
        type_named(&self.dtype)
    }

    /// In a buffer that starts here.
    pub fn shape(&self, start: u64) -> Shape {
        self.view.clone().map_or(Shape::Flat, |(offset, extents, strides)| Shape::Tensor {
            offset: self.address - start + offset,
            extents,
            strides,
        })
    }

    /// Gives the caller what a kernel has left.
    pub fn update(&self, host: &impl Host, new: &[u8]) -> Answer {
        if !self.is_read_only {
            return host.write(self.address, new);
        }
        let mut old = vec![0; new.len()];
        host.read_into(self.address, &mut old)?;
        let message = || format!("the kernel writes to `{}`, which is read-only", self.name);
        if old == new { Ok(()) } else { Err(InputError::new(message()).into()) }
    }
}

/// In the order of their first members, which unlike their addresses is the same in every run.
pub fn overlapping<'a>(all: impl Iterator<Item = (usize, &'a Allocation)>) -> Vec<Group<'a>> {
    let (mut all, mut groups) = (Vec::from_iter(all), Vec::<Group>::new());
    all.sort_by_key(|(_, allocation)| allocation.address);
    for member in all {
        let (start, end) = (member.1.address, member.1.address + member.1.bytes);
        match groups.last_mut().filter(|group| start < group.end) {
            Some(group) => {
                group.end = group.end.max(end);
                group.members.push(member);
            }
            None => groups.push(Group { start, end, members: vec![member] }),
        }
    }
    groups.iter_mut().for_each(|group| group.members.sort_by_key(|member| member.0));
    groups.sort_by_key(|group| group.members[0].0);
    groups
}

impl Group<'_> {
    /// Named after its first member. It lies near `free` unless it must stay where it is.
    pub fn buffer(&self, host: &impl Host, free: u64) -> Answer<Buffer> {
        let (first, mut bytes) = (self.members[0].1, vec![0; (self.end - self.start) as usize]);
        host.read_into(self.start, &mut bytes)?;
        let is_pinned = self.members.iter().any(|(_, member)| member.is_pinned);
        let (shape, allocated_at) =
            (first.shape(self.start), Vec::from_iter(first.allocated_at.clone()));
        let mut buffer = Buffer {
            name: first.name.clone(),
            address: if is_pinned { self.start } else { free + self.start % KEPT_ALIGNMENT },
            element: first.element()?,
            bytes,
            unwritten: None,
            freed: false,
            description: Description { shape, allocated_at, ..Description::default() },
        };
        if self.members.iter().any(|(_, member)| member.is_marked) {
            // Half of the marker could be an integer's value.
            match buffer.element {
                Type::F16 | Type::Bf16 => {
                    mark_unwritten(&mut buffer, (UNWRITTEN as u16).to_le_bytes())
                }
                _ => mark_unwritten(&mut buffer, UNWRITTEN.to_le_bytes()),
            }
        }
        Ok(buffer)
    }

    /// Each member's place among the caller's, and its address in a buffer that lies here.
    pub fn addresses(&self, buffer: u64) -> impl Iterator<Item = (usize, u64)> {
        self.members.iter().map(move |(index, it)| (*index, buffer + (it.address - self.start)))
    }

    pub fn update(&self, host: &impl Host, new: &[u8]) -> Answer {
        self.members.iter().try_for_each(|(_, it)| {
            it.update(host, &new[(it.address - self.start) as usize..][..it.bytes as usize])
        })
    }
}

fn mark_unwritten<const N: usize>(buffer: &mut Buffer, marker: [u8; N]) {
    if !buffer.bytes.as_chunks().0.contains(&marker) {
        return;
    }
    buffer.mark_unwritten();
    let masks = buffer.unwritten.iter_mut().flat_map(|bits| bits.as_raw_mut_slice());
    for (mask, bytes) in masks.zip(buffer.bytes.chunks(u64::BITS as usize)) {
        let bits = |element: &[u8; N]| ((1 << N) - 1) * u64::from(*element == marker);
        *mask = bytes.as_chunks().0.iter().rev().fold(0, |mask, element| mask << N | bits(element));
    }
}
