//! The calls to an engine that has no mount table to read, and whose statistics are each optional.

use std::sync::Arc;

use async_trait::async_trait;
use forebay_controller::Result;

use super::mount::EngineMount;
use super::pod_client::PodClient;

/// The calls that an engine offers. They run in the background.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Hooks {
    /// With it, the Dataset is bound once it has succeeded.
    pub mount: Option<Arc<dyn MountHook>>,
    /// If it fails, the Dataset stays ready and has the condition `CountFailed`.
    pub summary: Option<Arc<dyn SummaryHook>>,
}

/// Mounts all sources in one call. It runs again when they or their Secrets change, and after a master's restart.
#[async_trait]
pub trait MountHook: Send + Sync {
    /// Any other settings whose change calls for another run.
    fn settings(&self) -> String;

    /// Leaves the engine with exactly these mounts, whatever it had before.
    async fn mount_all(&self, master: &PodClient, mounts: &[EngineMount]) -> Result<()>;
}

/// Gets the cache's statistics at each poll.
#[async_trait]
pub trait SummaryHook: Send + Sync {
    /// Whether to ask a master, and not a worker.
    fn asks_master(&self) -> bool;

    /// Asks the first ready pod.
    async fn summary(&self, pod: &PodClient) -> Result<CacheSummary>;
}

/// The statistics that an engine reports.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct CacheSummary {
    /// The bytes that the cache can hold.
    pub capacity: Option<u64>,
    /// The bytes that it does hold.
    pub cached: Option<u64>,
    /// The percentage of the sources that it holds.
    pub cached_percentage: Option<f64>,
    /// The percentage of reads that it serves.
    pub hit_percentage: Option<f64>,
}
