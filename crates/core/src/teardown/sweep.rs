//! Stops the FUSE pods of a runtime that is being deleted, and clears the nodes that they ran on.

use std::time::Duration;

use forebay_api::Identity;
use forebay_api::names::reason::DELETING;
use forebay_api::names::{annotation, label, visited_label};
use forebay_api::spec::PodMetadata;
use forebay_controller::{Context, Desired, Error, ReadContext, Result, digest};
use k8s_openapi::api::core::v1::{Pod, PodSpec};
use kube::ResourceExt;
use kube::api::{DeleteParams, ObjectMeta};

use crate::apply::node_labels;
use crate::engine::sweep::Sweep;
use crate::message::join_first_few;
use crate::objects::pods;
use crate::objects::workload::FUSE;
use crate::status::pod_health::pod_failure;
use crate::validate::service_account;

const SWEEP: &str = "sweep";
/// Distinguishes the pods of a former engine's sweep from those of the current one.
pub(crate) const FORMER_TAG: &str = "former";

/// How long a deletion waits for a sweep, unless the cache may hold unsaved writes.
const SWEEP_TIMEOUT: Duration = Duration::from_secs(60);

#[crate::boxed]
pub(crate) async fn clear_nodes(
    runtime: &ObjectMeta,
    identity: &Identity,
    [sweep, former]: [Option<Sweep>; 2],
    context: &Context,
) -> Result<()> {
    let fuse_label = identity.fuse_label();
    let visited_label = visited_label(&identity.fuse_label());
    let (running, visited) = tokio::try_join!(
        node_labels::list_labelled(&fuse_label, context),
        node_labels::list_labelled(&visited_label, context)
    )?;
    let skipped = runtime
        .annotations
        .as_ref()
        .and_then(|all| all.get(annotation::SKIP_SWEEP))
        .is_some_and(|value| value == "true");
    if skipped {
        // Before the DaemonSet deletes them: a kubelet does not shorten a grace period that has begun.
        force_stop_fuse_pods(context).await?;
    }
    node_labels::unlabel(&running, &fuse_label, context).await?;
    if !skipped {
        await_fuse_pods(sweep.iter().chain(&former).any(|sweep| sweep.holds_writes), context)?;
        let mut outcome = Ok(());
        for (sweep, tag) in [(sweep, ""), (former, FORMER_TAG)] {
            let Some(mut sweep) = sweep else { continue };
            service_account::drop_if_deleted(&mut sweep.pod, context).await?;
            outcome = outcome.and(run(&sweep, tag, &visited, context).await);
        }
        outcome?;
    }
    node_labels::unlabel(&visited, &visited_label, context).await
}

/// A pod of an earlier release may take days to stop, if its store refuses its uploads.
async fn force_stop_fuse_pods(context: &Context) -> Result<()> {
    let api = context.api::<Pod>(&context.id().namespace);
    for pod in pods::of_component(FUSE, context)? {
        let of_spec = pod.spec.as_ref().and_then(|spec| spec.termination_grace_period_seconds);
        let grace = pod.metadata.deletion_grace_period_seconds.or(of_spec).unwrap_or_default();
        if grace.unsigned_abs() > SWEEP_TIMEOUT.as_secs() {
            context.verify_reads().await?;
            match api.delete(&pod.name_any(), &DeleteParams::default().grace_period(1)).await {
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                Err(error) => return Err(Error::from_api(format!("stopping pod {}", pod.name_any()), &error)),
                Ok(_) => {}
            }
        }
    }
    Ok(())
}

/// The DaemonSet deletes its pods once their nodes lose the label.
fn await_fuse_pods(holds_writes: bool, context: &Context) -> Result<()> {
    let mut pods = pods::of_component(FUSE, context)?;
    // A pod that outlives its grace period is on a node that no longer answers.
    pods.retain(|pod| {
        pod.metadata.deletion_timestamp.as_ref().is_none_or(|end| !context.has_elapsed(end, Duration::ZERO))
    });
    if pods.is_empty() {
        return Ok(());
    }
    let pods: Vec<String> =
        pods.iter().map(|pod| format!("{} on node {}", pod.name_any(), pods::node_of(pod).unwrap_or("none"))).collect();
    Err(waiting("its FUSE pods to stop", &pods, holds_writes, context))
}

