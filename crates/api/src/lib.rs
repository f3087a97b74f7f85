//! Forebay's Dataset API, and the types and names that its runtimes share.

pub mod names;
