//! The CacheRuntime resource.

use std::borrow::Cow;
use std::collections::BTreeMap;

use forebay_api::spec::{PodMetadata, Version};
use forebay_api::status::{ComponentStatus, RuntimeStatus};
use forebay_api::{ManagedResource, SharedRules};
use forebay_core::RuntimeInterface;
use k8s_openapi::api::core::v1::{EnvVar, LocalObjectReference, ResourceRequirements, Toleration, Volume, VolumeMount};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::Value;

forebay_api::api_structs! {
    /// Which class of engine serves the Dataset, and at what size.
    #[derive(kube::CustomResource)]
    #[kube(
        group = "data.fluid.io", version = "v1alpha1", kind = "CacheRuntime", namespaced,
        status = "CacheRuntimeStatus", category = "fluid", derive = "Default", derive = "PartialEq",
        doc = "Serves the Dataset of the same name with the engine that a CacheRuntimeClass describes.",
        printcolumn = r#"{"name": "Class", "type": "string", "jsonPath": ".spec.runtimeClassName"}"#,
        printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"}"#,
        printcolumn = r#"{"name": "Master Phase", "type": "string", "jsonPath": ".status.master.phase"}"#,
        printcolumn = r#"{"name": "Worker Phase", "type": "string", "jsonPath": ".status.worker.phase"}"#,
        printcolumn = r#"{"name": "Client Phase", "type": "string", "jsonPath": ".status.client.phase"}"#,
        printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
    )]
    pub struct CacheRuntimeSpec {
        /// The CacheRuntimeClass to use.
        #[serde_with(skip_apply)]
        #[serde(default)]
        #[schemars(!default)]
        pub runtime_class_name: String,
        /// Settings of the masters, over those of the class.
        pub master: Option<MasterSpec>,
        /// Settings of the workers, over those of the class.
        pub worker: Option<WorkerSpec>,
        /// Settings of the clients, over those of the class.
        pub client: Option<ClientSpec>,
        /// Options for every component in runtime.json, over those of the class.
        pub options: BTreeMap<String, String>,
        /// Labels and annotations for all pods.
        pub pod_metadata: Option<PodMetadata>,
        /// More Secrets for pulling images.
        pub image_pull_secrets: Vec<LocalObjectReference>,
        /// Volumes that the components' volumeMounts can name.
        #[schemars(with = "Vec<Volume>")]
        pub volumes: Vec<Value>,
        /// The service account of all pods, for a cloud's workload identity. The class's if it is unset.
        pub service_account_name: String,
    }

    /// Settings of the masters.
    pub struct MasterSpec {
        #[serde(flatten)]
        pub pods: PodSettings,
        /// How many to run.
        #[schemars(range(min = 0), extend("default" = 1))]
        pub replicas: Option<i32>,
    }

    /// Settings of the workers.
    pub struct WorkerSpec {
        #[serde(flatten)]
        pub pods: PodSettings,
        /// How many to run.
        #[schemars(range(min = 0), extend("default" = 1))]
        pub replicas: Option<i32>,
        /// The cache of each.
        pub tiered_store: Option<TieredStore>,
    }

    /// Settings of the clients.
    pub struct ClientSpec {
        #[serde(flatten)]
        pub pods: PodSettings,
        /// When a client leaves a node that has no more readers.
        #[serde(default)]
        pub clean_policy: ClientCleanPolicy,
        /// The cache of each.
        pub tiered_store: Option<TieredStore>,
    }

    /// What every component can be given.
    pub struct PodSettings {
        /// Runs none, as if the class had no such component.
        pub disabled: bool,
        /// The first container's image.
        pub runtime_version: Option<Version>,
        /// Its options in runtime.json, over those of the class and of spec.options.
        pub options: BTreeMap<String, String>,
        /// Labels and annotations for the pods.
        pub pod_metadata: Option<PodMetadata>,
        /// The first container's CPU and memory, in place of the class's.
        #[schemars(with = "Option<ResourceRequirements>")]
        pub resources: Option<Value>,
        /// More variables for the first container.
        #[schemars(with = "Vec<EnvVar>")]
        pub env: Vec<Value>,
        /// The first container's arguments, in place of the class's.
        pub args: Vec<String>,
        /// Where the first container mounts entries of spec.volumes, or the class's volumes.
        #[schemars(with = "Vec<VolumeMount>")]
        pub volume_mounts: Vec<Value>,
        /// Limits the nodes that the pods run on. That of clients is fixed once the volume exists.
        pub node_selector: BTreeMap<String, String>,
        /// More taints that the pods put up with. Clients put up with all.
        #[schemars(with = "Vec<Toleration>")]
        pub tolerations: Vec<Value>,
    }

    /// Where each pod keeps cached data.
    pub struct TieredStore {
        /// The storage to use, fastest first.
        #[schemars(length(max = forebay_api::limits::LEVELS))]
        pub levels: Vec<StoreLevel>,
    }

    /// One kind of cache storage: exactly one of processMemory, emptyDir and hostPath.
    pub struct StoreLevel {
        /// Memory, at /dev/shm.
        pub process_memory: Option<ProcessMemory>,
        /// A volume that goes with the pod.
        pub empty_dir: Option<EmptyDir>,
        /// Folders on the node, which outlive the pod.
        pub host_path: Option<HostPath>,
        /// The share of the quota at which eviction starts, such as 0.95.
        pub high: String,
        /// The share of the quota at which eviction stops, such as 0.7.
        pub low: String,
    }

    /// A cache in memory.
    pub struct ProcessMemory {
        /// Its size. It is added to the container's memory request and limit, if they are set.
        pub quota: Quantity,
    }

    /// A cache in an emptyDir.
    pub struct EmptyDir {
        /// Its size. The kubelet evicts a pod that writes more.
        pub quota: Quantity,
        /// Memory, or empty for the node's disk.
        pub medium: String,
    }

    /// A cache on the node.
    pub struct HostPath {
        /// Absolute paths. The runtime gets a folder of its own in each.
        #[serde_with(skip_apply)]
        #[schemars(length(min = 1))]
        pub paths: Vec<String>,
        /// The space to use in each path.
        #[serde_with(skip_apply)]
        #[schemars(length(min = 1))]
        pub quotas: Vec<Quantity>,
        /// Accepted for compatibility. The runtime's folder is always created.
        #[serde(rename = "type")]
        pub type_: String,
    }
}

