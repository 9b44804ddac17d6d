//! What makes two incidents one finding, what names a finding from one version of its source to the
//! next, and whether the user has let it pass.

mod chain;
pub mod directions;
mod waiver;

pub use chain::{Chain, fingerprint, first_like};
pub use waiver::waiver;
