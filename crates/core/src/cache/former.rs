//! Removes the caches that one engine leaves on the nodes when a runtime is edited to another.
//!
//! The engines share a FUSE DaemonSet, and the label [`label::ENGINE`] tells them apart. The DaemonSet carries the
//! former engine's sweep until every node has run it, which each does once that engine's pod has left.

use std::time::Duration;

use forebay_api::names::{label, visited_label};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Pod, PodSpec};
use kube::ResourceExt;
use serde::Deserialize;

use super::marks::annotate;
use super::workloads::FUSE;
use super::{Binding, CacheEngine, OneOffPods, Sweep, account, health, nodes, sweep};
use crate::watch::Stored;
use crate::{Desired, Pass, Result};

/// On the DaemonSet of an engine that shares its kind: its sweep pod, which the other engine could not make.
const OWN_SWEEP: &str = "forebay.io/sweep";
const FORMER_SWEEP: &str = "forebay.io/former-sweep";
/// Tells these pods from those of a deletion's own sweep.
pub(super) const TAG: &str = "former";
const LONGEST_SWEEP: Duration = Duration::from_secs(10 * 60);

fn recorded(daemon_set: &Stored, annotation: &str) -> Option<Sweep> {
    Some(Sweep::new(serde_json::from_str(daemon_set.annotation(annotation)?).ok()?, false))
}

/// The sweep for the pods of a live DaemonSet, whichever engine made it.
pub(super) fn current_sweep(engine: &impl CacheEngine, daemon_set: &Stored) -> Result<Option<Sweep>> {
    let template = daemon_set.parse::<DaemonSet>()?.spec.unwrap_or_default().template;
    Ok(engine.sweep(&template).or_else(|| recorded(daemon_set, OWN_SWEEP)))
}

pub(super) fn former_sweep(daemon_set: &Stored) -> Option<Sweep> {
    recorded(daemon_set, FORMER_SWEEP)
}

/// Records the sweeps on the DaemonSet among `objects`, and adds the pods that are due to `pods`.
pub(super) async fn plan(
    engine: &impl CacheEngine,
    objects: &mut [Desired],
    binding: &Binding,
    pods: &mut OneOffPods,
    pass: &Pass,
) -> Result<()> {
    let Some(wanted) = objects.iter().find(|object| object.id.kind == "DaemonSet") else { return Ok(()) };
    let name = wanted.body["metadata"]["labels"][label::ENGINE].as_str().map(String::from);
    let live = pass.cluster.get(&wanted.id).filter(|live| live.owner().as_ref() == Some(&pass.id));
    if name.is_some()
        && let Some(own) = engine.sweep(&Deserialize::deserialize(&wanted.body["spec"]["template"])?)
    {
        annotate(objects, OWN_SWEEP, &serde_json::to_string(&own.pod)?);
    }

    let Some(live) = live else { return Ok(()) };
    let is_switching = live.label(label::ENGINE) != name.as_deref();
    let former = if is_switching { current_sweep(engine, &live)? } else { former_sweep(&live) };
    let Some(Sweep { pod, .. }) = former else { return Ok(()) };
    // Until the DaemonSet has been edited, it can still start a pod of the former engine.
    if is_switching || !sweep_nodes(pod.clone(), name.as_deref(), binding, pods, pass).await? {
        annotate(objects, FORMER_SWEEP, &serde_json::to_string(&pod)?);
    }
    Ok(())
}

/// Returns whether all nodes are done.
async fn sweep_nodes(
    mut template: PodSpec,
    engine: Option<&str>,
    binding: &Binding,
    pods: &mut OneOffPods,
    pass: &Pass,
) -> Result<bool> {
    account::drop_if_deleted(&mut template, pass).await?;
    let mut former_pods = health::pods(FUSE, pass)?;
    former_pods.retain(|pod| pod.labels().get(label::ENGINE).map(String::as_str) != engine);
    let mut is_done = former_pods.is_empty();
    let mut sweeps = Vec::new();
    for node in nodes::labelled(&visited_label(&binding.identity.fuse_label()), pass).await? {
        let node = node.name.unwrap_or_default();
        if former_pods.iter().any(|pod| health::node_of(pod) == Some(&node)) {
            continue;
        }
        let pod = sweep::pod(&template, &node, &format!("{TAG}-{}", engine.unwrap_or_default()), pass)?;
        let live = pass.cluster.get(&pod.id).map(|live| live.parse::<Pod>()).transpose()?;
        is_done &= live.is_some_and(|live| has_ended(&live, pass));
        sweeps.push(pod);
    }
    // They stay for this pass too, so that none is run again if the DaemonSet cannot be written.
    sweeps.into_iter().for_each(|pod| pods.add(pod, pass));
    if is_done {
        pass.run_again_after(Duration::from_millis(100));
    }
    Ok(is_done)
}

/// A node that does not answer keeps its cache.
fn has_ended(pod: &Pod, pass: &Pass) -> bool {
    pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Succeeded"))
        || pod.creation_timestamp().is_some_and(|created| pass.has_passed(&created, LONGEST_SWEEP))
}
