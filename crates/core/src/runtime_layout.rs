//! The facts about a runtime that an engine tells core.

use std::collections::BTreeMap;
use std::fmt::Debug;

use forebay_api::spec::CleanCachePolicy;
use forebay_controller::{Error, ReadContext, Result};
use k8s_openapi::api::networking::v1::NetworkPolicyPort;

use crate::admin::{EngineMount, MetadataBackup, Redactor};
use crate::validate::binding::Binding;
use crate::validate::tiers::Tier;

/// Facts about a runtime that core acts on.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Layout {
    /// Where the FUSE pod mounts, on the node.
    pub mount_path: String,
    /// Text that the mount's file system type or source holds.
    pub mount_type: String,
    /// Whether the engine refuses writes, though it does not mount read-only.
    pub refuses_writes: bool,
    /// Whether the mount holds a server's socket and no files of a source, and outlives the FUSE container.
    ///
    /// No mount flag limits what a pod does through a socket, so such a Dataset takes no `dataset://` reference.
    pub holds_socket: bool,
    /// The masters' and workers' ports that every pod of the namespace may call.
    pub client_ports: Vec<NetworkPolicyPort>,
    /// The field, such as `spec.replicas`, that asks for none of the pods that reads need. The Dataset is then bound,
    /// but not ready.
    pub scaled_to_zero: Option<String>,
    /// Why the Dataset is read-only despite its access modes. Core fills it in.
    pub(crate) writes_disabled: Option<String>,
    /// When FUSE pods leave idle nodes.
    pub clean_policy: CleanPolicy,
    /// The nodes that may run FUSE pods, and therefore readers.
    pub fuse_node_selector: BTreeMap<String, String>,
    /// The cache of each worker, for node labels.
    pub worker_tiers: Vec<Tier>,
    /// Whether the data is on the FUSE pods' nodes even though there are workers.
    pub is_cache_per_node: bool,
    /// Fields that are set and have no effect, each like `ThinRuntime spec.runAs`.
    pub ignored: Vec<String>,
    /// What the masters should have mounted.
    pub mounts: Vec<EngineMount>,
    /// Secrets that the engine's pods can read besides the Dataset's. Their values are hidden in the engine's errors.
    pub other_secrets: Vec<String>,
    /// The ConfigMap, among those of `setup_master`, that shows the settings in effect.
    pub value_file: Option<String>,
    /// The Dataset's `hcfs.endpoint`.
    pub hcfs_endpoint: Option<String>,
    /// The runtime's `apiGateway.endpoint`.
    pub api_gateway: Option<String>,
    /// The number of masters in the runtime's spec.
    pub master_replicas: Option<i32>,
    /// Whether the user has turned off counting the sources.
    pub skips_count: bool,
    /// How a DataBackup saves the masters' metadata. With none, it fails.
    pub metadata_backup: Option<MetadataBackup>,
    /// The proxy that stands in front of the masters and workers.
    pub peer_proxy: Option<PeerProxy>,
    /// Bounds on freeing the cache.
    pub clean_cache_policy: CleanCachePolicy,
}

impl Layout {
    /// A layout with defaults for all but the mount.
    pub fn new(mount_path: impl Into<String>, mount_type: impl Into<String>) -> Self {
        Self { mount_path: mount_path.into(), mount_type: mount_type.into(), ..Self::default() }
    }

    /// Hides the values of all Secrets that the engine's pods can read.
    pub(crate) fn redactor(&self, binding: &Binding, context: &ReadContext) -> Result<Redactor> {
        let secrets = binding.secret_keys()?.into_iter().map(|(_, key)| key.name).chain(self.other_secrets.clone());
        let options = binding
            .sources
            .iter()
            .flat_map(|source| source.options.keys().filter(|option| source.secret(option).is_some()));
        Ok(Redactor {
            client: context.read_only_client(),
            namespace: binding.namespace.clone(),
            secrets: secrets.collect(),
            options: options.cloned().collect(),
        })
    }
}

/// When the FUSE pod leaves a node that has no more readers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum CleanPolicy {
    /// At once.
    OnDemand,
    /// When the runtime is deleted.
    #[default]
    OnRuntimeDeleted,
    /// At once if it runs outdated settings.
    OnFuseChanged,
}

impl CleanPolicy {
    /// The value of `fuse.cleanPolicy`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::OnDemand => "OnDemand",
            Self::OnRuntimeDeleted => "OnRuntimeDeleted",
            Self::OnFuseChanged => "OnFuseChanged",
        }
    }

    /// Reads `spec.fuse.cleanPolicy` of `object`. Empty text is the default.
    pub fn parse(object: &str, text: &str) -> Result<Self> {
        let known = [Self::OnDemand, Self::OnRuntimeDeleted, Self::OnFuseChanged];
        let found = known.into_iter().find(|policy| policy.as_str() == text).or(text.is_empty().then(Self::default));
        let problem = || format!("{text:?} is unknown; use {}", known.map(Self::as_str).join(", "));
        found.ok_or_else(|| Error::invalid(object, "spec.fuse.cleanPolicy", problem()))
    }
}

/// Asks for a proxy in front of every declared port of the master and worker pods.
///
/// Only if [`Binding::offers_peer_proxy`], and no pod of the runtime is on the host network. The servers must then
/// listen on 127.0.0.1 alone, and the engine must watch Services.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PeerProxy {
    /// The name of a port, and the one HTTP path on it that anybody may get.
    pub metrics: Option<(&'static str, &'static str)>,
}
