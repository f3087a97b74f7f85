//! A validated Dataset, as an engine sees it.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::Path;
use std::sync::Arc;

use forebay_api::names::{attribute, label, mount_root_of};
use forebay_api::{Dataset, Identity, Naming};
use forebay_controller::{CachedObject, Desired, Error, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::ObjectMeta;

use super::mounts;
use super::mounts::Source;
use crate::admin::fingerprint::Fingerprint;
use crate::settings::Settings;
use crate::sharing;

pub(crate) const READ_ONLY_MANY: &str = "ReadOnlyMany";
const ACCESS_MODES: [&str; 4] = [READ_ONLY_MANY, "ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod"];

/// A Dataset that has passed the checks that hold for every engine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Binding {
    /// The namespace of the Dataset and its runtime.
    pub namespace: String,
    /// The name of the Dataset and its runtime.
    pub name: String,
    /// The Dataset as the user wrote it.
    pub dataset: Dataset,
    /// Its mounts, in order.
    pub sources: Vec<Source>,
    /// Its access modes; never empty.
    pub access_modes: Vec<String>,
    /// Its volume's name and node labels.
    pub identity: Identity,
    /// The node port for each name of [`crate::cache::CacheEngine::host_ports`].
    pub ports: BTreeMap<String, u16>,
    /// Whether pods that name no network stay on the host's, where an earlier release put the runtime's servers.
    pub keeps_host_network: bool,
    /// Whether the engine may ask for a [`crate::cache::PeerProxy`].
    pub offers_peer_proxy: bool,
    /// By the path of the file that holds the value.
    pub(crate) fingerprints: BTreeMap<String, Fingerprint>,
    /// The annotations of each FUSE pod that exists, by which an engine can tell those of an earlier release.
    pub fuse_pod_annotations: Vec<BTreeMap<String, String>>,
    /// See [`Self::disable_unconfirmed_writes`].
    pub(crate) writes_disabled: bool,
    /// The service account that the runtime names for its pods.
    pub(crate) service_account: Option<String>,
    pub(crate) naming: Naming,
    pub(crate) mount_root: String,
}

impl Binding {
    /// Checks all that can be checked without a cluster.
    pub fn new(dataset: Dataset, naming: Naming, settings: &Settings) -> Result<Self> {
        let namespace = dataset.namespace().unwrap_or_default();
        let name = dataset.name_any();
        let mut binding = Self {
            identity: Identity::new(&namespace, &name, &dataset.uid().unwrap_or_default(), naming),
            access_modes: dataset.spec.access_modes.clone(),
            mount_root: settings.mount_root.trim_end_matches('/').into(),
            sources: Vec::new(),
            ports: BTreeMap::new(),
            keeps_host_network: false,
            offers_peer_proxy: false,
            fingerprints: BTreeMap::new(),
            fuse_pod_annotations: Vec::new(),
            writes_disabled: false,
            service_account: None,
            namespace,
            name,
            dataset,
            naming,
        };
        if !is_dns_1035_label(&binding.name) {
            let problem = "Services and pods are named after it, so it must start with a letter and have \
                at most 63 lower-case letters, digits and '-'; create the Dataset and its runtime under such a name";
            return Err(binding.invalid("metadata.name", problem));
        }
        if let Some(mode) = binding.access_modes.iter().find(|mode| !ACCESS_MODES.contains(&mode.as_str())) {
            return Err(
                binding.invalid("spec.accessModes", format!("{mode:?} is unknown; use {}", ACCESS_MODES.join(", ")))
            );
        }
        if binding.access_modes.is_empty() {
            binding.access_modes.push(READ_ONLY_MANY.into());
        }
        binding.sources = mounts::sources(&binding.dataset)?;
        Ok(binding)
    }

    /// Whether no access mode allows writes, or [they are disabled](Self::disable_unconfirmed_writes).
    pub fn is_read_only(&self) -> bool {
        self.writes_disabled || self.access_modes.iter().all(|mode| mode == READ_ONLY_MANY)
    }

