//! Distinguishes a failing pod from one that is only starting.

use std::time::Duration;

use forebay_controller::{ReadContext, Result};
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::failure_reason::{PodFailure, PodFailureReason as Reason};
use super::{probe_output, volume_failures};
use crate::disks::annotate::describe_wait;
use crate::message::join_first_few;
use crate::objects::pods;
use crate::objects::pods::HasElapsed;

/// A pod that is still not ready by now is failing.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(60);
/// A container that has crashed counts as failing until it has run for this long.
const STABLE_AFTER: Duration = Duration::from_secs(10);

/// The state of one component's pods.
#[derive(Default)]
pub(crate) struct PodHealth {
    /// How many pods work, or can still be expected to.
    pub healthy: usize,
    /// What is wrong with each of the others.
    pub failures: Vec<String>,
}

impl PodHealth {
    pub fn of(component: &str, context: &ReadContext) -> Result<Self> {
        let mut health = Self::default();
        for pod in pods::of_component(component, context)? {
            match probe_output::failure(&pod, context)
                .or_else(|| volume_failures::failure(&pod, context))
                .or_else(|| pod_failure(&pod, &|at, duration| context.has_elapsed(at, duration)))
            {
                Some(failure) => health.failures.push(failure),
                None => health.healthy += 1,
            }
        }
        Ok(health)
    }

    /// `headline`, then the first few failures.
    pub fn explain(&self, headline: &str) -> String {
        match self.failures.as_slice() {
            [] => headline.into(),
            failures => format!("{headline}: {}", join_first_few(failures, "; ")),
        }
    }
}

/// [`pod_failure`] at this moment, for programs that look at a cluster once.
pub fn current_pod_failure(pod: &Pod) -> Option<PodFailure> {
    let now = jiff::Timestamp::now();
    diagnose(pod, &|start, duration| start.0.checked_add(duration).is_ok_and(|end| end <= now))
}

/// A sentence that names the pod and its failure. `None` if it works, or is only starting.
///
/// It holds nothing that changes with each restart, or a crash loop would keep rewriting the status.
pub fn pod_failure(pod: &Pod, has_elapsed: HasElapsed) -> Option<String> {
    diagnose(pod, has_elapsed).map(|failure| failure.message)
}

fn diagnose(pod: &Pod, has_elapsed: HasElapsed) -> Option<PodFailure> {
    let (reason, problem) = problem(pod, has_elapsed)?;
    let place = pods::node_of(pod).map(|node| format!(" on node {node}")).unwrap_or_default();
    Some(PodFailure { reason, message: format!("pod {}{place} {problem}", pod.name_any()) })
}

/// When a node stops reporting, Kubernetes marks its pods as not ready, and leaves the rest of their status as it was.
pub fn is_on_lost_node(pod: &Pod) -> bool {
    let conditions = || pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let is_marked = conditions().any(|condition| {
        condition.type_ == "Ready"
            && condition.status == "False"
            && condition.reason.as_deref() != Some("ReadinessGatesNotReady")
    });
    is_marked && conditions().any(|condition| condition.type_ == "ContainersReady" && condition.status == "True")
}

fn problem(pod: &Pod, has_elapsed: HasElapsed) -> Option<(Reason, String)> {
    if is_on_lost_node(pod) {
        return Some((Reason::Other, "is out of reach, since the node is not ready".into()));
    }
    if let Some(deadline) = &pod.metadata.deletion_timestamp {
        let grace = Duration::from_secs(pod.metadata.deletion_grace_period_seconds.unwrap_or_default().unsigned_abs());
        let asked = Time(deadline.0.checked_sub(grace).ok()?);
        return has_elapsed(&asked, STARTUP_TIMEOUT).then(|| (Reason::Other, "is slow to stop; see its log".into()));
    }
    // First, since after a reboot the other containers appear to have crashed.
    if let Some(wait) = describe_wait(pod, has_elapsed) {
        return Some((Reason::WaitingForDisk, wait));
    }
    let status = pod.status.clone().unwrap_or_default();
    let mut containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    if let Some(problem) = containers.find_map(|container| container_problem(container, has_elapsed)) {
        return Some(problem);
    }
    let condition = |type_: &str| status.conditions.iter().flatten().find(|condition| condition.type_ == type_);
    if let Some(scheduled) = condition("PodScheduled").filter(|scheduled| scheduled.status == "False") {
        let cause = scheduled.message.as_deref().unwrap_or("no node fits");
        return Some((Reason::Unschedulable, format!("{}: {cause}", Reason::Unschedulable.phrase())));
    }
    let is_late = !pods::is_ready(pod) && has_elapsed(pod.metadata.creation_timestamp.as_ref()?, STARTUP_TIMEOUT);
    is_late.then(|| (Reason::Unexplained, format!("is not ready; {}", Reason::Unexplained.phrase())))
}

