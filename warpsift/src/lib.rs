//! Finds races, stale values and deadlocks in GPU kernels, on a CPU.
//!
//! A [`Loader`] reads any input into [`Case`]s. Checking or diagnosing one gives an [`Outcome`],
//! which [`render`] words as the command does, and [`in_order`] spreads many over threads. A job
//! can also be built from text and arrays in memory:
//!
//! ```
//! use warpsift::ir::{Job, Type};
//! use warpsift::launch::{Argument, Call, Code, add_launch, find_kernel};
//! use warpsift::sim::{Hazard, Options};
//! use warpsift::{Case, Heading, Input, render};
//!
//! let ptx = "
//!     .version 8.0
//!     .target sm_80
//!     .address_size 64
//!     .visible .entry last_wins(.param .u64 out) {
//!         .reg .b32 %thread;
//!         .reg .b64 %out;
//!         ld.param.u64 %out, [out];
//!         mov.u32 %thread, %tid.x;
//!         st.global.u32 [%out], %thread;
//!         ret;
//!     }";
//! let code = Code::new(Input::new("last_wins.ptx", ptx))?;
//! let mut job = Job::new(code.target()?.into());
//! let module = job.add_module(code.read(&job.target, &["last_wins"])?);
//! let out = job.add_buffer("out", Type::U32, vec![0; 4]).address;
//! let arguments = vec![Argument::Address(out)];
//! let call = Call { grid: [1, 1, 1], block: [64, 1, 1], arguments, ..Call::default() };
//! add_launch(&mut job, &module, find_kernel(&module.program, "last_wins")?, &call)?;
//!
//! let outcome = Case::new(Heading::of_file("last_wins.ptx"), job).check(&Options::default());
//! print!("{}", render::plain(&render::outcome(&outcome, &[])));
//! assert_eq!(outcome.result?.findings[0].hazard, Some(Hazard::Waw));
//! # Ok::<(), warpsift::ir::InputError>(())
//! ```

// Some helpers serve only the command, which WebAssembly leaves out.
#![cfg_attr(target_family = "wasm", allow(dead_code))]

pub mod audit;
pub mod html;
pub mod litmus;
pub mod pass_fuzz;
pub mod placement;
pub mod render;
pub mod repair;

// These serve the executable, the Python package, the playground and the tests, and may change in
// any release.
#[doc(hidden)]
pub mod baseline;
#[cfg(not(target_family = "wasm"))]
#[doc(hidden)]
pub mod command;
#[doc(hidden)]
pub mod files;
#[doc(hidden)]
pub mod hipcc;
#[doc(hidden)]
pub mod learn;
#[doc(hidden)]
pub mod mutate;
#[doc(hidden)]
pub mod nvcc;
#[doc(hidden)]
pub mod scenario;

mod case;
mod diagnose;
mod load;
mod looks;
mod parallel;
mod process;
mod stated_launches;
mod status;

pub use case::{Case, Heading, Outcome};
pub use load::{Loader, Pending, open};
pub use parallel::in_order;
#[doc(hidden)]
pub use stated_launches::parse_shape;
pub use status::Status;
pub use warpsift_readers::{Input, has_extension, launch};
pub use {warpsift_ir as ir, warpsift_models as models, warpsift_sim as sim};

#[cfg(doctest)]
#[doc = include_str!("../../docs/library.md")]
struct Manual;
