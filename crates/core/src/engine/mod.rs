//! What a cache engine implements.

pub(crate) mod cache_engine;
pub(crate) mod data_access;
pub(crate) mod handle;
pub(crate) mod loader;
pub(crate) mod runtime;
pub(crate) mod sweep;