fn container_problem(container: &ContainerStatus, has_elapsed: HasElapsed) -> Option<(Reason, String)> {
    let state = container.state.as_ref()?;
    let last_end = container.last_state.as_ref().and_then(|last| last.terminated.as_ref());
    if let Some(end) = state.terminated.as_ref().filter(|end| end.exit_code != 0) {
        return Some(crash(end));
    }
    if let Some(running) = &state.running {
        let is_stable = || running.started_at.as_ref().is_none_or(|start| has_elapsed(start, STABLE_AFTER));
        return last_end.filter(|_| !container.ready || !is_stable()).map(crash);
    }
    let waiting = state.waiting.as_ref()?;
    match waiting.reason.as_deref()? {
        "ContainerCreating" | "PodInitializing" => None,
        "CrashLoopBackOff" => Some(last_end.map_or((Reason::Crashed, "keeps crashing".into()), crash)),
        "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" => {
            Some((Reason::ImagePull, format!("{} {}", Reason::ImagePull.phrase(), container.image)))
        }
        reason => {
            let cause = waiting.message.as_deref().unwrap_or("see its events");
            Some((Reason::Other, format!("cannot start ({reason}): {cause}")))
        }
    }
}

fn crash(end: &ContainerStateTerminated) -> (Reason, String) {
    let (reason, killed) = match end.reason.as_deref() {
        Some("OOMKilled") => (Reason::OutOfMemory, format!(", {}", Reason::OutOfMemory.phrase())),
        _ => (Reason::Crashed, String::new()),
    };
    let text = end.message.as_deref().map(str::trim).filter(|text| !text.is_empty());
    let crashed = Reason::Crashed.phrase();
    (reason, format!("{crashed} (exit code {}{killed}): {}", end.exit_code, text.unwrap_or("see its log")))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    const THEN: &str = "2030-01-01T00:00:00Z";

    fn problem_after(seconds: u64, container: Value) -> Option<String> {
        let ready = json!({"type": "Ready", "status": if container["ready"] == true { "True" } else { "False" }});
        let status = json!({"conditions": [ready], "containerStatuses": [container]});
        let pod = from_value(json!({"metadata": {"creationTimestamp": THEN}, "status": status})).unwrap();
        problem(&pod, &|_, duration| Duration::from_secs(seconds) >= duration).map(|(_, message)| message)
    }

    #[test]
    fn a_pod_gets_a_minute_to_start() {
        let creating = json!({"state": {"waiting": {"reason": "ContainerCreating"}}});
        assert_eq!(problem_after(59, creating.clone()), None);
        assert_eq!(problem_after(60, creating).unwrap(), "is not ready; its events say why");
    }

    #[test]
    fn a_crash_loop_reads_the_same_in_all_of_its_phases() {
        let end = json!({"terminated": {"exitCode": 1, "message": "no such bucket\n"}});
        let running = json!({"state": {"running": {"startedAt": THEN}}, "lastState": end, "ready": true});
        let backing_off = json!({"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": end});
        for container in [json!({"state": end}), backing_off, running.clone()] {
            assert_eq!(problem_after(1, container).unwrap(), "crashed (exit code 1): no such bucket");
        }
        assert_eq!(problem_after(10, running), None);
    }

    #[test]
    fn a_missing_image_is_named() {
        let pulling = json!({"image": "fuse:9", "state": {"waiting": {"reason": "ImagePullBackOff"}}});
        assert_eq!(problem_after(0, pulling).unwrap(), "cannot pull image fuse:9");
        assert_eq!(Reason::from_message("pod a cannot pull image fuse:9"), Some(Reason::ImagePull));
    }
}
