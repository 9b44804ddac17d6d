//! Tells the source files of toolkits, compilers and installed libraries from the user's (R2).

use std::path::Path;

use warpsift_ir::{Owner, file_name};

/// Folders of libraries whose own lines say what a kernel does.
const LIBRARY_FOLDERS: &[&str] = &[
    "/include/cub/",
    "/include/thrust/",
    "/cccl/cub/",
    "/cccl/thrust/",
    "/cub/cub/",
    "/thrust/thrust/",
    "/tl_templates/",
    "/include/rocprim/",
    "/include/hipcub/",
    "/include/rocwmma/",
    "/include/ck/",
    "/include/ck_tile/",
];
/// These wrap single instructions, although they lie in a library.
const WRAPPER_FOLDERS: &[&str] = &["/rocprim/intrinsics/"];
/// ROCm's libraries lie beside its toolkit.
const ROCM: &str = "/opt/rocm";

/// Folders of toolkits, of compilers, and of libraries' thin wrappers round instructions.
const TOOLKIT_FOLDERS: &[&str] = &[
    "/usr/include/",
    "/include/c++/",
    "/lib/clang/",
    "/include/cccl/",
    "/include/cuda/",
    "/include/crt/",
    "/cooperative_groups/details/",
    "/triton/language/",
    "/triton/experimental/",
    "/triton/tools/",
    "/cutlass/arch/",
    "/cute/arch/",
    "/nvidia_cutlass_dsl/",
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

pub fn owner_of(path: &str) -> Owner {
    let rooted = format!("/{}", path.replace('\\', "/"));
    let is_under = |folders: &[&str]| folders.iter().any(|folder| rooted.contains(folder));
    let name = file_name(path);
    let is_header = name.ends_with(".h") || name.ends_with(".hpp");
    let mut folders = Path::new(path).ancestors().filter(|folder| folder.ends_with("include"));
    if is_under(WRAPPER_FOLDERS) {
        Owner::Toolkit
    } else if is_under(LIBRARY_FOLDERS) {
        Owner::Library
    } else if is_under(TOOLKIT_FOLDERS)
        || is_header && TOOLKIT_HEADERS.iter().any(|start| name.starts_with(start))
        || folders.any(|folder| folder.join("cuda_runtime.h").is_file())
    {
        Owner::Toolkit
    } else if is_under(&[ROCM]) {
        Owner::Library
    } else {
        Owner::User
    }
}
