//! A launch for a kernel that has no launch file: what is not given is made up, and said.
//!
//! The guesses keep an ordinary kernel in bounds and its threads apart. Sizes and strides are the
//! width of the launch and other integers are small; buffers are roomy, counters start at zero, and
//! indices that scatter are distinct. A kernel that needs a particular input needs a launch file.

use std::path::Path;
use std::sync::Arc;

use warpsift_ir::{
    FunctionId, InputError, Job, Module, Parameter, Program, Space, Target, Type, VariableId,
    volume,
};

use super::arguments::parameters_of;
use super::npy::Array;
use super::usage::{self, Usage};
use super::{Argument, Call, Fill, Number, add_launch, counted, fill, outline, type_name};

const DEFAULT_CTAS: u32 = 4;
pub(super) const DEFAULT_THREADS: u32 = 256;
/// A tiled kernel needs rows at least as long as its tiles, however few its threads.
const LEAST_TILED_EXTENT: u64 = 1024;
/// For a count of rounds or taps: enough to loop, and within most fixed arrays.
const SMALL_COUNT: u64 = 4;
/// In a made-up buffer, unless the launch itself has more threads.
const MOST_ELEMENTS: u64 = 1 << 24;

/// What the user did say about the launch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FirstLook {
    /// `None` asks for each kernel in turn.
    pub kernel: Option<String>,
    pub grid: Option<[u32; 3]>,
    pub block: Option<[u32; 3]>,
    pub cluster: Option<[u32; 3]>,
    pub shared_bytes: Option<u32>,
    pub cooperative: bool,
    /// In order, or as `INDEX=VALUE`. A value is a number, `DTYPE[LEN]`, `DTYPE[LEN]:FILL`,
    /// `FILE.npy`, `_` for one that is made up, or `_:FILL` for a made-up buffer with this fill.
    pub arguments: Vec<String>,
}

/// A program, with all that a first look at any of its kernels needs of the whole of it.
pub struct Kernels {
    pub(super) module: Arc<Module>,
    globals: Vec<VariableId>,
    global_bytes: u64,
    /// If any shared memory is dynamic, the most that the rest can take.
    static_shared_bytes: Option<usize>,
}

impl Kernels {
    pub fn new(program: Program) -> Self {
        let shared = program.variables.iter().filter(|variable| variable.space == Space::Shared);
        let is_dynamic = shared.clone().any(|variable| variable.bytes.is_none());
        let padded = shared.map(|variable| variable.bytes.map_or(0, |n| n + variable.align));
        Kernels {
            globals: program.globals().collect(),
            global_bytes: outline::variable_bytes(&program),
            static_shared_bytes: is_dynamic.then(|| padded.sum()),
            module: Arc::new(Module::new(program, 0)),
        }
    }

    pub fn program(&self) -> &Program {
        &self.module.program
    }

    /// With no launch file, the kernel's own line stands for its launch.
    fn locate(&self, kernel: FunctionId, error: InputError) -> InputError {
        error.at_origin(&self.program().sources, self.program().function(kernel).origin)
    }

    /// The compiler chose the block, and works in tiles: every integer is then a size.
    pub(super) fn is_tiled(&self, kernel: FunctionId) -> bool {
        let compiled = self.program().function(kernel).kernel.as_ref();
        compiled.is_some_and(|it| it.required_block.is_some())
    }
}

impl FirstLook {
    /// The job that runs one kernel, and a sentence for each thing that was assumed.
    pub fn job(
        &self,
        kernels: &Kernels,
        kernel: FunctionId,
        target: Arc<Target>,
        threads: usize,
    ) -> Result<(Job, Vec<String>), InputError> {
        let mut room = Room { bytes: 0, is_outline: false, threads };
        room.take(kernels.global_bytes).map_err(|error| kernels.locate(kernel, error))?;
        let mut job = Job::new(target);
        kernels.globals.iter().for_each(|&id| job.add_variable(&kernels.module, id));
        let assumptions = self.add_call(&mut job, kernels, kernel, &mut room)?;
        Ok((job, assumptions))
    }

