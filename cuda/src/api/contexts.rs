//! Choosing a GPU: the runtime's current device, the driver's contexts, and peer access.
//!
//! The contexts of one GPU share its memory and its default stream.

use std::collections::HashMap;

use warpsift_device::{Answer, Code, Failure, Handle, Kind, Ordinal};

use super::{Api, Call, Runtime, properties};

/// CUDA 13.0.
pub const VERSION: u32 = 13_000;
/// With 16 times a GPU's number, it is the handle of that GPU's primary context.
const PRIMARY: Handle = 0x800;
/// What `cudaGetDeviceFlags` always has.
const MAPS_HOST_MEMORY: u32 = 8;
/// The driver's calls that need no context begin with one of these.
const WITHOUT_CONTEXT: [&str; 24] = [
    "Init",
    "Driver",
    "Device",
    "Ctx",
    "Get",
    "Library",
    "Kernel",
    "Pointer",
    "Graph",
    "Stream",
    "Event",
    "MemAddress",
    "MemCreate",
    "MemRelease",
    "MemMap",
    "MemUnmap",
    "MemSetAccess",
    "MemGetAllocation",
    "MemPool",
    "MemFree",
    "Logs",
    "ModuleGetLoadingMode",
    "ThreadExchange",
    "TensorMap",
];

#[derive(Default)]
pub struct Contexts {
    is_initialised: bool,
    /// Those that the program has created.
    created: HashMap<Handle, Ordinal>,
    /// How often each GPU's primary context is retained. The runtime counts once.
    retained: HashMap<Ordinal, u32>,
    flags: HashMap<Ordinal, u32>,
}

pub(super) fn primary(gpu: Ordinal) -> Handle {
    PRIMARY + 16 * u64::from(gpu)
}

