//! Turns a pod, and what is known of its PVCs, into a patch. No I/O.
//!
//! The pod stays JSON, so that fields newer than our types come through untouched.

mod affinity;
mod propagation;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use json_patch::Patch;
use serde_json::{Value, json};

const SCHEDULE: &str = "fuse.serverful.fluid.io/inject";
const SIDECAR: &str = "serverless.fluid.io/inject";
const OPT_OUTS: [(&str, &str); 2] = [("fluid.io/enable-injection", "false"), ("done.sidecar.fluid.io/inject", "true")];
const SKIP_PRECHECK: &str = "sidecar.fluid.io/skip-precheck";
const IN_USE: &str = "fluid.io/datasets-in-use";
const DATASET_COUNT: &str = "fluid.io/dataset-num";
/// The chart's admission policy refuses a pod that asks for the webhook and lacks this annotation.
const ADMITTED: &str = "forebay.io/admitted";
/// The cluster autoscaler adds no node for a pod that is younger than this annotation says.
const SCALE_UP_DELAY: &str = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay";
const A_CENTURY: &str = "876000h";

pub type Pvcs = BTreeMap<String, Pvc>;

#[derive(Clone, Debug)]
pub enum Pvc {
    /// Neither it nor a Dataset of its name exists.
    Missing,
    /// The PVC belongs to no Dataset.
    Other,
    /// The PVC is or will be a Dataset's. Holds the reason why its cache location is unknown.
    Unbound(String),
    Dataset(Cache),
}

/// Where a Dataset's data is.
#[derive(Clone, Debug, Default)]
pub struct Cache {
    /// The label of the nodes that hold it.
    pub label: String,
    /// Whether no node is known to have that label.
    pub has_no_nodes: bool,
    /// What a node must meet to mount it.
    pub mount_requirements: Vec<Value>,
    /// The workers' node affinity, or null.
    pub worker_affinity: Value,
}

#[derive(Debug, Default)]
pub struct Admitted {
    pub patch: Patch,
    pub warnings: Vec<String>,
}

/// The names of the pod's PVCs; none if it does not ask for the webhook.
pub fn pvcs_to_look_up(pod: &Value) -> BTreeSet<String> {
    let volumes = items(&pod["spec"]["volumes"]).filter(|_| opts_in(pod, SCHEDULE) || opts_in(pod, SIDECAR));
    volumes.filter_map(pvc_name).map(String::from).collect()
}

/// Whether the pod may run only where this Dataset is cached.
pub fn requires(pod: &Value, dataset: &str) -> bool {
    pod["metadata"]["labels"][sched_label(dataset)] == "required"
}

