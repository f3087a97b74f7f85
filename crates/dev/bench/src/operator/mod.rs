//! The operator alone, on a real control plane with stand-in nodes. No image is pulled, and no data is read.

pub mod baseline;
pub mod edits;
mod fixture;
pub mod fleet;
pub mod neighbours;
