//! What a program loads in place of NVIDIA's libraries. `build.rs` compiles it.
//!
//! It knows no function's meaning: it sends each call to warpsift, and does what warpsift asks
//! until the answer comes. So a program that corrupts its heap or crashes loses no finding.

#[path = "../src/cuda/wire.rs"]
mod wire;

use std::backtrace::Backtrace;
use std::cell::RefCell;
use std::ffi::{c_char, c_int, c_void};
use std::io::{self, Read};
use std::mem::{ManuallyDrop, transmute};
use std::os::unix::net::UnixStream;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

unsafe extern "C" {
    static stdout: *mut c_void;
    fn fwrite(text: *const u8, size: usize, count: usize, file: *mut c_void) -> usize;
    fn fflush(file: *mut c_void) -> c_int;
    fn mmap(hint: u64, bytes: u64, protection: c_int, flags: c_int, file: c_int, at: i64) -> u64;
    fn munmap(address: u64, bytes: u64) -> c_int;
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: u64) -> u64;
    safe fn _exit(status: c_int) -> !;
}

const READ_AND_WRITE: c_int = 0x3;
const PRIVATE_AND_ANONYMOUS: c_int = 0x22;
const RESOLVE_LAZILY: c_int = 1;

/// With the process that opened it: one that is forked needs its own.
static CONNECTION: Mutex<Option<(u32, UnixStream)>> = Mutex::new(None);
static BACKTRACE: Mutex<String> = Mutex::new(String::new());
static THREADS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static THREAD: u64 = THREADS.fetch_add(1, Ordering::Relaxed);
    /// Never dropped, since a static object's destructor may still launch.
    static CONFIGURATIONS: RefCell<ManuallyDrop<Vec<Configuration>>> = RefCell::default();
}

/// Integers, pointers and small structs of them all travel in words, and the caller clears them
/// away. So one signature serves every function, and the words past its own go unused.
macro_rules! export {
    ($index:literal, $name:ident) => {
        export!($index, $name, a b c d e f g h i j k l);
    };
    ($index:literal, $name:ident, $($word:ident)*) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name($($word: u64),*) -> u64 {
            forward([$index, THREAD.with(|thread| *thread), $($word),*])
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/exports.rs"));

#[inline(never)]
fn forward(request: wire::Request) -> u64 {
    converse(request).unwrap_or_else(|_| {
        // SAFETY: null asks for every open file.
        unsafe { fflush(null_mut()) };
        _exit(wire::ABANDONED)
    })
}

fn converse(request: wire::Request) -> io::Result<u64> {
    let mut connection = CONNECTION.lock().map_err(|_| io::ErrorKind::Other)?;
    let process = std::process::id();
    let socket = match &mut *connection {
        Some((owner, socket)) if *owner == process => socket,
        other => &mut other.insert((process, connect(process)?)).1,
    };
    wire::send(socket, request)?;
    loop {
        match wire::receive::<5>(socket)? {
            [wire::RETURN, value, ..] => return Ok(value),
            // SAFETY: warpsift passes on only what the program gave it for the purpose.
            order => wire::send(socket, [unsafe { obey(order, socket) }?])?,
        }
    }
}

fn connect(process: u32) -> io::Result<UnixStream> {
    let path = std::env::var_os(wire::SOCKET_VARIABLE).ok_or(io::ErrorKind::NotFound)?;
    let socket = UnixStream::connect(path)?;
    wire::send(&socket, [process.into()])?;
    Ok(socket)
}

unsafe fn obey([order, a, b, c, d]: wire::Order, mut socket: &UnixStream) -> io::Result<u64> {
    // SAFETY: the caller vouches for the addresses.
    Ok(unsafe {
        match order {
            wire::CALL => {
                transmute::<*const (), extern "C" fn(u64, u64, u64)>(a as *const ())(b, c, d);
                0
            }
            wire::MAP => mmap(a, b, READ_AND_WRITE, PRIVATE_AND_ANONYMOUS, -1, 0),
            wire::UNMAP => munmap(a, b) as u64,
            wire::FIND => dlsym(dlopen(c"libcuda.so.1".as_ptr(), RESOLVE_LAZILY), a),
            wire::PRINT => {
                let mut text = vec![0; a as usize];
                socket.read_exact(&mut text)?;
                fwrite(text.as_ptr(), 1, text.len(), stdout) as u64
            }
            wire::BACKTRACE => {
                let mut kept = BACKTRACE.lock().map_err(|_| io::ErrorKind::Other)?;
                *kept = format!("{}\0", Backtrace::force_capture());
                kept.as_ptr() as u64
            }
            _ => Err(io::ErrorKind::InvalidData)?,
        }
    })
}

#[repr(C)]
struct Dim3([u32; 3]);

/// What stands between `<<<` and `>>>`.
type Configuration = (Dim3, Dim3, usize, u64);

#[unsafe(no_mangle)]
extern "C" fn __cudaPushCallConfiguration(
    grid: Dim3,
    block: Dim3,
    shared: usize,
    stream: u64,
) -> c_int {
    CONFIGURATIONS.with_borrow_mut(|stack| stack.push((grid, block, shared, stream)));
    0
}

#[unsafe(no_mangle)]
extern "C" fn __cudaPopCallConfiguration(
    grid: &mut Dim3,
    block: &mut Dim3,
    shared: &mut usize,
    stream: &mut u64,
) -> c_int {
    const MISSING_CONFIGURATION: c_int = 52;
    let Some(top) = CONFIGURATIONS.with_borrow_mut(|stack| stack.pop()) else {
        return MISSING_CONFIGURATION;
    };
    (*grid, *block, *shared, *stream) = top;
    0
}
