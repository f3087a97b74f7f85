//! The traits through which core calls a running engine.

use std::collections::BTreeMap;

use async_trait::async_trait;
use forebay_controller::Result;

use super::mount::EngineMount;
use super::pod_client::PodClient;
use super::statistics::{NodeReport, Report, Totals};

/// The calls that core makes to a running engine. They run in the background, each with a deadline.
#[cfg_attr(any(test, feature = "mocks"), mockall::automock)]
#[async_trait]
pub trait Admin: Send + Sync {
    /// What is mounted: each path with its source's address. This is also the test of whether a master is live.
    async fn mounts(&self, master: &PodClient) -> Result<BTreeMap<String, String>>;

    /// Mounts a source at a path that is free.
    async fn mount(&self, master: &PodClient, mount: &EngineMount) -> Result<()>;

    /// Frees a path that [`Self::mount`] used.
    async fn unmount(&self, master: &PodClient, path: &str) -> Result<()>;

    /// Gives a mount the new values of its Secrets, and its [`EngineMount::read_only`]. Nothing else of it has changed.
    async fn renew(&self, master: &PodClient, mount: &EngineMount) -> Result<()> {
        self.unmount(master, &mount.path).await?;
        self.mount(master, mount).await
    }

    /// Fails with the store's message if a source refuses its credentials or does not answer. Runs at every third poll.
    async fn check_sources(&self, _master: &PodClient) -> Result<()> {
        Ok(())
    }

    /// Any other setup that a master forgets when it restarts. Runs after the mounts on each poll, so it must be cheap.
    ///
    /// `is_new` is false if the poll before this one succeeded, with the same mounts and masters.
    async fn prepare(&self, _master: &PodClient, _is_new: bool) -> Result<()> {
        Ok(())
    }

    /// The cache's statistics.
    async fn report(&self, master: &PodClient) -> Result<Report>;

    /// The size of all sources. Runs once for each set of mounts, with a long deadline.
    async fn count(&self, master: &PodClient) -> Result<Totals>;
}

/// The most pods of each component that a [`Survey`] gets, so that the calls for one Dataset do not grow with the cluster.
pub const MAX_SURVEYED_PODS: usize = 16;

/// The calls for the statistics of an engine that has no master. They run in the background, each with a deadline.
#[async_trait]
pub trait Survey: Send + Sync {
    /// The cache's statistics, from some of the ready pods. `None` if none of them has a cache.
    async fn report(&self, workers: &[PodClient], fuses: &[PodClient]) -> Result<Option<Report>>;

    /// The size of the data, from a worker or a FUSE pod. Runs repeatedly, with a long deadline.
    async fn count(&self, pod: &PodClient, is_worker: bool) -> Result<Totals>;
}

/// The call for the state of an engine whose FUSE pods each have a cache. It runs in the background, with a deadline.
#[async_trait]
pub trait NodeSurvey: Send + Sync {
    /// Asks one ready FUSE pod.
    async fn report(&self, fuse: &PodClient) -> Result<NodeReport>;
}

/// A file name for [`Admin::check_sources`] to look up. It differs each time, since engines cache failed look-ups.
pub fn unused_name() -> String {
    format!(".forebay-probe-{}", jiff::Timestamp::now().as_millisecond())
}
