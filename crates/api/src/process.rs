//! The DataProcess resource: a script or a pod that runs with a Dataset mounted.
//!
//! Kubernetes' own types are held as JSON. The CRD has their schemas, and they are parsed once, as a whole pod.

use k8s_openapi::api::core::v1::{EnvVar, ResourceRequirements, Volume, VolumeMount};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::operation::{DatasetRef, OperationStatus, Policy, RunAfter, operation_resource};
use crate::spec::PodMetadata;

/// The finalizer that keeps a DataProcess until its Dataset no longer lists it.
pub const FINALIZER: &str = "fluid-dataprocess-controller-finalizer";

crate::api_structs! {
    /// What to run, on which Dataset, and when.
    #[derive(kube::CustomResource)]
    #[kube(
        group = "data.fluid.io", version = "v1alpha1", kind = "DataProcess", namespaced,
        status = "OperationStatus", category = "fluid",
        derive = "Default", derive = "PartialEq",
        doc = "Runs a script or a pod with a Dataset mounted, once or on a schedule.",
        printcolumn = r#"{"name": "Dataset", "type": "string", "jsonPath": ".spec.dataset.name"}"#,
        printcolumn = r#"{"name": "Phase", "type": "string", "jsonPath": ".status.phase"}"#,
        printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
        printcolumn = r#"{"name": "Duration", "type": "string", "jsonPath": ".status.duration"}"#,
        printcolumn = r#"{"name": "Progress", "type": "string", "jsonPath": ".status.progress.summary"}"#,
        printcolumn = r#"{"name": "Message", "type": "string", "priority": 10, "jsonPath": ".status.conditions[?(@.type==\"Ready\")].message"}"#,
    )]
    pub struct DataProcessSpec {
        /// The Dataset, and where it is mounted.
        pub dataset: Option<MountedDataset>,
        /// What to run.
        pub processor: Option<Processor>,
        /// How often a failed pod is retried; 3 if unset. Write 0 for a process that must not be repeated.
        #[schemars(range(min = 0))]
        pub backoff_limit: Option<i32>,
        /// Once, or Cron to run on a schedule. OnEvent is not supported.
        #[serde(default)]
        pub policy: Policy,
        /// When a Cron process runs, written as for a CronJob.
        pub schedule: String,
        /// Another data operation that must complete first. If that one fails, so does this.
        pub run_after: Option<RunAfter>,
        /// Deletes a Once process this many seconds after it has completed or failed.
        pub ttl_seconds_after_finished: Option<i32>,
    }

    /// A Dataset to mount in every container.
    pub struct MountedDataset {
        /// The Dataset's name.
        #[serde_with(skip_apply)]
        pub name: String,
        /// Empty, or the DataProcess's own namespace.
        pub namespace: String,
        /// The absolute path in the containers. If empty, the Dataset is not mounted.
        #[serde_with(skip_apply)]
        pub mount_path: String,
        /// The directory of the Dataset to mount; all of it if empty.
        pub sub_path: String,
    }

    /// Either a script or a job.
    pub struct Processor {
        /// The pod's service account. Without one, the pod gets no API token unless job.podSpec asks for it.
        pub service_account_name: String,
        /// Labels and annotations for the pod.
        pub pod_metadata: Option<PodMetadata>,
        /// Runs a pod of your own.
        pub job: Option<JobProcessor>,
        /// Runs a script, as a non-root user.
        pub script: Option<ScriptProcessor>,
    }

    /// A pod to run.
    pub struct JobProcessor {
        /// The pod, as in a Job. Its restartPolicy is Never if unset.
        #[schemars(schema_with = "crate::pod_spec::schema")]
        pub pod_spec: Option<Value>,
    }

    /// A script to run.
    pub struct ScriptProcessor {
        /// The script's text.
        #[serde_with(skip_apply)]
        pub source: String,
        /// The interpreter, which gets the script's path as its last argument. If empty, the image's entrypoint, or else the script's #! line or sh.
        pub command: Vec<String>,
        /// The image, with or without a tag.
        pub image: String,
        /// Its tag.
        pub image_tag: String,
        /// Always, IfNotPresent or Never.
        pub image_pull_policy: String,
        /// Never retries in a new pod, and OnFailure in the same one.
        #[serde(default)]
        pub restart_policy: RestartPolicy,
        /// Environment variables.
        #[schemars(with = "Vec<EnvVar>")]
        pub env: Vec<Value>,
        /// More volumes.
        #[schemars(with = "Vec<Volume>")]
        pub volumes: Vec<Value>,
        /// Where those volumes are mounted.
        #[schemars(with = "Vec<VolumeMount>")]
        pub volume_mounts: Vec<Value>,
        /// The container's CPU, memory and devices.
        #[schemars(with = "Option<ResourceRequirements>")]
        pub resources: Option<Value>,
    }
}

/// Where a failed script is retried.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum RestartPolicy {
    #[default]
    Never,
    OnFailure,
}

crate::managed_resource!(DataProcess, OperationStatus, Some(FINALIZER));
operation_resource!(DataProcess);

impl DataProcess {
    fn target_dataset(&self) -> DatasetRef<'_> {
        let (namespace, name) =
            self.spec.dataset.as_ref().map_or(("", ""), |dataset| (&dataset.namespace, &dataset.name));
        DatasetRef { field: "spec.dataset", namespace, name }
    }
}
