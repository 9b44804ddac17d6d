//! What a program loads in place of NVIDIA's libraries. `build.rs` compiles it.
//!
//! Apart from a few queries, it knows no function's meaning: it sends each call to warpsift, and does what warpsift asks
//! until the answer comes. So a program that corrupts its heap or crashes loses no finding. Every
//! library passes its calls to the driver's, so that a process has one device.

mod c_library;
mod configurations;
mod connection;
mod guards;
mod orders;
mod queries;
#[allow(dead_code, reason = "the server uses the rest")]
#[path = "../src/wire.rs"]
mod wire;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute;
use std::sync::LazyLock;

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *const ();
    fn dladdr(address: *const (), info: &mut [*const c_char; 4]) -> c_int;
}

type Forward = extern "C" fn(&mut wire::Request) -> u64;

/// The driver's `warpsift_forward`, and the number that ends this library's own name.
static LIBRARY: LazyLock<(Forward, u64)> = LazyLock::new(|| {
    let mut info = [c"".as_ptr(); 4];
    // SAFETY: the driver's stand-in is this code, and the loader keeps the names of its libraries.
    let (forward, name) = unsafe {
        dladdr(find_in_driver as *const (), &mut info);
        (transmute(find_in_driver(c"warpsift_forward")), CStr::from_ptr(info[0]).to_string_lossy())
    };
    (forward, name.rsplit('.').next().and_then(|number| number.parse().ok()).unwrap_or(0))
});

fn find_in_driver(name: &CStr) -> *const () {
    const RESOLVE_LAZILY: c_int = 1;
    // SAFETY: both are C strings.
    unsafe { dlsym(dlopen(c"libcuda.so.1".as_ptr(), RESOLVE_LAZILY), name.as_ptr()) }
}

/// Integers, pointers and small structs of them all travel in words, and the caller clears them
/// away. So one signature serves every function, and the words past its own go unused.
macro_rules! export {
    ($index:literal, $name:ident) => {
        export!($index, $name, a b c d e f g h i j k l m n o p q r s t u v w x);
    };
    ($index:literal, $name:ident, $($word:ident)*) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name($($word: u64),*) -> u64 {
            pass_on(&mut [$index, 0, 0, $($word),*])
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/exports.rs"));

#[inline(never)]
fn pass_on(request: &mut wire::Request) -> u64 {
    request[2] = LIBRARY.1;
    LIBRARY.0(request)
}

#[unsafe(no_mangle)]
extern "C" fn warpsift_forward(request: &mut wire::Request) -> u64 {
    match REGISTRATIONS.contains(&request[0]) {
        true => connection::register(request),
        false => queries::answer(request).unwrap_or_else(|| connection::call(request)),
    }
}
