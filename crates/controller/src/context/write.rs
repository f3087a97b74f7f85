//! Small writes to cached objects. Each fails with a conflict if the object has since changed or been replaced.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use kube::api::{
    Api, ApiResource, DeleteParams, DynamicObject, ObjectMeta, Patch, PatchParams, PostParams, Preconditions, TypeMeta,
};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::read::ReadContext;
use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::object_id::{MANAGER, ObjectId};
use crate::watch::{CachedObject, Wire};

/// Read and write access to the cluster, for one reconcile of one object.
pub struct Context(pub(crate) ReadContext);

impl Deref for Context {
    type Target = ReadContext;

    fn deref(&self) -> &ReadContext {
        &self.0
    }
}

impl Context {
    /// The context for a reconcile of `id`, and that object. `None` if it is gone.
    pub(crate) fn new(cluster: &Arc<Cluster>, id: &ObjectId) -> Option<(Self, Arc<CachedObject>)> {
        ReadContext::new(cluster, id).map(|(context, object)| (Self(context), object))
    }

    /// For requests that have no method here. Call [`ReadContext::verify_reads`] before a write.
    pub fn client(&self) -> &kube::Client {
        &self.cluster.client
    }

    /// [`Self::client`] for one kind. Its replies are untyped, so that no other parser of `K` is compiled.
    pub fn api<K: kube::Resource<DynamicType = ()>>(&self, namespace: &str) -> Api<DynamicObject> {
        self.cluster.api(&ApiResource::erase::<K>(&()), namespace)
    }

    /// Creates an object that the reconciled one does not own, and caches the reply.
    pub async fn create(&self, resource: &ApiResource, object: DynamicObject) -> Result<Arc<CachedObject>> {
        self.verify_reads().await?;
        let id = ObjectId::from_metadata(resource.into(), &object.metadata);
        let reply = self.cluster.api(resource, &id.namespace).create(&post_params(), &Wire(object)).await;
        let Wire(created) = reply.map_err(|error| Error::from_api(format!("creating {id}"), &error))?;
        Ok(self.cluster.record_write(&id.kind, created, &self.id))
    }

    /// Writes the labels, annotations, finalizers and owner references of `desired`, if they differ.
    #[crate::boxed]
    pub async fn patch_metadata(&self, object: &Arc<CachedObject>, desired: &ObjectMeta) -> Result<Arc<CachedObject>> {
        let Some(metadata) = metadata_patch(&object.metadata, desired) else {
            return Ok(object.clone());
        };
        let patched = self.merge_patch(object, json!({"metadata": metadata})).await?;
        if patched.is_deleting() && patched.metadata.finalizers.as_ref().is_none_or(Vec::is_empty) {
            self.cluster.record_delete(&patched, &self.id);
        }
        Ok(patched)
    }

    /// Edits the reconciled object's metadata. After a change it returns a conflict, so that the reconcile starts over.
    pub async fn patch_own_metadata(&self, edit: impl FnOnce(&mut ObjectMeta) + Send) -> Result<()> {
        let object = self.cluster.get(&self.id).ok_or(Error::Conflict)?;
        let mut metadata = object.metadata.clone();
        edit(&mut metadata);
        let patched = self.patch_metadata(&object, &metadata).await?;
        if patched.version == object.version { Ok(()) } else { Err(Error::Conflict) }
    }

    /// Removes one finalizer, if the object has it.
    pub async fn remove_finalizer(&self, object: &Arc<CachedObject>, finalizer: &str) -> Result<()> {
        let mut metadata = object.metadata.clone();
        if let Some(finalizers) = &mut metadata.finalizers {
            finalizers.retain(|other| other != finalizer);
        }
        self.patch_metadata(object, &metadata).await.map(drop)
    }

    /// Sends a JSON merge patch.
    #[crate::boxed]
    pub async fn merge_patch(&self, object: &CachedObject, mut patch: Value) -> Result<Arc<CachedObject>> {
        self.verify_reads().await?;
        patch["metadata"]["resourceVersion"] = json!(object.metadata.resource_version);
        let api = self.cluster.api(self.resource(&object.id.kind)?, &object.id.namespace);
        let params = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
        self.cache_reply(object, "updating", api.patch(&object.id.name, &params, &Patch::Merge(patch)).await)
    }

