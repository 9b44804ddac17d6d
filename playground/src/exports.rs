//! The module's interface, which `web/worker.js` calls. Only bytes cross it.

use std::cell::RefCell;

thread_local! {
    static REQUEST: RefCell<Vec<u8>> = RefCell::default();
}

// SAFETY: the host only copies these bytes, before it returns.
#[link(wasm_import_module = "host")]
unsafe extern "C" {
    safe fn reply(start: *const u8, len: usize);
    safe fn panicked(start: *const u8, len: usize);
}

/// Gives the place where the host is to write a request of this length.
#[unsafe(no_mangle)]
extern "C" fn reserve_request(len: usize) -> *mut u8 {
    REQUEST.set(vec![0; len]);
    REQUEST.with_borrow_mut(|request| request.as_mut_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn respond() {
    std::panic::set_hook(Box::new(|panic| {
        let message = panic.to_string();
        panicked(message.as_ptr(), message.len());
    }));
    crate::respond(&REQUEST.take(), &|json| reply(json.as_ptr(), json.len()));
}
