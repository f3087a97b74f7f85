//! Lets a PV bind to a new PVC.

use std::sync::Arc;

use forebay_controller::{CachedObject, Context, ObjectId, Result};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use serde_json::json;

use crate::status::volume;
use crate::validate::binding::Binding;

/// Frees the PV for a PVC that does not exist yet, or that was recreated before the PV was freed.
#[crate::boxed]
pub(crate) async fn free_pv(binding: &Binding, context: &Context) -> Result<()> {
    let pvc = ObjectId::of::<PersistentVolumeClaim>(&binding.namespace, &binding.name);
    let has_pvc = context.peek_cached(&pvc).is_some();
    let pvs = context.applied::<PersistentVolume>();
    let is_bound_to_old_pvc = |pv: &&Arc<CachedObject>| match has_pvc {
        true => volume::has_phase(pv, "Released"),
        false => pv.json().is_ok_and(|json| !json["spec"]["claimRef"]["uid"].is_null()),
    };
    let used: Vec<&Arc<CachedObject>> = pvs.iter().filter(is_bound_to_old_pvc).collect();
    if used.is_empty() && (has_pvc || !pvs.is_empty()) {
        return Ok(());
    }
    // Kubernetes would bind our PV to someone else's PVC of this name, so ask before creating or freeing it.
    if context.require_available(&pvc).await?.is_some() && !has_pvc {
        return Ok(());
    }
    // A PV that still refers to a deleted PVC would refuse its successor.
    for pv in used {
        context.merge_patch(pv, json!({"spec": {"claimRef": {"uid": null, "resourceVersion": null}}})).await?;
    }
    Ok(())
}
