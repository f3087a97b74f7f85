//! The objects that Forebay makes: describing, comparing, applying and deleting them.

mod apply;
mod confirm;
mod desired;
mod drift;
mod edit;
mod hand_edits;

pub(crate) use apply::{Settled, is_applied};
pub(crate) use confirm::WORKLOADS;
pub(crate) use desired::APPLIED;
pub(crate) use desired::SecretValue;
pub use desired::{Desired, digest};
pub use drift::Drift;
pub(crate) use hand_edits::has_hand_edits;
