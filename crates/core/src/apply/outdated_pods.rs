//! Deletes or labels the pods that an edit has outdated, where their controllers would leave them.
//!
//! One that does not run is deleted, as the edit may have removed the cause: FUSE pods are replaced only when deleted,
//! and a StatefulSet's rollout waits for its broken pod. A running FUSE pod is only labelled, since only its node's
//! CSI plugin can know that no pod uses it or is about to.

use forebay_api::names::{annotation, label};
use forebay_controller::{Context, Desired, Result};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use crate::objects::metadata_keys::REVISION_LABEL;
use crate::objects::pods;

pub(crate) async fn replace(workload: &Desired, context: &Context) -> Result<()> {
    let pods = pods::all(context);
    let Some(live) = context.peek_cached(workload.id()).filter(|_| !pods.is_empty()) else { return Ok(()) };
    let json = live.json()?;
    if json["status"]["observedGeneration"] != json["metadata"]["generation"] {
        return Ok(());
    }
    let fuse_revision = &json["spec"]["template"]["metadata"]["annotations"][annotation::FUSE_REVISION];
    let differs =
        |current: &Value, own: Option<&str>| current.as_str().zip(own).is_some_and(|(current, own)| current != own);
    let mut patches = Vec::new();
    for pod in &pods {
        if !live.metadata.uid.as_deref().is_some_and(|uid| pod.has_owner_uid(uid)) {
            continue;
        }
        let is_old_fuse = differs(fuse_revision, pod.annotation(annotation::FUSE_REVISION));
        let is_outdated = is_old_fuse || differs(&json["status"]["updateRevision"], pod.label(REVISION_LABEL));
        if is_outdated && !is_running(&pod.parse()?) {
            // Only if unchanged, since it may have started in the meantime.
            context.delete_if_unchanged(pod).await?;
        } else if is_old_fuse != pod.label(label::OUTDATED).is_some() && !pod.is_deleting() {
            let value = is_old_fuse.then_some("true");
            patches.push(context.merge_patch(pod, json!({"metadata": {"labels": {label::OUTDATED: value}}})));
        }
    }
    try_join_all(patches).await.map(drop)
}

fn is_running(pod: &Pod) -> bool {
    let mut containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    containers.any(|container| container.state.as_ref().is_some_and(|state| state.running.is_some()))
}
