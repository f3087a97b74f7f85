//! The PV and the PVC through which pods use a Dataset.

use std::collections::BTreeMap;

use forebay_api::names::annotation::PVC_SIZE;
use forebay_api::names::{BUILT_IN_MOUNT_TYPES, CSI_DRIVER, annotation, attribute, label, reason};
use forebay_api::quantity;
use forebay_controller::{Desired, Error, ObjectId, ReadContext, Result};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, from_value, json};

use crate::runtime_layout::Layout;
use crate::validate::binding::Binding;

pub(crate) const PV_KIND: &str = "PersistentVolume";
pub(crate) const PVC_KIND: &str = "PersistentVolumeClaim";
const STORAGE_CLASS: &str = "fluid";
const METADATA_ANNOTATION: &str = "data.fluid.io/metadataList";

/// An entry of [`METADATA_ANNOTATION`]. Go reads JSON keys in any case, and its users rely on that.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ExtraMetadata {
    #[serde(alias = "Labels")]
    labels: BTreeMap<String, String>,
    #[serde(alias = "Annotations")]
    annotations: BTreeMap<String, String>,
    #[serde(alias = "Selector")]
    selector: KindSelector,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct KindSelector {
    #[serde(alias = "Kind")]
    kind: String,
}

/// The type that the PV has already, if that accepts mounts of the `desired` one too.
pub(crate) fn lasting_mount_type(desired: &str, context: &ReadContext) -> Result<String> {
    let live = context.applied::<PersistentVolume>().pop().filter(|_| BUILT_IN_MOUNT_TYPES.contains(&desired));
    let live = live.map(|volume| volume.json()).transpose()?.unwrap_or_default();
    let live = live["spec"]["csi"]["volumeAttributes"][attribute::MOUNT_TYPE].as_str();
    Ok(live.filter(|live| BUILT_IN_MOUNT_TYPES.contains(live)).unwrap_or(desired).into())
}

/// The PV and the PVC.
pub(crate) fn build(
    runtime_id: &ObjectId,
    runtime: &ObjectMeta,
    binding: &Binding,
    layout: &Layout,
    revision: &str,
) -> Result<[Desired; 2]> {
    let runtime_annotation = |key: &str| runtime.annotations.as_ref().and_then(|all| all.get(key));
    let extras: Vec<ExtraMetadata> = serde_json::from_str(
        runtime_annotation(METADATA_ANNOTATION).map_or("[]", String::as_str),
    )
    .map_err(|error| {
        let problem = format!("{error}; write a JSON list of objects with labels, annotations and selector.kind");
        Error::invalid(runtime_id, format!("annotation {METADATA_ANNOTATION}"), problem)
    })?;
    let size = size(binding)?;

    let name = binding.identity.volume_name();
    let mut pv_metadata = metadata(PV_KIND, name, binding, &extras);
    pv_metadata["annotations"][annotation::CLEAN_POLICY] = layout.clean_policy.as_str().into();
    pv_metadata["annotations"][annotation::FUSE_REVISION] = revision.into();
    if layout.holds_socket {
        pv_metadata["annotations"][annotation::HOLDS_SOCKET] = "true".into();
    }
    // The CSI plugin then leaves the file system writable, which the FUSE pod of a socket needs too.
    if layout.refuses_writes || layout.holds_socket {
        pv_metadata["annotations"][annotation::REFUSES_WRITES] = "true".into();
    }
    let mut attributes = json!({
        attribute::PATH: layout.mount_path,
        attribute::MOUNT_TYPE: layout.mount_type,
        attribute::RUNTIME_NAMESPACE: binding.namespace,
        attribute::RUNTIME_NAME: binding.name,
        attribute::FUSE_LABEL: binding.identity.fuse_label(),
    });
    if pv_metadata["labels"][label::PUBLISH_METHOD] == "symlink" {
        attributes[attribute::PUBLISH_METHOD] = "symlink".into();
    }
    if let Some(target) = runtime_annotation(attribute::SKIP_MOUNT_CHECK) {
        attributes[attribute::SKIP_MOUNT_CHECK] = target.as_str().into();
    }
    let on_nodes =
        layout.fuse_node_selector.iter().map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]}));
    let on_nodes = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": on_nodes.collect::<Value>()}]}});
    let pv: PersistentVolume = from_value(json!({"metadata": pv_metadata, "spec": {
        "accessModes": binding.access_modes,
        "capacity": {"storage": size},
        "storageClassName": STORAGE_CLASS,
        "claimRef": {"apiVersion": "v1", "kind": PVC_KIND, "namespace": binding.namespace, "name": binding.name},
        "csi": {"driver": CSI_DRIVER, "volumeHandle": name, "volumeAttributes": attributes},
        "nodeAffinity": (!layout.fuse_node_selector.is_empty()).then_some(on_nodes),
    }}))?;

    let pvc = pvc(metadata(PVC_KIND, &binding.name, binding, &extras), Some(STORAGE_CLASS), binding)?;

    // A PV cannot have a namespaced owner, and the PVC must wait for its pods: cleanup deletes both.
    Ok([
        Desired::new(&pv)?
            .without_owner_reference()
            .immutable("/spec/accessModes", "The Dataset's spec.accessModes")
            .immutable("/spec/nodeAffinity", "spec.fuse.nodeSelector")
            .immutable("/spec/csi/volumeAttributes/mount_type", "The profile's spec.fileSystemType")
            .immutable("/spec/csi", "The publish method and the skip-check annotation"),
        pvc.immutable("/spec/volumeName", "The Dataset's UID"),
    ])
}

