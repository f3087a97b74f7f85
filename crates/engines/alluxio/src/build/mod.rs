//! Builds the Kubernetes objects, and the pods of a DataLoad, from the model.

pub(crate) mod block_ids;
pub(crate) mod config;
pub(crate) mod fuse;
mod image;
pub(crate) mod load;
mod pod;
mod properties;
pub(crate) mod restore;
pub(crate) mod servers;
mod uploads;