async fn run(sweep: &Sweep, tag: &str, nodes: &[ObjectMeta], context: &Context) -> Result<()> {
    let mut unfinished = Vec::new();
    for node in nodes.iter().filter_map(|node| node.name.as_deref()) {
        // The garbage collector would delete an owned pod at once in a foreground deletion.
        let desired = pod(sweep, node, tag, context)?.without_owner_reference();
        let Some(live) = context.peek_cached(desired.id()) else {
            match context.apply(&desired).await {
                Ok(()) => context.requeue_after(SWEEP_TIMEOUT),
                Err(Error::Conflict) => return Err(Error::Conflict),
                // No pod can be created in a namespace that is being deleted, and that never changes.
                Err(error) if !sweep.holds_writes || error.to_string().contains("being terminated") => {
                    tracing::warn!(node, %error, "no sweep can run; the CSI plugin removes what is only a copy");
                    continue;
                }
                Err(error) => return Err(error),
            }
            unfinished.push(format!("pod {} on node {node}", desired.id().name));
            continue;
        };
        let pod: Pod = live.parse()?;
        let is_late = || {
            pod.metadata.creation_timestamp.as_ref().is_some_and(|created| context.has_elapsed(created, SWEEP_TIMEOUT))
        };
        match pod.status.as_ref().and_then(|status| status.phase.as_deref()) {
            Some("Succeeded") => continue,
            _ if !sweep.holds_writes && is_late() => {
                tracing::warn!(node, "the sweep did not finish; the CSI plugin removes the cache");
                continue;
            }
            // Evicted or refused by its node: the kubelet will not try again.
            Some("Failed") if sweep.holds_writes && is_late() => {
                context.delete(&live).await?;
                context.requeue_after(Duration::from_secs(1));
            }
            _ => {}
        }
        let failure = pod_failure(&pod, &|start, duration| context.has_elapsed(start, duration));
        unfinished.push(failure.unwrap_or_else(|| format!("pod {} on node {node}", desired.id().name)));
    }
    if unfinished.is_empty() {
        Ok(())
    } else {
        Err(waiting("the nodes' caches to be cleared", &unfinished, sweep.holds_writes, context))
    }
}

/// `tag` tells the sweeps of one node apart.
pub(crate) fn pod(sweep: &Sweep, node: &str, tag: &str, context: &ReadContext) -> Result<Desired> {
    let mut spec = PodSpec {
        node_name: Some(node.into()),
        node_selector: None,
        restart_policy: Some("OnFailure".into()),
        termination_grace_period_seconds: None,
        ..sweep.pod.clone()
    };
    // Secrets are often deleted along with the Dataset, and most sweeps need none.
    for volume in spec.volumes.iter_mut().flatten() {
        volume.secret.iter_mut().for_each(|secret| secret.optional = Some(true));
        volume.config_map.iter_mut().for_each(|config_map| config_map.optional = Some(true));
        let projected = volume.projected.iter_mut().flat_map(|projected| projected.sources.iter_mut().flatten());
        projected.flat_map(|source| &mut source.config_map).for_each(|source| source.optional = Some(true));
    }
    let PodMetadata { mut labels, mut annotations, .. } = sweep.pod_metadata.clone();
    labels.insert(label::COMPONENT.into(), SWEEP.into());
    annotations.insert("sidecar.istio.io/inject".into(), "false".into());
    let metadata = ObjectMeta {
        namespace: Some(context.id().namespace.clone()),
        name: Some(format!(
            "{}-sweep-{}",
            context.id().name,
            &digest(&format!("{}{node}{tag}", context.owner_reference().uid))[..10]
        )),
        labels: Some(labels),
        annotations: Some(annotations),
        ..ObjectMeta::default()
    };
    Desired::new(&Pod { metadata, spec: Some(spec), status: None })
}

/// Deletes the sweep pods, once the nodes' labels no longer call for them.
#[crate::boxed]
pub(crate) async fn remove_pods(context: &Context) -> Result<()> {
    for pod in context.applied::<Pod>() {
        context.delete(&pod).await?;
    }
    Ok(())
}

fn waiting(what: &str, pods: &[String], holds_writes: bool, context: &Context) -> Error {
    let mut message = format!("Deletion waits for {what}: {}.", join_first_few(pods, "; "));
    if holds_writes {
        let runtime = context.id();
        let key = annotation::SKIP_SWEEP;
        message += &format!(
            " Written data is uploaded first; to leave it on the nodes instead, annotate {runtime} with {key}=true."
        );
    }
    Error::waiting(DELETING, message)
}
