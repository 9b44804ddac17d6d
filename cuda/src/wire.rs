//! What warpsift and the stand-in say to each other. Both are compiled with this file.
//!
//! Each thread of a process has a connection. It begins with a [`Greeting`] each way. Then each
//! request is followed by orders, which the thread answers with one word each, until the order to
//! return. A process's first connection lasts as long as the process does.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

pub const SOCKET_VARIABLE: &str = "WARPSIFT_SOCKET";
/// The exit status of a program that warpsift has hung up on.
pub const ABANDONED: i32 = 2;

/// A process's id, and the key that it was given, or 0 at first. The answer has warpsift's own id.
pub type Greeting = [u64; 2];
/// The most arguments that any function has.
pub const WORDS: usize = 24;
/// The function's place in `functions.txt` or one of the events below, the calling thread, the
/// number that ends its library's name, and its arguments.
pub type Request = [u64; 3 + WORDS];
/// One of the constants after those, and its operands.
pub type Order = [u64; 5];

/// Write a function and three arguments at this address, once the last one is known to have ended.
pub const NEXT_CALLBACK: u64 = u64::MAX;
/// An address, whether it is written, and the instruction. The answer is one of the next three.
pub const FAULT: u64 = u64::MAX - 1;
pub const NOT_A_GUARD: u64 = 0;
pub const RESUME: u64 = 1;
pub const RESUME_FOR_ONE_STEP: u64 = 2;
pub const STEPPED: u64 = u64::MAX - 2;
/// So many requests lie at this address. A large library makes tens of thousands.
pub const REGISTRATIONS: u64 = u64::MAX - 3;

/// Return this value to the caller. Unless the next operand is 0, the thread has no error, its device
/// is one less, and the one after holds that device's flags: it may answer such queries itself.
pub const RETURN: u64 = 0;
/// Start the thread that calls host functions.
pub const START_CALLBACKS: u64 = 1;
/// Map so many bytes, if possible at this address, of warpsift's file descriptor, from this offset.
pub const MAP: u64 = 2;
pub const UNMAP: u64 = 3;
/// Give the address of the driver's function whose name, of this many bytes, follows.
pub const FIND: u64 = 4;
/// Print this many bytes, which follow, in line with the program's own output.
pub const PRINT: u64 = 5;
/// Give the address of a C string with a backtrace of the call. Equal ones have one address.
pub const BACKTRACE: u64 = 6;
/// Give so many bytes at this address this protection.
pub const PROTECT: u64 = 7;
/// Take such bytes of a shared mapping out of the page tables. They keep their contents.
pub const FORGET: u64 = 8;

pub fn send<const N: usize>(mut socket: &UnixStream, words: [u64; N]) -> io::Result<()> {
    socket.write_all(words.map(u64::to_ne_bytes).as_flattened())
}

pub fn receive<const N: usize>(mut socket: &UnixStream) -> io::Result<[u64; N]> {
    let mut words = [[0; 8]; N];
    socket.read_exact(words.as_flattened_mut())?;
    Ok(words.map(u64::from_ne_bytes))
}
