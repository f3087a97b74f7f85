//! Undoes what someone added to an object with kubectl.
//!
//! An apply resets the fields that it names, and leaves those of other managers. So kubectl's are
//! first made ours, and the apply then drops the ones that it does not want. Other managers keep
//! theirs, since a controller would only add them again.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use serde_json::{Value, json};

use crate::watch::{MANAGER, Stored};
use crate::{Error, Pass, Result};

/// Labels and annotations on the object itself do no harm, and stay.
const BODY: [&str; 3] = ["f:spec", "f:data", "f:binaryData"];
/// An administrator may have good reason to edit a volume, and most of one cannot change.
const KEPT_AS_EDITED: [&str; 2] = ["PersistentVolume", "PersistentVolumeClaim"];

pub(crate) fn has_hand_edits(kind: &str, entries: &[ManagedFieldsEntry]) -> bool {
    let touches_body =
        |it: &ManagedFieldsEntry| it.fields_v1.iter().any(|it| BODY.iter().any(|key| !it.0[key].is_null()));
    !KEPT_AS_EDITED.contains(&kind) && entries.iter().any(|it| is_by_hand(it) && touches_body(it))
}

/// Undoing `kubectl rollout restart` would restart the pods a second time.
fn is_by_hand(entry: &ManagedFieldsEntry) -> bool {
    entry.manager.as_deref().is_some_and(|it| it.starts_with("kubectl") && it != "kubectl-rollout")
}

impl Pass {
    pub(super) async fn take_over_hand_edits(&self, seen: &Stored) -> Result<()> {
        // The store keeps no managed fields.
        let live = self.cluster.api(self.resource(&seen.id)?, &seen.id.namespace).get_opt(&seen.id.name).await;
        let live = live.map_err(|error| Error::from_api(format!("reading {}", seen.id), &error))?;
        let live = live.filter(|it| it.metadata.resource_version == seen.metadata.resource_version);
        let entries = take_over(live.ok_or(Error::Conflict)?.metadata.managed_fields.unwrap_or_default());
        self.merge(seen, json!({"metadata": {"managedFields": entries}})).await.map(drop)
    }
}

fn take_over(mut entries: Vec<ManagedFieldsEntry>) -> Vec<ManagedFieldsEntry> {
    let (mut taken, mut api_version) = (json!({}), None);
    for entry in entries.iter_mut().filter(|it| is_by_hand(it)) {
        api_version.clone_from(&entry.api_version);
        let Some(fields) = entry.fields_v1.as_mut().and_then(|it| it.0.as_object_mut()) else { continue };
        for (key, set) in BODY.iter().filter_map(|key| fields.remove_entry(*key)) {
            unite(&mut taken[key], set);
        }
    }
    let is_ours = |it: &ManagedFieldsEntry| {
        it.manager.as_deref() == Some(MANAGER) && it.operation.as_deref() == Some("Apply") && it.subresource.is_none()
    };
    let mut ours = entries.extract_if(.., |it| is_ours(it)).next().unwrap_or_else(|| ManagedFieldsEntry {
        manager: Some(MANAGER.into()),
        operation: Some("Apply".into()),
        fields_type: Some("FieldsV1".into()),
        api_version,
        ..ManagedFieldsEntry::default()
    });
    unite(&mut ours.fields_v1.get_or_insert_default().0, taken);
    entries.push(ours);
    entries
}

/// In a field set, `{}` is a field with nothing under it, and `"."` marks one that has more.
fn unite(into: &mut Value, other: Value) {
    let Value::Object(fields) = other else { return };
    let Value::Object(own) = into else { return *into = fields.into() };
    if own.is_empty() != fields.is_empty() {
        own.insert(".".into(), json!({}));
    }
    for (key, set) in fields {
        unite(own.entry(key).or_insert(Value::Null), set);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(all: Value) -> Vec<ManagedFieldsEntry> {
        serde_json::from_value(all).unwrap()
    }

    #[test]
    fn only_what_kubectl_did_to_the_body_is_taken() {
        let labels = json!({"f:labels": {"f:team": {}}});
        let before = entries(json!([
            {"manager": "forebay", "operation": "Apply", "fieldsV1": {"f:spec": {"f:a": {}}}},
            {"manager": "kubectl-edit", "fieldsV1": {"f:metadata": labels, "f:spec": {"f:b": {}}}},
            {"manager": "kubectl-rollout", "fieldsV1": {"f:spec": {"f:c": {}}}},
            {"manager": "reloader", "fieldsV1": {"f:spec": {"f:d": {}}}},
        ]));
        assert!(has_hand_edits("DaemonSet", &before) && !has_hand_edits("PersistentVolume", &before));
        let after = take_over(before);
        assert!(!has_hand_edits("DaemonSet", &after));
        assert_eq!(
            json!(after.iter().map(|it| &it.fields_v1).collect::<Vec<_>>()),
            json!([{"f:metadata": labels}, {"f:spec": {"f:c": {}}}, {"f:spec": {"f:d": {}}}, {"f:spec": {"f:a": {}, "f:b": {}}}])
        );
    }
}
