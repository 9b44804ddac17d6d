//! A launch, held to its target's limits and paired with its decoded kernel.

use std::collections::BTreeSet;
use std::num::NonZeroU16;
use std::ops::Range;
use std::sync::{Arc, Weak};

use hashbrown::HashMap;
use warpsift_ir::{
    FunctionId, InputError, Job, Language, Launch, Module, Space, Target, VariableId, coordinates,
    volume,
};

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
    /// An address of shared memory can mean that of another CTA (C4).
    pub addresses_hold_rank: bool,
    /// So must one that can only mean the CTA's own (V1).
    pub own_addresses_hold_rank: bool,
    /// The addresses of the constant variables that the kernel names (V2).
    pub constants: Vec<u64>,
    /// For each lane (F10).
    pub registers_at_start: Option<u32>,
    /// How many clusters can be resident at once (F8).
    pub capacity: u32,
}

/// Some clusters of launches that may overlap: each is a launch's index and a cluster of it, sorted.
#[derive(Clone, Debug, PartialEq)]
pub struct Part(Arc<[(usize, u32)]>);

impl Part {
    pub fn of(clusters: impl IntoIterator<Item = (usize, u32)>) -> Self {
        Part(BTreeSet::from_iter(clusters).into_iter().collect())
    }

    pub fn clusters(&self) -> &[(usize, u32)] {
        &self.0
    }

    pub fn of_launch(&self, launch: usize) -> &[(usize, u32)] {
        let end = |launch| self.0.partition_point(|&(other, _)| other < launch);
        &self.0[end(launch)..end(launch + 1)]
    }

    pub fn is_among(&self, plans: &[Plan]) -> bool {
        plans.iter().any(|plan| !self.of_launch(plan.index).is_empty())
    }
}

/// A module's address, its kernel, and the size of the stack.
type CodeKey = (usize, FunctionId, Option<u32>);

/// Decodes each kernel once. The weak pointer keeps a module's address from being reused.
#[derive(Default)]
pub struct Planner {
    decoded: HashMap<CodeKey, (Weak<Module>, Arc<Code>)>,
}

impl Planner {
    pub fn plan(&mut self, job: &Job, options: &Options) -> Result<Vec<Plan>, InputError> {
        self.decoded.retain(|_, (module, _)| module.strong_count() > 0);
        let plan = |(index, launch): (usize, &Launch)| {
            let code = self.decode(launch, job.target.limits.stack_bytes, options)?;
            Plan::new(launch, index, &job.target, code).map_err(|message| {
                let mut error = InputError::new(message);
                error.at = launch.written_at.clone().map(Box::new);
                error
            })
        };
        job.launches.iter().enumerate().map(plan).collect()
    }

    fn decode(
        &mut self,
        launch: &Launch,
        stack_bytes: Option<u32>,
        options: &Options,
    ) -> Result<Arc<Code>, InputError> {
        let key = (Arc::as_ptr(&launch.module) as usize, launch.kernel, stack_bytes);
        if let Some((_, code)) = self.decoded.get(&key) {
            return Ok(code.clone());
        }
        let code =
            Arc::new(Code::decode(&launch.module, launch.kernel, options.simd, stack_bytes)?);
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
    if let Some(most) = kernel.max_cluster.filter(|&most| volume(launch.cluster) > most.into()) {
        let size = volume(launch.cluster);
        return Err(format!(
            "`{name}` was compiled for clusters of at most {most} CTAs, not {size}"
        ));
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

    /// The threads of a CTA, in whole warps.
    pub fn padded_threads(&self) -> u32 {
        (self.warps * self.warp_width) as u32
    }

    /// The offsets that an address of shared or local memory may reach (R4).
    #[inline(always)]
    pub fn bounds(&self, space: Space, variable: Option<NonZeroU16>) -> Range<usize> {
        match (self.code.variable(space, variable), space) {
            (Some(placed), Space::Local) => placed.bytes.clone(),
            (None, Space::Local) => 0..self.code.local_bytes,
            (Some(dynamic), _) if dynamic.bytes.is_empty() => {
                dynamic.bytes.start..self.shared_bytes
            }
            (Some(placed), _) => placed.bytes.clone(),
            (None, _) => 0..self.shared_bytes,
        }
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
        let kernel = launch.module.program.function(launch.kernel).kernel.as_ref();
        let addresses_hold_rank =
            cluster_size > 1 && kernel.is_some_and(|it| it.addresses_hold_rank);
        let address = |id: &VariableId| launch.module.addresses[id.0 as usize];
        // The assembler gives a kernel no more than its warps ever grow to.
        let most = code.summary.most_registers.unwrap_or(u32::MAX);
        Ok(Plan {
            constants: code.constants.iter().map(address).collect(),
            registers_at_start: kernel.and_then(|it| Some(it.max_registers?.min(most))),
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
            addresses_hold_rank,
            own_addresses_hold_rank: addresses_hold_rank
                && launch.module.program.language == Language::Ptx,
            capacity,
        })
    }

    /// For a tensor map in the buffer at this address. A scenario's map stands for a kernel
    /// parameter, until a kernel writes to it.
    pub fn map_needs_an_acquire(&self, buffer: u64, is_written: bool) -> bool {
        let Module { addresses, program, .. } = &*self.launch.module;
        let index = addresses.iter().position(|&address| address == buffer);
        !index.map(|index| &program.variables[index]).is_some_and(|variable| {
            let is_as_declared = variable.initial.is_some() && !is_written;
            variable.is_constant || (program.language == Language::Scenario && is_as_declared)
        })
    }

    /// The words of a [`warpsift_ir::CopyEnd::Cancellation`], for the cluster that it names.
    pub fn answer_to_cancellation(&self, cluster: Option<u32>) -> [u32; 4] {
        let first = cluster.map(|cluster| self.cta_coordinates(cluster * self.cluster_size));
        first.map_or([0; 4], |[x, y, z]| [x, z << 16 | y, 1, 0])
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
