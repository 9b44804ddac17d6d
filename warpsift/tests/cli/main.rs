//! The command, run as a user runs it, and the library's loading and rendering.

mod bad_input;
mod findings;
mod first_look;
mod folder;
mod launch_files;
mod litmus;
mod machine_and_axioms;
mod output;
mod rendering;
mod scenarios;
mod search;
mod shards;
#[cfg(target_os = "linux")]
mod sturdiness;
