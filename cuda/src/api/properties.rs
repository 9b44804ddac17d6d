//! What a GPU says about itself, one attribute at a time or as a `cudaDeviceProp`.
//!
//! Limits come from the target. Buses and caches, which no target has, are those of a typical
//! chip. Textures and surfaces are not modelled, so their limits are zero.

use std::path::Path;
use std::sync::Arc;

use warpsift_device::{Answer, CAPACITY, Code, Host, Ordinal};
use warpsift_ir::Target;
use warpsift_models::targets::{DEFAULT_ARCHITECTURE, DEFAULT_CHIP, capability, named};
use warpsift_readers::launch::load_target;

use super::{Call, Runtime};
use crate::host::Process;

/// The size of the struct in CUDA 12 and in CUDA 13.
const STRUCT_BYTES: [usize; 2] = [1032, 1008];
/// A clock counts steps, so a kernel that waits for some milliseconds takes about that long.
const CLOCK_KILOHERTZ: u32 = 10_000;
const NAME_BYTES: usize = 256;
const UUID_AT: usize = 256;
const TOTAL_MEMORY_AT: usize = 288;
const ATTRIBUTES: std::ops::RangeInclusive<u32> = 1..=147;
/// The struct of that version has no such field.
const NONE: usize = 0;

/// What a kernel can have without opting in, as only NVIDIA's kernels must.
pub fn default_shared_bytes(target: &Target) -> u32 {
    if target.name.starts_with("gfx") { target.limits.shared_bytes_per_cta } else { 48 << 10 }
}

/// Each `cudaDeviceAttr` that is not zero, its offsets in the two structs, and its value.
fn properties(target: &Target, capability: u32, gpu: Ordinal) -> Vec<(u32, [usize; 2], u32)> {
    let limits = &target.limits;
    vec![
        (1, [320, 320], limits.threads_per_cta),
        (2, [324, 324], limits.block[0]),
        (3, [328, 328], limits.block[1]),
        (4, [332, 332], limits.block[2]),
        (5, [336, 336], limits.grid[0]),
        (6, [340, 340], limits.grid[1]),
        (7, [344, 344], limits.grid[2]),
        (8, [296, 296], default_shared_bytes(target)),
        (9, [352, 352], 64 << 10), // constant memory
        (10, [308, 308], target.warp_width),
        (11, [312, 312], i32::MAX as u32), // the largest pitch
        (12, [304, 304], 1 << 16),         // registers of a CTA
        (13, [348, NONE], CLOCK_KILOHERTZ),
        (14, [368, 368], 512), // alignment of textures
        (15, [384, NONE], 1),  // copies overlap kernels
        (16, [388, 384], limits.multiprocessors),
        (19, [400, 392], 1),          // maps host memory
        (31, [576, 560], 1),          // kernels overlap
        (33, [584, 568], 1 + gpu),    // the PCI bus
        (36, [608, NONE], 1_500_000), // the memory's clock, in kHz
        (37, [612, 592], 4096),       // bits of the memory bus
        (38, [616, 596], 32 << 20),   // the L2 cache
        (39, [624, 604], limits.threads_per_multiprocessor),
        (40, [600, 584], 2),  // copy engines
        (41, [604, 588], 1),  // one address space
        (51, [376, 376], 32), // alignment of pitches
        (75, [360, 360], capability / 10),
        (76, [364, 364], capability % 10),
        (78, [628, 608], 1), // streams have priorities
        (79, [632, 612], 1), // global and local memory are cached
        (80, [636, 616], 1),
        (81, [640, 624], limits.shared_bytes_per_multiprocessor),
        (82, [648, 632], 1 << 16), // registers of a multiprocessor
        (83, [652, 636], 1),       // managed memory
        (89, [676, 656], 1),       // which the host may use beside kernels
        (90, [680, 660], 1),       // kernels can be preempted
        (91, [684, 664], 1),       // registered memory keeps its address
        (95, [688, 668], 1),       // cooperative launches
        (97, [696, 672], limits.shared_bytes_per_cta),
        (99, [728, 704], 1), // `cudaHostRegister`
        (102, [NONE; 2], 1), // the virtual-memory calls
        (106, [712, 688], limits.ctas_per_multiprocessor),
        (108, [620, 600], 16 << 20), // the L2 cache that may be set aside
        (109, [716, 692], 128 << 20), // the largest window for that
        (111, [720, 696], limits.shared_bytes_reserved),
        (115, [744, 720], 1),                          // `cudaMallocAsync`
        (127, [NONE; 2], u32::from(capability >= 90)), // tensor maps
        (120, [772, 748], u32::from(limits.ctas_per_cluster > 1)),
    ]
}

