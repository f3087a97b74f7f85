//! Gives each pod of a Job a node of its own.
//!
//! Anti-affinity cannot: the scheduler forgets a pod that has ended. So the pods start gated, and
//! are ungated one by one, each excluded from the nodes of those before it.

use forebay_controller::{Context, Error, Kind, ObjectId, Result};
use k8s_openapi::api::core::v1::{Pod, PodSpec};
use kube::ResourceExt;
use serde_json::json;

use crate::lifecycle::affinity::{requirement, restrict};
use crate::lifecycle::job::{is_pod_finished, node_name};

/// The gate's name. A pod has the annotation too for as long as it has the gate, since its spec is not cached.
pub(super) const GATE: &str = "forebay.io/own-node";

fn is_gated(pod: &Pod) -> bool {
    pod.annotations().contains_key(GATE)
}

/// `pods` are the latest of each index.
pub(super) async fn ungate_next(pods: &[Pod], context: &Context) -> Result<()> {
    let live = || pods.iter().filter(|pod| !is_pod_finished(pod) && pod.metadata.deletion_timestamp.is_none());
    let is_being_scheduled = live().any(|pod| !is_gated(pod) && node_name(pod).is_none());
    let Some(next) = live().find(|pod| is_gated(pod) && !is_being_scheduled) else { return Ok(()) };
    let id = ObjectId::from_metadata(Kind::of::<Pod>(), &next.metadata);
    let read = context.api::<Pod>(&id.namespace).get_opt(&id.name).await;
    let read = read.map_err(|error| Error::from_api(format!("reading {id}"), &error))?;
    let (mut pod, cached) = read.zip(context.peek_cached(&id)).ok_or(Error::Conflict)?;
    let mut spec: PodSpec = serde_json::from_value(pod.data["spec"].take())?;

    for taken in pods.iter().filter_map(node_name) {
        let elsewhere = requirement("metadata.name", "NotIn", vec![taken.into()]);
        restrict(&mut spec.affinity, |term| term.match_fields.get_or_insert_default().push(elsewhere.clone()));
    }
    spec.scheduling_gates.iter_mut().for_each(|all| all.retain(|gate| gate.name != GATE));
    let spec = json!({"affinity": spec.affinity, "schedulingGates": spec.scheduling_gates});
    context.merge_patch(&cached, json!({"metadata": {"annotations": {GATE: null}}, "spec": spec})).await.map(drop)
}
