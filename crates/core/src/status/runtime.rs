//! The fields of a runtime's status that follow from its spec.

use forebay_api::names::notice;
use forebay_api::status::{ApiGateway, RuntimeStatus};
use forebay_controller::ReadContext;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ConfigMap, NodeAffinity, NodeSelectorRequirement, PodSpec};
use kube::api::ObjectMeta;

use super::notices;
use super::notices::FIELDS_IGNORED;
use crate::message::go_duration;
use crate::runtime_layout::Layout;
use crate::validate::binding::Binding;

/// Records what follows from the spec alone. `layout` is missing if the spec is invalid.
pub(crate) fn record_layout(status: &mut RuntimeStatus, layout: Option<&Layout>) {
    if let Some(layout) = layout {
        status.cache_per_node = layout.is_cache_per_node;
        status.api_gateway = layout.api_gateway.clone().map(|endpoint| {
            let mut gateway = ApiGateway::default();
            gateway.endpoint = endpoint;
            gateway
        });
    }
    let fields = layout.map_or(&[][..], |layout| &layout.ignored);
    let message = (!fields.is_empty()).then(|| format!("These settings have no effect: {}.", fields.join("; ")));
    notices::set(status, FIELDS_IGNORED, message);
    notices::set(status, notice::WRITES_DISABLED, layout.and_then(|layout| layout.writes_disabled.clone()));
}

/// Names the ConfigMap of the settings only once it exists.
pub(crate) fn record_value_file(status: &mut RuntimeStatus, layout: &Layout, context: &ReadContext) {
    status.value_file = match &layout.value_file {
        Some(name) if context.applied::<ConfigMap>().iter().any(|config_map| config_map.id.name == *name) => {
            name.clone()
        }
        Some(_) => String::new(),
        None => "N/A".into(),
    };
}

/// Records what a successful reconcile has put into effect.
pub(crate) fn record_success(status: &mut RuntimeStatus, runtime: &ObjectMeta, binding: &Binding) {
    status.mounts = binding.sources.iter().map(|source| source.public()).collect();
    if let Some(created) = runtime.creation_timestamp.as_ref().filter(|_| status.setup_duration.is_empty()) {
        status.setup_duration = go_duration(jiff::Timestamp::now().duration_since(created.0).as_secs().max(0));
    }
}

/// The workers' selector and nodes. An autoscaler needs the selector before there are any workers.
pub(crate) struct WorkerSelection {
    selector: String,
    affinity: Option<NodeAffinity>,
}

impl WorkerSelection {
    pub fn of(set: &StatefulSet) -> Option<Self> {
        let spec = set.spec.as_ref()?;
        let labels = spec.selector.match_labels.iter().flatten();
        let terms: Vec<String> = labels.map(|(key, value)| format!("{key}={value}")).collect();
        Some(Self { selector: terms.join(","), affinity: spec.template.spec.as_ref().and_then(node_affinity) })
    }

    pub fn record(&self, status: &mut RuntimeStatus) {
        status.selector = self.selector.clone();
        status.cache_affinity = self.affinity.clone();
    }
}

/// The pod's node affinity, with its node selector added to each term.
fn node_affinity(pod: &PodSpec) -> Option<NodeAffinity> {
    let mut affinity = pod.affinity.as_ref()?.node_affinity.clone()?;
    for (key, value) in pod.node_selector.iter().flatten() {
        let required = affinity.required_during_scheduling_ignored_during_execution.get_or_insert_default();
        let terms = &mut required.node_selector_terms;
        terms.resize_with(terms.len().max(1), Default::default);
        for term in terms {
            let requirement =
                NodeSelectorRequirement { key: key.clone(), operator: "In".into(), values: Some(vec![value.clone()]) };
            term.match_expressions.get_or_insert_default().push(requirement);
        }
    }
    Some(affinity)
}
