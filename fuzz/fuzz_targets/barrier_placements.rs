//! Both passes and a static analysis agree on which placements of barriers race.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Err(problem) = warpsift_properties::placement_agrees(bytes) {
        panic!("{problem}");
    }
});
