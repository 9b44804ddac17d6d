//! Happens-before: what each lane knows of what the others have done.
//!
//! Each CTA counts its own time, and an event is known by its [`Stamp`]. A [`Clock`] is a set of
//! stamps, closed towards the past. A lane's [`View`] has one clock for each kind of order, and a
//! [`Message`] carries views from a release to the acquires that are in scope.
//!
//! A lane's own past is not in its view: program order is judged apart, so that all the lanes of a
//! CTA can share one view.

mod classes;
mod clock;
mod cut;
mod message;
mod topology;
mod tree;
mod view;

pub use classes::Classes;
pub use clock::Clock;
pub use cut::{Agent, Cut, Stamp};
pub use message::{Message, Release, Releases, Via};
pub use topology::{Topology, Who};
pub use view::{Channel, Channels, View};
