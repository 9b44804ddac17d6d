//! The queries that a thread answers itself. A framework makes a dozen for each operator.

use std::cell::Cell;

use crate::{index, wire};

thread_local! {
    /// The process that was told so, its thread's device, and that device's flags.
    static KNOWN: Cell<Option<[u32; 3]>> = const { Cell::new(None) };
}

/// Takes the last operands of [`wire::RETURN`].
pub fn remember(device: u64, flags: u64) {
    KNOWN.set(device.checked_sub(1).map(|it| [std::process::id(), it as u32, flags as u32]));
}

pub fn answer(&[function, _, _, a, b, c, ..]: &wire::Request) -> Option<u64> {
    let [process, device, flags] = KNOWN.get()?;
    let results = match function {
        index::cudaGetLastError | index::cudaPeekAtLastError => &[][..],
        index::cudaSetDevice if a as u32 == device => &[],
        index::cudaGetDevice => &[(a, device)],
        index::cuDevicePrimaryCtxGetState if a as u32 == device => &[(b, flags), (c, 1)],
        _ => return None,
    };
    if process != std::process::id() || results.iter().any(|&(out, _)| out == 0) {
        return None;
    }
    // SAFETY: the program gave these addresses for the purpose.
    results.iter().for_each(|&(out, value)| unsafe { (out as *mut u32).write_unaligned(value) });
    Some(0)
}
