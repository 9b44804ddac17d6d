//! Which buffer an address lies in.

use warpsift_ir::Buffer;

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

    /// The buffer and offset of `bytes` bytes at an address, if they all lie in one.
    #[inline]
    pub fn locate(&self, address: u64, bytes: usize) -> Option<(usize, usize)> {
        let after = self.0.partition_point(|extent| extent.address <= address);
        let extent = &self.0[after.checked_sub(1)?];
        let offset = (address - extent.address) as usize;
        (offset.checked_add(bytes)? <= extent.bytes).then_some((extent.buffer, offset))
    }
}
