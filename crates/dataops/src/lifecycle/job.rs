//! An operation's Job: its retries, and how it, its pods and its inputs are found in the cache.

use std::collections::BTreeMap;
use std::time::Duration;

use forebay_controller::{CachedObject, ObjectId, ReadContext, Result};
use forebay_loader::FINAL_EXIT;
use k8s_openapi::api::batch::v1::{
    Job, JobCondition, JobSpec, PodFailurePolicy, PodFailurePolicyOnExitCodesRequirement,
    PodFailurePolicyOnPodConditionsPattern, PodFailurePolicyRule,
};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::cron::CRON_JOB_LABEL;
use super::operation::{Operation, REVISION};
use super::status;

pub(crate) const RETRIES: i32 = 3;
/// How long a Job gets to create a pod, and the watch of pods to catch up with that of Jobs.
pub(crate) const POD_GRACE: Duration = Duration::from_secs(10);

/// The operation's one Job. Of a CronJob's: the one that has been running for longest, or else the newest.
pub(crate) fn current(operation: &Operation, context: &ReadContext) -> Result<Option<Job>> {
    // A CronJob's Job may be from before an edit.
    let prefix =
        &if operation.is_cron() { context.owner_reference().uid.clone() } else { operation.revision_annotation() };
    let mut jobs = context.owned::<Job>()?;
    jobs.retain(|job| {
        (job.metadata.deletion_timestamp.is_none() || terminal_condition(job).is_some())
            && job.annotations().get(REVISION).is_some_and(|revision| revision.starts_with(prefix))
            && job.labels().contains_key(CRON_JOB_LABEL) == operation.is_cron()
    });
    jobs.sort_by_key(ResourceExt::creation_timestamp);
    Ok(jobs.iter().find(|job| terminal_condition(job).is_none()).or(jobs.last()).cloned())
}

/// The Job's `Complete` or `Failed` condition, once it holds.
pub(crate) fn terminal_condition(job: &Job) -> Option<&JobCondition> {
    let mut conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.find(|condition| condition.status == "True" && status::is_terminal(&condition.type_))
}

/// The latest attempt at each of the Job's indexes.
pub(super) fn latest_pods(job: &Job, context: &ReadContext) -> Result<Vec<Pod>> {
    let mut pods = context.owned::<Pod>()?;
    pods.retain(|pod| pod.owner_references().iter().any(|owner| Some(&owner.uid) == job.metadata.uid.as_ref()));
    pods.sort_by_key(|pod| (pod.creation_timestamp(), pod_phase(pod) != "Failed"));
    let index = |pod: &Pod| pod.annotations().get("batch.kubernetes.io/job-completion-index")?.parse::<u32>().ok();
    Ok(pods.into_iter().map(|pod| (index(&pod), pod)).collect::<BTreeMap<_, _>>().into_values().collect())
}

pub(crate) fn pod_phase(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or_default()
}

pub(crate) fn is_pod_finished(pod: &Pod) -> bool {
    ["Succeeded", "Failed"].contains(&pod_phase(pod))
}

pub(crate) fn node_name(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

/// The objects that were applied for the operation's current revision.
pub(crate) fn current_objects(operation: &Operation, context: &ReadContext) -> Vec<ObjectId> {
    let applied = context.watched_kinds().flat_map(|kind| context.applied_objects(kind));
    applied.filter(|object| is_current(object, operation)).map(|object| object.id.clone()).collect()
}

pub(super) fn is_current(object: &CachedObject, operation: &Operation) -> bool {
    object.annotation(REVISION) == Some(&operation.revision_annotation())
}

/// A Job of this many pods, indexed if there are several, so that one's failure does not stop the others.
///
/// An eviction does not count as an attempt, and an exit of `container` with [`FINAL_EXIT`] ends the attempts.
pub(crate) fn retrying(pods: i32, container: &str) -> JobSpec {
    let disrupted = PodFailurePolicyOnPodConditionsPattern { type_: "DisruptionTarget".into(), status: "True".into() };
    let final_exit = PodFailurePolicyOnExitCodesRequirement {
        container_name: Some(container.into()),
        operator: "In".into(),
        values: vec![FINAL_EXIT.into()],
    };
    let is_indexed = pods > 1;
    let final_action = if is_indexed { "FailIndex" } else { "FailJob" };
    let rules = vec![
        PodFailurePolicyRule { action: "Ignore".into(), on_pod_conditions: Some(vec![disrupted]), on_exit_codes: None },
        PodFailurePolicyRule { action: final_action.into(), on_pod_conditions: None, on_exit_codes: Some(final_exit) },
    ];
    JobSpec {
        completions: Some(pods),
        parallelism: Some(pods),
        completion_mode: is_indexed.then(|| "Indexed".into()),
        backoff_limit: (!is_indexed).then_some(RETRIES),
        backoff_limit_per_index: is_indexed.then_some(RETRIES),
        pod_failure_policy: Some(PodFailurePolicy { rules }),
        ..JobSpec::default()
    }
}
