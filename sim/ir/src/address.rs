//! Where each address space lies among generic addresses.
//!
//! Global addresses are generic ones. Each other space is a window of 2^32 bytes, so the low word
//! of a generic address is the address within its space and the high word names the space.

/// High words of the windows. They lie above every address that a host or a buffer can have.
pub const SHARED_WINDOW: u32 = 0x7f00_0000;
pub const LOCAL_WINDOW: u32 = 0x7e00_0000;
pub const PARAM_WINDOW: u32 = 0x7d00_0000;
/// The low word is a function's index.
pub const FUNCTION_WINDOW: u32 = 0x7c00_0000;

/// A shared address holds its CTA's rank in the cluster from this bit up (C4).
pub const RANK_SHIFT: u32 = 24;
pub const SHARED_OFFSET_MASK: u32 = (1 << RANK_SHIFT) - 1;

/// Buffers lie this far apart, so that no stray index lands in another.
pub const BUFFER_SPACING: u64 = 1 << 38;

/// The default address of the buffer with this index.
pub const fn of_buffer(index: usize) -> u64 {
    (1 << 48) + index as u64 * BUFFER_SPACING
}

/// Set in the high word of a buffer's multicast address, which only `multimem` may use.
pub const MULTICAST_BIT: u32 = 1 << 29;
