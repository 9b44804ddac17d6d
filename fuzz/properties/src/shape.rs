//! The launch that a generated program's parts must fit.

pub struct Shape {
    pub is_nvidia: bool,
    pub has_tensor_memory: bool,
    /// In a CTA.
    pub warps: usize,
    /// The CTAs of a team, and of a cluster: the same, or one.
    pub team: usize,
    pub cluster: usize,
}
