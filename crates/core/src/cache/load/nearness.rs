//! Where a load ran, and keeping its successors near that.

use std::collections::BTreeSet;

use forebay_api::load::{DataLoad, DataLoadStatus};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{
    Affinity, Node, NodeAffinity, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, PreferredSchedulingTerm,
};
use kube::{Api, ResourceExt};

use super::Request;
use crate::{Error, Pass, Result};

pub(super) const HOST_NAME: &str = "kubernetes.io/hostname";
const RECORDED: [&str; 3] = [HOST_NAME, "topology.kubernetes.io/zone", "topology.kubernetes.io/region"];
/// On a DataLoad: more node labels to record, with commas between them.
const MORE_LABELS: &str = "affinity.dataflow.fluid.io/labels";

pub(super) async fn record(load: &DataLoad, nodes: &[String], pass: &Pass) -> Result<Option<NodeAffinity>> {
    let api = Api::<Node>::all(pass.client().clone());
    let nodes = try_join_all(nodes.iter().map(|it| api.get_metadata_opt(it))).await;
    let nodes = nodes.map_err(|error| Error::from_api("reading the loader pods' nodes", &error))?;
    let more = load.annotations().get(MORE_LABELS).into_iter().flat_map(|it| it.split(',')).map(str::trim);
    let has_values = |key: &str| {
        let values: BTreeSet<&String> = nodes.iter().flatten().filter_map(|it| it.labels().get(key)).collect();
        (!values.is_empty()).then(|| requirement(key, "In", values.into_iter().cloned().collect()))
    };
    let expressions: Vec<_> = RECORDED.into_iter().chain(more).filter_map(has_values).collect();
    Ok((!expressions.is_empty()).then(|| NodeAffinity {
        required_during_scheduling_ignored_during_execution: Some(NodeSelector {
            node_selector_terms: vec![term(expressions)],
        }),
        ..NodeAffinity::default()
    }))
}

/// The user's affinity, with that of `affinityStrategy`. Adds the fields that have no effect to `ignored`.
pub(super) fn affinity(
    load: &DataLoad,
    request: &Request,
    status: &DataLoadStatus,
    ignored: &mut Vec<String>,
) -> Result<Option<Affinity>> {
    const FIELD: &str = "spec.runAfter.affinityStrategy";
    let mut affinity = load.spec.affinity.clone();
    let Some(strategy) = load.spec.run_after.as_ref().and_then(|it| it.affinity_strategy.as_ref()) else {
        return Ok(affinity);
    };
    let recorded = status.waiting_for.as_ref().and_then(|it| it.node_affinity.as_ref());
    let terms = recorded.iter().flat_map(|it| &it.required_during_scheduling_ignored_during_execution);
    let recorded: Vec<_> =
        terms.flat_map(|it| &it.node_selector_terms).flat_map(|it| it.match_expressions.iter().flatten()).collect();
    let mut wanted: Vec<(&str, i32)> = match strategy.policy.as_str() {
        "" => Vec::new(),
        "Require" => strategy.requires.iter().map(|it| (&*it.name, 0)).collect(),
        "Prefer" => strategy.prefers.iter().map(|it| (&*it.name, it.weight)).collect(),
        _ => return Err(request.invalid(format!("{FIELD}.policy"), "write Require or Prefer, or leave it out")),
    };
    if wanted.is_empty() && !strategy.policy.is_empty() {
        wanted.push((HOST_NAME, 100));
    }
    let unused = [
        ("requires", !strategy.requires.is_empty() && strategy.policy != "Require"),
        ("prefers", !strategy.prefers.is_empty() && strategy.policy != "Prefer"),
        ("dependOn", strategy.depend_on.is_some() && strategy.policy.is_empty()),
    ];
    ignored.extend(unused.iter().filter(|it| it.1).map(|(name, _)| format!("{FIELD}.{name} (not with this policy)")));

    for (key, weight) in wanted {
        let Some(same) = recorded.iter().find(|it| it.key == key).map(|it| (*it).clone()) else {
            ignored.push(format!("{FIELD}'s label {key} (the earlier load's status.nodeAffinity lacks it)"));
            continue;
        };
        let nodes = affinity.get_or_insert_default().node_affinity.get_or_insert_default();
        if strategy.policy == "Require" {
            narrow(nodes, |term| term.match_expressions.get_or_insert_default().push(same.clone()));
        } else {
            let preferred = nodes.preferred_during_scheduling_ignored_during_execution.get_or_insert_default();
            preferred.push(PreferredSchedulingTerm { weight, preference: term(vec![same]) });
        }
    }
    Ok(affinity)
}

/// A node needs to match only one of the required terms, so a new requirement goes into each.
pub(super) fn narrow(nodes: &mut NodeAffinity, add: impl Fn(&mut NodeSelectorTerm)) {
    let terms =
        &mut nodes.required_during_scheduling_ignored_during_execution.get_or_insert_default().node_selector_terms;
    if terms.is_empty() {
        terms.push(NodeSelectorTerm::default());
    }
    terms.iter_mut().for_each(add);
}

pub(super) fn requirement(key: &str, operator: &str, values: Vec<String>) -> NodeSelectorRequirement {
    NodeSelectorRequirement { key: key.into(), operator: operator.into(), values: Some(values) }
}

fn term(expressions: Vec<NodeSelectorRequirement>) -> NodeSelectorTerm {
    NodeSelectorTerm { match_expressions: Some(expressions), match_fields: None }
}
