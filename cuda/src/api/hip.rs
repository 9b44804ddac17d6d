//! HIP. Most of its functions are CUDA's under another prefix, and are answered as those.

use warpsift_device::{Answer, Code, Host, Kind};

use super::{Call, Runtime, unsupported};

/// HIP 6.4.
const VERSION: u32 = 60_400_000;
/// `hipMemcpyDeviceToDeviceNoCU`, which differs only in the engine that copies.
const BY_COPY_ENGINE: u32 = 1024;
const DEVICE_TO_DEVICE: u64 = 3;
/// The first part of `hipDeviceProp_t` is laid out as in CUDA 12.
const PROPERTIES_BYTES: usize = 1472;
const CHIP_NAME: std::ops::Range<usize> = 1160..1416;
const SHARED_BYTES_AT: usize = 1416;
const FEATURES_AT: usize = 1428;
/// Every atomic, vote and shuffle, but no surfaces and no launches from the device.
const FEATURES: u32 = 0b0_1011_1111_1111_1111;

/// Functions that have the arguments of the runtime's, by the start of their names.
#[rustfmt::skip]
const AS_IN_RUNTIME: [&str; 46] = [
    "GetDevice", "SetDevice", "ChooseDevice", "DeviceSynchronize", "DeviceReset", "DeviceCan",
    "DeviceEnablePeer", "DeviceDisablePeer", "DeviceGet", "DeviceSet", "DeviceTotalMem",
    "DeviceComputeCapability", "Malloc", "Free", "HostAlloc", "HostRegister", "HostUnregister",
    "HostGet", "MemGetInfo", "MemGetAddressRange", "MemAdvise", "MemPrefetch", "MemPool", "Memcpy",
    "Memset", "GetSymbol", "PointerGetAttributes", "Stream", "Event", "LaunchKernel",
    "LaunchCooperativeKernel", "LaunchHostFunc", "FuncSet", "Occupancy", "Profiler", "Init",
    "ThreadExchange", "GraphCreate", "GraphClone", "GraphDestroy", "GraphExecDestroy",
    "GraphInstantiate", "GraphLaunch", "GraphUpload", "GraphGetNodes", "GraphGetRootNodes",
];
/// Functions that have other names, each with the name of CUDA's.
const RENAMED: [(&str, &str); 7] = [
    ("HostMalloc", "HostAlloc"),
    ("MemAllocHost", "HostAlloc"),
    ("HostFree", "FreeHost"),
    ("ExtMallocWithFlags", "Malloc"),
    ("MemcpyWithStream", "MemcpyAsync"),
    (
        "ModuleOccupancyMaxActiveBlocksPerMultiprocessor",
        "OccupancyMaxActiveBlocksPerMultiprocessor",
    ),
    ("GetDevicePropertiesR0600", "GetDeviceProperties"),
];
/// Each `hipDeviceAttribute_t` that is not zero, and the `cudaDeviceAttr` with its value.
#[rustfmt::skip]
const ATTRIBUTES: [(u32, u32); 39] = [
    (2, 40), (3, 19), (5, 13), (8, 31), (9, 89), (10, 95), (19, 38), (23, 75), (24, 83), (25, 106),
    (26, 2), (27, 3), (28, 4), (29, 5), (30, 6), (31, 7), (56, 1), (57, 39), (58, 11), (59, 37),
    (60, 36), (61, 76), (63, 16), (67, 33), (71, 12), (72, 82), (74, 8), (75, 97), (76, 81),
    (78, 78), (83, 9), (85, 41), (87, 10), (88, 115), (90, 99), (10_000, 13), (10_002, 81),
    (10_015, 16), (10_017, 13),
];
/// The errors whose names differ by more than their prefix.
const ERRORS: [(&str, &str); 3] = [
    ("cudaErrorMemoryAllocation", "hipErrorOutOfMemory"),
    ("cudaErrorInitializationError", "hipErrorNotInitialized"),
    ("cudaErrorInvalidResourceHandle", "hipErrorInvalidHandle"),
];

pub(super) fn error_name(in_cuda: &str) -> String {
    let own = ERRORS.iter().find(|(name, _)| *name == in_cuda);
    own.map_or_else(|| in_cuda.replacen("cuda", "hip", 1), |(_, name)| (*name).to_owned())
}

