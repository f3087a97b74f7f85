//! What a rollout keeps in an annotation of the FUSE DaemonSet.

use forebay_api::names::annotation;
use forebay_controller::CachedObject;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Removing it by hand retries a rollout that has stopped.
pub(super) const RECORD: &str = "forebay.io/rollout";

/// One node's turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    pub node: String,
    /// The UID of the pod that is replaced.
    pub predecessor: String,
    /// When that pod was first seen to be gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vacated: Option<Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// The predecessor's template. Its ControllerRevision may be pruned once it has no pod.
    pub fallback: Value,
}

/// Why a rollout has stopped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Failure {
    /// The FUSE revision that failed.
    pub revision: String,
    /// The runtime's generation then.
    pub generation: Option<i64>,
    /// The UID of the successor, if there was one.
    pub pod: Option<String>,
    pub at: Time,
    pub cause: String,
}

impl Record {
    /// One that cannot be parsed counts as none.
    pub fn of(set: &CachedObject) -> Option<Self> {
        serde_json::from_str(set.annotation(RECORD)?).ok()
    }

    pub fn fallback_revision(&self) -> &str {
        self.fallback["metadata"]["annotations"][annotation::FUSE_REVISION].as_str().unwrap_or_default()
    }
}
