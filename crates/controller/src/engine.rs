//! The steps of a reconcile that differ between kinds.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use forebay_api::ManagedResource;
use kube::api::ObjectMeta;
use prometheus_client::encoding::DescriptorEncoder;

use crate::context::{Context, ReadContext};
use crate::desired::Desired;
use crate::drift::Drift;
use crate::error::{Cause, Result};
use crate::object_id::ObjectId;
use crate::watch::{CachedObject, Watch};

/// Whether a stage's objects work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    /// They do.
    Ready,
    /// They do not. The objects of later stages are updated, but not yet created.
    NotReady(Cause),
}

/// Objects that are applied and checked together.
#[derive(Clone, Debug)]
pub struct Stage<S> {
    /// Which stage this is, with whatever its later steps need to know.
    pub name: S,
    /// The objects to apply.
    pub objects: Vec<Desired>,
    /// Existing objects to leave as they are. Any other object that was applied earlier is pruned.
    pub kept: Vec<ObjectId>,
}

impl<S> Stage<S> {
    /// A stage that keeps nothing else.
    pub fn new(name: S, objects: Vec<Desired>) -> Self {
        Self { name, objects, kept: Vec::new() }
    }
}

/// Writes metrics about all cached objects of an engine's kind, at each scrape.
pub type MetricsEncoder = fn(&[Arc<CachedObject>], &mut DescriptorEncoder) -> fmt::Result;

/// Reconciles one kind of resource. The reconciler calls the methods in the order in which they are declared.
///
/// A method with a [`ReadContext`] cannot write. Any reconcile may be interrupted and run again.
#[async_trait]
pub trait Engine: Send + Sync + 'static {
    /// The resource that it reconciles.
    type Resource: ManagedResource;
    /// The validated settings that objects are built from.
    type Model: Send + Sync;
    /// Tells its [`Stage`]s apart.
    type StageName: Send + Sync;

    /// Whether an [`crate::Error::Waiting`] goes unreported for its first second. If not, it gets no Warning event.
    const HIDES_SHORT_WAITS: bool = true;

    /// The kinds that [`Self::setup`] returns, and others to keep in the cache.
    fn watches(&self) -> Vec<Watch> {
        Vec::new()
    }

    /// Metrics about the resources.
    fn metrics(&self) -> Option<MetricsEncoder> {
        None
    }

    /// False if another engine or operator is responsible for this object.
    async fn serves(&self, _resource: &Self::Resource, _context: &ReadContext) -> Result<bool> {
        Ok(true)
    }

    /// Removes what was created for an object that is no longer served. The reconcile ends here.
    async fn release(&self, _resource: &Self::Resource, _context: &Context) -> Result<()> {
        Ok(())
    }

    /// Makes the writes to other objects that must happen even if the spec is invalid, such as a claim on one.
    async fn prepare(&self, _resource: &Self::Resource, _context: &Context) -> Result<()> {
        Ok(())
    }

    /// Sets the resource's own labels, annotations and owner references. They are written together with the finalizer.
    fn set_metadata(
        &self,
        _resource: &Self::Resource,
        _metadata: &mut ObjectMeta,
        _context: &ReadContext,
    ) -> Result<()> {
        Ok(())
    }

    /// Validates the spec and all that it refers to. After an error, nothing is applied or pruned.
    async fn validate(&self, resource: &Self::Resource, context: &ReadContext) -> Result<Self::Model>;

    /// Builds the objects that the resource consists of, in stages.
    async fn setup(
        &self,
        _resource: &Self::Resource,
        _model: &mut Self::Model,
        _context: &ReadContext,
    ) -> Result<Vec<Stage<Self::StageName>>> {
        Ok(Vec::new())
    }

    /// Makes the writes that an apply cannot, such as deleting an immutable object that has to be replaced.
    async fn before_apply(
        &self,
        _stages: &[Stage<Self::StageName>],
        _model: &Self::Model,
        _context: &Context,
    ) -> Result<()> {
        Ok(())
    }

    /// Whether to apply a stage, given how its live objects differ from the desired ones.
    ///
    /// If true although nothing differs, the objects that this process has only found, and never written, are applied.
    fn should_setup(&self, _stage: &Self::StageName, _resource: &Self::Resource, drift: Drift) -> bool {
        drift != Drift::None
    }

    /// Whether the stage has existed before. If so, its missing objects are recreated even while an earlier one is not ready.
    fn was_set_up(&self, _stage: &Self::StageName, _resource: &Self::Resource) -> bool {
        false
    }

    /// Acts on a stage's live objects, such as replacing a stuck pod or starting a call to a running one.
    async fn after_apply(
        &self,
        _stage: &Stage<Self::StageName>,
        _resource: &Self::Resource,
        _model: &mut Self::Model,
        _context: &Context,
    ) -> Result<()> {
        Ok(())
    }

    /// Checks a stage's live objects, and records their state in `resource`'s status.
    async fn check_ready(
        &self,
        _stage: &Stage<Self::StageName>,
        _resource: &mut Self::Resource,
        _model: &Self::Model,
        _context: &ReadContext,
    ) -> Result<Readiness> {
        Ok(Readiness::Ready)
    }

    /// Does what is left once all stages are ready.
    async fn finish(&self, _resource: &mut Self::Resource, _model: &Self::Model, _context: &Context) -> Result<()> {
        Ok(())
    }

    /// Records the live objects' state in the status without a model, after an error or during deletion.
    async fn observe(&self, _resource: &mut Self::Resource, _context: &ReadContext) -> Result<()> {
        Ok(())
    }

    /// Completes the status before its one write, whatever the outcome. `Ready` is already set.
    ///
    /// There is a model only if every step up to [`Self::before_apply`] has succeeded.
    fn complete_status(&self, _resource: &mut Self::Resource, _model: Option<&Self::Model>, _outcome: &Result<()>) {}

    /// The reason of the Warning event for a `Ready=False` with this reason. `None` for one that is no failure.
    fn warning_reason<'a>(&self, reason: &'a str) -> Option<&'a str> {
        Some(reason)
    }

    /// Reports the outcome on other objects, after the resource's status is written.
    async fn propagate_status(
        &self,
        _resource: &Self::Resource,
        _model: Option<&Self::Model>,
        _outcome: &Result<()>,
        _context: &Context,
    ) -> Result<()> {
        Ok(())
    }

    /// Whether the resource has outlived its TTL, given the status that was just written. The reconciler then deletes it.
    fn is_expired(&self, _resource: &Self::Resource, _context: &ReadContext) -> Result<bool> {
        Ok(false)
    }

    /// Replaces `prepare` to `finish` while the resource is being deleted. It gets no spec, since that may be invalid.
    async fn cleanup(&self, _metadata: &ObjectMeta, _context: &Context) -> Result<()> {
        Ok(())
    }
}
