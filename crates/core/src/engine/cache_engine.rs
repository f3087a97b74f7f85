//! The trait that a cache engine implements.

use std::sync::Arc;

use async_trait::async_trait;
use forebay_api::ManagedResource;
use forebay_api::status::RuntimeStatus;
use forebay_controller::{Desired, Drift, Reader, Result, Watch};
use k8s_openapi::api::core::v1::PodTemplateSpec;

use super::data_access::DataAccess;
use super::loader::{Loader, Request};
use super::runtime::RuntimeInterface;
use super::sweep::Sweep;
use crate::admin::{Admin, Hooks, NodeSurvey, PodClient, Survey};
use crate::runtime_layout::Layout;
use crate::source_check::spec::SourceCheck;
use crate::status;
use crate::status::Workloads;
use crate::validate::binding::Binding;

/// An engine that serves a Dataset through FUSE pods, with or without masters and workers.
///
/// Wrap it in [`crate::cache::Cached`] to run it. Each `setup_` method returns at most one workload, and
/// the ConfigMaps and Services that go with it.
#[async_trait]
pub trait CacheEngine: Send + Sync + 'static {
    /// The runtime resource.
    type Runtime: RuntimeInterface;
    /// The validated settings that objects are built from.
    type Model: Send + Sync;

    /// The engine's name in `status.runtimes` and in node labels, such as `thin`.
    fn name(&self) -> &'static str;

    /// The engine's name in node labels, if that is another.
    fn label_name(&self) -> &'static str {
        self.name()
    }

    /// Whether a `close` that succeeds means that the store has the file. If not, a Dataset is read-only unless it has
    /// the annotation `forebay.io/allow-unconfirmed-writes`.
    fn confirms_writes(&self) -> bool {
        true
    }

    /// Kinds to watch besides Datasets, ConfigMaps, workloads, pods and volumes.
    fn watches(&self) -> Vec<Watch> {
        Vec::new()
    }

    /// False for a runtime that is left to the engine which was added before this one for the same kind.
    ///
    /// An engine that says so gives its FUSE DaemonSet and pods the label `forebay.io/engine`. When a runtime is
    /// edited from one engine to the other, core then runs the former's [`Self::sweep`] on its nodes.
    async fn serves(&self, _runtime: &Self::Runtime, _reader: &dyn Reader) -> Result<bool> {
        Ok(true)
    }

    /// The node ports that the runtime's pods need: a name for each, and the port if the user fixed it.
    ///
    /// They are in [`Binding::ports`] by the time of `resolve`.
    fn host_ports(&self, _runtime: &Self::Runtime) -> Vec<(&'static str, Option<u16>)> {
        Vec::new()
    }

    /// Validates the runtime against its Dataset. Core checks the mounts and their Secrets.
    async fn resolve(&self, runtime: &Self::Runtime, binding: &Binding, reader: &dyn Reader) -> Result<Self::Model>;

    /// What the volume and the status need to know.
    fn layout(&self, model: &Self::Model, binding: &Binding) -> Layout;

    /// Whether to apply the master's objects. If true with no drift, those that this process only found are applied once.
    fn should_setup_master(&self, _runtime: &Self::Runtime, drift: Drift) -> bool {
        drift != Drift::None
    }

    /// The master StatefulSet; nothing if the engine has no master.
    fn setup_master(&self, _model: &Self::Model, _binding: &Binding) -> Result<Vec<Desired>> {
        Ok(Vec::new())
    }

    /// Whether the masters can serve. It records their state in the status. Called only if there is a master StatefulSet.
    fn check_master_ready(
        &self,
        runtime: &mut Self::Runtime,
        workloads: &dyn Workloads,
        namespace: &str,
        name: &str,
    ) -> Result<bool> {
        status::check_master_ready(runtime.status_mut(), workloads, namespace, name)
    }

    /// The worker StatefulSet; nothing if the engine has no workers.
    fn setup_workers(&self, _model: &Self::Model, _binding: &Binding) -> Result<Vec<Desired>> {
        Ok(Vec::new())
    }

    /// The FUSE DaemonSet. With none, the Dataset has no PV or PVC, and applications call [`Layout::hcfs_endpoint`].
    fn setup_fuse(&self, model: &Self::Model, binding: &Binding) -> Result<Vec<Desired>>;

    /// The calls to the running masters, if there are any. The Dataset is bound once they show [`Layout::mounts`].
    fn admin(&self, _model: &Self::Model, _binding: &Binding) -> Option<Arc<dyn Admin>> {
        None
    }

    /// In place of [`Self::admin`], for an engine that mounts all sources in one call, or only summarizes its cache.
    fn hooks(&self, _model: &Self::Model, _binding: &Binding) -> Option<Hooks> {
        None
    }

    /// For an engine with no masters: the calls to its other pods that give the cache's statistics.
    fn survey(&self, _model: &Self::Model, _binding: &Binding) -> Option<Arc<dyn Survey>> {
        None
    }

    /// For an engine with only FUSE pods: the pod that checks and counts the sources before the Dataset is bound.
    fn source_check(&self, _model: &Self::Model, _binding: &Binding) -> Result<Option<SourceCheck>> {
        Ok(None)
    }

    /// For an engine with a [`Self::source_check`]: the call to each FUSE pod for its statistics and problems.
    fn node_survey(&self, _model: &Self::Model, _binding: &Binding) -> Option<Arc<dyn NodeSurvey>> {
        None
    }

    /// Makes the last edits to the status, whatever the outcome of the reconcile.
    fn complete_status(&self, _status: &mut RuntimeStatus) {}

    /// Frees the workers' cache when the runtime is deleted. Core bounds it by [`Layout::clean_cache_policy`].
    async fn free_cache(&self, _master: &PodClient) -> Result<()> {
        Ok(())
    }

    /// How to do a DataLoad. An error fails it.
    fn loader(&self, _model: &Self::Model, _binding: &Binding, request: &Request) -> Result<Loader> {
        Err(request.unsupported(format!("the {} engine cannot load; read the files in a Job of your own", self.name())))
    }

    /// How a DataMigrate reaches the files. By default it can only read them, through the PVC.
    fn data_access(&self, _model: &Self::Model, _binding: &Binding) -> DataAccess {
        DataAccess::default()
    }

    /// The pod that clears a node when the runtime is deleted, given the last FUSE pod template.
    fn sweep(&self, _fuse: &PodTemplateSpec) -> Option<Sweep> {
        None
    }
}
