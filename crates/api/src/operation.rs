//! What all data operations share: their policy, their order and their status.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::NodeAffinity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::core::ApiResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, ManagedResource};

/// A resource that runs a Job on a Dataset.
pub trait OperationResource: ManagedResource<Status = OperationStatus> {
    /// The fields that all kinds have.
    fn common(&self) -> CommonSpec<'_>;

    /// The JSON of all in the spec that a run depends on. It must stay the same in every release.
    fn run_spec(&self) -> String;
}

/// The fields that all kinds of operation have.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CommonSpec<'a> {
    /// The Dataset that owns the operation.
    pub dataset: DatasetRef<'a>,
    /// `spec.policy`.
    pub policy: Policy,
    /// `spec.schedule`.
    pub schedule: &'a str,
    /// `spec.runAfter`.
    pub run_after: Option<&'a RunAfter>,
    /// `spec.ttlSecondsAfterFinished`.
    pub ttl_seconds_after_finished: Option<i32>,
}

/// A Dataset as an operation's spec names it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct DatasetRef<'a> {
    /// The field that names it.
    pub field: &'static str,
    /// Empty for the operation's own.
    pub namespace: &'a str,
    /// Empty if the spec names none.
    pub name: &'a str,
}

/// Implements [`OperationResource`] for a type with the common fields and a method `target_dataset`.
macro_rules! operation_resource {
    ($resource:ty) => {
        impl $crate::operation::OperationResource for $resource {
            fn common(&self) -> $crate::operation::CommonSpec<'_> {
                $crate::operation::CommonSpec {
                    dataset: self.target_dataset(),
                    policy: self.spec.policy,
                    schedule: &self.spec.schedule,
                    run_after: self.spec.run_after.as_ref(),
                    ttl_seconds_after_finished: self.spec.ttl_seconds_after_finished,
                }
            }

            fn run_spec(&self) -> String {
                let mut spec = self.spec.clone();
                spec.ttl_seconds_after_finished = None;
                serde_json::to_string(&spec).unwrap_or_default()
            }
        }
    };
}
pub(crate) use operation_resource;

/// Values of `status.phase`. The last two are types of conditions too.
pub mod phase {
    /// It waits for its Dataset, its predecessor or its schedule.
    pub const PENDING: &str = "Pending";
    /// Its Job runs.
    pub const EXECUTING: &str = "Executing";
    /// Its Job succeeded.
    pub const COMPLETE: &str = "Complete";
    /// Its Job failed, or it cannot run.
    pub const FAILED: &str = "Failed";
}

