//! The commands that build a HIP program with its device code as LLVM IR.
//!
//! An ordinary binary holds only machine code. So each source's device side is compiled to text, and
//! its host side embeds that text where the machine code would be.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use warpsift_ir::InputError;
use warpsift_readers::has_extension;

use crate::files::Scratch;
use crate::hipcc;

const SOURCES: [&str; 5] = ["hip", "cu", "cpp", "cc", "cxx"];
const FOR_LINKER: [&str; 3] = ["o", "a", "so"];

/// `run` gives whether a command ran to its end. So does this.
pub fn build(
    source: &Path,
    more: &[OsString],
    target: Option<&str>,
    folder: &Scratch,
    mut run: impl FnMut(Command) -> Result<bool, InputError>,
) -> Result<bool, InputError> {
    let is_file = |word: &OsString, extensions: &[&str]| {
        !word.to_string_lossy().starts_with('-') && has_extension(word, extensions)
    };
    let (sources, rest): (Vec<_>, Vec<_>) =
        more.iter().cloned().partition(|it| is_file(it, &SOURCES));
    let options = Vec::from_iter(rest.iter().filter(|it| !is_file(it, &FOR_LINKER)).cloned());
    let failed = |error| InputError::new(format!("cannot use the temporary folder: {error}"));
    let (place, here) = (folder.plain_path(), std::env::current_dir().unwrap_or_default());
    let mut linker = Command::new(hipcc::locate()?);
    for (index, source) in [source].into_iter().chain(sources.iter().map(Path::new)).enumerate() {
        let [code, embedded, object] = ["ll", "text", "o"].map(|it| format!("{index}.{it}"));
        let mut device = hipcc::command(source, target, &options)?;
        hipcc::emit_device_code(&mut device, &here, &place.join(&code));
        if !run(device)? {
            return Ok(false);
        }
        // The compiler records neither the text's length nor its end.
        let text = std::fs::read(folder.path().join(code)).map_err(failed)?;
        folder.write(&embedded, &[&text[..], &[0]].concat()).map_err(failed)?;
        let mut host = hipcc::command(source, target, &options)?;
        host.args(["--offload-host-only", "-c", "-Xclang", "-fcuda-include-gpubinary", "-Xclang"]);
        host.arg(place.join(embedded)).arg("-o").arg(place.join(&object));
        if !run(host)? {
            return Ok(false);
        }
        linker.arg(place.join(object));
    }
    linker.arg("-L").arg(&place).args(rest).args(["-lamdhip64", "-pthread"]);
    linker.args(["-Wno-unused-command-line-argument", "-o"]).arg(place.join("program"));
    run(linker)
}
