//! A target file that is added or removed must reach the built-in list.

fn main() {
    println!("cargo::rerun-if-changed=targets");
}
