//! The one device: choosing it, its limits, and resetting it.

use std::sync::Arc;

use super::Call;
use crate::cuda::Runtime;
use crate::cuda::failure::{Answer, Code};
use crate::cuda::memory::Memory;

/// CUDA 13.0.
const VERSION: u32 = 13_000;
/// By `cudaLimit`. They are remembered for the program to read back, and only the stack's binds.
const DEFAULT_LIMITS: [u64; 7] = [1 << 10, 1 << 20, 8 << 20, 2, 2048, 64, 0];
const STACK_LIMIT: u32 = 0;
const MOST_STACK_BYTES: u64 = 512 << 10;

pub(super) fn check_ordinal(word: u64) -> Answer {
    Code::InvalidDevice.unless(word as u32 == 0, "there is one device")
}

fn default_limit(limit: u64) -> Answer<u64> {
    let value = DEFAULT_LIMITS.get(limit as u32 as usize).copied();
    value.ok_or_else(|| Code::InvalidValue.because("no such limit"))
}

impl Runtime<'_> {
    pub(super) fn device_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let [a, b, ..] = call.words;
        match call.name {
            "cudaGetDeviceCount" => self.host.write_int(a, 1)?,
            "cudaGetDevice" | "cudaChooseDevice" | "cudaDeviceCanAccessPeer" => {
                self.host.write_int(a, 0)?;
            }
            "cudaSetDevice" | "cudaInitDevice" => check_ordinal(a)?,
            "cudaDriverGetVersion" | "cudaRuntimeGetVersion" => self.host.write_int(a, VERSION)?,
            "cudaDeviceGetStreamPriorityRange" => {
                let mut wanted = [a, b].into_iter().filter(|&address| address != 0);
                wanted.try_for_each(|address| self.host.write_int(address, 0))?;
            }
            "cudaDeviceSetLimit" => {
                default_limit(a)?;
                if a as u32 == STACK_LIMIT {
                    Code::InvalidValue
                        .unless(b <= MOST_STACK_BYTES, "a stack has at most 512 KiB")?;
                    self.wait_for_device()?;
                    Arc::make_mut(&mut self.device()?.target).limits.stack_bytes = Some(b as u32);
                }
                self.limits.insert(a as u32, b);
            }
            "cudaDeviceGetLimit" => {
                let value = self.limits.get(&(b as u32)).copied().unwrap_or(default_limit(b)?);
                self.host.write_word(a, value)?;
            }
            "cudaDeviceReset" | "cudaThreadExit" => {
                self.wait_for_device()?;
                self.memory = Memory::after_reset(&self.memory);
                self.modules.reset();
            }
            // These change only how fast a device is, or how it is measured.
            "cudaSetDeviceFlags"
            | "cudaDeviceSetCacheConfig"
            | "cudaDeviceSetSharedMemConfig"
            | "cudaCtxResetPersistingL2Cache"
            | "cudaProfilerStart"
            | "cudaProfilerStop" => {}
            _ => return Ok(None),
        }
        Ok(Some(()))
    }
}