    /// Replaces the status subresource.
    pub async fn write_status(
        &self,
        object: &CachedObject,
        status: &(impl Serialize + Sync),
    ) -> Result<Arc<CachedObject>> {
        self.write_status_json(object, serde_json::to_value(status)?).await
    }

    #[crate::boxed]
    async fn write_status_json(&self, object: &CachedObject, status: Value) -> Result<Arc<CachedObject>> {
        let resource = self.resource(&object.id.kind)?;
        self.verify_reads().await?;
        let types = Some(TypeMeta { api_version: resource.api_version.clone(), kind: resource.kind.clone() });
        let mut updated = DynamicObject { types, metadata: object.metadata.clone(), data: object.body()?.into() };
        updated.data["status"] = status;
        let api = self.cluster.api(resource, &object.id.namespace);
        let reply = api.replace_status(&object.id.name, &post_params(), &Wire(updated)).await;
        self.cache_reply(object, "writing the status of", reply)
    }

    /// Deletes the object, unless it has been replaced by another of its name.
    #[crate::boxed]
    pub async fn delete(&self, object: &CachedObject) -> Result<()> {
        self.delete_with(object, None).await
    }

    /// Deletes the object, unless it has changed at all.
    pub async fn delete_if_unchanged(&self, object: &CachedObject) -> Result<()> {
        self.delete_with(object, object.metadata.resource_version.clone()).await
    }

    async fn delete_with(&self, object: &CachedObject, resource_version: Option<String>) -> Result<()> {
        if object.is_deleting() {
            return Ok(());
        }
        self.verify_reads().await?;
        let preconditions = Preconditions { uid: object.metadata.uid.clone(), resource_version };
        let params = DeleteParams::background().preconditions(preconditions);
        let api = self.cluster.api::<DynamicObject>(self.resource(&object.id.kind)?, &object.id.namespace);
        let reply = api.delete_opt(&object.id.name, &params).await;
        let reply = reply.map_err(|error| Error::from_api(format!("deleting {}", object.id), &error))?;
        tracing::debug!(object = %object.id, "deleted");
        match reply.and_then(|reply| reply.left()).filter(|live| live.metadata.deletion_timestamp.is_some()) {
            Some(terminating) => drop(self.cluster.record_write(&object.id.kind, terminating, &self.id)),
            None => self.cluster.record_delete(object, &self.id),
        }
        Ok(())
    }

    fn cache_reply(&self, before: &CachedObject, action: &str, reply: kube::Result<Wire>) -> Result<Arc<CachedObject>> {
        match reply {
            Ok(Wire(after)) => {
                self.unverified_reads.lock().remove(&before.id);
                // A write that changed nothing has no resource version of its own.
                if after.metadata.resource_version == before.metadata.resource_version {
                    let unchanged = self.cluster.to_cached(&before.id.kind, after);
                    self.cluster.record_read(unchanged.clone(), &self.id);
                    return Ok(unchanged);
                }
                Ok(self.cluster.record_write(&before.id.kind, after, &self.id))
            }
            Err(kube::Error::Api(status)) if status.code == 404 => Err(Error::Conflict),
            Err(error) => Err(Error::from_api(format!("{action} {}", before.id), &error)),
        }
    }
}

fn post_params() -> PostParams {
    PostParams { field_manager: Some(MANAGER.into()), ..PostParams::default() }
}

fn metadata_patch(old: &ObjectMeta, new: &ObjectMeta) -> Option<Map<String, Value>> {
    let mut patch = Map::new();
    for (field, old, new) in [("labels", &old.labels, &new.labels), ("annotations", &old.annotations, &new.annotations)]
    {
        let empty = BTreeMap::new();
        let old = old.as_ref().unwrap_or(&empty);
        let new = new.as_ref().unwrap_or(&empty);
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
