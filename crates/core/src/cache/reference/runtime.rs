//! The runtime that Forebay makes for a reference. It has an empty spec.

use std::time::Duration;

use forebay_api::names::label;
use kube::api::{ApiResource, DynamicObject, PostParams};
use serde_json::json;

use super::address::refers;
use crate::watch::{MANAGER, Stored};
use crate::{Error, Pass, Result};

const NEW_FOR: Duration = Duration::from_secs(5);
const RUNTIME_PENDING: &str = "RuntimePending";
const NO_REFERENCE: &str = "NoLongerAReference";

/// In a pass over a Dataset that has no runtime: does nothing unless it is a reference, and else makes one of kind `runtime`.
///
/// It then fails, so that the pass ends with no word of a missing runtime.
pub async fn provide_runtime(runtime: Option<&ApiResource>, pass: &Pass) -> Result<()> {
    let Some(dataset) = pass.cluster.get(&pass.id).filter(|it| refers(it)) else { return Ok(()) };
    let Some(resource) = runtime else {
        let problem = "a dataset:// reference needs the thin engine; add thin to the operator's --engines";
        return Err(Error::stalled("EngineDisabled", format!("{}: spec.mounts: {problem}", pass.id)));
    };
    // Manifests for Fluid bring the runtime along, and their `kubectl apply` would fail if we came first.
    let is_new = dataset.metadata.creation_timestamp.as_ref().is_some_and(|it| !pass.has_passed(it, NEW_FOR));
    if is_new && pass.overdue != Some(RUNTIME_PENDING) {
        return Err(Error::waiting(RUNTIME_PENDING, format!("Its {} is being made.", resource.kind)));
    }
    let mut object = DynamicObject::new(&pass.id.name, resource).data(json!({"spec": {}}));
    object.metadata.labels = Some([(label::MANAGED_BY.into(), MANAGER.into())].into());
    object.metadata.owner_references = Some(vec![pass.reference.clone()]);
    let params = PostParams { field_manager: Some(MANAGER.into()), ..PostParams::default() };
    pass.confirm().await?;
    let made = pass.cluster.api(resource, &pass.id.namespace).create(&params, &object).await;
    let made =
        made.map_err(|error| Error::from_api(format!("creating the {} of {}", resource.kind, pass.id), &error))?;
    pass.cluster.replied(&resource.kind, made, &pass.id);
    Err(Error::Conflict)
}

/// Whether we made it, and nobody has filled it in since.
pub(super) fn is_provided(runtime: &Stored) -> bool {
    runtime.label(label::MANAGED_BY) == Some(MANAGER) && fields(runtime).is_empty()
}

/// The fields of its spec that are set.
pub(super) fn fields(runtime: &Stored) -> Vec<String> {
    let json = runtime.json().unwrap_or_default();
    json["spec"].as_object().into_iter().flatten().map(|(key, _)| key.clone()).collect()
}

/// Once its Dataset has mounts of its own, a runtime that we made makes way for a real one.
pub(super) async fn retire(pass: &Pass) -> Result<()> {
    let Some(runtime) = pass.cluster.get(&pass.id).filter(|it| is_provided(it)) else { return Ok(()) };
    // The same `kubectl apply` may be about to give it a profile.
    if pass.overdue != Some(NO_REFERENCE) {
        return Err(Error::waiting(NO_REFERENCE, "The Dataset is no longer a reference."));
    }
    pass.delete_at(&runtime, runtime.metadata.resource_version.clone()).await
}
