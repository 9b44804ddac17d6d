//! The `.cat` files that ship inside the program.

use warpsift_ir::Target;

use crate::dialect::Dialect::{self, OpenCl, Ptx, Scenario, Vulkan};

/// Each model, and the dialects whose instructions it gives a meaning to.
pub const MODELS: &[(&str, &[Dialect])] = &[
    ("ptx", &[Ptx, Scenario]),
    ("ptx-v6.0", &[Ptx, Scenario]),
    ("ptx-v7.5", &[Ptx, Scenario]),
    ("vulkan", &[Vulkan]),
    ("vulkan-nochains", &[Vulkan]),
    ("opencl", &[OpenCl]),
    ("amdgpu", &[Ptx, OpenCl, Scenario]),
    ("ptx-machine", &[Ptx, Scenario]),
    ("amdgpu-machine", &[Ptx, Scenario]),
    ("sc", &[Ptx, Vulkan, OpenCl, Scenario]),
];

/// The model that the machine follows on a target. Only in PTX's do two `fence.sc` synchronise.
pub fn model_for(target: &Target) -> &'static str {
    if target.memory.sc_fences_synchronise { "ptx" } else { "amdgpu" }
}

/// Read before every model.
pub const PRELUDE: &str = "stdlib.cat";

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../../cat/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files!(
    "amdgpu.cat" "opencl.cat" "ptx.cat" "ptx-axioms.cat" "ptx-causality.cat" "ptx-proxies.cat"
    "ptx-v6.0.cat" "ptx-v7.5.cat" "sc.cat" "stdlib.cat" "vulkan.cat" "vulkan-axioms.cat"
    "vulkan-nochains.cat" "ptx-machine.cat" "amdgpu-machine.cat"
);

/// herd's models include these for definitions that the prelude has already made.
const COVERED_BY_PRELUDE: [&str; 4] = ["cos.cat", "cos-opt.cat", "filters.cat", "basic.cat"];

pub fn file(name: &str) -> Option<&'static str> {
    let own = FILES.iter().find(|(file, _)| *file == name).map(|&(_, text)| text);
    own.or(COVERED_BY_PRELUDE.contains(&name).then_some(""))
}