impl Runtime<'_> {
    pub(super) fn ordinal(&self, word: u64) -> Answer<Ordinal> {
        let count = self.host().settings.devices;
        let rule = format!("there is no such device: `--devices` is {count}");
        Code::InvalidDevice.unless((word as u32) < count, &rule).map(|()| word as u32)
    }

    fn gpu_of(&self, context: Handle) -> Answer<Ordinal> {
        let count = self.host().settings.devices;
        let own = (0..count).find(|&gpu| primary(gpu) == context);
        own.or(self.contexts.created.get(&context).copied())
            .ok_or_else(|| Code::InvalidContext.no_such("context"))
    }

    /// The calling thread's.
    pub(super) fn gpu(&self, call: &Call) -> Ordinal {
        self.context(call).and_then(|context| self.gpu_of(context).ok()).unwrap_or(0)
    }

    pub(super) fn context(&self, call: &Call) -> Option<Handle> {
        self.threads.get(&call.thread)?.contexts.last().copied()
    }

    /// The GPU of a context, or of the current one for null.
    fn gpu_in(&self, call: &Call, context: Handle) -> Answer<Ordinal> {
        self.gpu_of(if context == 0 { self.context(call).unwrap_or(0) } else { context })
    }

    fn make_current(&mut self, call: &Call, context: Handle) {
        let stack = &mut self.thread(call).contexts;
        stack.pop();
        stack.extend((context != 0).then_some(context));
    }

    fn use_primary(&mut self, call: &Call, gpu: Ordinal) {
        let count = self.contexts.retained.entry(gpu).or_default();
        *count = 1.max(*count);
        self.make_current(call, primary(gpu));
    }

    /// The last operands of [`crate::wire::RETURN`].
    pub fn local_answers(&self, thread: u64) -> [u64; 2] {
        let own = self.threads.get(&thread).filter(|it| it.last_error.is_none());
        let context = own.and_then(|it| it.contexts.last()).filter(|_| self.unfetched.is_empty());
        let is_active = |gpu: &Ordinal| self.contexts.retained.get(gpu).is_some_and(|&it| it > 0);
        let gpu = context.and_then(|&it| self.gpu_of(it).ok().filter(|&gpu| primary(gpu) == it));
        let flags = |gpu| self.contexts.flags.get(&gpu).copied().unwrap_or(0);
        gpu.filter(is_active).map_or([0; 2], |gpu| [gpu + 1, flags(gpu)].map(u64::from))
    }

    /// What comes before every call: the first chooses the target, and a failed GPU refuses most.
    pub(super) fn admit(&mut self, call: &Call) -> Answer {
        let is_among = |starts: &[&str]| starts.iter().any(|start| call.stem.starts_with(start));
        if !self.contexts.is_initialised {
            if call.is_driver() && call.stem != "Init" {
                let is_allowed =
                    is_among(&["DriverGetVersion", "GetProcAddress", "GetExportTable", "Logs"]);
                return Code::NotInitialised.unless(is_allowed, "`cuInit` has not been called");
            }
            self.device.target = properties::choose_target(&mut self.device.host, call.is_hip)?;
            self.device.memory.has_48_bit_addresses = self.device.target.name.starts_with("gfx");
            self.contexts.is_initialised = true;
        }
        let is_query = is_among(&[
            "GetDevice",
            "DeviceGet",
            "DriverGet",
            "RuntimeGet",
            "SetDevice",
            "DeviceCan",
        ]);
        if self.context(call).is_none() {
            match call.api {
                Api::Driver
                    if is_among(&WITHOUT_CONTEXT) && !call.stem.starts_with("StreamCreate") => {}
                Api::Driver => {
                    Err(Code::InvalidContext.because("the thread has no current context"))?
                }
                _ if is_query => {}
                _ => self.use_primary(call, 0),
            }
        }
        let is_restricted = !is_query && self.thread(call).is_for_callbacks;
        Code::NotPermitted.unless(!is_restricted, "a host function may not use the device")?;
        let passes = is_query
            || is_among(&["DeviceReset", "DevicePrimaryCtx", "Init", "Get", "Warpsift"])
            || (is_among(&["Ctx"]) && call.stem != "CtxSynchronize");
        let fault = self.device.fault_of(self.gpu(call)).filter(|_| !passes);
        fault.map_or(Ok(()), |code| Err(Failure::Faulted(code)))
    }

    pub(super) fn context_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let [a, b, c, d, e, ..] = call.words;
        let gpu = self.gpu(call);
        match call.stem {
            "Init" => Code::InvalidValue.unless(a as u32 == 0, "the flags must be 0")?,
            "GetDeviceCount" | "DeviceGetCount" => {
                self.host().write_int(a, self.host().settings.devices)?
            }
            "GetDevice" => self.host().write_int(a, gpu)?,
            "ChooseDevice" => self.host().write_int(a, 0)?,
            "DeviceGet" => self.host().write_int(a, self.ordinal(b)?)?,
            "SetDevice" => self.use_primary(call, self.ordinal(a)?),
            "InitDevice" => _ = self.ordinal(a)?,
            "DriverGetVersion" | "RuntimeGetVersion" => self.host().write_int(a, VERSION)?,
            "SetDeviceFlags" | "CtxSetFlags" => _ = self.contexts.flags.insert(gpu, a as u32),
            "DevicePrimaryCtxSetFlags" => {
                _ = self.contexts.flags.insert(self.ordinal(a)?, b as u32)
            }
            "GetDeviceFlags" | "CtxGetFlags" => {
                let always = if call.is_driver() { 0 } else { MAPS_HOST_MEMORY };
                self.host().write_int(a, self.contexts.flags.get(&gpu).unwrap_or(&0) | always)?;
            }
            "DeviceReset" | "ThreadExit" => self.reset(gpu)?,
            "DevicePrimaryCtxReset" => self.reset(self.ordinal(a)?)?,
            "DevicePrimaryCtxRetain" => {
                *self.contexts.retained.entry(self.ordinal(b)?).or_default() += 1;
                self.host().write_word(a, primary(b as u32))?;
            }
            "DevicePrimaryCtxRelease" => {
                let count = self.contexts.retained.entry(self.ordinal(a)?).or_default();
                *count = count
                    .checked_sub(1)
                    .ok_or_else(|| Code::InvalidContext.because("it is not retained"))?;
            }
            "DevicePrimaryCtxGetState" => {
                let of = |all: &HashMap<_, u32>| all.get(&(a as u32)).copied().unwrap_or(0);
                self.ordinal(a)?;
                self.host().write_int(b, of(&self.contexts.flags))?;
                self.host().write_int(c, of(&self.contexts.retained).min(1))?;
            }
            "CtxCreate" => {
                let device = self.ordinal([c, c, e, d][usize::from(call.version - 1).min(3)])?;
                let context = self.device.streams.new_handle();
                self.host().write_word(a, context)?;
                self.contexts.created.insert(context, device);
                self.thread(call).contexts.push(context);
            }
            "CtxDestroy" => self.destroy_context(call, a)?,
            "CtxGetCurrent" => self.host().write_word(a, self.context(call).unwrap_or(0))?,
            "CtxSetCurrent" if a == 0 => self.make_current(call, 0),
            "CtxSetCurrent" => self.gpu_of(a).map(|_| self.make_current(call, a))?,
            "CtxPushCurrent" => self.gpu_of(a).map(|_| self.thread(call).contexts.push(a))?,
            "CtxPopCurrent" => {
                self.gpu_in(call, 0)?;
                let context = self.thread(call).contexts.pop();
                self.host().offer_word(a, context.unwrap_or(0))?;
            }
            "CtxGetDevice" => {
                // A program may ask this to learn whether it has a context.
                let found = self.gpu_in(call, if call.version > 1 { b } else { 0 });
                self.host().write_int(a, found.map_err(|_| Code::InvalidContext.because(""))?)?;
            }
            "CtxGetApiVersion" => {
                self.gpu_in(call, a).and_then(|_| self.host().write_int(b, 3020))?
            }
            "CtxGetId" => self
                .host()
                .write_word(b, if a == 0 { self.context(call).unwrap_or(0) } else { a })?,
            "CtxSynchronize" => {
                self.wait_for_gpu(self.gpu_in(call, if call.version > 1 { a } else { 0 })?)?
            }
            "DeviceSynchronize" | "ThreadSynchronize" => self.wait_for_gpu(gpu)?,
            "DeviceCanAccessPeer" => {
                self.host().write_int(a, u32::from(self.ordinal(b)? != self.ordinal(c)?))?
            }
            "DeviceGetP2PAttribute" => {
                Code::InvalidDevice
                    .unless(self.ordinal(c)? != self.ordinal(d)?, "the two are one device")?;
                // Access is supported, and so are atomics.
                self.host().write_int(a, u32::from([2, 3].contains(&(b as u32))))?;
            }
            "DeviceEnablePeerAccess" => self.set_peer_access(gpu, self.ordinal(a)?, true)?,
            "DeviceDisablePeerAccess" => self.set_peer_access(gpu, self.ordinal(a)?, false)?,
            "CtxEnablePeerAccess" => self.set_peer_access(gpu, self.gpu_of(a)?, true)?,
            "CtxDisablePeerAccess" => self.set_peer_access(gpu, self.gpu_of(a)?, false)?,
            _ => return Ok(None),
        }
        Ok(Some(()))
    }

    pub(super) fn wait_for_gpu(&mut self, gpu: Ordinal) -> Answer {
        let streams = &mut self.device.streams;
        let is_on_it = |stream: &u64| streams.get(*stream).is_ok_and(|it| it.gpu == gpu);
        let captured = Vec::from_iter(self.captures.keys().copied().filter(is_on_it));
        self.device.streams.refuse_during(|origin| captured.contains(&origin))?;
        self.device.wait(&self.device.streams.all_on(gpu))
    }

    fn set_peer_access(&mut self, user: Ordinal, owner: Ordinal, is_enabled: bool) -> Answer {
        Code::PeerAccessUnsupported.unless(user != owner, "a device is not its own peer")?;
        // Queued kernels are held to the access that they were launched with.
        self.device.advance()?;
        let users = self.device.memory.peers.entry(owner).or_default();
        match (*users >> user & 1 != 0, is_enabled) {
            (true, true) => Err(Code::PeerAccessAlreadyEnabled.because("")),
            (false, false) => Err(Code::PeerAccessNotEnabled.because("it was not enabled")),
            _ => {
                *users ^= 1 << user;
                Ok(())
            }
        }
    }

    fn destroy_context(&mut self, call: &Call, context: Handle) -> Answer {
        let gpu = self.contexts.created.get(&context).copied();
        let gpu = gpu.ok_or_else(|| Code::InvalidContext.no_such("context"))?;
        let is_retained = self.contexts.retained.get(&gpu).is_some_and(|&count| count > 0);
        let is_last =
            !is_retained && self.contexts.created.values().filter(|&&it| it == gpu).count() == 1;
        if is_last {
            self.reset(gpu)?
        } else {
            self.wait_for_gpu(gpu)?
        }
        self.contexts.created.remove(&context);
        self.thread(call).contexts.pop_if(|current| *current == context);
        Ok(())
    }

    fn reset(&mut self, gpu: Ordinal) -> Answer {
        self.device.wait_despite_faults(&self.device.streams.all_on(gpu))?;
        self.report_leaks(Some(gpu))?;
        let in_host = self.device.reset(gpu)?;
        self.device.update_guards()?;
        self.code.forget_kernels();
        let mut mapped = in_host.into_iter().filter(|(_, it)| it.kind != Kind::Registered);
        mapped.try_for_each(|(address, _)| self.device.host.unmap(address))
    }
}