/// The target that was asked for, or else the newest that the program was compiled for.
pub fn choose_target(host: &mut Process, is_hip: bool) -> Answer<Arc<Target>> {
    let is_known = |architecture| named(&format!("sm_{architecture}")).is_ok();
    let newest = host.units.iter().filter_map(|unit| unit.architecture(is_known)).max();
    let (newest, runner) = (newest.unwrap_or(DEFAULT_ARCHITECTURE), host.runner());
    let (given, settings) = runner.target();
    let own = if is_hip { DEFAULT_CHIP.to_owned() } else { format!("sm_{newest}") };
    let name = given.map_or(own, str::to_owned);
    let mut target = match (host.units.iter().find_map(|unit| unit.llvm.as_ref()), given) {
        (Some(code), Some(name)) => code.target_named(name, Path::new(""))?,
        (Some(code), None) => code.target()?,
        (None, _) => load_target(&name, Path::new(""))?,
    };
    host.passes = warpsift_models::apply_settings(settings, &mut target)?;
    // A chip's name ends in its minor version and its stepping.
    let of_chip =
        |name: &str| name.strip_prefix("gfx")?.get(..name.len().checked_sub(4)?)?.parse().ok();
    let of_chip = of_chip(&target.name);
    host.capability = of_chip.or(capability(&name)).unwrap_or(newest);
    Ok(Arc::new(target))
}

pub(super) fn uuid(gpu: Ordinal) -> [u8; 16] {
    let mut uuid = *b"warpsift-device-";
    uuid[15] = gpu as u8;
    uuid
}

fn bus_id(gpu: Ordinal) -> String {
    format!("0000:{:02X}:00.0", 1 + gpu)
}

/// The ordinal that a bus's id would stand for.
pub(super) fn on_bus(id: &str) -> u64 {
    let bus = id.rsplit(':').nth(1).and_then(|bus| u64::from_str_radix(bus, 16).ok());
    bus.unwrap_or(0).wrapping_sub(1)
}

impl Runtime<'_> {
    pub(super) fn property_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let ([out, b, c, ..], host) = (call.words, self.host());
        match call.stem {
            "DeviceGetAttribute" => {
                let gpu = self.ordinal(c)?;
                Code::InvalidValue.unless(ATTRIBUTES.contains(&(b as u32)), "no such attribute")?;
                host.write_int(out, self.attribute(gpu, b as u32))?;
            }
            // CUDA 12 calls the second version, and CUDA 13 went back to the plain name.
            "GetDeviceProperties" => {
                host.write(out, &self.as_struct(self.ordinal(b)?, usize::from(call.version == 1)))?
            }
            "DeviceGetName" => {
                self.ordinal(c).and_then(|_| host.write_string(out, b as u32, &self.gpu_name()))?
            }
            "DeviceGetUuid" => host.write(out, &uuid(self.ordinal(b)?))?,
            "DeviceTotalMem" => self.ordinal(b).and_then(|_| host.write_word(out, CAPACITY))?,
            "DeviceComputeCapability" => {
                self.ordinal(c)?;
                host.write_int(out, host.capability / 10)?;
                host.write_int(b, host.capability % 10)?;
            }
            "DeviceGetPCIBusId" => host.write_string(out, b as u32, &bus_id(self.ordinal(c)?))?,
            "DeviceGetByPCIBusId" => {
                host.write_int(out, self.ordinal(on_bus(&host.read_string(b)?))?)?
            }
            _ => return Ok(None),
        }
        Ok(Some(()))
    }

    /// By its `cudaDeviceAttr`.
    pub(super) fn attribute(&self, gpu: Ordinal, number: u32) -> u32 {
        let all = properties(&self.device.target, self.host().capability, gpu);
        all.into_iter().find(|row| row.0 == number).map_or(0, |(.., value)| value)
    }

    pub(super) fn gpu_name(&self) -> String {
        format!("warpsift {}", self.device.target.name)
    }

    /// `layout` is 0 for CUDA 12 and 1 for CUDA 13.
    pub(super) fn as_struct(&self, gpu: Ordinal, layout: usize) -> Vec<u8> {
        let mut bytes = self.gpu_name().into_bytes();
        bytes.truncate(NAME_BYTES - 1);
        bytes.resize(STRUCT_BYTES[layout], 0);
        bytes[UUID_AT..][..16].copy_from_slice(&uuid(gpu));
        bytes[TOTAL_MEMORY_AT..][..8].copy_from_slice(&CAPACITY.to_le_bytes());
        for (_, offsets, value) in properties(&self.device.target, self.host().capability, gpu) {
            if offsets[layout] != NONE {
                bytes[offsets[layout]..][..4].copy_from_slice(&value.to_le_bytes());
            }
        }
        bytes
    }
}
