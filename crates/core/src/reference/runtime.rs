//! The runtime that Forebay creates for a reference. It has an empty spec.

use std::time::Duration;

use forebay_api::names::label;
use forebay_api::names::reason::RUNTIME_PENDING;
use forebay_controller::{CachedObject, Context, Error, MANAGER, Result};
use kube::api::{ApiResource, DynamicObject};
use serde_json::json;

use super::address;

const APPLY_WINDOW: Duration = Duration::from_secs(5);
const NO_REFERENCE: &str = "NoLongerAReference";

/// In the reconcile of a Dataset that has no runtime: if it is a reference, creates one of kind `runtime`.
///
/// It then fails with a conflict, so that no missing runtime is reported.
#[crate::boxed]
pub async fn provide_runtime(runtime: Option<&ApiResource>, context: &Context) -> Result<()> {
    let Some(dataset) = context.peek_cached(context.id()).filter(|dataset| address::is_reference(dataset)) else {
        return Ok(());
    };
    let Some(resource) = runtime else {
        let problem = "a dataset:// reference needs the thin engine; add thin to the operator's --engines";
        return Err(Error::stalled_on("EngineDisabled", context.id(), format!("spec.mounts: {problem}")));
    };
    // Manifests for Fluid include the runtime, and their `kubectl apply` would fail if Forebay created it first.
    let is_new =
        dataset.metadata.creation_timestamp.as_ref().is_some_and(|created| !context.has_elapsed(created, APPLY_WINDOW));
    if is_new && !context.is_overdue(RUNTIME_PENDING) {
        return Err(Error::waiting(RUNTIME_PENDING, format!("Its {} is being made.", resource.kind)));
    }
    let mut object =
        DynamicObject::new(&context.id().name, resource).within(&context.id().namespace).data(json!({"spec": {}}));
    object.metadata.labels = Some([(label::MANAGED_BY.into(), MANAGER.into())].into());
    object.metadata.owner_references = Some(vec![context.owner_reference().clone()]);
    context.create(resource, object).await?;
    Err(Error::Conflict)
}

/// Whether Forebay created it, and nobody has filled it in since.
pub(super) fn is_provided(runtime: &CachedObject) -> bool {
    runtime.label(label::MANAGED_BY) == Some(MANAGER) && fields(runtime).is_empty()
}

/// The fields of its spec that are set.
pub(super) fn fields(runtime: &CachedObject) -> Vec<String> {
    let json = runtime.json().unwrap_or_default();
    json["spec"].as_object().into_iter().flatten().map(|(key, _)| key.clone()).collect()
}

/// Once its Dataset has mounts of its own, a runtime that Forebay created is deleted, to make room for the user's.
pub(super) async fn retire(context: &Context) -> Result<()> {
    let Some(runtime) = context.peek_cached(context.id()).filter(|runtime| is_provided(runtime)) else { return Ok(()) };
    // The same `kubectl apply` may be about to give it a profile.
    if !context.is_overdue(NO_REFERENCE) {
        return Err(Error::waiting(NO_REFERENCE, "The Dataset is no longer a reference."));
    }
    context.delete_if_unchanged(&runtime).await
}
