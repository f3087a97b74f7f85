//! The Dataset that an operation works on, and the runtime that serves it.

use std::collections::BTreeSet;
use std::sync::Arc;

use forebay_api::names::{annotation, label};
use forebay_api::operation::CommonSpec;
use forebay_api::{Condition, Dataset};
use forebay_controller::{CachedObject, Context, Error, Kind, ObjectId, ReadContext, Result};
use forebay_core::cache::{EngineHandle, ResolvedRuntime, Settings};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Resource;
use kube::api::ObjectMeta;
use serde_json::from_value;

/// With this reason an operation's Jobs are deleted, so that they do not block the Dataset's deletion.
pub(super) const NOT_FOUND: &str = "TargetDatasetNotFound";
const NOT_READY: &str = "RuntimeNotReady";

/// The Dataset that owns the operation.
pub(super) fn id(metadata: &ObjectMeta, spec: CommonSpec) -> ObjectId {
    ObjectId::of::<Dataset>(metadata.namespace.as_deref().unwrap_or_default(), spec.dataset.name)
}

/// Keeps an operation from starting, and deletes the Job of one that has started.
pub(crate) fn stopped(message: impl Into<String>) -> Error {
    Error::waiting(NOT_FOUND, message)
}

/// False if another operator runs the Dataset's engine.
pub(super) fn is_served(id: &ObjectId, engines: &[EngineHandle], context: &ReadContext) -> bool {
    let dataset = context.peek_cached(id);
    let kind = dataset.as_deref().and_then(|dataset| dataset.annotation(annotation::RUNTIME_KIND));
    let is_served = engines.iter().any(|engine| kind.is_none_or(|kind| engine.kind().name() == kind));
    if !is_served {
        context.track(id);
    }
    is_served
}

/// The Dataset, unless it is being deleted.
pub(super) fn find(id: &ObjectId, context: &ReadContext) -> Result<Arc<CachedObject>> {
    require_not_deleting(context.track(id).ok_or_else(|| stopped(format!("{id} does not exist")))?)
}

fn require_not_deleting(object: Arc<CachedObject>) -> Result<Arc<CachedObject>> {
    if object.is_deleting() {
        return Err(stopped(format!("{} is being deleted", object.id)));
    }
    Ok(object)
}

/// The Dataset's runtime, as the last engine that serves it resolves it.
pub(super) async fn resolve_runtime(
    dataset: &CachedObject,
    engines: &[EngineHandle],
    settings: &Settings,
    context: &ReadContext,
) -> Result<ResolvedRuntime> {
    let ObjectId { namespace, name, .. } = &dataset.id;
    let kind = dataset.annotation(annotation::RUNTIME_KIND);
    let candidates: Vec<&EngineHandle> = engines.iter().filter(|engine| Some(engine.kind().name()) == kind).collect();
    let id = candidates.first().map(|engine| ObjectId::new(engine.kind().clone(), namespace, name));
    let missing = || Error::waiting(NOT_READY, format!("No runtime serves {}; create one of its name", dataset.id));
    let runtime = require_not_deleting(id.and_then(|id| context.track(&id)).ok_or_else(missing)?)?;
    for engine in candidates.iter().rev() {
        if engine.serves(&runtime, context).await.map_err(as_wait)? {
            return engine.resolve(dataset, &runtime, settings, context).await.map_err(as_wait);
        }
    }
    Err(Error::waiting(NOT_READY, format!("No engine serves {}", runtime.id)))
}

/// An error in the Dataset or its runtime does not fail an operation, which can still run once that is fixed.
fn as_wait(error: Error) -> Error {
    match error {
        Error::Stalled(cause) | Error::Waiting(cause) => Error::waiting(NOT_READY, cause.message),
        other => other,
    }
}

/// Fails unless the Dataset is ready at its current generation.
pub(super) fn require_ready(dataset: &CachedObject) -> Result<()> {
    let mut status = dataset.json()?["status"].take();
    let conditions: Vec<Condition> = from_value(status["conditions"].take()).unwrap_or_default();
    let is_current = status["observedGeneration"].as_i64() == dataset.metadata.generation;
    match Condition::find(&conditions, Condition::READY).filter(|_| is_current) {
        Some(ready) if ready.holds() => Ok(()),
        Some(ready) => Err(Error::waiting(NOT_READY, format!("{} is not ready: {}", dataset.id, ready.message))),
        None => Err(Error::waiting(NOT_READY, format!("{} is not ready yet", dataset.id))),
    }
}

/// Makes the Dataset the operation's owner, in place of one that an earlier spec named.
pub(super) fn set_owner(spec: CommonSpec, metadata: &mut ObjectMeta, context: &ReadContext) {
    let id = id(metadata, spec);
    if let Some(owners) = &mut metadata.owner_references {
        owners.retain(|owner| owner.kind != id.kind.name() || owner.name == id.name);
    }
    let is_in_namespace = ["", &id.namespace].contains(&spec.dataset.namespace);
    let Some(dataset) = context.peek_cached(&id).filter(|dataset| is_in_namespace && !dataset.is_deleting()) else {
        return;
    };
    if let Some(value) = dataset.label(label::DATASET_ID) {
        metadata.labels.get_or_insert_default().insert(label::DATASET_ID.into(), value.into());
    }
    if !owners(metadata).contains(&id) {
        metadata.owner_references.get_or_insert_default().push(OwnerReference {
            api_version: Dataset::api_version(&()).into(),
            kind: id.kind.to_string(),
            name: id.name,
            uid: dataset.metadata.uid.clone().unwrap_or_default(),
            ..OwnerReference::default()
        });
    }
}

/// The Datasets among an operation's owners.
pub(super) fn owners(metadata: &ObjectMeta) -> Vec<ObjectId> {
    let namespace = metadata.namespace.as_deref().unwrap_or_default();
    let owners = metadata.owner_references.iter().flatten();
    let datasets = owners.filter(|owner| owner.kind == Kind::of::<Dataset>().name());
    datasets.map(|owner| ObjectId::of::<Dataset>(namespace, &owner.name)).collect()
}

/// Adds the reconciled operation to the Dataset's `status.operationRef`, or removes it.
pub(super) async fn set_operation_ref(dataset: &ObjectId, is_listed: bool, context: &Context) -> Result<()> {
    let Some(dataset) = context.peek_cached(dataset) else { return Ok(()) };
    let ObjectId { kind, name, .. } = context.id();
    let mut status = dataset.parse_leniently::<Dataset>()?.0.status.unwrap_or_default();
    let listed = status.operation_ref.remove(kind.name()).unwrap_or_default();
    let mut names: BTreeSet<&str> = listed.split(',').filter(|name| !name.is_empty()).collect();
    let has_changed = if is_listed { names.insert(name) } else { names.remove(name.as_str()) };
    if !has_changed {
        return Ok(());
    }
    if !names.is_empty() {
        status.operation_ref.insert(kind.to_string(), Vec::from_iter(names).join(","));
    }
    status.show_migration();
    context.write_status(&dataset, &status).await.map(drop)
}
