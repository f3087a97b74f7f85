//! Server-side apply and pruning. Neither ever touches an object that Forebay did not create.

use std::sync::Arc;

use kube::api::{DynamicObject, Patch, PatchParams};
use serde_json::{Value, json};

use super::read::ReadContext;
use super::write::Context;
use crate::desired::{Desired, Manifest, digest};
use crate::drift::{Drift, contains};
use crate::error::{Error, Result};
use crate::object_id::{MANAGER, ObjectId};
use crate::watch::{CachedObject, Wire, take_ownership};

impl ReadContext {
    pub(crate) fn manifest(&self, desired: &Desired) -> Result<Manifest> {
        self.resource(&desired.id().kind)?;
        desired.to_manifest(&self.id, &self.owner_reference)
    }

    /// Fails if the live object has another owner, or differs in an immutable field.
    pub(crate) fn drift(&self, manifest: &Manifest) -> Result<Drift> {
        let Some(live) = self.cluster.get(&manifest.id) else {
            return Ok(Drift::Missing);
        };
        self.require_owned(&live)?;
        let json = live.json()?;
        for (pointer, source) in &manifest.options.immutable {
            let [live, desired] = [&json, &manifest.body].map(|object| object.pointer(pointer).unwrap_or(&Value::Null));
            if !contains(live, desired) || !contains(desired, live) {
                let message = format!(
                    "{source} cannot change while {} exists; undo the edit, or delete {} and create it again",
                    manifest.id, self.id
                );
                return Err(Error::stalled("ImmutableField", message));
            }
        }
        let is_up_to_date = matches(&json, manifest)
            || self.state.lock().mutated.get(&manifest.id).is_some_and(|hash| *hash == hash_both(json, manifest));
        Ok(if is_up_to_date && !live.has_manual_edits { Drift::None } else { Drift::Changed })
    }

    /// Whether this process has written the object, and has not merely found it.
    pub(crate) fn has_written(&self, id: &ObjectId) -> bool {
        self.cluster.informers.get(&id.kind).is_some_and(|informer| informer.store.lock().was_written(id))
    }
}

impl Context {
    /// Applies one object outside the stages, if it differs. Pruning deletes it unless a stage keeps it.
    pub async fn apply(&self, desired: &Desired) -> Result<()> {
        let manifest = self.manifest(desired)?;
        if self.drift(&manifest)? == Drift::None { Ok(()) } else { self.apply_manifest(&manifest).await }
    }

    #[crate::boxed]
    pub(crate) async fn apply_manifest(&self, manifest: &Manifest) -> Result<()> {
        let live = match self.cluster.get(&manifest.id) {
            Some(live) => self.require_owned(&live).map(|()| live)?,
            // The watch sees only Forebay's objects, so a first write must fail if the name is taken. An apply with a
            // resource version that no object has either creates or conflicts.
            None => match self.send(manifest, "resourceVersion", "1").await {
                Err(Error::Conflict) => self.require_available(&manifest.id).await?.ok_or(Error::Conflict)?,
                created => return created,
            },
        };
        if live.has_manual_edits {
            self.take_over_manual_edits(&live).await?;
        }
        self.send(manifest, "uid", live.metadata.uid.as_deref().unwrap_or_default()).await
    }

    async fn send(&self, manifest: &Manifest, precondition: &str, value: &str) -> Result<()> {
        self.verify_reads().await?;
        let id = &manifest.id;
        let informer = self.cluster.informers.get(&id.kind).ok_or(Error::Conflict)?;
        let before = self.cluster.get(id);
        let mut body = manifest.body.clone();
        body["metadata"][precondition] = value.into();
        self.fill_secret_values(manifest, &mut body).await?;
        let api = self.cluster.api(&manifest.resource, &id.namespace);
        // An apply refuses unknown fields anyway. To validate, the server would parse it a second time, as YAML.
        let params = PatchParams::apply(MANAGER).force().validation_ignore();
        let Wire(reply) = api.patch(&id.name, &params, &Patch::Apply(body)).await.map_err(|error| {
            informer.store.lock().on_failed_write();
            let explained = manifest.options.explain_error.and_then(|explain| explain(id, &error));
            explained.unwrap_or_else(|| Error::from_api(format!("applying {id}"), &error))
        })?;
        tracing::debug!(object = %id, "applied");
        let live = match before.filter(|before| before.metadata.resource_version == reply.metadata.resource_version) {
            Some(unchanged) => {
                self.cluster.record_unchanged_write(unchanged.clone(), &self.id);
                unchanged.json()?
            }
            None => self.cluster.record_write(&id.kind, reply, &self.id).json()?,
        };
        if informer.watch.transform.is_none() && !matches(&live, manifest) {
            self.state.lock().mutated.insert(id.clone(), hash_both(live, manifest));
        }
        Ok(())
    }

    async fn fill_secret_values(&self, manifest: &Manifest, body: &mut Value) -> Result<()> {
        let api = self.cluster.api::<DynamicObject>(&manifest.resource, &manifest.id.namespace);
        for values in manifest.options.secret_values.chunk_by(|a, b| a.secret == b.secret) {
            let name = &values[0].secret;
            let secret = api.get_opt(name).await;
            let secret = secret.map_err(|error| Error::from_api(format!("reading Secret {name}"), &error))?;
            let mut secret = secret.ok_or(Error::Conflict)?;
            for value in values {
                let text = secret.data["data"][&value.key].take();
                body["data"][&value.file] = Some(text).filter(Value::is_string).ok_or(Error::Conflict)?;
            }
        }
        Ok(())
    }

    async fn take_over_manual_edits(&self, cached: &CachedObject) -> Result<()> {
        // The cache keeps no managed fields.
        let api = self.cluster.api::<DynamicObject>(self.resource(&cached.id.kind)?, &cached.id.namespace);
        let live = api.get_opt(&cached.id.name).await;
        let live = live.map_err(|error| Error::from_api(format!("reading {}", cached.id), &error))?;
        let live = live.filter(|live| live.metadata.resource_version == cached.metadata.resource_version);
        let entries = take_ownership(live.ok_or(Error::Conflict)?.metadata.managed_fields.unwrap_or_default());
        self.merge_patch(cached, json!({"metadata": {"managedFields": entries}})).await.map(drop)
    }

    /// Deletes the objects that were applied for the reconciled object and are not in `kept`.
    #[crate::boxed]
    pub async fn prune(&self, kept: &[&ObjectId]) -> Result<()> {
        let applied = self.watched_kinds().flat_map(|kind| self.applied_objects(kind));
        let obsolete: Vec<Arc<CachedObject>> = applied
            .filter(|object| object.has_owner_uid(&self.owner_reference.uid) && !kept.contains(&&object.id))
            .collect();
        futures::future::join_all(obsolete.iter().map(|object| self.delete(object))).await.into_iter().collect()
    }
}

fn matches(live: &Value, manifest: &Manifest) -> bool {
    let mut fields = manifest.body.as_object().into_iter().flatten();
    fields.all(|(key, desired)| ["apiVersion", "kind"].contains(&key.as_str()) || contains(&live[key], desired))
}

fn hash_both(mut live: Value, manifest: &Manifest) -> String {
    live["status"] = Value::Null;
    live["metadata"]["resourceVersion"] = Value::Null;
    digest(&format!("{}{live}", manifest.hash()))
}
