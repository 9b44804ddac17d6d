//! The arithmetic against itself at every SIMD level, and against independent references.

mod inputs;
mod levels;
mod references;
mod tiles;
