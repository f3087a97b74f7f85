//! `policy: Once`: each revision of an operation gets one Job, whatever happens to that Job or to the operator.
//!
//! The Job is created with a finalizer, which stays until `status.job` names it. So at every moment either the Job or
//! the status shows that it was created.

use forebay_api::operation::OperationStatus;
use forebay_controller::{CachedObject, Context, Error, ObjectId, ReadContext, Result};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::operation::Operation;
use super::{job, status};

pub(super) const FINALIZER: &str = "forebay.io/unrecorded-job";

/// Whether this revision's Job has been created.
pub(super) fn has_started(operation: &Operation, status: &OperationStatus, context: &ReadContext) -> bool {
    let has_job = || context.applied::<Job>().iter().any(|job| job::is_current(job, operation));
    !operation.is_cron() && (!status.job.is_empty() || has_job())
}

/// Keeps a stale cache from making the recorded Job look deleted.
pub(super) async fn fetch_job(operation: &Operation, status: &OperationStatus, context: &ReadContext) -> Result<()> {
    if operation.is_cron() || status.job.is_empty() {
        return Ok(());
    }
    context.fetch_if_missing(&ObjectId::of::<Job>(&operation.id.namespace, &status.job)).await
}

/// Waits for the pods of an earlier revision, or of an earlier operation of this name, so that two runs never overlap.
pub(super) fn require_no_earlier_pod(reason: &'static str, context: &ReadContext) -> Result<()> {
    match context.owned::<Pod>()?.iter().find(|pod| !job::is_pod_finished(pod)) {
        Some(pod) => {
            Err(Error::waiting(reason, format!("It waits for pod {} of an earlier run to end", pod.name_any())))
        }
        None => Ok(()),
    }
}

/// A Job cannot be updated, so an edit of the operation replaces it.
pub(super) async fn delete_outdated(operation: &Operation, context: &Context) -> Result<()> {
    release(|job| !job::is_current(job, operation), context).await?;
    for job in context.applied::<Job>().iter().filter(|job| !job::is_current(job, operation)) {
        context.delete(job).await?;
    }
    Ok(())
}

/// Removes the Job's finalizer, if `stored` shows that it was created.
pub(super) async fn release_recorded(stored: &OperationStatus, context: &Context) -> Result<()> {
    release(|job| stored.job == job.id.name || status::is_terminal(&stored.phase), context).await
}

pub(super) async fn release(is_due: impl Fn(&CachedObject) -> bool, context: &Context) -> Result<()> {
    for job in context.applied::<Job>().iter().filter(|job| job.has_finalizer(FINALIZER) && is_due(job)) {
        context.remove_finalizer(job, FINALIZER).await?;
    }
    Ok(())
}
