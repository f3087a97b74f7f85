//! Forebay's CacheRuntime engine: runs any cache that a CacheRuntimeClass describes with pod templates.
//!
//! ```no_run
//! use forebay_core::cache::{Cached, Settings};
//!
//! # async fn run(client: kube::Client) -> Result<(), forebay_core::StartError> {
//! let mut operator = forebay_core::Operator::new(client);
//! operator.add(Cached::new(forebay_cacheruntime::ClassEngine::default(), Settings::default()));
//! operator.run(|| (), std::future::pending()).await
//! # }
//! ```

pub mod api;
mod build;
mod engine;
mod hooks;
mod names;
mod status;
#[cfg(test)]
mod tests;
mod validate;

use forebay_core::catalog::{Crd, Entry};
use kube::CustomResourceExt;

use crate::api::{CacheRuntimeClass, ClassKind};
pub use crate::engine::ClassEngine;

/// CacheRuntimes and their classes.
pub fn entry() -> Entry {
    let mut entry = Entry::cache("cacheruntime", "CacheRuntime", |_| ClassEngine);
    entry.crds.push(Crd { resource: ClassKind::api_resource(), build: CacheRuntimeClass::definition });
    entry.starter.is_supported = false;
    entry
}
