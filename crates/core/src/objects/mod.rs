//! The objects that Forebay makes: describing, comparing, applying and deleting them.

mod apply;
mod desired;
mod drift;
mod edit;

pub(crate) use apply::Settled;
pub use desired::{Desired, digest};
pub use drift::Drift;
