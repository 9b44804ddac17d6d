//! What the device says about itself, one attribute at a time or as a `cudaDeviceProp`.
//!
//! Limits come from the target. Clocks and caches, which no target has, are those of a typical
//! chip. Textures and surfaces are not modelled, so their limits are zero.

use super::Call;
use super::device::check_ordinal;
use crate::cuda::Runtime;
use crate::cuda::failure::{Answer, Code};
use crate::cuda::memory::CAPACITY;
use crate::cuda::modules::Device;

/// What a kernel can have without opting in.
pub const DEFAULT_SHARED_BYTES: u32 = 48 << 10;
/// The size of the struct in CUDA 12 and in CUDA 13.
const STRUCT_BYTES: [usize; 2] = [1032, 1008];
const NAME_BYTES: usize = 256;
const TOTAL_MEMORY_AT: usize = 288;
const ATTRIBUTES: std::ops::RangeInclusive<u32> = 1..=147;
/// The struct of that version has no such field.
const NONE: usize = 0;

/// Each `cudaDeviceAttr` that is not zero, its offsets in the two structs, and its value.
fn properties(Device { target, capability, .. }: &Device) -> [(u32, [usize; 2], u32); 39] {
    let limits = &target.limits;
    [
        (1, [320, 320], limits.threads_per_cta),
        (2, [324, 324], limits.block[0]),
        (3, [328, 328], limits.block[1]),
        (4, [332, 332], limits.block[2]),
        (5, [336, 336], limits.grid[0]),
        (6, [340, 340], limits.grid[1]),
        (7, [344, 344], limits.grid[2]),
        (8, [296, 296], DEFAULT_SHARED_BYTES),
        (9, [352, 352], 64 << 10), // constant memory
        (10, [308, 308], target.warp_width),
        (11, [312, 312], i32::MAX as u32), // the largest pitch
        (12, [304, 304], 1 << 16),         // registers of a CTA
        (13, [348, NONE], 1_500_000),      // the clock, in kHz
        (14, [368, 368], 512),             // alignment of textures
        (15, [384, NONE], 1),              // copies overlap kernels
        (16, [388, 384], limits.multiprocessors),
        (19, [400, 392], 1),          // maps host memory
        (31, [576, 560], 1),          // kernels overlap
        (36, [608, NONE], 1_500_000), // the memory's clock, in kHz
        (37, [612, 592], 4096),       // bits of the memory bus
        (38, [616, 596], 32 << 20),   // the L2 cache
        (39, [624, 604], limits.threads_per_multiprocessor),
        (40, [600, 584], 2), // copy engines
        (41, [604, 588], 1), // one address space
        (75, [360, 360], capability / 10),
        (76, [364, 364], capability % 10),
        (78, [628, 608], 1), // streams have priorities
        (81, [640, 624], limits.shared_bytes_per_multiprocessor),
        (82, [648, 632], 1 << 16), // registers of a multiprocessor
        (83, [652, 636], 1),       // managed memory
        (89, [676, 656], 1),       // which the host may use beside kernels
        (91, [684, 664], 1),       // registered memory keeps its address
        (95, [688, 668], 1),       // cooperative launches
        (97, [696, 672], limits.shared_bytes_per_cta),
        (99, [728, 704], 1), // `cudaHostRegister`
        (106, [712, 688], limits.ctas_per_multiprocessor),
        (111, [720, 696], limits.shared_bytes_reserved),
        (115, [744, 720], 1), // `cudaMallocAsync`
        (120, [772, 748], u32::from(limits.ctas_per_cluster > 1)),
    ]
}

/// `layout` is 0 for CUDA 12 and 1 for CUDA 13.
fn as_struct(device: &Device, layout: usize) -> Vec<u8> {
    let mut bytes = format!("warpsift {}", device.target.name).into_bytes();
    bytes.truncate(NAME_BYTES - 1);
    bytes.resize(STRUCT_BYTES[layout], 0);
    bytes[TOTAL_MEMORY_AT..][..8].copy_from_slice(&CAPACITY.to_le_bytes());
    for (_, offsets, value) in properties(device) {
        if offsets[layout] != NONE {
            bytes[offsets[layout]..][..4].copy_from_slice(&value.to_le_bytes());
        }
    }
    bytes
}

impl Runtime<'_> {
    pub(super) fn property_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let [out, b, c, ..] = call.words;
        match call.name {
            "cudaDeviceGetAttribute" => {
                check_ordinal(c)?;
                Code::InvalidValue.unless(ATTRIBUTES.contains(&(b as u32)), "no such attribute")?;
                let found = properties(self.device()?).into_iter().find(|row| row.0 == b as u32);
                self.host.write_int(out, found.map_or(0, |(.., value)| value))?;
            }
            "cudaGetDeviceProperties" => {
                check_ordinal(b)?;
                // CUDA 12 calls the second version, and CUDA 13 went back to the plain name.
                let bytes = as_struct(self.device()?, usize::from(!call.is_second_version));
                self.host.write(out, &bytes)?;
            }
            _ => return Ok(None),
        }
        Ok(Some(()))
    }
}
