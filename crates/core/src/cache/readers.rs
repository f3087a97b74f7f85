//! Finds the pods that use a Dataset's claim. Pods are listed only when a runtime is being deleted.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, ListParams};

use super::health::some_of;
use crate::watch::ObjectId;
use crate::{Error, Pass, Result};

pub(super) const IN_USE: &str = "InUse";

const PAGE_SIZE: u32 = 100;

/// Waits while a pod could still touch the volume. Returns whether finished pods name the claim.
pub(super) async fn require_none(pass: &Pass) -> Result<bool> {
    let ObjectId { namespace, name, .. } = &pass.id;
    let resource = ApiResource::erase::<Pod>(&());
    let (mut readers, mut has_finished) = (Vec::new(), false);
    let mut params = ListParams::default().limit(PAGE_SIZE);
    loop {
        let page = pass.cluster.api(&resource, namespace).list(&params).await;
        let page = page.map_err(|error| Error::from_api(format!("listing the pods in {namespace}"), &error))?;
        for pod in &page.items {
            let mut volumes = pod.data["spec"]["volumes"].as_array().into_iter().flatten();
            if !volumes.any(|it| it["persistentVolumeClaim"]["claimName"] == **name) {
                continue;
            }
            // A pod that was told to stop may still be writing, until its grace period ends.
            let is_over = matches!(pod.data["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
                || pod.metadata.deletion_timestamp.as_ref().is_some_and(|end| pass.has_passed(end, Duration::ZERO));
            if is_over {
                has_finished = true;
            } else {
                let id = ObjectId::of(&resource.kind, &pod.metadata);
                pass.follow_late(&resource, &id);
                readers.push(id.name);
            }
        }
        params.continue_token = page.metadata.continue_.filter(|it| !it.is_empty());
        if params.continue_token.is_none() {
            break;
        }
    }
    if readers.is_empty() {
        return Ok(has_finished);
    }
    let message = format!("Deletion waits for the pods that use claim {name} to end: {}", some_of(&readers, ", "));
    Err(Error::stalled(IN_USE, message))
}
