//! Turns any input into cases.
//!
//! An input gives a case for each target asked for, times each combination of a scenario's options
//! or each kernel of code that has no launch file.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use warpsift_ir::{InputError, Program, Target};
use warpsift_models::passes::Passes;
use warpsift_models::targets;
use warpsift_readers::launch::{
    Code, FirstLook, Kernels, LaunchFile, find_kernel, has_kernel, load_target,
};
use warpsift_readers::{Input, has_extension, ptx, sift};
use warpsift_sim::{Options, Simulator};

use crate::looks::Look;
use crate::{Case, Heading, Outcome, hipcc, nvcc, stated_launches};

/// What a CUDA source is compiled for when no target is named.
const DEFAULT_ARCHITECTURE: &str = "sm_90a";
const SOURCE_EXTENSIONS: [&str; 2] = ["cu", "hip"];
/// The name of the code on standard input.
const PIPED: &str = "-";

/// It can be read only once, and may be wanted for several targets.
static STANDARD_INPUT: LazyLock<Result<Input, InputError>> = LazyLock::new(|| {
    Input::open(Path::new("/dev/stdin")).map(|input| Input { path: "<stdin>".into(), ..input })
});

/// How to read inputs. The default takes each as it is written.
#[derive(Clone, Debug, Default)]
pub struct Loader {
    /// Names or target files. Each case runs on each, instead of on its own target.
    pub targets: Vec<String>,
    /// Keys and values: a field of the target, `passes.NAME`, or a scenario's option.
    pub settings: Vec<(String, String)>,
    /// Keeps only the case with this name.
    pub case: Option<String>,
    /// The launch of code that has no launch file.
    pub first_look: FirstLook,
    /// The PTX of a CUDA source names it by its absolute path, and not as the user did.
    pub keeps_absolute_paths: bool,
}

/// How many threads may fill a case's buffers.
type Threads = usize;

/// A case that is counted but may not have been read yet, so that a shard reads only its own and a
/// long list of launch files holds few buffers at once.
pub struct Pending {
    pub heading: Heading,
    load: Box<dyn FnOnce(Heading, Threads) -> Result<Case, InputError> + Send>,
    /// Of a first look, with the heading before it added its flags.
    look: Option<(Heading, Look)>,
    settings: Vec<(String, String)>,
}

impl Pending {
    fn new(
        heading: Heading,
        load: impl FnOnce(Heading, Threads) -> Result<Case, InputError> + Send + 'static,
    ) -> Self {
        Pending { heading, load: Box::new(load), look: None, settings: Vec::new() }
    }

    fn of_look(bare: Heading, look: Look) -> Self {
        let (mut heading, own) = (bare.clone(), look.clone());
        heading.flags.extend(look.flags());
        let pending = Pending::new(heading, move |heading, threads| own.case(heading, threads));
        Pending { look: Some((bare, look)), ..pending }
    }

    pub(crate) fn is_first_look(&self) -> bool {
        self.look.is_some()
    }

    /// If part of its launch is made up, tries other guesses, and keeps the one that shows a fault.
    pub fn with_best_guess(self, options: &Options) -> Self {
        let Some((bare, look)) = self.look else { return self };
        Pending { settings: self.settings, ..Pending::of_look(bare, look.most_telling(options)) }
    }

    pub(crate) fn failed(heading: Heading, error: InputError) -> Self {
        Pending::new(heading, |_, _| Err(error))
    }

    fn with_settings(self, loader: &Loader) -> Self {
        Pending { settings: loader.settings.clone(), ..self }
    }

    pub fn read(self) -> Result<Case, InputError> {
        self.read_on(1)
    }

    /// As [`Self::read`], with up to this many threads to fill large buffers.
    pub fn read_on(self, threads: usize) -> Result<Case, InputError> {
        Ok(Case { settings: self.settings, ..(self.load)(self.heading, threads)? })
    }

    /// As [`Self::read`], but a failure is the case's outcome.
    pub fn load(self) -> Result<Case, Box<Outcome>> {
        let heading = self.heading.clone();
        self.read().map_err(|error| Box::new(Outcome { heading, result: Err(error) }))
    }
}

