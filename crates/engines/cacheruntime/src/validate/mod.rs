//! Checks a runtime against its class, and merges the two.

mod class;
pub(crate) mod ignored;
pub(crate) mod model;
pub(crate) mod pod;
pub(crate) mod store;
