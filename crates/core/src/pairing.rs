//! Pairs a runtime with the Dataset of its name.
//!
//! The runtime claims the Dataset with an annotation. While that stands, only this runtime's reconciles
//! write the Dataset, and a runtime of another kind reports `DatasetTaken`.

use std::sync::Arc;

use forebay_api::dataset::FINALIZER;
use forebay_api::names::reason::DATASET_NOT_FOUND;
use forebay_api::names::{annotation, label};
use forebay_api::{Dataset, Identity, Naming};
use forebay_controller::{CachedObject, Cause, Context, Error, Kind, ObjectId, ReadContext, Result};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::PersistentVolume;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Resource;
use kube::api::ObjectMeta;

use crate::objects::metadata_keys::DATASET_UID;

/// Why a Dataset that no runtime has claimed is not ready.
pub fn no_runtime(name: &str) -> Cause {
    Cause::new(
        "RuntimeNotFound",
        format!("No runtime serves this Dataset. Create one named {name} in its namespace, such as a ThinRuntime."),
    )
}

/// Removes a runtime's claim from a Dataset's metadata. Its naming stays.
pub fn release(dataset: &mut ObjectMeta) {
    dataset.annotations.iter_mut().for_each(|all| drop(all.remove(annotation::RUNTIME_KIND)));
    dataset.finalizers.iter_mut().for_each(|all| all.retain(|finalizer| finalizer != FINALIZER));
}

/// The Dataset, if this runtime has claimed it.
pub(crate) fn claimed(context: &ReadContext) -> Option<Arc<CachedObject>> {
    dataset(context).filter(|dataset| dataset.annotation(annotation::RUNTIME_KIND) == Some(context.id().kind.name()))
}

pub(crate) fn naming(dataset: &CachedObject) -> Option<Naming> {
    dataset.annotation(annotation::NAMING).and_then(Naming::parse)
}

/// The identity of a Dataset that has been claimed at some time.
pub(crate) fn recorded_identity(dataset: &CachedObject) -> Option<Identity> {
    Some(identity(dataset, naming(dataset)?))
}

fn identity(dataset: &CachedObject, naming: Naming) -> Identity {
    Identity::new(&dataset.id.namespace, &dataset.id.name, dataset.metadata.uid.as_deref().unwrap_or_default(), naming)
}

/// Claims the Dataset for `runtime`.
#[crate::boxed]
pub(crate) async fn pair(runtime: &ObjectMeta, context: &Context) -> Result<()> {
    let ObjectId { kind, namespace, name } = context.id();
    let not_found =
        || Error::waiting(DATASET_NOT_FOUND, format!("Dataset {namespace}/{name} does not exist; create it"));
    let dataset = dataset(context).ok_or_else(not_found)?;
    if let Some(other) = dataset.annotation(annotation::RUNTIME_KIND).filter(|other| *other != kind.name()) {
        let message = format!("{} is served by the {other} of its name; delete one of the two runtimes", dataset.id);
        return Err(Error::stalled("DatasetTaken", message));
    }
    if dataset.is_deleting() {
        cascade_deletion(&dataset, is_owned_by(runtime, &dataset), context).await?;
        return Err(not_found());
    }

    let naming = choose_naming(&dataset, context);
    let mut metadata = dataset.metadata.clone();
    let annotations = metadata.annotations.get_or_insert_default();
    annotations.insert(annotation::RUNTIME_KIND.into(), kind.to_string());
    annotations.insert(annotation::NAMING.into(), naming.as_str().into());
    metadata.labels.get_or_insert_default().insert(label::DATASET_ID.into(), identity(&dataset, naming).id());
    if !dataset.has_finalizer(FINALIZER) {
        metadata.finalizers.get_or_insert_default().push(FINALIZER.into());
    }
    context.patch_metadata(&dataset, &metadata).await.map(drop)
}