impl Loader {
    /// The cases of a launch file, a scenario, PTX, LLVM IR, a CUDA source or a library scenario.
    pub fn load(&self, file: &str) -> Result<Vec<Case>, InputError> {
        load_all(self.list(file))
    }

    /// The cases of text in memory. Its path tells the language, and where its neighbours lie.
    pub fn load_text(&self, input: &Input) -> Result<Vec<Case>, InputError> {
        load_all(self.list_text(input))
    }

    /// As [`Self::load`], but an input that cannot be read is one case that fails.
    pub fn list(&self, file: &str) -> Vec<Pending> {
        self.list_from(file, None)
    }

    /// As [`Self::list`], for text in memory.
    pub fn list_text(&self, input: &Input) -> Vec<Pending> {
        self.list_from(&input.path, Some(input))
    }

    /// The program of each case. Code with no launch file gives each module, with no launch.
    pub fn programs(&self, file: &str) -> Result<Vec<(Heading, Program)>, InputError> {
        if is_code(file) {
            let mut programs = Vec::new();
            for request in self.requests(file, None) {
                let (modules, _) = request.modules()?;
                programs.extend(modules.into_iter().map(|it| (request.heading.clone(), it)));
            }
            return Ok(programs);
        }
        let program = |case: Case| Some((case.heading.clone(), case.program()?.clone()));
        Ok(self.load(file)?.into_iter().filter_map(program).collect())
    }

    /// The program of code and its one target, for a caller that makes the launches. `text` stands
    /// for the file's contents.
    pub fn code(
        &self,
        file: &str,
        text: Option<&Input>,
    ) -> Result<(Program, Arc<Target>), InputError> {
        match &self.requests(file, text)[..] {
            [request] => {
                let (modules, target) = request.modules()?;
                Ok((ptx::only_module(modules)?, target))
            }
            _ => Err(InputError::new("a launch runs on one target")),
        }
    }

    /// What the targets and the made-up launch's arguments would be, if they are files.
    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        let values = self.first_look.arguments.iter().filter_map(|text| text.rsplit('=').next());
        self.targets.iter().map(String::as_str).chain(values).map(Path::new)
    }

    fn list_from(&self, file: &str, text: Option<&Input>) -> Vec<Pending> {
        let is_wanted =
            |one: &Pending| self.case.as_ref().is_none_or(|name| *name == one.heading.name);
        let list = |request: Request| {
            let heading = request.heading.clone();
            match request.list() {
                Ok(cases) => {
                    cases.into_iter().filter(is_wanted).map(|it| it.with_settings(self)).collect()
                }
                Err(error) => vec![Pending::failed(heading, error)],
            }
        };
        let cases: Vec<_> = self.requests(file, text).into_iter().flat_map(list).collect();
        if !cases.is_empty() {
            return cases;
        }
        // Checking nothing must not pass for clean.
        let error = InputError::new(match &self.case {
            Some(name) => format!("{file} has no case called `{name}`"),
            None => format!("{file} has no case for that target"),
        });
        vec![Pending::failed(Heading::of_file(file), error)]
    }

    fn requests(&self, file: &str, text: Option<&Input>) -> Vec<Request> {
        let names = self.targets.iter().cloned().map(Some);
        let on_target = |target: Option<String>| {
            let mut heading = Heading::of_file(file);
            if let Some(name) = &target {
                heading.add_flag("--target", name);
                heading.name =
                    if self.targets.len() > 1 { format!("target={name}") } else { String::new() };
            }
            for (key, value) in &self.settings {
                heading.add_flag("--set", &format!("{key}={value}"));
            }
            Request { loader: self.clone(), target, text: text.cloned(), heading }
        };
        names.chain(self.targets.is_empty().then_some(None)).map(on_target).collect()
    }
}

fn load_all(cases: Vec<Pending>) -> Result<Vec<Case>, InputError> {
    cases.into_iter().map(Pending::read).collect()
}

fn is_code(file: &str) -> bool {
    file == PIPED || has_extension(file, &["ptx", "ll", "llir", "bc", "cu", "hip"])
}

