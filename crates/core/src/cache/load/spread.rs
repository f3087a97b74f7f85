//! Gives each pod of a Job a node of its own.
//!
//! Anti-affinity cannot: the scheduler forgets a pod that has ended. So the pods start gated, and
//! are let go one by one, each barred from the nodes of those before it.

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use serde_json::json;

use super::nearness::{narrow, requirement};
use super::pods::{is_over, node};
use crate::watch::ObjectId;
use crate::{Error, Pass, Result};

/// The gate's name. A pod has the annotation too for as long as it has the gate, since its spec is not kept in memory.
pub(super) const GATE: &str = "forebay.io/own-node";

fn is_gated(pod: &Pod) -> bool {
    pod.annotations().contains_key(GATE)
}

/// The pod says so until the scheduler has looked at it, even once the gate is lifted.
pub(super) fn was_gated_when_last_tried(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|it| it.conditions.iter().flatten());
    conditions.any(|it| it.reason.as_deref() == Some("SchedulingGated"))
}

/// `pods` are the latest of each index.
pub(super) async fn release_next(pods: &[Pod], pass: &Pass) -> Result<()> {
    let live = || pods.iter().filter(|it| !is_over(it) && it.metadata.deletion_timestamp.is_none());
    let is_being_placed = live().any(|it| !is_gated(it) && node(it).is_none());
    let Some(next) = live().find(|it| is_gated(it) && !is_being_placed) else { return Ok(()) };
    let id = ObjectId::of("Pod", &next.metadata);
    let read = Api::<Pod>::namespaced(pass.client().clone(), &id.namespace).get_opt(&id.name).await;
    let read = read.map_err(|error| Error::from_api(format!("reading {id}"), &error))?;
    let (mut spec, seen) = read.and_then(|it| it.spec).zip(pass.cluster.get(&id)).ok_or(Error::Conflict)?;

    for taken in pods.iter().filter_map(node) {
        let nodes = spec.affinity.get_or_insert_default().node_affinity.get_or_insert_default();
        let elsewhere = requirement("metadata.name", "NotIn", vec![taken.into()]);
        narrow(nodes, |term| term.match_fields.get_or_insert_default().push(elsewhere.clone()));
    }
    spec.scheduling_gates.iter_mut().for_each(|all| all.retain(|it| it.name != GATE));
    let spec = json!({"affinity": spec.affinity, "schedulingGates": spec.scheduling_gates});
    pass.merge(&seen, json!({"metadata": {"annotations": {GATE: null}}, "spec": spec})).await.map(drop)
}
