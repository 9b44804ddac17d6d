//! NVML, by which vLLM, SGLang and torch look for GPUs before they start CUDA.
//!
//! It tells what the devices are. Sensors, clocks and links are "not supported", which programs
//! expect of any GPU. A device's handle is its ordinal plus one.

use warpsift_device::{Answer, CAPACITY, Failure, Ordinal};

use super::properties::{on_bus, uuid};
use super::{Call, Runtime, contexts};

const INVALID_ARGUMENT: u64 = 2;
const NOT_SUPPORTED: u64 = 3;
const NOT_FOUND: u64 = 6;
const INSUFFICIENT_SIZE: u64 = 7;
/// The first that came with CUDA 13.0.
const DRIVER: &str = "580.65.06";

fn uuid_text(gpu: Ordinal) -> String {
    let digits = format!("{:032x}", u128::from_be_bytes(uuid(gpu)));
    format!("GPU-{}", [0..8, 8..12, 12..16, 16..20, 20..32].map(|it| &digits[it]).join("-"))
}

impl Runtime<'_> {
    /// Returns NVML's own codes.
    pub(super) fn management_call(&mut self, call: &Call) -> Answer<u64> {
        if call.stem == "ErrorString" {
            let text = match u64::from(call.words[0] as u32) {
                0 => "Success",
                INVALID_ARGUMENT => "Invalid Argument",
                NOT_SUPPORTED => "Not Supported",
                NOT_FOUND => "Not Found",
                INSUFFICIENT_SIZE => "Insufficient Size",
                _ => "Unknown Error",
            };
            return self.constant(text.as_bytes());
        }
        match self.describe_devices(call) {
            Err(Failure::Refused(..) | Failure::OutOfBounds(_)) => Ok(INVALID_ARGUMENT),
            other => other,
        }
    }

    fn describe_devices(&self, call: &Call) -> Answer<u64> {
        let ([a, b, c, d, ..], host) = (call.words, self.host());
        let (count, gpu) = (host.settings.devices, || self.ordinal(a.wrapping_sub(1)));
        let text = |out, room: u64, text: &str| match text.len() < room as u32 as usize {
            true => host.write_string(out, room as u32, text).map(|()| 0),
            false => Ok(INSUFFICIENT_SIZE),
        };
        let handle = |found: Option<Ordinal>| match found {
            Some(gpu) => host.write_word(b, u64::from(gpu) + 1).map(|()| 0),
            None => Ok(NOT_FOUND),
        };
        match call.stem {
            "Init" | "InitWithFlags" | "Shutdown" => {}
            "SystemGetDriverVersion" => return text(a, b, DRIVER),
            "SystemGetCudaDriverVersion" => host.write_int(a, contexts::VERSION)?,
            "DeviceGetCount" => host.write_int(a, count)?,
            "DeviceGetHandleByIndex" => return handle(Some(self.ordinal(a)?)),
            "DeviceGetHandleByPciBusId" => {
                return handle(self.ordinal(on_bus(&host.read_string(a)?)).ok());
            }
            "DeviceGetHandleByUUID" => {
                let asked = host.read_string(a)?;
                return handle((0..count).find(|&gpu| uuid_text(gpu) == asked));
            }
            "DeviceGetIndex" | "DeviceGetMinorNumber" => host.write_int(b, gpu()?)?,
            "DeviceGetName" => return gpu().and_then(|_| text(b, c, &self.gpu_name())),
            "DeviceGetUUID" => return text(b, c, &uuid_text(gpu()?)),
            "DeviceGetCudaComputeCapability" => {
                gpu()?;
                host.write_int(b, host.capability / 10)?;
                host.write_int(c, host.capability % 10)?;
            }
            "DeviceGetMemoryInfo" => {
                let used = self.device.memory.used_bytes(gpu()?);
                let free = CAPACITY.saturating_sub(used);
                match call.version {
                    1 => host.write_words(b, &[CAPACITY, free, used])?,
                    // After the struct's version. Nothing is reserved.
                    _ => host.write_words(b.wrapping_add(8), &[CAPACITY, 0, free, used])?,
                }
            }
            // No other process uses them.
            "DeviceGetComputeRunningProcesses" => gpu().and_then(|_| host.write_int(b, 0))?,
            // Any two can have peer access.
            "DeviceGetP2PStatus" => gpu().and_then(|_| host.write_int(d, 0))?,
            _ => return Ok(NOT_SUPPORTED),
        }
        Ok(0)
    }
}
