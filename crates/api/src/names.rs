//! Names and labels that users' scripts, the operator and the CSI plugin agree on.

use std::path::{Component, Path};

/// The CSI driver behind every Dataset's volume.
pub const CSI_DRIVER: &str = "fuse.csi.fluid.io";

/// The folder on each node under which FUSE pods mount, unless configured otherwise.
pub const DEFAULT_MOUNT_ROOT: &str = "/var/lib/forebay/mounts";

/// The default of Fluid and of earlier releases. It cannot be made on a node whose root is read-only.
pub const FORMER_MOUNT_ROOT: &str = "/runtime-mnt";

/// The `ROOT` of a volume's path, `ROOT/<engine>/<namespace>/<name>/<folder>`, if it is a plain folder below `/`.
pub fn mount_root_of(path: &Path) -> Option<&Path> {
    let is_plain = path.is_absolute() && path.components().all(|part| part != Component::ParentDir);
    path.ancestors().nth(4).filter(|root| is_plain && root.parent().is_some())
}

/// The mount types that the PVs of the built-in engine have. Those made when it was rclone cannot change, so a volume of
/// either type takes both.
pub const BUILT_IN_MOUNT_TYPES: [&str; 2] = ["rclone", "fuse.forebay"];

/// The mount type of a CacheRuntime's PV, which stands for any file system. The CSI plugin creates its mount point.
pub const ANY_MOUNT_TYPE: &str = "cache";

/// The init container that makes a runtime's pod wait for its node's disks.
pub const DISK_WAIT_CONTAINER: &str = "await-disks";

/// The end of the name of the Secret that holds the operator's copy of a Dataset's credentials.
pub const SECRET_COPY_SUFFIX: &str = "forebay-credentials";

/// Label keys.
pub mod label {
    /// The Dataset's id: on the Dataset, its runtime and all that is made for them.
    pub const DATASET_ID: &str = "fluid.io/dataset-id";
    /// On worker pods: the id of their Dataset.
    pub const WORKER_DATASET: &str = "fluid.io/dataset";
    /// On worker pods: `Exclusive` or `Shared`.
    pub const WORKER_PLACEMENT: &str = "fluid.io/dataset-placement";
    /// On workloads and pods: `master`, `worker`, `fuse`, `check` or `sweep`, whatever the engine.
    pub const COMPONENT: &str = "app.kubernetes.io/component";
    /// On a FUSE DaemonSet and its pods: the engine, where it shares its kind of runtime with another.
    pub const ENGINE: &str = "forebay.io/engine";
    /// Has the value `forebay` on every object that Forebay makes.
    pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
    /// On a FUSE pod: its settings are no longer the runtime's, so the CSI plugin replaces it once its node is idle.
    pub const OUTDATED: &str = "forebay.io/outdated";
    /// On a user's pod: `true` once it has its FUSE sidecars.
    pub const SIDECARS_INJECTED: &str = "done.sidecar.fluid.io/inject";
    /// On a PV: `symlink` publishes it as a link, not as a bind mount.
    pub const PUBLISH_METHOD: &str = "fluid.io/node-publish-method";
}

/// Reasons of `Ready=False` that other crates act on.
pub mod reason {
    /// The runtime's Dataset does not exist.
    pub const DATASET_NOT_FOUND: &str = "DatasetNotFound";
    /// A deletion is in progress. It is no failure.
    pub const DELETING: &str = "Deleting";
    /// A deletion waits for the pods or the references that use the Dataset.
    pub const IN_USE: &str = "InUse";
    /// The Dataset is bound, but scaled to none of the pods that serve reads.
    pub const SCALED_TO_ZERO: &str = "ScaledToZero";
    /// The check has not ended yet. It is no failure.
    pub const CHECKING_SOURCE: &str = "CheckingSource";
    /// The check found a source that cannot be read.
    pub const SOURCE_UNREADABLE: &str = "SourceUnreadable";
    /// The check's pod cannot run, or gave no verdict.
    pub const SOURCE_CHECK_FAILED: &str = "SourceCheckFailed";
    /// A ResourceQuota or a LimitRange refuses the size of the PVC.
    pub const PVC_SIZE_REFUSED: &str = "ClaimSizeRefused";
    /// A call to the running engine failed.
    pub const ENGINE_ERROR: &str = "EngineError";
    /// The engine is mounting the sources. It is no failure.
    pub const MOUNTING: &str = "Mounting";
    /// A reference's runtime is being created. It is no failure.
    pub const RUNTIME_PENDING: &str = "RuntimePending";
    /// A reference's source is not ready.
    pub const SOURCE_NOT_READY: &str = "SourceNotReady";
    /// The PV is not available yet. It is no failure.
    pub const VOLUME_PENDING: &str = "VolumePending";
    /// The PV or the PVC is missing, lost or being deleted.
    pub const VOLUME_NOT_READY: &str = "VolumeNotReady";
    /// The PVC must be replaced, and pods still use it.
    pub const VOLUME_IN_USE: &str = "VolumeInUse";
    /// A Secret, or one of its keys, does not exist.
    pub const SECRET_NOT_FOUND: &str = "SecretNotFound";
    /// A ThinRuntime's profile does not exist.
    pub const PROFILE_NOT_FOUND: &str = "ProfileNotFound";
    /// A CacheRuntime's class does not exist.
    pub const CLASS_NOT_FOUND: &str = "ClassNotFound";
    /// The tenant policy refuses something.
    pub const NOT_ALLOWED: &str = "NotAllowed";
}

/// Reasons of the CSI plugin's events on a pod.
pub mod event {
    /// Its mounts were repaired after a FUSE restart.
    pub const RECOVERED: &str = "FuseRecoverSucceed";
    /// Some could not be.
    pub const RECOVERY_FAILED: &str = "FuseRecoverFailed";
}