pub(crate) fn is_scenario(file: &str) -> bool {
    has_extension(file, &["sift"]) || warpsift_scenarios::find(file).is_some()
}

/// A file, or else a scenario of the library by its name or its path there.
pub fn open(file: &str) -> Result<Input, InputError> {
    if file == PIPED {
        return STANDARD_INPUT.clone();
    }
    let path = Path::new(file);
    let is_users = path.extension().is_some() && path.exists();
    match warpsift_scenarios::find(file).filter(|_| !is_users) {
        Some(entry) => Ok(Input::new(entry.path, entry.text)),
        None => Input::open(path),
    }
}

fn unknown_input(file: &str) -> InputError {
    let launch = Path::new(file).join("launch.toml");
    if launch.is_file() {
        let help = format!("did you mean `{}`?", launch.display());
        return InputError::new(format!("{file} is a folder")).with_help(help);
    }
    InputError::new(format!("cannot tell what kind of input {file} is"))
        .with_help(
            "give a .toml, .sift, .ptx, .ll, .cu or .hip file, or a name from `warpsift scenarios`",
        )
        .suggesting(file, warpsift_scenarios::all().iter().map(|entry| entry.name))
}

/// One input on one target.
struct Request {
    loader: Loader,
    target: Option<String>,
    text: Option<Input>,
    heading: Heading,
}

impl Request {
    fn list(self) -> Result<Vec<Pending>, InputError> {
        let file = &self.heading.file;
        if is_code(file) {
            return self.with_text_read()?.first_looks();
        }
        if self.loader.first_look != FirstLook::default() {
            return Err(InputError::new(format!("{file} states its own launches")).with_help(
                "flags such as `--grid` and `--arg` are for a .ptx, .ll, .cu or .hip file",
            ));
        }
        // WebAssembly has no files for a launch file to name, and is smaller without its reader.
        if has_extension(file, &["toml"]) && cfg!(not(target_family = "wasm")) {
            return Ok(vec![Pending::new(self.heading.clone(), move |_, threads| {
                self.launch_file(threads)
            })]);
        }
        if is_scenario(file) { self.scenario() } else { Err(unknown_input(file)) }
    }

    /// Compiled code is wanted both for its kernels and for its comments.
    fn with_text_read(self) -> Result<Self, InputError> {
        let is_source = has_extension(&self.heading.file, &SOURCE_EXTENSIONS);
        if is_source { Ok(self) } else { Ok(Request { text: Some(self.input()?), ..self }) }
    }

    fn input(&self) -> Result<Input, InputError> {
        self.text.clone().map_or_else(|| open(&self.heading.file), Ok)
    }

    fn scenario(&self) -> Result<Vec<Pending>, InputError> {
        let settings = self.loader.settings.clone();
        let target =
            self.target.as_ref().map(|name| load_target(name, Path::new(""))).transpose()?;
        let request = sift::Request { target, settings, row: None };
        let pending = |case: sift::Case| {
            let mut heading = self.heading.clone();
            if !case.name.is_empty() {
                heading.add_flag("--case", &case.name);
                heading.add_name(&case.name);
            }
            Pending::new(heading, |heading, _| Ok(Case::of_scenario(heading, case)))
        };
        Ok(sift::read(&self.input()?, &request)?.into_iter().map(pending).collect())
    }

    fn compile(&self, source: &Path, own_target: Option<&str>) -> Result<Code, InputError> {
        let named = self.target.as_deref().or(own_target);
        if has_extension(source, &["hip"]) {
            return Code::new(hipcc::compile(source, named)?);
        }
        let is_architecture = |name: &&str| name.starts_with("sm_") && targets::named(name).is_ok();
        let architecture = named.filter(is_architecture).unwrap_or(DEFAULT_ARCHITECTURE);
        Code::new(match self.loader.keeps_absolute_paths {
            true => nvcc::compile_with_absolute_path(source, architecture)?,
            false => nvcc::compile(source, architecture)?,
        })
    }

