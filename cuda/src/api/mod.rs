//! The functions of the runtime, the driver, cuBLAS and NVML, by name. Each file answers one family.
//!
//! Where the runtime and the driver have a function with the same arguments, one arm answers both:
//! a [`Call`]'s stem is its name without either prefix.

mod allocation;
mod blas;
mod capture;
mod contexts;
mod copies;
mod entry_points;
mod errors;
mod graph_nodes;
mod graphs;
mod hip;
mod kernels;
mod launches;
mod limits;
mod management;
mod modules;
mod pointers;
mod pools;
mod properties;
mod python;
mod refusals;
mod registration;
mod streams;
mod tensor_maps;
mod virtual_memory;

use std::collections::HashMap;

use warpsift_device::{
    Answer, Clock, Code, Device, Failure, Fault, Handle, Host, Resume, not_modelled,
};
use warpsift_ir::InputError;

use super::host::Process;
use super::stand_in::FUNCTIONS;
use super::{Settings, wire};

/// The devices, as one process sees them through NVIDIA's interfaces.
pub struct Runtime<'a> {
    pub device: Device<Process<'a>>,
    /// The thread for host functions has been started.
    pub calls_back: bool,
    threads: HashMap<u64, Thread>,
    contexts: contexts::Contexts,
    limits: limits::Limits,
    code: registration::Registry,
    pools: pools::Pools,
    mappings: virtual_memory::Mappings,
    blas: blas::Library,
    unfetched: Vec<refusals::UnfetchedError>,
    /// The streams and events that a query has found unfinished, each with that work.
    queried: Vec<(Handle, Clock)>,
    /// The thread that began each capture, and its mode, by its first stream.
    captures: HashMap<Handle, (u64, u32)>,
    /// Where data that was handed to the program lies in its memory.
    constants: HashMap<Vec<u8>, u64>,
    tensors: python::Tensors,
}

#[derive(Default)]
struct Thread {
    last_error: Option<Code>,
    /// The current one is last.
    contexts: Vec<Handle>,
    /// Its own default stream on each GPU.
    streams: HashMap<u32, Handle>,
    capture_mode: u32,
    is_for_callbacks: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Api {
    Runtime,
    Driver,
    Blas,
    Management,
}

#[derive(Clone, Copy)]
pub struct Call {
    api: Api,
    /// It was made to HIP, which is answered as the runtime is.
    is_hip: bool,
    /// Without the suffixes of its variant.
    name: &'static str,
    stem: &'static str,
    /// The number of its suffix, such as `_v2`, or 1.
    version: u8,
    /// It was made to a library of CUDA 12, where some functions of the same name differ.
    is_cuda_12: bool,
    /// The null stream is the thread's own.
    is_per_thread: bool,
    thread: u64,
    /// A 32-bit argument has rubbish in its upper half.
    words: [u64; wire::WORDS],
}

/// `None` when the function is not of the family.
type Family<'a> = fn(&mut Runtime<'a>, &Call) -> Answer<Option<()>>;

impl Call {
    fn new([function, thread, library, words @ ..]: wire::Request) -> Answer<Self> {
        let full = *FUNCTIONS.get(function as usize).ok_or(Failure::Ended)?;
        let shared = full.trim_end_matches("_ptsz").trim_end_matches("_ptds");
        let shared = shared.trim_end_matches("_spt");
        let numbered =
            shared.rsplit_once("_v").and_then(|(name, it)| Some((name, it.parse().ok()?)));
        let (name, version) = numbered.unwrap_or((shared, 1));
        let prefixes = [
            ("cublas", Api::Blas),
            ("cuda", Api::Runtime),
            ("__cuda", Api::Runtime),
            ("cu", Api::Driver),
            ("nvml", Api::Management),
            ("hip", Api::Runtime),
            ("__hip", Api::Runtime),
        ];
        let split = prefixes.into_iter().find_map(|(it, api)| Some((api, name.strip_prefix(it)?)));
        let (api, stem) = split.ok_or(Failure::Ended)?;
        let (is_cuda_12, is_per_thread) = (library == 12, shared != full);
        let is_hip = name.trim_start_matches('_').starts_with("hip");
        let call =
            Call { api, is_hip, name, stem, version, is_cuda_12, is_per_thread, thread, words };
        Ok(if is_hip { call.in_terms_of_cuda() } else { call })
    }

    fn is_driver(&self) -> bool {
        self.api == Api::Driver
    }

    /// As a report gives it.
    fn quoted(&self) -> String {
        format!("`{}`", self.name.trim_start_matches('_'))
    }
}

/// The two 32-bit fields in a word.
fn halves(word: u64) -> [u32; 2] {
    [word as u32, (word >> 32) as u32]
}

/// The cause and the way out, for what will never be modelled.
fn unsupported(call: &Call) -> Failure {
    let is_among = |parts: &[&str]| parts.iter().any(|part| call.stem.contains(part));
    let help = match call.api {
        Api::Blas => "of cuBLAS, only products of real matrices are; compute the rest on the host",
        _ if is_among(&["Tex", "Surf", "Array", "ChannelDesc"]) => {
            "textures and surfaces are not; read the memory through a pointer, or with `__ldg`"
        }
        _ if is_among(&["Ipc", "Shareable"]) => {
            "each process has devices of its own; use threads, and `--devices N`"
        }
        _ => return not_modelled(&call.quoted()),
    };
    InputError::new(format!("the program uses {}, which is not modelled", call.quoted()))
        .with_help(help)
        .into()
}

