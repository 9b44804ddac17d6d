//! The device code that a program registers or loads, and the PTX or LLVM IR in it.

pub mod cubin;
pub mod fatbin;

use warpsift_device::{Answer, Code};
use warpsift_ir::InputError;
use warpsift_models::targets::DEFAULT_ARCHITECTURE;
use warpsift_readers::{Input, launch, ptx};

use self::fatbin::{Entry, Payload, Reader};

/// In the private names of NVIDIA's device runtime, which rests on the driver's own code.
const OF_DEVICE_RUNTIME: &str = "_cuda_device_runtime_cu_";

/// A unit's text, the oldest architecture in that, and its kernels' symbols.
pub type Ptx = (Input, u32, Vec<String>);

/// One source, several that are linked, or one loaded image.
#[derive(Clone, Default)]
pub struct Unit {
    /// The entries of each source.
    pub(crate) members: Vec<Vec<Entry>>,
    /// Once it is read.
    pub ptx: Option<Ptx>,
    /// In place of all that, for a HIP source.
    pub llvm: Option<launch::Code>,
}

impl Unit {
    /// For sources whose containers lie at these addresses.
    pub fn of_containers(addresses: &[u64], read: Reader) -> Answer<Self> {
        let members = addresses.iter().map(|&it| fatbin::entries(read, it));
        Ok(Unit { members: members.collect::<Answer<_>>()?, ..Unit::default() })
    }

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

    /// Its PTX for a device, as a file of this name. `wanted` is the kernel that an error names.
    pub fn extract(&self, read: Reader, capability: u32, path: &str, wanted: &str) -> Answer<Ptx> {
        let (mut inputs, mut oldest) = (Vec::new(), u32::MAX);
        for entries in &self.members {
            let Some((mut text, architecture)) = best_text(entries, read, capability)? else {
                continue;
            };
            // Findings then name sources as the user does, and read the same on every machine.
            if let Ok(folder) = std::env::current_dir() {
                text = text.replace(&format!("\"{}/", ptx::escaped_path(&folder)), "\"");
            }
            if !text.contains(OF_DEVICE_RUNTIME) {
                inputs.push(Input::new(path, &text));
                oldest = oldest.min(architecture);
            }
        }
        let input = match &inputs[..] {
            [] => {
                let what =
                    if wanted.is_empty() { "a module".into() } else { format!("`{wanted}`") };
                Err(no_ptx(&what, self.members.first().map_or(&[], |it| it), capability))?
            }
            [only] => only.clone(),
            all => ptx::link(path, all)?,
        };
        let kernels = ptx::kernel_symbols(&input)?;
        Ok((input, oldest, kernels))
    }
}

/// The newest PTX that suits the device, or else that of the newest cubin which holds its own.
fn best_text(entries: &[Entry], read: Reader, capability: u32) -> Answer<Option<(String, u32)>> {
    let suitable = entries.iter().rev().filter(|it| it.architecture <= capability);
    let (texts, cubins): (Vec<_>, Vec<_>) = suitable.partition(|it| it.is_ptx);
    for entry in texts.into_iter().chain(cubins.into_iter().take(1)) {
        let bytes = match entry.payload {
            Payload::At(address, count) => entry.unpack(read(address, count)?)?,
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
