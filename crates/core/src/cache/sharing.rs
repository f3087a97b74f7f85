//! The source's side of `dataset://` references: who may refer to it, who does, and what ends that.
//!
//! A reference counts for as long as its PV exists. Only the operator writes those, so no namespace can hide one.

use std::str::FromStr;
use std::sync::Arc;

use forebay_api::Dataset;
use forebay_api::names::attribute;
use kube::api::{DeleteParams, ObjectMeta, Preconditions};

use super::health::some_of;
use super::pairing::{self, DATASET};
use super::readers::IN_USE;
use super::volume::{CLAIM, VOLUME};
use crate::watch::{ObjectId, Stored};
use crate::{Error, Pass, Result};

/// On a Dataset: the other namespaces that may refer to it, or `*`.
pub(super) const SHARED_WITH: &str = "forebay.io/shared-with";
/// On a reference's PV and PVC. Despite their names, they name the source.
pub(super) const SOURCE_NAME: &str = "fluid.io/dataset.referring-name";
pub(super) const SOURCE_NAMESPACE: &str = "fluid.io/dataset.referring-namespace";

/// Who may refer to a Dataset that does not say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sharing {
    /// Every namespace, as with Fluid.
    #[default]
    Open,
    /// Only its own namespace.
    OptIn,
}

impl FromStr for Sharing {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "open" => Ok(Self::Open),
            "opt-in" => Ok(Self::OptIn),
            _ => Err("use open or opt-in"),
        }
    }
}

impl Sharing {
    pub(super) fn allows(self, source: &ObjectMeta, namespace: &str) -> bool {
        source.namespace.as_deref() == Some(namespace)
            || entries(source).map_or(self == Self::Open, |mut all| all.any(|it| it == "*" || it == namespace))
    }
}

fn entries(source: &ObjectMeta) -> Option<impl Iterator<Item = &str>> {
    let list = source.annotations.as_ref()?.get(SHARED_WITH)?;
    Some(list.split(|it: char| it == ',' || it.is_whitespace()).filter(|it| !it.is_empty()))
}

/// An entry that can match no namespace, in the words of `FieldsIgnored`.
pub(super) fn ignored(source: &ObjectMeta) -> Option<String> {
    let entry = entries(source)?.find(|it| *it != "*" && !is_namespace(it))?;
    let entry = &entry[..entry.floor_char_boundary(80)];
    Some(format!("{entry:?} in the Dataset's annotation {SHARED_WITH} (list whole namespaces with commas, or *)"))
}

pub(super) fn is_namespace(text: &str) -> bool {
    let plain = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit();
    text.len() <= 63
        && text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|it| plain(it) || it == '-')
}

/// The Dataset that a PV refers to, if it is a reference's.
pub(super) fn source_of(volume: &Stored) -> Option<ObjectId> {
    // A runtime can put any label on its own PV, so the label only saves parsing the others.
    volume.label(SOURCE_NAME)?;
    let (json, owner) = (volume.json().ok()?, volume.owner()?);
    let attribute = |key: &str| json["spec"]["csi"]["volumeAttributes"][key].as_str();
    let (namespace, name) = (attribute(attribute::RUNTIME_NAMESPACE)?, attribute(attribute::RUNTIME_NAME)?);
    (owner.namespace != namespace || owner.name != name).then(|| ObjectId::new(DATASET, namespace, name))
}

/// Takes the volume from each reference that may no longer have it, and lists the rest in `status.datasetRef`.
pub(super) async fn govern(sharing: Sharing, pass: &Pass) -> Result<()> {
    let Some(source) = pairing::claimed(pass) else { return Ok(()) };
    let is_leaving = pass.cluster.get(&pass.id).is_none_or(|it| it.is_deleting());
    let before = references(pass);
    for (reference, volume) in &before {
        let is_abandoned = is_leaving && pass.follow(reference).is_none();
        if is_abandoned || !sharing.allows(&source.metadata, &reference.namespace) {
            withdraw(reference, volume, pass).await?;
        }
    }
    // Nearly every pass ends here, and need not parse the Dataset.
    if before.is_empty() && !source.may_have("datasetRef") {
        return Ok(());
    }
    let (dataset, _) = source.parse_leniently::<Dataset>()?;
    let names = if before.is_empty() { Vec::new() } else { names(pass) };
    let mut status = dataset.status.unwrap_or_default();
    if status.dataset_ref != names {
        status.dataset_ref = names;
        pass.write_status(&source, &status).await?;
    }
    Ok(())
}

