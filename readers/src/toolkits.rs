//! Tells a toolkit's or a compiler's own source files from the user's (R2).

use std::path::Path;

/// Folders of toolkits, of compilers, and of libraries' thin wrappers round instructions.
const TOOLKIT_FOLDERS: &[&str] = &[
    "/usr/include/",
    "/include/c++/",
    "/lib/clang/",
    "/include/cccl/",
    "/include/cuda/",
    "/include/crt/",
    "/include/cub/",
    "/include/thrust/",
    "/cub/cub/",
    "/thrust/thrust/",
    "/cooperative_groups/details/",
    "/triton/language/",
    "/triton/experimental/",
    "/triton/tools/",
    "/cutlass/arch/",
    "/cute/arch/",
    "/nvidia_cutlass_dsl/",
    "/tl_templates/",
    "/opt/rocm",
    "/include/hip/",
    "/device-libs/",
];

/// How the names of toolkit headers start. They are sometimes given with no folder.
const TOOLKIT_HEADERS: &[&str] = &[
    "__clang_cuda_",
    "cooperative_groups.h",
    "cuda_awbarrier",
    "cuda_bf16.h",
    "cuda_fp16.h",
    "cuda_fp8.h",
    "cuda_pipeline",
    "device_atomic_functions.h",
    "device_double_functions.h",
    "device_functions.h",
    "math_functions.hpp",
    "mma.hpp",
    "sm_20_",
    "sm_30_",
    "sm_32_",
    "sm_35_",
    "sm_60_",
    "sm_61_",
    "sm_70_",
    "sm_80_",
    "sm_90_rt",
    "vector_functions.h",
];

pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

pub fn is_toolkits(path: &str) -> bool {
    let rooted = format!("/{}", path.replace('\\', "/"));
    let name = file_name(path);
    let is_header = name.ends_with(".h") || name.ends_with(".hpp");
    let mut folders = Path::new(path).ancestors().filter(|folder| folder.ends_with("include"));
    TOOLKIT_FOLDERS.iter().any(|folder| rooted.contains(folder))
        || is_header && TOOLKIT_HEADERS.iter().any(|start| name.starts_with(start))
        || folders.any(|folder| folder.join("cuda_runtime.h").is_file())
}