crate::api_structs! {
    /// An operation to wait for.
    pub struct RunAfter {
        /// Not read: the kind and the name find the operation.
        pub api_version: String,
        /// Its kind.
        pub kind: OperationKind,
        /// Its name.
        #[serde_with(skip_apply)]
        pub name: String,
        /// Its namespace; this operation's if empty.
        pub namespace: String,
        /// Keeps the pods near the nodes that an earlier operation ran on.
        pub affinity_strategy: Option<AffinityStrategy>,
    }

    /// How near to an earlier operation this one runs.
    pub struct AffinityStrategy {
        /// The operation to be near; that of runAfter if unset. It must complete first too.
        pub depend_on: Option<Operation>,
        /// Require, Prefer, or empty for anywhere.
        pub policy: String,
        /// With Prefer: node labels that should have the same values; the host name if empty.
        pub prefers: Vec<Prefer>,
        /// With Require: node labels that must have the same values; the host name if empty.
        pub requires: Vec<Require>,
    }

    /// Another data operation.
    pub struct Operation {
        /// Not read: the kind and the name find the operation.
        pub api_version: String,
        /// Its kind.
        pub kind: OperationKind,
        /// Its name.
        #[serde_with(skip_apply)]
        pub name: String,
        /// Its namespace; this operation's if empty.
        pub namespace: String,
    }

    /// A node label that should match.
    pub struct Prefer {
        /// The label's key.
        #[serde_with(skip_apply)]
        pub name: String,
        /// How much a match counts, from 1 to 100.
        pub weight: i32,
    }

    /// A node label that must match.
    pub struct Require {
        /// The label's key.
        #[serde_with(skip_apply)]
        pub name: String,
    }

    /// The state of an operation. For a Cron operation, that of its latest run.
    pub struct OperationStatus {
        /// The generation of the spec that this status describes.
        pub observed_generation: Option<i64>,
        /// Pending, Executing, Complete or Failed.
        #[serde_with(skip_apply)]
        #[serde(default)]
        pub phase: String,
        /// Ready is true once it is complete, and otherwise says why not. Complete or Failed appears at the end.
        #[serde_with(skip_apply)]
        #[serde(default)]
        pub conditions: Vec<Condition>,
        /// How long the Job took, such as 1m5s.
        #[serde_with(skip_apply)]
        #[serde(default)]
        pub duration: String,
        /// How much is done, once the total is known.
        pub progress: Option<Progress>,
        /// The Job that the phase is about.
        pub job: String,
        /// A hash of the spec that the phase is about. An edit that changes it starts the operation over.
        pub revision: String,
        /// Whether the operation still waits for its predecessor.
        pub waiting_for: Option<WaitingFor>,
        /// The labels of the nodes that a complete operation ran on, for those that run after it.
        pub node_affinity: Option<NodeAffinity>,
        /// When a Cron operation last started.
        pub last_schedule_time: Option<Time>,
        /// When a Cron operation last completed.
        pub last_successful_time: Option<Time>,
        /// Details of the result, such as where a backup is.
        pub infos: BTreeMap<String, String>,
    }

    /// An operation's progress. For a load where each node has its own cache, each node's copy counts.
    pub struct Progress {
        /// The bytes that are done.
        pub bytes_done: i64,
        /// The bytes in all.
        pub bytes_total: i64,
        /// The files that are done, if the engine reports them. For a DataProcess, its own units of work.
        pub files_done: Option<i64>,
        /// The files in all.
        pub files_total: i64,
        /// The progress as text, such as 1.50GiB of 6.00GiB.
        pub summary: String,
    }

    /// The wait for a predecessor.
    pub struct WaitingFor {
        /// True until the operation of runAfter has completed.
        pub operation_complete: Option<bool>,
        /// A hash of the runAfter that was waited for.
        pub revision: String,
        /// Where the operation of affinityStrategy ran, kept in case it is deleted.
        pub node_affinity: Option<NodeAffinity>,
    }
}

/// When an operation runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Policy {
    #[default]
    Once,
    Cron,
    OnEvent,
}

/// The kinds of data operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum OperationKind {
    #[default]
    DataLoad,
    DataBackup,
    DataMigrate,
    DataProcess,
}

impl OperationKind {
    /// All of them.
    pub const ALL: [Self; 4] = [Self::DataLoad, Self::DataMigrate, Self::DataProcess, Self::DataBackup];

    /// Its API resource.
    pub fn resource(self) -> ApiResource {
        match self {
            Self::DataLoad => ApiResource::erase::<crate::DataLoad>(&()),
            Self::DataBackup => ApiResource::erase::<crate::DataBackup>(&()),
            Self::DataMigrate => ApiResource::erase::<crate::DataMigrate>(&()),
            Self::DataProcess => ApiResource::erase::<crate::DataProcess>(&()),
        }
    }
}

impl crate::ObservedStatus for OperationStatus {
    fn conditions(&self) -> &[Condition] {
        &self.conditions
    }

    fn set_ready(&mut self, generation: Option<i64>, ready: Condition) {
        self.observed_generation = generation;
        ready.set_in(&mut self.conditions);
    }
}

impl Progress {
    /// Each pair is what is done, and the total.
    pub fn new(bytes: (u64, u64), files: (Option<u64>, u64)) -> Self {
        let signed = |number: u64| i64::try_from(number).unwrap_or(i64::MAX);
        let size = crate::quantity::display_rounded;
        Self {
            bytes_done: signed(bytes.0),
            bytes_total: signed(bytes.1),
            files_done: files.0.map(signed),
            files_total: signed(files.1),
            summary: format!("{} of {}", size(bytes.0), size(bytes.1)),
        }
    }
}

impl std::fmt::Display for Progress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.files_done {
            Some(done) => write!(f, "{} ({done} of {} files)", self.summary, self.files_total),
            None => f.write_str(&self.summary),
        }
    }
}
