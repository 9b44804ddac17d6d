//! Finds AMD's compiler, and compiles the device code of a HIP source to LLVM IR with it.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use warpsift_ir::InputError;
use warpsift_models::targets::DEFAULT_CHIP;
use warpsift_readers::Input;

use crate::files::Scratch;
use crate::nvcc::{compiled, source_argument};

const HOW_TO_GET: &str = "install ROCm's hipcc, or make one from clang as docs/amd.md shows; neither \
    needs a GPU. Or check LLVM IR that was compiled elsewhere";

/// The hipcc on `PATH`, in `ROCM_PATH` or `HIP_PATH`, or where ROCm installs it.
pub fn locate() -> Result<PathBuf, InputError> {
    let homes = ["ROCM_PATH", "HIP_PATH"].into_iter().filter_map(env::var_os);
    let homes = homes.chain(["/opt/rocm".into()]).map(|home| PathBuf::from(home).join("bin"));
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .chain(homes)
        .map(|folder| folder.join("hipcc"))
        .find(|hipcc| hipcc.is_file())
        .ok_or_else(|| {
            InputError::new("a HIP source needs hipcc, and none was found").with_help(HOW_TO_GET)
        })
}

/// The chip that a target's name stands for, if it is one of AMD's.
pub fn chip_named(target: Option<&str>) -> Option<&str> {
    target.filter(|name| name.starts_with("gfx") && warpsift_models::targets::named(name).is_ok())
}

/// hipcc, with what both sides of a source are compiled with. `more` are the user's own arguments.
pub fn command(
    source: &Path,
    target: Option<&str>,
    more: &[OsString],
) -> Result<Command, InputError> {
    let mut hipcc = Command::new(locate()?);
    if !more.iter().any(|word| word.to_string_lossy().starts_with("--offload-arch")) {
        hipcc.arg(format!("--offload-arch={}", chip_named(target).unwrap_or(DEFAULT_CHIP)));
    }
    // Both sides must give private kernels the same names.
    hipcc.args([
        "-O3",
        "-gline-tables-only",
        "-cuid=warpsift",
        "-Wno-unused-command-line-argument",
    ]);
    hipcc.args(["-x", "hip"]).arg(source_argument(source)?).args(["-x", "none"]).args(more);
    Ok(hipcc)
}

/// Makes a [`command`] write the device's IR. Its lines name files relative to `folder`, so that
/// findings read the same on every machine.
pub fn emit_device_code(hipcc: &mut Command, folder: &Path, output: &Path) {
    let mut prefix = OsString::from("-fdebug-prefix-map=");
    prefix.extend([folder.join("").as_os_str(), "=".as_ref()]);
    hipcc.args(["--offload-device-only", "-S", "-emit-llvm", "-fdebug-compilation-dir=."]);
    // A function that is made private has its `restrict` argument replaced by the one array that it is
    // ever given, and with it goes the promise.
    hipcc.args(["-Xarch_device", "-mllvm=-amdgpu-internalize-symbols=false"]);
    hipcc.arg(prefix).arg("-o").arg(output);
}

/// Optimised IR with line information.
pub fn compile(source: &Path, target: Option<&str>) -> Result<Input, InputError> {
    let (mut hipcc, folder) = (command(source, target, &[])?, Scratch::new()?);
    let (absolute, code) = (source_argument(source)?, folder.plain_path().join("kernel.ll"));
    emit_device_code(&mut hipcc, absolute.parent().unwrap_or(&absolute), &code);
    compiled("hipcc", hipcc, source, &folder, &code)
}
