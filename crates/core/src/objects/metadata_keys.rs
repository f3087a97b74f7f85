//! Keys of the labels and annotations that one step writes and another reads.

/// An annotation on the FUSE DaemonSet. With the naming, it identifies the node labels once the Dataset is gone.
pub(crate) const DATASET_UID: &str = "forebay.io/dataset-uid";
/// An annotation on the master StatefulSet: the runtime's `cleanCachePolicy`, as last applied.
pub(crate) const CLEAN_CACHE_POLICY: &str = "forebay.io/clean-cache-policy";
/// An annotation on a pod: the hash of what was given to `Component::restart_on`.
pub(crate) const SETTINGS_HASH: &str = "forebay.io/settings";
/// An annotation on a pod, for the cluster autoscaler.
pub(crate) const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
/// An annotation on a pod, for Karpenter.
pub(crate) const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// An annotation on a FUSE pod that stays until it is deleted, however outdated and idle.
pub(crate) const HOLDS_ONLY_COPY: &str = "forebay.io/holds-only-copy";
/// The label that a StatefulSet's controller puts on its pods.
pub(crate) const REVISION_LABEL: &str = "controller-revision-hash";
/// Labels on a reference's PV and PVC. Despite their names, they name the source.
pub(crate) const SOURCE_NAME: &str = "fluid.io/dataset.referring-name";
pub(crate) const SOURCE_NAMESPACE: &str = "fluid.io/dataset.referring-namespace";
/// An annotation on a FUSE pod: the hash of what was given to `Component::hands_over`.
pub const HAND_OVER: &str = "forebay.io/hand-over";