pub(crate) fn metadata(kind: &str, name: &str, binding: &Binding, extras: &[ExtraMetadata]) -> Value {
    let mut labels = BTreeMap::new();
    let mut annotations = BTreeMap::new();
    for extra in extras.iter().filter(|extra| extra.selector.kind == kind) {
        labels.extend(extra.labels.clone());
        annotations.extend(extra.annotations.clone());
    }
    labels
        .extend([(label::DATASET_ID.into(), binding.identity.id()), (binding.identity.storage_label(), "true".into())]);
    annotations.insert("CreatedBy".into(), "fluid".into());
    json!({"name": name, "labels": labels, "annotations": annotations})
}

/// The size that the PVC asks for.
pub(crate) fn size(binding: &Binding) -> Result<&str> {
    let size = binding.dataset.annotations().get(PVC_SIZE).map_or("100Pi", String::as_str);
    quantity::bytes(size).map_err(|error| binding.invalid(format!("annotation {PVC_SIZE}"), error))?;
    Ok(size)
}

/// The PVC that binds to the Dataset's PV.
pub(crate) fn pvc(mut metadata: Value, storage_class: Option<&str>, binding: &Binding) -> Result<Desired> {
    metadata["namespace"] = binding.namespace.as_str().into();
    let pvc: PersistentVolumeClaim = from_value(json!({"metadata": metadata, "spec": {
        "accessModes": binding.access_modes,
        "resources": {"requests": {"storage": size(binding)?}},
        "storageClassName": storage_class,
        "volumeName": binding.identity.volume_name(),
    }}))?;
    let pvc = Desired::new(&pvc)?.without_owner_reference().explaining_errors(explain_refused_size);
    Ok(pvc.immutable("/spec/resources", format!("The Dataset's annotation {PVC_SIZE}")))
}

/// Explains a refusal by a ResourceQuota or a LimitRange. These have no reason of their own, so they are recognised
/// by their message.
fn explain_refused_size(id: &ObjectId, error: &kube::Error) -> Option<Error> {
    let kube::Error::Api(status) = error else { return None };
    let text = status.message.split_once("is forbidden: ").map(|(_, cause)| cause)?;
    let is_over_quota = text.starts_with("exceeded quota") && text.contains("requests.storage");
    let is_out_of_range = text.contains("storage usage per PersistentVolumeClaim");
    if !is_over_quota && !is_out_of_range {
        return None;
    }
    let message = format!(
        "{id} is refused: {text}. Its size reserves and limits nothing; annotate the Dataset with a size that the \
         namespace allows, such as {PVC_SIZE}=1Gi"
    );
    // No watch shows that a quota was raised.
    Some(Error::transient(reason::PVC_SIZE_REFUSED, message))
}
