//! Removes the caches that one engine leaves on the nodes when a runtime is edited to another.
//!
//! The engines share a FUSE DaemonSet, and the label [`label::ENGINE`] tells them apart. The DaemonSet carries the
//! former engine's sweep until every node has run it, which each does once that engine's pod has left.

use std::collections::BTreeSet;
use std::time::Duration;

use forebay_api::names::{label, notice, visited_label};
use forebay_api::status::RuntimeStatus;
use forebay_controller::{CachedObject, Desired, ReadContext, Result};
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::ResourceExt;

use crate::apply::node_labels;
use crate::engine::cache_engine::CacheEngine;
use crate::engine::sweep::Sweep;
use crate::live_volume;
use crate::message::{join_first_few, stabilize};
use crate::objects::one_off_pods::OneOffPods;
use crate::objects::workload::FUSE;
use crate::objects::{pods, workload};
use crate::status::notices;
use crate::status::pod_health::pod_failure;
use crate::teardown::sweep::FORMER_TAG;
use crate::teardown::sweep_spec::{FORMER_SWEEP, OWN_SWEEP};
use crate::teardown::{sweep, sweep_spec};
use crate::validate::binding::Binding;

const SWEEP_TIMEOUT: Duration = Duration::from_secs(10 * 60);
const RETRY_DELAY: Duration = Duration::from_secs(60);

/// Records the sweeps on the DaemonSet among `objects`, and adds the pods that are due to `pods`.
///
/// Returns why written data is still on nodes, if a sweep is failing to upload it.
pub(crate) async fn plan(
    engine: &impl CacheEngine,
    objects: &mut [Desired],
    binding: &Binding,
    pods: &mut OneOffPods,
    context: &ReadContext,
) -> Result<Option<String>> {
    let Some(desired) = workload::find(objects) else { return Ok(None) };
    let name = workload::engine_label(desired).cloned();
    let live = context.peek_cached(desired.id()).filter(|live| live.is_owned_by(context.id()));
    if name.is_none() && live.as_ref().is_none_or(|live| !has_had_another_engine(live)) {
        return Ok(None);
    }
    let template = workload::template(desired).cloned().unwrap_or_default();
    if name.is_some()
        && let Some(own) = desired.get().and_then(|set| sweep_spec::of(engine, set))
    {
        workload::annotate(&mut *objects, OWN_SWEEP, &serde_json::to_string(&own)?);
    }
    let mut former_pods = pods::of_component(FUSE, context)?;
    former_pods.retain(|pod| pod.labels().get(label::ENGINE) != name.as_ref());
    keep_config_maps(&former_pods, objects, pods, context);

    let Some(live) = live else { return Ok(None) };
    let is_switching = live.label(label::ENGINE) != name.as_deref();
    let former = match sweep_spec::former(&live) {
        Some(earlier) if earlier.holds_writes || !is_switching => Some(earlier),
        _ if is_switching => sweep_spec::current(engine, &live)?,
        _ => None,
    };
    let Some(mut former) = former else { return Ok(None) };
    live_volume::share(&template, &mut former.pod);
    let mut failures = Vec::new();
    // Until the DaemonSet has been edited, it can still start a pod of the former engine.
    if is_switching || !sweep_nodes(former.clone(), &former_pods, binding, pods, &mut failures, context).await? {
        workload::annotate(&mut *objects, FORMER_SWEEP, &serde_json::to_string(&former)?);
        // A foreground deletion would remove the record at once, and the settings that the sweep reads.
        for object in objects.iter_mut().filter(|object| former.holds_writes && !object.id().kind.is::<Secret>()) {
            *object = object.clone().without_owner_reference();
        }
    }
    let failures = join_first_few(&failures, "; ");
    Ok((!failures.is_empty()).then(|| format!("Written files are kept on nodes until they are uploaded: {failures}")))
}

fn has_had_another_engine(daemon_set: &CachedObject) -> bool {
    daemon_set.label(label::ENGINE).or(daemon_set.annotation(FORMER_SWEEP)).is_some()
}

/// Puts what [`plan`] returned into status.
pub(crate) fn record(status: &mut RuntimeStatus, problem: Option<String>) {
    let earlier = notices::message(status, notice::UPLOADS_PENDING);
    notices::set(status, notice::UPLOADS_PENDING, problem.map(|problem| stabilize(problem, earlier)));
}

/// The former engine's pods need their ConfigMaps until they terminate.
fn keep_config_maps(former_pods: &[Pod], desired: &[Desired], pods: &mut OneOffPods, context: &ReadContext) {
    let volumes = former_pods.iter().flat_map(|pod| &pod.spec).flat_map(|spec| spec.volumes.iter().flatten());
    let mounted: BTreeSet<&String> = volumes.filter_map(|volume| Some(&volume.config_map.as_ref()?.name)).collect();
    for config_map in context.applied::<ConfigMap>() {
        if mounted.contains(&config_map.id.name) && desired.iter().all(|object| *object.id() != config_map.id) {
            pods.kept.push(config_map.id.clone());
        }
    }
}

/// Returns whether all nodes are done.
async fn sweep_nodes(
    mut former: Sweep,
    former_pods: &[Pod],
    binding: &Binding,
    pods: &mut OneOffPods,
    failures: &mut Vec<String>,
    context: &ReadContext,
) -> Result<bool> {
    crate::validate::service_account::drop_if_deleted(&mut former.pod, context).await?;
    // A pod cannot be given other Secrets, so one with other volumes gets another name.
    let tag = format!("{FORMER_TAG}-{}", serde_json::to_string(&former.pod.volumes)?);
    let mut is_done = former_pods.is_empty();
    for node in node_labels::list_labelled(&visited_label(&binding.identity.fuse_label()), context).await? {
        let node = node.name.unwrap_or_default();
        if former_pods.iter().any(|pod| pods::node_of(pod) == Some(&node)) {
            continue;
        }
        let pod = sweep::pod(&former, &node, &tag, context)?;
        let live = context.peek_cached(pod.id()).map(|live| live.parse::<Pod>()).transpose()?;
        let is_older_than = |duration| {
            live.as_ref().and_then(Pod::creation_timestamp).is_some_and(|at| context.has_elapsed(&at, duration))
        };
        let phase = live.as_ref().and_then(|live| live.status.as_ref()?.phase.as_deref());
        if phase != Some("Succeeded") {
            // Give up on a node that does not answer, unless its cache may hold unsaved writes.
            is_done &= !former.holds_writes && is_older_than(SWEEP_TIMEOUT);
            if former.holds_writes {
                failures.extend(
                    live.as_ref().and_then(|live| pod_failure(live, &|at, duration| context.has_elapsed(at, duration))),
                );
                // Evicted or refused by its node: the kubelet will not try again. It is deleted, and then recreated.
                if phase == Some("Failed") && is_older_than(RETRY_DELAY) {
                    continue;
                }
            }
        }
        // Finished pods are kept too, so that no sweep is run again if the DaemonSet cannot be written.
        pods.add(pod, context);
    }
    if is_done {
        context.requeue_after(Duration::from_millis(100));
    }
    Ok(is_done)
}
