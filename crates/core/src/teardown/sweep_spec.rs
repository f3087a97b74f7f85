//! Finds the sweep for a FUSE DaemonSet: from the engine, or as recorded on the DaemonSet by another engine.

use forebay_controller::{CachedObject, Result};
use k8s_openapi::api::apps::v1::DaemonSet;
use kube::ResourceExt;

use crate::disks::wait_container::DISKS;
use crate::engine::cache_engine::CacheEngine;
use crate::engine::sweep::Sweep;

/// On the DaemonSet of an engine that shares its kind: its sweep pod, which the other engine could not build.
pub(crate) const OWN_SWEEP: &str = "forebay.io/sweep";
/// On the DaemonSet after a switch of engines, until every node has run it.
pub(crate) const FORMER_SWEEP: &str = "forebay.io/former-sweep";

/// The sweep for the pods of a live DaemonSet, whichever engine built it.
pub(crate) fn current(engine: &impl CacheEngine, daemon_set: &CachedObject) -> Result<Option<Sweep>> {
    Ok(of(engine, &daemon_set.parse()?).or_else(|| recorded(daemon_set, OWN_SWEEP)))
}

pub(crate) fn former(daemon_set: &CachedObject) -> Option<Sweep> {
    recorded(daemon_set, FORMER_SWEEP)
}

/// The engine's sweep, with the FUSE container's privileges and the user's `podMetadata`. Clouds and admission
/// policies go by a pod's labels.
pub fn of(engine: &impl CacheEngine, daemon_set: &DaemonSet) -> Option<Sweep> {
    let template = &daemon_set.spec.as_ref()?.template;
    let mut sweep = engine.sweep(template)?;
    let privileges = template.spec.as_ref().and_then(|pod| pod.containers.first()?.security_context.as_ref());
    for container in sweep.pod.containers.iter_mut().filter(|container| container.security_context.is_none()) {
        container.security_context = privileges.cloned();
    }

    let user = template.metadata.clone().unwrap_or_default();
    // The DaemonSet's own labels include its selector, by which it would adopt the pod.
    let labels = user.labels.into_iter().flatten().filter(|(key, _)| !daemon_set.labels().contains_key(key));
    let annotations =
        user.annotations.into_iter().flatten().filter(|(key, _)| key == DISKS || !key.starts_with("forebay.io/"));
    let own = &mut sweep.pod_metadata;
    own.labels = labels.chain(own.labels.clone()).collect();
    own.annotations = annotations.chain(own.annotations.clone()).collect();
    Some(sweep)
}

fn recorded(daemon_set: &CachedObject, annotation: &str) -> Option<Sweep> {
    serde_json::from_str(daemon_set.annotation(annotation)?).ok()
}
