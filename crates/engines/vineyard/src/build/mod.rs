//! Builds the objects from the model.

pub(crate) mod addresses;
pub(crate) mod fuse;
pub(crate) mod master;
mod pod;
pub(crate) mod worker;
