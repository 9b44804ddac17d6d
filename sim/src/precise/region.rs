//! Where an address leads.

/// Memory that threads share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Region {
    Buffer(u32),
    /// By slot.
    Shared(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Target {
    Memory(Region, usize),
    Local(usize),
    Param(usize),
    /// It has been reported. A load gives zero and a store is dropped (R1).
    Nowhere,
}
