//! Where masters and workers are scheduled.

use std::collections::BTreeMap;

use forebay_api::names::label;
use forebay_controller::Result;
use k8s_openapi::api::core::v1::Affinity;
use serde_json::{Value, json};

use crate::validate::binding::Binding;

const NODE: &str = "kubernetes.io/hostname";

/// Masters prefer separate nodes, so that one node's loss leaves a quorum.
pub(super) fn master_affinity(selector: &BTreeMap<String, String>) -> Result<Affinity> {
    let term =
        json!({"weight": 100, "podAffinityTerm": {"topologyKey": NODE, "labelSelector": {"matchLabels": selector}}});
    Ok(serde_json::from_value(json!({"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}))?)
}

/// The rules of both.
pub(super) fn combine(own: Option<Affinity>, added: Affinity) -> Result<Affinity> {
    let Some(own) = own else { return Ok(added) };
    let mut both = json!(own);
    add(&mut both, json!(added));
    Ok(serde_json::from_value(both)?)
}

fn add(own: &mut Value, added: Value) {
    match (own, added) {
        (Value::Object(own), Value::Object(added)) => {
            for (key, added) in added {
                match (own.get_mut(&key), added) {
                    // A node must match one of the terms, so each pair of them becomes one.
                    (Some(Value::Array(terms)), Value::Array(added)) if key == "nodeSelectorTerms" => {
                        let pairs =
                            terms.iter().flat_map(|term| added.iter().map(|other| (term.clone(), other.clone())));
                        let join = |(mut term, other)| {
                            add(&mut term, other);
                            term
                        };
                        *terms = pairs.map(join).collect();
                    }
                    (Some(field), added) => add(field, added),
                    (None, added) => drop(own.insert(key, added)),
                }
            }
        }
        (Value::Array(own), Value::Array(added)) => own.extend(added),
        (own, added) => *own = added,
    }
}

/// `one_per_node` keeps the Dataset's own workers apart even if it is shared.
pub(super) fn worker_affinity(binding: &Binding, shared: bool, one_per_node: bool) -> Result<Affinity> {
    // The empty namespace selector makes Exclusive hold across namespaces.
    let away_from = |expression: Value| json!({"topologyKey": NODE, "namespaceSelector": {}, "labelSelector": {"matchExpressions": [expression]}});
    let any_worker = away_from(json!({"key": label::WORKER_DATASET, "operator": "Exists"}));
    let anti_affinity = if shared {
        let exclusive = away_from(json!({"key": label::WORKER_PLACEMENT, "operator": "In", "values": ["Exclusive"]}));
        let own = away_from(json!({"key": label::WORKER_DATASET, "operator": "In", "values": [binding.identity.id()]}));
        json!({
            "requiredDuringSchedulingIgnoredDuringExecution": if one_per_node { vec![exclusive, own] } else { vec![exclusive] },
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 50, "podAffinityTerm": any_worker}],
        })
    } else {
        json!({"requiredDuringSchedulingIgnoredDuringExecution": [any_worker]})
    };
    let has_readers = json!({"key": binding.identity.fuse_label(), "operator": "In", "values": ["true"]});
    let node_affinity = json!({
        "requiredDuringSchedulingIgnoredDuringExecution": binding.dataset.spec.node_affinity.as_ref().map(|affinity| &affinity.required),
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": {"matchExpressions": [has_readers]}}],
    });
    Ok(serde_json::from_value(json!({"nodeAffinity": node_affinity, "podAntiAffinity": anti_affinity}))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_must_satisfy_both_affinities() {
        let affinity = |terms: &[&[&str]], away_from: &[&str]| -> Affinity {
            let exists = |key: &&str| json!({"key": key, "operator": "Exists"});
            let term = |keys: &&[&str]| json!({"matchExpressions": keys.iter().map(exists).collect::<Value>()});
            let terms: Value = terms.iter().map(term).collect();
            let away_from: Value = away_from.iter().map(|key| json!({"topologyKey": key})).collect();
            serde_json::from_value(json!({
                "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}},
                "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": away_from},
            }))
            .unwrap()
        };
        let both = combine(Some(affinity(&[&["a"], &["b"]], &["zone"])), affinity(&[&["c"]], &["node"])).unwrap();
        assert_eq!(both, affinity(&[&["a", "c"], &["b", "c"]], &["zone", "node"]));
    }
}
