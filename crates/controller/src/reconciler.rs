//! One reconcile of one object, for any [`Engine`].

use std::sync::Arc;

use async_trait::async_trait;
use forebay_api::{Condition, ManagedResource, ObservedStatus};
use futures::future::join_all;
use kube::Resource;
use kube::runtime::events::EventType;

use crate::context::Context;
use crate::desired::Manifest;
use crate::drift::Drift;
use crate::engine::{Engine, Readiness, Stage};
use crate::error::{Error, Result};
use crate::object_id::ObjectId;
use crate::watch::CachedObject;

/// An [`Engine`] with its types erased.
#[async_trait]
pub(crate) trait Reconcile: Send + Sync {
    async fn reconcile(&self, object: Arc<CachedObject>, context: &Context) -> Result<()>;
}

#[async_trait]
impl<E: Engine> Reconcile for E {
    async fn reconcile(&self, object: Arc<CachedObject>, context: &Context) -> Result<()> {
        let (resource, spec) = object.parse_leniently::<E::Resource>()?;
        if !self.serves(&resource, context).await? {
            return self.release(&resource, context).await;
        }
        let mut reconciler = Reconciler::new(self, object, resource, context);
        let outcome = if reconciler.object.is_deleting() {
            match reconciler.finalize().await {
                Ok(()) => return Ok(()),
                blocked => blocked,
            }
        } else {
            reconciler.converge(spec).await
        };
        reconciler.update_status(outcome).await
    }
}

pub(crate) struct Reconciler<'a, E: Engine> {
    engine: &'a E,
    context: &'a Context,
    /// The resource as it was last read or written.
    object: Arc<CachedObject>,
    old_status: Option<<E::Resource as ManagedResource>::Status>,
    /// The resource, with the status that this reconcile will write.
    pub resource: E::Resource,
    model: Option<E::Model>,
}

impl<'a, E: Engine> Reconciler<'a, E> {
    pub fn new(engine: &'a E, object: Arc<CachedObject>, resource: E::Resource, context: &'a Context) -> Self {
        Self { engine, context, object, old_status: resource.status().cloned(), resource, model: None }
    }

    /// Validate, build, apply, check. `spec` is the result of parsing the spec.
    async fn converge(&mut self, spec: Result<()>) -> Result<()> {
        let Self { engine, context, .. } = *self;
        self.prepare().await?;
        spec?;
        let mut model = engine.validate(&self.resource, context).await?;
        let stages = engine.setup(&self.resource, &mut model, context).await?;
        engine.before_apply(&stages, &model, context).await?;
        let model = self.model.insert(model);

        // Every stage is compared before any is applied, so that an edit which cannot be applied changes nothing.
        let diffs = stages.iter().map(|stage| Diff::new(stage, context)).collect::<Result<Vec<_>>>()?;
        let mut not_ready = None;
        for (stage, diff) in stages.iter().zip(diffs) {
            let may_create = not_ready.is_none() || engine.was_set_up(&stage.name, &self.resource);
            if engine.should_setup(&stage.name, &self.resource, diff.drift()) {
                diff.apply(may_create, context).await?;
            }
            if !may_create && diff.drift() == Drift::Missing {
                continue;
            }
            engine.after_apply(stage, &self.resource, model, context).await?;
            if let Readiness::NotReady(cause) = engine.check_ready(stage, &mut self.resource, model, context).await? {
                not_ready.get_or_insert(cause);
            }
        }
        context.prune(&stages.iter().flat_map(object_ids).collect::<Vec<_>>()).await?;

        match not_ready {
            Some(cause) => Err(Error::Waiting(cause)),
            None => engine.finish(&mut self.resource, model, context).await,
        }
    }

    /// Runs the engine's `prepare`, and writes the resource's own metadata and finalizer.
    pub async fn prepare(&mut self) -> Result<()> {
        self.engine.prepare(&self.resource, self.context).await?;
        let mut metadata = self.object.metadata.clone();
        self.engine.set_metadata(&self.resource, &mut metadata, self.context)?;
        if let Some(finalizer) = E::Resource::FINALIZER.filter(|finalizer| !self.object.has_finalizer(finalizer)) {
            metadata.finalizers.get_or_insert_default().push(finalizer.into());
        }
        self.object = self.context.patch_metadata(&self.object, &metadata).await?;
        Ok(())
    }

