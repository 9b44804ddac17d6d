//! From a lane's address to the bytes that it means (R4, C4).

use std::num::NonZeroU16;

use warpsift_ir::address::{
    LOCAL_WINDOW, PARAM_WINDOW, RANK_SHIFT, SHARED_OFFSET_MASK, SHARED_WINDOW,
};
use warpsift_ir::{Address, Space};

use super::AddressMap;
use crate::code::plane;
use crate::exec::Registers;
use crate::plan::Plan;

/// An address within a space, which is never the generic one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pointer {
    pub space: Space,
    pub address: u64,
    /// As in [`Address`].
    pub variable: Option<NonZeroU16>,
}

impl Pointer {
    #[inline(always)]
    pub fn new(space: Space, address: u64) -> Self {
        Pointer { space, address, variable: None }
    }

    pub fn plus(self, bytes: u64) -> Self {
        Pointer { address: self.address.wrapping_add(bytes), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Region {
    Buffer(usize),
    /// Of the CTA with this rank in the cluster.
    Shared(usize),
    Local,
    Param,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Location {
    pub region: Region,
    pub offset: usize,
    /// Where the bytes that the address may reach begin, and where they end.
    pub first: usize,
    pub limit: usize,
}

/// The space that a generic address is in, and the address within it.
#[inline]
pub fn generic(address: u64) -> Pointer {
    let space = match (address >> 32) as u32 {
        SHARED_WINDOW => Space::Cluster,
        LOCAL_WINDOW => Space::Local,
        PARAM_WINDOW => Space::Param,
        _ => return Pointer::new(Space::Global, address),
    };
    Pointer::new(space, address & u64::from(u32::MAX))
}

#[inline(always)]
pub fn pointer(registers: &Registers, address: &Address, lane: usize) -> Pointer {
    let word = |operand| registers.plane(plane(operand))[lane];
    let (low, Address { space, variable, .. }) = (word(address.low), *address);
    if !space.is_wide() {
        return Pointer {
            space,
            address: low.wrapping_add_signed(address.offset).into(),
            variable,
        };
    }
    let wide = (u64::from(word(address.high)) << 32 | u64::from(low))
        .wrapping_add_signed(address.offset.into());
    match space {
        Space::Generic => Pointer { variable, ..generic(wide) },
        _ => Pointer::new(Space::Global, wide),
    }
}

/// Where `size` bytes lie for the CTA of this rank, unless they are out of bounds.
#[inline(always)]
pub fn resolve(
    (plan, rank): (&Plan, usize),
    buffers: &AddressMap,
    Pointer { space, address, variable }: Pointer,
    size: usize,
) -> Option<Location> {
    let (region, offset, bounds) = match space {
        Space::Global | Space::Generic => {
            let (buffer, offset, bytes) = buffers.nearest(address)?;
            (Region::Buffer(buffer), offset, 0..bytes)
        }
        Space::Shared | Space::Cluster => {
            let named = address as u32 >> RANK_SHIFT;
            (named < plan.cluster_size).then_some(())?;
            let must_be_own = space == Space::Shared && plan.own_addresses_hold_rank;
            (!must_be_own || named as usize == rank).then_some(())?;
            let is_own = space == Space::Shared || !plan.addresses_hold_rank;
            let offset = (address as u32 & SHARED_OFFSET_MASK) as usize;
            let owner = if is_own { rank } else { named as usize };
            (Region::Shared(owner), offset, plan.bounds(space, variable))
        }
        Space::Local => (Region::Local, address as usize, plan.bounds(space, variable)),
        Space::Tensor => return None,
        Space::Param => (Region::Param, address as usize, 0..plan.launch.arguments.len()),
    };
    let (first, limit) = (bounds.start, bounds.end);
    let is_inside = first <= offset && offset.checked_add(size)? <= limit;
    is_inside.then_some(Location { region, offset, first, limit })
}
