//! Any kind of operation as a step of a flow.

use forebay_api::operation::{OperationKind, OperationStatus, RunAfter};
use forebay_controller::{CachedObject, Kind, ObjectId, Result};
use serde_json::{Value, from_value};

/// What other operations, and the command line, need to know about an operation of any kind.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Step {
    /// The operations that must complete first: that of `runAfter`, then that of `dependOn`.
    pub predecessors: Vec<ObjectId>,
    /// Empty if it is about an earlier spec.
    pub status: OperationStatus,
}

impl Step {
    /// Reads an operation's JSON.
    pub fn from_json(object: &Value) -> Self {
        let run_after: Option<RunAfter> = from_value(object["spec"]["runAfter"].clone()).ok();
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
        let status: OperationStatus = from_value(object["status"].clone()).unwrap_or_default();
        // A deletion raises the generation, and changes no spec. Fluid writes no observedGeneration.
        let generation = object["metadata"]["generation"].as_i64().unwrap_or_default();
        let of_spec = generation - i64::from(!object["metadata"]["deletionTimestamp"].is_null());
        let is_current = status.observed_generation.is_none_or(|observed| observed >= of_spec);
        Self {
            predecessors: predecessors(run_after.as_ref(), namespace),
            status: if is_current { status } else { OperationStatus::default() },
        }
    }

    pub(super) fn of(object: &CachedObject) -> Result<Self> {
        Ok(Self::from_json(&object.json()?))
    }
}

/// The affinity follows the last of them.
pub(super) fn predecessors(run_after: Option<&RunAfter>, own_namespace: &str) -> Vec<ObjectId> {
    let Some(run_after) = run_after else { return Vec::new() };
    let id = |kind: OperationKind, namespace: &str, name: &str| {
        ObjectId::new(Kind::from(&kind.resource()), if namespace.is_empty() { own_namespace } else { namespace }, name)
    };
    let strategy = run_after.affinity_strategy.as_ref().filter(|strategy| !strategy.policy.is_empty());
    let depend_on = strategy.and_then(|strategy| strategy.depend_on.as_ref());
    let first = id(run_after.kind, &run_after.namespace, &run_after.name);
    [first].into_iter().chain(depend_on.map(|other| id(other.kind, &other.namespace, &other.name))).collect()
}
