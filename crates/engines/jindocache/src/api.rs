//! The JindoRuntime resource.

use std::collections::BTreeMap;

use forebay_api::spec::{CleanCachePolicy, NetworkMode, PodMetadata, TieredStore, User, Version};
use forebay_api::status::RuntimeStatus;
use k8s_openapi::api::core::v1::{LocalObjectReference, ResourceRequirements, Toleration, Volume, VolumeMount};

forebay_api::api_structs! {
    /// A JindoCache cluster.
    #[derive(kube::CustomResource)]
    #[kube(
        group = "data.fluid.io", version = "v1alpha1", kind = "JindoRuntime", namespaced,
        status = "RuntimeStatus", shortname = "jindo", category = "fluid", derive = "Default", derive = "PartialEq",
        doc = "Serves the Dataset of the same name from a JindoCache cluster.",
        scale(spec_replicas_path = ".spec.replicas", status_replicas_path = ".status.currentWorkerNumberScheduled"),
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
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "!(has(self.master) && has(self.master.disabled) && self.master.disabled) || (has(self.worker) && has(self.worker.disabled) && self.worker.disabled)",
        "message": "master.disabled: workers need a master; set worker.disabled too, or enable the master",
    }]))]
    pub struct JindoRuntimeSpec {
        /// The image of the masters and workers.
        pub jindo_version: Option<Version>,
        /// The masters. Three give high availability; any other number means one.
        pub master: Option<ComponentSpec>,
        /// The workers, which hold the cache.
        pub worker: Option<ComponentSpec>,
        /// The FUSE pods.
        pub fuse: Option<FuseSpec>,
        /// How many workers to run.
        pub replicas: Option<i32>,
        /// The cache of each worker. Only the first level is used; 1Gi of /dev/shm if there is none.
        #[schemars(extend("x-kubernetes-validations" = [{
            "rule": "!has(self.levels) || self.levels.all(level, has(level.quota) || has(level.quotaList))",
            "message": "each level needs quota or quotaList; write one such as quota: 50Gi",
        }]))]
        pub tieredstore: Option<TieredStore>,
        /// Accepted for compatibility. Set the properties of master, worker or fuse.
        pub properties: BTreeMap<String, String>,
        /// Logging settings of the masters and workers.
        pub log_config: BTreeMap<String, String>,
        /// A Secret with STS credentials. All of its keys become files in /token.
        pub secret: String,
        /// The service account of all pods, for a cloud's workload identity. The namespace's default if it is unset.
        pub service_account_name: String,
        /// A ConfigMap with hdfs-site.xml or core-site.xml.
        pub hadoop_config: String,
        /// The user that JindoCache's programs switch to.
        pub user: String,
        /// Accepted for compatibility. Use user.
        pub run_as: Option<User>,
        /// ContainerNetwork, the default, or HostNetwork.
        pub networkmode: Option<NetworkMode>,
        /// Labels for all pods. podMetadata is the newer way.
        pub labels: BTreeMap<String, String>,
        /// Labels and annotations for all pods.
        pub pod_metadata: Option<PodMetadata>,
        /// Secrets for pulling images, unless a part names its own.
        pub image_pull_secrets: Vec<LocalObjectReference>,
        /// Volumes that master.volumeMounts and worker.volumeMounts can name.
        pub volumes: Vec<Volume>,
        /// Bounds on freeing the cache when the runtime is deleted.
        pub clean_cache_policy: Option<CleanCachePolicy>,
    }

    /// Settings of the masters or of the workers.
    pub struct ComponentSpec {
        /// Runs none. With masters and workers both disabled, FUSE pods read the source directly.
        pub disabled: bool,
        /// How many pods. For workers, spec.replicas wins.
        #[schemars(range(min = 1))]
        pub replicas: Option<i32>,
        /// Settings for this part's section of jindocache.cfg.
        pub properties: BTreeMap<String, String>,
        /// Fixed ports: rpc, and for masters raft.
        pub ports: BTreeMap<String, i64>,
        /// CPU and memory for the container.
        pub resources: Option<ResourceRequirements>,
        /// Environment variables.
        pub env: BTreeMap<String, String>,
        /// Limits the nodes that the pods run on.
        pub node_selector: BTreeMap<String, String>,
        /// Taints that the pods put up with, besides those of the Dataset.
        pub tolerations: Vec<Toleration>,
        /// Labels for the pods. podMetadata is the newer way.
        pub labels: BTreeMap<String, String>,
        /// Labels and annotations for the pods.
        pub pod_metadata: Option<PodMetadata>,
        /// Secrets for pulling the image.
        pub image_pull_secrets: Vec<LocalObjectReference>,
        /// Where to mount entries of spec.volumes.
        pub volume_mounts: Vec<VolumeMount>,
    }

    /// Settings of the FUSE pods.
    pub struct FuseSpec {
        /// The container image, without a tag.
        pub image: String,
        /// The image's tag.
        pub image_tag: String,
        /// Always, IfNotPresent or Never.
        pub image_pull_policy: String,
        /// Secrets for pulling the image.
        pub image_pull_secrets: Vec<LocalObjectReference>,
        /// Mount options in the place of the defaults. A read-only Dataset always gets -oro.
        pub args: Vec<String>,
        /// Settings for the client.
        pub properties: BTreeMap<String, String>,
        /// Logging settings of the client.
        pub log_config: BTreeMap<String, String>,
        /// CPU and memory for the container.
        pub resources: Option<ResourceRequirements>,
        /// Environment variables.
        pub env: BTreeMap<String, String>,
        /// Limits the nodes on which the Dataset can be read. Fixed once the volume exists.
        pub node_selector: BTreeMap<String, String>,
        /// Accepted for compatibility. FUSE pods put up with every taint.
        pub tolerations: Vec<Toleration>,
        /// Labels for the pods. podMetadata is the newer way.
        pub labels: BTreeMap<String, String>,
        /// Labels and annotations for the pods.
        pub pod_metadata: Option<PodMetadata>,
        /// When a FUSE pod leaves an idle node: OnDemand, OnFuseChanged or OnRuntimeDeleted, the default.
        pub clean_policy: String,
        /// Accepted for compatibility. FUSE pods start only where they are needed, and their health always shows.
        pub disabled: bool,
        /// The client's Prometheus metrics.
        pub metrics: Option<FuseMetrics>,
    }

    /// The client's Prometheus metrics.
    pub struct FuseMetrics {
        /// Opens the port jindo-metrics.
        pub enabled: bool,
        /// With All or Sidecar, FUSE sidecars keep their metrics port, and their pods are annotated for Prometheus.
        pub scrape_target: String,
    }
}

forebay_core::cache_runtime!(JindoRuntime, "jindo-runtime-controller-finalizer");
