//! The command's process: its allocator, and how it ends when memory runs out.

use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use mimalloc::MiMalloc;

/// mimalloc takes memory in huge pages. Page faults are otherwise half the time of a small check.
#[global_allocator]
static ALLOCATOR: Allocator = Allocator;
static HAS_RUN_OUT: AtomicBool = AtomicBool::new(false);

/// Notes a failure, and leaves it to the caller, who may have a better message.
struct Allocator;

#[inline]
fn noted(block: *mut u8) -> *mut u8 {
    if block.is_null() {
        HAS_RUN_OUT.store(true, Relaxed);
    }
    block
}

// SAFETY: each call goes to mimalloc with the same arguments, and returns what that does.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        noted(unsafe { MiMalloc.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        noted(unsafe { MiMalloc.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        noted(unsafe { MiMalloc.realloc(block, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { MiMalloc.dealloc(block, layout) }
    }
}

/// Rust aborts at a failed allocation that nothing handles. This makes that an error.
#[cfg(target_os = "linux")]
fn refuse_when_memory_runs_out() {
    const MESSAGE: &str = "error: out of memory; try a smaller launch, or fewer `--jobs`\n";
    let on_abort = || {
        if HAS_RUN_OUT.load(Relaxed) {
            // SAFETY: the pointer and the length are those of the message.
            unsafe { libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len()) };
            signal_hook::low_level::exit(warpsift::Status::Error.code().into());
        }
    };
    // SAFETY: the handler reads an atomic and calls `write` and `_exit`, which are safe in a signal.
    let _ = unsafe { signal_hook::low_level::register(libc::SIGABRT, on_abort) };
}

fn main() -> std::process::ExitCode {
    #[cfg(target_os = "linux")]
    refuse_when_memory_runs_out();
    warpsift::command::main(std::env::args_os()).into()
}