    /// Refuses at once what [`Self::job`] would only after it had filled large buffers. If they are
    /// large, `admit` is given the launch over empty ones.
    pub fn preview(
        &self,
        kernels: &Kernels,
        kernel: FunctionId,
        target: &Arc<Target>,
        admit: outline::Admit,
    ) -> Result<(), InputError> {
        let mut room = Room { bytes: kernels.global_bytes, is_outline: true, threads: 1 };
        let mut job = Job::new(target.clone());
        for &id in &kernels.globals {
            job.add_buffer(&kernels.program().variable(id).name, Type::U8, Vec::new());
        }
        self.add_call(&mut job, kernels, kernel, &mut room)?;
        if room.bytes >= outline::WORTH_AN_OUTLINE {
            admit(&job)?;
        }
        fill::check_size(room.bytes).map_err(|error| {
            kernels.locate(kernel, error).with_help(
                "give smaller buffers with `--arg`; those that are made up grow with the launch",
            )
        })
    }

    /// Returns the assumptions.
    fn add_call(
        &self,
        job: &mut Job,
        kernels: &Kernels,
        kernel: FunctionId,
        room: &mut Room,
    ) -> Result<Vec<String>, InputError> {
        let (mut assumptions, module) = (Vec::new(), &kernels.module);
        let mut call = self.shape(kernels, kernel, &job.target, &mut assumptions);
        let (function, parameters) =
            (module.program.function(kernel), parameters_of(module, kernel));
        let given = self.assign(&function.name, parameters)?;
        let is_tiled = kernels.is_tiled(kernel);
        let mut maker = Maker::new(&call, is_tiled, &given, job, room, &mut assumptions);
        for (index, usage) in usage::of(function, parameters).usages.into_iter().enumerate() {
            let (name, parameter) = (name_of(index, &parameters[index]), &parameters[index]);
            call.arguments.push(match given[index] {
                None => maker.make_up(&name, parameter, usage)?,
                Some(text) => maker.parse(&name, text, parameter, usage).map_err(|mut error| {
                    error.message = format!("in `--arg {text}`: {}", error.message);
                    error
                })?,
            });
        }
        let is_made_up =
            |name: &str| name.strip_prefix("arg").is_some_and(|it| it.parse::<u32>().is_ok());
        job.buffers.iter_mut().for_each(|it| it.description.is_unnamed = is_made_up(&it.name));
        add_launch(job, module, kernel, &call)?;
        if let Some(launch) = job.launches.last_mut() {
            launch.written_at = kernels.locate(kernel, InputError::new("")).at.map(|at| *at);
        }
        Ok(assumptions)
    }

    /// The call, with no arguments yet.
    pub(super) fn shape(
        &self,
        kernels: &Kernels,
        kernel: FunctionId,
        target: &Target,
        assumptions: &mut Vec<String>,
    ) -> Call {
        let compiled = kernels.program().function(kernel).kernel.clone().unwrap_or_default();
        let block = self.block.or(compiled.required_block).unwrap_or_else(|| {
            let threads = compiled.max_threads.unwrap_or(DEFAULT_THREADS).min(DEFAULT_THREADS);
            assumptions.push(format!("a CTA has {threads} threads (`--block`)"));
            [threads, 1, 1]
        });
        let grid = self.grid.or(compiled.stated_grid).unwrap_or_else(|| {
            let [x, y, z] = self.cluster.or(compiled.required_cluster).unwrap_or([1; 3]);
            let grid = [DEFAULT_CTAS.next_multiple_of(x.max(1)), y, z];
            assumptions.push(format!("the grid is {grid:?} CTAs (`--grid`)"));
            grid
        });
        let shared_bytes = self.shared_bytes.unwrap_or_else(|| {
            let Some(taken) = kernels.static_shared_bytes else { return 0 };
            let room = (target.limits.shared_bytes_per_cta as usize).saturating_sub(taken);
            let bytes = (room / 1024).saturating_sub(1) as u32 * 1024;
            assumptions.push(format!("dynamic shared memory has {bytes} bytes (`--shared-bytes`)"));
            bytes
        });
        let (cluster, cooperative) = (self.cluster, self.cooperative);
        Call { grid, block, cluster, shared_bytes, cooperative, arguments: Vec::new() }
    }

