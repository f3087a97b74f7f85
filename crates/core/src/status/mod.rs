//! Works out the status of a runtime and of its Dataset.
//!
//! The runtime's status is edited in memory, and the reconciler writes it once. `dataset.rs` then writes the Dataset's.

pub(crate) mod components;
pub(crate) mod dataset;
mod events;
mod failure_reason;
pub(crate) mod notices;
pub(crate) mod pod_health;
pub(crate) mod probe_output;
mod replicas;
pub(crate) mod rollout;
pub(crate) mod runtime;
pub(crate) mod statistics;
pub(crate) mod volume;
pub(crate) mod volume_failures;
mod workloads;

#[doc(hidden)]
pub use events::warning_reason;
#[doc(hidden)]
pub use failure_reason::{PodFailure, PodFailureReason};
#[doc(hidden)]
pub use pod_health::{current_pod_failure, is_on_lost_node, pod_failure};
pub use replicas::{check_master_ready, check_master_ready_if};
#[cfg(any(test, feature = "mocks"))]
pub use workloads::MockWorkloads;
pub use workloads::Workloads;

#[doc(hidden)]
pub use crate::message::{go_duration, join_first_few};
