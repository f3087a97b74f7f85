//! Tells each running gate, in an annotation of its pod, which disks to wait for.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use forebay_controller::{Context, Error, Result};
use k8s_openapi::api::core::v1::{ContainerStatus, Node, Pod};
use kube::ResourceExt;
use kube::api::Api;
use serde_json::json;

use super::disk::Disk;
use super::node_configs;
use super::wait_container::{DISKS, DISKS_OF_NODE, GATE_CONTAINER};
use crate::message::join_first_few;
use crate::objects::pods;
use crate::objects::pods::HasElapsed;

/// Nodes are not watched, so a waiting pod's node is re-read this often.
const RECHECK_INTERVAL: Duration = Duration::from_secs(30);
/// A gate whose disks are there has finished by now.
const CHECK_DURATION: Duration = Duration::from_secs(10);

/// Tells the gate of each of the runtime's pods what to wait for.
#[crate::boxed]
pub(crate) async fn annotate_disks(context: &Context) -> Result<()> {
    let mut configs = None;
    let mut nodes = HashMap::new();
    for cached in pods::all(context).iter().filter(|pod| !pod.is_deleting()) {
        let pod: Pod = cached.parse()?;
        let own = annotated_disks(&pod, DISKS);
        let gate = gate_of(&pod);
        // A sweep pod of an earlier release has the FUSE pods' gate, but not their annotation that lists the disks.
        let Some(node) = pods::node_of(&pod).filter(|_| gate.is_some() || own.is_some()) else { continue };
        let is_open = match gate {
            Some(gate) => {
                gate.state.as_ref().and_then(|state| state.terminated.as_ref()).is_some_and(|end| end.exit_code == 0)
            }
            None => {
                pod.status.as_ref().and_then(|status| status.phase.as_ref()).is_some_and(|phase| phase != "Pending")
            }
        };
        let before = annotated_disks(&pod, DISKS_OF_NODE);
        let mut required = BTreeSet::new();
        for config in configs.get_or_insert_with(|| node_configs::all(context)).iter() {
            let disks: Vec<&Disk> =
                config.disks.iter().filter(|disk| own.as_ref().is_none_or(|own| own.contains(disk))).collect();
            let applies = if disks.is_empty() || config.nodes.contains(node) {
                true
            } else if is_open {
                disks.iter().any(|disk| before.iter().any(|listed| listed.contains(disk)))
            } else {
                // A new node has no agent yet, and one with a taint may never get one.
                context.requeue_after(RECHECK_INTERVAL);
                if !nodes.contains_key(node) {
                    nodes.insert(node.to_owned(), read_node(node, context).await?);
                }
                nodes[node].as_ref().is_none_or(|node| config.placement.selects(node))
            };
            required.extend(disks.into_iter().filter(|_| applies).cloned());
        }
        if before.as_ref() != Some(&required) {
            let patch = json!({"metadata": {"annotations": {DISKS_OF_NODE: serde_json::to_string(&required)?}}});
            context.merge_patch(cached, patch).await?;
        }
    }
    Ok(())
}

async fn read_node(name: &str, context: &Context) -> Result<Option<Node>> {
    let node = Api::<Node>::all(context.client().clone()).get_opt(name).await;
    node.map_err(|error| Error::from_api(format!("reading Node {name}"), &error))
}

fn gate_of(pod: &Pod) -> Option<&ContainerStatus> {
    pod.status.as_ref()?.init_container_statuses.iter().flatten().find(|container| container.name == GATE_CONTAINER)
}

fn annotated_disks(pod: &Pod, annotation: &str) -> Option<BTreeSet<Disk>> {
    serde_json::from_str(pod.annotations().get(annotation)?).ok()
}

/// Which disks a pod waits for, worded to follow "pod NAME".
pub(crate) fn describe_wait(pod: &Pod, has_elapsed: HasElapsed) -> Option<String> {
    let since = gate_of(pod)?.state.as_ref()?.running.as_ref()?.started_at.as_ref()?;
    let disks: Vec<String> = annotated_disks(pod, DISKS_OF_NODE)?.iter().map(Disk::to_string).collect();
    let is_waiting = !disks.is_empty() && has_elapsed(since, CHECK_DURATION);
    let fix = "see that NodeConfig's status, and if the node is not in it, add the node's taints to its tolerations";
    is_waiting.then(|| format!("waits for {}; {fix}", join_first_few(&disks, ", ")))
}
