//! The harness for tests of the `forebay` program on a real API server: one control plane and one operator for
//! all tests of a binary, and a namespace for each test.
//!
//! There are no kubelets: where a test needs a pod or a workload's status, it writes them.

// This code runs only in tests, which a failed expectation should stop.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

pub mod credentials;
mod direct;
pub mod juicefs;
mod lab;
pub mod loads;
mod manifests;
pub mod pods;
mod setup;
mod shared;
pub mod sharing;
pub mod webhook;

pub use direct::Direct;
pub use lab::Lab;
pub use manifests::{bucket, cache_class, condition, object, rclone, with, with_cache};
pub use setup::{DEPLOY, chart_policy, forebay, install_crds, pass_checks, plane, plane_with};
pub use shared::{MANUAL_CHECK_PREFIX, PLANE_WITHOUT_OPERATOR, in_lab};
