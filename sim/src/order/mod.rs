//! Happens-before: what each lane knows of what the others have done.
//!
//! Each CTA counts its own time, and an event is known by its [`Epoch`]. A [`Clock`] is a set of
//! epochs, closed towards the past. A lane's [`View`] has one clock for each kind of order, and a
//! [`Message`] carries views from a release to the acquires that are in scope.
//!
//! A lane's own past is not in its view: program order is judged apart, so that all the lanes of a
//! CTA can share one view.

mod classes;
mod clock;
mod cta_clock;
mod gathering;
mod launches;
mod lifetime;
mod message;
mod overlap;
mod party;
mod phases;
mod tensor;
mod topology;
mod tree;
mod view;

pub use classes::Classes;
pub use clock::Clock;
pub use cta_clock::{Agent, CtaClock, Epoch};
pub use gathering::Gathering;
pub use launches::{LaunchOrder, predecessors};
pub use lifetime::Lifetime;
pub use message::{Message, Release, Releases, Via};
pub use overlap::phases;
pub use party::{Party, Reading, WarpOrder, channels_of};
pub use phases::{EarlyUse, Phases};
pub use topology::{Topology, Who};
pub use view::{Channel, Channels, View};
