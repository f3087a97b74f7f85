//! Follows one Job from its start to its end.

use std::time::Duration;

use forebay_api::Condition;
use forebay_api::load::{DataLoad, DataLoadStatus, phase};
use k8s_openapi::api::batch::v1::{Job, JobCondition};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::objects::MARK;
use super::{nearness, pods, spread, status};
use crate::admin::Redactor;
use crate::cache::health::{fault, some_of};
use crate::cache::report::go_duration;
use crate::{Error, Pass, Result};

const LOADING: &str = "Loading";
/// How long a Job gets to make a pod, and the watch of pods to catch up with that of Jobs.
const PATIENCE: Duration = Duration::from_secs(10);

/// The load's one Job. Of a CronJob's: the one that has been running for longest, or else the newest.
pub(super) fn current_job(load: &DataLoad, pass: &Pass) -> Result<Option<Job>> {
    let is_ours = |job: &Job| job.annotations().get(MARK).is_some_and(|it| it.starts_with(&pass.reference.uid));
    let is_of_policy = |job: &Job| job.labels().contains_key("cronjob") == status::is_cron(load);
    let jobs = pass.owned::<Job>()?.into_iter().filter(|it| it.metadata.deletion_timestamp.is_none());
    let mut jobs: Vec<Job> = jobs.filter(|it| is_ours(it) && is_of_policy(it)).collect();
    jobs.sort_by_key(ResourceExt::creation_timestamp);
    Ok(jobs.iter().find(|it| end(it).is_none()).or(jobs.last()).cloned())
}

pub(super) fn end(job: &Job) -> Option<&JobCondition> {
    let mut conditions = job.status.iter().flat_map(|it| it.conditions.iter().flatten());
    conditions.find(|it| it.status == "True" && status::is_end(&it.type_))
}

pub(super) struct Run<'a> {
    pub load: &'a DataLoad,
    pub job: Job,
    /// Missing while the runtime is invalid.
    pub redactor: Option<&'a Redactor>,
    pub longest_interval: Duration,
    pub pass: &'a Pass,
}

impl Run<'_> {
    /// Brings `status` up to date. It is `Waiting` for as long as the Job runs.
    pub async fn follow(&self, status: &mut DataLoadStatus) -> Result<()> {
        let Self { job, pass, .. } = self;
        // A run that was started by hand may have the name of the last.
        if status.job != job.name_any() || (status::is_end(&status.phase) && end(job).is_none()) {
            status::begin(status, phase::EXECUTING, &job.name_any(), status::is_cron(self.load));
        } else if status::is_end(&status.phase) {
            return status::outcome(status);
        }
        let pods = pods::latest(job, pass)?;
        if let Some(progress) = pods::progress(job, &pods, self.longest_interval, pass) {
            status.progress = Some(progress);
        }
        let is_told = |end: &&JobCondition| {
            pods.iter().all(pods::is_over) || end.last_transition_time.iter().all(|it| pass.has_passed(it, PATIENCE))
        };
        let Some(end) = end(job).filter(is_told) else {
            spread::release_next(&pods, pass).await?;
            return Err(self.describe(&pods).await);
        };
        self.conclude(end, &pods, status).await?;
        status::outcome(status)
    }

    async fn describe(&self, pods: &[Pod]) -> Error {
        let Self { job, pass, .. } = self;
        let name = job.name_any();
        if pods.is_empty() && job.creation_timestamp().is_some_and(|it| pass.has_passed(&it, PATIENCE)) {
            return Error::waiting("LoaderNotRunning", format!("Job {name} has no pod; its events say why"));
        }
        if let Some(failed) = pods.iter().find(|it| pods::phase(it) == "Failed") {
            return Error::waiting(LOADING, format!("An attempt failed. {}", self.failure(failed).await.1));
        }
        let is_starting = |pod: &&Pod| pods::phase(pod) == "Pending" && !spread::was_gated_when_last_tried(pod);
        let has_passed = |start: &_, span| pass.has_passed(start, span);
        let mut faults: Vec<String> = pods.iter().filter(is_starting).filter_map(|it| fault(it, &has_passed)).collect();
        // A new Dataset's claim is bound a moment after the Dataset is ready.
        let is_young = || job.creation_timestamp().is_some_and(|start| !pass.has_passed(&start, PATIENCE));
        faults.retain(|fault| !(fault.contains("unbound immediate PersistentVolumeClaims") && is_young()));
        if faults.is_empty() {
            return Error::waiting(LOADING, format!("Job {name} is loading"));
        }
        let is_spread = pods.len() > 1 && pods.iter().any(|it| pods::node(it).is_none());
        let hint = if is_spread { "Each replica needs a node of its own. " } else { "" };
        Error::waiting("LoaderNotRunning", format!("{hint}The loader {}", some_of(&faults, "; ")))
    }

    async fn conclude(&self, end: &JobCondition, pods: &[Pod], status: &mut DataLoadStatus) -> Result<()> {
        let figures = status.progress.as_ref().map(ToString::to_string);
        let (reason, message) = if end.type_ == phase::COMPLETE {
            let mut nodes: Vec<String> = pods.iter().filter_map(pods::node).map(String::from).collect();
            nodes.sort();
            status.node_affinity = nearness::record(self.load, &nodes, self.pass).await?;
            let is_placed = self.warms_its_nodes() && !nodes.is_empty();
            let place = if is_placed { format!(" on {}", some_of(&nodes, ", ")) } else { String::new() };
            ("Loaded".into(), format!("Loaded{}{place}.", figures.map(|it| format!(" {it}")).unwrap_or_default()))
        } else {
            let (reason, cause) = match pods.iter().find(|it| pods::phase(it) == "Failed") {
                Some(failed) => self.failure(failed).await,
                None => (end.reason.clone().unwrap_or_default(), end.message.clone().unwrap_or_default()),
            };
            let is_counted = status.progress.as_ref().is_some_and(|it| it.files_total > 0);
            let cached = figures.filter(|_| is_counted).map(|it| format!(" Cached: {it}."));
            (reason, format!("{}.{}", cause.trim_end_matches('.'), cached.unwrap_or_default()))
        };
        status::finish(status, Condition::new(&end.type_, true, &reason, message));
        if let (Some(start), Some(end)) = (self.job.creation_timestamp(), &end.last_transition_time) {
            status.duration = go_duration(end.0.duration_since(start.0).as_secs().max(0));
        }
        Ok(())
    }

    async fn failure(&self, pod: &Pod) -> (String, String) {
        let (reason, mut message) = pods::failure(pod);
        // Only these quote an engine, whose masters may have echoed a Secret.
        if reason == "LoadFailed" {
            message = match self.redactor {
                Some(redactor) => redactor.clean(&message).await,
                None => format!("see the log of pod {}", pod.name_any()),
            };
        }
        match pods::node(pod).filter(|_| self.warms_its_nodes()) {
            Some(node) => (reason, format!("Not all was loaded on {node}: {message}")),
            None => (reason, format!("Not all was loaded: {message}")),
        }
    }

    fn warms_its_nodes(&self) -> bool {
        let pod = self.job.spec.iter().flat_map(|it| &it.template.spec);
        pod.flat_map(|it| it.volumes.iter().flatten()).any(|it| it.persistent_volume_claim.is_some())
    }
}
