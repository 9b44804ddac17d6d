//! Which buffer an address lies in.

use warpsift_ir::Buffer;

use super::Region;

/// The live buffers, by rising address.
pub struct AddressMap(Vec<Extent>);

struct Extent {
    address: u64,
    bytes: usize,
    buffer: usize,
}

impl AddressMap {
    pub fn new(buffers: &[Buffer]) -> Self {
        let live = buffers.iter().enumerate().filter(|(_, each)| !each.freed);
        let mut extents: Vec<Extent> = live
            .map(|(buffer, each)| Extent { address: each.address, bytes: each.bytes.len(), buffer })
            .collect();
        extents.sort_by_key(|extent| (extent.address, extent.bytes));
        AddressMap(extents)
    }

    /// The last buffer that starts at or below an address, the offset from it, and its size.
    #[inline]
    pub(super) fn nearest(&self, address: u64) -> Option<(Region, usize, usize)> {
        let after = self.0.partition_point(|extent| extent.address <= address);
        let extent = &self.0[after.checked_sub(1)?];
        let offset = usize::try_from(address - extent.address).ok()?;
        Some((Region::Buffer(extent.buffer), offset, extent.bytes))
    }
}
