//! What warpsift and the stand-in say to each other. Both are compiled with this file.
//!
//! A process first sends its id. Then each request is followed by orders, which the process answers
//! with one word each, until the order to return.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

pub const SOCKET_VARIABLE: &str = "WARPSIFT_SOCKET";
/// The exit status of a program that warpsift has hung up on.
pub const ABANDONED: i32 = 2;

/// The function's place in `functions.txt`, the calling thread, and twelve words of arguments.
pub type Request = [u64; 14];
/// One of the constants below, and its operands.
pub type Order = [u64; 5];

/// Return this value to the caller.
pub const RETURN: u64 = 0;
/// Call this function with three arguments.
pub const CALL: u64 = 1;
/// Map memory, if possible at this address, of this size.
pub const MAP: u64 = 2;
pub const UNMAP: u64 = 3;
/// Give the address of the driver's function whose name lies here.
pub const FIND: u64 = 4;
/// Print this many bytes, which follow, in line with the program's own output.
pub const PRINT: u64 = 5;
/// Give the address of a C string with a backtrace of the call.
pub const BACKTRACE: u64 = 6;

pub fn send<const N: usize>(mut socket: &UnixStream, words: [u64; N]) -> io::Result<()> {
    socket.write_all(words.map(u64::to_ne_bytes).as_flattened())
}

pub fn receive<const N: usize>(mut socket: &UnixStream) -> io::Result<[u64; N]> {
    let mut words = [[0; 8]; N];
    socket.read_exact(words.as_flattened_mut())?;
    Ok(words.map(u64::from_ne_bytes))
}
