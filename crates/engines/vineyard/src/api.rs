//! The VineyardRuntime resource.

use std::collections::BTreeMap;

use forebay_api::dataset::EncryptOption;
use forebay_api::spec::{NetworkMode, PodMetadata, TieredStore};
use forebay_api::status::RuntimeStatus;
use k8s_openapi::api::core::v1::{ResourceRequirements, Volume, VolumeMount};

forebay_api::api_structs! {
    /// A Vineyard cluster.
    #[derive(kube::CustomResource)]
    #[kube(
        group = "data.fluid.io", version = "v1alpha1", kind = "VineyardRuntime", namespaced,
        status = "RuntimeStatus", shortname = "v6d", category = "fluid", derive = "Default", derive = "PartialEq",
        doc = "Gives the pods that mount the Dataset of the same name a shared-memory object store.",
        scale(
            spec_replicas_path = ".spec.replicas", status_replicas_path = ".status.currentWorkerNumberScheduled",
            label_selector_path = ".status.selector"
        ),
        printcolumn = r#"{"name": "Ready Masters", "type": "integer", "priority": 10, "jsonPath": ".status.masterNumberReady"}"#,
        printcolumn = r#"{"name": "Desired Masters", "type": "integer", "priority": 10, "jsonPath": ".status.desiredMasterNumberScheduled"}"#,
        printcolumn = r#"{"name": "Master Phase", "type": "string", "jsonPath": ".status.masterPhase"}"#,
        printcolumn = r#"{"name": "Ready Workers", "type": "integer", "priority": 10, "jsonPath": ".status.workerNumberReady"}"#,
        printcolumn = r#"{"name": "Desired Workers", "type": "integer", "priority": 10, "jsonPath": ".status.desiredWorkerNumberScheduled"}"#,
        printcolumn = r#"{"name": "Worker Phase", "type": "string", "jsonPath": ".status.workerPhase"}"#,
        printcolumn = r#"{"name": "Ready Fuses", "type": "integer", "priority": 10, "jsonPath": ".status.fuseNumberReady"}"#,
        printcolumn = r#"{"name": "Desired Fuses", "type": "integer", "priority": 10, "jsonPath": ".status.desiredFuseNumberScheduled"}"#,
        printcolumn = r#"{"name": "Fuse Phase", "type": "string", "jsonPath": ".status.fusePhase"}"#,
        printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
    )]
    pub struct VineyardRuntimeSpec {
        /// The etcd that holds the objects' metadata.
        pub master: Option<MasterSpec>,
        /// The pods of vineyardd, which hold the objects. A node has at most one.
        pub worker: Option<ComponentSpec>,
        /// How many workers to run. It wins over worker.replicas, and the default is 1.
        pub replicas: Option<i32>,
        /// The pods that provide the volume on each node with a client.
        pub fuse: Option<FuseSpec>,
        /// A MEM level is each worker's shared memory, 4Gi by default. An SSD or HDD level is where it spills to.
        pub tieredstore: Option<TieredStore>,
        /// Keeps the workers' metrics off the network.
        pub disable_prometheus: bool,
        /// Labels and annotations for all pods.
        pub pod_metadata: Option<PodMetadata>,
        /// Volumes that master.volumeMounts and worker.volumeMounts can name.
        pub volumes: Vec<Volume>,
    }

    /// Settings of the masters.
    pub struct MasterSpec {
        /// The settings that the workers have too.
        #[serde(flatten)]
        pub component: ComponentSpec,
        /// An etcd of your own, in the place of the masters.
        pub endpoint: Option<ExternalEndpoint>,
    }

    /// Settings of the masters or the workers. An edit reaches a pod when that is deleted.
    pub struct ComponentSpec {
        /// How many pods to run; 1 by default. The number of masters is fixed once they exist.
        #[schemars(range(min = 1))]
        pub replicas: Option<i32>,
        /// The container image, without a tag.
        pub image: String,
        /// The image's tag.
        pub image_tag: String,
        /// Always, IfNotPresent or Never.
        pub image_pull_policy: String,
        /// Limits the nodes that the pods run on.
        pub node_selector: BTreeMap<String, String>,
        /// The ports client and peer of a master, or rpc and exporter of a worker. Fixed once the pods exist.
        pub ports: BTreeMap<String, i32>,
        /// Environment variables.
        pub env: BTreeMap<String, String>,
        /// For workers: vineyardd.reserve.memory, etcd.prefix and wait.etcd.timeout.
        pub options: BTreeMap<String, String>,
        /// CPU and memory for the container.
        pub resources: Option<ResourceRequirements>,
        /// Where to mount entries of spec.volumes. A master keeps its data in /etcd-data.
        pub volume_mounts: Vec<VolumeMount>,
        /// Labels and annotations for the pods.
        pub pod_metadata: Option<PodMetadata>,
        /// ContainerNetwork, the default, or HostNetwork. Fixed once the pods exist.
        pub network_mode: Option<NetworkMode>,
    }

    /// An etcd that Forebay does not run.
    pub struct ExternalEndpoint {
        /// Its host and port, such as etcd.storage.svc:2379. It is called over plain HTTP.
        pub uri: String,
        /// Refused, since vineyardd cannot log in to etcd.
        pub encrypt_options: Vec<EncryptOption>,
        /// Accepted for compatibility.
        pub options: BTreeMap<String, String>,
    }

    /// Settings of the pods that provide the volume.
    pub struct FuseSpec {
        /// The container image, without a tag. The default is that of the workers.
        pub image: String,
        /// The image's tag.
        pub image_tag: String,
        /// Always, IfNotPresent or Never.
        pub image_pull_policy: String,
        /// Environment variables.
        pub env: BTreeMap<String, String>,
        /// When such a pod leaves an idle node: OnDemand, OnFuseChanged or OnRuntimeDeleted, the default.
        pub clean_policy: String,
        /// CPU and memory for the container.
        pub resources: Option<ResourceRequirements>,
        /// ContainerNetwork, the default, or HostNetwork.
        pub network_mode: Option<NetworkMode>,
        /// Labels and annotations for the pods.
        pub pod_metadata: Option<PodMetadata>,
        /// A size above 0 gives each of the pods a vineyardd of its own. The others are flags of that vineyardd.
        pub options: BTreeMap<String, String>,
    }
}

forebay_core::cache_runtime!(VineyardRuntime, "vineyard-runtime-controller-finalizer");
