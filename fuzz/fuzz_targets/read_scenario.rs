//! Any text, read as a scenario, is accepted or refused.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    warpsift_properties::reader_survives("sift", bytes);
});
