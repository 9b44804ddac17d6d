//! The command, run as a user runs it, and the library's loading and rendering.
#![allow(clippy::disallowed_methods)]

mod accepting;
mod bad_input;
mod contents;
mod coverage;
mod everyday_input;
mod findings;
mod first_look;
mod folder;
mod launch_files;
mod limits;
mod litmus;
mod machine_and_axioms;
mod output;
#[cfg(target_os = "linux")]
mod overwriting;
mod rendering;
mod scenarios;
mod search;
mod shards;
#[path = "../../../readers/tests/support/skip.rs"]
mod skip;
#[cfg(target_os = "linux")]
mod stopping;
#[cfg(target_os = "linux")]
mod sturdiness;
mod wording;
