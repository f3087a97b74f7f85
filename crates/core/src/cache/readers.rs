//! Holds a claim for the pods that use it.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::ApiResource;

use super::health::some_of;
use crate::watch::ObjectId;
use crate::{Error, Pass, Result};

pub(super) const IN_USE: &str = "InUse";

/// Waits while a pod could still touch the volume. Returns whether finished pods name the claim.
pub(super) async fn require_none(pass: &Pass) -> Result<bool> {
    let ObjectId { namespace, name, .. } = &pass.id;
    let resource = ApiResource::erase::<Pod>(&());
    let (mut readers, mut has_finished) = (Vec::new(), false);
    for pod in pass.cluster.claimants.of(pass.client(), namespace, name).await? {
        // A pod that was told to stop may still be writing, until its grace period ends.
        if pod.has_finished || pod.stops_at.is_some_and(|end| pass.has_passed(&end, Duration::ZERO)) {
            has_finished = true;
        } else {
            pass.follow_late(&resource, &ObjectId::new(&resource.kind, namespace, &pod.name));
            readers.push(pod.name);
        }
    }
    if readers.is_empty() {
        return Ok(has_finished);
    }
    let message = format!("Deletion waits for the pods that use claim {name} to end: {}", some_of(&readers, ", "));
    Err(Error::stalled(IN_USE, message))
}
