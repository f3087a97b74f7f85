//! The FUSE DaemonSet and the worker StatefulSet, around an engine's pod.

use std::collections::BTreeMap;

use forebay_api::dataset::Placement;
use forebay_api::names::label;
use forebay_api::spec::PodMetadata;
use k8s_openapi::api::apps::v1::{
    DaemonSet, DaemonSetSpec, DaemonSetUpdateStrategy, StatefulSet, StatefulSetSpec, StatefulSetUpdateStrategy,
};
use k8s_openapi::api::core::v1::{Affinity, HostPathVolumeSource, PodSpec, PodTemplateSpec, Toleration, Volume};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::ObjectMeta;
use serde_json::json;

use super::Binding;
use crate::{Desired, Result};

pub(super) const FUSE: &str = "fuse";
pub(super) const WORKER: &str = "worker";

/// A StatefulSet adds 11 characters to its name in a label.
const LONGEST_STATEFUL_SET_NAME: usize = 52;

/// One of a runtime's workloads, before core adds what all engines share.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Component {
    /// The workload is called `NAME-suffix`.
    pub suffix: String,
    /// The pods' selector. It can never change, so it is the one that Fluid uses.
    pub selector: BTreeMap<String, String>,
    /// The user's labels and annotations for the pods.
    pub pod_metadata: PodMetadata,
    /// The pod.
    pub pod: PodSpec,
}

impl Component {
    /// A component with no metadata of the user's.
    pub fn new(suffix: impl Into<String>, selector: BTreeMap<String, String>, pod: PodSpec) -> Self {
        Self { suffix: suffix.into(), selector, pod, ..Self::default() }
    }

    /// A DaemonSet that has pods only on the nodes that the CSI plugin labels.
    pub fn fuse_daemon_set(mut self, binding: &Binding) -> Result<Desired> {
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
        let room = LONGEST_STATEFUL_SET_NAME.saturating_sub(self.suffix.len() + 1);
        if binding.name.len() > room {
            let problem =
                format!("worker pods are named after it, so it can have at most {room} characters; use a shorter name");
            return Err(binding.invalid("metadata.name", problem));
        }
        let dataset = &binding.dataset.spec;
        let shared = dataset.placement == Some(Placement::Shared);
        self.pod.affinity = Some(worker_affinity(binding, shared)?);
        self.pod.tolerations.get_or_insert_default().extend(dataset.tolerations.clone());
        let placement = if shared { "Shared" } else { "Exclusive" };
        let labels = [(label::WORKER_DATASET, binding.identity.id()), (label::WORKER_PLACEMENT, placement.into())];
        let (metadata, selector, template) = self.parts(binding, WORKER, labels);
        let spec = StatefulSetSpec {
            replicas: Some(replicas),
            service_name: metadata.name.clone(),
            pod_management_policy: Some("Parallel".into()),
            update_strategy: Some(StatefulSetUpdateStrategy {
                type_: Some("RollingUpdate".into()),
                rolling_update: None,
            }),
            selector,
            template,
            ..StatefulSetSpec::default()
        };
        Desired::new(&StatefulSet { metadata, spec: Some(spec), status: None })
    }

    fn parts<const N: usize>(
        mut self,
        binding: &Binding,
        component: &str,
        extra: [(&str, String); N],
    ) -> (ObjectMeta, LabelSelector, PodTemplateSpec) {
        let mut metadata = binding.metadata(&self.suffix);
        let labels = metadata.labels.get_or_insert_default();
        labels.extend(self.selector.clone());
        let app = self.selector.get("app").map(|app| ("app.kubernetes.io/name", app.clone()));
        let common = [
            ("app.kubernetes.io/instance", binding.name.clone()),
            ("fluid.io/managed-by", "fluid".into()),
            (label::COMPONENT, component.into()),
        ];
        labels.extend(common.into_iter().chain(app).chain(extra).map(|(key, value)| (key.into(), value)));

        let PodMetadata { labels: mut pod_labels, mut annotations, .. } = self.pod_metadata;
        pod_labels.extend(labels.clone());
        annotations.entry("sidecar.istio.io/inject".into()).or_insert("false".into());
        if self.pod.host_network == Some(true) {
            self.pod.dns_policy = Some("ClusterFirstWithHostNet".into());
        }
        self.pod.enable_service_links = Some(false);
        let pod_metadata =
            ObjectMeta { labels: Some(pod_labels), annotations: Some(annotations), ..ObjectMeta::default() };
        let selector = LabelSelector { match_labels: Some(self.selector), match_expressions: None };
        (metadata, selector, PodTemplateSpec { metadata: Some(pod_metadata), spec: Some(self.pod) })
    }
}

/// A volume on a folder of the node, made if it is missing.
pub fn host_path(name: &str, path: &str) -> Volume {
    let source = HostPathVolumeSource { path: path.into(), type_: Some("DirectoryOrCreate".into()) };
    Volume { name: name.into(), host_path: Some(source), ..Volume::default() }
}

fn worker_affinity(binding: &Binding, shared: bool) -> Result<Affinity> {
    // The empty namespace selector makes Exclusive hold across namespaces.
    let away_from = |expression: serde_json::Value| json!({"topologyKey": "kubernetes.io/hostname", "namespaceSelector": {}, "labelSelector": {"matchExpressions": [expression]}});
    let any_worker = away_from(json!({"key": label::WORKER_DATASET, "operator": "Exists"}));
    let anti_affinity = if shared {
        let exclusive = away_from(json!({"key": label::WORKER_PLACEMENT, "operator": "In", "values": ["Exclusive"]}));
        json!({
            "requiredDuringSchedulingIgnoredDuringExecution": [exclusive],
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 50, "podAffinityTerm": any_worker}],
        })
    } else {
        json!({"requiredDuringSchedulingIgnoredDuringExecution": [any_worker]})
    };
    let has_readers = json!({"key": binding.identity.fuse_label(), "operator": "In", "values": ["true"]});
    let node_affinity = json!({
        "requiredDuringSchedulingIgnoredDuringExecution": binding.dataset.spec.node_affinity.as_ref().map(|it| &it.required),
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": {"matchExpressions": [has_readers]}}],
    });
    Ok(serde_json::from_value(json!({"nodeAffinity": node_affinity, "podAntiAffinity": anti_affinity}))?)
}
