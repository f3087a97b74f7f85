//! Serves a Dataset whose mount is `dataset://`: it has a volume of its own, and the pods and cache of its source.

mod address;
pub(crate) mod runtime;
mod source;
mod validate;
mod volume;

use std::marker::PhantomData;

use async_trait::async_trait;
use forebay_api::names::reason::{IN_USE, VOLUME_IN_USE};
use forebay_api::status::RuntimeStatus;
use forebay_api::{Condition, Dataset};
use forebay_controller::{Context, Engine, Error, ReadContext, Readiness, Result, Stage, Watch};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::api::ObjectMeta;

use self::source::SHARING_DENIED;
use self::validate::Reference;
use crate::apply::rebind;
use crate::engine::runtime::RuntimeInterface;
use crate::objects::watches;
use crate::settings::Settings;
use crate::status::notices::FIELDS_IGNORED;
use crate::{pairing, sharing, status, teardown};

/// Serves the runtimes of kind `R` whose Datasets are references. Add it after the engine that serves the others.
pub struct References<R> {
    engine: &'static str,
    settings: Settings,
    runtime: PhantomData<fn() -> R>,
}

impl<R> References<R> {
    /// `engine` is the type in `status.runtimes`.
    pub fn new(engine: &'static str, settings: Settings) -> Self {
        Self { engine, settings, runtime: PhantomData }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum StageName {
    /// It has no objects, and waits for the source.
    Source,
    Pv,
    Pvc,
}

#[async_trait]
impl<R: RuntimeInterface> Engine for References<R> {
    type Resource = R;
    type Model = Reference;
    type StageName = StageName;

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::all::<Dataset>(), watches::pvs(), watches::pvcs()]
    }

    /// Existing objects stay with the engine that created them, whatever the Dataset has been changed to.
    async fn serves(&self, _runtime: &R, context: &ReadContext) -> Result<bool> {
        if let Some(pv) = context.applied::<PersistentVolume>().pop() {
            return Ok(sharing::source_of(&pv).is_some());
        }
        let Some(dataset) = pairing::dataset(context).filter(|_| context.applied::<DaemonSet>().is_empty()) else {
            return Ok(false);
        };
        let is_provided = || context.peek_cached(context.id()).is_some_and(|runtime| runtime::is_provided(&runtime));
        Ok(address::is_reference(&dataset) || is_provided())
    }

    async fn prepare(&self, runtime: &R, context: &Context) -> Result<()> {
        pairing::pair(runtime.meta(), context).await?;
        retire_if_no_reference(context).await?;
        delete_pvc_if_denied(&self.settings, context).await
    }

    fn set_metadata(&self, _runtime: &R, metadata: &mut ObjectMeta, context: &ReadContext) -> Result<()> {
        pairing::set_owner(metadata, context)
    }

    async fn validate(&self, _runtime: &R, context: &ReadContext) -> Result<Reference> {
        Reference::validate(&self.settings, context)
    }

    async fn setup(
        &self,
        _runtime: &R,
        reference: &mut Reference,
        _context: &ReadContext,
    ) -> Result<Vec<Stage<StageName>>> {
        let [pv, pvc] = volume::build(&reference.binding, &reference.source, &reference.sub_path)?;
        Ok(vec![
            Stage::new(StageName::Source, Vec::new()),
            Stage::new(StageName::Pv, vec![pv]),
            Stage::new(StageName::Pvc, vec![pvc]),
        ])
    }

    async fn before_apply(&self, stages: &[Stage<StageName>], reference: &Reference, context: &Context) -> Result<()> {
        for pv in stages.iter().filter(|stage| stage.name == StageName::Pv).flat_map(|stage| &stage.objects) {
            if let Some(cause) = volume::replacement_cause(pv, context)? {
                delete_volume(cause, context).await?;
            }
        }
        rebind::free_pv(&reference.binding, context).await
    }

    /// The source tracks only the PVs that it knows of, so it is requeued for a new one.
    async fn after_apply(
        &self,
        stage: &Stage<StageName>,
        _runtime: &R,
        reference: &mut Reference,
        context: &Context,
    ) -> Result<()> {
        let Reference { binding, source, .. } = reference;
        if stage.name == StageName::Pv
            && !source.status.dataset_ref.contains(&format!("{}/{}", binding.namespace, binding.name))
            && let Some(runtime) = source.runtime_id.as_ref().filter(|id| context.peek_cached(id).is_some())
        {
            context.enqueue(runtime);
        }
        Ok(())
    }

