//! Launches in all their forms.

use std::sync::Arc;

use warpsift_device::{Answer, Code, Host, KernelId, KernelLaunch, Ordinal, Work, not_modelled};
use warpsift_ir::{Kernel, Launch, volume};

use super::{Call, Runtime, halves};

const ATTRIBUTE_INTS: usize = 18;
/// The keys of a driver's `extra` list.
const BUFFER_POINTER: u64 = 1;
const BUFFER_SIZE: u64 = 2;

/// What a `cudaLaunchConfig_t` or a `CUlaunchConfig` holds, and where the arguments are.
#[derive(Default)]
pub struct Configuration {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: Option<[u32; 3]>,
    pub shared_bytes: u32,
    pub stream: u64,
    pub cooperative: bool,
    pub dependent: bool,
    /// A list of pointers to the arguments, or else a list that names a buffer of them.
    pub arguments: u64,
    pub extra: u64,
}

/// A `dim3` that was passed by value.
fn dim3(xy: u64, z: u64) -> [u32; 3] {
    [halves(xy)[0], halves(xy)[1], z as u32]
}

pub fn saturate(bytes: u64) -> u32 {
    bytes.try_into().unwrap_or(u32::MAX)
}

impl Runtime<'_> {
    pub(super) fn launch_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let [a, b, c, d, e, f, g, h, i, j, k, ..] = call.words;
        let cooperative = call.stem == "LaunchCooperativeKernel";
        let plain = Configuration { cooperative, ..Configuration::default() };
        let (handle, asked) = match call.stem {
            "LaunchKernel" | "LaunchCooperativeKernel" if call.is_driver() => {
                let (grid, block) = ([b, c, d].map(|it| it as u32), [e, f, g].map(|it| it as u32));
                let extra = if cooperative { 0 } else { k };
                (
                    a,
                    Configuration {
                        grid,
                        block,
                        shared_bytes: h as u32,
                        stream: i,
                        arguments: j,
                        extra,
                        ..plain
                    },
                )
            }
            "LaunchKernel" | "LaunchCooperativeKernel" => {
                let (grid, block) = (dim3(b, c), dim3(d, e));
                (
                    a,
                    Configuration {
                        grid,
                        block,
                        shared_bytes: saturate(g),
                        stream: h,
                        arguments: f,
                        ..plain
                    },
                )
            }
            "LaunchKernelExC" => (b, Configuration { arguments: c, ..self.configuration(a)? }),
            "LaunchKernelEx" => {
                (b, Configuration { arguments: c, extra: d, ..self.configuration(a)? })
            }
            _ => return Ok(None),
        };
        let (stream, gpu) = (self.stream(call, asked.stream)?, self.gpu(call));
        let is_here = self.device.streams.get(stream)?.gpu == gpu;
        Code::InvalidResourceHandle.unless(is_here, "the stream is of another device")?;
        let work = self.kernel_work(gpu, handle, &asked)?;
        self.device.submit(stream, work).map(Some)
    }

    pub(super) fn configuration(&self, address: u64) -> Answer<Configuration> {
        let [gx, gy, gz, bx, by, bz, shared_bytes, .., count] = self.host().ints::<13>(address)?;
        let [.., stream, list] = self.host().words::<6>(address)?;
        let (grid, block) = ([gx, gy, gz], [bx, by, bz]);
        let mut asked =
            Configuration { grid, block, shared_bytes, stream, ..Configuration::default() };
        let attributes = self.host().read_ints(list, u64::from(count) * ATTRIBUTE_INTS as u64)?;
        for &[id, _, x, y, z, ..] in attributes.as_chunks::<ATTRIBUTE_INTS>().0 {
            match id {
                2 => asked.cooperative = x != 0,
                4 => asked.cluster = Some([x, y, z]),
                6 => asked.dependent = x != 0,
                // Hints about caches, priorities and placement.
                0 | 1 | 3 | 5 | 8..=11 | 14 | 16 => {}
                _ => return Err(not_modelled(&format!("the `cudaLaunchAttributeID` {id}"))),
            }
        }
        Ok(asked)
    }

    /// Holds a launch to the limits of its kernel and its GPU.
    pub(super) fn kernel_work(
        &mut self,
        gpu: Ordinal,
        handle: u64,
        asked: &Configuration,
    ) -> Answer<Work> {
        let id = self.kernel_on(gpu, handle)?;
        self.check_shape(id, asked)?;
        let (cluster, arguments) = (self.check_cluster(id, asked)?, self.arguments(id, asked)?);
        let kernel = self.device.kernel(id);
        let launch = Launch {
            cluster,
            arguments,
            dynamic_shared_bytes: asked.shared_bytes,
            cooperative: asked.cooperative,
            dependent: asked.dependent,
            ..Launch::new(kernel.module.clone(), kernel.function, asked.grid, asked.block)
        };
        Ok(Work::Kernel(Arc::new(KernelLaunch { kernel: id, launch, heading: None })))
    }

    fn arguments(&mut self, id: KernelId, asked: &Configuration) -> Answer<Vec<u8>> {
        let parameters = self.device.kernel(id).attributes().parameters.iter();
        let ranges = Vec::from_iter(parameters.map(|parameter| parameter.bytes.clone()));
        let (mut bytes, host) = (vec![0; ranges.last().map_or(0, |last| last.end)], self.host());
        if asked.extra == 0 {
            for (pointer, range) in
                host.read_words(asked.arguments, ranges.len() as u64)?.into_iter().zip(ranges)
            {
                host.read_into(pointer, &mut bytes[range])?;
            }
            return Ok(bytes);
        }
        Code::InvalidValue.unless(asked.arguments == 0, "the arguments are given twice")?;
        if let [BUFFER_POINTER, buffer, BUFFER_SIZE, size]
        | [BUFFER_SIZE, size, BUFFER_POINTER, buffer] = host.words(asked.extra)?
        {
            let size = bytes.len().min(host.words::<1>(size)?[0] as usize);
            host.read_into(buffer, &mut bytes[..size])?;
            return Ok(bytes);
        }
        Code::InvalidValue.unless(bytes.is_empty(), "`extra` names no buffer").map(|()| bytes)
    }

    fn check_shape(&mut self, id: KernelId, asked: &Configuration) -> Answer {
        let limits = &self.device.target.limits;
        let fits =
            |dims: [u32; 3], most: [u32; 3]| (0..3).all(|i| (1..=most[i]).contains(&dims[i]));
        let is_possible = fits(asked.grid, limits.grid)
            && fits(asked.block, limits.block)
            && saturate(volume(asked.block)) <= limits.threads_per_cta;
        let rule = "the grid or the block is empty or too large, so the kernel does not run";
        Code::InvalidValue.unless(is_possible, rule)?;
        let is_within_bounds = saturate(volume(asked.block)) <= self.most_threads(id);
        Code::InvalidValue.unless(is_within_bounds, "the block exceeds `__launch_bounds__`")?;
        let is_as_compiled =
            self.device.kernel(id).attributes().required_block.is_none_or(|it| it == asked.block);
        Code::InvalidValue.unless(is_as_compiled, "the kernel was compiled for another block")?;
        let has_room =
            asked.shared_bytes == 0 || asked.shared_bytes <= self.most_dynamic_bytes(id)?;
        let rule = "the shared memory exceeds `cudaFuncAttributeMaxDynamicSharedMemorySize`";
        Code::InvalidValue.unless(has_room, rule)?;
        let is_resident =
            !asked.cooperative || saturate(volume(asked.grid)) <= self.resident_ctas(id, asked)?;
        Code::CooperativeLaunchTooLarge.unless(is_resident, "the grid cannot be resident at once")
    }

    fn check_cluster(&mut self, id: KernelId, asked: &Configuration) -> Answer<[u32; 3]> {
        let cluster = self.cluster(id, asked);
        let &Kernel { required_cluster, max_cluster, .. } = self.device.kernel(id).attributes();
        let is_as_compiled = required_cluster.is_none_or(|required| required == cluster)
            && max_cluster.is_none_or(|most| volume(cluster) <= most.into());
        Code::InvalidClusterSize
            .unless(is_as_compiled, "the kernel was compiled for another cluster")?;
        let divides = (0..3).all(|axis| asked.grid[axis].is_multiple_of(cluster[axis]));
        Code::InvalidClusterSize.unless(divides, "the grid is not a whole number of clusters")?;
        let fits = saturate(volume(cluster)) <= self.largest_cluster(id);
        Code::InvalidClusterSize.unless(fits, "the cluster is too large")?;
        Ok(cluster)
    }
}
