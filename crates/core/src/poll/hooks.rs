//! Runs an engine's [`Hooks`]: the one that mounts when that is due, and the one for statistics at each poll.

use std::sync::Arc;

use forebay_api::names::reason::{ENGINE_ERROR, MOUNTING};
use forebay_api::status::RuntimeStatus;
use forebay_controller::{Readiness, Result, digest};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::failure::{Failure, next_poll};
use super::masters::not_ready;
use super::poller::Poller;
use super::revision::Revision;
use crate::admin::{CacheSummary, Hooks, MountHook, PodClient, SummaryHook};
use crate::objects::pods;
use crate::objects::workload::{MASTER, WORKER};
use crate::status::notices::COUNT_FAILED;
use crate::status::{notices, statistics};

const MOUNT_TASK: &str = "mount hook";
const SUMMARY_TASK: &str = "summary hook";

pub(crate) struct HookPoll {
    mount: Mount,
    summary: Summary,
}

enum Mount {
    NoHook,
    NoMaster,
    /// The status has this revision already.
    NotDue,
    Started {
        revision: String,
        /// The start of `revision`. While it stays the same, the earlier mounts keep serving.
        serving: String,
        result: Option<Arc<Result<(), Failure>>>,
    },
}

enum Summary {
    Unavailable,
    /// The first call has not finished.
    Pending,
    Answered(Arc<Result<CacheSummary, Failure>>),
}

impl HookPoll {
    pub(super) fn start(hooks: Hooks, status: Option<&RuntimeStatus>, poller: &Poller) -> Result<Self> {
        let mount = hooks.mount.map_or(Ok(Mount::NoHook), |hook| mount(hook, status, poller))?;
        if !matches!(mount, Mount::Started { .. }) {
            poller.context.stop_background(MOUNT_TASK);
        }
        let summary = hooks.summary.map_or(Ok(Summary::Unavailable), |hook| summary(hook, poller))?;
        if matches!(summary, Summary::Unavailable) {
            poller.context.stop_background(SUMMARY_TASK);
        }
        Ok(Self { mount, summary })
    }

    pub(super) fn record(&self, status: &mut RuntimeStatus) -> Readiness {
        self.summary.record(status);
        self.mount.record(status)
    }
}

/// In the order of their ordinals.
fn ready_pods(component: &str, poller: &Poller) -> Result<Vec<Pod>> {
    let mut pods = pods::ready(component, poller.context)?;
    pods.sort_by_key(|pod| (pod.name_any().len(), pod.name_any()));
    Ok(pods)
}

fn mount(hook: Arc<dyn MountHook>, status: Option<&RuntimeStatus>, poller: &Poller) -> Result<Mount> {
    let pods = ready_pods(MASTER, poller)?;
    let Some(status) = status.filter(|_| !pods.is_empty()) else { return Ok(Mount::NoMaster) };
    let mounts = poller.layout.mounts.clone();
    let settings = digest(&format!("{}{}", serde_json::to_string(&mounts)?, hook.settings()));
    let Revision { serving, whole: revision } = Revision::new(&settings, &pods, status, poller.layout);
    if status.engine.as_ref().is_some_and(|engine| engine.revision == revision) {
        return Ok(Mount::NotDue);
    }

    let interval = poller.settings.poll_interval;
    let repeat_after = |last: &Result<(), Failure>| last.as_ref().err().map(|failure| failure.backoff_up_to(interval));
    let result = poller.context.run_in_background(MOUNT_TASK, &revision, repeat_after, |last| {
        let earlier = last.and_then(|last| last.clone().err());
        let redactor = poller.redactor.clone();
        let masters: Vec<PodClient> = pods.iter().map(|pod| poller.client(pod)).collect();
        async move {
            let mut first_error = None;
            for master in &masters {
                match hook.mount_all(master, &mounts).await {
                    Ok(()) => return Ok(()),
                    Err(error) => drop(first_error.get_or_insert(error)),
                }
            }
            Failure::check(first_error.map_or(Ok(()), Err), earlier, &redactor).await
        }
    });
    Ok(Mount::Started { revision, serving, result })
}

fn summary(hook: Arc<dyn SummaryHook>, poller: &Poller) -> Result<Summary> {
    let pods = ready_pods(if hook.asks_master() { MASTER } else { WORKER }, poller)?;
    let Some(pod) = pods.first() else { return Ok(Summary::Unavailable) };
    let repeat_after = |last: &Result<CacheSummary, Failure>| Some(next_poll(last, poller.settings.poll_interval));
    let result = poller.context.run_in_background(SUMMARY_TASK, &pod.uid().unwrap_or_default(), repeat_after, |last| {
        let earlier = last.and_then(|last| last.clone().err());
        let redactor = poller.redactor.clone();
        let pod = poller.client(pod);
        async move { Failure::check(hook.summary(&pod).await, earlier, &redactor).await }
    });
    Ok(result.map_or(Summary::Pending, Summary::Answered))
}

impl Mount {
    fn record(&self, status: &mut RuntimeStatus) -> Readiness {
        let (revision, serving, result) = match self {
            Self::NoHook => {
                status.engine = None;
                status.mount_time = None;
                return Readiness::Ready;
            }
            Self::NoMaster => {
                status.engine = None;
                return not_ready("MasterNotReady", "No master pod is ready.");
            }
            Self::NotDue => return Readiness::Ready,
            Self::Started { revision, serving, result } => (revision, serving, result.as_deref()),
        };
        let is_serving = status.engine.as_ref().is_some_and(|engine| engine.revision.starts_with(serving));
        match result {
            Some(Ok(())) => {
                status.engine.get_or_insert_default().revision = revision.clone();
                status.mount_time = Some(Time(jiff::Timestamp::now()));
                Readiness::Ready
            }
            None if is_serving => Readiness::Ready,
            // A run may have changed the mounts, so undoing the edit calls for another.
            None => {
                status.engine = None;
                not_ready(MOUNTING, "The engine is mounting the sources.")
            }
            Some(Err(failure)) => {
                status.engine = None;
                not_ready(ENGINE_ERROR, &failure.message)
            }
        }
    }
}

impl Summary {
    /// A failure leaves the last statistics.
    fn record(&self, status: &mut RuntimeStatus) {
        match self {
            Self::Unavailable => statistics::record_unavailable(status),
            Self::Pending => {}
            Self::Answered(result) => {
                if let Ok(summary) = &**result {
                    status.cache_states = statistics::summary_states(summary);
                }
                notices::set(status, COUNT_FAILED, (**result).as_ref().err().map(|failure| failure.message.clone()));
            }
        }
    }
}
