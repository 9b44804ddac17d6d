//! The device code that a program registers or loads, and the PTX or LLVM IR in it.

mod cubin;
mod fatbin;

use std::path::Path;

use warpsift_device::{Answer, Code, UnitId};
use warpsift_ir::{InputError, Program, Target};
use warpsift_readers::{Input, launch, llvm, ptx};

use self::fatbin::{Entry, Payload};
use super::DEFAULT_ARCHITECTURE;
use super::host::Process;

/// The version of a wrapper that lists the containers of separately compiled sources.
const LINKED: u64 = 2;
const WRAPPER_MAGIC: u32 = 0x4662_43b1;
const HIP_WRAPPER_MAGIC: u32 = 0x4849_5046;
/// In the private names of NVIDIA's device runtime, which rests on the driver's own code.
const OF_DEVICE_RUNTIME: &str = "_cuda_device_runtime_cu_";

/// One source, several that are linked, or one loaded image.
#[derive(Clone, Default)]
pub struct Unit {
    /// The entries of each source.
    members: Vec<Vec<Entry>>,
    /// Once it is read: its PTX, the oldest architecture in that, and its kernels' symbols.
    code: Option<(Input, u32, Vec<String>)>,
    /// In place of all that, for a HIP source.
    pub llvm: Option<launch::Code>,
}

impl Unit {
    /// The newest that its first source has PTX for, of those that are known.
    pub fn architecture(&self, is_known: impl Fn(u32) -> bool) -> Option<u32> {
        let newest = |entries: &Vec<Entry>| {
            let own = entries.iter().filter(|it| it.is_ptx).map(|it| it.architecture);
            own.clone().filter(|&it| is_known(it)).max().or(own.min())
        };
        newest(self.members.first()?)
    }

    pub fn link(&mut self, other: Unit) {
        self.members.extend(other.members);
    }
}

fn no_ptx(what: &str, entries: &[Entry], capability: u32) -> InputError {
    let own = entries.iter().find(|it| it.is_ptx).filter(|it| it.architecture > capability);
    match own {
        Some(Entry { architecture, .. }) => InputError::new(format!(
            "{what} was compiled for sm_{architecture}, which is newer than the target"
        ))
        .with_help(format!("give `--target sm_{architecture}`")),
        None => InputError::new(format!("the program holds only machine code for {what}"))
            .with_help(format!(
                "warpsift runs PTX: build its source again with `-lineinfo`, or with `-gencode \
             arch=compute_{capability},code=compute_{capability}`"
            )),
    }
}

impl Process<'_> {
    /// What nvcc's wrapper stands for. Its code is left in the program until it is needed.
    pub fn registered_unit(&self, wrapper: u64) -> Answer<Unit> {
        let [header, container, list] = self.words(wrapper)?;
        if header as u32 == HIP_WRAPPER_MAGIC {
            return Ok(Unit { llvm: Some(self.embedded_ir(container)?), ..Unit::default() });
        }
        let mut containers = vec![container];
        if header >> 32 == LINKED {
            containers.clear();
            while let [next @ (1..)] = self.words(list + 8 * containers.len() as u64)? {
                containers.push(next);
            }
        }
        let members =
            containers.into_iter().map(|it| fatbin::entries(&|at, count| self.read(at, count), it));
        Ok(Unit { members: members.collect::<Answer<_>>()?, ..Unit::default() })
    }

    fn embedded_ir(&self, address: u64) -> Answer<launch::Code> {
        let (text, program) = (self.read_string(address)?, Path::new(&self.settings.program));
        if !text.starts_with("; ModuleID") {
            let error = InputError::new("the program holds only machine code for its HIP kernels");
            return Err(error.with_help("give `warpsift run` its sources instead").into());
        }
        let path = format!("{}.ll", program.file_stem().unwrap_or_default().display());
        Ok(launch::Code::new(Input::new(&path, &text))?)
    }

    /// An image in the program's memory: a container or its wrapper, a cubin, or PTX.
    pub fn image_at(&self, address: u64) -> Answer<Unit> {
        let bytes = match self.ints(address)? {
            [WRAPPER_MAGIC] => return self.image_at(self.words::<2>(address)?[1]),
            [fatbin::MAGIC] => self.read(address, fatbin::bytes_of(self.words(address)?))?,
            [cubin::MAGIC] => self.read(address, cubin::bytes_of(self.words(address)?))?,
            _ => self.read_string(address)?.into_bytes(),
        };
        image(bytes)
    }

    /// The architecture of a unit's PTX, and the symbols of its kernels.
    pub fn outline(&mut self, unit: UnitId, wanted: &str) -> Answer<(u32, &[String])> {
        if self.units[unit].llvm.is_some() {
            return Ok((self.capability, &[]));
        }
        self.code(unit, wanted).map(|(_, architecture, kernels)| (*architecture, &kernels[..]))
    }

    fn code(&mut self, unit: UnitId, wanted: &str) -> Answer<&(Input, u32, Vec<String>)> {
        let code = match self.units[unit].code.take() {
            Some(code) => code,
            None => self.extract(&self.units[unit], wanted)?,
        };
        Ok(self.units[unit].code.insert(code))
    }

    fn extract(&self, unit: &Unit, wanted: &str) -> Answer<(Input, u32, Vec<String>)> {
        let name = Path::new(&self.settings.program).file_stem().unwrap_or_default();
        let (path, mut inputs, mut oldest) =
            (format!("{}.ptx", name.display()), Vec::new(), u32::MAX);
        for entries in &unit.members {
            let Some((mut text, architecture)) = self.best_text(entries)? else { continue };
            // Findings then name sources as the user does, and read the same on every machine.
            if let Ok(folder) = std::env::current_dir() {
                text = text.replace(&format!("\"{}/", ptx::escaped_path(&folder)), "\"");
            }
            if !text.contains(OF_DEVICE_RUNTIME) {
                inputs.push(Input::new(&path, &text));
                oldest = oldest.min(architecture);
            }
        }
        let input = match &inputs[..] {
            [] => {
                let what =
                    if wanted.is_empty() { "a module".into() } else { format!("`{wanted}`") };
                Err(no_ptx(&what, unit.members.first().map_or(&[], |it| it), self.capability))?
            }
            [only] => only.clone(),
            all => ptx::link(&path, all)?,
        };
        let kernels = ptx::kernel_symbols(&input)?;
        Ok((input, oldest, kernels))
    }

    /// The newest PTX that suits the device, or else that of the newest cubin which holds its own.
    fn best_text(&self, entries: &[Entry]) -> Answer<Option<(String, u32)>> {
        let suitable = entries.iter().rev().filter(|it| it.architecture <= self.capability);
        let (texts, cubins): (Vec<_>, Vec<_>) = suitable.partition(|it| it.is_ptx);
        for entry in texts.into_iter().chain(cubins.into_iter().take(1)) {
            let bytes = match entry.payload {
                Payload::At(address, count) => entry.unpack(self.read(address, count)?)?,
                Payload::Bytes(ref bytes) => entry.unpack(bytes.clone())?,
            };
            let text = match entry.is_ptx {
                true => Some(String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned()),
                false => cubin::ptx(&bytes),
            };
            if let Some(text) = text {
                return Ok(Some((text, entry.architecture)));
            }
        }
        Ok(None)
    }

    pub(super) fn read_unit(
        &mut self,
        unit: UnitId,
        target: &Target,
        wanted: &[&str],
        more: &str,
    ) -> Answer<Program> {
        let is_wanted = |name: &str| wanted.contains(&name);
        let mut program = if let Some(code) = &self.units[unit].llvm {
            llvm::read_kernels(&code.input, target, &is_wanted)?
        } else {
            let (mut input, ..) = self.code(unit, wanted.first().unwrap_or(&""))?.clone();
            if !more.is_empty() {
                input = Input::new(&input.path, &format!("{}{more}", input.text));
            }
            ptx::read_kernels(&input, target, &is_wanted).map_err(with_way_out)?
        };
        self.passes.run(&mut program);
        program.sources.files[0].owner = warpsift_ir::Owner::Toolkit;
        Ok(program)
    }
}

