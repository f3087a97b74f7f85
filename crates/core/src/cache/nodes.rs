//! Node labels. Those of workers follow the worker pods; those of FUSE pods are set by the CSI plugin.

use std::collections::{BTreeMap, BTreeSet};

use forebay_api::names::label;
use forebay_api::{Identity, quantity};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Node;
use kube::api::{ListParams, ObjectMeta, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::workloads::WORKER;
use super::{Binding, Tier, health};
use crate::{Error, Pass, Result};

const EXCLUSIVE: &str = "fluid_exclusive";
const DATASET_COUNT: &str = "fluid.io/dataset-num";

type Labels = BTreeMap<String, String>;

/// Labels the nodes that have a worker, and no others.
pub(super) async fn follow_workers(engine: &str, binding: &Binding, tiers: &[Tier], pass: &Pass) -> Result<()> {
    let pods = health::pods(WORKER, pass)?;
    let live = pods.iter().filter(|it| it.metadata.deletion_timestamp.is_none());
    let is_exclusive =
        live.clone().any(|it| it.labels().get(label::WORKER_PLACEMENT).is_some_and(|it| it == "Exclusive"));
    let nodes: BTreeSet<&str> = live.filter_map(health::node_of).collect();
    let wanted = worker_labels(engine, binding, tiers, is_exclusive);

    // A node that is registered again has lost its labels, and has new pods.
    let state = format!("{nodes:?}{wanted:?}{:?}", pods.iter().map(ResourceExt::uid).collect::<Vec<_>>());
    if pass.scratch.lock().worker_labels != state {
        set_worker_labels(engine, &binding.identity, &nodes, &wanted, pass).await?;
        pass.scratch.lock().worker_labels = state;
    }
    Ok(())
}

pub(super) async fn forget_workers(engine: &str, identity: &Identity, pass: &Pass) -> Result<()> {
    pass.scratch.lock().worker_labels.clear();
    set_worker_labels(engine, identity, &BTreeSet::new(), &Labels::new(), pass).await
}

/// The nodes that have this label, from the server.
pub(super) async fn labelled(key: &str, pass: &Pass) -> Result<Vec<ObjectMeta>> {
    let nodes = Api::<Node>::all(pass.client().clone()).list_metadata(&ListParams::default().labels(key)).await;
    let nodes = nodes.map_err(|error| Error::from_api("listing nodes", &error))?;
    Ok(nodes.into_iter().map(|it| it.metadata).collect())
}

pub(super) async fn unlabel(nodes: &[ObjectMeta], key: &str, pass: &Pass) -> Result<()> {
    let patch = json!({"metadata": {"labels": {key: null}}});
    try_join_all(nodes.iter().map(|node| send(node, &patch, pass))).await.map(drop)
}

fn worker_labels(engine: &str, binding: &Binding, tiers: &[Tier], is_exclusive: bool) -> Labels {
    let sum = |size: fn(&Tier) -> u64| tiers.iter().map(size).fold(0, u64::saturating_add);
    let (memory, total, identity) = (sum(Tier::memory_bytes), sum(Tier::bytes), &binding.identity);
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
    on: &BTreeSet<&str>,
    wanted: &Labels,
    pass: &Pass,
) -> Result<()> {
    let mut nodes = labelled(&identity.storage_label(), pass).await?;
    for name in on {
        if !nodes.iter().any(|it| it.name.as_deref() == Some(name)) {
            let node = Api::<Node>::all(pass.client().clone()).get_metadata_opt(name).await;
            nodes.extend(
                node.map_err(|error| Error::from_api(format!("reading Node {name}"), &error))?.map(|it| it.metadata),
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
        if on.contains(node.name.as_deref().unwrap_or_default()) {
            after.extend(wanted.clone());
        }
        recount(&mut after);
        let changes: BTreeMap<&String, Option<&String>> = before
            .keys()
            .chain(after.keys())
            .filter(|key| before.get(*key) != after.get(*key))
            .map(|key| (key, after.get(key)))
            .collect();
        if !changes.is_empty() {
            // The version keeps the count right when two Datasets edit one node.
            send(node, &json!({"metadata": {"resourceVersion": node.resource_version, "labels": changes}}), pass)
                .await?;
        }
    }
    Ok(())
}

/// Each Dataset has three labels whose value is a size.
fn recount(labels: &mut Labels) {
    let sizes = labels.iter().filter(|(key, value)| key.starts_with("fluid.io/s-h-") && value.ends_with('B'));
    match sizes.count().div_ceil(3) {
        0 => labels.remove(DATASET_COUNT),
        count => labels.insert(DATASET_COUNT.into(), count.to_string()),
    };
}

async fn send(node: &ObjectMeta, patch: &serde_json::Value, pass: &Pass) -> Result<()> {
    let name = node.name.as_deref().unwrap_or_default();
    pass.confirm().await?;
    match Api::<Node>::all(pass.client().clone())
        .patch_metadata(name, &PatchParams::default(), &Patch::Merge(patch))
        .await
    {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        sent => sent.map(drop).map_err(|error| Error::from_api(format!("labelling Node {name}"), &error)),
    }
}
