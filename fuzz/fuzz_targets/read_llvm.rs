//! Any text, read as LLVM IR, is accepted or refused.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    warpsift_properties::reader_survives("ll", bytes);
});
