//! Validates a runtime and its Dataset, and gives the model that the objects are built from.

pub(crate) mod fuse_options;
pub(crate) mod ignored;
pub(crate) mod journal;
pub(crate) mod model;
pub(crate) mod network;
pub(crate) mod ports;
pub(crate) mod restore;
pub(crate) mod root_mount;
pub(crate) mod sources;
mod spec;
pub(crate) mod tiered_store;

/// A field of the runtime, and what is wrong with it.
pub(crate) type FieldError = (String, String);