    /// The target with the settings applied, and the passes that they switch on.
    fn configure(
        &self,
        code: &Code,
        own_target: impl FnOnce() -> Result<Target, InputError>,
    ) -> Result<(Arc<Target>, Passes), InputError> {
        let mut target = match &self.target {
            Some(name) => code.target_named(name, Path::new(""))?,
            None => own_target()?,
        };
        let passes = warpsift_models::apply_settings(&self.loader.settings, &mut target)?;
        Ok((Arc::new(target), passes))
    }

    fn launch_file(self, threads: Threads) -> Result<Case, InputError> {
        let input = self.input()?;
        let file = LaunchFile::parse(&input)?;
        let own_target = file.target_name()?;
        let code = file.code(|source| {
            has_extension(source, &SOURCE_EXTENSIONS).then(|| self.compile(source, own_target))
        })?;
        let (target, passes) = self.configure(&code[0], || file.target(&code[0]))?;
        let mut programs = file.programs(&code, &target)?;
        programs.iter_mut().for_each(|program| passes.run(program));
        file.preview(&programs, &target, Simulator::admit)?;
        Ok(Case::new(self.heading, file.job(programs, target, threads)?))
    }

    fn modules(&self) -> Result<(Vec<Program>, Arc<Target>), InputError> {
        let path = Path::new(&self.heading.file);
        let code = match self.text {
            None if has_extension(path, &SOURCE_EXTENSIONS) => self.compile(path, None)?,
            _ if self.heading.file == PIPED => Code::unnamed(self.input()?),
            _ => Code::new(self.input()?)?,
        };
        let wanted = self.loader.first_look.kernel.as_deref();
        let (target, passes) = self.configure(&code, || code.target())?;
        let mut modules = code.read_modules(&target, wanted.as_slice())?;
        modules.iter_mut().for_each(|program| passes.run(program));
        Ok((modules, target))
    }

    fn first_looks(&self) -> Result<Vec<Pending>, InputError> {
        let (modules, target) = self.modules()?;
        let (look, mut kernels) = (&self.loader.first_look, Vec::new());
        for whole in modules.into_iter().map(Kernels::new).map(Arc::new) {
            let program = whole.program();
            match &look.kernel {
                Some(name) => kernels.push((find_kernel(program, name)?, whole)),
                None => kernels.extend(program.kernels().map(|(id, _)| (id, whole.clone()))),
            }
        }
        if kernels.is_empty() {
            return Err(InputError::new(format!("{} has no kernel", self.heading.file)));
        }
        // A compiler takes a source in any encoding, and one that is not UTF-8 states no launch.
        let stated = self.input().map_or(Ok(Vec::new()), |input| stated_launches::of(&input))?;
        let is_named = |name: &String| kernels.iter().any(|it| has_kernel(it.1.program(), name));
        let unknown = stated.iter().filter_map(|it| it.kernel.as_ref()).find(|it| !is_named(it));
        if let Some(name) = unknown.filter(|_| look.kernel.is_none()) {
            find_kernel(kernels[0].1.program(), name)?;
        }
        let (are_several, mut cases) = (kernels.len() > 1, Vec::new());
        for (kernel, whole) in kernels {
            let is_of_it = |name: &String| find_kernel(whole.program(), name).ok() == Some(kernel);
            let own = stated.iter().filter(|it| it.kernel.as_ref().is_none_or(is_of_it));
            let mut looks = Vec::from_iter(own.map(|it| stated_launches::overridden(it, look)));
            looks.dedup();
            looks.extend(looks.is_empty().then(|| look.clone()));
            let count = looks.len();
            for (index, mut given) in looks.into_iter().enumerate() {
                let mut heading = self.heading.clone();
                if are_several {
                    let function = whole.program().function(kernel);
                    heading.add_name(&format!("kernel={}", function.name));
                    given.kernel = Some(function.symbol.clone());
                }
                if count > 1 {
                    heading.add_name(&format!("launch={}", index + 1));
                }
                let (kernels, target, assumptions) = (whole.clone(), target.clone(), Vec::new());
                cases.push(Pending::of_look(
                    heading,
                    Look { kernels, kernel, target, given, assumptions },
                ));
            }
        }
        Ok(cases)
    }
}
