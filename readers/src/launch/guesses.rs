//! Other launches for a first look to try, as one alone hides what is plainly there: it has one
//! axis, sizes that make one trip of a loop, and indices that never repeat.
//!
//! Each is the user's own flags and some more, so a command can name it.

use warpsift_ir::{FunctionId, Op, Parameter, Target};

use super::arguments::parameters_of;
use super::first_look::{DEFAULT_THREADS, extent_of, largest_value, name_of};
use super::usage::{self, Survey, Usage};
use super::{FirstLook, Kernels};

/// Sizes are tried at these multiples of the launch's width. A thread may take a vector at a time.
const MULTIPLES: [u64; 2] = [2, 8];

#[derive(Clone, Debug)]
pub struct Guess {
    pub look: FirstLook,
    /// What it adds, each as a phrase.
    pub assumptions: Vec<String>,
    /// To be said of its findings.
    pub caveat: Option<String>,
    /// The guess alone may lay threads' outputs over one another, as a row longer than its pitch does.
    pub may_overlap: bool,
}

/// Makes the guesses for one kernel.
pub struct Guesser<'a> {
    kernels: &'a Kernels,
    kernel: FunctionId,
    target: &'a Target,
    survey: Survey,
}

impl<'a> Guesser<'a> {
    pub fn new(kernels: &'a Kernels, kernel: FunctionId, target: &'a Target) -> Self {
        let parameters = parameters_of(&kernels.module, kernel);
        let survey = usage::of(kernels.program().function(kernel), parameters);
        Guesser { kernels, kernel, target, survey }
    }

    /// The parameters that a look leaves to be made up.
    fn open(&self, look: &FirstLook) -> Vec<(usize, &Parameter, Usage)> {
        let parameters = parameters_of(&self.kernels.module, self.kernel);
        let given = look.assign("", parameters).unwrap_or_default();
        let open = (0..given.len()).filter(|&index| given[index].is_none());
        open.map(|index| (index, &parameters[index], self.survey.usages[index])).collect()
    }

    /// Launches with an extent along each axis that goes into an address, the likeliest first. There
    /// is none if the kernel has only one axis, or its shape is given or stated in the code.
    pub fn shapes(&self, look: &FirstLook) -> Vec<Guess> {
        let function = self.kernels.program().function(self.kernel);
        let compiled = function.kernel.clone().unwrap_or_default();
        let Survey { thread_axes, cta_axes, .. } = self.survey;
        let cluster = look.cluster.or(compiled.required_cluster).unwrap_or([1; 3]);
        let grid =
            (look.grid.or(compiled.stated_grid).is_none() && cta_axes != [false; 2]).then(|| {
                let extents = [2, 1 + u32::from(cta_axes[0]), 1 + u32::from(cta_axes[1])];
                [0, 1, 2].map(|axis| extents[axis].next_multiple_of(cluster[axis].max(1)))
            });
        let most = compiled.max_threads.unwrap_or(self.target.limits.threads_per_cta);
        let usual = most.min(DEFAULT_THREADS);
        let mut blocks = match thread_axes {
            _ if look.block.or(compiled.required_block).is_some() => Vec::new(),
            [false, false] => Vec::new(),
            [true, false] => vec![[16, usual / 16, 1], [32, usual / 32, 1], [32, 32, 1], [8, 8, 1]],
            [false, true] => vec![[32, 1, usual / 32]],
            [true, true] => vec![[8, 8, usual / 64], [32, 2, usual / 64], [4, 4, 4]],
        };
        blocks.retain(|&block| (2..=most).contains(&block.iter().product()));
        let mut blocks = Vec::from_iter(blocks.into_iter().map(Some));
        blocks.extend((blocks.is_empty() && grid.is_some()).then_some(None));
        let shaped = |block: Option<[u32; 3]>| {
            let assumptions = [
                block.map(|block| format!("a CTA has {block:?} threads (`--block`)")),
                grid.map(|grid| format!("the grid is {grid:?} CTAs (`--grid`)")),
            ];
            let (block, grid) = (block.or(look.block), grid.or(look.grid));
            let shaped = FirstLook { block, grid, ..look.clone() };
            Guess {
                look: shaped,
                assumptions: assumptions.into_iter().flatten().collect(),
                caveat: None,
                may_overlap: self.survey.stores_have_every_axis,
            }
        };
        blocks.into_iter().map(shaped).collect()
    }

    /// Other arguments for a launch of the same shape.
    pub fn arguments(&self, look: &FirstLook) -> Vec<Guess> {
        let mut guesses = if self.may_loop() { self.sizes(look) } else { Vec::new() };
        guesses.extend(self.repeated_keys(look));
        guesses
    }

    fn may_loop(&self) -> bool {
        let blocks = &self.kernels.program().function(self.kernel).blocks;
        blocks.iter().zip(0..).any(|(block, index)| {
            block.terminator.successors().any(|next| next.0 <= index)
                || block.instructions.iter().any(|it| matches!(it.op, Op::Call { .. }))
        })
    }

    /// Larger sizes, and then larger counts too.
    fn sizes(&self, look: &FirstLook) -> Vec<Guess> {
        let is_tiled = self.kernels.is_tiled(self.kernel);
        let call = look.shape(self.kernels, self.kernel, self.target, &mut Vec::new());
        let mut integers = self.open(look);
        integers.retain(|(_, it, _)| !it.is_pointer && largest_value(it).is_some());
        let is_size = |usage: &Usage| usage.is_extent || is_tiled;
        let scaled = |(multiple, with_counts): (u64, bool)| {
            let is_scaled = |usage: &Usage| is_size(usage) || (with_counts && usage.is_compared);
            let is_news = |usage: &Usage| usage.is_compared && is_size(usage) != with_counts;
            integers.iter().find(|(.., usage)| is_news(usage))?;
            let (mut scaled, mut assumptions) = (look.clone(), Vec::new());
            for &(index, parameter, _) in integers.iter().filter(|(.., usage)| is_scaled(usage)) {
                let value = extent_of(&call, is_tiled).saturating_mul(multiple);
                let value = value.min(largest_value(parameter)?);
                scaled.arguments.push(format!("{index}={value}"));
                assumptions.push(format!("`{}` is {value}", name_of(index, parameter)));
            }
            Some(Guess { look: scaled, assumptions, caveat: None, may_overlap: true })
        };
        let [twice, more] = MULTIPLES;
        [(twice, false), (twice, true), (more, false)].into_iter().filter_map(scaled).collect()
    }

    fn repeated_keys(&self, look: &FirstLook) -> Option<Guess> {
        let mut keys = self.open(look);
        keys.retain(|(.., usage)| usage.updates && !usage.may_synchronise);
        keys.first()?;
        let names = keys.iter().map(|&(index, it, _)| format!("`{}`", name_of(index, it)));
        let names = Vec::from_iter(names).join(" and ");
        let mut look = look.clone();
        look.arguments.extend(keys.iter().map(|(index, ..)| format!("{index}=_:hash")));
        let caveat = "the findings need that: with distinct keys, this launch is clean";
        Some(Guess {
            look,
            assumptions: vec![format!("the keys in {names} repeat")],
            caveat: Some(caveat.into()),
            may_overlap: false,
        })
    }
}
