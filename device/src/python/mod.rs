//! What Python asks of a device, as JSON. `python/warpsift_hooks` is the other side.
//!
//! The device is either the stand-in's, which real CUDA tensors lie on, or one inside the
//! interpreter, for `simulate`. Both take the same requests.

pub mod arrays;
pub mod launch;
mod operators;
mod sources;

use std::collections::HashMap;

use crate::{
    Answer, CAPACITY, Callers, Checked, Device, Failure, Handle, Host, Kind, UnitId, unwritten,
};
use serde::Deserialize;
use serde_json::{Value, json};
use warpsift_ir::{InputError, Program};

pub use self::sources::supply_sources;

pub const DEFAULT_TARGET: &str = "sm_90";

/// Each is about the stream that comes with it.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Gives the target, and how many configurations of an autotuner to check.
    Describe {},
    /// Waits for all, and then takes up the runner's options.
    StartAfresh {},
    /// Reads compiled code. Gives its unit, and the sources that are in no file.
    Load {
        file: String,
        kernel: String,
    },
    Source {
        path: String,
        text: String,
    },
    Launch(Box<launch::Launch>),
    LeftOut {
        configurations: u64,
    },
    /// Gives the address of memory that nothing has written, and the bytes now in use.
    Allocate {
        bytes: u64,
        callers: Callers,
    },
    /// They are those of the next call of the runtime.
    Callers {
        callers: Callers,
    },
    Read(operators::Read),
    Write(operators::Write),
    /// In a graph's capture, an operator that is run at each of its launches.
    Defer {
        number: u64,
    },
    NextDeferred {},
    /// An operator on the host has read elements that nothing wrote.
    Unwritten {
        message: String,
        at: (String, u32),
    },
}

/// What a device's host keeps for a Python process.
#[derive(Default)]
pub struct Interpreter {
    programs: HashMap<UnitId, Program>,
    /// Of the sources that are in no file, by path.
    texts: HashMap<String, String>,
    callers: Callers,
}

pub trait PythonHost: Host {
    fn interpreter(&mut self) -> &mut Interpreter;
    fn new_unit(&mut self) -> UnitId;
}

impl Interpreter {
    pub fn program(&self, unit: UnitId) -> Option<Program> {
        self.programs.get(&unit).cloned()
    }

    pub fn supply_sources(&self, program: &mut Program) {
        supply_sources(program, |path| self.texts.get(path).cloned());
    }

    pub fn take_callers(&mut self) -> Callers {
        std::mem::take(&mut self.callers)
    }
}

impl Request {
    pub fn parse(text: &[u8]) -> Result<Self, InputError> {
        serde_json::from_slice(text)
            .map_err(|error| InputError::new(format!("cannot read a request of Python's: {error}")))
    }
}

pub fn answer<H: PythonHost>(
    device: &mut Device<H>,
    stream: Handle,
    request: Request,
) -> Answer<Value> {
    let runner = device.host.runner();
    runner.begin_request();
    // From now on the host knows that it is Python.
    device.host.interpreter();
    match request {
        Request::Describe {} => {
            let name = runner.target().0.unwrap_or(&device.target.name);
            let (target, autotune) = (&*device.target, runner.autotune());
            return Ok(json!({ "name": name, "target": target, "autotune": autotune }));
        }
        Request::StartAfresh {} => device.start_afresh()?,
        Request::Load { file, kernel } => {
            let (program, unit);
            ((program, device.target), unit) =
                (runner.read_kernel(&file, &kernel)?, device.host.new_unit());
            let files = program.sources.files.iter().filter(|file| file.text.is_none());
            let reply = json!([unit, Vec::from_iter(files.map(|file| &file.path))]);
            device.host.interpreter().programs.insert(unit, program);
            return Ok(reply);
        }
        Request::Source { path, text } => _ = device.host.interpreter().texts.insert(path, text),
        Request::Launch(launch) => launch.run(device, stream)?,
        Request::LeftOut { configurations } => runner.count_left_out(configurations),
        Request::Allocate { bytes, callers } => {
            let gpu = device.streams.get(stream)?.gpu;
            if bytes > CAPACITY.saturating_sub(device.memory.used_bytes(gpu)) {
                // Frees that are still queued make room.
                device.advance()?;
            }
            let address = device.memory.allocate(Kind::Device, gpu, bytes, callers)?;
            return Ok(json!([address, device.memory.used_bytes(gpu)]));
        }
        Request::Callers { callers } => device.host.interpreter().callers = callers,
        Request::Read(read) => return read.run(device, stream).map(Value::from),
        Request::Write(write) => write.run(device, stream)?,
        Request::Defer { number } => operators::defer(device, stream, number)?,
        Request::NextDeferred {} => return device.next_deferred().map(Value::from),
        Request::Unwritten { message, at } => {
            let policy = runner.options().note_policy;
            let report = unwritten::report(message, Some((at, "it is called here")), &policy);
            device.host.report(Checked::of_call(report))?;
        }
    }
    Ok(Value::Null)
}

/// A pair: the value, and the message of the exception to raise instead. A failure counts against
/// the run even if the program catches it.
pub fn reply<H: PythonHost>(device: &mut Device<H>, answer: Answer<Value>) -> Answer<String> {
    let runner = device.host.runner();
    let error = match answer {
        Ok(value) => return Ok(json!([value, null]).to_string()),
        Err(failure @ (Failure::Blocked | Failure::Gone)) => return Err(failure),
        // After a deadlock or a limit, which is reported already, the program goes on.
        Err(Failure::Ended | Failure::Faulted(_)) => {
            let failure = runner.take_failure().map(|it| runner.message_of(&it));
            return Ok(json!([null, failure]).to_string());
        }
        Err(Failure::Unsupported(error)) => error,
        Err(Failure::Refused(_, reason)) => InputError::new(reason),
        Err(Failure::OutOfBounds(what)) => InputError::new(format!("an operator is given {what}")),
    };
    let message = runner.message_of(&error);
    device.host.report(Checked::of_error(error)).map(|()| json!([null, message]).to_string())
}
