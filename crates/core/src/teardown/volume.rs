//! Deletes the PVC and the PV, once no pod uses them.

use std::time::Duration;

use forebay_api::names::reason::{DELETING, IN_USE};
use forebay_controller::{Context, Error, ObjectId, Result};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use kube::api::ApiResource;

use crate::message::join_first_few;
use crate::objects::pvc_users::PvcUsers;
use crate::pairing;

const PVC_PROTECTION: &str = "kubernetes.io/pvc-protection";
/// Kubernetes gets this long to release an unused PVC by itself.
const PROTECTION_GRACE: Duration = Duration::from_secs(30);

#[crate::boxed]
pub(crate) async fn remove(context: &Context) -> Result<()> {
    // Neither has an owner reference, so one that a stale cache lacks would be left behind.
    context
        .fetch_if_missing(&ObjectId::of::<PersistentVolumeClaim>(&context.id().namespace, &context.id().name))
        .await?;
    if let Some(identity) = pairing::dataset(context).and_then(|dataset| pairing::recorded_identity(&dataset)) {
        context.fetch_if_missing(&ObjectId::of::<PersistentVolume>("", identity.volume_name())).await?;
    }
    for pvc in context.applied::<PersistentVolumeClaim>() {
        match &pvc.metadata.deletion_timestamp {
            None => {
                require_no_readers(context).await?;
                context.delete(&pvc).await?;
            }
            // Kubernetes protects a PVC for as long as any pod names it, even a finished one.
            Some(since) if context.is_overdue(DELETING) => {
                let has_finished_pods = require_no_readers(context).await.map_err(still_waiting)?;
                if has_finished_pods || context.has_elapsed(since, PROTECTION_GRACE) {
                    context.remove_finalizer(&pvc, PVC_PROTECTION).await?;
                }
            }
            Some(_) => {}
        }
    }
    for pv in context.applied::<PersistentVolume>() {
        context.delete(&pv).await?;
    }
    match [context.applied::<PersistentVolumeClaim>(), context.applied::<PersistentVolume>()].concat().first() {
        Some(left) => Err(Error::waiting(DELETING, format!("Deletion waits for {} to go.", left.id))),
        None => Ok(()),
    }
}

/// Deletes the PVC even under running pods. Kubernetes keeps it for them, and starts no others on it.
pub(crate) async fn delete_pvc_now(context: &Context) -> Result<()> {
    for pvc in context.applied::<PersistentVolumeClaim>() {
        context.delete(&pvc).await?;
    }
    for pvc in context.applied::<PersistentVolumeClaim>() {
        match require_no_readers(context).await {
            Ok(true) => context.remove_finalizer(&pvc, PVC_PROTECTION).await?,
            Ok(false) | Err(Error::Stalled(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Keeps the same wait going, so that the next reconcile looks at the pods again.
fn still_waiting(error: Error) -> Error {
    match error {
        Error::Stalled(cause) => Error::waiting(DELETING, cause.message),
        other => other,
    }
}

/// Waits while a pod could still touch the volume. Returns whether finished pods name the PVC.
async fn require_no_readers(context: &Context) -> Result<bool> {
    let ObjectId { namespace, name, .. } = context.id();
    let resource = ApiResource::erase::<Pod>(&());
    let mut readers = Vec::new();
    let mut has_finished = false;
    for pod in context.shared::<PvcUsers>().of(&context.read_only_client(), namespace, name).await? {
        // A pod that was told to stop may still be writing, until its grace period ends.
        if pod.has_finished || pod.stops_at.is_some_and(|end| context.has_elapsed(&end, Duration::ZERO)) {
            has_finished = true;
        } else {
            context.track_after_read(&resource, &ObjectId::of::<Pod>(namespace, &pod.name));
            readers.push(pod.name);
        }
    }
    if readers.is_empty() {
        return Ok(has_finished);
    }
    let message = format!("Deletion waits for the pods that use PVC {name} to end: {}", join_first_few(&readers, ", "));
    Err(Error::stalled(IN_USE, message))
}
