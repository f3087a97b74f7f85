//! The pods' reports of progress and failure, from their logs and termination messages.

use std::collections::BTreeMap;
use std::time::Duration;

use forebay_api::operation::Progress;
use forebay_controller::Context;
use forebay_loader::Report;
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{ContainerState, ContainerStateTerminated, ContainerStatus, Pod};
use kube::api::LogParams;
use kube::{Api, ResourceExt};

use super::job::{pod_phase, terminal_condition};
use super::run::Run;

const POLL: &str = "progress";
const MIN_INTERVAL: Duration = Duration::from_secs(2);
/// The poll interval is the Job's age divided by this, so a long Job is polled less often.
const AGE_DIVISOR: u32 = 20;
const INTERVAL_PER_POD: Duration = Duration::from_millis(200);
const CONCURRENT_READS: usize = 8;
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const TAIL_LINES: i64 = 20;
const TAIL_BYTES: i64 = 64 << 10;

/// See [`super::DataOperation::parse_progress`].
pub(super) type ParseProgress = fn(&str) -> Option<Progress>;

fn state<'a>(run: &Run, pod: &'a Pod) -> Option<&'a ContainerState> {
    let containers = pod.status.as_ref()?.container_statuses.as_ref()?;
    containers.iter().find(|container| container.name == run.container())?.state.as_ref()
}

/// What the pod's first container wrote to its termination log.
pub(crate) fn termination_message<'a>(run: &Run, pod: &'a Pod) -> Option<&'a str> {
    state(run, pod)?.terminated.as_ref()?.message.as_deref()
}

pub(crate) fn final_report(run: &Run, pod: &Pod) -> Option<Report> {
    Report::last_in(termination_message(run, pod)?)
}

/// A pod that has failed, or whose first container has failed and is restarted in place.
pub(crate) fn failed_pod(run: &Run) -> Option<&Pod> {
    let is_restarted = |pod: &Pod| {
        let mut containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
        let has_restarted =
            |container: &ContainerStatus| container.restart_count > 0 && failed_exit(container).is_some();
        pod_phase(pod) == "Running" && containers.any(has_restarted)
    };
    run.pods.iter().find(|pod| pod_phase(pod) == "Failed" || is_restarted(pod))
}

fn failed_exit(container: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    let mut exits = container.state.iter().chain(&container.last_state).filter_map(|state| state.terminated.as_ref());
    exits.next().filter(|exit| exit.exit_code != 0)
}

/// Why a pod failed: a reason and a message, which may quote a Secret.
pub(crate) fn failure(run: &Run, pod: &Pod) -> (String, String) {
    match final_report(run, pod).and_then(|report| report.failure) {
        Some(failure) => (failure.reason, failure.message),
        None => (run.words.failed.into(), describe_exit(pod)),
    }
}

/// Why a pod failed, as far as Kubernetes knows.
pub(crate) fn describe_exit(pod: &Pod) -> String {
    let status = pod.status.clone().unwrap_or_default();
    // The main containers come first, since a sidecar among the init containers is killed once they end.
    let mut containers = status.container_statuses.iter().chain(&status.init_container_statuses).flatten();
    let problem = match (status.message.as_ref(), containers.find_map(failed_exit)) {
        (_, Some(exit)) if exit.reason.as_deref() == Some("OOMKilled") => {
            "ran out of memory; raise the limit in its resources".into()
        }
        (Some(message), _) => format!("failed: {message}"),
        (_, Some(exit)) => {
            format!("ended with code {}: {}", exit.exit_code, exit.message.as_deref().unwrap_or("see its log"))
        }
        (None, None) => "failed".into(),
    };
    format!("pod {} {}", pod.name_any(), problem.trim())
}

/// The sum of the pods' progress. That of running pods changes only at each poll, which bounds the rate of status writes.
pub(super) fn progress(run: &Run, parse: ParseProgress, max_interval: Duration, context: &Context) -> Option<Progress> {
    let Run { job, pods, .. } = run;
    let is_running = |pod: &&Pod| state(run, pod).is_some_and(|state| state.running.is_some());
    let running: Vec<String> = pods.iter().filter(is_running).map(ResourceExt::name_any).collect();
    let polled = if running.is_empty() {
        context.stop_background(POLL);
        Default::default()
    } else {
        let age =
            job.creation_timestamp().map(|created| jiff::Timestamp::now().duration_since(created.0).unsigned_abs());
        let min_interval = MIN_INTERVAL.max(INTERVAL_PER_POD * u32::try_from(running.len()).unwrap_or_default());
        let interval = (age.unwrap_or_default() / AGE_DIVISOR).min(max_interval).max(min_interval);
        let api = Api::namespaced(context.client().clone(), &context.id().namespace);
        let logs = Logs { api, container: run.container().into(), parse };
        let work = |last: Option<&BTreeMap<String, Progress>>| logs.poll(running, last.cloned().unwrap_or_default());
        context.run_in_background(POLL, &job.uid().unwrap_or_default(), |_| Some(interval), work)?
    };
    let of_pod =
        |pod: &Pod| termination_message(run, pod).and_then(parse).or_else(|| polled.get(&pod.name_any()).cloned());
    let parts: Vec<Progress> = pods.iter().filter_map(of_pod).collect();
    // Until each pod has counted its share, the total would be too low.
    let completions = job.spec.as_ref().and_then(|spec| spec.completions).unwrap_or(1);
    sum(&parts).filter(|_| i32::try_from(parts.len()) == Ok(completions) || terminal_condition(job).is_some())
}

struct Logs {
    api: Api<Pod>,
    container: String,
    parse: ParseProgress,
}

impl Logs {
    /// A log that cannot be read leaves the pod's progress as it was. The final progress is in its termination message.
    async fn poll(self, pods: Vec<String>, mut known: BTreeMap<String, Progress>) -> BTreeMap<String, Progress> {
        let Self { api, container, parse } = self;
        let params = LogParams {
            container: Some(container),
            tail_lines: Some(TAIL_LINES),
            limit_bytes: Some(TAIL_BYTES),
            ..LogParams::default()
        };
        let read = |pod: String| async {
            let log = tokio::time::timeout(READ_TIMEOUT, api.logs(&pod, &params)).await.ok()?;
            let log = log.inspect_err(|error| tracing::debug!(pod, %error, "no progress could be read")).ok()?;
            Some((pod, parse(&log)?))
        };
        let found: Vec<_> = stream::iter(pods).map(read).buffer_unordered(CONCURRENT_READS).collect().await;
        known.extend(found.into_iter().flatten());
        known
    }
}

fn sum(parts: &[Progress]) -> Option<Progress> {
    if let [only] = parts
        && !only.summary.is_empty()
    {
        return Some(only.clone());
    }
    let total = |field: fn(&Progress) -> Option<i64>| {
        parts.iter().try_fold(0, |sum: u64, part| Some(sum.saturating_add(field(part)?.unsigned_abs())))
    };
    let bytes = (total(|part| Some(part.bytes_done))?, total(|part| Some(part.bytes_total))?);
    let files = (total(|part| part.files_done), total(|part| Some(part.files_total))?);
    (!parts.is_empty()).then(|| Progress::new(bytes, files))
}
