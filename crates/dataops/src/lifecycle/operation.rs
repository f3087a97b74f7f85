//! The fields that all kinds of data operation have.

use std::fmt::Display;

use forebay_api::operation::{CommonSpec, OperationResource, Policy, RunAfter};
use forebay_controller::{Error, Kind, ObjectId, Result, digest};
use forebay_core::cache::load::NOT_SUPPORTED;
use kube::api::ObjectMeta;

use super::dataset;

/// An annotation on an operation's objects, with [`Operation::revision_annotation`].
pub(super) const REVISION: &str = "forebay.io/load";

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

    /// A hash of `run_after`.
    pub(super) fn run_after_revision(&self) -> String {
        digest(&serde_json::json!(self.run_after).to_string())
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
