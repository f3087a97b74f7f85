//! The status that every cache runtime has.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::NodeAffinity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::Condition;
use crate::dataset::Mount;

/// Values of `masterPhase`, `workerPhase` and `fusePhase`. Empty means that the part does not exist.
pub mod phase {
    /// No pod is ready.
    pub const NOT_READY: &str = "NotReady";
    /// Some pods are ready.
    pub const PARTIAL_READY: &str = "PartialReady";
    /// All wanted pods are ready.
    pub const READY: &str = "Ready";
}

crate::api_structs! {
    /// What Forebay last saw of a runtime.
    pub struct RuntimeStatus {
        /// The generation of the spec that this status describes.
        pub observed_generation: Option<i64>,
        /// Ready says whether the runtime serves its Dataset, and if not, why. The others describe its parts.
        pub conditions: Vec<Condition>,
        /// The ConfigMap that shows the settings in effect, or N/A.
        #[serde_with(skip_apply)]
        pub value_file: String,
        /// Ready, PartialReady or NotReady; empty if there is no master.
        #[serde_with(skip_apply)]
        pub master_phase: String,
        /// Why the masters are in their phase.
        pub master_reason: String,
        /// How many masters are wanted.
        pub desired_master_number_scheduled: i32,
        /// How many master pods exist.
        pub current_master_number_scheduled: i32,
        /// How many master pods are ready.
        pub master_number_ready: i32,
        /// Ready, PartialReady or NotReady; empty if there are no workers.
        #[serde_with(skip_apply)]
        pub worker_phase: String,
        /// Why the workers are in their phase.
        pub worker_reason: String,
        /// How many workers are wanted.
        pub desired_worker_number_scheduled: i32,
        /// How many worker pods exist.
        pub current_worker_number_scheduled: i32,
        /// How many worker pods are ready.
        pub worker_number_ready: i32,
        /// How many worker pods are available.
        pub worker_number_available: Option<i32>,
        /// How many worker pods exist and are not available.
        pub worker_number_unavailable: Option<i32>,
        /// Ready, PartialReady or NotReady, over the nodes that need a FUSE pod.
        #[serde_with(skip_apply)]
        pub fuse_phase: String,
        /// Why the FUSE pods are in their phase.
        pub fuse_reason: String,
        /// How many nodes need a FUSE pod.
        pub desired_fuse_number_scheduled: i32,
        /// How many of those nodes have one.
        pub current_fuse_number_scheduled: i32,
        /// How many FUSE pods are ready.
        pub fuse_number_ready: i32,
        /// How many FUSE pods are available.
        pub fuse_number_available: Option<i32>,
        /// How many nodes need a FUSE pod and have no available one.
        pub fuse_number_unavailable: Option<i32>,
        /// Cache statistics, such as cached and cacheCapacity. N/A where the engine has none.
        pub cache_states: BTreeMap<String, String>,
        /// The label selector of the worker pods.
        pub selector: String,
        /// How long the runtime took from its creation to being ready.
        pub setup_duration: String,
        /// The engine's REST gateway, if it has one.
        pub api_gateway: Option<ApiGateway>,
        /// When the sources were last mounted in the engine's master.
        pub mount_time: Option<Time>,
        /// The sources in effect, without their options.
        pub mounts: Vec<Mount>,
        /// The nodes that the workers may run on.
        pub cache_affinity: Option<NodeAffinity>,
        /// True if the workers hold no data, and each node that reads caches for itself.
        pub cache_per_node: bool,
        /// What the engine's master last said. Empty for a runtime that has none.
        pub engine: Option<EngineStatus>,
        /// The masters again, for a kind whose API groups its status by component. Only its schema has this.
        #[schemars(skip)]
        pub master: Option<ComponentStatus>,
        /// The workers, in the same way.
        #[schemars(skip)]
        pub worker: Option<ComponentStatus>,
        /// The FUSE pods, in the same way.
        #[schemars(skip)]
        pub client: Option<ComponentStatus>,
    }

    /// The pods of one component.
    pub struct ComponentStatus {
        /// Ready, PartialReady or NotReady.
        #[serde_with(skip_apply)]
        pub phase: String,
        /// A short, stable name for the cause, unless the phase is Ready.
        pub reason: String,
        /// The cause in words.
        pub message: String,
        /// How many pods are wanted.
        pub desired_replicas: Option<i32>,
        /// How many exist.
        pub current_replicas: Option<i32>,
        /// How many are ready.
        pub ready_replicas: Option<i32>,
        /// How many are available.
        pub available_replicas: Option<i32>,
        /// How many are not.
        pub unavailable_replicas: Option<i32>,
    }

    /// What an engine's master last said.
    pub struct EngineStatus {
        /// Stands for the mounts and the master that were last seen together. Empty while they are not known to work.
        pub revision: String,
        /// The paths that Forebay mounted, each with a hash of its settings.
        pub mounts: BTreeMap<String, String>,
        /// A hash of the sources that the totals below were counted for.
        pub counted: String,
        /// The size of all sources, as the Dataset shows it.
        pub ufs_total: String,
        /// The same in bytes.
        pub ufs_bytes: Option<i64>,
        /// The number of files in all sources.
        pub file_num: String,
        /// The Hadoop version that the engine's HDFS client speaks.
        pub hadoop_version: String,
    }

    /// An engine's REST gateway.
    pub struct ApiGateway {
        /// Its host and port.
        pub endpoint: String,
    }
}
