//! What warpsift can ask of the program during a call.

use std::backtrace::Backtrace;
use std::collections::BTreeMap;
use std::ffi::{CString, c_int, c_void};
use std::io::{self, Read};
use std::mem::transmute;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use crate::{connection, guards, wire};

unsafe extern "C" {
    static stdout: *mut c_void;
    fn fwrite(text: *const u8, size: usize, count: usize, file: *mut c_void) -> usize;
    fn mmap(hint: u64, bytes: u64, protection: c_int, flags: c_int, file: c_int, at: u64) -> u64;
    fn munmap(address: u64, bytes: u64) -> c_int;
    fn mprotect(address: u64, bytes: u64, protection: c_int) -> c_int;
    fn madvise(address: u64, bytes: u64, advice: c_int) -> c_int;
    fn backtrace(frames: *mut usize, count: c_int) -> c_int;
}

const READ_AND_WRITE: c_int = 3;
const SHARED: c_int = 1;
const NOT_NEEDED: c_int = 4;
/// Calls whose innermost frames are these many alike have one backtrace.
const FRAMES: usize = 16;
/// As much as a thread of the C library's has.
const CALLBACK_STACK_BYTES: usize = 8 << 20;

static BACKTRACES: Mutex<BTreeMap<[usize; FRAMES], String>> = Mutex::new(BTreeMap::new());

pub unsafe fn obey([order, a, b, c, d]: wire::Order, mut socket: &UnixStream) -> io::Result<u64> {
    let mut attached = || {
        let mut bytes = vec![0; a as usize];
        socket.read_exact(&mut bytes).map(|()| bytes)
    };
    // SAFETY: the caller vouches for the addresses.
    Ok(unsafe {
        match order {
            wire::START_CALLBACKS => {
                let thread = std::thread::Builder::new().stack_size(CALLBACK_STACK_BYTES);
                thread.spawn(call_back).map(|_| 0)?
            }
            wire::MAP => {
                let path = format!("/proc/{}/fd/{c}", connection::SERVER.load(Relaxed));
                let file = std::fs::File::options().read(true).write(true).open(path)?;
                mmap(a, b, READ_AND_WRITE, SHARED, file.as_raw_fd(), d)
            }
            wire::UNMAP => munmap(a, b) as u64,
            wire::FORGET => madvise(a, b, NOT_NEEDED) as u64,
            wire::PROTECT => {
                guards::install(a as usize, b as usize);
                mprotect(a, b, c as c_int) as u64
            }
            wire::FIND => crate::find_in_driver(&CString::new(attached()?)?) as u64,
            wire::PRINT => {
                let text = attached()?;
                fwrite(text.as_ptr(), 1, text.len(), stdout) as u64
            }
            wire::BACKTRACE => {
                let mut frames = [0; FRAMES];
                backtrace(frames.as_mut_ptr(), FRAMES as c_int);
                let mut known = BACKTRACES.lock().map_err(|_| io::ErrorKind::Other)?;
                let text = || format!("{}\0", Backtrace::force_capture());
                known.entry(frames).or_insert_with(text).as_ptr() as u64
            }
            _ => Err(io::ErrorKind::InvalidData)?,
        }
    })
}

fn call_back() {
    loop {
        let mut next = [0u64; 4];
        connection::tell(wire::NEXT_CALLBACK, [next.as_mut_ptr() as u64, 0, 0]);
        // SAFETY: warpsift has written there a function that the program gave it, and its arguments.
        unsafe {
            let [function, a, b, c] = (&raw const next).read_volatile();
            transmute::<*const (), extern "C" fn(u64, u64, u64)>(function as *const ())(a, b, c);
        }
    }
}
