//! Runs a [`CacheEngine`] on the reconciler. Each method is a step of a reconcile, in order.

use std::sync::Arc;

use async_trait::async_trait;
use forebay_api::names::reason::SCALED_TO_ZERO;
use forebay_api::{Dataset, ManagedResource};
use forebay_controller::{
    Context, Desired, Drift, Engine, Error, ObjectId, ReadContext, Readiness, Result, Stage, Watch,
};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::Resource;
use kube::api::ObjectMeta;

use crate::admin::Transport;
use crate::apply::{admission, autoscaler, node_labels, rebind, update_pods};
use crate::build::{Summary, Validated};
use crate::disks::annotate::annotate_disks;
use crate::engine::cache_engine::CacheEngine;
use crate::engine::runtime::RuntimeInterface;
use crate::network::Network;
use crate::objects::workload::{FUSE, MASTER, WORKER};
use crate::objects::{watches, workload};
use crate::poll::poller::Poller;
use crate::poll::{Polled, probes};
use crate::settings::Settings;
use crate::status::{components, notices, rollout};
use crate::{build, fuse_rollout, pairing, poll, sharing, status, teardown, validate};

/// A cache engine with all that core adds to it. Hand it to [`crate::Operator::add`].
pub struct Cached<E> {
    engine: Arc<E>,
    settings: Settings,
    transport: Option<Arc<dyn Transport>>,
}

impl<E: CacheEngine> Cached<E> {
    /// Wraps `engine`.
    pub fn new(engine: E, settings: Settings) -> Self {
        Self { engine: Arc::new(engine), settings, transport: None }
    }

    /// Sends the calls to the engine's pods through `transport`, and not through the API server.
    #[must_use]
    pub fn with_transport(self, transport: Arc<dyn Transport>) -> Self {
        Self { transport: Some(transport), ..self }
    }

    fn transport(&self, context: &Context) -> Arc<dyn Transport> {
        self.transport.clone().unwrap_or_else(|| Arc::new(context.client().clone()))
    }

    fn check_master(
        &self,
        set: Option<&ObjectId>,
        runtime: &mut E::Runtime,
        context: &ReadContext,
    ) -> Result<Readiness> {
        let Some(set) = set else {
            components::clear_master(runtime.status_mut());
            return Ok(Readiness::Ready);
        };
        let is_ready = self.engine.check_master_ready(runtime, context, &set.namespace, &set.name)?;
        components::explain_master(set, is_ready, runtime.status_mut(), context)
    }
}

/// The volume comes last, so that no pod can start on a cache that has nothing mounted.
#[derive(Clone, Copy, PartialEq)]
pub enum StageName {
    Master,
    Workers,
    Fuse,
    /// The pods that check sources or sweep nodes.
    OneOffPods,
    /// It has no objects, and waits until the sources are mounted or checked.
    Sources,
    Pv,
    Pvc,
}

/// What each step leaves for the later ones.
pub struct Model<M> {
    validated: Validated<M>,
    summary: Summary,
    polled: Polled,
}

#[async_trait]
impl<E: CacheEngine> Engine for Cached<E> {
    type Resource = E::Runtime;
    type Model = Model<E::Model>;
    type StageName = StageName;

    fn watches(&self) -> Vec<Watch> {
        let shared = [
            Watch::all::<Dataset>(),
            Watch::owned::<ConfigMap>(),
            Watch::owned::<PodDisruptionBudget>(),
            Watch::owned::<NetworkPolicy>(),
            watches::daemon_sets(),
            watches::stateful_sets(),
            watches::pods(),
            watches::pvs(),
            watches::pvcs(),
        ];
        shared.into_iter().chain(self.engine.watches()).collect()
    }

    async fn serves(&self, runtime: &E::Runtime, context: &ReadContext) -> Result<bool> {
        self.engine.serves(runtime, context).await
    }

    async fn prepare(&self, runtime: &E::Runtime, context: &Context) -> Result<()> {
        // First, since a pod waits for this whatever the state of its runtime.
        annotate_disks(context).await?;
        autoscaler::annotate_pods(context).await?;
        pairing::pair(runtime.meta(), context).await?;
        sharing::enforce(self.settings.sharing, context).await
    }

    fn set_metadata(&self, _runtime: &E::Runtime, metadata: &mut ObjectMeta, context: &ReadContext) -> Result<()> {
        pairing::set_owner(metadata, context)
    }

