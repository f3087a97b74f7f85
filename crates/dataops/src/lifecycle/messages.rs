//! What an operation's status says about a Job that runs, or has failed.

use forebay_controller::{Error, ReadContext};
use forebay_core::status::{is_on_lost_node, join_first_few, pod_failure};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::job::{POD_GRACE, pod_phase, terminal_condition};
use super::reports;
use super::run::Run;

/// Says how a Job that has not finished is doing.
pub(crate) async fn running(run: &Run, context: &ReadContext) -> Error {
    match reports::failed_pod(run) {
        Some(pod) => retrying(run, &failed_attempt(run, pod).await.1),
        None => unfailed(run, "", context),
    }
}

/// For a Job whose last attempt failed with `cause`.
pub(crate) fn retrying(run: &Run, cause: &str) -> Error {
    Error::waiting(run.words.running, format!("An attempt failed. {cause}"))
}

/// For a Job with no failed attempt. `hint` goes before the problems of pods that cannot run.
pub(crate) fn unfailed(run: &Run, hint: &str, context: &ReadContext) -> Error {
    let Run { words, .. } = run;
    let name = run.job.name_any();
    if lacks_pods(run, context) {
        return Error::waiting(words.not_running, format!("Job {name} has no pod; its events say why"));
    }
    let is_held_up = |pod: &&Pod| (pod_phase(pod) == "Pending" && !is_reported_as_gated(pod)) || is_on_lost_node(pod);
    let has_elapsed = |start: &_, duration| context.has_elapsed(start, duration);
    let held_up = run.pods.iter().filter(is_held_up);
    let mut problems: Vec<String> = held_up.filter_map(|pod| pod_failure(pod, &has_elapsed)).collect();
    // A new Dataset's PVC is bound a moment after the Dataset is ready.
    problems.retain(|problem| !problem.contains("unbound immediate PersistentVolumeClaims") || is_late(run, context));
    if problems.is_empty() {
        return Error::waiting(words.running, format!("Job {name} is {}", words.running.to_lowercase()));
    }
    Error::waiting(words.not_running, format!("{hint}The {} {}", words.pod_noun, join_first_few(&problems, "; ")))
}

/// Whether the Job has had time to create a pod, and has none.
pub(crate) fn lacks_pods(run: &Run, context: &ReadContext) -> bool {
    run.pods.is_empty() && is_late(run, context)
}

fn is_late(run: &Run, context: &ReadContext) -> bool {
    run.job.creation_timestamp().is_none_or(|created| context.has_elapsed(&created, POD_GRACE))
}

/// The pod says so until the scheduler has looked at it, even once the gate is lifted.
fn is_reported_as_gated(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.reason.as_deref() == Some("SchedulingGated"))
}

/// The reason and message of a failed Job.
pub(crate) async fn failure(run: &Run) -> (String, String) {
    match reports::failed_pod(run) {
        Some(pod) => failed_attempt(run, pod).await,
        None => job_failure(run),
    }
}

/// The Job's own reason and message, for when no failed pod is left.
pub(crate) fn job_failure(run: &Run) -> (String, String) {
    let failed = terminal_condition(&run.job).cloned().unwrap_or_default();
    (failed.reason.unwrap_or_else(|| run.words.failed.into()), failed.message.unwrap_or_default())
}

async fn failed_attempt(run: &Run, pod: &Pod) -> (String, String) {
    let (reason, message) = reports::failure(run, pod);
    let message = redacted(run, pod, &message).await;
    (reason, format!("The {} failed: {}.", run.words.noun, message.trim_end_matches('.')))
}

/// A pod's message, or a pointer to its log if that may hold a Secret.
pub(crate) async fn redacted(run: &Run, pod: &Pod, message: &str) -> String {
    run.redact(message).await.unwrap_or_else(|| format!("see the log of pod {}", pod.name_any()))
}
