//! The languages in which a litmus test can be written.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    Ptx,
    Vulkan,
    OpenCl,
    Scenario,
}

impl Dialect {
    /// The model for a test when none is named. A scenario's also depends on its target.
    pub fn model(self) -> &'static str {
        match self {
            Dialect::Ptx => "ptx-v7.5",
            Dialect::Vulkan => "vulkan",
            Dialect::OpenCl => "opencl",
            Dialect::Scenario => "ptx",
        }
    }
}