impl Call {
    /// A call to HIP, with the stem and the arguments of the CUDA function that does the same.
    pub(super) fn in_terms_of_cuda(mut self) -> Self {
        self.stem = RENAMED.iter().find(|it| it.0 == self.stem).map_or(self.stem, |it| it.1);
        match self.stem {
            // Its size of shared memory has 32 bits.
            "LaunchCooperativeKernel" => self.words[6] &= u64::from(u32::MAX),
            "Memcpy" | "MemcpyAsync" if self.words[3] as u32 == BY_COPY_ENGINE => {
                self.words[3] = DEVICE_TO_DEVICE;
            }
            // It takes no function that sizes shared memory.
            "OccupancyMaxPotentialBlockSize" => {
                self.words.copy_within(3..5, 4);
                self.words[3] = 0;
            }
            _ => {}
        }
        self
    }
}

impl Runtime<'_> {
    /// What differs from CUDA. Gives what the function returns, or `None` if CUDA's is to answer.
    pub(super) fn hip_call(&mut self, call: &Call) -> Answer<Option<u64>> {
        let [a, b, c, ..] = call.words;
        match call.stem {
            "DriverGetVersion" | "RuntimeGetVersion" => self.host().write_int(a, VERSION)?,
            "GetStreamDeviceId" => {
                let stream = self.stream(call, a)?;
                return Ok(Some(self.device.streams.get(stream)?.gpu.into()));
            }
            "DeviceGetAttribute" => {
                let known = ATTRIBUTES.iter().find(|(own, _)| *own == b as u32);
                let gpu = self.ordinal(c)?;
                self.host().write_int(a, known.map_or(0, |it| self.attribute(gpu, it.1)))?;
            }
            "GetDeviceProperties" if call.name.ends_with("R0600") => {
                let (mut bytes, target) =
                    (self.as_struct(self.ordinal(b)?, 0), &self.device.target);
                bytes.resize(PROPERTIES_BYTES, 0);
                let name = target.name.bytes().take(CHIP_NAME.len() - 1);
                bytes[CHIP_NAME].iter_mut().zip(name).for_each(|(byte, letter)| *byte = letter);
                let shared = target.limits.shared_bytes_per_multiprocessor;
                for (at, value) in [(SHARED_BYTES_AT, shared), (FEATURES_AT, FEATURES)] {
                    bytes[at..at + 4].copy_from_slice(&value.to_le_bytes());
                }
                self.host().write(a, &bytes)?;
            }
            "FuncGetAttributes" => {
                let all =
                    self.kernel_on(self.gpu(call), b).and_then(|id| self.attributes(id, b))?;
                let ints = [all[6], 0, 0, 0, 0, 0, all[8], all[0], all[4], 0, all[5], 0, all[1], 0];
                self.host().write(a, bytemuck::cast_slice(&ints))?;
            }
            "PointerGetAttributes" => {
                self.pointer_call(call)?;
                let [kind] = self.host().ints(a)?;
                self.host().write_word(a + 24, u64::from(kind == 3))?;
            }
            "MemcpyAsync" if call.name.ends_with("WithStream") => return self.copy_and_wait(call),
            // It frees pinned memory too.
            "Free" if self.device.memory.find(a).is_some_and(|it| it.1.kind == Kind::Pinned) => {
                self.allocation_call(&Call { stem: "FreeHost", ..*call })?;
            }
            stem if is_as_in_runtime(stem) => return Ok(None),
            _ => return Err(unsupported(call)),
        }
        Ok(Some(0))
    }

    /// A call that is blocked is made again, so the copy starts only once its stream is idle.
    fn copy_and_wait(&mut self, call: &Call) -> Answer<Option<u64>> {
        let stream = self.stream(call, call.words[4])?;
        Code::CaptureUnsupported
            .unless(!self.device.is_capturing(stream)?, "the stream is being captured")?;
        self.device.wait_for_stream(stream)?;
        self.copy_call(call)?;
        self.device.wait_for_stream(stream).map(|()| Some(0))
    }
}

fn is_as_in_runtime(stem: &str) -> bool {
    // The first has the layout of HIP 5, and the second that of the driver.
    !["GetDeviceProperties", "MemcpyParam2D"].iter().any(|it| stem.starts_with(it))
        && AS_IN_RUNTIME.iter().any(|start| stem.starts_with(start))
}
