//! Tells warpsift of the program's accesses to pages that it has had protected.
//!
//! Only x86-64 lets a handler tell a write from a read, and resume for one instruction.

use std::cell::Cell;
use std::ffi::c_int;
use std::mem::transmute;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{connection, wire};

const TRAP: c_int = 5;
const SEGMENTATION_FAULT: c_int = 11;
pub const SIGNALS: [c_int; 2] = [TRAP, SEGMENTATION_FAULT];
/// The code of a fault in memory that is mapped.
const ACCESS_REFUSED: c_int = 2;
const WITH_INFORMATION: c_int = 4;
const NOT_DEFERRED: c_int = 0x4000_0000;
/// Handlers below it are the default and that of ignoring.
const FIRST_FUNCTION: usize = 2;

/// A `struct sigaction`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Action {
    handler: usize,
    mask: [u64; 16],
    flags: c_int,
    restorer: usize,
}

/// The start of a `siginfo_t`.
#[repr(C)]
struct Information {
    signal: c_int,
    error: c_int,
    code: c_int,
    address: u64,
}

/// The start of a `ucontext_t`, and where these registers lie in it on x86-64.
type Context = [u64; 28];
const INSTRUCTION: usize = 21;
const FLAGS: usize = 22;
const ERROR_CODE: usize = 24;
const IS_WRITE: u64 = 2;
const TRAP_FLAG: u64 = 0x100;
const IS_X86: bool = cfg!(target_arch = "x86_64");

type Handler = extern "C" fn(c_int, &Information, &mut Context);

unsafe extern "C" {
    safe fn sigaction(signal: c_int, new: Option<&Action>, old: Option<&mut Action>) -> c_int;
    safe fn raise(signal: c_int) -> c_int;
}

const DEFAULT: Action = Action { handler: 0, mask: [0; 16], flags: 0, restorer: 0 };
/// The program's own, for traps and for faults.
static DISPLACED: Mutex<[Action; 2]> = Mutex::new([DEFAULT; 2]);

/// All that has ever been guarded lies between these.
static LOWEST: AtomicUsize = AtomicUsize::new(usize::MAX);
static HIGHEST: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static IS_STEPPING: Cell<bool> = const { Cell::new(false) };
}

pub fn may_cover(address: usize, bytes: usize) -> bool {
    bytes > 0
        && address < HIGHEST.load(Relaxed)
        && address.saturating_add(bytes) > LOWEST.load(Relaxed)
}

/// Precedes each protection of some pages. The program may have set handlers of its own since the last.
pub fn install(address: usize, bytes: usize) {
    LOWEST.fetch_min(address, Relaxed);
    HIGHEST.fetch_max(address + bytes, Relaxed);
    let handler = handle as Handler as usize;
    let own = Action { handler, flags: WITH_INFORMATION | NOT_DEFERRED, ..DEFAULT };
    for (index, signal) in SIGNALS.into_iter().enumerate() {
        let mut old = DEFAULT;
        sigaction(signal, Some(&own), Some(&mut old));
        if let Some(mut displaced) = DISPLACED.lock().ok().filter(|_| old.handler != handler) {
            displaced[index] = old;
        }
    }
}

extern "C" fn handle(signal: c_int, information: &Information, context: &mut Context) {
    let is_ours = match signal {
        TRAP => end_step(context),
        _ => information.code == ACCESS_REFUSED && tell_of_fault(information.address, context),
    };
    if is_ours {
        return;
    }
    let action = DISPLACED.lock().map_or(DEFAULT, |all| all[usize::from(signal != TRAP)]);
    if action.handler < FIRST_FUNCTION {
        sigaction(signal, Some(&action), None);
        raise(signal);
    } else {
        // SAFETY: it was a handler, and one that takes only the signal ignores the rest.
        unsafe { transmute::<usize, Handler>(action.handler)(signal, information, context) };
    }
}

fn tell_of_fault(address: u64, context: &mut Context) -> bool {
    if !IS_X86 {
        return connection::tell(wire::FAULT, [address, 0, 0]) != wire::NOT_A_GUARD;
    }
    let is_write = context[ERROR_CODE] & IS_WRITE != 0;
    // A backtrace takes each address for that of the instruction after.
    context[INSTRUCTION] += 1;
    std::hint::black_box(&mut *context);
    let answer = connection::tell(wire::FAULT, [address, is_write.into(), context[INSTRUCTION]]);
    context[INSTRUCTION] -= 1;
    if answer == wire::RESUME_FOR_ONE_STEP {
        context[FLAGS] |= TRAP_FLAG;
        IS_STEPPING.set(true);
    }
    answer != wire::NOT_A_GUARD
}

fn end_step(context: &mut Context) -> bool {
    let was_stepping = IS_STEPPING.take();
    if was_stepping {
        context[FLAGS] &= !TRAP_FLAG;
        connection::tell(wire::STEPPED, [0; 3]);
    }
    was_stepping
}
