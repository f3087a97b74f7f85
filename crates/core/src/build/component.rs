//! The master and worker StatefulSets and the FUSE DaemonSet, around an engine's pods.

use std::collections::BTreeMap;
use std::fmt::Debug;

use forebay_api::dataset::Placement;
use forebay_api::inline::{InlineVolume, Purpose};
use forebay_api::names::{annotation, label};
use forebay_api::spec::PodMetadata;
use forebay_controller::{Desired, Result, digest};
use k8s_openapi::api::apps::v1::{
    DaemonSet, DaemonSetSpec, DaemonSetUpdateStrategy, StatefulSet, StatefulSetSpec, StatefulSetUpdateStrategy,
};
use k8s_openapi::api::core::v1::{
    PersistentVolumeClaim, PodSpec, PodTemplateSpec, Service, ServicePort, ServiceSpec, Toleration,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::ObjectMeta;

use super::affinity::{combine, master_affinity, worker_affinity};
use crate::objects::metadata_keys::{DO_NOT_DISRUPT, HOLDS_ONLY_COPY, SAFE_TO_EVICT, SETTINGS_HASH};
use crate::objects::security_context::RunAs;
use crate::objects::workload::{FUSE, MASTER, WORKER};
use crate::validate::binding::Binding;

const PVC_TEMPLATES_HASH: &str = "forebay.io/claims";
const RELEASE: &str = "release";

/// A StatefulSet adds 11 characters to its name in a label.
const MAX_STATEFUL_SET_NAME: usize = 52;

/// One of a runtime's workloads, before core adds what all engines share.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Component {
    /// The workload is called `NAME-suffix`.
    pub suffix: String,
    /// The pods' selector. It can never change, so it is the one that Fluid uses.
    pub selector: BTreeMap<String, String>,
    /// More labels for the workload and its pods.
    pub labels: BTreeMap<String, String>,
    /// Labels and annotations for the pods.
    pub pod_metadata: PodMetadata,
    /// More labels for the masters' Services.
    pub service_labels: BTreeMap<String, String>,
    /// The Service under which masters or workers have their DNS names, if not the StatefulSet's name. It can never change.
    pub service_name: Option<String>,
    /// Templates of PVCs that each master or worker gets for itself. They can never change.
    pub pvc_templates: Vec<PersistentVolumeClaim>,
    /// Whether masters or workers take a new template only when their pods are deleted.
    pub defers_restart: bool,
    /// Whether the first container of a master or worker is privileged. That of a FUSE pod is, if it mounts.
    pub is_privileged: bool,
    /// The user that the containers run as.
    pub run_as: RunAs,
    /// The capabilities to add to the first container, such as `IPC_LOCK`.
    pub capabilities: &'static [&'static str],
    /// The pod. Core sets its service account, and its security contexts from the fields above. It adds to its affinity.
    pub pod: PodSpec,
}

impl Component {
    /// A component with no metadata of the user's.
    pub fn new(suffix: impl Into<String>, selector: BTreeMap<String, String>, pod: PodSpec) -> Self {
        Self { suffix: suffix.into(), selector, pod, ..Self::default() }
    }

    /// Adds the user's labels and annotations. Later ones win.
    pub fn add_metadata(&mut self, all: impl IntoIterator<Item = Option<PodMetadata>>) {
        for metadata in all.into_iter().flatten() {
            self.pod_metadata.labels.extend(metadata.labels);
            self.pod_metadata.annotations.extend(metadata.annotations);
        }
    }

    /// Makes the pods restart when `settings` change. Use it for settings that they read only at start.
    ///
    /// FUSE pods are then outdated by these and by their template alone, and not by an edit of their ConfigMaps.
    pub fn restart_on(&mut self, settings: &str) {
        self.pod_metadata.annotations.insert(SETTINGS_HASH.into(), digest(settings));
    }

    /// For pods whose data exists nowhere else: no edit restarts them, and autoscalers leave their nodes.
    ///
    /// Call it before [`Self::add_metadata`], so that the user can let the autoscalers evict them.
    pub fn holds_only_copy(&mut self) {
        self.defers_restart = true;
        let annotations = [(HOLDS_ONLY_COPY, "true"), (SAFE_TO_EVICT, "false"), (DO_NOT_DISRUPT, "true")];
        self.pod_metadata.annotations.extend(annotations.map(|(key, value)| (key.into(), value.into())));
    }

