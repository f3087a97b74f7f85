//! Deletes or labels the pods that an edit has outdated, where their controllers would leave them.
//!
//! One that does not run is deleted, as the edit may have removed the cause: FUSE pods are replaced only when deleted,
//! and a StatefulSet's rollout waits for its broken pod. A running FUSE pod is only labelled, since only its node's
//! CSI plugin can know that no pod uses it or is about to. Pods that can hand their mount over are left to
//! `fuse_rollout`.

use forebay_api::names::{annotation, label};
use forebay_controller::{Context, Desired, Result};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use crate::fuse_rollout::Scope;
use crate::objects::metadata_keys::{HOLDS_ONLY_COPY, REVISION_LABEL};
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
    let rollout = Scope::of(&live)?;
    let mut patches = Vec::new();
    for pod in &pods {
        if !live.metadata.uid.as_deref().is_some_and(|uid| pod.has_owner_uid(uid)) {
            continue;
        }
        let is_old_fuse = differs(fuse_revision, pod.annotation(annotation::FUSE_REVISION));
        let is_outdated = is_old_fuse || differs(&json["status"]["updateRevision"], pod.label(REVISION_LABEL));
        let waits_for_idle_node =
            is_old_fuse && !rollout.can_hand_over(&pod.metadata) && pod.annotation(HOLDS_ONLY_COPY).is_none();
        let is_stuck = |pod: &Pod| !pods::is_running(pod) && !rollout.has_turn(pod);
        if is_outdated && is_stuck(&pod.parse()?) {
            // Only if unchanged, since it may have started in the meantime.
            context.delete_if_unchanged(pod).await?;
        } else if waits_for_idle_node != pod.label(label::OUTDATED).is_some() && !pod.is_deleting() {
            let value = waits_for_idle_node.then_some("true");
            patches.push(context.merge_patch(pod, json!({"metadata": {"labels": {label::OUTDATED: value}}})));
        }
    }
    try_join_all(patches).await.map(drop)
}
