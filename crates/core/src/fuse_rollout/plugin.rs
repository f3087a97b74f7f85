//! Whether a node's CSI plugin will hold its mounts while a FUSE pod is replaced. If both end, so do the mounts.

use std::time::Duration;

use forebay_api::names::label;
use forebay_controller::{Error, ReadContext, Result};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kube::api::ListParams;
use serde_json::{Value, from_value};

use super::now;
use crate::objects::pods;

/// The API server counts a DaemonSet's templates in this annotation, and its pods have the count in a label.
pub(super) const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";
const POD_GENERATION: &str = "pod-template-generation";
/// A plugin that has just started has yet to get the mounts back from the FUSE pods.
const MIN_UPTIME: Duration = Duration::from_secs(3);
/// The plugin's own rollout stalls at a node that is down.
const MAX_WAIT: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Plugin {
    Down,
    /// It runs, and its DaemonSet may replace it at any moment.
    Outdated,
    Up,
}

/// Kept between reconciles: when an outdated plugin first held the rollout up.
#[derive(Default, PartialEq)]
struct WaitingSince(Option<Time>);

pub(super) fn is_steady(plugin: Plugin, context: &ReadContext) -> bool {
    if plugin != Plugin::Outdated {
        return plugin == Plugin::Up;
    }
    let since = context.with_state(|since: &mut WaitingSince| since.0.get_or_insert_with(now).clone());
    context.has_elapsed(&since, MAX_WAIT)
}

pub(super) fn stop_waiting(context: &ReadContext) {
    context.with_state(|since: &mut WaitingSince| since.0 = None);
}

/// It reads from the API server, since no watch has the plugin's pods.
pub(super) async fn observe(node: &str, context: &ReadContext) -> Result<Plugin> {
    let client = context.read_only_client();
    let failed = |error| Error::from_api(format!("reading the CSI plugin of node {node}"), &error);
    let params = ListParams::default()
        .labels(&format!("app.kubernetes.io/name=forebay,{}=csi", label::COMPONENT))
        .fields(&format!("spec.nodeName={node}"));
    let mut listed = client.list::<Pod, Value>("", &params).await.map_err(failed)?;
    let mut listed: Vec<Pod> = from_value::<Option<_>>(listed["items"].take())?.unwrap_or_default();
    // Any user can copy the labels, but not this.
    listed.retain(|pod| pod.spec.as_ref().is_some_and(|spec| spec.host_pid == Some(true)));
    let Some(pod) = listed.iter().find(|pod| is_up(pod, context)) else { return Ok(Plugin::Down) };
    let Some(owner) = pod.owner_references().iter().find(|owner| owner.kind == "DaemonSet") else {
        return Ok(Plugin::Up);
    };
    let set = client.get::<DaemonSet, Value>(&pod.namespace().unwrap_or_default(), &owner.name).await;
    Ok(match set.map_err(failed)? {
        Some(set) if is_due(pod, &set) => Plugin::Outdated,
        _ => Plugin::Up,
    })
}

fn is_up(pod: &Pod, context: &ReadContext) -> bool {
    let containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    let mut starts = containers.filter_map(|own| own.state.as_ref()?.running.as_ref()?.started_at.as_ref());
    pod.metadata.deletion_timestamp.is_none()
        && pods::is_ready(pod)
        && starts.all(|start| context.has_elapsed(start, MIN_UPTIME))
}

fn is_due(pod: &Pod, set: &Value) -> bool {
    let status = &set["status"];
    // After an undone edit, a pod of an earlier generation is current too.
    let is_rolled_out = status["observedGeneration"] == set["metadata"]["generation"]
        && status["updatedNumberScheduled"] == status["desiredNumberScheduled"];
    let generation = set["metadata"]["annotations"][TEMPLATE_GENERATION].as_str();
    !is_rolled_out
        && set["spec"]["updateStrategy"]["type"] != "OnDelete"
        && pod.labels().get(POD_GENERATION).map(String::as_str) != generation
}
