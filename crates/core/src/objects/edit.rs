//! Small writes to objects as they were last seen. Each fails if the object has since changed or been replaced.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::api::{
    ApiResource, DeleteParams, DynamicObject, ObjectMeta, Patch, PatchParams, PostParams, Preconditions, TypeMeta,
};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::watch::{MANAGER, ObjectId, Stored, Wire};
use crate::{Error, Pass, Result};

impl Pass {
    /// Writes the labels, annotations, finalizers and owners of `wanted`, if they differ.
    pub(crate) async fn edit_metadata(&self, seen: &Arc<Stored>, wanted: &ObjectMeta) -> Result<Arc<Stored>> {
        let Some(metadata) = metadata_patch(&seen.metadata, wanted) else {
            return Ok(seen.clone());
        };
        let edited = self.merge(seen, json!({"metadata": metadata})).await?;
        if edited.is_deleting() && edited.metadata.finalizers.as_ref().is_none_or(Vec::is_empty) {
            self.cluster.deleted(&edited, &self.id);
        }
        Ok(edited)
    }

    pub(crate) async fn remove_finalizer(&self, seen: &Arc<Stored>, finalizer: &str) -> Result<()> {
        let mut metadata = seen.metadata.clone();
        metadata.finalizers.iter_mut().for_each(|all| all.retain(|it| it != finalizer));
        self.edit_metadata(seen, &metadata).await.map(drop)
    }

    pub(crate) async fn merge(&self, seen: &Stored, mut patch: Value) -> Result<Arc<Stored>> {
        self.confirm().await?;
        patch["metadata"]["resourceVersion"] = json!(seen.metadata.resource_version);
        let api = self.cluster.wire(self.resource(&seen.id)?, &seen.id.namespace);
        let params = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
        self.written(seen, "updating", api.patch(&seen.id.name, &params, &Patch::Merge(patch)).await)
    }

    pub(crate) async fn write_status(&self, seen: &Stored, status: &(impl Serialize + Sync)) -> Result<Arc<Stored>> {
        let resource = self.resource(&seen.id)?;
        self.confirm().await?;
        let types = Some(TypeMeta { api_version: resource.api_version.clone(), kind: resource.kind.clone() });
        let mut object = DynamicObject { types, metadata: seen.metadata.clone(), data: seen.body()?.into() };
        object.data["status"] = serde_json::to_value(status)?;
        let params = PostParams { field_manager: Some(MANAGER.into()), ..PostParams::default() };
        let api = self.cluster.wire(resource, &seen.id.namespace);
        self.written(seen, "writing the status of", api.replace_status(&seen.id.name, &params, &Wire(object)).await)
    }

    pub(crate) async fn delete(&self, seen: &Stored) -> Result<()> {
        self.delete_at(seen, None).await
    }

    pub(crate) async fn delete_at(&self, seen: &Stored, resource_version: Option<String>) -> Result<()> {
        if seen.is_deleting() {
            return Ok(());
        }
        self.confirm().await?;
        let preconditions = Preconditions { uid: seen.metadata.uid.clone(), resource_version };
        let params = DeleteParams::background().preconditions(preconditions);
        let api = self.cluster.api(self.resource(&seen.id)?, &seen.id.namespace);
        let reply = api.delete_opt(&seen.id.name, &params).await;
        let reply = reply.map_err(|error| Error::from_api(format!("deleting {}", seen.id), &error))?;
        tracing::debug!(object = %seen.id, "deleted");
        match reply.and_then(|it| it.left()).filter(|it| it.metadata.deletion_timestamp.is_some()) {
            Some(lingering) => drop(self.cluster.replied(&seen.id.kind, lingering, &self.id)),
            None => self.cluster.deleted(seen, &self.id),
        }
        Ok(())
    }

    fn written(&self, seen: &Stored, action: &str, reply: kube::Result<Wire>) -> Result<Arc<Stored>> {
        match reply {
            Ok(Wire(object)) => {
                self.doubts.lock().remove(&seen.id);
                // A write that changed nothing has no version of its own.
                if object.metadata.resource_version == seen.metadata.resource_version {
                    let unchanged = Arc::new(Stored::new(&seen.id.kind, object));
                    self.cluster.was_read(unchanged.clone(), &self.id);
                    return Ok(unchanged);
                }
                Ok(self.cluster.replied(&seen.id.kind, object, &self.id))
            }
            Err(kube::Error::Api(status)) if status.code == 404 => Err(Error::Conflict),
            Err(error) => Err(Error::from_api(format!("{action} {}", seen.id), &error)),
        }
    }

    pub(crate) fn resource(&self, id: &ObjectId) -> Result<&ApiResource> {
        let unwatched = || Error::stalled("InternalError", format!("the engine does not watch the kind of {id}"));
        self.cluster.kinds.get(&id.kind).map(|kind| &kind.watch.resource).ok_or_else(unwatched)
    }
}

fn metadata_patch(old: &ObjectMeta, new: &ObjectMeta) -> Option<Map<String, Value>> {
    let mut patch = Map::new();
    for (field, old, new) in [("labels", &old.labels, &new.labels), ("annotations", &old.annotations, &new.annotations)]
    {
        let none = BTreeMap::new();
        let (old, new) = (old.as_ref().unwrap_or(&none), new.as_ref().unwrap_or(&none));
        let changed = old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key));
        let changes: Map<String, Value> = changed.map(|key| (key.clone(), json!(new.get(key)))).collect();
        if !changes.is_empty() {
            patch.insert(field.into(), changes.into());
        }
    }
    if old.finalizers != new.finalizers {
        patch.insert("finalizers".into(), json!(new.finalizers));
    }
    if old.owner_references != new.owner_references {
        patch.insert("ownerReferences".into(), json!(new.owner_references));
    }
    (!patch.is_empty()).then_some(patch)
}
