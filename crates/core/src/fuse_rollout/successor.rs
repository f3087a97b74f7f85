//! Whether the pod that takes a mount over serves, has failed, or needs more time.

use std::time::Duration;

use forebay_controller::{CachedObject, Error, ReadContext, Result};
use k8s_openapi::api::core::v1::{Event, Node, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kube::api::ListParams;
use serde_json::{Value, from_value};

use super::POLL_INTERVAL;
use crate::objects::pods;
use crate::objects::pods::HasElapsed;
use crate::status::pod_health::is_on_lost_node;
use crate::status::{PodFailureReason, current_pod_failure};

/// How long readers wait for a successor. Going back takes up to a grace period more, and both must fit well within
/// the time for which the CSI plugin keeps a mount that nobody serves.
pub(super) const TIMEOUT: Duration = Duration::from_secs(60);
/// How long a successor must have been ready before the next node has its turn.
const MIN_READY: Duration = Duration::from_secs(5);

/// What has become of a trial pod or a successor.
#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Pending,
    /// It works, or nothing more can be learnt from it.
    Over,
    Failed(String),
}

/// `vacated` is when the predecessor left `node`.
pub(super) async fn judge(
    successor: Option<&Pod>,
    node: &str,
    vacated: &Time,
    set: &CachedObject,
    context: &ReadContext,
) -> Result<Verdict> {
    let verdict = match successor {
        Some(pod) => judge_pod(pod, vacated, &|start, duration| context.has_elapsed(start, duration)),
        None if !expects_pod(node, set, context).await? => return Ok(Verdict::Over),
        None => {
            context.requeue_after(POLL_INTERVAL);
            let headline = format!("{} cannot create a pod on node {node}", set.id);
            return Ok(match refusal(set, vacated, context).await? {
                Some(refusal) => Verdict::Failed(format!("{headline}: {refusal}")),
                None if context.has_elapsed(vacated, TIMEOUT) => {
                    Verdict::Failed(format!("{headline}; its events say why"))
                }
                None => Verdict::Pending,
            });
        }
    };
    // A node that is down says nothing about the new settings.
    let is_excused = matches!(verdict, Verdict::Failed(_)) && !expects_pod(node, set, context).await?;
    Ok(if is_excused { Verdict::Over } else { verdict })
}

fn judge_pod(pod: &Pod, vacated: &Time, has_elapsed: HasElapsed) -> Verdict {
    if is_on_lost_node(pod) {
        return Verdict::Over;
    }
    let status = pod.status.clone().unwrap_or_default();
    let place = format!("pod {} on node {}", pod.name_any(), pods::node_of(pod).unwrap_or("none"));
    let failure = current_pod_failure(pod);
    let may_pass = [PodFailureReason::Unschedulable, PodFailureReason::Unexplained, PodFailureReason::WaitingForDisk];
    if let Some(failure) = failure.as_ref().filter(|failure| !may_pass.contains(&failure.reason)) {
        return Verdict::Failed(failure.message.clone());
    }
    if status.phase.as_deref() == Some("Failed") {
        return Verdict::Failed(format!(
            "{place} has failed: {}",
            status.message.as_deref().unwrap_or("see its events")
        ));
    }
    if pods::is_ready(pod) {
        let ready = status.conditions.iter().flatten().find(|condition| condition.type_ == "Ready");
        let since = ready.and_then(|ready| ready.last_transition_time.as_ref());
        return if since.is_none_or(|since| has_elapsed(since, MIN_READY)) { Verdict::Over } else { Verdict::Pending };
    }
    // The operator may have been down when the predecessor left.
    let start = status.start_time.as_ref().filter(|start| start.0 < vacated.0).unwrap_or(vacated);
    if !has_elapsed(start, TIMEOUT) {
        return Verdict::Pending;
    }
    match failure.filter(|failure| failure.reason != PodFailureReason::Unexplained) {
        Some(failure) => Verdict::Failed(failure.message),
        // Its kubelet has never seen it.
        None if pods::node_of(pod).is_some() && status.start_time.is_none() => Verdict::Over,
        None => Verdict::Failed(format!("{place} was not ready within {} s; its events say why", TIMEOUT.as_secs())),
    }
}

/// Whether the node is up, and has the labels that the DaemonSet selects. It loses one when its readers end.
pub(super) async fn expects_pod(name: &str, set: &CachedObject, context: &ReadContext) -> Result<bool> {
    let node = context.read_only_client().get::<Node, Value>("", name).await;
    let node = node.map_err(|error| Error::from_api(format!("reading Node {name}"), &error))?;
    let Some(node) = node else { return Ok(false) };
    let mut conditions = node["status"]["conditions"].as_array().into_iter().flatten();
    let set = set.json()?;
    let mut selector = set["spec"]["template"]["spec"]["nodeSelector"].as_object().into_iter().flatten();
    Ok(conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
        && selector.all(|(key, value)| node["metadata"]["labels"][key] == *value))
}

/// Why the API server refuses the DaemonSet's pods, which only an event tells.
async fn refusal(set: &CachedObject, vacated: &Time, context: &ReadContext) -> Result<Option<String>> {
    let uid = set.metadata.uid.as_deref().unwrap_or_default();
    let params = ListParams::default().fields(&format!("involvedObject.uid={uid},reason=FailedCreate"));
    let events = context.read_only_client().list::<Event, Value>(&set.id.namespace, &params).await;
    let events = events.map_err(|error| Error::from_api(format!("listing the events of {}", set.id), &error))?;
    let dated = events["items"].as_array().into_iter().flatten().filter_map(|event| {
        let at: Time = from_value(event["lastTimestamp"].clone()).ok()?;
        Some((at.0.as_second(), event["message"].as_str()?))
    });
    // The controller retries, and a quota may be slow to free the old pod's share, so only a lasting refusal counts.
    let lasting = dated.filter(|(at, _)| *at >= vacated.0.as_second() + MIN_READY.as_secs().cast_signed());
    Ok(lasting.max().map(|(_, message)| message.into()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn verdict_after(seconds: u64, status: Value) -> Verdict {
        let now = super::super::now();
        let metadata = json!({"name": "fuse", "creationTimestamp": now});
        let pod = json!({"metadata": metadata, "spec": {"nodeName": "a", "containers": []}, "status": status});
        judge_pod(&from_value(pod).unwrap(), &now, &|_, duration| Duration::from_secs(seconds) >= duration)
    }

    const THEN: &str = "2020-01-01T00:00:00Z";

    #[test]
    fn a_successor_must_stay_ready_for_a_while() {
        let ready = json!({"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": THEN}]});
        assert_eq!(verdict_after(4, ready.clone()), Verdict::Pending);
        assert_eq!(verdict_after(5, ready), Verdict::Over);
    }

    #[test]
    fn a_successor_may_wait_for_room_but_not_for_ever() {
        let full = json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": "no memory"}]});
        assert_eq!(verdict_after(59, full.clone()), Verdict::Pending);
        assert!(matches!(verdict_after(60, full), Verdict::Failed(cause) if cause.ends_with("no memory")));
    }

    #[test]
    fn a_silent_kubelet_is_not_the_successors_fault() {
        assert_eq!(verdict_after(60, json!({"phase": "Pending"})), Verdict::Over);
        let started = verdict_after(60, json!({"phase": "Pending", "startTime": THEN}));
        assert!(matches!(started, Verdict::Failed(cause) if cause.contains("not ready within 60 s")));
    }
}
