//! The pod that removes an engine's cache from a node.

use std::fmt::Debug;

use forebay_api::spec::PodMetadata;
use k8s_openapi::api::core::v1::PodSpec;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

/// A pod to run to completion on each node that ever had the FUSE pod.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Sweep {
    /// The pod. Core picks its node, and gives a container with no security context that of the FUSE container.
    #[serde(flatten, deserialize_with = "through_value")]
    pub pod: PodSpec,
    /// Its labels and annotations, by which some clouds give it an identity.
    #[serde(default)]
    pub pod_metadata: PodMetadata,
    /// Whether the node may hold the only copy of written data. If so, it is awaited as long as it takes.
    #[serde(default)]
    pub holds_writes: bool,
}

impl Sweep {
    /// A sweep whose pod has no labels or annotations of its own.
    pub fn new(pod: PodSpec, holds_writes: bool) -> Self {
        Self { pod, pod_metadata: PodMetadata::default(), holds_writes }
    }
}

/// `flatten` has a deserializer of its own, for which all of a pod's types would be compiled again.
fn through_value<'de, D: Deserializer<'de>>(fields: D) -> Result<PodSpec, D::Error> {
    serde_json::from_value(Value::deserialize(fields)?).map_err(de::Error::custom)
}
