//! A launch, held to its target's limits and paired with its decoded kernel.

use std::sync::{Arc, Weak};

use hashbrown::HashMap;
use warpsift_ir::{FunctionId, InputError, Job, Launch, Module, Target, coordinates, volume};

use crate::Options;
use crate::code::Code;

/// CTAs in one launch. Clocks number them in 32 bits, over all the launches that overlap.
const MAX_CTAS: u64 = 1 << 25;

pub struct Plan {
    pub launch: Launch,
    /// Its place among the job's launches.
    pub index: usize,
    pub target: Arc<Target>,
    pub code: Arc<Code>,
    pub threads: usize,
    pub warp_width: usize,
    pub warps: usize,
    pub cluster_size: u32,
    pub clusters: u32,
    pub shared_bytes: usize,
    /// How many clusters can be resident at once (F8).
    pub capacity: u32,
}

/// Decodes each kernel once. The weak pointer keeps a module's address from being reused.
#[derive(Default)]
pub struct Planner {
    decoded: HashMap<(usize, FunctionId), (Weak<Module>, Arc<Code>)>,
}

impl Planner {
    pub fn plan(&mut self, job: &Job, options: &Options) -> Result<Vec<Plan>, InputError> {
        self.decoded.retain(|_, (module, _)| module.strong_count() > 0);
        let plan = |(index, launch): (usize, &Launch)| {
            let code = self.decode(launch, options)?;
            Plan::new(launch, index, &job.target, code).map_err(|message| {
                let mut error = InputError::new(message);
                error.at = launch.written_at.clone().map(Box::new);
                error
            })
        };
        job.launches.iter().enumerate().map(plan).collect()
    }

    fn decode(&mut self, launch: &Launch, options: &Options) -> Result<Arc<Code>, InputError> {
        let key = (Arc::as_ptr(&launch.module) as usize, launch.kernel);
        if let Some((_, code)) = self.decoded.get(&key) {
            return Ok(code.clone());
        }
        let code = Arc::new(Code::decode(&launch.module, launch.kernel, options.simd)?);
        self.decoded.insert(key, (Arc::downgrade(&launch.module), code.clone()));
        Ok(code)
    }
}

fn check_shape(launch: &Launch, target: &Target) -> Result<(), String> {
    let Launch { grid, block, cluster, .. } = *launch;
    let (limits, name) = (&target.limits, &target.name);
    for (what, dims, most) in
        [("grid", grid, limits.grid), ("block", block, limits.block), ("cluster", cluster, grid)]
    {
        if dims.contains(&0) {
            return Err(format!("the {what} {dims:?} is empty"));
        }
        if what != "cluster" && dims.iter().zip(most).any(|(&dim, most)| dim > most) {
            return Err(format!(
                "the {what} {dims:?} is larger than {name} allows, which is {most:?}"
            ));
        }
    }
    let sizes = [
        ("a CTA", volume(block), "threads", limits.threads_per_cta),
        ("a cluster", volume(cluster), "CTAs", limits.ctas_per_cluster),
    ];
    if let Some((what, size, unit, most)) =
        sizes.into_iter().find(|&(_, size, _, most)| size > most.into())
    {
        return Err(format!("{what} of {size} {unit} is more than the {most} that {name} allows"));
    }
    if grid.iter().zip(cluster).any(|(grid, cluster)| grid % cluster != 0) {
        return Err(format!("the grid {grid:?} is not a whole number of clusters of {cluster:?}"));
    }
    if volume(grid) > MAX_CTAS {
        return Err(format!(
            "a grid of {} CTAs is more than warpsift's limit of {MAX_CTAS}",
            volume(grid)
        ));
    }
    Ok(())
}

fn check_kernel(launch: &Launch) -> Result<(), String> {
    let function = launch.module.program.function(launch.kernel);
    let name = &function.name;
    let kernel = function.kernel.as_ref().ok_or_else(|| format!("`{name}` is not a kernel"))?;
    let shapes = [
        ("block", kernel.required_block, launch.block),
        ("cluster", kernel.required_cluster, launch.cluster),
    ];
    for (what, required, given) in shapes {
        if let Some(required) = required.filter(|&required| required != given) {
            return Err(format!(
                "`{name}` was compiled for a {what} of {required:?}, not {given:?}"
            ));
        }
    }
    match kernel.max_threads.filter(|&most| volume(launch.block) > most.into()) {
        Some(most) => Err(format!(
            "`{name}` was compiled for at most {most} threads, not {}",
            volume(launch.block)
        )),
        None => Ok(()),
    }
}

impl Plan {
    pub fn ctas(&self) -> u32 {
        self.clusters * self.cluster_size
    }

    fn new(
        launch: &Launch,
        index: usize,
        target: &Arc<Target>,
        code: Arc<Code>,
    ) -> Result<Self, String> {
        check_shape(launch, target)?;
        check_kernel(launch)?;
        let (limits, name) = (&target.limits, &target.name);
        let shared_bytes = code.shared_bytes(launch.dynamic_shared_bytes);
        if shared_bytes > limits.shared_bytes_per_cta as usize {
            let most = limits.shared_bytes_per_cta;
            return Err(format!(
                "a CTA needs {shared_bytes} bytes of shared memory, and {name} allows {most}"
            ));
        }
        let threads = volume(launch.block) as u32;
        let cluster_size = volume(launch.cluster) as u32;
        let clusters = volume(launch.grid) as u32 / cluster_size;
        let resident = target
            .ctas_per_multiprocessor(threads, shared_bytes as u32)
            .saturating_mul(limits.multiprocessors);
        let capacity = resident / cluster_size;
        if capacity == 0 || (launch.cooperative && capacity < clusters) {
            let needed = if launch.cooperative { clusters * cluster_size } else { cluster_size };
            return Err(format!(
                "the launch needs {needed} CTAs resident at once, and {name} has room \
                 for {resident}"
            ));
        }
        Ok(Plan {
            launch: launch.clone(),
            index,
            target: target.clone(),
            code,
            threads: threads as usize,
            warp_width: target.warp_width as usize,
            warps: threads.div_ceil(target.warp_width) as usize,
            cluster_size,
            clusters,
            shared_bytes,
            capacity,
        })
    }

    /// The coordinates in the grid of CTA number `cluster * cluster_size + rank`.
    pub fn cta_coordinates(&self, cta: u32) -> [u32; 3] {
        let Launch { grid, cluster, .. } = self.launch;
        let outer = coordinates(
            cta / self.cluster_size,
            std::array::from_fn(|axis| grid[axis] / cluster[axis]),
        );
        let inner = coordinates(cta % self.cluster_size, cluster);
        std::array::from_fn(|axis| outer[axis] * cluster[axis] + inner[axis])
    }
}
