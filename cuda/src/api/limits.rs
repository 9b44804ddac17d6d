//! Limits and preferences. They are remembered for the program to read back, and only the stack's binds.

use std::collections::HashMap;
use std::sync::Arc;

use warpsift_device::{Answer, Code, Ordinal};

use super::{Call, Runtime};

/// By `cudaLimit`.
const DEFAULT_LIMITS: [u64; 7] = [1 << 10, 1 << 20, 8 << 20, 2, 2048, 64, 0];
const STACK_LIMIT: u32 = 0;
const MOST_STACK_BYTES: u64 = 512 << 10;
/// The least urgent, and the most.
pub const PRIORITIES: [i32; 2] = [0, -5];

#[derive(Default)]
pub struct Limits {
    values: HashMap<(Ordinal, u32), u64>,
    cache_preference: u32,
}

fn default_limit(limit: u64) -> Answer<u64> {
    let value = DEFAULT_LIMITS.get(limit as u32 as usize).copied();
    value.ok_or_else(|| Code::InvalidValue.because("no such limit"))
}

impl Runtime<'_> {
    pub(super) fn limit_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let ([a, b, ..], gpu) = (call.words, self.gpu(call));
        match call.stem {
            "DeviceGetStreamPriorityRange" | "CtxGetStreamPriorityRange" => {
                self.host().offer_int(a, PRIORITIES[0] as u32)?;
                self.host().offer_int(b, PRIORITIES[1] as u32)?;
            }
            "DeviceSetLimit" | "CtxSetLimit" => {
                default_limit(a)?;
                if a as u32 == STACK_LIMIT {
                    Code::InvalidValue
                        .unless(b <= MOST_STACK_BYTES, "a stack has at most 512 KiB")?;
                    self.wait_for_gpu(gpu)?;
                    Arc::make_mut(&mut self.device.target).limits.stack_bytes = Some(b as u32);
                }
                self.limits.values.insert((gpu, a as u32), b);
            }
            "DeviceGetLimit" | "CtxGetLimit" => {
                let value = self.limits.values.get(&(gpu, b as u32)).copied();
                self.host().write_word(a, value.unwrap_or(default_limit(b)?))?;
            }
            "DeviceSetCacheConfig" | "CtxSetCacheConfig" => self.limits.cache_preference = a as u32,
            "DeviceGetCacheConfig" | "CtxGetCacheConfig" => {
                self.host().write_int(a, self.limits.cache_preference)?
            }
            // Banks are four bytes wide.
            "DeviceGetSharedMemConfig" | "CtxGetSharedMemConfig" => self.host().write_int(a, 1)?,
            // These change only how fast a device is, or how it is measured.
            "DeviceSetSharedMemConfig"
            | "CtxSetSharedMemConfig"
            | "CtxResetPersistingL2Cache"
            | "ProfilerStart"
            | "ProfilerStop"
            | "LogsRegisterCallback"
            | "LogsUnregisterCallback" => {}
            _ => return Ok(None),
        }
        Ok(Some(()))
    }
}