    /// The text given for each parameter.
    pub(super) fn assign(
        &self,
        kernel: &str,
        parameters: &[Parameter],
    ) -> Result<Vec<Option<&str>>, InputError> {
        let mut given = vec![None; parameters.len()];
        let mut next = 0;
        for argument in &self.arguments {
            let named = |key: &str| (0..given.len()).find(|&i| name_of(i, &parameters[i]) == key);
            let keyed = argument
                .split_once('=')
                .and_then(|(key, value)| Some((key.parse().ok().or_else(|| named(key))?, value)));
            let (index, value) = keyed.unwrap_or((next, argument));
            let slot = given.get_mut(index).ok_or_else(|| {
                let takes = counted(parameters.len() as u64, "argument");
                InputError::new(format!(
                    "`{kernel}` takes {takes}, so `--arg {argument}` is not one"
                ))
            })?;
            *slot = Some(value).filter(|&value| value != "_");
            next = index + 1;
        }
        Ok(given)
    }
}

/// A parameter's name in the source, or `argN` where the compiler kept none.
pub(super) fn name_of(index: usize, parameter: &Parameter) -> String {
    let name = parameter.name.trim_start_matches('%');
    let is_own =
        name.starts_with(char::is_alphabetic) && !name.contains("_param_") && !name.contains(' ');
    if is_own { name.to_owned() } else { format!("arg{index}") }
}

/// The value of a made-up size or stride.
pub(super) fn extent_of(call: &Call, is_tiled: bool) -> u64 {
    let extents = [0, 1, 2].map(|axis| u64::from(call.grid[axis]) * u64::from(call.block[axis]));
    let least = if is_tiled || extents[1..] != [1, 1] { LEAST_TILED_EXTENT } else { 1 };
    extents.into_iter().fold(least, u64::max)
}

/// Of an integer that is wide enough to be a size.
pub(super) fn largest_value(parameter: &Parameter) -> Option<u64> {
    let ty = parameter.ty.filter(|ty| !ty.is_float() && ty.bits() > 8)?;
    Some((1 << (ty.bits().min(64) - 1)) - 1)
}

/// The size of the buffers so far.
struct Room {
    bytes: u64,
    /// They are only counted, and stay empty.
    is_outline: bool,
    /// That may fill them.
    threads: usize,
}

impl Room {
    fn take(&mut self, bytes: u64) -> Result<(), InputError> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.is_outline { Ok(()) } else { fill::check_size(self.bytes) }
    }
}

struct Maker<'a> {
    job: &'a mut Job,
    room: &'a mut Room,
    assumptions: &'a mut Vec<String>,
    is_tiled: bool,
    extent: u64,
    /// The length of a made-up buffer.
    elements: u64,
}

impl<'a> Maker<'a> {
    fn new(
        call: &Call,
        is_tiled: bool,
        given: &[Option<&str>],
        job: &'a mut Job,
        room: &'a mut Room,
        assumptions: &'a mut Vec<String>,
    ) -> Self {
        let threads = volume(call.grid).saturating_mul(volume(call.block));
        let extent = extent_of(call, is_tiled);
        let integers = given.iter().flatten().filter_map(|text| text.parse::<u32>().ok());
        let longest = integers.map(u64::from).fold(extent.max(LEAST_TILED_EXTENT), u64::max);
        let roomy = longest.saturating_mul(longest).max(threads.saturating_mul(64));
        let needed = threads.saturating_mul(4).max(longest.min(4 * MOST_ELEMENTS));
        let elements = roomy.saturating_mul(2).min(MOST_ELEMENTS).max(needed);
        Maker { job, room, assumptions, is_tiled, extent, elements }
    }

