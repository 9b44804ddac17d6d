//! Finds NVIDIA's compiler, and compiles a CUDA source to PTX with it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use warpsift_ir::InputError;
use warpsift_readers::ptx::escaped_path;
use warpsift_readers::{Input, refuse_utf16};

use crate::files::Scratch;
use crate::process;

const HOW_TO_GET: &str = "install the CUDA toolkit, or run `pip install nvidia-cuda-nvcc \
    nvidia-cuda-runtime nvidia-cuda-cccl`; neither needs a GPU. Or check PTX that was compiled \
    elsewhere with `nvcc -ptx -lineinfo`";
const LIST_PYTHON_PACKAGES: &str = "import nvidia; print(*nvidia.__path__, sep='\\n')";

/// The nvcc on `PATH`, in `CUDA_HOME` or `CUDA_PATH`, or among Python's packages.
pub fn locate() -> Result<PathBuf, InputError> {
    let path = env::var_os("PATH").unwrap_or_default();
    let homes = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    let homes = homes.chain(std::iter::once_with(python_toolkits).flatten());
    env::split_paths(&path)
        .chain(homes.map(|home| home.join("bin")))
        .map(|folder| folder.join("nvcc").with_extension(env::consts::EXE_EXTENSION))
        .find(|nvcc| nvcc.is_file())
        .ok_or_else(|| {
            InputError::new("a CUDA source needs nvcc, and none was found").with_help(HOW_TO_GET)
        })
}

/// The folders inside the `nvidia` package, newest toolkit first.
fn python_toolkits() -> Vec<PathBuf> {
    // Keeps the working folder off Python's path, so that nothing in it is imported.
    let mut python = Command::new("python3");
    python.env("PYTHONSAFEPATH", "1").args(["-c", LIST_PYTHON_PACKAGES]);
    let (_, packages) = process::output(python, None).unwrap_or_default();
    let entries = packages.lines().flat_map(std::fs::read_dir).flatten().flatten();
    let mut toolkits: Vec<_> = entries.map(|entry| entry.path()).collect();
    toolkits.sort_by(|a, b| b.cmp(a));
    toolkits
}

/// The absolute path of a source. nvcc passes it through a shell, so some names are refused.
pub fn source_argument(source: &Path) -> Result<PathBuf, InputError> {
    Input::refuse_too_large(source)?;
    let shown = source.display();
    let absolute = source
        .canonicalize()
        .map_err(|error| InputError::new(format!("cannot read {shown}: {error}")))?;
    if absolute.to_string_lossy().contains(['$', '`', '"', '\n']) {
        let message = format!("nvcc would let a shell interpret the path of {shown}");
        return Err(InputError::new(message).with_help("rename it without $, ` or \""));
    }
    if absolute.is_file() {
        refuse_utf16(&shown.to_string(), &std::fs::read(&absolute).unwrap_or_default())?;
    }
    Ok(absolute)
}

/// Optimised PTX with line information, for an architecture such as `sm_90a`.
pub fn compile(source: &Path, architecture: &str) -> Result<Input, InputError> {
    let code = compile_with_absolute_path(source, architecture)?;
    // Findings then name the source as the user did, and read the same on every machine.
    let quoted = |path: &Path| format!("\"{}\"", escaped_path(path));
    let own_name = Path::new(source.file_name().unwrap_or_default());
    let text = code.text.replace(&quoted(&source_argument(source)?), &quoted(own_name));
    Ok(Input::new(&code.path, &text))
}

/// The PTX just as nvcc wrote it.
pub(crate) fn compile_with_absolute_path(
    source: &Path,
    architecture: &str,
) -> Result<Input, InputError> {
    let (absolute, nvcc) = (source_argument(source)?, locate()?);
    let folder = Scratch::new()?;
    let ptx = folder.plain_path().join("kernel.ptx");
    let mut command = Command::new(&nvcc);
    command.args(["-x", "cu", "-ptx", "-O3", "-lineinfo", &format!("-arch={architecture}"), "-o"]);
    command.args([&ptx, &absolute]);
    compiled("nvcc", command, source, &folder, &ptx)
}

/// Runs a compiler that writes `code` in `folder`, and names that after its source.
pub(crate) fn compiled(
    compiler: &str,
    mut command: Command,
    source: &Path,
    folder: &Scratch,
    code: &Path,
) -> Result<Input, InputError> {
    let (program, source) = (command.get_program().display().to_string(), source.display());
    command.env("TMPDIR", folder.plain_path());
    let (status, said) = process::output(command, Some(folder))
        .map_err(|error| InputError::new(format!("cannot run {program}: {error}")))?;
    if !status.success() {
        let message = format!("{compiler} could not compile {source}:\n{}", said.trim_end());
        return Err(InputError::new(message));
    }
    let name = format!("{source}.{}", code.extension().unwrap_or_default().display());
    Ok(Input::new(&name, &Input::open(code)?.text))
}