    async fn validate(&self, runtime: &E::Runtime, context: &ReadContext) -> Result<Self::Model> {
        let Self { engine, settings, .. } = self;
        status::volume::skip_while_pending(context)?;
        let mut binding = validate::dataset(settings, engine.confirms_writes(), context)?;
        binding.service_account = runtime.service_account_name();
        let network = Network::observe(settings.peer_proxy_image.as_deref(), context)?;
        network.assign(engine.host_ports(runtime), &settings.port_range, &mut binding, context).await?;
        settings.check_tenant_specs(runtime, &binding)?;
        let model = engine.resolve(runtime, &binding, context).await?;
        binding.require_secrets(context).await?;

        let mut layout = engine.layout(&model, &binding);
        layout.writes_disabled = binding.explain_disabled_writes(engine.name());
        binding.add_fingerprints(&mut layout.mounts);
        let validated = Validated { model, binding, layout, network };
        Ok(Model { validated, summary: Summary::default(), polled: Polled::default() })
    }

    async fn setup(
        &self,
        runtime: &E::Runtime,
        model: &mut Self::Model,
        context: &ReadContext,
    ) -> Result<Vec<Stage<StageName>>> {
        let (objects, summary) =
            build::objects(&*self.engine, runtime, &mut model.validated, &self.settings, context).await?;
        model.summary = summary;
        Ok(vec![
            Stage::new(StageName::Master, objects.components.master),
            Stage::new(StageName::Workers, objects.components.workers),
            Stage::new(StageName::Fuse, objects.components.fuse),
            Stage { name: StageName::OneOffPods, objects: objects.one_off_pods.new, kept: objects.one_off_pods.kept },
            Stage::new(StageName::Sources, Vec::new()),
            Stage::new(StageName::Pv, Vec::from_iter(objects.pv)),
            Stage::new(StageName::Pvc, Vec::from_iter(objects.pvc)),
        ])
    }

    async fn before_apply(&self, stages: &[Stage<StageName>], model: &Self::Model, context: &Context) -> Result<()> {
        let binding = &model.validated.binding;
        let restricted = model.summary.is_restricted.then_some(model.summary.fuse_revision.as_str());
        admission::ensure(&self.settings.platform, binding.service_account.as_deref(), restricted, context).await?;
        if stages.iter().any(|stage| stage.name == StageName::Pv && stage.objects.is_empty()) {
            return teardown::withdraw_volume(context).await;
        }
        rebind::free_pv(binding, context).await
    }

    fn should_setup(&self, stage: &StageName, runtime: &E::Runtime, drift: Drift) -> bool {
        match stage {
            StageName::Master => self.engine.should_setup_master(runtime, drift),
            StageName::OneOffPods => drift == Drift::Missing,
            _ => drift != Drift::None,
        }
    }

    fn was_set_up(&self, stage: &StageName, runtime: &E::Runtime) -> bool {
        runtime.status().is_some_and(|status| match stage {
            StageName::Workers => !status.worker_phase.is_empty(),
            StageName::Fuse => !status.fuse_phase.is_empty(),
            // A source check may be what explains a failing FUSE pod.
            StageName::OneOffPods => true,
            StageName::Master | StageName::Sources | StageName::Pv | StageName::Pvc => false,
        })
    }

    async fn after_apply(
        &self,
        stage: &Stage<StageName>,
        runtime: &E::Runtime,
        model: &mut Self::Model,
        context: &Context,
    ) -> Result<()> {
        let Validated { binding, layout, .. } = &model.validated;
        let poller = || Poller::new(&model.validated, self.transport(context), &self.settings, context);
        let engine_label = self.engine.label_name();
        match (stage.name, workload::find(&stage.objects)) {
            (StageName::Master, Some(_)) => update_pods(MASTER, &stage.objects, binding, context).await?,
            (StageName::Workers, Some(_)) => {
                update_pods(WORKER, &stage.objects, binding, context).await?;
                probes::run(WORKER, &poller()?)?;
                node_labels::label_workers(engine_label, binding, &layout.worker_tiers, context).await?;
            }
            (StageName::Workers, None) if node_labels::had_workers(runtime.status(), context) => {
                node_labels::unlabel_workers(engine_label, &binding.identity, context).await?;
            }
            (StageName::Fuse, Some(_)) => {
                model.summary.fuse_rollout.execute(context).await?;
                update_pods(FUSE, &stage.objects, binding, context).await?;
                probes::run(FUSE, &poller()?)?;
                poll::volume_events::run(context)?;
            }
            (StageName::Sources, _) => {
                model.polled =
                    poll::start(&*self.engine, runtime, &model.validated.model, &model.summary, &poller()?).await?;
            }
            _ => {}
        }
        Ok(())
    }

