//! Each thread's connection to warpsift. A process that is forked gets connections of its own.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, IntoRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{orders, queries, wire};

unsafe extern "C" {
    fn fflush(file: *mut c_void) -> c_int;
    safe fn _exit(status: c_int) -> !;
}

struct Process {
    id: u32,
    key: u64,
    /// They wait for the first other call, so that a child can send them again.
    registrations: Vec<wire::Request>,
    sent: usize,
}

static PROCESS: Mutex<Process> =
    Mutex::new(Process { id: 0, key: 0, registrations: Vec::new(), sent: 0 });
static THREADS: AtomicU64 = AtomicU64::new(0);
/// The id of warpsift's process.
pub static SERVER: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static THREAD: u64 = THREADS.fetch_add(1, Relaxed);
    /// With the process that opened it. Destructors may still call, so it has none itself.
    static SOCKET: Cell<Option<(u32, RawFd)>> = const { Cell::new(None) };
    static CLOSER: Closer = const { Closer };
}

struct Closer;

impl Drop for Closer {
    fn drop(&mut self) {
        // SAFETY: only this thread had it.
        drop(SOCKET.take().map(|(_, socket)| unsafe { UnixStream::from_raw_fd(socket) }));
    }
}

fn process() -> MutexGuard<'static, Process> {
    PROCESS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A container's handle is the address of its wrapper.
pub fn register(request: &wire::Request) -> u64 {
    process().registrations.push(*request);
    request[3]
}

pub fn call(request: &mut wire::Request) -> u64 {
    request[1] = THREAD.with(|thread| *thread);
    socket().and_then(|socket| converse(&socket, request)).unwrap_or_else(|_| {
        // SAFETY: null asks for every open file.
        unsafe { fflush(std::ptr::null_mut()) };
        _exit(wire::ABANDONED)
    })
}

/// Tells of something that is no function's call.
pub fn tell(event: u64, operands: [u64; 3]) -> u64 {
    call(&mut request_of(event, operands))
}

fn request_of(event: u64, [a, b, c]: [u64; 3]) -> wire::Request {
    let mut request = [0; 3 + wire::WORDS];
    request[..6].copy_from_slice(&[event, 0, 0, a, b, c]);
    request
}

fn converse(socket: &UnixStream, request: &wire::Request) -> io::Result<u64> {
    wire::send(socket, *request)?;
    loop {
        match wire::receive::<5>(socket)? {
            [wire::RETURN, value, device, flags, _] => {
                queries::remember(device, flags);
                return Ok(value);
            }
            // SAFETY: warpsift passes on only what the program gave it for the purpose.
            order => wire::send(socket, [unsafe { orders::obey(order, socket) }?])?,
        }
    }
}

fn socket() -> io::Result<ManuallyDrop<UnixStream>> {
    let (mut process, id) = (process(), std::process::id());
    let socket = match SOCKET.get() {
        Some((owner, socket)) if owner == id => socket,
        _ => connect(&mut process, id)?,
    };
    // SAFETY: it stays open while this thread lives.
    let socket = ManuallyDrop::new(unsafe { UnixStream::from_raw_fd(socket) });
    let count = process.registrations.len();
    let sent = std::mem::replace(&mut process.sent, count);
    if let unsent @ [_, ..] = &process.registrations[sent..] {
        let operands = [unsent.as_ptr() as u64, unsent.len() as u64, 0];
        converse(&socket, &request_of(wire::REGISTRATIONS, operands))?;
    }
    Ok(socket)
}

fn connect(process: &mut Process, id: u32) -> io::Result<RawFd> {
    let path = std::env::var_os(wire::SOCKET_VARIABLE).ok_or(io::ErrorKind::NotFound)?;
    let socket = UnixStream::connect(path)?;
    if process.id != id {
        (process.id, process.key, process.sent) = (id, 0, 0);
        std::mem::forget(socket.try_clone()?);
    } else {
        // It fails only while the thread ends, and then the socket lasts as long as the process.
        let _ = CLOSER.try_with(|_| ());
    }
    wire::send(&socket, [id.into(), process.key])?;
    let [server, key]: wire::Greeting = wire::receive(&socket)?;
    SERVER.store(server, Relaxed);
    process.key = key;
    let socket = socket.into_raw_fd();
    SOCKET.set(Some((id, socket)));
    Ok(socket)
}
