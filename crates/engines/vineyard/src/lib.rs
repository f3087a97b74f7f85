//! Forebay's VineyardRuntime engine: a shared-memory object store for handing data between a pipeline's steps.
//!
//! The masters are etcd, and the workers `vineyardd`. The PVC holds no files of a source, but the socket of the node's
//! worker and the addresses of all workers. Each pod starts through a program that it copies from Forebay's image.
//!
//! ```no_run
//! use forebay_core::cache::{Cached, Settings};
//!
//! # async fn run(client: kube::Client) -> Result<(), forebay_core::StartError> {
//! let mut operator = forebay_core::Operator::new(client);
//! operator.add(Cached::new(forebay_vineyard::VineyardEngine::new("localhost/forebay:dev"), Settings::default()));
//! operator.run(|| (), std::future::pending()).await
//! # }
//! ```

mod api;
mod build;
mod engine;
mod entry;
mod names;
mod plan;
mod program;
mod statistics;
#[cfg(test)]
mod tests;
mod validate;

pub use api::{ComponentSpec, ExternalEndpoint, FuseSpec, MasterSpec, VineyardRuntime, VineyardRuntimeSpec};
pub use engine::VineyardEngine;
pub use entry::entry;
