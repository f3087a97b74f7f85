//! The JuiceFSRuntime resource.

use std::collections::BTreeMap;

use forebay_api::spec::{InitUsersSpec, NetworkMode, PodMetadata, RuntimeManagement, TieredStore, User, Version};
use forebay_api::status::RuntimeStatus;
use k8s_openapi::api::core::v1::{
    ContainerPort, EnvVar, LocalObjectReference, PersistentVolumeClaim, ResourceRequirements, Volume, VolumeMount,
};

forebay_api::api_structs! {
    /// The clients of one JuiceFS volume.
    #[derive(kube::CustomResource)]
    #[kube(
        group = "data.fluid.io", version = "v1alpha1", kind = "JuiceFSRuntime", namespaced,
        status = "RuntimeStatus", shortname = "juicefs", category = "fluid", derive = "Default", derive = "PartialEq",
        doc = "Serves the Dataset of the same name from a JuiceFS volume.",
        scale(
            spec_replicas_path = ".spec.replicas", status_replicas_path = ".status.currentWorkerNumberScheduled",
            label_selector_path = ".status.selector"
        ),
        printcolumn = r#"{"name": "Ready Workers", "type": "integer", "priority": 10, "jsonPath": ".status.workerNumberReady"}"#,
        printcolumn = r#"{"name": "Desired Workers", "type": "integer", "priority": 10, "jsonPath": ".status.desiredWorkerNumberScheduled"}"#,
        printcolumn = r#"{"name": "Worker Phase", "type": "string", "jsonPath": ".status.workerPhase"}"#,
        printcolumn = r#"{"name": "Ready Fuses", "type": "integer", "priority": 10, "jsonPath": ".status.fuseNumberReady"}"#,
        printcolumn = r#"{"name": "Desired Fuses", "type": "integer", "priority": 10, "jsonPath": ".status.desiredFuseNumberScheduled"}"#,
        printcolumn = r#"{"name": "Fuse Phase", "type": "string", "jsonPath": ".status.fusePhase"}"#,
        printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
    )]
    pub struct JuiceFSRuntimeSpec {
        /// The image of the workers, and of the FUSE pods unless they name their own.
        pub juicefs_version: Option<Version>,
        /// How many workers to run. With none, the volume is first tried by the first reader.
        pub replicas: Option<i32>,
        /// The workers. They mount the volume to prove it, and in the enterprise edition share their cache.
        pub worker: Option<ComponentSpec>,
        /// The FUSE pods.
        pub fuse: Option<FuseSpec>,
        /// The cache on each node. Only the first level is used; low is the share of the disk to keep free.
        pub tieredstore: Option<TieredStore>,
        /// More flags for formatting a new volume, or for `juicefs auth`, each like trash-days=7.
        pub configs: Vec<String>,
        /// Volumes that worker.volumeMounts and fuse.volumeMounts can name.
        pub volumes: Vec<Volume>,
        /// A PVC for each worker, which worker.volumeMounts can name. Fixed once the workers exist.
        pub volume_claim_templates: Vec<PersistentVolumeClaim>,
        /// Labels and annotations for all pods.
        pub pod_metadata: Option<PodMetadata>,
        /// Secrets for pulling images.
        pub image_pull_secrets: Vec<LocalObjectReference>,
        /// The service account of all pods, for a cloud's workload identity.
        pub service_account_name: String,
        /// Keeps the clients' metrics off the network.
        pub disable_prometheus: bool,
        /// Whether the volume's files are counted.
        pub management: Option<RuntimeManagement>,
        /// Accepted for compatibility. JuiceFS has no master.
        pub master: Option<ComponentSpec>,
        /// Accepted for compatibility. JuiceFS has no job workers.
        pub job_worker: Option<ComponentSpec>,
        /// Accepted for compatibility. No users are made.
        pub init_users: Option<InitUsersSpec>,
        /// Accepted for compatibility. Mounting needs root.
        pub run_as: Option<User>,
    }

    /// Settings of the workers.
    pub struct ComponentSpec {
        /// Flags of `juicefs mount` without their dashes, and FUSE options.
        pub options: BTreeMap<String, String>,
        /// CPU and memory for the container.
        pub resources: Option<ResourceRequirements>,
        /// Environment variables.
        pub env: Vec<EnvVar>,
        /// More ports to declare.
        pub ports: Vec<ContainerPort>,
        /// Limits the nodes that the pods run on.
        pub node_selector: BTreeMap<String, String>,
        /// Where to mount entries of spec.volumes and spec.volumeClaimTemplates.
        pub volume_mounts: Vec<VolumeMount>,
        /// Labels and annotations for the pods.
        pub pod_metadata: Option<PodMetadata>,
        /// ContainerNetwork, the default, or HostNetwork.
        pub network_mode: Option<NetworkMode>,
        /// Accepted for compatibility. Use spec.replicas.
        #[schemars(range(min = 1))]
        pub replicas: Option<i32>,
        /// Accepted for compatibility. Use spec.replicas.
        pub enabled: bool,
    }

    /// Settings of the FUSE pods.
    pub struct FuseSpec {
        /// The container image, without a tag.
        pub image: String,
        /// The image's tag.
        pub image_tag: String,
        /// Always, IfNotPresent or Never.
        pub image_pull_policy: String,
        /// Flags of `juicefs mount` without their dashes, and FUSE options. They win over the mount's.
        pub options: BTreeMap<String, String>,
        /// CPU and memory for the container.
        pub resources: Option<ResourceRequirements>,
        /// Environment variables.
        pub env: Vec<EnvVar>,
        /// Limits the nodes on which the Dataset can be read. Fixed once the volume exists.
        pub node_selector: BTreeMap<String, String>,
        /// Where to mount entries of spec.volumes.
        pub volume_mounts: Vec<VolumeMount>,
        /// When a FUSE pod leaves an idle node: OnDemand, OnFuseChanged or OnRuntimeDeleted, the default.
        pub clean_policy: String,
        /// Labels and annotations for the pods.
        pub pod_metadata: Option<PodMetadata>,
        /// HostNetwork or ContainerNetwork. The second is the default with a service account or the enterprise edition.
        pub network_mode: Option<NetworkMode>,
    }
}

forebay_core::cache_runtime!(JuiceFSRuntime, "juicefs-runtime-controller-finalizer");
