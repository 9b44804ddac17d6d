//! On small programs both passes, the reduced search, brute force and the axioms agree.

#![no_main]

use warpsift_properties::{SMALL_PROTOCOLS, SMALL_RELAYS, fuzz};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fuzz(&[SMALL_RELAYS, SMALL_PROTOCOLS], bytes));
