//! Labels and annotations that core adds to an engine's objects.

use forebay_api::names::{annotation, label};
use serde_json::Value;

use super::workloads::SETTINGS;
use super::{Binding, live_files, teardown};
use crate::objects::digest;
use crate::{Desired, Result};

pub(super) fn is_workload(object: &Desired) -> bool {
    ["StatefulSet", "DaemonSet"].contains(&object.id.kind.as_str())
}

/// Records on the workload what must be known without a valid spec.
pub(super) fn annotate(objects: &mut [Desired], key: &str, value: &str) {
    for set in objects.iter_mut().filter(|it| is_workload(it)) {
        set.body["metadata"]["annotations"][key] = value.into();
    }
}

/// Records the hash of all FUSE settings on the pods, and returns it.
pub(super) fn stamp_fuse(objects: &mut [Desired], binding: &Binding) -> Result<String> {
    let names_its_settings =
        |it: &&Desired| it.body["spec"]["template"]["metadata"]["annotations"][SETTINGS].is_string();
    let hashed = objects.iter().find(names_its_settings).map_or(&*objects, std::slice::from_ref);
    let mut hashed = hashed.to_vec();
    hashed.iter_mut().for_each(|object| drop(live_files::take_sources(object)));
    let revision = digest(&serde_json::to_string(&hashed)?);
    for set in objects.iter_mut().filter(|it| is_workload(it)) {
        set.body["spec"]["template"]["metadata"]["annotations"][annotation::FUSE_REVISION] = revision.as_str().into();
    }
    annotate(objects, annotation::NAMING, binding.naming.as_str());
    annotate(objects, teardown::DATASET_UID, binding.dataset.metadata.uid.as_deref().unwrap_or_default());
    Ok(revision)
}

/// Gives all objects and pods the labels of the FUSE DaemonSet that say nothing of its role, as Fluid's charts do.
pub(super) fn share_labels(stages: [&mut Vec<Desired>; 3]) {
    let fuse = stages.iter().flat_map(|it| it.iter()).find(|it| it.id.kind == "DaemonSet");
    let mut shared = fuse.and_then(|it| it.body["metadata"]["labels"].as_object().cloned()).unwrap_or_default();
    shared.retain(|key, _| key != "role" && key != label::COMPONENT);
    for object in stages.into_iter().flatten() {
        for pointer in ["/metadata/labels", "/spec/template/metadata/labels"] {
            if let Some(Value::Object(labels)) = object.body.pointer_mut(pointer) {
                *labels = shared.clone().into_iter().chain(std::mem::take(labels)).collect();
            }
        }
    }
}
