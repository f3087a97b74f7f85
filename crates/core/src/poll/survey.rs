//! Gets the statistics of an engine that has no master from its workers and FUSE pods.

use std::sync::Arc;
use std::time::{Duration, Instant};

use forebay_api::status::RuntimeStatus;
use forebay_controller::{Result, digest};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::failure::{Failure, next_poll};
use super::poller::{COUNT_TASK, COUNT_TIMEOUT, Poller};
use crate::admin::{MAX_SURVEYED_PODS, PodClient, Report, Survey, Totals};
use crate::objects::pods;
use crate::objects::workload::{FUSE, WORKER};
use crate::status::notices::COUNT_FAILED;
use crate::status::statistics::CALCULATING;
use crate::status::{notices, statistics};

const TASK: &str = "survey";
const POLLS_PER_COUNT: u32 = 3;
/// The pause after a count is at least this many times as long as the count.
const COUNT_PAUSE_FACTOR: u32 = 20;

/// The totals, and how long counting took.
type CountResult = Result<(Totals, Duration), Failure>;
type ReportResult = Result<Option<Report>, Failure>;

pub(crate) struct SurveyPoll(Option<Running>);

/// The state while a pod is ready. A result is `None` until its first call has finished.
struct Running {
    skips_count: bool,
    count: Option<Arc<CountResult>>,
    report: Option<Arc<ReportResult>>,
}

impl SurveyPoll {
    /// `generation` is the runtime's: an edit can change the statistics while the pods stay.
    pub(super) fn start(survey: Arc<dyn Survey>, generation: i64, poller: &Poller) -> Result<Self> {
        let context = poller.context;
        let [workers, fuses] = [pods::ready(WORKER, context)?, pods::ready(FUSE, context)?]
            .map(|pods| pods.into_iter().take(MAX_SURVEYED_PODS).collect::<Vec<Pod>>());
        let uids: String = workers.iter().chain(&fuses).filter_map(Pod::uid).collect();
        let key = digest(&format!("{generation}/{uids}"));
        let [workers, fuses] =
            [workers, fuses].map(|pods| pods.iter().map(|pod| poller.client(pod)).collect::<Vec<PodClient>>());
        let Some(counter) = workers.first().or(fuses.first()) else {
            context.stop_background(TASK);
            context.stop_background(COUNT_TASK);
            return Ok(Self(None));
        };
        let skips_count = poller.layout.skips_count;
        let count = if skips_count { None } else { count(survey.clone(), counter, !workers.is_empty(), poller) };

        let repeat_after = |last: &ReportResult| Some(next_poll(last, poller.settings.poll_interval));
        let report = context.run_in_background(TASK, &key, repeat_after, |last| {
            let earlier = last.and_then(|last| last.clone().err());
            let redactor = poller.redactor.clone();
            async move { Failure::check(survey.report(&workers, &fuses).await, earlier, &redactor).await }
        });
        Ok(Self(Some(Running { skips_count, count, report })))
    }

    /// A failure leaves the last statistics, and the Dataset ready: the pods' probes decide that.
    pub(super) fn record(&self, status: &mut RuntimeStatus) {
        let Some(Running { skips_count, count, report }) = &self.0 else {
            return statistics::record_unavailable(status);
        };
        if *skips_count {
            status.engine = None;
        } else {
            let engine = status.engine.get_or_insert_default();
            match count.as_deref() {
                Some(Ok((totals, _))) => statistics::record_totals(engine, totals),
                _ if engine.ufs_total.is_empty() => statistics::replace_totals(engine, CALCULATING),
                _ => {}
            }
        }
        // Until the first result after a restart, keep what the status has.
        let Some(report) = report.as_deref() else { return };
        match report {
            Ok(Some(report)) => {
                let total = status.engine.as_ref().and_then(|engine| engine.ufs_bytes);
                status.cache_states = statistics::cache_states(report, total);
            }
            Ok(None) => statistics::record_unavailable(status),
            Err(_) => {}
        }
        let failure = count.as_deref().and_then(|count| count.as_ref().err()).or(report.as_ref().err());
        notices::set(status, COUNT_FAILED, failure.map(|failure| failure.message.clone()));
    }
}

/// Counts repeatedly, since pods write to such a Dataset.
fn count(survey: Arc<dyn Survey>, pod: &PodClient, is_worker: bool, poller: &Poller) -> Option<Arc<CountResult>> {
    let pause = poller.settings.poll_interval * POLLS_PER_COUNT;
    let repeat_after = |last: &CountResult| match last {
        Ok((_, duration)) => Some(pause.max(*duration * COUNT_PAUSE_FACTOR)),
        Err(failure) => Some(failure.backoff_up_to(pause)),
    };
    poller.context.run_in_background(COUNT_TASK, pod.pod(), repeat_after, |last| {
        let earlier = last.and_then(|last| last.clone().err());
        let redactor = poller.redactor.clone();
        let pod = pod.clone().with_deadline(COUNT_TIMEOUT);
        let started = Instant::now();
        async move {
            let result = survey.count(&pod, is_worker).await.map(|totals| (totals, started.elapsed()));
            Failure::check(result, earlier, &redactor).await
        }
    })
}
