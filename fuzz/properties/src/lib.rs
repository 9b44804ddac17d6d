//! Generated programs, and what must hold of them, for tests, fuzz targets and campaigns.
//!
//! Each generator turns arbitrary bytes into a scenario, so a failure prints a file that
//! `warpsift check` runs as it stands.

#[cfg(target_os = "linux")]
pub mod containers;
mod handovers;
mod kernels;
#[cfg(target_os = "linux")]
pub mod messages;
mod oracles;
mod placements;
mod programs;
mod protocols;
mod readers;
mod relays;
mod script;
mod shape;
mod template;

use arbitrary::Unstructured;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

pub use oracles::Passed;
use oracles::Trial;
pub use placements::placement_agrees;
pub use readers::reader_survives;

/// A family of programs, and the oracles that it is held to.
pub struct Property {
    pub name: &'static str,
    generate: fn(&mut Unstructured) -> arbitrary::Result<String>,
    judge: fn(&mut Trial) -> Result<(), String>,
}

pub const KERNELS: Property =
    Property { name: "kernels", generate: kernels::kernel, judge: Trial::compare_passes };

pub const PROGRAMS: Property = Property {
    name: "programs",
    generate: programs::program,
    judge: |trial| trial.compare_passes().and_then(|()| trial.compare_jobs()),
};

pub const CONTENTS: Property = Property {
    name: "contents",
    generate: |bytes| match bytes.arbitrary()? {
        true => programs::program(bytes),
        false => kernels::kernel(bytes),
    },
    judge: Trial::compare_contents,
};

pub const RELAYS: Property = Property {
    name: "relays",
    generate: |bytes| relays::relay(4, bytes),
    judge: Trial::compare_passes,
};

pub const PROTOCOLS: Property = Property {
    name: "protocols",
    generate: |bytes| protocols::protocol(9, bytes),
    judge: Trial::compare_passes,
};

/// These two are small enough for brute force.
pub const SMALL_RELAYS: Property = Property {
    name: "small-relays",
    generate: |bytes| relays::relay(2, bytes),
    judge: Trial::compare_all,
};

pub const SMALL_PROTOCOLS: Property = Property {
    name: "small-protocols",
    generate: |bytes| protocols::protocol(6, bytes),
    judge: Trial::compare_all,
};

pub const PROPERTIES: [Property; 7] =
    [KERNELS, PROGRAMS, CONTENTS, RELAYS, PROTOCOLS, SMALL_RELAYS, SMALL_PROTOCOLS];

impl Property {
    pub fn program(&self, bytes: &[u8]) -> String {
        (self.generate)(&mut Unstructured::new(bytes)).expect("every choice has an alternative")
    }

    /// The error says which oracles disagree, and ends with the program.
    pub fn check(&self, program: &str) -> Result<Passed, String> {
        let judged = Trial::new(program)
            .and_then(|mut trial| (self.judge)(&mut trial).map(|()| trial.passed));
        judged.map_err(|problem| format!("{problem}\n\n{program}"))
    }
}

/// For a fuzz target. The first byte picks the property, and a disagreement is a panic.
pub fn fuzz(properties: &[Property], bytes: &[u8]) {
    if let [choice, rest @ ..] = bytes {
        let property = &properties[usize::from(*choice) % properties.len()];
        if let Err(problem) = property.check(&property.program(rest)) {
            panic!("{}: {problem}", property.name);
        }
    }
}

/// What stands in for a fuzzer's input where the run must be repeatable.
pub fn seeded_bytes(seed: u64) -> [u8; 2048] {
    let mut bytes = [0; 2048];
    ChaCha8Rng::seed_from_u64(seed).fill_bytes(&mut bytes);
    bytes
}
