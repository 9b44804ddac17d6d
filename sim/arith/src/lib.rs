//! Bit-exact GPU arithmetic over many lanes at once.
//!
//! Each operation is written once, for one lane and without branches on its values. `vector`
//! specialises the common ones into SIMD loops; the rest share the loop round [`evaluate`]. Every
//! level gives the same bits on every host, NaNs included.

// With no vectors, as in WebAssembly, every operation goes lane by lane.
#![cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(unused))]

mod approximate;
mod atomic;
mod compare;
mod convert;
mod double;
mod float;
mod format;
mod integer;
mod kernel;
mod lane;
mod selection;
mod tiles;
mod vector;

pub use atomic::{add_singles, combine, combine_all};
pub use fearless_simd::Level;
pub use kernel::{CHUNK_LANES, Chunk, Kernel, Planes};
pub use lane::{evaluate, input_words, to_f64};
pub use tiles::{
    Factor, MOST_WARPS, Multiplier, SLAB_LANES, Slab, Sums, Workspace, add_products, widen,
};