/// Holds the source's deletion while it has references.
pub(super) fn require_no_references(pass: &Pass) -> Result<()> {
    let names = names(pass);
    if names.is_empty() {
        return Ok(());
    }
    let message = format!(
        "Deletion waits for the Datasets that refer to this one: {}. Delete them. To end those of other namespaces \
        once their pods have ended, annotate this Dataset with {SHARED_WITH}=\"\"",
        some_of(&names, ", ")
    );
    Err(Error::stalled(IN_USE, message))
}

/// The Datasets that refer to this runtime's, each with its PV.
fn references(pass: &Pass) -> Vec<(ObjectId, Arc<Stored>)> {
    let source = ObjectId::new(DATASET, &pass.id.namespace, &pass.id.name);
    let refers = |it: &Stored| it.label(SOURCE_NAME) == Some(&source.name) && source_of(it).as_ref() == Some(&source);
    let volumes = pass.cluster.kinds.get(VOLUME).map(|it| it.store.lock().by_age(refers)).unwrap_or_default();
    let live = volumes.iter().filter_map(|it| pass.follow(&it.id));
    live.filter_map(|volume| volume.owner().map(|it| (ObjectId::new(DATASET, &it.namespace, &it.name), volume)))
        .collect()
}

fn names(pass: &Pass) -> Vec<String> {
    let mut names: Vec<String> =
        references(pass).iter().map(|(it, _)| format!("{}/{}", it.namespace, it.name)).collect();
    names.sort();
    names
}

/// Kubernetes starts no pod on a claim that is being deleted, and keeps both objects for the pods that run.
async fn withdraw(reference: &ObjectId, volume: &Stored, pass: &Pass) -> Result<()> {
    if volume.is_deleting() {
        return Ok(());
    }
    pass.confirm().await?;
    // The claim is found by its binding, since its namespace can take our marks off it.
    if let Some(uid) = volume.json()?["spec"]["claimRef"]["uid"].as_str() {
        let claim = ObjectId::new(CLAIM, &reference.namespace, &reference.name);
        let only_that = Preconditions { uid: Some(uid.into()), resource_version: None };
        let api = pass.cluster.api(pass.resource(&claim)?, &claim.namespace);
        let deleted = api.delete_opt(&claim.name, &DeleteParams::background().preconditions(only_that)).await;
        match deleted.map_err(|error| Error::from_api(format!("deleting {claim}"), &error)) {
            Ok(_) | Err(Error::Conflict) => {}
            Err(error) => return Err(error),
        }
    }
    tracing::info!(%reference, "withdrew a reference's volume");
    pass.delete(volume).await
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(shared_with: Option<&str>) -> ObjectMeta {
        let annotations = shared_with.map(|it| [(SHARED_WITH.into(), it.into())].into());
        ObjectMeta { namespace: Some("own".into()), annotations, ..ObjectMeta::default() }
    }

    #[test]
    fn the_annotation_decides_and_the_setting_stands_in_for_it() {
        for (list, open, opt_in) in [
            (None, true, false),
            (Some(""), false, false),
            (Some("*"), true, true),
            (Some("a,team"), true, true),
            (Some(" a ,\r\n team\n"), true, true),
            (Some("team-a,tea,Team,te*"), false, false),
        ] {
            let allowed = |namespace| [Sharing::Open, Sharing::OptIn].map(|it| it.allows(&source(list), namespace));
            assert_eq!((allowed("team"), allowed("own")), ([open, opt_in], [true, true]), "{list:?}");
        }
    }

    #[test]
    fn an_entry_that_can_match_nothing_is_named() {
        assert_eq!(ignored(&source(Some("a, b-1, *"))), None);
        assert!(ignored(&source(Some("a,team-*"))).unwrap().starts_with("\"team-*\" in"));
    }
}