    fn buffer(
        &mut self,
        name: &str,
        ty: Type,
        len: u64,
        fill: Fill,
    ) -> Result<Argument, InputError> {
        let bytes = len.saturating_mul(ty.bytes() as u64);
        let threads = self.room.threads;
        self.add(name, ty, bytes, || fill.bytes(ty, len as usize, threads))
    }

    fn add(
        &mut self,
        name: &str,
        ty: Type,
        bytes: u64,
        make: impl FnOnce() -> Result<Vec<u8>, InputError>,
    ) -> Result<Argument, InputError> {
        self.room.take(bytes)?;
        let contents = if self.room.is_outline { Vec::new() } else { make()? };
        Ok(Argument::Address(self.job.add_buffer(name, ty, contents).address))
    }

    fn made_up_buffer(
        &mut self,
        name: &str,
        (parameter, usage): (&Parameter, Usage),
        fill: Fill,
        holding: &str,
    ) -> Result<Argument, InputError> {
        let ty = usage.element();
        let len = parameter.stated_bytes.map_or(self.elements, |it| it.div_ceil(ty.bytes() as u64));
        let in_source = parameter.source_name.as_ref().filter(|it| *it != name);
        let called = in_source.map(|it| format!(" (`{it}`)")).unwrap_or_default();
        self.assumptions
            .push(format!("`{name}`{called} is {}[{len}], of {holding}", type_name(ty)));
        self.buffer(name, ty, len, fill)
    }

    fn make_up(
        &mut self,
        name: &str,
        parameter: &Parameter,
        usage: Usage,
    ) -> Result<Argument, InputError> {
        if parameter.is_pointer {
            let (fill, holding) = match usage {
                Usage { may_synchronise: true, .. } | Usage { is_read: false, .. } => {
                    (Fill::ZERO, "zeros")
                }
                Usage { scatters: true, .. } => (Fill::Iota, "0, 1, 2 and so on"),
                _ => (Fill::Hash, "whole numbers from 0 to 7"),
            };
            return self.made_up_buffer(name, (parameter, usage), fill, holding);
        }
        let value = match largest_value(parameter) {
            Some(_) if !usage.is_extent && !self.is_tiled => SMALL_COUNT,
            Some(largest) => self.extent.min(largest),
            None if parameter.ty.is_some() => 1,
            None => Err(InputError::new(format!("`{name}` is a struct, which cannot be made up"))
                .with_help("write a launch file, and give its `fields` there"))?,
        };
        self.assumptions.push(format!("`{name}` is {value}"));
        Ok(Argument::Number(Number::Integer(value.into())))
    }

    fn parse(
        &mut self,
        name: &str,
        text: &str,
        parameter: &Parameter,
        usage: Usage,
    ) -> Result<Argument, InputError> {
        let fill_of =
            |text| Number::parse(text).map(Fill::Constant).map_or_else(|| Fill::named(text), Ok);
        let argument = if let Some(number) = Number::parse(text) {
            Argument::Number(number)
        } else if let Some(fill) = text.strip_prefix("_:") {
            self.made_up_buffer(
                name,
                (parameter, usage),
                fill_of(fill)?,
                &format!("the fill `{fill}`"),
            )?
        } else if crate::has_extension(text, &["npy"]) {
            let array = Array::open(Path::new(text))?;
            self.add(name, array.element, array.bytes, || array.read())?
        } else {
            let (dtype, len, fill) = split_buffer(text).ok_or_else(|| {
                InputError::new(
                    "expected a number, `DTYPE[LEN]`, `DTYPE[LEN]:FILL`, a .npy file or `_`",
                )
            })?;
            self.buffer(name, super::type_named(dtype)?, len, fill_of(fill)?)?
        };
        argument.encode(parameter).map(Argument::Bytes)
    }
}

fn split_buffer(text: &str) -> Option<(&str, u64, &str)> {
    let (array, fill) = text.split_once(':').unwrap_or((text, "0"));
    let (dtype, len) = array.strip_suffix(']')?.split_once('[')?;
    Some((dtype, len.parse().ok()?, fill))
}
