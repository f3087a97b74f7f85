//! Deals with the pods that an edit has outdated and that their controllers would leave.
//!
//! One that does not run is deleted, as the edit may have removed the cause: FUSE pods are replaced only when deleted,
//! and a StatefulSet's rollout waits for its broken pod. A running FUSE pod is only marked, since none but its node's
//! CSI plugin can know that no reader has it or is about to.

use forebay_api::names::{annotation, label};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use crate::{Desired, Pass, Result};

const REVISION_LABEL: &str = "controller-revision-hash";

pub(super) async fn replace(workload: &Desired, pass: &Pass) -> Result<()> {
    let pods = pass.owned_of("Pod");
    let Some(live) = pass.cluster.get(&workload.id).filter(|_| !pods.is_empty()) else { return Ok(()) };
    let json = live.json()?;
    if json["status"]["observedGeneration"] != json["metadata"]["generation"] {
        return Ok(());
    }
    let fuse_revision = &json["spec"]["template"]["metadata"]["annotations"][annotation::FUSE_REVISION];
    let differs =
        |current: &Value, own: Option<&str>| current.as_str().zip(own).is_some_and(|(current, own)| current != own);
    let mut marks = Vec::new();
    for pod in &pods {
        if !pod.metadata.owner_references.iter().flatten().any(|it| Some(&it.uid) == live.metadata.uid.as_ref()) {
            continue;
        }
        let is_old_fuse = differs(fuse_revision, pod.annotation(annotation::FUSE_REVISION));
        let is_outdated = is_old_fuse || differs(&json["status"]["updateRevision"], pod.label(REVISION_LABEL));
        if is_outdated && !is_running(&pod.parse()?) {
            // It may have come up since.
            pass.delete_at(pod, pod.metadata.resource_version.clone()).await?;
        } else if is_old_fuse != pod.label(label::OUTDATED).is_some() && !pod.is_deleting() {
            let mark = is_old_fuse.then_some("true");
            marks.push(pass.merge(pod, json!({"metadata": {"labels": {label::OUTDATED: mark}}})));
        }
    }
    try_join_all(marks).await.map(drop)
}

fn is_running(pod: &Pod) -> bool {
    let mut containers = pod.status.iter().flat_map(|it| it.container_statuses.iter().flatten());
    containers.any(|it| it.state.as_ref().is_some_and(|it| it.running.is_some()))
}
