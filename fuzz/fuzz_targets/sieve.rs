//! The fast pass changes no verdict, note or value, and known answers are found.

#![no_main]

use warpsift_properties::{CONTENTS, KERNELS, PROGRAMS, PROTOCOLS, RELAYS, fuzz};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    fuzz(&[KERNELS, PROGRAMS, CONTENTS, RELAYS, PROTOCOLS], bytes)
});
