//! The command, run as a user runs it, and the library's loading and rendering.

mod bad_input;
mod findings;
mod first_look;
mod folder;
mod launch_files;
mod litmus;
mod output;
mod rendering;
mod scenarios;
mod shards;
