//! Validates a runtime, and gives the model that the objects are built from.

pub(crate) mod ignored;
pub(crate) mod model;
mod options;
pub(crate) mod ports;
mod settings;
mod tiers;
