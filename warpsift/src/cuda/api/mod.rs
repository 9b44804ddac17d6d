//! The runtime's functions, by name. Each file answers one family of them.

mod allocation;
mod copies;
mod device;
mod launches;
mod properties;
mod refusals;
mod registration;
mod streams;
mod tensor_maps;

use std::sync::LazyLock;

pub use refusals::UnfetchedError;
use warpsift_ir::InputError;

use super::failure::{Answer, Code, Failure, not_modelled};
use super::{Runtime, wire};

static FUNCTIONS: LazyLock<Vec<&str>> =
    LazyLock::new(|| include_str!("../../../stand-in/functions.txt").split_whitespace().collect());

/// How a runtime that is linked into the program begins to talk to the driver.
const DRIVER_GREETINGS: [&str; 3] = ["cuInit", "cuGetProcAddress", "cuDriverGetVersion"];

pub struct Call {
    /// Without the suffixes of its variant.
    name: &'static str,
    /// It has the suffix `_v2`.
    is_second_version: bool,
    /// The null stream is the thread's own.
    is_per_thread: bool,
    thread: u64,
    /// A 32-bit argument has rubbish in its upper half.
    words: [u64; 12],
}

/// `None` when the function is not of the family.
type Family<'a> = fn(&mut Runtime<'a>, &Call) -> Answer<Option<()>>;

impl Call {
    fn new([function, thread, words @ ..]: wire::Request) -> Answer<Self> {
        let full = *FUNCTIONS.get(function as usize).ok_or(Failure::Ended)?;
        let shared = full.trim_end_matches("_ptsz").trim_end_matches("_ptds");
        let name = shared.trim_end_matches("_v2");
        let (is_second_version, is_per_thread) = (name != shared, shared != full);
        Ok(Call { name, is_second_version, is_per_thread, thread, words })
    }
}

impl<'a> Runtime<'a> {
    /// What the function returns. An error ends the run.
    pub fn answer(&mut self, request: wire::Request) -> Answer<u64> {
        let call = Call::new(request)?;
        let code = match self.dispatch(&call) {
            Ok(value) => {
                self.note_fetched(&call);
                return Ok(value);
            }
            Err(Failure::Refused(code, reason)) => {
                self.refused(&call, code, &reason)?;
                code
            }
            Err(Failure::OutOfBounds(what)) => {
                self.refused_pointer(&call, &what)?;
                Code::InvalidValue
            }
            Err(fatal) => return Err(fatal),
        };
        self.last_errors.insert(call.thread, code);
        Ok(code as u64)
    }

    fn dispatch(&mut self, call: &Call) -> Answer<u64> {
        let code = || Code::of(call.words[0] as u32);
        let unknown = "unrecognized error code";
        match call.name {
            "cudaGetLastError" => Ok(self.last_errors.remove(&call.thread).map_or(0, |e| e as u64)),
            "cudaPeekAtLastError" => {
                Ok(self.last_errors.get(&call.thread).map_or(0, |&e| e as u64))
            }
            "cudaGetErrorName" => self.text(&code().map_or(unknown.into(), Code::name)),
            "cudaGetErrorString" => self.text(code().map_or(unknown, Code::text)),
            "__cudaRegisterFatBinary" => self.register_unit(call.words[0]),
            "__cudaInitModule" => self.initialise_unit(call.words[0]).map(|()| 1),
            _ => self.dispatch_by_family(call).map(|()| Code::Success as u64),
        }
    }

    fn dispatch_by_family(&mut self, call: &Call) -> Answer {
        let families: [Family<'a>; 8] = [
            Self::launch_call,
            Self::stream_call,
            Self::copy_call,
            Self::allocation_call,
            Self::registration_call,
            Self::device_call,
            Self::property_call,
            Self::driver_call,
        ];
        for family in families {
            if family(self, call)?.is_some() {
                return Ok(());
            }
        }
        if DRIVER_GREETINGS.contains(&call.name) {
            let message = format!(
                "the program calls `{}`: its CUDA runtime is linked statically, or it uses the \
                 driver's own interface, which is not modelled",
                call.name
            );
            Err(InputError::new(message).with_help("link it with `nvcc -cudart shared`"))?;
        }
        Err(not_modelled(&format!("`{}`", call.name)))
    }

    fn stream(&self, call: &Call, handle: u64) -> Answer<u64> {
        self.streams.resolve(handle, call.thread, call.is_per_thread)
    }

    /// The address of a C string in the program that lasts as long as it does.
    fn text(&mut self, text: &str) -> Answer<u64> {
        if let Some(&address) = self.texts.get(text) {
            return Ok(address);
        }
        let address = self.host.map(text.len() as u64 + 1)?;
        self.host.write(address, text.as_bytes())?;
        self.texts.insert(text.to_owned(), address);
        Ok(address)
    }
}