    /// The folder on the node in which this runtime's FUSE pod creates its mount point.
    pub fn mount_dir(&self, engine: &str) -> String {
        format!("{}/{engine}/{}/{}", self.mount_root, self.namespace, self.name)
    }

    /// A PV's path is immutable, so its runtime's pods keep the mount root that it names.
    pub(crate) fn keep_mount_root(&mut self, pvs: &[Arc<CachedObject>]) -> Result<()> {
        let live = pvs.last().map(|pv| pv.json()).transpose()?.unwrap_or_default();
        let path = live["spec"]["csi"]["volumeAttributes"][attribute::PATH].as_str();
        if let Some(root) = path.and_then(|path| mount_root_of(Path::new(path))?.to_str()) {
            self.mount_root = root.into();
        }
        Ok(())
    }

    /// Metadata for the object `NAME-suffix`.
    pub fn metadata(&self, suffix: &str) -> ObjectMeta {
        ObjectMeta {
            namespace: Some(self.namespace.clone()),
            name: Some(format!("{}-{suffix}", self.name)),
            labels: Some([(label::DATASET_ID.into(), self.identity.id())].into()),
            ..ObjectMeta::default()
        }
    }

    /// The ConfigMap `NAME-suffix`.
    pub fn config_map(&self, suffix: &str, data: BTreeMap<String, String>) -> Result<Desired> {
        Desired::new(&ConfigMap { metadata: self.metadata(suffix), data: Some(data), ..ConfigMap::default() })
    }

    /// The runtime, as errors name it.
    pub fn runtime<R: kube::Resource<DynamicType = ()>>(&self) -> String {
        format!("{} {}/{}", R::kind(&()), self.namespace, self.name)
    }

    /// A field of the Dataset is wrong.
    pub fn invalid(&self, field: impl std::fmt::Display, problem: impl std::fmt::Display) -> Error {
        mounts::invalid(&self.dataset, field, problem)
    }

    /// The Dataset's fields that are set and that core does not act on.
    pub(crate) fn ignored(&self, has_workers: bool, restores: bool) -> impl Iterator<Item = String> {
        let spec = &self.dataset.spec;
        let placed = spec.placement.is_some_and(|placement| placement != forebay_api::dataset::Placement::Unset);
        let fields = [
            ("spec.runtimes", !spec.runtimes.is_empty()),
            ("spec.dataRestoreLocation", !restores && spec.data_restore_location.is_some()),
            ("spec.nodeAffinity (there are no workers)", !has_workers && spec.node_affinity.is_some()),
            ("spec.tolerations (there are no workers)", !has_workers && !spec.tolerations.is_empty()),
            ("spec.placement (there are no workers)", !has_workers && placed),
        ];
        let fields = fields.into_iter().filter(|(_, set)| *set).map(|(field, _)| format!("Dataset {field}"));
        fields.chain(sharing::ignored(&self.dataset.metadata))
    }
}

/// Kubernetes has already checked the name's last character.
fn is_dns_1035_label(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    name.len() <= 63 && name.starts_with(|c: char| c.is_ascii_lowercase()) && name.chars().all(allowed)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::binding;

    #[test]
    fn names_must_suit_a_service() {
        assert!(is_dns_1035_label("pics-2"));
        assert!(["7up", "a.b", &"a".repeat(64)].iter().all(|name| !is_dns_1035_label(name)));
    }

    #[test]
    fn a_dataset_is_read_only_unless_it_says_otherwise() {
        assert!(binding(json!({})).unwrap().is_read_only());
        assert!(!binding(json!({"accessModes": ["ReadOnlyMany", "ReadWriteMany"]})).unwrap().is_read_only());
        let error = binding(json!({"accessModes": ["RW"]})).unwrap_err().to_string();
        assert!(
            error.starts_with("Dataset lab/pics: spec.accessModes: \"RW\" is unknown; use ReadOnlyMany"),
            "{error}"
        );
    }
}
