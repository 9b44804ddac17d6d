//! What the fast pass proves, the precise pass confirms.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Err(problem) = warpsift_properties::fast_pass_agrees(bytes) {
        panic!("{problem}");
    }
});