impl<'a> Runtime<'a> {
    pub fn new(settings: &'a Settings, process: u32) -> Answer<Self> {
        let mut host = Process::new(settings, process)?;
        let target = properties::choose_target(&mut host, false)?;
        Ok(Runtime {
            device: Device::new(host, target),
            calls_back: false,
            threads: Default::default(),
            contexts: Default::default(),
            limits: Default::default(),
            code: Default::default(),
            pools: Default::default(),
            mappings: Default::default(),
            blas: Default::default(),
            unfetched: Default::default(),
            queried: Default::default(),
            captures: Default::default(),
            constants: Default::default(),
            tensors: Default::default(),
        })
    }

    fn host(&self) -> &Process<'a> {
        &self.device.host
    }

    fn thread(&mut self, call: &Call) -> &mut Thread {
        self.threads.entry(call.thread).or_default()
    }

    /// What the function returns. An error other than [`Failure::Blocked`] ends the run.
    pub fn answer(&mut self, request: wire::Request, is_retry: bool) -> Answer<u64> {
        let [event, thread, _, a, b, c, ..] = request;
        let value = match event {
            wire::NEXT_CALLBACK => self.next_callback(thread, a, is_retry)?,
            wire::STEPPED => self.device.host_has_stepped().map(|()| 0)?,
            wire::REGISTRATIONS => {
                let words = self.host().read_words(a, b.saturating_mul(request.len() as u64))?;
                for request in words.as_chunks().0 {
                    self.call(*request)?;
                }
                0
            }
            wire::FAULT => {
                let is_in_callback =
                    self.threads.get(&thread).is_some_and(|it| it.is_for_callbacks);
                let fault = Fault { address: a, is_write: b != 0, instruction: c, is_in_callback };
                match self.device.host_faults(&fault)? {
                    None => wire::NOT_A_GUARD,
                    Some(Resume::Freely) => wire::RESUME,
                    Some(Resume::ForOneStep) => wire::RESUME_FOR_ONE_STEP,
                }
            }
            _ => self.call(request)?,
        };
        // That thread also looks after kernels that wait for the host.
        if !self.calls_back && (self.device.has_callback() || self.device.has_spinning_kernel()) {
            self.calls_back = true;
            self.host().start_callbacks()?;
        }
        Ok(value)
    }

    fn call(&mut self, request: wire::Request) -> Answer<u64> {
        let call = Call::new(request)?;
        let result = self.dispatch(&call);
        self.conclude(&call, result)
    }

    fn next_callback(&mut self, thread: u64, out: u64, is_retry: bool) -> Answer<u64> {
        self.threads.entry(thread).or_default().is_for_callbacks = true;
        if !is_retry {
            self.device.end_callback()?;
        }
        let callback = self.device.next_callback().ok_or(Failure::Blocked)?;
        self.host().write_words(out, &callback).map(|()| 0)
    }

    fn dispatch(&mut self, call: &Call) -> Answer<u64> {
        if call.api == Api::Management {
            return self.management_call(call);
        } else if let Some(value) = self.error_call(call)? {
            return Ok(value);
        } else if let Some(value) = self.registration_call(call)? {
            return Ok(value);
        }
        self.admit(call)?;
        if call.is_hip
            && let Some(value) = self.hip_call(call)?
        {
            return Ok(value);
        }
        let families: &[Family<'a>] = match call.api {
            Api::Blas => &[Self::blas_call],
            _ => &[
                Self::python_call,
                Self::launch_call,
                Self::stream_call,
                Self::copy_call,
                Self::context_call,
                Self::allocation_call,
                Self::pointer_call,
                Self::property_call,
                Self::kernel_call,
                Self::module_call,
                Self::capture_call,
                Self::graph_call,
                Self::node_call,
                Self::pool_call,
                Self::limit_call,
                Self::virtual_memory_call,
                Self::entry_point_call,
                Self::tensor_map_call,
            ],
        };
        for family in families {
            if family(self, call)?.is_some() {
                return Ok(0);
            }
        }
        Err(unsupported(call))
    }

    /// The address of these bytes in the program, for as long as it lasts.
    fn constant(&mut self, bytes: &[u8]) -> Answer<u64> {
        if let Some(&address) = self.constants.get(bytes) {
            return Ok(address);
        }
        let address = self.device.host.map(bytes.len() as u64 + 1)?;
        self.host().write(address, bytes)?;
        self.constants.insert(bytes.to_owned(), address);
        Ok(address)
    }

    /// Checks what a process that has ended had launched.
    pub fn finish(&mut self) -> Answer {
        self.report_unfetched()?;
        let kernels = self.device.finish()?;
        if kernels.is_empty() {
            return self.report_leaks(None);
        }
        let result = Ok(warpsift_sim::Report::never_started());
        let checked = warpsift_device::Checked::of_call(Default::default());
        self.device.host.report(warpsift_device::Checked { result, kernels, ..checked })
    }
}
