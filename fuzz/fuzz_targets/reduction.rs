//! The reduced search finds what brute force finds.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Err(problem) = warpsift_properties::reduction_agrees(bytes) {
        panic!("{problem}");
    }
});
