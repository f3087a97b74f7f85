//! Tells the cluster autoscaler and Karpenter which of a runtime's pods to evict when they remove a node.
//!
//! By default the autoscaler evicts DaemonSet pods together with their readers, and keeps a node whose other pods have
//! local volumes. Drains, Karpenter and the kubelet spare FUSE pods for their owner, toleration and priority.

use std::sync::Arc;
use std::time::Duration;

use forebay_api::names::label;
use forebay_controller::{CachedObject, Context, Desired, Error, Kind, Owner, ReadContext, Result, digest};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::PersistentVolume;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::objects::metadata_keys::{DO_NOT_DISRUPT, SAFE_TO_EVICT, SOURCE_NAME, SOURCE_NAMESPACE};
use crate::objects::pvc_users::PvcUsers;
use crate::objects::workload::{FUSE, MASTER, WORKER};
use crate::objects::{pods, workload};

const EVICT_DAEMON: &str = "cluster-autoscaler.kubernetes.io/enable-ds-eviction";
const TASK: &str = "readers";
const POLL_INTERVAL: Duration = Duration::from_secs(60);

/// A value from the user's `podMetadata` wins. Call it after the FUSE revision is computed, so that it outdates no pod.
pub(crate) fn annotate_template(fuse: &mut [Desired]) {
    for template in fuse.iter_mut().filter_map(workload::template_mut) {
        workload::pod_annotations(template).entry(EVICT_DAEMON.into()).or_insert("false".into());
    }
}

/// Patches the pods in place: FUSE pods may be older than their template, and editing a StatefulSet's template would
/// restart its pods.
#[crate::boxed]
pub(crate) async fn annotate_pods(context: &Context) -> Result<()> {
    for pod in running_pods(FUSE, context).filter(|pod| pod.annotation(EVICT_DAEMON).is_none()) {
        annotate(&pod, json!({EVICT_DAEMON: "false"}), context).await?;
    }
    let sets = context.applied::<StatefulSet>();
    // With no master, workers only warm the cache, and no read depends on them.
    let has_master = sets.iter().any(|set| set.label(label::COMPONENT) == Some(MASTER));
    for set in sets {
        let Some(component) = set.label(label::COMPONENT).filter(|name| [MASTER, WORKER].contains(name)) else {
            continue;
        };
        let spec = set.json()?["spec"].take();
        let own = &spec["template"]["metadata"]["annotations"];
        if !own[SAFE_TO_EVICT].is_null() || !own[DO_NOT_DISRUPT].is_null() {
            continue;
        }
        // Readers on all nodes depend on a master or worker that has only one replica.
        let is_needed = if has_master && spec["replicas"] == 1 { has_readers(context)? } else { Some(false) };
        let Some(is_needed) = is_needed else { continue };
        let (is_safe, hold) = if is_needed { ("false", Some("true")) } else { ("true", None) };
        for pod in running_pods(component, context).filter(|pod| pod.annotation(SAFE_TO_EVICT) != Some(is_safe)) {
            annotate(&pod, json!({SAFE_TO_EVICT: is_safe, DO_NOT_DISRUPT: hold}), context).await?;
        }
    }
    Ok(())
}

fn running_pods(component: &str, context: &ReadContext) -> impl Iterator<Item = Arc<CachedObject>> + use<> {
    pods::cached(component, context).into_iter().filter(|pod| !pod.is_deleting())
}

/// Whether a pod uses the Dataset, or one that refers to it. `None` until that is known.
///
/// No watch shows readers, so they are listed: each minute, and when a FUSE pod comes or goes.
fn has_readers(context: &Context) -> Result<Option<bool>> {
    let mut fuse_pods: Vec<String> = pods::of_component(FUSE, context)?.iter().filter_map(ResourceExt::uid).collect();
    if fuse_pods.is_empty() {
        context.stop_background(TASK);
        return Ok(Some(false));
    }
    fuse_pods.sort();
    let refers = |volume: &CachedObject| {
        volume.label(SOURCE_NAME) == Some(&context.id().name)
            && volume.label(SOURCE_NAMESPACE) == Some(&context.id().namespace)
    };
    let volumes = context.list_cached(&Kind::of::<PersistentVolume>(), refers);
    // A PVC has the namespace and the name of its volume's owner.
    let owners: Vec<Owner> = volumes.iter().filter_map(|volume| volume.owner()).chain([context.id().into()]).collect();
    let client = context.read_only_client();
    let pvc_users = context.shared::<PvcUsers>();
    let list = async move {
        for Owner { namespace, name, .. } in owners {
            let listed = pvc_users.of(&client, &namespace, &name).await;
            let pods =
                listed.inspect_err(|error| tracing::warn!(%error, "cannot tell whether there are readers")).ok()?;
            if pods.iter().any(|pod| !pod.has_finished) {
                return Some(true);
            }
        }
        Some(false)
    };
    let answer = context.run_in_background(TASK, &digest(&fuse_pods.concat()), |_| Some(POLL_INTERVAL), |_| list);
    Ok(answer.and_then(|answer| *answer))
}

async fn annotate(pod: &CachedObject, annotations: Value, context: &Context) -> Result<()> {
    match context.merge_patch(pod, json!({"metadata": {"annotations": annotations}})).await {
        Ok(_) => {}
        Err(Error::Conflict) => return Err(Error::Conflict),
        // The Dataset works without them, so a policy that refuses the patch must not make it unready.
        Err(error) => {
            tracing::warn!(pod = %pod.id, %error, "cannot annotate the pod for the autoscalers");
            context.requeue_after(POLL_INTERVAL);
        }
    }
    Ok(())
}
