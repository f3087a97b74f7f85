//! Why pods lack a volume. `poll/volume_events.rs` finds it out.

use std::collections::BTreeMap;
use std::time::Duration;

use forebay_controller::ReadContext;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::objects::pods;

/// A pod that has its volumes is past them by now.
const MOUNT_DURATION: Duration = Duration::from_secs(10);

/// Kept between reconciles: the cause by pod UID.
#[derive(Default, PartialEq)]
pub(crate) struct VolumeFailures(pub BTreeMap<String, String>);

/// The pod's failure, as its events describe it.
pub(crate) fn failure(pod: &Pod, context: &ReadContext) -> Option<String> {
    let uid = pod.uid()?;
    let cause = context.with_state(|all: &mut VolumeFailures| all.0.get(&uid).cloned())?;
    let node = pods::node_of(pod).filter(|_| is_stuck(pod, context))?;
    Some(format!("pod {} on node {node} cannot start: {cause}", pod.name_any()))
}

/// Whether the kubelet has been creating the pod's container for too long.
pub(crate) fn is_stuck(pod: &Pod, context: &ReadContext) -> bool {
    let check = || {
        let status = pod.status.as_ref().filter(|_| pod.metadata.deletion_timestamp.is_none())?;
        let waiting = status.container_statuses.as_ref()?.first()?.state.as_ref()?.waiting.as_ref()?;
        let is_creating = waiting.reason.as_deref() == Some("ContainerCreating");
        Some(is_creating && context.has_elapsed(pod.metadata.creation_timestamp.as_ref()?, MOUNT_DURATION))
    };
    check().unwrap_or(false)
}
