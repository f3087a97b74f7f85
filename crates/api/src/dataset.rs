//! The Dataset resource: which remote data pods should see, and where.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{NodeSelector, Toleration};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Condition;
use crate::spec::User;

/// The finalizer that keeps a Dataset until all that was made for it is gone.
pub const FINALIZER: &str = "fluid-dataset-controller-finalizer";

/// Values of `status.phase`.
pub mod phase {
    /// No runtime serves the Dataset yet.
    pub const NOT_BOUND: &str = "NotBound";
    /// Pods can use the Dataset's PVC.
    pub const BOUND: &str = "Bound";
    /// The Dataset was bound, and something is wrong now.
    pub const FAILED: &str = "Failed";
    /// As [`BOUND`], while a DataMigrate runs.
    pub const DATA_MIGRATING: &str = "DataMigrating";

    /// Whether a Dataset in this phase has been bound.
    pub fn was_bound(phase: &str) -> bool {
        [BOUND, DATA_MIGRATING, FAILED].contains(&phase)
    }
}

crate::api_structs! {
    /// The sources of a Dataset, and how pods may use them.
    #[derive(kube::CustomResource)]
    #[kube(
        group = "data.fluid.io", version = "v1alpha1", kind = "Dataset", namespaced,
        status = "DatasetStatus", shortname = "dataset", category = "fluid",
        derive = "Default", derive = "PartialEq",
        doc = "Remote data that pods read through the PVC of the same name, once a runtime of that name serves it.",
        printcolumn = r#"{"name": "Ufs Total Size", "type": "string", "jsonPath": ".status.ufsTotal"}"#,
        printcolumn = r#"{"name": "Cached", "type": "string", "jsonPath": ".status.cacheStates.cached"}"#,
        printcolumn = r#"{"name": "Cache Capacity", "type": "string", "jsonPath": ".status.cacheStates.cacheCapacity"}"#,
        printcolumn = r#"{"name": "Cached Percentage", "type": "string", "jsonPath": ".status.cacheStates.cachedPercentage"}"#,
        printcolumn = r#"{"name": "Phase", "type": "string", "jsonPath": ".status.phase"}"#,
        printcolumn = r#"{"name": "HCFS URL", "type": "string", "priority": 10, "jsonPath": ".status.hcfs.endpoint"}"#,
        printcolumn = r#"{"name": "TOTAL FILES", "type": "string", "priority": 11, "jsonPath": ".status.fileNum"}"#,
        printcolumn = r#"{"name": "CACHE HIT RATIO", "type": "string", "priority": 10, "jsonPath": ".status.cacheStates.cacheHitRatio"}"#,
        printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
    )]
    pub struct DatasetSpec {
        /// The sources. Each appears as a folder of the volume.
        #[schemars(length(min = 1))]
        pub mounts: Vec<Mount>,
        /// The user and group that the files appear to belong to.
        pub owner: Option<User>,
        /// Limits the nodes that cache workers run on.
        pub node_affinity: Option<CacheableNodeAffinity>,
        /// Taints that cache workers put up with.
        pub tolerations: Vec<Toleration>,
        /// Access modes of the PVC; ReadOnlyMany if empty. Fixed once the PVC exists.
        pub access_modes: Vec<String>,
        /// Accepted for compatibility. A runtime is chosen by having the Dataset's name.
        pub runtimes: Vec<RuntimeRef>,
        /// Whether workers may share a node with those of other Datasets. Exclusive if empty.
        pub placement: Option<Placement>,
        /// A DataBackup that new Alluxio masters start from, if their journal is empty.
        pub data_restore_location: Option<DataRestoreLocation>,
        /// Options for every mount. A mount's own options win.
        pub shared_options: BTreeMap<String, String>,
        /// Options from Secrets for every mount. A mount's own options win.
        pub shared_encrypt_options: Vec<EncryptOption>,
    }

    /// One source of data.
    pub struct Mount {
        /// The source's address, such as s3://bucket/prefix.
        #[serde_with(skip_apply)]
        #[schemars(length(min = 5))]
        pub mount_point: String,
        /// Settings for this source, such as its endpoint. Put keys in encryptOptions.
        pub options: BTreeMap<String, String>,
        /// The source's name, and its folder in the volume unless path is set.
        pub name: String,
        /// The source's absolute path in the volume; /NAME if empty.
        pub path: String,
        /// Refuses writes to this source, even if the Dataset is writable.
        pub read_only: bool,
        /// Asks the engine to open this source to all of its users, where it has users.
        pub shared: bool,
        /// Options whose values are in Secrets. They reach the engine as files.
        pub encrypt_options: Vec<EncryptOption>,
    }

    /// An option whose value is in a Secret.
    pub struct EncryptOption {
        /// The option's name.
        #[serde_with(skip_apply)]
        pub name: String,
        /// Where the value is.
        pub value_from: Option<EncryptOptionSource>,
    }

    /// Where an option's value is.
    pub struct EncryptOptionSource {
        /// A key of a Secret in the Dataset's namespace.
        pub secret_key_ref: Option<SecretKeyRef>,
    }

    /// A key of a Secret.
    pub struct SecretKeyRef {
        /// The Secret's name.
        #[serde_with(skip_apply)]
        pub name: String,
        /// The key that holds the value.
        pub key: String,
    }

    /// The nodes that may cache a Dataset.
    pub struct CacheableNodeAffinity {
        /// Terms of which a node must match one.
        pub required: Option<NodeSelector>,
    }

    /// Where a metadata backup is.
    pub struct DataRestoreLocation {
        /// The DataBackup's backupPath: pvc://NAME/PATH, or local:///PATH.
        pub path: String,
        /// The node that holds a local:// backup. The masters run there.
        pub node_name: String,
    }

    /// A runtime that serves a Dataset.
    pub struct RuntimeRef {
        /// The runtime's name.
        pub name: String,
        /// The runtime's namespace.
        pub namespace: String,
        /// What the runtime is for: Accelerate.
        pub category: String,
        /// The engine, such as thin.
        #[serde(rename = "type")]
        pub type_: String,
        /// How many masters the runtime asks for.
        pub master_replicas: Option<i32>,
    }

    /// What Forebay last saw of a Dataset.
    pub struct DatasetStatus {
        /// The generation of the spec that this status describes.
        pub observed_generation: Option<i64>,
        /// NotBound, Bound, or Failed if something broke after binding.
        pub phase: String,
        /// Ready says whether pods can use the Dataset, and if not, why.
        #[serde_with(skip_apply)]
        pub conditions: Vec<Condition>,
        /// The sources in effect, without their options.
        pub mounts: Vec<Mount>,
        /// The runtime that serves the Dataset.
        pub runtimes: Vec<RuntimeRef>,
        /// The size of all sources, where the engine counts it.
        pub ufs_total: String,
        /// The number of files in all sources, where the engine counts them.
        pub file_num: String,
        /// The runtime's cache statistics.
        pub cache_states: BTreeMap<String, String>,
        /// How Hadoop clients reach the cache, where the engine lets them.
        pub hcfs: Option<Hcfs>,
        /// The data operations under way, by kind.
        pub operation_ref: BTreeMap<String, String>,
        /// The Datasets that refer to this one, as NAMESPACE/NAME.
        pub dataset_ref: Vec<String>,
        /// Kept for old clients; never set.
        pub data_load_ref: String,
        /// Kept for old clients; never set.
        pub data_backup_ref: String,
    }

    /// A Hadoop-compatible way into the cache.
    pub struct Hcfs {
        /// The address for Hadoop clients.
        pub endpoint: String,
        /// The Hadoop version that the engine's HDFS client speaks.
        pub underlayer_file_system_version: String,
    }
}

