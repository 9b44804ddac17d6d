//! Any bytes, read as a fatbin, a cubin or a NumPy file, are accepted or refused.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    #[cfg(target_os = "linux")]
    warpsift_properties::containers::reader_survives(bytes);
});