/// When a client leaves a node that has no more readers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum ClientCleanPolicy {
    #[default]
    OnRuntimeDeleted,
    OnDemand,
}

/// The status of every runtime. Its schema also has `master`, `worker` and `client`, and requires no field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CacheRuntimeStatus(pub RuntimeStatus);

impl JsonSchema for CacheRuntimeStatus {
    fn schema_name() -> Cow<'static, str> {
        "CacheRuntimeStatus".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = RuntimeStatus::json_schema(generator);
        schema.remove("required");
        if let Some(Value::Object(properties)) = schema.get_mut("properties") {
            let component = ComponentStatus::json_schema(generator).to_value();
            properties.extend(["master", "worker", "client"].map(|name| (name.into(), component.clone())));
        }
        schema
    }
}

impl ManagedResource for CacheRuntime {
    type Status = RuntimeStatus;

    const FINALIZER: Option<&'static str> = Some("cache-runtime-controller-finalizer");
    const SHARED_RULES: SharedRules = SharedRules::Paired;

    fn status(&self) -> Option<&RuntimeStatus> {
        self.status.as_ref().map(|status| &status.0)
    }

    fn status_mut(&mut self) -> &mut RuntimeStatus {
        &mut self.status.get_or_insert_default().0
    }
}

impl RuntimeInterface for CacheRuntime {}