/// Types of conditions that warn of something on a Dataset that may be ready. Each exists only while it is true.
pub mod notice {
    /// A source holds no object.
    pub const SOURCE_EMPTY: &str = "SourceEmpty";
    /// The sources passed a check, but that of later credentials or pod settings gives no verdict.
    pub const SOURCE_NOT_CHECKED: &str = "SourceNotChecked";
    /// Some keys cannot be shown as files.
    pub const KEYS_HIDDEN: &str = "KeysHidden";
    /// A node's last call to a source failed.
    pub const SOURCE_FAILING: &str = "SourceFailing";
    /// A node's disk leaves its cache less than the quota.
    pub const CACHE_LIMITED: &str = "CacheLimited";
    /// A node still runs the settings from before an edit that it should have taken.
    pub const SETTINGS_NOT_APPLIED: &str = "SettingsNotApplied";
    /// A store did not get a recent change from a node.
    pub const WRITES_FAILING: &str = "WritesFailing";
    /// A store ignores the conditions of writes, so a race between nodes can go unnoticed.
    pub const WRITES_UNCONDITIONAL: &str = "WritesUnconditional";
    /// The access modes allow writes, but the engine cannot confirm them and the Dataset has not accepted that risk.
    pub const WRITES_DISABLED: &str = "WritesDisabled";
    /// Files that an earlier engine's pod left on a node cannot be uploaded.
    pub const UPLOADS_PENDING: &str = "UploadsPending";
    /// All of these.
    pub const ALL: [&str; 10] = [
        SOURCE_EMPTY,
        SOURCE_NOT_CHECKED,
        KEYS_HIDDEN,
        SOURCE_FAILING,
        CACHE_LIMITED,
        SETTINGS_NOT_APPLIED,
        WRITES_FAILING,
        WRITES_UNCONDITIONAL,
        WRITES_DISABLED,
        UPLOADS_PENDING,
    ];
}

/// Annotation keys.
pub mod annotation {
    /// On a user's pod that the webhook has seen: its Datasets, joined by commas.
    pub const DATASETS_IN_USE: &str = "fluid.io/datasets-in-use";
    /// On a Dataset: the size that its PVC asks for.
    pub const PVC_SIZE: &str = "pvc.fluid.io/resources.requests.storage";
    /// On a PV: the runtime's `fuse.cleanPolicy`. An annotation, since a PV's attributes cannot change.
    pub const CLEAN_POLICY: &str = "forebay.io/fuse-clean-policy";
    /// On a FUSE pod: a hash of the settings it started with. On a PV: that of the current settings.
    pub const FUSE_REVISION: &str = "forebay.io/fuse-revision";
    /// On a PV: `true` if its engine refuses writes, though the kernel takes its mount for writable.
    pub const REFUSES_WRITES: &str = "forebay.io/refuses-writes";
    /// On a PV and its FUSE pods: `true` if the volume holds a server's socket, and no files of a source.
    pub const HOLDS_SOCKET: &str = "forebay.io/holds-socket";
    /// On a Dataset: `true` allows writes through an engine whose `close` can succeed for a file that is then lost.
    pub const ALLOW_UNCONFIRMED_WRITES: &str = "forebay.io/allow-unconfirmed-writes";
    /// On a runtime's pod: `true` if it is read-only only for lack of [`ALLOW_UNCONFIRMED_WRITES`].
    pub const WRITES_DISABLED: &str = "forebay.io/writes-disabled";
    /// On a Dataset: the kind of the runtime that serves it.
    pub const RUNTIME_KIND: &str = "forebay.io/runtime-kind";
    /// On a Dataset: `name` or `uid`, whichever its PV and node labels are named after.
    pub const NAMING: &str = "forebay.io/naming";
    /// On a runtime: `true` lets its deletion go on without clearing the nodes' caches.
    pub const SKIP_SWEEP: &str = "forebay.io/skip-sweep";
}

/// Keys of a PV's `csi.volumeAttributes`.
pub mod attribute {
    /// Where the FUSE pod mounts, on the node.
    pub const PATH: &str = "fluid_path";
    /// Text that the mount's file system type or source holds.
    pub const MOUNT_TYPE: &str = "mount_type";
    /// The runtime's namespace.
    pub const RUNTIME_NAMESPACE: &str = "runtime_namespace";
    /// The runtime's name.
    pub const RUNTIME_NAME: &str = "runtime_name";
    /// The node label that makes the FUSE pod run on a node.
    pub const FUSE_LABEL: &str = "mount_pod_node_selector_key";
    /// The folder of the mount that pods see.
    pub const SUB_PATH: &str = "fluid_sub_path";
    /// `symlink` publishes the volume as a link.
    pub const PUBLISH_METHOD: &str = "node_publish_method";
    /// `All` or `MountPod`: publish waits only for the path to exist.
    pub const SKIP_MOUNT_CHECK: &str = "fluid.io/skip-check-mount-ready-target";
}

/// The node label that records that a Dataset's FUSE pod has run there, given the label that starts it.
///
/// The CSI plugin sets both. This one outlives the clean policy, so that deleting the runtime can
/// find every node that may hold its cache.
pub fn visited_label(fuse_label: &str) -> String {
    let name = fuse_label.rsplit('/').next().unwrap_or(fuse_label);
    format!("forebay.io/{name}")
}

/// The label of the pods that have a FUSE sidecar of the Dataset with this id, and so may call its servers.
///
/// A pod can have several Datasets, but only one [`label::DATASET_ID`].
pub fn sidecar_label(dataset_id: &str) -> String {
    format!("sidecar.forebay.io/{dataset_id}")
}