/// Returns the whole patch, or the reason to reject the pod. It is idempotent.
pub fn admit(pod: &Value, pvcs: &Pvcs) -> Result<Admitted, String> {
    let datasets: Vec<&str> =
        pvcs.iter().filter(|(_, pvc)| !matches!(pvc, Pvc::Other)).map(|(name, _)| name.as_str()).collect();
    let mut warnings = Vec::new();
    let mut edited = pod.clone();
    if opts_in(pod, SCHEDULE) || opts_in(pod, SIDECAR) {
        *field(&mut edited, &["metadata", "annotations", ADMITTED])? = "true".into();
    }
    if opts_in(pod, SIDECAR) {
        let none = format!("label {SIDECAR}: Forebay has no sidecar injection");
        if !datasets.is_empty() {
            return Err(format!(
                "{none}. Remove the label, and the pod mounts its Datasets through the CSI plugin of an ordinary \
                node; label it {SCHEDULE}=true to send it to its data"
            ));
        }
        warnings.push(format!("{none}; this pod uses no Dataset"));
    }
    if !opts_in(pod, SCHEDULE) {
        return Ok(Admitted { patch: json_patch::diff(pod, &edited), warnings });
    }

    for (name, pvc) in pvcs {
        match pvc {
            Pvc::Other => {}
            Pvc::Missing => {
                return Err(format!(
                    "PVC {name} does not exist, so Forebay cannot tell where the pod should run; create the PVC, \
                    or its Dataset, before the pod"
                ));
            }
            Pvc::Unbound(cause) if pod["metadata"]["annotations"][SKIP_PRECHECK] == "true" && !requires(pod, name) => {
                warnings.push(format!("{cause}, so the pod is placed with no regard to its cache"));
            }
            Pvc::Unbound(cause) => {
                return Err(format!(
                    "{cause}, so Forebay cannot tell where the pod should run; wait with \
                    `kubectl wait --for=condition=Ready dataset/{name}`, and create the pod again"
                ));
            }
            Pvc::Dataset(cache) => add_affinity(&mut edited, cache, requires(pod, name), &mut warnings)?,
        }
    }
    if datasets.is_empty() {
        affinity::prefer(&mut edited, 100, json!({"key": DATASET_COUNT, "operator": "DoesNotExist"}))?;
    } else {
        propagation::set(&mut edited, &datasets, &mut warnings);
        *field(&mut edited, &["metadata", "annotations", IN_USE])? = datasets.join(",").into();
    }
    warnings.extend(ineffective_labels(pod, &datasets));
    Ok(Admitted { patch: json_patch::diff(pod, &edited), warnings })
}

fn add_affinity(pod: &mut Value, cache: &Cache, is_required: bool, warnings: &mut Vec<String>) -> Result<(), String> {
    cache.mount_requirements.iter().try_for_each(|requirement| affinity::require(pod, requirement))?;
    let holds_data = json!({"key": cache.label, "operator": "In", "values": ["true"]});
    if !is_required {
        affinity::prefer(pod, 100, holds_data)?;
        return affinity::topology_preferences(&cache.worker_affinity)
            .try_for_each(|(weight, area)| affinity::prefer(pod, weight, area));
    }
    if cache.has_no_nodes {
        warnings.push(format!("no node has the label {}, so the pod waits for a worker or a DataLoad", cache.label));
    }
    // The autoscaler models a new node on a live one, labels and all. A real new node holds no data.
    *field(pod, &["metadata", "annotations", SCALE_UP_DELAY])? = A_CENTURY.into();
    affinity::require(pod, &holds_data)
}

fn ineffective_labels<'a>(pod: &'a Value, datasets: &'a [&str]) -> impl Iterator<Item = String> {
    pod["metadata"]["labels"].as_object().into_iter().flatten().filter_map(|(key, value)| {
        let dataset = key.strip_prefix("fluid.io/dataset.")?.strip_suffix(".sched")?;
        let problem = match value.as_str() {
            _ if !datasets.contains(&dataset) => "the pod has no volume of that Dataset",
            Some("required" | "preferred") => return None,
            _ => "its value must be required or preferred",
        };
        Some(format!("label {key} has no effect: {problem}"))
    })
}

fn sched_label(dataset: &str) -> String {
    format!("fluid.io/dataset.{dataset}.sched")
}

fn opts_in(pod: &Value, label: &str) -> bool {
    let labels = &pod["metadata"]["labels"];
    labels[label] == "true" && OPT_OUTS.iter().all(|(key, value)| labels[*key] != *value)
}

fn pvc_name(volume: &Value) -> Option<&str> {
    volume["persistentVolumeClaim"]["claimName"].as_str()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The field at `path`, made null if it is missing. Indexing would panic on what is no object.
fn field<'a>(mut value: &'a mut Value, path: &[&str]) -> Result<&'a mut Value, String> {
    for key in path {
        if value.is_null() {
            *value = json!({});
        }
        let fields = value.as_object_mut().ok_or_else(|| format!("the pod's {} is malformed", path.join(".")))?;
        value = fields.entry(*key).or_insert(Value::Null);
    }
    Ok(value)
}
