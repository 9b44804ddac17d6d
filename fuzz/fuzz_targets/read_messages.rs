//! Any calls that a stand-in may forward are answered or refused.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    #[cfg(target_os = "linux")]
    warpsift_properties::messages::server_survives(bytes);
});
