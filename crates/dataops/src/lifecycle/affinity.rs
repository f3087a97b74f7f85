//! `runAfter.affinityStrategy`: records where an operation ran, and schedules its successors near that.

use std::collections::BTreeSet;

use forebay_api::operation::{AffinityStrategy, OperationStatus};
use forebay_controller::{Context, Error, Result};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{
    Affinity, Node, NodeAffinity, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, Pod, PreferredSchedulingTerm,
};
use kube::{Api, ResourceExt};

use super::job::node_name;
use super::operation::Operation;

const FIELD: &str = "spec.runAfter.affinityStrategy";
pub(crate) const HOST_NAME: &str = "kubernetes.io/hostname";
const RECORDED_LABELS: [&str; 3] = [HOST_NAME, "topology.kubernetes.io/zone", "topology.kubernetes.io/region"];
/// An annotation on an operation: more node labels to record, separated by commas.
const EXTRA_LABELS: &str = "affinity.dataflow.fluid.io/labels";

/// An affinity that selects the nodes of these pods, for `status.nodeAffinity`.
pub(super) async fn of_nodes(operation: &Operation, pods: &[Pod], context: &Context) -> Result<Option<NodeAffinity>> {
    let api = Api::<Node>::all(context.client().clone());
    let nodes = try_join_all(pods.iter().filter_map(node_name).map(|name| api.get_metadata_opt(name))).await;
    let nodes = nodes.map_err(|error| Error::from_api("reading the nodes of the Job's pods", &error))?;
    let extra = operation.metadata.annotations.iter().filter_map(|annotations| annotations.get(EXTRA_LABELS));
    let keys = RECORDED_LABELS.into_iter().chain(extra.flat_map(|keys| keys.split(',')).map(str::trim));
    let with_values = |key: &str| {
        let values: BTreeSet<&String> = nodes.iter().flatten().filter_map(|node| node.labels().get(key)).collect();
        (!values.is_empty()).then(|| requirement(key, "In", values.into_iter().cloned().collect()))
    };
    let expressions: Vec<_> = keys.filter_map(with_values).collect();
    Ok((!expressions.is_empty()).then(|| NodeAffinity {
        required_during_scheduling_ignored_during_execution: Some(NodeSelector {
            node_selector_terms: vec![term(expressions)],
        }),
        ..NodeAffinity::default()
    }))
}

/// The node labels that `affinityStrategy` compares, each with its weight. A required one has none.
fn wanted_labels(operation: &Operation) -> Result<Vec<(&str, Option<i32>)>> {
    let Some(strategy) = strategy(operation) else { return Ok(Vec::new()) };
    let (labels, default_weight): (Vec<_>, _) = match strategy.policy.as_str() {
        "" => return Ok(Vec::new()),
        "Require" => (strategy.requires.iter().map(|label| (&*label.name, None)).collect(), None),
        "Prefer" => (strategy.prefers.iter().map(|label| (&*label.name, Some(label.weight))).collect(), Some(100)),
        _ => return Err(operation.invalid(format!("{FIELD}.policy"), "write Require or Prefer, or leave it out")),
    };
    Ok(if labels.is_empty() { vec![(HOST_NAME, default_weight)] } else { labels })
}

fn strategy(operation: &Operation) -> Option<&AffinityStrategy> {
    operation.run_after.as_ref()?.affinity_strategy.as_ref()
}

/// The fields of `affinityStrategy` that have no effect. Without a status, the predecessor's nodes are not known.
pub(crate) fn ignored_fields(operation: &Operation, status: Option<&OperationStatus>) -> Result<Vec<String>> {
    let Some(strategy) = strategy(operation) else { return Ok(Vec::new()) };
    let unused = [
        ("requires", !strategy.requires.is_empty() && strategy.policy != "Require"),
        ("prefers", !strategy.prefers.is_empty() && strategy.policy != "Prefer"),
        ("dependOn", strategy.depend_on.is_some() && strategy.policy.is_empty()),
    ];
    let unused = unused.into_iter().filter(|(_, is_unused)| *is_unused);
    let mut ignored: Vec<String> = unused.map(|(name, _)| format!("{FIELD}.{name} (not with this policy)")).collect();
    for (key, _) in wanted_labels(operation)? {
        if status.is_some_and(|status| recorded_requirement(status, key).is_none()) {
            ignored.push(format!("{FIELD}'s label {key} (the earlier operation's status.nodeAffinity lacks it)"));
        }
    }
    Ok(ignored)
}

/// Adds what `affinityStrategy` asks for to `affinity`, unless it is there already.
pub(crate) fn add_strategy(
    affinity: &mut Option<Affinity>,
    operation: &Operation,
    status: &OperationStatus,
) -> Result<()> {
    for (key, weight) in wanted_labels(operation)? {
        let Some(recorded) = recorded_requirement(status, key) else { continue };
        match weight {
            None => restrict(affinity, |term| push_new(&mut term.match_expressions, recorded.clone())),
            Some(weight) => {
                let nodes = affinity.get_or_insert_default().node_affinity.get_or_insert_default();
                let preferred = PreferredSchedulingTerm { weight, preference: term(vec![recorded.clone()]) };
                push_new(&mut nodes.preferred_during_scheduling_ignored_during_execution, preferred);
            }
        }
    }
    Ok(())
}

fn push_new<T: PartialEq>(list: &mut Option<Vec<T>>, item: T) {
    let list = list.get_or_insert_default();
    if !list.contains(&item) {
        list.push(item);
    }
}

fn recorded_requirement<'a>(status: &'a OperationStatus, key: &str) -> Option<&'a NodeSelectorRequirement> {
    let affinity = status.waiting_for.as_ref()?.node_affinity.as_ref()?;
    let terms = &affinity.required_during_scheduling_ignored_during_execution.as_ref()?.node_selector_terms;
    terms.iter().flat_map(|term| term.match_expressions.iter().flatten()).find(|requirement| requirement.key == key)
}

/// A node needs to match only one of the required terms, so a new requirement goes into each.
pub(crate) fn restrict(affinity: &mut Option<Affinity>, add: impl Fn(&mut NodeSelectorTerm)) {
    let nodes = affinity.get_or_insert_default().node_affinity.get_or_insert_default();
    let terms =
        &mut nodes.required_during_scheduling_ignored_during_execution.get_or_insert_default().node_selector_terms;
    if terms.is_empty() {
        terms.push(NodeSelectorTerm::default());
    }
    terms.iter_mut().for_each(add);
}

pub(crate) fn requirement(key: &str, operator: &str, values: Vec<String>) -> NodeSelectorRequirement {
    NodeSelectorRequirement { key: key.into(), operator: operator.into(), values: Some(values) }
}

fn term(expressions: Vec<NodeSelectorRequirement>) -> NodeSelectorTerm {
    NodeSelectorTerm { match_expressions: Some(expressions), match_fields: None }
}
