//! The example pass as a command, for `warpsift fuzz --pass`. The pass itself is in
//! `src/pass_fuzz/example.rs`.

use clap::Parser;
use warpsift::pass_fuzz::{Policy, Sequence};

/// Reads programs, one JSON object a line, and prints each with barriers
#[derive(Parser)]
struct Arguments {
    policy: Policy,
}

fn main() -> std::io::Result<()> {
    let policy = Arguments::parse().policy;
    for line in std::io::stdin().lines() {
        let program: Sequence = serde_json::from_str(&line?)?;
        println!("{}", serde_json::to_string(&policy.insert_barriers(&program))?);
    }
    Ok(())
}
