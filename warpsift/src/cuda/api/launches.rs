//! Launches in all their forms, and what a program can ask or say about a kernel.

use warpsift_ir::{Kernel, Launch, volume};

use super::Call;
use super::properties::DEFAULT_SHARED_BYTES;
use crate::cuda::Runtime;
use crate::cuda::failure::{Answer, Code, not_modelled};
use crate::cuda::memory::words;
use crate::cuda::queue::{KernelLaunch, Work};

const PORTABLE_CLUSTER_SIZE: u32 = 8;
const ATTRIBUTE_INTS: usize = 18;
/// PTX has as many as it likes. Programs that work out occupancy themselves need a number.
const REGISTERS: u32 = 32;

/// What a `cudaLaunchConfig_t` holds.
#[derive(Default)]
struct Configuration {
    grid: [u32; 3],
    block: [u32; 3],
    cluster: Option<[u32; 3]>,
    shared_bytes: u32,
    stream: u64,
    cooperative: bool,
    dependent: bool,
}

/// A `dim3` that was passed by value.
fn dim3(xy: u64, z: u64) -> [u32; 3] {
    [xy as u32, (xy >> 32) as u32, z as u32]
}

fn saturate(bytes: u64) -> u32 {
    bytes.try_into().unwrap_or(u32::MAX)
}

