//! Keeps a runtime's objects for its readers through a foreground deletion, which Argo CD uses by default.
//!
//! The garbage collector then deletes the runtime's dependents at once, whatever its finalizers, unless they have another
//! owner. The PVC is that owner: it stays for as long as a pod uses it.

use forebay_controller::{Desired, ReadContext};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use crate::objects::pods;

/// Adds the owner only once there is a FUSE pod, so that binding a Dataset costs no extra write.
pub(super) fn add<'a>(objects: impl Iterator<Item = &'a mut Desired>, context: &ReadContext) {
    let Some(pvc) = context.applied::<PersistentVolumeClaim>().into_iter().find(|pvc| pvc.id.name == context.id().name)
    else {
        return;
    };
    let owner = OwnerReference {
        api_version: "v1".into(),
        kind: pvc.id.kind.to_string(),
        name: pvc.id.name.clone(),
        uid: pvc.metadata.uid.clone().unwrap_or_default(),
        ..OwnerReference::default()
    };
    let has_fuse_pod = !pods::current_fuse(context).is_empty();
    for object in objects {
        if has_fuse_pod || context.peek_cached(object.id()).is_some_and(|live| live.has_owner_uid(&owner.uid)) {
            object.metadata_mut().owner_references = Some(vec![owner.clone()]);
        }
    }
}
