//! Pairs a runtime with the Dataset of its name.
//!
//! The runtime claims the Dataset with an annotation. While that stands, only this runtime's passes
//! write the Dataset, and a runtime of another kind stands back.

use std::sync::Arc;

use forebay_api::dataset::FINALIZER;
use forebay_api::names::{annotation, label};
use forebay_api::{Identity, Naming};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ObjectMeta;

use super::DATASET_NOT_FOUND;
use super::teardown::DATASET_UID;
use crate::watch::{ObjectId, Stored};
use crate::{Cause, Error, Pass, Result};

pub(super) const DATASET: &str = "Dataset";

/// Why a Dataset that no runtime has claimed is not ready.
pub fn no_runtime(name: &str) -> Cause {
    Cause::new(
        "RuntimeNotFound",
        format!("No runtime serves this Dataset. Create one named {name} in its namespace, such as a ThinRuntime."),
    )
}

/// Removes a runtime's claim from a Dataset's metadata. Its naming stays, for good.
pub fn release(dataset: &mut ObjectMeta) {
    dataset.annotations.iter_mut().for_each(|all| drop(all.remove(annotation::RUNTIME_KIND)));
    dataset.finalizers.iter_mut().for_each(|all| all.retain(|it| it != FINALIZER));
}

/// The Dataset, if this runtime has claimed it.
pub(super) fn claimed(pass: &Pass) -> Option<Arc<Stored>> {
    dataset(pass).filter(|it| it.annotation(annotation::RUNTIME_KIND) == Some(&pass.id.kind))
}

pub(super) fn naming(dataset: &Stored) -> Option<Naming> {
    dataset.annotation(annotation::NAMING).and_then(Naming::parse)
}

pub(super) fn identity(dataset: &Stored, naming: Naming) -> Identity {
    Identity::new(&dataset.id.namespace, &dataset.id.name, dataset.metadata.uid.as_deref().unwrap_or_default(), naming)
}

/// Claims the Dataset, and makes it the owner of `runtime`.
pub(super) async fn pair(runtime: &mut ObjectMeta, pass: &Pass) -> Result<()> {
    let ObjectId { kind, namespace, name } = &pass.id;
    let not_found =
        || Error::waiting(DATASET_NOT_FOUND, format!("Dataset {namespace}/{name} does not exist; create it"));
    let dataset = dataset(pass).ok_or_else(not_found)?;
    if let Some(other) = dataset.annotation(annotation::RUNTIME_KIND).filter(|it| it != kind) {
        let message = format!("{} is served by the {other} of its name; delete one of the two runtimes", dataset.id);
        return Err(Error::stalled("DatasetTaken", message));
    }
    let uid = dataset.metadata.uid.clone().unwrap_or_default();
    let is_owned = runtime.owner_references.iter().flatten().any(|it| it.uid == uid);
    if dataset.is_deleting() {
        follow_into_deletion(&dataset, is_owned, pass).await?;
        return Err(not_found());
    }

    let naming = choose_naming(&dataset, pass);
    let id = identity(&dataset, naming).id();
    let mut claim = dataset.metadata.clone();
    let annotations = claim.annotations.get_or_insert_default();
    annotations.insert(annotation::RUNTIME_KIND.into(), kind.clone());
    annotations.insert(annotation::NAMING.into(), naming.as_str().into());
    claim.labels.get_or_insert_default().insert(label::DATASET_ID.into(), id.clone());
    if !claim.finalizers.iter().flatten().any(|it| it == FINALIZER) {
        claim.finalizers.get_or_insert_default().push(FINALIZER.into());
    }
    pass.edit_metadata(&dataset, &claim).await?;

    runtime.labels.get_or_insert_default().insert(label::DATASET_ID.into(), id);
    if !is_owned {
        let owners = runtime.owner_references.get_or_insert_default();
        owners.retain(|it| it.kind != DATASET || it.name != *name);
        let api_version = pass.resource(&dataset.id)?.api_version.clone();
        owners.push(OwnerReference {
            api_version,
            kind: DATASET.into(),
            name: name.clone(),
            uid,
            ..OwnerReference::default()
        });
    }
    Ok(())
}

/// Lets go of the Dataset. One that is being deleted goes with that.
pub(super) async fn unpair(dataset: &Arc<Stored>, pass: &Pass) -> Result<()> {
    let mut metadata = dataset.metadata.clone();
    release(&mut metadata);
    pass.edit_metadata(dataset, &metadata).await.map(drop)
}

pub(super) fn dataset(pass: &Pass) -> Option<Arc<Stored>> {
    pass.follow(&ObjectId::new(DATASET, &pass.id.namespace, &pass.id.name))
}

/// The runtime goes first, so that the Dataset stays, and says why, until all is gone.
async fn follow_into_deletion(dataset: &Arc<Stored>, is_owned: bool, pass: &Pass) -> Result<()> {
    let is_orphaning = dataset.metadata.finalizers.iter().flatten().any(|it| it == "orphan");
    match pass.cluster.get(&pass.id) {
        _ if is_orphaning => Ok(()),
        Some(runtime) if is_owned => {
            // Orphaning may have removed the owner a moment ago.
            pass.delete_at(&runtime, runtime.metadata.resource_version.clone()).await?;
            Err(Error::Conflict)
        }
        _ if claimed(pass).is_some() => unpair(dataset, pass).await,
        _ => Ok(()),
    }
}

/// Fluid's names go to whoever has them already, and otherwise to the older Dataset.
fn choose_naming(dataset: &Stored, pass: &Pass) -> Naming {
    let is_paired =
        dataset.annotation(annotation::RUNTIME_KIND).is_some() && !pass.applied(super::volume::VOLUME).is_empty();
    // `kubectl replace` drops the Dataset's annotations.
    let fuse =
        pass.applied("DaemonSet").pop().filter(|it| it.annotation(DATASET_UID) == dataset.metadata.uid.as_deref());
    let recorded = naming(dataset).or_else(|| naming(fuse.as_ref()?));
    if let Some(naming) = recorded.filter(|it| is_paired || *it == Naming::Uid) {
        return naming;
    }
    let mine = identity(dataset, Naming::Name);
    // All that can collide ends in the Dataset's name, so this cheap test rules out nearly all of a large fleet.
    let ends_alike = |other: &str| other.ends_with(&dataset.id.name) || dataset.id.name.ends_with(other);
    let is_rival = |it: &Stored| {
        ends_alike(&it.id.name) && naming(it) != Some(Naming::Uid) && identity(it, Naming::Name).collides_with(&mine)
    };
    let rivals = pass.cluster.kinds.get(DATASET).map(|it| it.store.lock().by_age(is_rival)).unwrap_or_default();
    let holder = rivals.iter().find(|it| naming(it).is_some()).or(rivals.first());
    if holder.is_none_or(|it| it.id == dataset.id) { Naming::Name } else { Naming::Uid }
}
