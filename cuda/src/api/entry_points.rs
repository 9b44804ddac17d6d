//! Looking the driver's functions up by name. Every documented one is found, modelled or not.

use warpsift_device::{Answer, Code, Host};
use warpsift_ir::InputError;

use super::{Call, FUNCTIONS, Runtime, contexts};

const PER_THREAD_STREAM: u64 = 2;
/// Functions whose suffix is newer than CUDA 11.3, which is the first to look any up.
const INTRODUCED: [(&str, u32); 20] = [
    ("cuCtxCreate_v3", 11_040),
    ("cuCtxCreate_v4", 12_050),
    ("cuCtxGetDevice_v2", 13_000),
    ("cuCtxSynchronize_v2", 13_000),
    ("cuGetProcAddress_v2", 12_000),
    ("cuGraphAddDependencies_v2", 12_030),
    ("cuGraphAddKernelNode_v2", 12_000),
    ("cuGraphAddNode_v2", 12_030),
    ("cuGraphExecKernelNodeSetParams_v2", 12_000),
    ("cuGraphExecUpdate_v2", 12_000),
    ("cuGraphGetEdges_v2", 12_030),
    ("cuGraphKernelNodeGetParams_v2", 12_000),
    ("cuGraphKernelNodeSetParams_v2", 12_000),
    ("cuGraphNodeGetDependencies_v2", 12_030),
    ("cuGraphNodeGetDependentNodes_v2", 12_030),
    ("cuGraphRemoveDependencies_v2", 12_030),
    ("cuMemAdvise_v2", 12_020),
    ("cuMemPrefetchAsync_v2", 12_020),
    ("cuStreamGetCaptureInfo_v3", 12_030),
    ("cuStreamUpdateCaptureDependencies_v2", 12_030),
];
/// The first bytes of the table that a static runtime asks for, and that compilers do not.
const RUNTIME_S_TABLE: [u8; 4] = [0x6b, 0xd5, 0xfb, 0x6c];

/// The exported function that a bare name means to a version of CUDA.
fn exported(name: &str, version: u32, is_per_thread: bool) -> Option<String> {
    let is_old_enough =
        |it: &String| INTRODUCED.iter().all(|&(new, since)| new != it || since <= version);
    let versions = ["_v4", "_v3", "_v2", ""].map(|suffix| format!("{name}{suffix}"));
    let streams = if is_per_thread { &["_ptsz", "_ptds", ""][..] } else { &[""] };
    let variants = |it: String| streams.iter().map(move |suffix| format!("{it}{suffix}"));
    let mut all = versions.into_iter().filter(is_old_enough).flat_map(variants);
    all.find(|it| FUNCTIONS.binary_search(&it.as_str()).is_ok())
}

impl Runtime<'_> {
    pub(super) fn entry_point_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let [name, out, c, d, e, ..] = call.words;
        let (version, flags, status) = match call.stem {
            "GetDriverEntryPoint" => {
                (if call.is_cuda_12 { 12_000 } else { contexts::VERSION }, c, d)
            }
            "GetDriverEntryPointByVersion" => (c as u32, d, e),
            "GetProcAddress" => (c as u32, d, if call.version > 1 { e } else { 0 }),
            "GetExportTable" => return self.refuse_table(out).map(Some),
            _ => return Ok(None),
        };
        let is_per_thread = flags & PER_THREAD_STREAM != 0 || (flags == 0 && call.is_per_thread);
        let found = exported(&self.host().read_string(name)?, version, is_per_thread);
        let address = found.map_or(Ok(0), |name| self.host().find(&name))?;
        self.host().write_word(out, address)?;
        self.host().offer_int(status, (address == 0).into())?;
        let must_fail = call.stem == "GetProcAddress" && call.version == 1 && address == 0;
        Code::NotFound.unless(!must_fail, "").map(Some)
    }

    /// NVIDIA's own libraries ask for undocumented tables. A compiler does without.
    fn refuse_table(&mut self, identity: u64) -> Answer {
        if self.host().read(identity, 4)? != RUNTIME_S_TABLE {
            return Err(Code::NotSupported.because(""));
        }
        if self.host().python.is_some() {
            let message = "a library has the CUDA runtime linked statically, as CuPy, Warp and JAX \
                do, and that rests on the driver's undocumented interface";
            let help = "launch the kernel from torch, Numba or cuda.core, or give `warpsift check` its source";
            return Err(InputError::new(message).with_help(help).into());
        }
        let caller =
            self.device.host.callers()?.pop().map(|(file, line)| format!(" (from {file}:{line})"));
        let message = format!(
            "the program or one of its libraries has the CUDA runtime linked statically{}, and that \
             rests on the driver's undocumented interface",
            caller.unwrap_or_default()
        );
        Err(InputError::new(message).with_help("link it with `nvcc -cudart shared`; in CMake, set `CMAKE_CUDA_RUNTIME_LIBRARY` to `Shared`"))?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_and_the_default_stream_choose_the_suffix() {
        assert!(FUNCTIONS.is_sorted());
        assert_eq!(exported("cuCtxCreate", 11_030, false).unwrap(), "cuCtxCreate_v2");
        assert_eq!(exported("cuCtxCreate", 13_000, true).unwrap(), "cuCtxCreate_v4");
        assert_eq!(exported("cuMemcpyHtoD", 13_000, true).unwrap(), "cuMemcpyHtoD_v2_ptds");
        assert_eq!(exported("cuNoSuchThing", 13_000, false), None);
    }
}
