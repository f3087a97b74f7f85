//! The state of one reconcile of an operation, and the steps that do not depend on its kind.

use forebay_api::operation::{OperationStatus, phase};
use forebay_controller::{Desired, Error, ReadContext, Result, Stage};
use forebay_core::admin::Redactor;
use k8s_openapi::api::batch::v1::Job;

use super::names::Workload;
use super::operation::{Operation, Words};
use super::run::Run;
use super::{affinity, cron, dataset, job, once, run_after, status};

#[derive(PartialEq)]
pub(crate) enum StageName {
    /// Applied whenever they differ.
    Mutable,
    /// A Job cannot be updated, so it is only created.
    Job,
}

pub(crate) struct Model {
    pub(super) operation: Operation,
    pub(super) status: OperationStatus,
    words: Words,
    /// Whether the one Job of a Once operation had been created before this reconcile.
    pub(super) has_started: bool,
    /// Why no workload could be built. `Stalled` fails the operation, and `Waiting` delays its start.
    pub(super) blocker: Option<Error>,
    /// Whether existing objects stay although no workload is built.
    keeps_objects: bool,
    pub(super) redactors: Option<Vec<Redactor>>,
}

impl Model {
    pub(super) async fn new(
        operation: Operation,
        stored: Option<&OperationStatus>,
        words: Words,
        context: &ReadContext,
    ) -> Result<Self> {
        let status = status::current(&operation, stored);
        let mut model =
            Self { operation, status, words, has_started: false, blocker: None, keeps_objects: true, redactors: None };
        if !model.has_finished() {
            once::fetch_job(&model.operation, &model.status, context).await?;
            model.has_started = once::has_started(&model.operation, &model.status, context);
        }
        Ok(model)
    }

    pub(super) fn has_finished(&self) -> bool {
        let Self { operation, status, .. } = self;
        !operation.is_cron() && status::is_terminal(&status.phase) && run_after::flow_failure(status).is_none()
    }

    /// Records why no workload can be built, and what becomes of an existing one. A failed call is returned.
    pub(super) fn block(&mut self, error: Error) -> Result<()> {
        match error {
            Error::Waiting(cause) if cause.reason == dataset::NOT_FOUND => {
                let message = format!("The {} was stopped: {}", self.words.noun, cause.message);
                let stopped = Error::stalled(dataset::NOT_FOUND, message);
                self.blocker = Some(if self.has_started { stopped } else { Error::Waiting(cause) });
                self.keeps_objects = false;
            }
            // A Job that has started decides the result.
            Error::Stalled(_) if self.has_started => {}
            Error::Stalled(_) => {
                self.blocker = Some(error);
                self.keeps_objects = false;
            }
            Error::Waiting(_) => self.blocker = Some(error),
            other => return Err(other),
        }
        Ok(())
    }

    /// The stages when no workload is built.
    pub(super) fn kept_stages(&self, context: &ReadContext) -> Vec<Stage<StageName>> {
        let kept = if self.keeps_objects { job::current_objects(&self.operation, context) } else { Vec::new() };
        vec![Stage { name: StageName::Mutable, objects: Vec::new(), kept }]
    }

    pub(super) fn stages(&self, workload: Workload, is_preview: bool) -> Result<Vec<Stage<StageName>>> {
        let Workload { mut inputs, mut job, cron_job_metadata } = workload;
        if let Some(pod) = job.spec.as_mut().and_then(|spec| spec.template.spec.as_mut()) {
            affinity::add_strategy(&mut pod.affinity, &self.operation, &self.status)?;
        }
        if let Some(schedule) = &self.operation.schedule {
            inputs.push(Desired::new(&cron::cron_job(&self.operation, schedule, cron_job_metadata, job))?);
            return Ok(vec![Stage::new(StageName::Mutable, inputs)]);
        }
        job.metadata.finalizers = (!is_preview).then(|| vec![once::FINALIZER.into()]);
        let job = Desired::new(&job)?;
        let last = match self.has_started {
            true => Stage { name: StageName::Job, objects: Vec::new(), kept: vec![job.id().clone()] },
            false => Stage::new(StageName::Job, vec![job]),
        };
        Ok(vec![Stage::new(StageName::Mutable, inputs), last])
    }

    /// The Job to follow. An error is the outcome of an operation that has none, whose status is then up to date.
    pub(super) fn current_run(&self, status: &mut OperationStatus, context: &ReadContext) -> Result<Option<Run>> {
        let Self { operation, words, .. } = self;
        if let Some(Error::Stalled(cause)) = &self.blocker {
            status::reject(status, cause.reason, &cause.message);
            return status::outcome(status).map(|()| None);
        }
        cron::record_times(status, context)?;
        let reason = self.blocker.as_ref().and_then(Error::cause).map(|cause| cause.reason);
        let job: Option<Job> = job::current(operation, context)?.filter(|_| reason != Some(dataset::NOT_FOUND));
        if let Some(job) = job {
            let pods = job::latest_pods(&job, context)?;
            return Ok(Some(Run { job, pods, words: *words, redactors: self.redactors.clone() }));
        }
        if once::has_started(operation, status, context) {
            let message = format!(
                "Its Job was deleted before its result was recorded, and is not created again. \
                 To repeat the {}, delete this {} and create it again.",
                words.noun, operation.id.kind
            );
            status::reject(status, "JobDeleted", &message);
        } else if !status::is_terminal(&status.phase) || status.job.is_empty() {
            status::start(status, phase::PENDING, "", operation);
            return Err(match &operation.schedule {
                Some(schedule) => Error::waiting("Scheduled", format!("It waits for its schedule, {schedule}")),
                None => Error::waiting(words.not_running, "It waits for the Job of an earlier run to be deleted"),
            });
        }
        status::outcome(status).map(|()| None)
    }

    /// An unhealthy Dataset is the better explanation of a run that makes no progress.
    pub(super) fn explain(&self, status: &OperationStatus, outcome: Result<()>) -> Result<()> {
        let is_active = self.operation.is_cron() || !status::is_terminal(&status.phase);
        match &self.blocker {
            Some(blocker @ Error::Waiting(_))
                if is_active && !matches!(outcome, Err(Error::Transient(_) | Error::Conflict)) =>
            {
                Err(blocker.clone())
            }
            _ => outcome,
        }
    }
}
