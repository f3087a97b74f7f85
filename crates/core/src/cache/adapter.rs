//! Makes an [`Engine`] of a [`CacheEngine`].

use async_trait::async_trait;
use forebay_api::names::annotation;
use forebay_api::{Dataset, Naming};
use k8s_openapi::api::apps::v1::{DaemonSet, StatefulSet};
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolume, PersistentVolumeClaim, Pod};
use kube::Resource;
use kube::api::ObjectMeta;

use super::{Binding, CacheEngine, Layout, Settings, nodes, pairing, parts, report, teardown, volume};
use crate::objects::digest;
use crate::status::RuntimeStore;
use crate::{Desired, Drift, Engine, Error, Pass, Readiness, Result, RuntimeInterface, Watch};

/// A cache engine with all that core adds to it. Hand it to [`crate::Operator::add`].
pub struct Cached<E> {
    engine: E,
    settings: Settings,
}

impl<E: CacheEngine> Cached<E> {
    /// Wraps `engine`.
    pub fn new(engine: E, settings: Settings) -> Self {
        Self { engine, settings }
    }
}

#[derive(Clone, Copy)]
pub enum Stage {
    Master,
    Workers,
    Fuse,
    Volume,
    Claim,
}

pub struct Plan<M> {
    model: M,
    binding: Binding,
    layout: Layout,
    /// The objects of each [`Stage`].
    objects: [Vec<Desired>; 5],
    fuse_revision: String,
}

impl<M> Plan<M> {
    fn workload(&self, stage: Stage) -> Option<&Desired> {
        self.objects[stage as usize].iter().find(|it| is_workload(it))
    }
}

#[async_trait]
impl<E: CacheEngine> Engine for Cached<E> {
    type Runtime = E::Runtime;
    type Model = Plan<E::Model>;
    type Stage = Stage;

    fn watches(&self) -> Vec<Watch> {
        let mut watches = vec![
            Watch::all::<Dataset>(),
            Watch::owned::<ConfigMap>(),
            Watch::owned::<DaemonSet>(),
            Watch::owned::<StatefulSet>(),
            Watch::owned::<Pod>(),
            Watch::owned::<PersistentVolume>(),
            Watch::owned::<PersistentVolumeClaim>(),
        ];
        watches.extend(self.engine.watches());
        watches
    }

    async fn adopt(&self, metadata: &mut ObjectMeta, pass: &Pass) -> Result<()> {
        pairing::pair(metadata, pass).await
    }

    async fn resolve(&self, runtime: &E::Runtime, pass: &Pass) -> Result<Self::Model> {
        let stored = pairing::claimed(pass).ok_or(Error::Conflict)?;
        let (dataset, spec) = stored.parse_leniently::<Dataset>()?;
        spec?;
        let binding = Binding::new(dataset, pairing::naming(&stored).unwrap_or(Naming::Name), &self.settings)?;
        let model = self.engine.resolve(runtime, &binding, pass).await?;
        binding.require_secrets(pass).await?;

        let mut layout = self.engine.layout(&model, &binding);
        let master = self.engine.setup_master(&model, &binding)?;
        let workers = self.engine.setup_workers(&model, &binding)?;
        let mut fuse = self.engine.setup_fuse(&model, &binding)?;
        let fuse_revision = stamp_fuse(&mut fuse, &binding)?;
        let [volume, claim] = volume::render(&pass.id, runtime.meta(), &binding, &layout, &fuse_revision)?;
        layout.ignored.extend(binding.ignored(!workers.is_empty()));
        volume::prepare_claim(&binding, pass).await?;
        Ok(Plan { model, binding, layout, objects: [master, workers, fuse, vec![volume], vec![claim]], fuse_revision })
    }

    fn stages(&self, _plan: &Self::Model) -> Vec<Stage> {
        vec![Stage::Master, Stage::Workers, Stage::Fuse, Stage::Volume, Stage::Claim]
    }

    fn setup(&self, stage: Stage, plan: &Self::Model) -> Result<Vec<Desired>> {
        Ok(plan.objects[stage as usize].clone())
    }

    fn should_setup(&self, stage: Stage, runtime: &E::Runtime, drift: Drift) -> bool {
        match stage {
            Stage::Master => self.engine.should_setup_master(runtime, drift),
            _ => drift != Drift::None,
        }
    }

    async fn check_ready(
        &self,
        stage: Stage,
        plan: &Self::Model,
        store: &dyn RuntimeStore<E::Runtime>,
        pass: &Pass,
    ) -> Result<Readiness> {
        match (stage, plan.workload(stage)) {
            (Stage::Master, Some(set)) => parts::check_master(&self.engine, set, store, pass).await,
            (Stage::Workers, set) => {
                let had_workers = store.get().await?.status().is_some_and(|it| !it.worker_phase.is_empty());
                if set.is_some() {
                    nodes::follow_workers(self.engine.name(), &plan.binding, &plan.layout.worker_tiers, pass).await?;
                } else if had_workers {
                    nodes::forget_workers(self.engine.name(), &plan.binding.identity, pass).await?;
                }
                parts::check_workers(set, store, pass).await
            }
            (Stage::Fuse, Some(set)) => parts::check_fuse(set, &plan.fuse_revision, store, pass).await,
            (Stage::Volume | Stage::Claim, _) => volume::check(&plan.objects[stage as usize], pass),
            (Stage::Master | Stage::Fuse, None) => Ok(Readiness::Ready),
        }
    }

    async fn sync(&self, plan: &Self::Model, runtime: &mut E::Runtime, _pass: &Pass) -> Result<()> {
        self.engine.sync(&plan.model, &plan.binding, runtime.status_mut()).await?;
        let metadata = runtime.meta().clone();
        report::note_success(runtime.status_mut(), &metadata, &plan.binding);
        Ok(())
    }

    fn status(&self, runtime: &mut E::Runtime, plan: Option<&Self::Model>, _outcome: &Result<()>) {
        report::note_ignored(runtime.status_mut(), plan.map_or(&[], |it| &it.layout.ignored));
    }

    async fn publish(
        &self,
        runtime: &E::Runtime,
        plan: Option<&Self::Model>,
        outcome: &Result<()>,
        pass: &Pass,
    ) -> Result<()> {
        let Some(status) = runtime.status() else { return Ok(()) };
        report::publish(self.engine.name(), status, plan.map(|it| &it.binding), outcome, pass).await
    }

    async fn cleanup(&self, metadata: &ObjectMeta, pass: &Pass) -> Result<()> {
        teardown::tear_down(&self.engine, metadata, pass).await
    }
}

fn is_workload(object: &Desired) -> bool {
    ["StatefulSet", "DaemonSet"].contains(&object.id.kind.as_str())
}

/// Records the hash of all FUSE settings on the pods, and returns it.
fn stamp_fuse(objects: &mut [Desired], binding: &Binding) -> Result<String> {
    let revision = digest(&serde_json::to_string(objects)?);
    for set in objects.iter_mut().filter(|it| is_workload(it)) {
        set.body["spec"]["template"]["metadata"]["annotations"][annotation::FUSE_REVISION] = revision.as_str().into();
        let annotations = &mut set.body["metadata"]["annotations"];
        annotations[annotation::NAMING] = binding.naming.as_str().into();
        annotations[teardown::DATASET_UID] = binding.dataset.metadata.uid.as_deref().unwrap_or_default().into();
    }
    Ok(revision)
}
