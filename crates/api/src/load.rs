//! The DataLoad resource: which of a Dataset's files to cache before anyone reads them.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Affinity, ResourceRequirements, Toleration};

use crate::operation::{DatasetRef, operation_resource};
#[doc(no_inline)]
pub use crate::operation::{OperationKind, OperationStatus, Policy, Progress, RunAfter, WaitingFor, phase};
use crate::spec::PodMetadata;

/// The finalizer that keeps a DataLoad until its Dataset no longer lists it.
pub const FINALIZER: &str = "fluid-dataload-controller-finalizer";

/// The most targets of one load.
pub const MAX_TARGETS: usize = 1000;
/// The most copies of one target. Where each is a node's, its pod lists the nodes of all before it.
pub const MAX_REPLICAS: u32 = 256;

/// The option that limits each loader's downloads, in bytes a second. An engine that cannot do so refuses the load.
pub const BANDWIDTH_LIMIT: &str = "bandwidthLimit";

crate::api_structs! {
    /// What to load, when, and from which nodes.
    #[derive(kube::CustomResource)]
    #[kube(
        group = "data.fluid.io", version = "v1alpha1", kind = "DataLoad", namespaced,
        status = "OperationStatus", shortname = "load", category = "fluid",
        derive = "Default", derive = "PartialEq",
        doc = "Fills a Dataset's cache ahead of its readers, once or on a schedule.",
        printcolumn = r#"{"name": "Dataset", "type": "string", "jsonPath": ".spec.dataset.name"}"#,
        printcolumn = r#"{"name": "Phase", "type": "string", "jsonPath": ".status.phase"}"#,
        printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
        printcolumn = r#"{"name": "Duration", "type": "string", "jsonPath": ".status.duration"}"#,
        printcolumn = r#"{"name": "Loaded", "type": "string", "jsonPath": ".status.progress.summary"}"#,
        printcolumn = r#"{"name": "Message", "type": "string", "priority": 10, "jsonPath": ".status.conditions[?(@.type==\"Ready\")].message"}"#,
    )]
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "has(self.dataset) && self.dataset.name != ''", "message": "dataset.name: name the Dataset to load"},
        {
            "rule": "!has(self.policy) || self.policy != 'Cron' || (has(self.schedule) && self.schedule != '')",
            "message": "schedule: a Cron load needs one, such as \"0 3 * * *\"",
        },
    ]))]
    pub struct DataLoadSpec {
        /// The Dataset whose cache is filled.
        pub dataset: Option<TargetDataset>,
        /// The files and folders to load; the whole Dataset if empty.
        #[schemars(length(max = MAX_TARGETS))]
        pub target: Vec<Target>,
        /// Has the engine list the sources afresh first, so that new and changed files are loaded too.
        pub load_metadata: bool,
        /// Settings of the engine's loader. One that it does not know is named in the condition FieldsIgnored.
        pub options: BTreeMap<String, String>,
        /// Once, or Cron to load on a schedule. No engine loads OnEvent.
        #[serde(default)]
        pub policy: Policy,
        /// When a Cron load runs, written as for a CronJob.
        pub schedule: String,
        /// Another data operation that must complete first. If that one fails, so does this.
        pub run_after: Option<RunAfter>,
        /// Deletes a Once load this many seconds after it has completed or failed.
        pub ttl_seconds_after_finished: Option<i32>,
        /// Labels that the loader pods' nodes must have. Where each node has its own cache, this picks the nodes to warm.
        pub node_selector: BTreeMap<String, String>,
        /// More rules for where the loader pods run.
        pub affinity: Option<Affinity>,
        /// Tolerations of the loader pods.
        pub tolerations: Vec<Toleration>,
        /// The scheduler of the loader pods.
        pub scheduler_name: String,
        /// The CPU and memory of each loader pod.
        pub resources: Option<ResourceRequirements>,
        /// Labels and annotations for the loader pods.
        pub pod_metadata: Option<PodMetadata>,
    }

    /// A Dataset to load.
    pub struct TargetDataset {
        /// The Dataset's name.
        #[serde_with(skip_apply)]
        pub name: String,
        /// Empty, or the DataLoad's own namespace.
        pub namespace: String,
    }

    /// A file or folder to load.
    pub struct Target {
        /// Its absolute path in the Dataset's volume. It is taken as written, with no wildcards.
        #[serde_with(skip_apply)]
        #[schemars(length(max = 4096))]
        pub path: String,
        /// How many workers get a copy, or how many nodes where each has its own cache; 1 if unset.
        #[schemars(range(min = 0, max = MAX_REPLICAS))]
        pub replicas: Option<i32>,
    }
}

crate::managed_resource!(DataLoad, OperationStatus, Some(FINALIZER));
operation_resource!(DataLoad);

impl DataLoad {
    fn target_dataset(&self) -> DatasetRef<'_> {
        let (namespace, name) =
            self.spec.dataset.as_ref().map_or(("", ""), |dataset| (&dataset.namespace, &dataset.name));
        DatasetRef { field: "spec.dataset", namespace, name }
    }
}
