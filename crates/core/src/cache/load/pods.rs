//! What a Job's pods say of themselves.

use std::collections::BTreeMap;
use std::time::Duration;

use forebay_api::load::Progress;
use forebay_loader::Report;
use futures::{StreamExt, stream};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ContainerState, Pod};
use kube::api::LogParams;
use kube::{Api, ResourceExt};

use super::pod::CONTAINER;
use crate::{Pass, Result};

const POLL: &str = "progress";
const SHORTEST_INTERVAL: Duration = Duration::from_secs(2);
/// A young load is looked at often and an old one seldom: after each such share of its age.
const SHARE_OF_AGE: u32 = 20;
const INTERVAL_PER_POD: Duration = Duration::from_millis(200);
const LOGS_AT_ONCE: usize = 8;
const LONGEST_READ: Duration = Duration::from_secs(10);

/// The latest attempt at each of the Job's indexes.
pub(super) fn latest(job: &Job, pass: &Pass) -> Result<Vec<Pod>> {
    let mut pods = pass.owned::<Pod>()?;
    pods.retain(|pod| pod.owner_references().iter().any(|it| Some(&it.uid) == job.metadata.uid.as_ref()));
    pods.sort_by_key(|it| (it.creation_timestamp(), phase(it) != "Failed"));
    let index = |pod: &Pod| pod.annotations().get("batch.kubernetes.io/job-completion-index")?.parse::<u32>().ok();
    Ok(pods.into_iter().map(|it| (index(&it), it)).collect::<BTreeMap<_, _>>().into_values().collect())
}

pub(super) fn phase(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|it| it.phase.as_deref()).unwrap_or_default()
}

pub(super) fn is_over(pod: &Pod) -> bool {
    ["Succeeded", "Failed"].contains(&phase(pod))
}

pub(super) fn node(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

fn state(pod: &Pod) -> Option<&ContainerState> {
    pod.status.as_ref()?.container_statuses.as_ref()?.iter().find(|it| it.name == CONTAINER)?.state.as_ref()
}

fn last_words(pod: &Pod) -> Option<Report> {
    Report::last_in(state(pod)?.terminated.as_ref()?.message.as_deref()?)
}

/// Why a failed pod failed: a reason and a message.
pub(super) fn failure(pod: &Pod) -> (String, String) {
    if let Some(failure) = last_words(pod).and_then(|it| it.failure) {
        return (failure.reason, failure.message);
    }
    let status = pod.status.clone().unwrap_or_default();
    let containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    let end = containers.filter_map(|it| it.state.as_ref()?.terminated.as_ref()).find(|it| it.exit_code != 0);
    let problem = match (status.message.as_ref(), end) {
        (_, Some(end)) if end.reason.as_deref() == Some("OOMKilled") => {
            "ran out of memory; raise spec.resources".into()
        }
        (Some(message), _) => format!("failed: {message}"),
        (_, Some(end)) => {
            format!("ended with code {}: {}", end.exit_code, end.message.as_deref().unwrap_or("see its log"))
        }
        (None, None) => "failed".into(),
    };
    ("LoadFailed".into(), format!("pod {} {}", pod.name_any(), problem.trim()))
}

/// The sum of the pods' figures. Those of running pods move only at each poll, which bounds the rate of status writes.
pub(super) fn progress(job: &Job, pods: &[Pod], longest_interval: Duration, pass: &Pass) -> Option<Progress> {
    let is_running = |pod: &&Pod| state(pod).is_some_and(|it| it.running.is_some());
    let running: Vec<String> = pods.iter().filter(is_running).map(ResourceExt::name_any).collect();
    let polled = if running.is_empty() {
        pass.stop_background(POLL);
        Default::default()
    } else {
        let age = job.creation_timestamp().map(|it| jiff::Timestamp::now().duration_since(it.0).unsigned_abs());
        let least = SHORTEST_INTERVAL.max(INTERVAL_PER_POD * u32::try_from(running.len()).unwrap_or_default());
        let interval = (age.unwrap_or_default() / SHARE_OF_AGE).min(longest_interval).max(least);
        let api = Api::namespaced(pass.client().clone(), &pass.id.namespace);
        let work = |last: Option<&BTreeMap<String, Progress>>| poll(api, running, last.cloned().unwrap_or_default());
        pass.in_background(POLL, &job.uid().unwrap_or_default(), |_| Some(interval), work)?
    };
    let of_pod =
        |pod: &Pod| last_words(pod).and_then(|it| it.progress).or_else(|| polled.get(&pod.name_any()).cloned());
    let parts: Vec<Progress> = pods.iter().filter_map(of_pod).collect();
    // Until each pod has counted its share, the total would be too low.
    let wanted = job.spec.as_ref().and_then(|it| it.completions).unwrap_or(1);
    sum(&parts).filter(|_| i32::try_from(parts.len()) == Ok(wanted) || super::run::end(job).is_some())
}

/// A log that cannot be read leaves the pod's figures as they were. Its last ones do not come from there.
async fn poll(api: Api<Pod>, pods: Vec<String>, mut known: BTreeMap<String, Progress>) -> BTreeMap<String, Progress> {
    let params = LogParams { container: Some(CONTAINER.into()), tail_lines: Some(3), ..LogParams::default() };
    let read = |pod: String| async {
        let log = tokio::time::timeout(LONGEST_READ, api.logs(&pod, &params)).await.ok()?;
        let log = log.inspect_err(|error| tracing::debug!(pod, %error, "no progress could be read")).ok()?;
        Some((pod, Report::last_in(&log)?.progress?))
    };
    let found: Vec<_> = stream::iter(pods).map(read).buffer_unordered(LOGS_AT_ONCE).collect().await;
    known.extend(found.into_iter().flatten());
    known
}

fn sum(parts: &[Progress]) -> Option<Progress> {
    let total = |figure: fn(&Progress) -> Option<i64>| {
        parts.iter().try_fold(0, |sum: u64, it| Some(sum.saturating_add(figure(it)?.unsigned_abs())))
    };
    let bytes = (total(|it| Some(it.bytes_done))?, total(|it| Some(it.bytes_total))?);
    let files = (total(|it| it.files_done), total(|it| Some(it.files_total))?);
    (!parts.is_empty()).then(|| Progress::new(bytes, files))
}