impl Runtime<'_> {
    pub(super) fn launch_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let [a, b, c, d, e, f, g, h, ..] = call.words;
        match call.name {
            "__cudaLaunchKernel" | "cudaLaunchKernel" | "cudaLaunchCooperativeKernel" => {
                let configuration = Configuration {
                    grid: dim3(b, c),
                    block: dim3(d, e),
                    shared_bytes: saturate(g),
                    stream: h,
                    cooperative: call.name.contains("Cooperative"),
                    ..Configuration::default()
                };
                self.launch(call, a, &configuration, f)?;
            }
            "cudaLaunchKernelExC" => self.launch(call, b, &self.configuration(a)?, c)?,
            "__cudaGetKernel" | "cudaGetKernel" => self.host.write_word(a, b)?,
            "cudaFuncGetAttributes" => self.describe_kernel(a, b)?,
            "cudaFuncSetAttribute" | "cudaKernelSetAttributeForDevice" => {
                self.set_attribute(a, b as u32, c as u32)?;
            }
            "cudaFuncSetCacheConfig" | "cudaFuncSetSharedMemConfig" => {}
            "cudaOccupancyMaxActiveBlocksPerMultiprocessor"
            | "cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags" => {
                let ctas = self.occupancy(b, c as u32, saturate(d))?;
                self.host.write_int(a, ctas)?;
            }
            "cudaOccupancyMaxActiveClusters" => {
                let configuration = self.configuration(c)?;
                let cluster = self.cluster(b, &configuration)?;
                let clusters =
                    self.resident_ctas(b, &configuration)? / saturate(volume(cluster)).max(1);
                self.host.write_int(a, clusters)?;
            }
            "cudaOccupancyMaxPotentialClusterSize" => {
                let size = self.largest_cluster(b)?;
                self.host.write_int(a, size)?;
            }
            _ => return Ok(None),
        }
        Ok(Some(()))
    }

    fn configuration(&self, address: u64) -> Answer<Configuration> {
        let (ints, words) = (self.host.read_ints(address, 13)?, self.host.read_words(address, 6)?);
        let mut configuration = Configuration {
            grid: [ints[0], ints[1], ints[2]],
            block: [ints[3], ints[4], ints[5]],
            shared_bytes: saturate(words[3]),
            stream: words[4],
            ..Configuration::default()
        };
        let attributes = self.host.read_ints(words[5], ints[12] as usize * ATTRIBUTE_INTS)?;
        for &[id, _, x, y, z, ..] in attributes.as_chunks::<ATTRIBUTE_INTS>().0 {
            match id {
                2 => configuration.cooperative = x != 0,
                4 => configuration.cluster = Some([x, y, z]),
                6 => configuration.dependent = x != 0,
                // Hints about caches, priorities and placement.
                0 | 1 | 3 | 5 | 8..=11 | 14 | 16 => {}
                _ => return Err(not_modelled(&format!("the `cudaLaunchAttributeID` {id}"))),
            }
        }
        Ok(configuration)
    }

    fn launch(&mut self, call: &Call, handle: u64, asked: &Configuration, list: u64) -> Answer {
        let stream = self.stream(call, asked.stream)?;
        self.check_shape(handle, asked)?;
        let cluster = self.check_cluster(handle, asked)?;
        let arguments = self.arguments(handle, list)?;
        self.memory.expose(words(&arguments));
        self.apply_frees(stream, words(&arguments))?;
        let kernel = self.kernel(handle)?;
        let launch = Launch {
            cluster,
            arguments,
            dynamic_shared_bytes: asked.shared_bytes,
            cooperative: asked.cooperative,
            ..Launch::new(kernel.module.clone(), kernel.id, asked.grid, asked.block)
        };
        let function = launch.module.program.function(launch.kernel);
        let (number, is_checked) =
            self.checker.admit(&self.settings.selection, [&function.name, &function.symbol]);
        let launch = Launch { title: warpsift_ir::Title::Number(number), ..launch };
        let previous = self.queue.tasks.iter().rfind(|task| task.stamp.stream == stream);
        let overtakes = previous.filter(|task| asked.dependent && task.kernel().is_some());
        let overtakes = overtakes.map(|task| task.stamp);
        let work = Work::Kernel(Box::new(KernelLaunch { launch, handle, number, is_checked }));
        self.enqueue(stream, work)?.overtakes = overtakes;
        Ok(())
    }

    /// Gathers the values that a list of pointers points to.
    fn arguments(&mut self, handle: u64, list: u64) -> Answer<Vec<u8>> {
        let parameters = self.kernel(handle)?.attributes().parameters.iter();
        let ranges = Vec::from_iter(parameters.map(|parameter| parameter.bytes.clone()));
        let mut bytes = vec![0; ranges.last().map_or(0, |last| last.end)];
        for (pointer, range) in self.host.read_words(list, ranges.len())?.into_iter().zip(ranges) {
            self.host.read_into(pointer, &mut bytes[range])?;
        }
        Ok(bytes)
    }

    fn check_shape(&mut self, handle: u64, asked: &Configuration) -> Answer {
        let limits = &self.target()?.limits;
        let fits =
            |dims: [u32; 3], most: [u32; 3]| (0..3).all(|i| (1..=most[i]).contains(&dims[i]));
        let is_possible = fits(asked.grid, limits.grid)
            && fits(asked.block, limits.block)
            && saturate(volume(asked.block)) <= limits.threads_per_cta;
        let rule = "the grid or the block is empty or too large, so the kernel does not run";
        Code::InvalidValue.unless(is_possible, rule)?;
        let is_within_bounds = saturate(volume(asked.block)) <= self.most_threads(handle)?;
        Code::InvalidValue.unless(is_within_bounds, "the block exceeds `__launch_bounds__`")?;
        let has_room =
            asked.shared_bytes == 0 || asked.shared_bytes <= self.most_dynamic_bytes(handle)?;
        let rule = "the shared memory exceeds `cudaFuncAttributeMaxDynamicSharedMemorySize`";
        Code::InvalidValue.unless(has_room, rule)?;
        let is_resident = !asked.cooperative
            || saturate(volume(asked.grid)) <= self.resident_ctas(handle, asked)?;
        Code::CooperativeLaunchTooLarge.unless(is_resident, "the grid cannot be resident at once")
    }

    fn cluster(&mut self, handle: u64, asked: &Configuration) -> Answer<[u32; 3]> {
        Ok(asked.cluster.or(self.kernel(handle)?.attributes().required_cluster).unwrap_or([1; 3]))
    }

    fn check_cluster(&mut self, handle: u64, asked: &Configuration) -> Answer<[u32; 3]> {
        let cluster = self.cluster(handle, asked)?;
        let &Kernel { required_cluster, max_cluster, .. } = self.kernel(handle)?.attributes();
        let is_as_compiled = required_cluster.is_none_or(|required| required == cluster)
            && max_cluster.is_none_or(|most| volume(cluster) <= most.into());
        Code::InvalidClusterSize
            .unless(is_as_compiled, "the kernel was compiled for another cluster")?;
        let divides = (0..3).all(|axis| asked.grid[axis].is_multiple_of(cluster[axis]));
        Code::InvalidClusterSize.unless(divides, "the grid is not a whole number of clusters")?;
        let fits = saturate(volume(cluster)) <= self.largest_cluster(handle)?;
        Code::InvalidClusterSize.unless(fits, "the cluster is too large")?;
        Ok(cluster)
    }

    fn largest_cluster(&mut self, handle: u64) -> Answer<u32> {
        let most = self.target()?.limits.ctas_per_cluster;
        let is_allowed = self.kernel(handle)?.allows_large_clusters;
        Ok(if is_allowed { most } else { most.min(PORTABLE_CLUSTER_SIZE) })
    }

    fn most_threads(&mut self, handle: u64) -> Answer<u32> {
        let most = self.target()?.limits.threads_per_cta;
        Ok(self.kernel(handle)?.attributes().max_threads.unwrap_or(most))
    }

    fn most_dynamic_bytes(&mut self, handle: u64) -> Answer<u32> {
        let kernel = self.kernel(handle)?;
        let by_default = DEFAULT_SHARED_BYTES.saturating_sub(kernel.static_shared_bytes()?);
        Ok(kernel.most_dynamic_bytes.unwrap_or(by_default))
    }

    fn occupancy(&mut self, handle: u64, threads: u32, dynamic_bytes: u32) -> Answer<u32> {
        if threads > self.most_threads(handle)? {
            return Ok(0);
        }
        let bytes = self.kernel(handle)?.static_shared_bytes()?.saturating_add(dynamic_bytes);
        Ok(self.target()?.ctas_per_multiprocessor(threads, bytes))
    }

    fn resident_ctas(&mut self, handle: u64, asked: &Configuration) -> Answer<u32> {
        let each = self.occupancy(handle, saturate(volume(asked.block)), asked.shared_bytes)?;
        Ok(each.saturating_mul(self.target()?.limits.multiprocessors))
    }

    fn set_attribute(&mut self, handle: u64, attribute: u32, value: u32) -> Answer {
        let most = self.target()?.limits.shared_bytes_per_cta;
        let kernel = self.kernel(handle)?;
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

    /// Fills a `cudaFuncAttributes`.
    fn describe_kernel(&mut self, attributes: u64, handle: u64) -> Answer {
        let capability = self.device()?.capability;
        let (threads, dynamic) = (self.most_threads(handle)?, self.most_dynamic_bytes(handle)?);
        let kernel = self.kernel(handle)?;
        let sizes = [kernel.static_shared_bytes()?, 0, 0, 0, 0, 0];
        let code = [threads, REGISTERS, kernel.architecture, capability, 0, dynamic, u32::MAX];
        let [x, y, z] = kernel.attributes().required_cluster.unwrap_or_default();
        let clusters = [0, x, y, z, 0, kernel.allows_large_clusters.into()];
        let ints = sizes.into_iter().chain(code).chain(clusters);
        self.host.write(attributes, &Vec::from_iter(ints.flat_map(u32::to_le_bytes)))
    }
}
