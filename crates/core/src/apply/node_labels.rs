//! Node labels. Those of workers follow the worker pods; those of FUSE pods are set by the CSI plugin.

use std::collections::{BTreeMap, BTreeSet};

use forebay_api::names::label;
use forebay_api::status::RuntimeStatus;
use forebay_api::{Identity, quantity};
use forebay_controller::{Context, Error, ReadContext, Result};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Node;
use kube::api::{ListParams, ObjectList, ObjectMeta, PartialObjectMeta, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::objects::pods;
use crate::objects::workload::WORKER;
use crate::status::components;
use crate::validate::binding::Binding;
use crate::validate::tiers::Tier;

const EXCLUSIVE: &str = "fluid_exclusive";
const DATASET_COUNT: &str = "fluid.io/dataset-num";

type Labels = BTreeMap<String, String>;

/// Kept between reconciles: the worker nodes and their labels, as last written.
#[derive(Default, PartialEq)]
struct Written(String);

/// Labels the nodes that have a worker, and no others.
#[crate::boxed]
pub(crate) async fn label_workers(engine: &str, binding: &Binding, tiers: &[Tier], context: &Context) -> Result<()> {
    let pods = pods::of_component(WORKER, context)?;
    let live = pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
    let is_exclusive = live
        .clone()
        .any(|pod| pod.labels().get(label::WORKER_PLACEMENT).is_some_and(|placement| placement == "Exclusive"));
    let nodes: BTreeSet<&str> = live.filter_map(pods::node_of).collect();
    let desired = worker_labels(engine, binding, tiers, is_exclusive);

    // A node that is registered again has lost its labels, and has new pods.
    let state = format!("{nodes:?}{desired:?}{:?}", pods.iter().map(ResourceExt::uid).collect::<Vec<_>>());
    if context.with_state(|written: &mut Written| written.0 != state) {
        set_worker_labels(engine, &binding.identity, &nodes, &desired, context).await?;
        context.with_state(|written: &mut Written| written.0 = state);
    }
    Ok(())
}

/// Whether nodes may still have worker labels. Workers may be turned off before the status has shown them.
pub(crate) fn had_workers(status: Option<&RuntimeStatus>, context: &ReadContext) -> bool {
    components::live(WORKER, context).is_some() || status.is_some_and(|status| !status.worker_phase.is_empty())
}

#[crate::boxed]
pub(crate) async fn unlabel_workers(engine: &str, identity: &Identity, context: &Context) -> Result<()> {
    context.with_state(|written: &mut Written| written.0.clear());
    set_worker_labels(engine, identity, &BTreeSet::new(), &Labels::new(), context).await
}

/// The nodes that have this label, from the API server.
pub(crate) async fn list_labelled(key: &str, context: &ReadContext) -> Result<Vec<ObjectMeta>> {
    let params = ListParams::default().labels(key);
    let nodes =
        context.read_only_client().list_metadata::<Node, ObjectList<PartialObjectMeta<Node>>>("", &params).await;
    let nodes = nodes.map_err(|error| Error::from_api("listing nodes", &error))?;
    Ok(nodes.into_iter().map(|node| node.metadata).collect())
}

pub(crate) async fn unlabel(nodes: &[ObjectMeta], key: &str, context: &Context) -> Result<()> {
    let patch = json!({"metadata": {"labels": {key: null}}});
    try_join_all(nodes.iter().map(|node| patch_node(node, &patch, context))).await.map(drop)
}

fn worker_labels(engine: &str, binding: &Binding, tiers: &[Tier], is_exclusive: bool) -> Labels {
    let sum = |size: fn(&Tier) -> u64| tiers.iter().map(size).fold(0, u64::saturating_add);
    let memory = sum(Tier::memory_bytes);
    let total = sum(Tier::bytes);
    let identity = &binding.identity;
    let sizes = [memory, total - memory, total].map(quantity::display_exact);
    let mut labels: Labels = identity.capacity_labels(engine).into_iter().zip(sizes).collect();
    labels.extend([identity.storage_label(), identity.engine_label(engine)].map(|key| (key, "true".into())));
    if is_exclusive {
        let plain = format!("{}-{}", binding.namespace, binding.name);
        let id = if identity.id() == plain { format!("{}_{}", binding.namespace, binding.name) } else { identity.id() };
        labels.insert(EXCLUSIVE.into(), id);
    }
    labels
}

async fn set_worker_labels(
    engine: &str,
    identity: &Identity,
    worker_nodes: &BTreeSet<&str>,
    desired: &Labels,
    context: &Context,
) -> Result<()> {
    let mut nodes = list_labelled(&identity.storage_label(), context).await?;
    for name in worker_nodes {
        if !nodes.iter().any(|node| node.name.as_deref() == Some(name)) {
            let node = Api::<Node>::all(context.client().clone()).get_metadata_opt(name).await;
            nodes.extend(
                node.map_err(|error| Error::from_api(format!("reading Node {name}"), &error))?
                    .map(|node| node.metadata),
            );
        }
    }
    for node in &nodes {
        let before = node.labels.clone().unwrap_or_default();
        let mut after = before.clone();
        for key in identity
            .capacity_labels(engine)
            .into_iter()
            .chain([identity.storage_label(), identity.engine_label(engine)])
        {
            after.remove(&key);
        }
        after.retain(|key, value| key != EXCLUSIVE || value.replace('_', "-") != identity.id());
        if worker_nodes.contains(node.name.as_deref().unwrap_or_default()) {
            after.extend(desired.clone());
        }
        update_dataset_count(&mut after);
        let changes: BTreeMap<&String, Option<&String>> = before
            .keys()
            .chain(after.keys())
            .filter(|key| before.get(*key) != after.get(*key))
            .map(|key| (key, after.get(key)))
            .collect();
        if !changes.is_empty() {
            // The resource version keeps the Dataset count right when two Datasets edit one node.
            patch_node(
                node,
                &json!({"metadata": {"resourceVersion": node.resource_version, "labels": changes}}),
                context,
            )
            .await?;
        }
    }
    Ok(())
}

/// Each Dataset has three labels whose value is a size.
fn update_dataset_count(labels: &mut Labels) {
    let sizes = labels.iter().filter(|(key, value)| key.starts_with("fluid.io/s-h-") && value.ends_with('B'));
    match sizes.count().div_ceil(3) {
        0 => labels.remove(DATASET_COUNT),
        count => labels.insert(DATASET_COUNT.into(), count.to_string()),
    };
}

async fn patch_node(node: &ObjectMeta, patch: &serde_json::Value, context: &Context) -> Result<()> {
    let name = node.name.as_deref().unwrap_or_default();
    context.verify_reads().await?;
    match Api::<Node>::all(context.client().clone())
        .patch_metadata(name, &PatchParams::default(), &Patch::Merge(patch))
        .await
    {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        sent => sent.map(drop).map_err(|error| Error::from_api(format!("labelling Node {name}"), &error)),
    }
}