/// Gives `runtime` the label of the Dataset that it has claimed, and that Dataset as its owner.
pub(crate) fn set_owner(runtime: &mut ObjectMeta, context: &ReadContext) -> Result<()> {
    let dataset = claimed(context).ok_or(Error::Conflict)?;
    let identity = recorded_identity(&dataset).ok_or(Error::Conflict)?;
    runtime.labels.get_or_insert_default().insert(label::DATASET_ID.into(), identity.id());
    if !is_owned_by(runtime, &dataset) {
        let owner = OwnerReference {
            api_version: Dataset::api_version(&()).into(),
            kind: dataset.id.kind.to_string(),
            name: dataset.id.name.clone(),
            uid: dataset.metadata.uid.clone().unwrap_or_default(),
            ..OwnerReference::default()
        };
        let owners = runtime.owner_references.get_or_insert_default();
        owners.retain(|earlier| earlier.kind != owner.kind || earlier.name != owner.name);
        owners.push(owner);
    }
    Ok(())
}

fn is_owned_by(runtime: &ObjectMeta, dataset: &CachedObject) -> bool {
    runtime.owner_references.iter().flatten().any(|owner| Some(&owner.uid) == dataset.metadata.uid.as_ref())
}

/// Releases the Dataset. If it is being deleted, that removes it.
pub(crate) async fn unpair(dataset: &Arc<CachedObject>, context: &Context) -> Result<()> {
    let mut metadata = dataset.metadata.clone();
    release(&mut metadata);
    context.patch_metadata(dataset, &metadata).await.map(drop)
}

pub(crate) fn dataset(context: &ReadContext) -> Option<Arc<CachedObject>> {
    context.track(&ObjectId::of::<Dataset>(&context.id().namespace, &context.id().name))
}

/// Deletes the runtime first, so that the Dataset stays and reports progress until everything is gone.
async fn cascade_deletion(dataset: &Arc<CachedObject>, is_owned: bool, context: &Context) -> Result<()> {
    let is_orphaning = dataset.has_finalizer("orphan");
    match context.peek_cached(context.id()) {
        _ if is_orphaning => Ok(()),
        Some(runtime) if is_owned => {
            // Orphaning may have removed the owner a moment ago.
            context.delete_if_unchanged(&runtime).await?;
            Err(Error::Conflict)
        }
        _ if claimed(context).is_some() => unpair(dataset, context).await,
        _ => Ok(()),
    }
}

/// If two Datasets' `NAMESPACE-NAME` names collide, the one that already uses them keeps them, or else the older one.
/// The other is named after its UID.
fn choose_naming(dataset: &CachedObject, context: &ReadContext) -> Naming {
    let is_paired =
        dataset.annotation(annotation::RUNTIME_KIND).is_some() && !context.applied::<PersistentVolume>().is_empty();
    // `kubectl replace` drops the Dataset's annotations.
    let fuse = context
        .applied::<DaemonSet>()
        .pop()
        .filter(|set| set.annotation(DATASET_UID) == dataset.metadata.uid.as_deref());
    let recorded = naming(dataset).or_else(|| naming(fuse.as_ref()?));
    if let Some(naming) = recorded.filter(|naming| is_paired || *naming == Naming::Uid) {
        return naming;
    }
    let mine = identity(dataset, Naming::Name);
    // Colliding names have a common suffix, so this cheap test rules out nearly all Datasets.
    let ends_alike = |other: &str| other.ends_with(&dataset.id.name) || dataset.id.name.ends_with(other);
    let collides = |other: &CachedObject| {
        ends_alike(&other.id.name)
            && naming(other) != Some(Naming::Uid)
            && identity(other, Naming::Name).collides_with(&mine)
    };
    let colliding = context.list_cached(&Kind::of::<Dataset>(), collides);
    let holder = colliding.iter().find(|other| naming(other).is_some()).or(colliding.first());
    if holder.is_none_or(|holder| holder.id == dataset.id) { Naming::Name } else { Naming::Uid }
}
