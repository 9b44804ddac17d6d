//! The C library's functions that would fail on a guarded page, or keep its fault from being handled.
//!
//! The system does not fault on such a page: it gives an error. So input and output there go through
//! a copy, which the program's own instructions make.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::guards;

const NEXT_LIBRARY: *mut c_void = usize::MAX as *mut c_void;
const UNBLOCK: c_int = 1;

type Function = extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize;
/// A `sigset_t`.
type Signals = [u64; 16];

/// The C library's own function. Its address is kept, since a signal handler may not look it up.
fn own(name: &CStr, known: &AtomicUsize) -> Function {
    if known.load(Relaxed) == 0 {
        // SAFETY: it is a C string.
        known.store(unsafe { crate::dlsym(NEXT_LIBRARY, name.as_ptr()) }.addr(), Relaxed);
    }
    // SAFETY: each takes its arguments in words, and ignores those past its own.
    unsafe { transmute(known.load(Relaxed)) }
}

/// Defines each function as `$body`, which is given the C library's and the arguments.
macro_rules! interpose {
    ($($($name:ident)+ => $body:expr;)*) => {$($(
        #[unsafe(no_mangle)]
        extern "C" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
            static KNOWN: AtomicUsize = AtomicUsize::new(0);
            let name = concat!(stringify!($name), "\0").as_ptr().cast::<c_char>();
            // SAFETY: it ends in a zero.
            let function = own(unsafe { CStr::from_ptr(name) }, &KNOWN);
            let body: fn(&dyn Fn([usize; 6]) -> usize, [usize; 6]) -> usize = $body;
            body(&|[a, b, c, d, e, f]| function(a, b, c, d, e, f), [a, b, c, d, e, f])
        }
    )+)*};
}

interpose! {
    read __read_chk pread pread64 recv => |call, words| input(call, words, 1, 1, words[2]);
    fread => |call, words| input(call, words, 0, words[1], words[2]);
    __fread_chk => |call, words| input(call, words, 0, words[2], words[3]);
    write pwrite pwrite64 send => |call, words| output(call, words, 1, words[2]);
    fwrite => |call, words| output(call, words, 0, words[1].saturating_mul(words[2]));
    writev => gathered_output;
    pthread_sigmask sigprocmask => keep_faults_unblocked;
}

/// `call` fills the buffer of argument `at` with up to `count` items of `size`, and returns how many.
fn input(
    call: &dyn Fn([usize; 6]) -> usize,
    mut words: [usize; 6],
    at: usize,
    size: usize,
    count: usize,
) -> usize {
    let (buffer, bytes) = (words[at], size.saturating_mul(count));
    if !guards::may_cover(buffer, bytes) {
        return call(words);
    }
    let mut copy = vec![0u8; bytes];
    words[at] = copy.as_mut_ptr().expose_provenance();
    let result = call(words);
    let filled = if result <= count { result * size } else { 0 };
    // SAFETY: the program gave that buffer to be filled.
    unsafe { (buffer as *mut u8).copy_from(copy.as_ptr(), filled) };
    result
}

fn copy_of(buffer: usize, bytes: usize) -> Option<Vec<u8>> {
    // SAFETY: the program gave that buffer to be read.
    let copy = || unsafe { std::slice::from_raw_parts(buffer as *const u8, bytes) }.to_vec();
    guards::may_cover(buffer, bytes).then(copy)
}

fn output(
    call: &dyn Fn([usize; 6]) -> usize,
    mut words: [usize; 6],
    at: usize,
    bytes: usize,
) -> usize {
    let copy = copy_of(words[at], bytes);
    words[at] = copy.as_ref().map_or(words[at], |it| it.as_ptr().expose_provenance());
    call(words)
}

/// C++'s streams write large blocks with this.
fn gathered_output(call: &dyn Fn([usize; 6]) -> usize, mut words: [usize; 6]) -> usize {
    let Ok(count @ 1..) = usize::try_from(words[2] as c_int) else { return call(words) };
    // SAFETY: the program gave that many addresses and sizes.
    let parts = unsafe { std::slice::from_raw_parts(words[1] as *const [usize; 2], count) };
    if !parts.iter().any(|&[buffer, bytes]| guards::may_cover(buffer, bytes)) {
        return call(words);
    }
    let copies = Vec::from_iter(parts.iter().map(|&[buffer, bytes]| copy_of(buffer, bytes)));
    let moved = |(&[buffer, bytes], copy): (&[usize; 2], &Option<Vec<u8>>)| {
        [copy.as_ref().map_or(buffer, |it| it.as_ptr().expose_provenance()), bytes]
    };
    let parts = Vec::from_iter(parts.iter().zip(&copies).map(moved));
    words[1] = parts.as_ptr().expose_provenance();
    call(words)
}

/// A fault in a thread that blocks its signal would end the program.
fn keep_faults_unblocked(call: &dyn Fn([usize; 6]) -> usize, mut words: [usize; 6]) -> usize {
    // SAFETY: the program gave a set, or null.
    let given = unsafe { (words[1] as *const Signals).as_ref() };
    let Some(mut signals) = given.copied().filter(|_| words[0] as c_int != UNBLOCK) else {
        return call(words);
    };
    guards::SIGNALS.iter().for_each(|signal| signals[0] &= !(1 << (signal - 1)));
    words[1] = (&raw const signals).expose_provenance();
    call(words)
}
