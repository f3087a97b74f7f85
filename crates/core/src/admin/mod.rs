//! Calls to a running engine.
//!
//! An engine implements [`Admin`] with calls through a [`PodClient`]. Core picks a live master, keeps the sources
//! mounted, gathers statistics, and redacts Secrets' values from the engine's output.

mod backup;
mod calls;
mod errors;
pub(crate) mod fingerprint;
mod hooks;
mod mount;
pub(crate) mod mount_table;
mod pod_client;
mod port_forward;
mod redact;
mod statistics;
mod transport;

pub use backup::MetadataBackup;
#[cfg(any(test, feature = "mocks"))]
pub use calls::MockAdmin;
pub use calls::{Admin, MAX_SURVEYED_PODS, NodeSurvey, Survey, unused_name};
pub use errors::{unparsable, unreachable};
pub use hooks::{CacheSummary, Hooks, MountHook, SummaryHook};
pub use mount::EngineMount;
pub use pod_client::PodClient;
#[doc(hidden)]
pub use redact::Redactor;
pub use redact::hide;
pub use statistics::{NodeReport, Report, Totals};
#[cfg(any(test, feature = "mocks"))]
pub use transport::MockTransport;
pub use transport::{Output, Transport};
