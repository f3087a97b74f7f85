//! Forebay's reconciler, and the traits that engines implement.
//!
//! An [`Operator`] runs any number of engines on one reconciler, one queue and one set of watches.
//! A cache engine implements [`cache::CacheEngine`] and gets pairing, volumes, status and deletion
//! for free. Anything else implements [`Engine`]. Items that these pages do not show are for Forebay's own crates,
//! and may change in any release.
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

pub mod admin;
mod ahead;
mod background;
pub mod cache;
pub mod catalog;
mod engine;
mod error;
mod events;
#[cfg(test)]
mod fixtures;
pub mod health;
#[doc(hidden)]
pub mod lease;
mod metrics;
mod objects;
mod operator;
mod pass;
mod preview;
mod queue;
mod reconciler;
mod runtime;
pub mod status;
mod watch;

pub use engine::{Engine, Readiness};
pub use error::{Cause, Error, Result};
pub use objects::{Desired, Drift, digest};
pub use operator::{Operator, StartError};
#[cfg(any(test, feature = "mocks"))]
pub use pass::MockReader;
pub use pass::{Pass, Reader};
pub use preview::{Preview, Previewed};
pub use runtime::{ObservedStatus, RuntimeInterface};
pub use watch::Watch;
