//! The machine gives the outcomes that the axioms allow, on a target of each vendor.

#![no_main]

use std::sync::LazyLock;

use warpsift::litmus::differential::Oracle;

static ORACLES: LazyLock<[Oracle; 2]> =
    LazyLock::new(|| ["sm_90", "gfx942"].map(|name| Oracle::new(name).expect("a built-in target")));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let [choice, rest @ ..] = bytes
        && let Err(problem) = ORACLES[usize::from(choice % 2)].fuzz(rest)
    {
        panic!("{problem}");
    }
});
