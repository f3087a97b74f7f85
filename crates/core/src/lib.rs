//! What all cache engines share: pairing with a Dataset, its PV and PVC, workloads, status and deletion.
//!
//! An engine implements [`cache::CacheEngine`], and [`cache::Cached`] runs it on an [`Operator`]. Items that these pages
//! do not show are for Forebay's own crates, and may change in any release.
//!
//! In the source, start at `adapter.rs`. It calls the steps of a reconcile, each of which is a folder: `validate`,
//! `build`, `apply`, `poll`, `status` and `teardown`.
//!
//! ```no_run
//! use forebay_core::Operator;
//! use forebay_core::cache::{CacheEngine, Cached, Settings};
//!
//! async fn serve(engine: impl CacheEngine, client: kube::Client) -> Result<(), forebay_core::StartError> {
//!     let mut operator = Operator::new(client);
//!     operator.add(Cached::new(engine, Settings::default()));
//!     operator.run(|| println!("in sync"), std::future::pending()).await
//! }
//! ```

mod adapter;
pub mod admin;
mod apply;
mod build;
#[path = "engine_api.rs"]
pub mod cache;
pub mod catalog;
#[doc(hidden)]
pub mod disks;
mod engine;
#[cfg(test)]
mod fixtures;
mod fuse_rollout;
mod live_volume;
mod message;
mod network;
mod objects;
mod pairing;
mod poll;
mod reference;
mod runtime_layout;
mod settings;
mod sharing;
mod source_check;
pub mod status;
mod teardown;
mod validate;

pub use engine::runtime::RuntimeInterface;
#[cfg(feature = "mocks")]
pub use forebay_controller::MockReader;
pub use forebay_controller::{Desired, Drift, Engine, Error, Operator, Reader, Result, StartError, Watch};
#[doc(hidden)]
pub use objects::metadata_keys::HAND_OVER;
#[doc(hidden)]
pub use objects::watches;

/// Boxes the future of an `async fn` that generic code awaits. Otherwise each engine's crate compiles the function
/// again, with all that it calls.
use async_recursion::async_recursion as boxed;
