//! A scenario that is added or removed must reach the library.

fn main() {
    println!("cargo::rerun-if-changed=.");
}
