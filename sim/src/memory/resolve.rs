//! From a lane's address to the bytes that it means (R4, C4).

use warpsift_ir::address::{
    LOCAL_WINDOW, PARAM_WINDOW, RANK_SHIFT, SHARED_OFFSET_MASK, SHARED_WINDOW,
};
use warpsift_ir::{Address, Space};

use super::AddressMap;
use crate::code::plane;
use crate::exec::Registers;
use crate::plan::Plan;

/// An address within a space, which is never the generic one.
pub type Pointer = (Space, u64);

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
    /// The size of the region.
    pub limit: usize,
}

/// The space that a generic address is in, and the address within it.
#[inline]
pub fn generic(address: u64) -> Pointer {
    let space = match (address >> 32) as u32 {
        SHARED_WINDOW => Space::Cluster,
        LOCAL_WINDOW => Space::Local,
        PARAM_WINDOW => Space::Param,
        _ => return (Space::Global, address),
    };
    (space, address & u64::from(u32::MAX))
}

#[inline(always)]
pub fn pointer(registers: &Registers, address: &Address, lane: usize) -> Pointer {
    let word = |operand| registers.plane(plane(operand))[lane];
    let low = word(address.low);
    if !address.space.is_wide() {
        return (address.space, low.wrapping_add_signed(address.offset).into());
    }
    let wide = (u64::from(word(address.high)) << 32 | u64::from(low))
        .wrapping_add_signed(address.offset.into());
    if address.space == Space::Generic { generic(wide) } else { (Space::Global, wide) }
}

/// Where `size` bytes lie for the CTA of this rank, unless they are out of bounds.
#[inline(always)]
pub fn resolve(
    (plan, rank): (&Plan, usize),
    buffers: &AddressMap,
    (space, address): Pointer,
    size: usize,
) -> Option<Location> {
    let (region, offset, limit) = match space {
        Space::Global | Space::Generic => buffers.nearest(address)?,
        Space::Shared | Space::Cluster => {
            let named = address as u32 >> RANK_SHIFT;
            (named < plan.cluster_size).then_some(())?;
            let is_own = space == Space::Shared || !plan.addresses_hold_rank;
            let offset = (address as u32 & SHARED_OFFSET_MASK) as usize;
            (Region::Shared(if is_own { rank } else { named as usize }), offset, plan.shared_bytes)
        }
        Space::Local => (Region::Local, address as usize, plan.code.local_bytes),
        Space::Param => (Region::Param, address as usize, plan.launch.arguments.len()),
    };
    (offset.checked_add(size)? <= limit).then_some(Location { region, offset, limit })
}