    /// The masters' StatefulSet, and a headless Service for each, named as its pod and with the pod's ports.
    ///
    /// The engine must watch Services. `ordered` starts each master only once the one before is ready.
    pub fn masters(self, binding: &Binding, replicas: i32, ordered: bool) -> Result<Vec<Desired>> {
        let ports = self.pod.containers.iter().flat_map(|container| container.ports.iter().flatten());
        let ports: Vec<ServicePort> = ports
            .map(|port| ServicePort { name: port.name.clone(), port: port.container_port, ..ServicePort::default() })
            .collect();
        let mut objects = Vec::new();
        for index in 0..replicas {
            let mut metadata = binding.metadata(&format!("{}-{index}", self.suffix));
            let mut selector = self.selector.clone();
            selector.remove("name");
            selector.insert(RELEASE.into(), binding.name.clone());
            metadata
                .labels
                .get_or_insert_default()
                .extend(self.service_labels.clone().into_iter().chain(selector.clone()));
            selector.insert("statefulset.kubernetes.io/pod-name".into(), metadata.name.clone().unwrap_or_default());
            let spec = ServiceSpec { ports: Some(ports.clone()), ..headless(selector) };
            objects.push(Desired::new(&Service { metadata, spec: Some(spec), status: None })?);
        }
        objects.push(self.master_stateful_set(binding, replicas, ordered)?);
        Ok(objects)
    }

    /// [`Self::masters`] without the Services.
    pub fn master_stateful_set(mut self, binding: &Binding, replicas: i32, ordered: bool) -> Result<Desired> {
        self.pod.affinity = Some(combine(self.pod.affinity.take(), master_affinity(&self.selector)?)?);
        self.stateful_set(binding, MASTER, [], replicas, if ordered { "OrderedReady" } else { "Parallel" })
    }

    /// A headless Service of all the pods, ready or not. The engine must watch Services.
    pub fn headless_service(&self, binding: &Binding, name: &str) -> Result<Desired> {
        let mut metadata = ObjectMeta { name: Some(name.into()), ..binding.metadata(&self.suffix) };
        metadata.labels.get_or_insert_default().extend(self.selector.clone());
        Desired::new(&Service { metadata, spec: Some(headless(self.selector.clone())), status: None })
    }

    /// A DaemonSet that has pods only on the nodes that the CSI plugin labels.
    pub fn fuse_daemon_set(mut self, binding: &Binding) -> Result<Desired> {
        // The CSI plugin mounts for a pod that has its socket.
        self.is_privileged |= InlineVolume::of_pod(&self.pod).all(|volume| volume.purpose != Purpose::Socket);
        self.pod.node_selector.get_or_insert_default().insert(binding.identity.fuse_label(), "true".into());
        self.pod.tolerations = Some(vec![Toleration { operator: Some("Exists".into()), ..Toleration::default() }]);
        self.pod.priority_class_name = Some("system-node-critical".into());
        let (metadata, selector, template) = self.parts(binding, FUSE, []);
        // Restarting a FUSE pod breaks the mounts of the pods that read through it.
        let update_strategy = Some(DaemonSetUpdateStrategy { type_: Some("OnDelete".into()), rolling_update: None });
        let spec = Some(DaemonSetSpec { selector, template, update_strategy, ..DaemonSetSpec::default() });
        Desired::new(&DaemonSet { metadata, spec, status: None })
    }

    /// A StatefulSet that is placed as the Dataset asks.
    pub fn worker_stateful_set(mut self, binding: &Binding, replicas: i32) -> Result<Desired> {
        let shared = binding.dataset.spec.placement == Some(Placement::Shared);
        // Two workers on one node would write to the same cache folder.
        let mut host_paths = self.pod.volumes.iter().flatten().filter_map(|volume| volume.host_path.as_ref());
        let caches_on_node = host_paths.any(|source| source.type_.as_deref() == Some("DirectoryOrCreate"));
        self.pod.affinity = Some(combine(self.pod.affinity.take(), worker_affinity(binding, shared, caches_on_node)?)?);
        let placement = if shared { "Shared" } else { "Exclusive" };
        let labels = [(label::WORKER_DATASET, binding.identity.id()), (label::WORKER_PLACEMENT, placement.into())];
        self.stateful_set(binding, WORKER, labels, replicas, "Parallel")
    }

