//! Helpers that copy a workload's state into its runtime's status.
//!
//! Each takes a [`RuntimeStore`]. The reconciler hands them a draft, so that a pass writes once;
//! with a [`LiveRuntime`] they write to the cluster themselves.

mod parts;
mod store;
#[cfg(test)]
mod tests;

pub use parts::{check_fuse_ready, check_master_ready, check_master_ready_if, check_workers_ready};
pub(crate) use store::Draft;
pub use store::{LiveRuntime, RuntimeStore, Workloads, update_status};
#[cfg(any(test, feature = "mocks"))]
pub use store::{MockRuntimeStore, MockWorkloads};