/// Whether a Dataset's workers share nodes with those of others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Placement {
    Exclusive,
    #[serde(rename = "")]
    Unset,
    Shared,
}

impl DatasetStatus {
    /// Whether pods can use the Dataset's PVC.
    pub fn is_bound(&self) -> bool {
        [phase::BOUND, phase::DATA_MIGRATING].contains(&self.phase.as_str())
    }

    /// Switches the phase between `Bound` and `DataMigrating`, to match `operationRef`.
    pub fn show_migration(&mut self) {
        if self.is_bound() {
            let is_migrating = self.operation_ref.contains_key("DataMigrate");
            self.phase = if is_migrating { phase::DATA_MIGRATING } else { phase::BOUND }.into();
        }
    }

    /// Adds or replaces a condition. Setting what is already there changes nothing.
    pub fn set_condition(&mut self, condition: Condition) {
        condition.update_in(&mut self.conditions);
    }

    /// The status of a Dataset that no runtime serves, keeping only what does not come from one.
    pub fn unbind(&mut self, generation: Option<i64>, ready: Condition) {
        self.conditions.retain(|condition| condition.type_ == ready.type_);
        *self = Self {
            observed_generation: generation,
            phase: phase::NOT_BOUND.into(),
            conditions: std::mem::take(&mut self.conditions),
            operation_ref: std::mem::take(&mut self.operation_ref),
            dataset_ref: std::mem::take(&mut self.dataset_ref),
            ..Self::default()
        };
        self.set_condition(ready);
    }
}
