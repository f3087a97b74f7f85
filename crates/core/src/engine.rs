//! The steps of a pass that differ between engines.

use async_trait::async_trait;
use kube::api::ObjectMeta;

use crate::status::RuntimeStore;
use crate::{Cause, Desired, Drift, Pass, Result, RuntimeInterface, Watch};

/// Whether a stage's objects do their job.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Readiness {
    /// They do.
    Ready,
    /// They do not. Later stages are kept up to date, and not yet created.
    NotReady(Cause),
}

/// Serves one kind of resource. The reconciler calls the methods in the order in which they stand here.
///
/// An engine keeps no state between passes, and any pass may be cut short and run again.
#[async_trait]
pub trait Engine: Send + Sync + 'static {
    /// The resource served.
    type Runtime: RuntimeInterface;
    /// The validated settings that objects are made from.
    type Model: Send + Sync;
    /// A group of objects that is set up and checked together.
    type Stage: Copy + Send + Sync;

    /// Whether an [`crate::Error::Waiting`] goes unreported for its first second. If not, it brings no warning.
    const HIDES_SHORT_WAITS: bool = true;

    /// The kinds that [`Self::setup`] makes, and others that are worth keeping in memory.
    fn watches(&self) -> Vec<Watch> {
        Vec::new()
    }

    /// False if something else looks after this object. The pass then ends with no write.
    async fn serves(&self, _runtime: &Self::Runtime, _pass: &Pass) -> Result<bool> {
        Ok(true)
    }

    /// Edits the runtime's labels, annotations and owners. They are written together with the finalizer.
    async fn adopt(&self, _metadata: &mut ObjectMeta, _pass: &Pass) -> Result<()> {
        Ok(())
    }

    /// Validates the spec and all that it refers to. After an error, nothing is applied or pruned.
    async fn resolve(&self, runtime: &Self::Runtime, pass: &Pass) -> Result<Self::Model>;

    /// The stages, in order.
    fn stages(&self, _model: &Self::Model) -> Vec<Self::Stage> {
        Vec::new()
    }

    /// The objects that a stage consists of. Those made earlier and no longer returned are deleted.
    fn setup(&self, _stage: Self::Stage, _model: &Self::Model) -> Result<Vec<Desired>> {
        Ok(Vec::new())
    }

    /// Whether to apply a stage, given how its live objects differ from those of [`Self::setup`].
    fn should_setup(&self, _stage: Self::Stage, _runtime: &Self::Runtime, drift: Drift) -> bool {
        drift != Drift::None
    }

    /// Whether the stage has existed before. Its missing objects are then made even while an earlier stage is unready.
    fn was_set_up(&self, _stage: Self::Stage, _runtime: &Self::Runtime) -> bool {
        false
    }

    /// Judges a stage by its live objects. What is written to `store` goes out with the pass's one status write.
    async fn check_ready(
        &self,
        _stage: Self::Stage,
        _model: &Self::Model,
        _store: &dyn RuntimeStore<Self::Runtime>,
        _pass: &Pass,
    ) -> Result<Readiness> {
        Ok(Readiness::Ready)
    }

    /// Does what is left once all stages are ready, such as talking to the running engine.
    async fn sync(&self, _model: &Self::Model, _runtime: &mut Self::Runtime, _pass: &Pass) -> Result<()> {
        Ok(())
    }

    /// Brings the status up to date from the live objects alone, in a pass that failed or that is a deletion.
    async fn observe(&self, _store: &dyn RuntimeStore<Self::Runtime>, _pass: &Pass) -> Result<()> {
        Ok(())
    }

    /// Has the last word on the runtime's status, whatever the outcome. `Ready` is already set.
    fn status(&self, _runtime: &mut Self::Runtime, _model: Option<&Self::Model>, _outcome: &Result<()>) {}

    /// Passes the outcome on to other objects, after the runtime's status is written.
    async fn publish(
        &self,
        _runtime: &Self::Runtime,
        _model: Option<&Self::Model>,
        _outcome: &Result<()>,
        _pass: &Pass,
    ) -> Result<()> {
        Ok(())
    }

    /// Runs in the place of `adopt` to `sync` once the runtime is being deleted. It gets no spec, since that may be invalid.
    async fn cleanup(&self, _metadata: &ObjectMeta, _pass: &Pass) -> Result<()> {
        Ok(())
    }
}
