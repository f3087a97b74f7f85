//! A reconciler for Kubernetes resources. It knows nothing about what it reconciles.
//!
//! An [`Operator`] runs any number of [`Engine`]s on one queue and one watch for each kind. `reconciler.rs` has the
//! steps of one reconcile. Steps that only read get a [`ReadContext`], and steps that write a [`Context`].

mod chain;
mod cluster;
mod context;
mod desired;
mod drift;
mod engine;
mod error;
pub mod health;
pub mod lease;
mod metrics;
mod object_id;
mod operator;
mod preview;
mod queue;
mod reconciler;
mod retry;
mod watch;

#[cfg(feature = "mocks")]
pub use context::MockReader;
pub use context::{Context, ReadContext, ReadOnlyClient, Reader};
pub use desired::{Desired, SecretValue, digest};
pub use drift::Drift;
pub use engine::{Engine, MetricsEncoder, Readiness, Stage};
pub use error::{Cause, Error, INVALID_SPEC, Result};
pub use object_id::{Kind, MANAGER, OWNER, ObjectId, Owner};
pub use operator::{Operator, StartError};
pub use preview::{Preview, Previewed};
pub use watch::{APPLIED, CachedObject, Watch, parse_text};

/// Boxes the future of an `async fn` that generic code awaits. Otherwise each engine's crate compiles the function
/// again, with all that it calls.
use async_recursion::async_recursion as boxed;
