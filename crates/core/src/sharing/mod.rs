//! The source's side of `dataset://` references: who may refer to it, who does, and what ends that.
//!
//! A reference counts for as long as its PV exists and is not denied. Only the operator writes PVs, so no namespace
//! can hide its reference.

pub(crate) mod grants;

use std::sync::Arc;

use forebay_api::Dataset;
use forebay_api::grant::{Grant, SHARED_WITH, WRITABLE_BY};
use forebay_api::names::attribute;
use forebay_api::names::reason::IN_USE;
use forebay_controller::{CachedObject, Context, Error, Kind, ObjectId, ReadContext, Result};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::api::{Api, DeleteParams, ObjectMeta, Preconditions};
use serde_json::json;

use self::grants::{Grants, entries};
use crate::message::join_first_few;
use crate::objects::metadata_keys::SOURCE_NAME;
use crate::pairing;
use crate::settings::Sharing;

/// An entry that can match no namespace, worded for `FieldsIgnored`.
pub(crate) fn ignored(source: &ObjectMeta) -> Option<String> {
    [SHARED_WITH, WRITABLE_BY].into_iter().find_map(|annotation| {
        let entry = entries(source, annotation)?.find(|entry| *entry != "*" && !is_namespace(entry))?;
        let entry = &entry[..entry.floor_char_boundary(80)];
        Some(format!("{entry:?} in the Dataset's annotation {annotation} (list whole namespaces with commas, or *)"))
    })
}

pub(crate) fn is_namespace(text: &str) -> bool {
    let plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    text.len() <= 63
        && text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|letter| plain(letter) || letter == '-')
}

/// The Dataset that a PV refers to, if it is a reference's.
pub(crate) fn source_of(volume: &CachedObject) -> Option<ObjectId> {
    // A runtime can put any label on its own PV, so the label is only a quick filter.
    volume.label(SOURCE_NAME)?;
    let json = volume.json().ok()?;
    let owner = volume.owner()?;
    let attribute = |key: &str| json["spec"]["csi"]["volumeAttributes"][key].as_str();
    let namespace = attribute(attribute::RUNTIME_NAMESPACE)?;
    let name = attribute(attribute::RUNTIME_NAME)?;
    (owner.namespace != namespace || owner.name != name).then(|| ObjectId::of::<Dataset>(namespace, name))
}

/// Labels each reference's PV with its grants, takes the volume from those that may not read, and lists
/// the rest in `status.datasetRef`.
#[crate::boxed]
pub(crate) async fn enforce(sharing: Sharing, context: &Context) -> Result<()> {
    let Some(source) = pairing::claimed(context) else { return Ok(()) };
    let is_deleting = context.peek_cached(context.id()).is_none_or(|runtime| runtime.is_deleting());
    let before = references(context);
    for (reference, volume) in &before {
        let is_abandoned = is_deleting && context.track(reference).is_none();
        let recorded = Grants::recorded(&volume.metadata);
        // Once begun, a withdrawal is not undone: a node may not have seen it yet.
        let is_withdrawn = volume.is_deleting() && recorded == Some(Grants::NONE);
        let grants = Grants::decide(sharing, &source.metadata, &reference.namespace, Some(&volume.metadata));
        let grants = grants.map(|grants| {
            // A runtime alone may be deleted only to be created again, so that waits.
            let blocks_deletion = source.is_deleting() && grants.read == Grant::Lapsed;
            if is_withdrawn || is_abandoned || blocks_deletion { Grants::NONE } else { grants }
        });
        if let Some(grants) = grants.filter(|grants| Some(*grants) != recorded) {
            context.merge_patch(volume, json!({"metadata": {"labels": grants.labels()}})).await?;
        }
        if is_abandoned || grants == Some(Grants::NONE) {
            withdraw(reference, volume, context).await?;
        }
    }
    // Nearly every reconcile ends here, and need not parse the Dataset.
    if before.is_empty() && !source.may_have("datasetRef") {
        return Ok(());
    }
    let (dataset, _) = source.parse_leniently::<Dataset>()?;
    let names = if before.is_empty() { Vec::new() } else { names(context) };
    let mut status = dataset.status.unwrap_or_default();
    if status.dataset_ref != names {
        status.dataset_ref = names;
        context.write_status(&source, &status).await?;
    }
    Ok(())
}

/// Blocks the source's deletion while it has references.
pub(crate) fn require_no_references(context: &ReadContext) -> Result<()> {
    let names = names(context);
    if names.is_empty() {
        return Ok(());
    }
    let message = format!(
        "Deletion waits for the Datasets that refer to this one: {}. Delete them. To cut off those of other namespaces, \
        annotate this Dataset with {SHARED_WITH}=\"\"",
        join_first_few(&names, ", ")
    );
    Err(Error::stalled(IN_USE, message))
}

/// The Datasets that refer to this runtime's, each with its PV.
fn references(context: &ReadContext) -> Vec<(ObjectId, Arc<CachedObject>)> {
    let source = ObjectId::of::<Dataset>(&context.id().namespace, &context.id().name);
    let refers =
        |pv: &CachedObject| pv.label(SOURCE_NAME) == Some(&source.name) && source_of(pv).as_ref() == Some(&source);
    let volumes = context.list_cached(&Kind::of::<PersistentVolume>(), refers);
    let live = volumes.iter().filter_map(|pv| context.track(&pv.id));
    live.filter_map(|volume| {
        volume.owner().map(|owner| (ObjectId::of::<Dataset>(&owner.namespace, &owner.name), volume))
    })
    .collect()
}

fn names(context: &ReadContext) -> Vec<String> {
    let mut references = references(context);
    references.retain(|(_, volume)| Grants::recorded(&volume.metadata) != Some(Grants::NONE));
    let mut names: Vec<String> = references.iter().map(|(id, _)| format!("{}/{}", id.namespace, id.name)).collect();
    names.sort();
    names
}

/// Kubernetes starts no pod on a PVC that is being deleted, and keeps both objects for the pods that run.
/// The CSI plugin cuts those off.
async fn withdraw(reference: &ObjectId, volume: &CachedObject, context: &Context) -> Result<()> {
    if volume.is_deleting() {
        return Ok(());
    }
    context.verify_reads().await?;
    // The PVC is found by its binding, since its namespace can remove Forebay's labels from it.
    if let Some(uid) = volume.json()?["spec"]["claimRef"]["uid"].as_str() {
        let pvc = ObjectId::of::<PersistentVolumeClaim>(&reference.namespace, &reference.name);
        let preconditions = Preconditions { uid: Some(uid.into()), resource_version: None };
        let api = Api::<PersistentVolumeClaim>::namespaced(context.client().clone(), &pvc.namespace);
        let deleted = api.delete_opt(&pvc.name, &DeleteParams::background().preconditions(preconditions)).await;
        match deleted.map_err(|error| Error::from_api(format!("deleting {pvc}"), &error)) {
            Ok(_) | Err(Error::Conflict) => {}
            Err(error) => return Err(error),
        }
    }
    tracing::info!(%reference, "withdrew a reference's volume");
    context.delete(volume).await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sharing::grants::tests::source;

    #[test]
    fn an_entry_that_can_match_nothing_is_named() {
        assert_eq!(ignored(&source(Some("a, b-1, *"), Some("a"))), None);
        assert!(ignored(&source(Some("a,team-*"), None)).unwrap().starts_with("\"team-*\" in"));
        assert!(ignored(&source(Some("a"), Some("A"))).unwrap().contains(WRITABLE_BY));
    }
}
