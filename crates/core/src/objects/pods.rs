//! Finds a runtime's pods in the cache. Their specs hold only what `watches::pods` keeps.

use std::sync::Arc;
use std::time::Duration;

use forebay_api::names::label;
use forebay_controller::{CachedObject, Kind, ReadContext, Result};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::workload::FUSE;

/// Says whether a duration has elapsed since a time.
pub(crate) type HasElapsed<'a> = &'a dyn Fn(&Time, Duration) -> bool;

pub(crate) fn all(context: &ReadContext) -> Vec<Arc<CachedObject>> {
    context.owned_objects(&Kind::of::<Pod>())
}

/// Includes the pods of a deleted or replaced workload, which still hold their nodes and mounts.
pub(crate) fn cached(component: &str, context: &ReadContext) -> Vec<Arc<CachedObject>> {
    let mut pods = all(context);
    pods.retain(|pod| pod.label(label::COMPONENT) == Some(component));
    pods
}

/// The FUSE pods of this runtime's DaemonSet, without those of a deleted runtime of the same name.
pub(crate) fn current_fuse(context: &ReadContext) -> Vec<Arc<CachedObject>> {
    let mut sets = context.applied::<DaemonSet>();
    sets.retain(|set| set.has_owner_uid(&context.owner_reference().uid));
    let mut pods = cached(FUSE, context);
    pods.retain(|pod| sets.iter().filter_map(|set| set.metadata.uid.as_deref()).any(|uid| pod.has_owner_uid(uid)));
    pods
}

pub(crate) fn of_component(component: &str, context: &ReadContext) -> Result<Vec<Pod>> {
    cached(component, context).iter().map(|pod| pod.parse()).collect()
}

/// A component's pods that are ready and not terminating.
pub(crate) fn ready(component: &str, context: &ReadContext) -> Result<Vec<Pod>> {
    let mut pods = of_component(component, context)?;
    pods.retain(|pod| pod.metadata.deletion_timestamp.is_none() && is_ready(pod));
    Ok(pods)
}

pub(crate) fn node_of(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

pub(crate) fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// Whether any of its containers runs.
pub(crate) fn is_running(pod: &Pod) -> bool {
    let mut containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    containers.any(|container| container.state.as_ref().is_some_and(|state| state.running.is_some()))
}
