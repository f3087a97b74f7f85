//! What a kind of data operation supplies, and the fields that all kinds have.

use std::fmt::Display;

use async_trait::async_trait;
use forebay_api::operation::{CommonSpec, OperationResource, OperationStatus, Policy, Progress, RunAfter};
use forebay_controller::{Context, Error, Kind, ObjectId, ReadContext, Result, Watch, digest};
use forebay_core::cache::load::NOT_SUPPORTED;
use forebay_loader::Report;
use kube::api::ObjectMeta;

use super::names::Workload;
use super::run::Run;
use super::scope::Scope;
use super::{dataset, messages};

/// An annotation on an operation's objects, with [`Operation::revision_annotation`].
pub(super) const REVISION: &str = "forebay.io/load";

/// One kind of data operation. The lifecycle calls the methods in the order in which they are declared.
///
/// [`Error::Stalled`] fails the operation, and [`Error::Waiting`] delays its start.
#[async_trait]
pub(crate) trait DataOperation: Send + Sync + 'static {
    type Resource: OperationResource;
    /// A valid spec.
    type Request: Send + Sync;
    /// What the workload is built from.
    type Plan: Send + Sync;

    const WORDS: Words;

    /// The kinds of its inputs, besides ConfigMaps.
    fn watches(&self) -> Vec<Watch> {
        Vec::new()
    }

    /// Checks its own fields, as far as that is possible without the cluster.
    fn validate(resource: &Self::Resource) -> Result<Self::Request>;

    /// Works out how the operation is done. It runs before any wait, so that what cannot work fails at once.
    async fn plan(
        &self,
        resource: &Self::Resource,
        request: Self::Request,
        scope: &mut Scope<'_>,
    ) -> Result<Self::Plan>;

    /// Builds the objects, once the Dataset is ready and the predecessors are complete. `None` keeps the existing ones.
    async fn build(
        &self,
        resource: &Self::Resource,
        plan: Self::Plan,
        status: &mut OperationStatus,
        context: &ReadContext,
    ) -> Result<Option<Workload>>;

    /// One pod's progress, from the last lines of its first container's log, or from its termination message.
    fn parse_progress(output: &str) -> Option<Progress> {
        Report::last_in(output)?.progress
    }

    /// Acts on a Job that has not finished, and returns an [`Error::Waiting`] that says how it is doing.
    async fn supervise(&self, run: &Run, context: &Context) -> Error {
        messages::running(run, context).await
    }

    /// The reason and message of the `Complete` condition. It may add details to the status.
    fn describe_success(run: &Run, status: &mut OperationStatus) -> (String, String);

    /// The reason and message of the `Failed` condition.
    async fn describe_failure(run: &Run, _progress: Option<&Progress>) -> (String, String) {
        messages::failure(run).await
    }
}

/// A kind's names in objects and messages.
#[derive(Clone, Copy)]
pub(crate) struct Words {
    /// The operation, such as `load`.
    pub noun: &'static str,
    /// Its pod, such as `loader`. Also the pod's component label.
    pub pod_noun: &'static str,
    /// The Job is `NAME-{release}-{job_suffix}`.
    pub release: &'static str,
    pub job_suffix: &'static str,
    /// The start of the `role` labels, such as `dataload`.
    pub role: &'static str,
    /// The reason of `Ready` while the Job runs, such as `Loading`.
    pub running: &'static str,
    /// The reason of `Ready` while the Job cannot run.
    pub not_running: &'static str,
    /// The reason of `Failed` if the pod reports none.
    pub failed: &'static str,
}

/// The fields that all kinds of operation have.
#[derive(Clone)]
pub(crate) struct Operation {
    pub id: ObjectId,
    pub metadata: ObjectMeta,
    /// The Dataset that owns it.
    pub dataset: ObjectId,
    /// `None` for an operation that runs once.
    pub schedule: Option<String>,
    pub run_after: Option<RunAfter>,
    /// A hash of all in the spec that a run depends on.
    pub revision: String,
}

impl Operation {
    pub fn of<R: OperationResource>(resource: &R) -> Self {
        Self::new(Kind::of::<R>(), resource.meta(), resource.common(), &resource.run_spec())
    }

    fn new(kind: Kind, metadata: &ObjectMeta, spec: CommonSpec, run_spec: &str) -> Self {
        Self {
            id: ObjectId::from_metadata(kind, metadata),
            metadata: metadata.clone(),
            dataset: dataset::id(metadata, spec),
            schedule: (spec.policy == Policy::Cron).then(|| spec.schedule.into()),
            run_after: spec.run_after.cloned(),
            revision: digest(run_spec),
        }
    }

    pub fn is_cron(&self) -> bool {
        self.schedule.is_some()
    }

    /// `UID/REVISION`, so that no result is taken from an earlier spec, or from an earlier operation of this name.
    pub fn revision_annotation(&self) -> String {
        format!("{}/{}", self.metadata.uid.as_deref().unwrap_or_default(), self.revision)
    }

    /// One of its fields is wrong.
    pub fn invalid(&self, field: impl Display, problem: impl Display) -> Error {
        Error::invalid(&self.id, field, problem)
    }

    /// The runtime cannot do it. `problem` says what to do instead.
    pub fn unsupported(&self, problem: impl Display) -> Error {
        Error::stalled(NOT_SUPPORTED, format!("{}: {problem}", self.id))
    }

    /// Checks the common fields, and returns those that have no effect.
    pub(super) fn validate(&self, spec: CommonSpec, words: &Words) -> Result<Vec<String>> {
        let Self { id, .. } = self;
        let CommonSpec { dataset, policy, schedule, .. } = spec;
        if dataset.name.is_empty() {
            return Err(self.invalid(dataset.field, format!("name the Dataset of this {}", words.noun)));
        }
        if !["", &id.namespace].contains(&dataset.namespace) {
            let problem = format!(
                "a {} works only in its own namespace; create it in {}, or remove the field",
                id.kind, dataset.namespace
            );
            let message = format!("{id}: {}.namespace: {problem}", dataset.field);
            return Err(Error::stalled("TargetDatasetNamespaceNotSame", message));
        }
        if policy == Policy::OnEvent {
            return Err(self.unsupported("spec.policy: OnEvent has no source of events; use Once or Cron"));
        }
        if self.is_cron() && schedule.is_empty() {
            let message = format!("{id}: spec.schedule: a Cron {} needs one, such as \"0 3 * * *\"", words.noun);
            return Err(Error::stalled("ScheduleNotSpecified", message));
        }
        let has_ttl = spec.ttl_seconds_after_finished.is_some();
        let fields = [
            ("spec.schedule (the policy is Once)", !self.is_cron() && !schedule.is_empty()),
            ("spec.ttlSecondsAfterFinished (the policy is Cron)", self.is_cron() && has_ttl),
        ];
        Ok(fields.into_iter().filter(|(_, is_set)| *is_set).map(|(field, _)| field.into()).collect())
    }
}
