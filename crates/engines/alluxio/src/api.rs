//! The AlluxioRuntime resource.

use std::collections::BTreeMap;

use forebay_api::spec::{InitUsersSpec, NetworkMode, PodMetadata, RuntimeManagement, TieredStore, User};
use forebay_api::status::RuntimeStatus;
use k8s_openapi::api::core::v1::{LocalObjectReference, ResourceRequirements, Volume, VolumeMount};

forebay_api::api_structs! {
    /// The Alluxio cluster to run, and where it caches.
    #[derive(kube::CustomResource)]
    #[kube(
        group = "data.fluid.io", version = "v1alpha1", kind = "AlluxioRuntime", namespaced,
        status = "RuntimeStatus", category = "fluid", shortname = "alluxio", derive = "Default", derive = "PartialEq",
        doc = "Serves the Dataset of the same name from an Alluxio cache that is spread over several nodes.",
        scale(
            spec_replicas_path = ".spec.replicas",
            status_replicas_path = ".status.currentWorkerNumberScheduled",
            label_selector_path = ".status.selector",
        ),
        printcolumn = r#"{"name": "Ready Masters", "type": "integer", "jsonPath": ".status.masterNumberReady", "priority": 10}"#,
        printcolumn = r#"{"name": "Desired Masters", "type": "integer", "jsonPath": ".status.desiredMasterNumberScheduled", "priority": 10}"#,
        printcolumn = r#"{"name": "Master Phase", "type": "string", "jsonPath": ".status.masterPhase"}"#,
        printcolumn = r#"{"name": "Ready Workers", "type": "integer", "jsonPath": ".status.workerNumberReady", "priority": 10}"#,
        printcolumn = r#"{"name": "Desired Workers", "type": "integer", "jsonPath": ".status.desiredWorkerNumberScheduled", "priority": 10}"#,
        printcolumn = r#"{"name": "Worker Phase", "type": "string", "jsonPath": ".status.workerPhase"}"#,
        printcolumn = r#"{"name": "Ready Fuses", "type": "integer", "jsonPath": ".status.fuseNumberReady", "priority": 10}"#,
        printcolumn = r#"{"name": "Desired Fuses", "type": "integer", "jsonPath": ".status.desiredFuseNumberScheduled", "priority": 10}"#,
        printcolumn = r#"{"name": "Fuse Phase", "type": "string", "jsonPath": ".status.fusePhase"}"#,
        printcolumn = r#"{"name": "API Gateway", "type": "string", "jsonPath": ".status.apiGateway.endpoint", "priority": 10}"#,
        printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
    )]
    pub struct AlluxioRuntimeSpec {
        /// How many workers to run. None if it is unset.
        pub replicas: Option<i32>,
        /// The cache of each worker. 1Gi of memory if it is unset.
        #[schemars(extend("x-kubernetes-validations" = [{
            "rule": "!has(self.levels) || self.levels.all(level, has(level.quota) || has(level.quotaList))",
            "message": "each level needs quota or quotaList; write one such as quota: 50Gi",
        }]))]
        pub tieredstore: Option<TieredStore>,
        /// The image of all pods. The default is alluxio/alluxio:2.9.3.
        pub alluxio_version: Option<VersionSpec>,
        /// The masters, which keep the metadata.
        pub master: Option<ComponentSpec>,
        /// The job master, a second container in each master pod.
        pub job_master: Option<ComponentSpec>,
        /// The workers, which keep the cached data.
        pub worker: Option<ComponentSpec>,
        /// The job worker, a second container in each worker pod.
        pub job_worker: Option<ComponentSpec>,
        /// Alluxio's REST and S3 proxy, an optional container in each master pod.
        pub api_gateway: Option<ComponentSpec>,
        /// The FUSE pods, through which the PVC is read.
        pub fuse: Option<FuseSpec>,
        /// Alluxio properties for every process. They win over Forebay's defaults.
        pub properties: BTreeMap<String, String>,
        /// Options for every JVM, one to an entry.
        pub jvm_options: Vec<String>,
        /// How cached data is kept.
        pub data: Option<DataSpec>,
        /// A ConfigMap with core-site.xml or hdfs-site.xml, for hdfs:// mounts.
        pub hadoop_config: String,
        /// Volumes that each part's volumeMounts can name.
        pub volumes: Vec<Volume>,
        /// Labels and annotations for all pods.
        pub pod_metadata: Option<PodMetadata>,
        /// Secrets for pulling images, unless a pod's own settings name some.
        pub image_pull_secrets: Vec<LocalObjectReference>,
        /// The service account of all pods, for a cloud's workload identity. The namespace's default if it is unset.
        pub service_account_name: String,
        /// Whether the sources are counted, and how the cache is freed at deletion.
        pub management: Option<RuntimeManagement>,
        /// Leaves off the label by which Prometheus finds the masters' Services.
        pub disable_prometheus: bool,
        /// Accepted for compatibility. Alluxio runs as root; the Dataset's owner sets who owns the files.
        pub run_as: Option<User>,
        /// Accepted for compatibility. There are no init containers.
        pub init_users: Option<InitUsersSpec>,
    }

    /// A container image.
    pub struct VersionSpec {
        /// The image, with or without a tag.
        pub image: String,
        /// The image's tag.
        pub image_tag: String,
        /// Always, IfNotPresent or Never.
        pub image_pull_policy: String,
    }

    /// Settings of one of Alluxio's servers. Those of a whole pod are read only under master and worker.
    pub struct ComponentSpec {
        /// How many masters to run; three survive the loss of one. Read only under master.
        #[schemars(range(min = 1))]
        pub replicas: Option<i32>,
        /// Runs the gateway. Read only under apiGateway.
        pub enabled: bool,
        /// Alluxio properties for this process, over spec.properties.
        pub properties: BTreeMap<String, String>,
        /// Options for this JVM, one to an entry, after spec.jvmOptions.
        pub jvm_options: Vec<String>,
        /// Fixed ports, by name: rpc, web, embedded or data.
        pub ports: BTreeMap<String, i64>,
        /// Environment variables.
        pub env: BTreeMap<String, String>,
        /// CPU and memory for the container.
        pub resources: Option<ResourceRequirements>,
        /// Where to mount entries of spec.volumes.
        pub volume_mounts: Vec<VolumeMount>,
        /// Limits the nodes that the pods run on.
        pub node_selector: BTreeMap<String, String>,
        /// ContainerNetwork, the default, or HostNetwork.
        pub network_mode: Option<NetworkMode>,
        /// Labels and annotations for the pods, over spec.podMetadata.
        pub pod_metadata: Option<PodMetadata>,
        /// Secrets for pulling the image.
        pub image_pull_secrets: Vec<LocalObjectReference>,
    }

    /// Settings of the FUSE pods.
    pub struct FuseSpec {
        /// The image, if it is not that of alluxioVersion.
        pub image: String,
        /// The image's tag.
        pub image_tag: String,
        /// Always, IfNotPresent or Never.
        pub image_pull_policy: String,
        /// Secrets for pulling the image.
        pub image_pull_secrets: Vec<LocalObjectReference>,
        /// The word fuse, then --fuse-opts= with the mount options to use in place of the defaults.
        pub args: Vec<String>,
        /// Alluxio properties for this process, over spec.properties.
        pub properties: BTreeMap<String, String>,
        /// Options for this JVM, one to an entry, after spec.jvmOptions.
        pub jvm_options: Vec<String>,
        /// Environment variables.
        pub env: BTreeMap<String, String>,
        /// CPU and memory for the container.
        pub resources: Option<ResourceRequirements>,
        /// Where to mount entries of spec.volumes.
        pub volume_mounts: Vec<VolumeMount>,
        /// Limits the nodes on which the Dataset can be read. Fixed once the volume exists.
        pub node_selector: BTreeMap<String, String>,
        /// When a FUSE pod leaves an idle node: OnDemand, OnFuseChanged or OnRuntimeDeleted, the default.
        pub clean_policy: String,
        /// ContainerNetwork, the default, or HostNetwork.
        pub network_mode: Option<NetworkMode>,
        /// Labels and annotations for the pods, over spec.podMetadata.
        pub pod_metadata: Option<PodMetadata>,
    }

    /// How cached data is kept.
    pub struct DataSpec {
        /// The most workers that keep a copy of one block. One if it is unset.
        pub replicas: Option<i32>,
        /// Accepted for compatibility. Nothing is pinned.
        pub pin: bool,
    }
}

forebay_core::cache_runtime!(AlluxioRuntime, "alluxio-runtime-controller-finalizer");
