//! Turns a pod, and what is known of its PVCs, into a patch. No I/O.
//!
//! The pod stays JSON, so that fields newer than our types come through untouched.

mod affinity;
mod helper;
mod prefetch;
mod propagation;
mod sidecar;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use forebay_api::names::annotation::DATASETS_IN_USE;
use forebay_api::names::label::SIDECARS_INJECTED;
use json_patch::Patch;
use serde_json::{Value, json};

pub use self::sidecar::Fuse;

const SCHEDULE: &str = "fuse.serverful.fluid.io/inject";
pub const SIDECAR: &str = "serverless.fluid.io/inject";
/// Fluid's earlier name for it. By itself it does not bring a pod here.
const FORMER_SIDECAR: &str = "fuse.sidecar.fluid.io/inject";
const ENABLE: &str = "fluid.io/enable-injection";
const SKIP_PRECHECK: &str = "sidecar.fluid.io/skip-precheck";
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
    /// For a pod that mounts through the CSI plugin.
    Dataset(Cache),
    /// For a pod that asks for sidecars.
    Sidecar(Box<Fuse>),
    /// Why the pod cannot have that sidecar.
    Refused(String),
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
    /// The Secrets that the patch brings into the pod.
    pub secrets: BTreeSet<String>,
}

/// The names of the pod's PVCs; none if it does not ask for the webhook.
pub fn pvcs_to_look_up(pod: &Value) -> BTreeSet<String> {
    let volumes = items(&pod["spec"]["volumes"]).filter(|_| opts_in(pod, SCHEDULE) || wants_sidecars(pod));
    volumes.filter_map(pvc_name).map(String::from).collect()
}

/// Whether the pod may run only where this Dataset is cached.
pub fn requires(pod: &Value, dataset: &str) -> bool {
    pod["metadata"]["labels"][sched_label(dataset)] == "required"
}

/// This wins over [`SCHEDULE`].
pub fn wants_sidecars(pod: &Value) -> bool {
    opts_in(pod, SIDECAR) || opts_in(pod, FORMER_SIDECAR)
}

/// Whether the pod does not insist on a bound Dataset.
pub fn skips_precheck(pod: &Value) -> bool {
    pod["metadata"]["annotations"][SKIP_PRECHECK] == "true"
}

/// Returns the whole patch, or the reason to reject the pod. It is idempotent. `image` is Forebay's own.
pub fn admit(pod: &Value, pvcs: &Pvcs, image: &str) -> Result<Admitted, String> {
    let mut admitted = Admitted::default();
    if !opts_in(pod, SCHEDULE) && !wants_sidecars(pod) {
        return Ok(admitted);
    }
    let own = pvcs_to_look_up(pod);
    let datasets = pvcs.iter().filter(|(name, pvc)| own.contains(*name) && !matches!(pvc, Pvc::Other));
    let datasets: Vec<&str> = datasets.map(|(name, _)| name.as_str()).collect();
    let mut edited = pod.clone();
    *field(&mut edited, &["metadata", "annotations", ADMITTED])? = "true".into();
    // First, so that its mounts are treated like any other container's.
    prefetch::add(&mut edited, &datasets, image, &mut admitted.warnings)?;
    if wants_sidecars(pod) {
        sidecar::inject(&mut edited, pvcs, image, &mut admitted)?;
    } else {
        schedule(&mut edited, pvcs, &datasets, &mut admitted.warnings)?;
    }
    admitted.patch = json_patch::diff(pod, &edited);
    Ok(admitted)
}

fn schedule(pod: &mut Value, pvcs: &Pvcs, datasets: &[&str], warnings: &mut Vec<String>) -> Result<(), String> {
    for (name, pvc) in pvcs {
        match pvc {
            Pvc::Other | Pvc::Sidecar(_) | Pvc::Refused(_) => {}
            Pvc::Missing => {
                return Err(format!(
                    "PVC {name} does not exist, so Forebay cannot tell where the pod should run; create the PVC, \
                    or its Dataset, before the pod"
                ));
            }
            Pvc::Unbound(cause) if skips_precheck(pod) && !requires(pod, name) => {
                warnings.push(format!("{cause}, so the pod is placed with no regard to its cache"));
            }
            Pvc::Unbound(cause) => {
                return Err(format!(
                    "{cause}, so Forebay cannot tell where the pod should run; wait with \
                    `kubectl wait --for=condition=Ready dataset/{name}`, and create the pod again"
                ));
            }
            Pvc::Dataset(cache) => {
                let is_required = requires(pod, name);
                add_affinity(pod, cache, is_required, warnings)?;
            }
        }
    }
    if datasets.is_empty() {
        affinity::prefer(pod, 100, json!({"key": DATASET_COUNT, "operator": "DoesNotExist"}))?;
    } else {
        propagation::set(pod, datasets, warnings);
        *field(pod, &["metadata", "annotations", DATASETS_IN_USE])? = datasets.join(",").into();
    }
    warnings.extend(ineffective_labels(pod, datasets));
    Ok(())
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
    // A pod that has our sidecars comes back if a later webhook changes it.
    let is_done = labels[SIDECARS_INJECTED] == "true" && !sidecar::is_injected(pod);
    labels[label] == "true" && labels[ENABLE] != "false" && !is_done
}

fn pvc_name(volume: &Value) -> Option<&str> {
    volume["persistentVolumeClaim"]["claimName"].as_str()
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The objects in the list at `pointer`.
fn items_at<'a>(object: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    object.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten().filter(|item| item.is_object())
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["spec"]["initContainers"]).chain(items(&pod["spec"]["containers"]))
}

fn containers_mut(pod: &mut Value) -> impl Iterator<Item = &mut Value> {
    let fields = pod.get_mut("spec").and_then(Value::as_object_mut).into_iter().flatten();
    let lists = fields.filter(|(key, _)| ["initContainers", "containers"].contains(&key.as_str()));
    lists.flat_map(|(_, list)| items_at(list, ""))
}

/// The list at `path`, made empty if it is missing.
fn list<'a>(value: &'a mut Value, path: &[&str]) -> Result<&'a mut Vec<Value>, String> {
    let list = field(value, path)?;
    if list.is_null() {
        *list = json!([]);
    }
    list.as_array_mut().ok_or_else(|| format!("the pod's {} is malformed", path.join(".")))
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
