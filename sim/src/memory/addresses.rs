//! Which buffer an address lies in.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use warpsift_ir::Buffer;

/// The live buffers, by rising address.
pub struct AddressMap(Vec<Extent>);

struct Extent {
    address: u64,
    bytes: usize,
    buffer: usize,
    is_touched: AtomicBool,
}

impl AddressMap {
    pub fn new(buffers: &[Buffer]) -> Self {
        let live = buffers.iter().enumerate().filter(|(_, each)| !each.freed);
        let mut extents: Vec<Extent> = live
            .map(|(buffer, each)| Extent {
                address: each.address,
                bytes: each.bytes.len(),
                buffer,
                is_touched: false.into(),
            })
            .collect();
        extents.sort_by_key(|extent| (extent.address, extent.bytes));
        AddressMap(extents)
    }

    /// The buffers that some address has led to.
    pub fn touched(&self) -> impl Iterator<Item = usize> {
        self.0.iter().filter(|it| it.is_touched.load(Relaxed)).map(|it| it.buffer)
    }

    /// The last buffer that starts at or below an address, the offset from it, and its size.
    #[inline]
    pub(super) fn nearest(&self, address: u64) -> Option<(usize, usize, usize)> {
        let after = self.0.partition_point(|extent| extent.address <= address);
        let extent = &self.0[after.checked_sub(1)?];
        // Only the first access stores, so that threads go on sharing the line.
        if !extent.is_touched.load(Relaxed) {
            extent.is_touched.store(true, Relaxed);
        }
        let offset = usize::try_from(address - extent.address).ok()?;
        Some((extent.buffer, offset, extent.bytes))
    }
}
