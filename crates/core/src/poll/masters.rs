//! Keeps the sources mounted in an engine's masters, and gets its statistics from them.

use std::sync::Arc;
use std::time::Duration;

use forebay_api::names::reason::{ENGINE_ERROR, MOUNTING};
use forebay_api::status::{EngineStatus, RuntimeStatus, phase};
use forebay_controller::{Cause, Readiness, Result, digest};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;

use super::failure::{Failure, next_poll};
use super::poller::{COUNT_TASK, COUNT_TIMEOUT, Poller};
use super::revision::Revision;
use crate::admin::mount_table::Mounted;
use crate::admin::{Admin, PodClient, Report, Totals, mount_table};
use crate::objects::pods;
use crate::objects::workload::MASTER;
use crate::status::notices::COUNT_FAILED;
use crate::status::statistics::CALCULATING;
use crate::status::{notices, statistics};

const TASK: &str = "poll";
/// Each check is a request for each source, which a cloud bills.
const POLLS_PER_CHECK: u32 = 3;
const MAX_COUNT_BACKOFF: Duration = Duration::from_secs(60);

pub(crate) struct MasterPoll(Option<Running>);

/// The state while a master is ready.
struct Running {
    /// A hash of the desired mounts and, for a single master, of its pod and restart count.
    revision: String,
    /// `None` until the first poll of this revision has finished.
    last: Option<Arc<PollResult>>,
    count: Count,
}

struct PollResult {
    mounted: Mounted,
    outcome: Result<(PodClient, Report), Failure>,
    /// How many polls in a row have succeeded.
    successes: u32,
}

enum Count {
    Disabled,
    /// The status has the totals of these sources, or no master has answered yet.
    NotDue,
    Started {
        sources: String,
        result: Option<Arc<Result<Totals, Failure>>>,
    },
}

impl MasterPoll {
    pub(super) fn start(admin: &Arc<dyn Admin>, status: Option<&RuntimeStatus>, poller: &Poller) -> Result<Self> {
        let pods = pods::ready(MASTER, poller.context)?;
        let Some(status) = status.filter(|status| status.master_phase != phase::NOT_READY && !pods.is_empty()) else {
            poller.context.stop_background(TASK);
            return Ok(Self(None));
        };
        let mounts = digest(&serde_json::to_string(&poller.layout.mounts)?);
        let Revision { serving: revision, whole } = Revision::new(&mounts, &pods, status, poller.layout);

        let engine = status.engine.clone().unwrap_or_default();
        let last = poll(admin, &whole, &pods, &engine, poller);
        let count = match last.as_deref() {
            Some(PollResult { outcome: Ok((master, _)), .. }) => count(admin, master, &engine, poller),
            _ => Count::NotDue,
        };
        Ok(Self(Some(Running { revision, last, count })))
    }

    /// Ready once the current masters have been seen with the desired mounts, and for as long as they answer.
    pub(super) fn record(&self, status: &mut RuntimeStatus) -> Readiness {
        let engine = status.engine.get_or_insert_default();
        let Some(Running { revision, last, count }) = &self.0 else {
            engine.revision.clear();
            return not_ready("MasterNotReady", "No master pod is ready.");
        };
        let Some(last) = last else {
            let is_known_good = engine.revision == *revision;
            return if is_known_good {
                Readiness::Ready
            } else {
                not_ready(MOUNTING, "The engine is mounting the sources.")
            };
        };
        engine.mounts = last.mounted.clone();
        let report = match &last.outcome {
            Ok((_, report)) => report,
            Err(failure) => {
                engine.revision.clear();
                return not_ready(ENGINE_ERROR, &failure.message);
            }
        };
        if engine.revision != *revision {
            engine.revision = revision.clone();
            status.mount_time = Some(Time(jiff::Timestamp::now()));
        }
        engine.hadoop_version = report.hadoop_version.clone();
        let count_failure = count.record(engine);
        status.cache_states = statistics::cache_states(report, engine.ufs_bytes);
        notices::set(status, COUNT_FAILED, count_failure);
        Readiness::Ready
    }
}

fn poll(
    admin: &Arc<dyn Admin>,
    key: &str,
    pods: &[Pod],
    engine: &EngineStatus,
    poller: &Poller,
) -> Option<Arc<PollResult>> {
    let repeat_after = |last: &PollResult| Some(next_poll(&last.outcome, poller.settings.poll_interval));
    poller.context.run_in_background(TASK, key, repeat_after, |last| {
        let mut masters: Vec<PodClient> = pods.iter().map(|pod| poller.client(pod)).collect();
        if let Some(PollResult { outcome: Ok((answered, _)), .. }) = last {
            masters.sort_by_key(|master| master.pod() != answered.pod());
        }
        let mut mounted = last.map_or(&engine.mounts, |last| &last.mounted).clone();
        let is_new = last.is_none_or(|last| last.outcome.is_err());
        let earlier = last.and_then(|last| last.outcome.as_ref().err().cloned());
        let successes = last.map_or(0, |last| last.successes);
        let admin = admin.clone();
        let redactor = poller.redactor.clone();
        let desired = poller.layout.mounts.clone();
        async move {
            let mut outcome = mount_table::converge(&*admin, &masters, &desired, &mut mounted, is_new).await;
            if let Ok((master, _)) = &outcome
                && successes % POLLS_PER_CHECK == 0
            {
                outcome = admin.check_sources(master).await.and(outcome);
            }
            let successes = if outcome.is_ok() { successes.wrapping_add(1) } else { 0 };
            PollResult { mounted, outcome: Failure::check(outcome, earlier, &redactor).await, successes }
        }
    })
}

/// Counts each set of sources once.
fn count(admin: &Arc<dyn Admin>, master: &PodClient, engine: &EngineStatus, poller: &Poller) -> Count {
    if poller.layout.skips_count {
        return Count::Disabled;
    }
    let sources: Vec<_> =
        poller.binding.sources.iter().map(|source| (&source.mount.mount_point, &source.options)).collect();
    let sources = digest(&json!(sources).to_string());
    if engine.counted == sources {
        return Count::NotDue;
    }
    let repeat_after =
        |last: &Result<Totals, Failure>| last.as_ref().err().map(|failure| failure.backoff_up_to(MAX_COUNT_BACKOFF));
    let result = poller.context.run_in_background(COUNT_TASK, &sources, repeat_after, |last| {
        let earlier = last.and_then(|last| last.clone().err());
        let admin = admin.clone();
        let redactor = poller.redactor.clone();
        let master = master.clone().with_deadline(COUNT_TIMEOUT);
        async move { Failure::check(admin.count(&master).await, earlier, &redactor).await }
    });
    Count::Started { sources, result }
}

impl Count {
    /// Returns why counting failed, if it did.
    fn record(&self, engine: &mut EngineStatus) -> Option<String> {
        match self {
            Self::NotDue => None,
            Self::Disabled => {
                engine.counted.clear();
                statistics::replace_totals(engine, "");
                None
            }
            Self::Started { sources, result } => {
                if let Some(Ok(totals)) = result.as_deref() {
                    engine.counted = sources.clone();
                    statistics::record_totals(engine, totals);
                    return None;
                }
                engine.counted.clear();
                statistics::replace_totals(engine, CALCULATING);
                Some(result.as_deref()?.as_ref().err()?.message.clone())
            }
        }
    }
}

pub(super) fn not_ready(reason: &'static str, message: &str) -> Readiness {
    Readiness::NotReady(Cause::new(reason, message))
}