/// Names what a kernel is doing, where it calls a function that the driver would supply.
fn with_way_out(mut error: InputError) -> InputError {
    let (what, help) = match error.message.split('`').nth(1).unwrap_or_default() {
        "malloc" | "free" | "__cudaCDP2Malloc" | "__cudaCDP2Free" => {
            ("uses the device's heap", "allocate on the host, and pass the kernel a pointer")
        }
        "cudaGraphSetConditional" | "cudaGraphLaunch" => {
            ("steers a graph", "make the choice on the host")
        }
        name if name.starts_with("__cudaCDP") => {
            ("launches from the device", "launch the inner kernel from the host")
        }
        _ => return error,
    };
    error.message = format!("the kernel {what}, which is not modelled");
    error.with_help(help)
}

/// A container, a cubin or PTX.
pub fn image(bytes: Vec<u8>) -> Answer<Unit> {
    let entries = match bytes.first_chunk().map(|magic| u32::from_le_bytes(*magic)) {
        Some(fatbin::MAGIC) => {
            let part = |at: u64, count: u64| {
                let part = bytes.get(at as usize..).and_then(|rest| rest.get(..count as usize));
                part.map(<[u8]>::to_vec)
                    .ok_or_else(|| Code::InvalidImage.because("it is cut short"))
            };
            let mut entries = fatbin::entries(&part, 0)?;
            for entry in &mut entries {
                if let Payload::At(at, count) = entry.payload {
                    entry.payload = Payload::Bytes(part(at, count)?);
                }
            }
            entries
        }
        Some(cubin::MAGIC) => vec![Entry::plain(
            false,
            cubin::ptx(&bytes).map_or(0, |it| architecture_of(&it)),
            bytes,
        )],
        _ => {
            let text = String::from_utf8_lossy(&bytes);
            Code::InvalidImage
                .unless(text.contains(".version"), "it is no fatbin, cubin or PTX")?;
            vec![Entry::plain(true, architecture_of(&text), bytes)]
        }
    };
    Ok(Unit { members: vec![entries], ..Unit::default() })
}

fn architecture_of(text: &str) -> u32 {
    let named = text.lines().find_map(|line| line.trim_start().strip_prefix(".target"));
    let name = named.and_then(|rest| rest.split([',', ' ', '\t']).find(|it| !it.is_empty()));
    name.and_then(warpsift_models::targets::capability).unwrap_or(DEFAULT_ARCHITECTURE)
}

/// For a kernel of a linked program whose own source has no PTX.
pub fn no_ptx_for(symbol: &str, capability: u32) -> InputError {
    no_ptx(&format!("`{symbol}`"), &[], capability)
}