    fn stateful_set<const N: usize>(
        mut self,
        binding: &Binding,
        component: &str,
        labels: [(&str, String); N],
        replicas: i32,
        policy: &str,
    ) -> Result<Desired> {
        let room = MAX_STATEFUL_SET_NAME.saturating_sub(self.suffix.len() + 1);
        if binding.name.len() > room {
            let problem = format!(
                "{component} pods are named after it, so it can have at most {room} characters; use a shorter name"
            );
            return Err(binding.invalid("metadata.name", problem));
        }
        self.pod.tolerations.get_or_insert_default().extend(binding.dataset.spec.tolerations.clone());
        let strategy = if self.defers_restart { "OnDelete" } else { "RollingUpdate" };
        let pvcs = Some(std::mem::take(&mut self.pvc_templates)).filter(|templates| !templates.is_empty());
        let service_name = self.service_name.take();
        let (mut metadata, selector, template) = self.parts(binding, component, labels);
        if let Some(pvcs) = &pvcs {
            // The server fills in defaults, so only a hash tells whether they are the same.
            metadata
                .annotations
                .get_or_insert_default()
                .insert(PVC_TEMPLATES_HASH.into(), digest(&serde_json::to_string(pvcs)?));
        }
        let spec = StatefulSetSpec {
            volume_claim_templates: pvcs,
            replicas: Some(replicas),
            service_name: service_name.or(metadata.name.clone()),
            pod_management_policy: Some(policy.into()),
            update_strategy: Some(StatefulSetUpdateStrategy { type_: Some(strategy.into()), rolling_update: None }),
            selector,
            template,
            ..StatefulSetSpec::default()
        };
        let set = Desired::new(&StatefulSet { metadata, spec: Some(spec), status: None })?;
        Ok(set.immutable("/metadata/annotations/forebay.io~1claims", "spec.volumeClaimTemplates"))
    }

    fn parts<const N: usize>(
        mut self,
        binding: &Binding,
        component: &str,
        extra: [(&str, String); N],
    ) -> (ObjectMeta, LabelSelector, PodTemplateSpec) {
        let mut metadata = binding.metadata(&self.suffix);
        let labels = metadata.labels.get_or_insert_default();
        labels.extend(self.labels.into_iter().chain(self.selector.clone()));
        let app = self.selector.get("app").map(|app| ("app.kubernetes.io/name", app.clone()));
        let common = [
            ("app.kubernetes.io/instance", binding.name.clone()),
            (RELEASE, binding.name.clone()),
            ("fluid.io/managed-by", "fluid".into()),
            (label::COMPONENT, component.into()),
        ];
        labels.extend(common.into_iter().chain(app).chain(extra).map(|(key, value)| (key.into(), value)));

        let PodMetadata { labels: mut pod_labels, mut annotations, .. } = self.pod_metadata;
        pod_labels.extend(labels.clone());
        annotations.entry("sidecar.istio.io/inject".into()).or_insert("false".into());
        // The CSI plugin removes these pods' orphaned caches, so a user must not be able to set it.
        annotations.remove(annotation::WRITES_DISABLED);
        if binding.writes_disabled {
            annotations.insert(annotation::WRITES_DISABLED.into(), "true".into());
        }
        if self.pod.host_network == Some(true) {
            self.pod.dns_policy = Some("ClusterFirstWithHostNet".into());
        }
        self.pod.enable_service_links = Some(false);
        if let Some(main) = self.pod.containers.first_mut().filter(|_| self.is_privileged) {
            main.security_context.get_or_insert_default().privileged = Some(true);
        }
        if let Some(main) = self.pod.containers.first_mut().filter(|_| !self.capabilities.is_empty()) {
            let capabilities = main.security_context.get_or_insert_default().capabilities.get_or_insert_default();
            capabilities.add = Some(self.capabilities.iter().map(|name| (*name).into()).collect());
        }
        self.run_as.set_on(&mut self.pod);
        let pod_metadata =
            ObjectMeta { labels: Some(pod_labels), annotations: Some(annotations), ..ObjectMeta::default() };
        let selector = LabelSelector { match_labels: Some(self.selector), match_expressions: None };
        (metadata, selector, PodTemplateSpec { metadata: Some(pod_metadata), spec: Some(self.pod) })
    }
}

fn headless(selector: BTreeMap<String, String>) -> ServiceSpec {
    ServiceSpec {
        cluster_ip: Some("None".into()),
        // Servers must find each other, for example to elect a leader, before any of them is ready.
        publish_not_ready_addresses: Some(true),
        selector: Some(selector),
        ..ServiceSpec::default()
    }
}