    async fn check_ready(
        &self,
        stage: &Stage<StageName>,
        _runtime: &mut R,
        reference: &Reference,
        context: &ReadContext,
    ) -> Result<Readiness> {
        match stage.name {
            StageName::Source => Ok(reference.source.readiness()),
            StageName::Pv | StageName::Pvc => status::volume::check(&stage.objects, context),
        }
    }

    fn complete_status(&self, runtime: &mut R, reference: Option<&Reference>, _outcome: &Result<()>) {
        mirror(runtime.status_mut(), reference);
    }

    fn warning_reason<'a>(&self, reason: &'a str) -> Option<&'a str> {
        status::warning_reason(reason)
    }

    async fn propagate_status(
        &self,
        runtime: &R,
        reference: Option<&Reference>,
        outcome: &Result<()>,
        context: &Context,
    ) -> Result<()> {
        let mut status = runtime.status().cloned().unwrap_or_default();
        // As with Fluid, the Dataset shows the source's mounts, and the runtime the reference.
        status.mounts = reference.map(|reference| reference.source.status.mounts.clone()).unwrap_or_default();
        let validated = reference.map(|reference| (&reference.binding, &reference.layout));
        status::dataset::update(self.engine, &status, validated, outcome, context).await
    }

    async fn cleanup(&self, metadata: &ObjectMeta, context: &Context) -> Result<()> {
        teardown::volume::remove(context).await?;
        teardown::release_dataset(metadata, R::FINALIZER, context).await
    }
}

/// Once the Dataset has mounts of its own, deletes the volume and the provided runtime, and ends the reconcile.
#[crate::boxed]
async fn retire_if_no_reference(context: &Context) -> Result<()> {
    let dataset = pairing::claimed(context).ok_or(Error::Conflict)?;
    if address::is_reference(&dataset) || dataset.parse_leniently::<Dataset>()?.1.is_err() {
        return Ok(());
    }
    delete_volume("spec.mounts has changed", context).await?;
    runtime::retire(context).await?;
    Err(Error::Conflict)
}

/// Deletes the PVC once the source has withdrawn the PV. A PV that remains has a lapsed grant, or an earlier source.
#[crate::boxed]
async fn delete_pvc_if_denied(settings: &Settings, context: &Context) -> Result<()> {
    let has_only_pvc = !context.applied::<PersistentVolumeClaim>().is_empty()
        && context.applied::<PersistentVolume>().iter().all(|pv| pv.is_deleting());
    let is_denied = || matches!(Reference::validate(settings, context), Err(Error::Stalled(cause)) if cause.reason == SHARING_DENIED);
    if has_only_pvc && is_denied() { teardown::volume::delete_pvc_now(context).await } else { Ok(()) }
}

/// A PV is immutable, so it is replaced. It cannot be deleted while pods use it.
#[crate::boxed]
async fn delete_volume(change: &str, context: &Context) -> Result<()> {
    teardown::volume::remove(context).await.map_err(|error| match error {
        Error::Stalled(cause) if cause.reason == IN_USE => {
            let namespace = &context.id().namespace;
            let name = &context.id().name;
            let message = format!("Dataset {namespace}/{name}: {change}, so its PVC must be replaced. {cause}");
            Error::stalled(VOLUME_IN_USE, message)
        }
        other => other,
    })
}

/// Keeps the runtime's own `Ready`, and takes the rest from the source.
fn mirror(status: &mut RuntimeStatus, reference: Option<&Reference>) {
    let mut mirror = reference.map(|reference| reference.source.mirror()).unwrap_or_default();
    mirror.observed_generation = status.observed_generation;
    let own = |condition: &&Condition| [Condition::READY, FIELDS_IGNORED].contains(&condition.type_.as_str());
    mirror.conditions.extend(status.conditions.iter().filter(own).cloned());
    status::runtime::record_layout(&mut mirror, reference.map(|reference| &reference.layout));
    mirror.mounts = Vec::from_iter(reference.map(|reference| {
        let mut mount = reference.mount.clone();
        mount.options.clear();
        mount.encrypt_options.clear();
        mount
    }));
    *status = mirror;
}
