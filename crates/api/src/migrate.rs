//! The DataMigrate resource: a copy between a Dataset and a bucket, a PVC or another Dataset.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Affinity, ResourceRequirements, Toleration};

use crate::dataset::EncryptOption;
use crate::operation::{DatasetRef, OperationStatus, Policy, RunAfter, operation_resource};
use crate::spec::PodMetadata;

/// The finalizer that keeps a DataMigrate until its Dataset no longer lists it.
pub const FINALIZER: &str = "fluid-datamigrate-controller-finalizer";

crate::api_structs! {
    /// What to copy, where to, and when.
    #[derive(kube::CustomResource)]
    #[kube(
        group = "data.fluid.io", version = "v1alpha1", kind = "DataMigrate", namespaced,
        status = "OperationStatus", shortname = "migrate", category = "fluid",
        derive = "Default", derive = "PartialEq",
        doc = "Copies files into or out of a Dataset, once or on a schedule.",
        printcolumn = r#"{"name": "Phase", "type": "string", "jsonPath": ".status.phase"}"#,
        printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
        printcolumn = r#"{"name": "Duration", "type": "string", "jsonPath": ".status.duration"}"#,
        printcolumn = r#"{"name": "Progress", "type": "string", "jsonPath": ".status.progress.summary"}"#,
        printcolumn = r#"{"name": "Message", "type": "string", "priority": 10, "jsonPath": ".status.conditions[?(@.type==\"Ready\")].message"}"#,
    )]
    pub struct DataMigrateSpec {
        /// The source.
        pub from: Option<Location>,
        /// The destination. It or the source must be a Dataset in this namespace.
        pub to: Option<Location>,
        /// Accepted for compatibility. Each Dataset's own runtime is used.
        pub runtime_type: String,
        /// Settings of the copy. One that has no effect is named in the condition FieldsIgnored.
        pub options: BTreeMap<String, String>,
        /// How many pods share the copy.
        #[schemars(range(min = 1), extend("default" = 1))]
        pub parallelism: Option<i32>,
        /// Accepted for compatibility. The pods need no SSH.
        pub parallel_options: BTreeMap<String, String>,
        /// Accepted for compatibility. Readers are never blocked.
        pub block: bool,
        /// Accepted for compatibility. The pods run Forebay's own image.
        pub image: String,
        /// Accepted for compatibility.
        pub image_tag: String,
        /// Always, IfNotPresent or Never.
        pub image_pull_policy: String,
        /// Once, or Cron to run on a schedule. OnEvent is not supported.
        #[serde(default)]
        pub policy: Policy,
        /// When a Cron migration runs, written as for a CronJob.
        pub schedule: String,
        /// Another data operation that must complete first. If that one fails, so does this.
        pub run_after: Option<RunAfter>,
        /// Deletes a Once migration this many seconds after it has completed or failed.
        pub ttl_seconds_after_finished: Option<i32>,
        /// Labels that the pods' nodes must have.
        pub node_selector: BTreeMap<String, String>,
        /// More rules for where the pods run.
        pub affinity: Option<Affinity>,
        /// Tolerations of the pods.
        pub tolerations: Vec<Toleration>,
        /// The scheduler of the pods.
        pub scheduler_name: String,
        /// The CPU and memory of each pod.
        pub resources: Option<ResourceRequirements>,
        /// Labels and annotations for the pods.
        pub pod_metadata: Option<PodMetadata>,
    }

    /// Either a Dataset or external storage.
    pub struct Location {
        /// A path in a Dataset.
        pub dataset: Option<DatasetPath>,
        /// A bucket or a PVC.
        pub external_storage: Option<ExternalStorage>,
    }

    /// A path in a Dataset.
    pub struct DatasetPath {
        /// The Dataset's name.
        #[serde_with(skip_apply)]
        pub name: String,
        /// Empty, or the DataMigrate's own namespace. Reach another's Dataset through a dataset:// reference.
        pub namespace: String,
        /// The path in the Dataset's volume; all of it if empty.
        pub path: String,
    }

    /// Storage that is not a Dataset.
    pub struct ExternalStorage {
        /// Its address, such as s3://BUCKET/PREFIX or pvc://NAME/PATH.
        #[serde_with(skip_apply)]
        pub uri: String,
        /// Credentials from Secrets in this namespace, such as access-key and secret-key.
        pub encrypt_options: Vec<EncryptOption>,
    }
}

crate::managed_resource!(DataMigrate, OperationStatus, Some(FINALIZER));
operation_resource!(DataMigrate);

impl DataMigrate {
    fn target_dataset(&self) -> DatasetRef<'_> {
        let sides = [("spec.to.dataset", &self.spec.to), ("spec.from.dataset", &self.spec.from)];
        let datasets = sides.into_iter().filter_map(|(field, side)| {
            let dataset = side.as_ref()?.dataset.as_ref()?;
            Some(DatasetRef { field, namespace: &dataset.namespace, name: &dataset.name })
        });
        // The first in its own namespace, or else the first.
        let own = self.metadata.namespace.as_deref().unwrap_or_default();
        let target = datasets.min_by_key(|dataset| !["", own].contains(&dataset.namespace));
        target.unwrap_or(DatasetRef { field: "spec.to.dataset or spec.from.dataset", namespace: "", name: "" })
    }
}