    async fn check_ready(
        &self,
        stage: &Stage<StageName>,
        runtime: &mut E::Runtime,
        model: &Self::Model,
        context: &ReadContext,
    ) -> Result<Readiness> {
        let status = runtime.status_mut();
        match (stage.name, workload::find(&stage.objects).map(Desired::id)) {
            (StageName::Master, set) => {
                status::runtime::record_value_file(status, &model.validated.layout, context);
                self.check_master(set, runtime, context)
            }
            (StageName::Workers, set) => {
                rollout::record(status, context)?;
                components::check_workers(set, status, context)
            }
            (StageName::Fuse, Some(set)) => {
                let readiness = components::check_fuse(set, status, context)?;
                fuse_rollout::status::record(set, &model.summary.fuse_revision, status, context).map(|()| readiness)
            }
            (StageName::Sources, _) => Ok(model.polled.record(&model.summary, status)),
            (StageName::Pv | StageName::Pvc, _) => status::volume::check(&stage.objects, context),
            (StageName::Fuse, None) => {
                components::clear_fuse(status);
                notices::set(status, notices::FUSES_OUTDATED, None);
                Ok(Readiness::Ready)
            }
            (StageName::OneOffPods, _) => Ok(Readiness::Ready),
        }
    }

    async fn finish(&self, runtime: &mut E::Runtime, model: &Self::Model, _context: &Context) -> Result<()> {
        let metadata = runtime.meta().clone();
        status::runtime::record_success(runtime.status_mut(), &metadata, &model.validated.binding);
        let Some(field) = &model.validated.layout.scaled_to_zero else { return Ok(()) };
        Err(Error::waiting(SCALED_TO_ZERO, format!("{field} is 0, so no pod serves the data; raise it")))
    }

    async fn observe(&self, runtime: &mut E::Runtime, context: &ReadContext) -> Result<()> {
        let [master, workers] = [MASTER, WORKER].map(|name| components::live(name, context).map(|set| set.id.clone()));
        rollout::record(runtime.status_mut(), context)?;
        self.check_master(master.as_ref(), runtime, context)?;
        components::check_workers(workers.as_ref(), runtime.status_mut(), context)?;
        components::observe_fuse(runtime.status_mut(), context)?;
        fuse_rollout::status::observe(runtime.status_mut(), context)
    }

    fn complete_status(&self, runtime: &mut E::Runtime, model: Option<&Self::Model>, _outcome: &Result<()>) {
        status::runtime::record_layout(runtime.status_mut(), model.map(|model| &model.validated.layout));
        if let Some(workers) = model.and_then(|model| model.summary.workers.as_ref()) {
            workers.record(runtime.status_mut());
        }
        self.engine.complete_status(runtime.status_mut());
    }

    fn warning_reason<'a>(&self, reason: &'a str) -> Option<&'a str> {
        status::warning_reason(reason)
    }

    async fn propagate_status(
        &self,
        runtime: &E::Runtime,
        model: Option<&Self::Model>,
        outcome: &Result<()>,
        context: &Context,
    ) -> Result<()> {
        let has_stopped_early = model.is_none() || matches!(outcome, Err(Error::Stalled(_) | Error::Transient(_)));
        if has_stopped_early && runtime.meta().deletion_timestamp.is_none() {
            fuse_rollout::supervise_only(runtime.meta().generation, context).await?;
        }
        let Some(status) = runtime.status() else { return Ok(()) };
        let validated = model.map(|model| (&model.validated.binding, &model.validated.layout));
        status::dataset::update(self.engine.name(), status, validated, outcome, context).await
    }

    async fn cleanup(&self, metadata: &ObjectMeta, context: &Context) -> Result<()> {
        annotate_disks(context).await?;
        teardown::tear_down(&self.engine, self.transport(context), &self.settings, metadata, context).await
    }
}
