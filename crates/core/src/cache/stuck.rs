//! Replaces pods that never came up, once an edit may have removed the cause.
//!
//! Their controllers would not: FUSE pods are replaced only when deleted, and a StatefulSet's
//! rollout waits for its broken pod. Nothing is lost, since none of their containers runs.

use forebay_api::names::annotation;
use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;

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
    for pod in pods {
        let is_its_pod =
            pod.metadata.owner_references.iter().flatten().any(|it| Some(&it.uid) == live.metadata.uid.as_ref());
        let is_outdated = differs(fuse_revision, pod.annotation(annotation::FUSE_REVISION))
            || differs(&json["status"]["updateRevision"], pod.label(REVISION_LABEL));
        if is_its_pod && is_outdated && !is_running(&pod.parse()?) {
            pass.delete(&pod).await?;
        }
    }
    Ok(())
}

fn is_running(pod: &Pod) -> bool {
    let mut containers = pod.status.iter().flat_map(|it| it.container_statuses.iter().flatten());
    containers.any(|it| it.state.as_ref().is_some_and(|it| it.running.is_some()))
}
