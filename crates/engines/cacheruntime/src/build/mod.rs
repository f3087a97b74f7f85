//! The objects of a runtime and of its loads.

pub(crate) mod config;
pub(crate) mod endpoints;
pub(crate) mod load;
mod pod;
mod store;
pub(crate) mod workloads;