    /// Runs the engine's `cleanup`, and removes the finalizer.
    async fn finalize(&self) -> Result<()> {
        let Self { engine, context, object, .. } = self;
        let Some(finalizer) = E::Resource::FINALIZER.filter(|finalizer| object.has_finalizer(finalizer)) else {
            return Ok(());
        };
        context.verify_reads().await?;
        engine.cleanup(&object.metadata, context).await?;
        // The cleanup may have removed the finalizer already.
        if let Some(live) = context.peek_cached(&object.id).filter(|live| live.metadata.uid == object.metadata.uid) {
            context.remove_finalizer(&live, finalizer).await?;
        }
        tracing::info!("cleaned up");
        Ok(())
    }

    /// Writes the status once, if it changed, whatever the outcome. Then deletes the resource if it has expired.
    ///
    /// If the write conflicts, the object is requeued, and the next reconcile works the status out from its new version.
    async fn update_status(mut self, outcome: Result<()>) -> Result<()> {
        let Self { engine, context, .. } = self;
        let ready = match &outcome {
            Ok(()) => Condition::new(Condition::READY, true, "Ready", format!("The {} is ready.", context.id().kind)),
            Err(Error::Conflict) => return outcome,
            Err(Error::Waiting(cause)) if E::HIDES_SHORT_WAITS && !context.is_overdue(cause.reason) => return outcome,
            Err(Error::Stalled(cause) | Error::Waiting(cause) | Error::Transient(cause)) => cause.not_ready(),
        };
        if self.object.is_deleting() || matches!(outcome, Err(Error::Stalled(_) | Error::Transient(_))) {
            engine.observe(&mut self.resource, context).await?;
        }
        let generation = self.resource.meta().generation;
        self.resource.status_mut().set_ready(generation, ready);
        engine.complete_status(&mut self.resource, self.model.as_ref(), &outcome);
        if let Some(status) = self.resource.status().filter(|status| Some(*status) != self.old_status.as_ref()) {
            self.object = context.write_status(&self.object, status).await?;
            if E::HIDES_SHORT_WAITS || !matches!(outcome, Err(Error::Waiting(_))) {
                self.report_transition(status.conditions()).await;
            }
        }
        engine.propagate_status(&self.resource, self.model.as_ref(), &outcome, context).await?;
        if !self.object.is_deleting() && engine.is_expired(&self.resource, context)? {
            context.delete_if_unchanged(&self.object).await?;
            // An own write requeues nothing, and the finalizer has yet to be removed.
            return Err(Error::Conflict);
        }
        outcome
    }

    /// Logs a changed `Ready` condition, with a Warning event if it is a failure. An idle operator sends no events.
    async fn report_transition(&self, conditions: &[Condition]) {
        let old_conditions = self.old_status.as_ref().map(ObservedStatus::conditions).unwrap_or_default();
        let Some(ready) = Condition::changed_ready(old_conditions, conditions) else { return };
        if ready.holds() {
            tracing::info!("ready");
        } else if let Some(reason) = self.engine.warning_reason(&ready.reason) {
            tracing::warn!(reason = ready.reason, "{}", ready.message);
            self.context.record_event(&self.object, EventType::Warning, reason, &ready.message).await;
        } else {
            tracing::info!("{}", ready.message);
        }
    }
}

fn object_ids<S>(stage: &Stage<S>) -> impl Iterator<Item = &ObjectId> {
    stage.objects.iter().map(|object| object.id()).chain(&stage.kept)
}

/// A stage's objects, each with how its live object differs.
struct Diff(Vec<(Manifest, Drift)>);

impl Diff {
    fn new<S>(stage: &Stage<S>, context: &Context) -> Result<Self> {
        let mut objects = Vec::new();
        for desired in &stage.objects {
            let manifest = context.manifest(desired)?;
            let drift = context.drift(&manifest)?;
            objects.push((manifest, drift));
        }
        Ok(Self(objects))
    }

    fn drift(&self) -> Drift {
        self.0.iter().map(|(_, drift)| *drift).max().unwrap_or(Drift::None)
    }

    async fn apply(&self, may_create: bool, context: &Context) -> Result<()> {
        let is_forced = self.drift() == Drift::None;
        let due = self.0.iter().filter(|(manifest, drift)| match drift {
            Drift::None => is_forced && !context.has_written(&manifest.id),
            Drift::Changed => true,
            Drift::Missing => may_create,
        });
        join_all(due.map(|(manifest, _)| context.apply_manifest(manifest))).await.into_iter().collect()
    }
}
