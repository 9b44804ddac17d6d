//! Any text, read as PTX, is accepted or refused.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    warpsift_properties::reader_survives("ptx", bytes);
});
