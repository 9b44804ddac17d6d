//! What a program can ask or say about a kernel, and how many of its CTAs fit.

use warpsift_device::{Answer, Code, Host, KernelId, not_modelled};
use warpsift_ir::volume;

use super::launches::{Configuration, saturate};
use super::properties::default_shared_bytes;
use super::{Call, Runtime};

const PORTABLE_CLUSTER_SIZE: u32 = 8;
/// PTX has as many as it likes. Programs that work out occupancy themselves need a number.
const REGISTERS: u32 = 32;
/// A multiprocessor hands out shared memory in these units.
const SHARED_UNIT: u32 = 128;

impl Runtime<'_> {
    pub(super) fn kernel_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let ([a, b, c, d, e, f, ..], gpu) = (call.words, self.gpu(call));
        match call.stem.trim_end_matches("WithFlags") {
            "FuncGetAttributes" => {
                let all = self.kernel_on(gpu, b).and_then(|id| self.attributes(id, b))?;
                let sizes = all[1..4].iter().flat_map(|&bytes| [bytes, 0]);
                let ints = sizes
                    .chain([all[0]])
                    .chain(all[4..14].iter().copied())
                    .chain([all[15], all[14]]);
                self.host().write(a, &Vec::from_iter(ints.flat_map(u32::to_le_bytes)))?;
            }
            "FuncGetAttribute" | "KernelGetAttribute" => {
                let gpu = if call.stem.starts_with("Kernel") { self.ordinal(d)? } else { gpu };
                let all = self.kernel_on(gpu, c).and_then(|id| self.attributes(id, c))?;
                let value = all
                    .get(b as u32 as usize)
                    .ok_or_else(|| Code::InvalidValue.because("no such attribute"))?;
                self.host().write_int(a, *value)?;
            }
            "FuncSetAttribute" => self.set_attribute(gpu, a, b as u32, c as u32)?,
            "KernelSetAttributeForDevice" => {
                self.set_attribute(self.ordinal(d)?, a, b as u32, c as u32)?
            }
            "KernelSetAttribute" => self.set_attribute(self.ordinal(d)?, c, a as u32, b as u32)?,
            "FuncSetCacheConfig"
            | "FuncSetSharedMemConfig"
            | "KernelSetCacheConfig"
            | "FuncLoad" => {}
            "FuncIsLoaded" => self.host().write_int(a, 1)?,
            "FuncGetName" | "KernelGetName" => {
                let name =
                    self.constant(self.symbol(b, Code::InvalidDeviceFunction)?.1.as_bytes())?;
                self.host().write_word(a, name)?;
            }
            "FuncGetParamInfo" | "KernelGetParamInfo" => {
                let parameter = self.kernel(call, a)?.attributes().parameters.get(b as usize);
                let bytes = parameter.ok_or_else(|| Code::InvalidValue.because(""))?.bytes.clone();
                self.host().write_word(c, bytes.start as u64)?;
                self.host().offer_word(d, bytes.len() as u64)?;
            }
            "OccupancyMaxActiveBlocksPerMultiprocessor" => {
                let ctas = self
                    .kernel_on(gpu, b)
                    .and_then(|id| self.occupancy(id, c as u32, saturate(d)))?;
                self.host().write_int(a, ctas)?;
            }
            "OccupancyMaxPotentialBlockSize" if d != 0 => {
                return Err(not_modelled("a function that sizes shared memory"));
            }
            "OccupancyMaxPotentialBlockSize" => {
                let (threads, ctas) = self
                    .kernel_on(gpu, c)
                    .and_then(|id| self.best_block(id, saturate(e), f as u32))?;
                self.host().write_int(a, ctas * self.device.target.limits.multiprocessors)?;
                self.host().write_int(b, threads)?;
            }
            "OccupancyAvailableDynamicSMemPerBlock" => {
                let id = self.kernel_on(gpu, b)?;
                let mut bytes = self.most_dynamic_bytes(id)?;
                while bytes > 0 && self.occupancy(id, d as u32, bytes)? < c as u32 {
                    bytes = (bytes - 1) / SHARED_UNIT * SHARED_UNIT;
                }
                self.host().write_word(a, bytes.into())?;
            }
            "OccupancyMaxActiveClusters" => {
                let (asked, id) = (self.configuration(c)?, self.kernel_on(gpu, b)?);
                let clusters = self.resident_ctas(id, &asked)?
                    / saturate(volume(self.cluster(id, &asked))).max(1);
                self.host().write_int(a, clusters)?;
            }
            "OccupancyMaxPotentialClusterSize" => {
                let size = self.kernel_on(gpu, b).map(|id| self.largest_cluster(id))?;
                self.host().write_int(a, size)?;
            }
            _ => return Ok(None),
        }
        Ok(Some(()))
    }

    pub(super) fn cluster(&mut self, id: KernelId, asked: &Configuration) -> [u32; 3] {
        asked.cluster.or(self.device.kernel(id).attributes().required_cluster).unwrap_or([1; 3])
    }

    pub(super) fn largest_cluster(&mut self, id: KernelId) -> u32 {
        let most = self.device.target.limits.ctas_per_cluster;
        if self.device.kernel(id).allows_large_clusters {
            most
        } else {
            most.min(PORTABLE_CLUSTER_SIZE)
        }
    }

    pub(super) fn most_threads(&mut self, id: KernelId) -> u32 {
        let most = self.device.target.limits.threads_per_cta;
        let own = self.device.kernel(id).attributes();
        own.max_threads.or(own.required_block.map(|block| saturate(volume(block)))).unwrap_or(most)
    }

    pub(super) fn most_dynamic_bytes(&mut self, id: KernelId) -> Answer<u32> {
        let (most, kernel) = (default_shared_bytes(&self.device.target), self.device.kernel(id));
        let by_default = most.saturating_sub(kernel.static_shared_bytes()?);
        Ok(kernel.most_dynamic_bytes.unwrap_or(by_default))
    }

    fn occupancy(&mut self, id: KernelId, threads: u32, dynamic_bytes: u32) -> Answer<u32> {
        if threads > self.most_threads(id) { Ok(0) } else { self.room(id, threads, dynamic_bytes) }
    }

    /// The kernel's own bound on its threads is left out. CuTe DSL relies on that: it counts the
    /// clusters of 128 threads a CTA with a kernel that requires one thread.
    fn room(&mut self, id: KernelId, threads: u32, dynamic_bytes: u32) -> Answer<u32> {
        if dynamic_bytes > self.most_dynamic_bytes(id)? {
            return Ok(0);
        }
        let bytes = self.device.kernel(id).static_shared_bytes()? + dynamic_bytes;
        Ok(self.device.target.ctas_per_multiprocessor(threads, bytes.next_multiple_of(SHARED_UNIT)))
    }

    /// The largest block with which the most threads fit, and how many CTAs then do.
    fn best_block(&mut self, id: KernelId, dynamic_bytes: u32, limit: u32) -> Answer<(u32, u32)> {
        let most = self.most_threads(id).min(if limit == 0 { u32::MAX } else { limit });
        let (width, mut best) = (self.device.target.warp_width, (0, 0));
        for threads in (1..=most.div_ceil(width)).rev().map(|warps| most.min(warps * width)) {
            let ctas = self.occupancy(id, threads, dynamic_bytes)?;
            best = if threads * ctas > best.0 * best.1 { (threads, ctas) } else { best };
        }
        Ok(best)
    }

    pub(super) fn resident_ctas(&mut self, id: KernelId, asked: &Configuration) -> Answer<u32> {
        let each = self.room(id, saturate(volume(asked.block)), asked.shared_bytes)?;
        Ok(each.saturating_mul(self.device.target.limits.multiprocessors))
    }

    fn set_attribute(&mut self, gpu: u32, handle: u64, attribute: u32, value: u32) -> Answer {
        let (most, id) =
            (self.device.target.limits.shared_bytes_per_cta, self.kernel_on(gpu, handle)?);
        let kernel = self.device.kernel(id);
        match attribute {
            8 => {
                let fits = kernel.static_shared_bytes()?.saturating_add(value) <= most;
                Code::InvalidValue.unless(fits, "the target has less shared memory")?;
                kernel.most_dynamic_bytes = Some(value);
            }
            14 => kernel.allows_large_clusters = value != 0,
            // Preferences for the cache's share and for where clusters go.
            9 | 15 => {}
            _ => return Err(not_modelled(&format!("the `cudaFuncAttribute` {attribute}"))),
        }
        Ok(())
    }

    /// By `CUfunction_attribute`.
    pub(super) fn attributes(&mut self, id: KernelId, handle: u64) -> Answer<[u32; 16]> {
        let (unit, symbol) = self.symbol(handle, Code::InvalidDeviceFunction)?;
        let (compiled, target) =
            (self.device.host.outline(unit, &symbol)?.0, self.host().capability);
        let (threads, dynamic) = (self.most_threads(id), self.most_dynamic_bytes(id)?);
        let kernel = self.device.kernel(id);
        let (shared, is_large) =
            (kernel.static_shared_bytes()?, kernel.allows_large_clusters.into());
        let [x, y, z] = kernel.attributes().required_cluster.unwrap_or_default();
        Ok([
            threads,
            shared,
            0,
            0,
            REGISTERS,
            compiled,
            target,
            0,
            dynamic,
            u32::MAX,
            0,
            x,
            y,
            z,
            is_large,
            0,
        ])
    }
}
