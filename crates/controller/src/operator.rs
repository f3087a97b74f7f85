//! Runs engines: starts the watches, and hands queued objects to the reconciler.

use std::collections::{BTreeMap, HashMap};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use kube::api::{Api, ApiResource, DynamicObject, ListParams};
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::chain::chain;
use crate::cluster::Cluster;
use crate::context::{Context, ReconcileState};
use crate::engine::Engine;
use crate::error::Error;
use crate::health::{Health, Phase};
use crate::metrics::Metrics;
use crate::object_id::{Kind, ObjectId};
use crate::reconciler::Reconcile;
use crate::retry::RetryState;
use crate::watch::Watch;

const MAX_CONCURRENT_RECONCILES: usize = 16;
/// The client has no deadline of its own.
const RECONCILE_TIMEOUT: Duration = Duration::from_secs(60);
/// A standby waits this long for the lease.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(1);
const CRD_POLL_INTERVAL: Duration = Duration::from_secs(5);
const CRD_RETRY: Duration = Duration::from_secs(1);
const STARTUP_TIMEOUT: Duration = Duration::from_secs(30);

/// Why the operator cannot start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The names of the CRDs that the cluster lacks.
    #[error("{}: {}. Install them with `kubectl apply --server-side -f deploy/crds`", Self::MISSING_CRDS, .0.join(", "))]
    MissingCrds(Vec<String>),
    /// The API server did not answer, or refused.
    #[error("{0}. Check the kubeconfig")]
    Api(String),
    /// Two engines' kinds differ only in their API group, which the owner annotation does not record.
    #[error("two engines serve a kind named {0}, in different API groups. Rename one")]
    AmbiguousKind(String),
}

impl StartError {
    /// How the message about missing CRDs starts, for a program that finds it in the operator's output.
    pub const MISSING_CRDS: &str = "the cluster lacks these CRDs";
}

/// A set of engines that share one queue, and one watch for each kind.
pub struct Operator {
    client: kube::Client,
    engines: BTreeMap<Kind, Arc<dyn Reconcile>>,
    watches: Vec<Watch>,
    metrics: Metrics,
    health: Health,
    is_checked: bool,
}

/// What is kept between the reconciles of one object.
#[derive(Default)]
struct ObjectState {
    retry: RetryState,
    reconcile: ReconcileState,
}

impl Operator {
    /// An operator with no engines yet.
    pub fn new(client: kube::Client) -> Self {
        let health = Health::new();
        let metrics = Metrics::new(health.clone());
        Self { client, engines: BTreeMap::new(), watches: Vec::new(), metrics, health, is_checked: false }
    }

    /// Adds an engine.
    ///
    /// Of two engines for one kind, the later gets the objects that it [`Engine::serves`], and the earlier the rest.
    pub fn add<E: Engine>(&mut self, engine: E) {
        let kind = Kind::of::<E::Resource>();
        self.watches.extend(engine.watches());
        self.watches.push(Watch::all::<E::Resource>());
        self.metrics.add_kind(&kind, engine.metrics());
        let earlier = self.engines.remove(&kind);
        self.engines.insert(kind, chain(engine, earlier));
    }

    /// Adds the operator's metrics to `registry`.
    pub fn register_metrics(&self, registry: &mut Registry) {
        self.metrics.register(registry);
    }

    /// The operator's health, which stays up to date.
    pub fn health(&self) -> Health {
        self.health.clone()
    }

    /// The kinds that have an engine.
    pub fn served(&self) -> Vec<ApiResource> {
        let served = self.resources().into_iter().filter(|(kind, _)| self.engines.contains_key(kind));
        served.map(|(_, resource)| resource.clone()).collect()
    }

    fn resources(&self) -> BTreeMap<&Kind, &ApiResource> {
        self.watches.iter().map(|watch| (&watch.kind, &watch.resource)).collect()
    }

    /// Checks that the cluster answers and has the CRDs. [`Self::run`] does this if it has not been done.
    pub async fn check(&mut self) -> Result<(), StartError> {
        let mut neighbours = self.engines.keys().zip(self.engines.keys().skip(1));
        if let Some((kind, _)) = neighbours.find(|(a, b)| a.name() == b.name()) {
            return Err(StartError::AmbiguousKind(kind.to_string()));
        }
        let mut resources = self.resources();
        resources.retain(|kind, _| !self.watches.iter().any(|watch| watch.kind == **kind && watch.is_optional));
        let probes = resources.values().map(|resource| is_served(&self.client, resource));
        let served = tokio::time::timeout(STARTUP_TIMEOUT, futures::future::try_join_all(probes)).await;
        let served = served.map_err(|_| StartError::Api("the API server does not answer".into()))??;
        let missing = resources.values().zip(served).filter(|(_, is_served)| !is_served);
        let missing: Vec<String> = missing.map(|(resource, _)| crd_name(resource)).collect();
        self.is_checked = missing.is_empty();
        if self.is_checked { Ok(()) } else { Err(StartError::MissingCrds(missing)) }
    }

    /// Runs until `shutdown` resolves. Calls `on_ready` once every cache has synced.
    pub async fn run(mut self, on_ready: impl FnOnce(), shutdown: impl Future<Output = ()>) -> Result<(), StartError> {
        let mut shutdown = std::pin::pin!(shutdown);
        if !self.is_checked {
            tokio::select! {
                () = &mut shutdown => return Ok(()),
                checked = self.check() => checked?,
            }
        }
        let served = self.engines.keys().cloned().collect();
        let cluster = Cluster::new(self.client, self.watches, served, self.health.clone());
        self.metrics.set_cluster(&cluster);
        let mut informers = JoinSet::new();
        for (kind, informer) in &cluster.informers {
            let cluster = cluster.clone();
            let kind = kind.clone();
            if informer.watch.is_optional {
                let health = self.health.clone();
                informers.spawn(async move {
                    wait_for_crd(&cluster, &kind).await;
                    cluster.run_informer(kind, health.add_check()).await;
                });
            } else {
                informers.spawn(cluster.run_informer(kind, self.health.add_check()));
            }
        }
        tokio::select! {
            () = &mut shutdown => {
                self.health.set_phase(Phase::Stopping);
                return Ok(());
            }
            () = wait_for_cache_sync(&cluster) => self.health.set_phase(Phase::Running),
        }
        on_ready();

        let mut states: HashMap<ObjectId, ObjectState> = HashMap::new();
        let mut running: JoinSet<(ObjectId, ObjectState, Option<Duration>)> = JoinSet::new();
        loop {
            tokio::select! {
                () = &mut shutdown => break,
                Some(Ok((id, state, requeue_delay))) = running.join_next() => {
                    if state.retry != RetryState::default() || !state.reconcile.is_empty() {
                        states.insert(id.clone(), state);
                    }
                    cluster.queue.finish(id, requeue_delay);
                }
                id = cluster.queue.next(), if running.len() < MAX_CONCURRENT_RECONCILES => {
                    let Some(engine) = self.engines.get(&id.kind).cloned() else { continue };
                    let mut state = states.remove(&id).unwrap_or_default();
                    let cluster = cluster.clone();
                    let metrics = self.metrics.clone();
                    let span = tracing::info_span!("reconcile", object = %id);
                    running.spawn(async move {
                        let requeue_delay = run_reconcile(&*engine, &cluster, &id, &mut state, &metrics).await;
                        (id, state, requeue_delay)
                    }.instrument(span));
                }
            }
        }
        self.health.set_phase(Phase::Stopping);
        // Interrupting a reconcile is safe: the next one continues from the live state.
        let _ = tokio::time::timeout(SHUTDOWN_GRACE, running.join_all()).await;
        Ok(())
    }
}

/// Before its first list, a cache would report every object as absent.
async fn wait_for_cache_sync(cluster: &Cluster) {
    for informer in cluster.informers.values() {
        let _ = informer.has_synced.subscribe().wait_for(|has_synced| *has_synced).await;
    }
}

fn crd_name(resource: &ApiResource) -> String {
    format!("{}.{}", resource.plural, resource.group)
}

/// An optional kind has no objects until its CRD and the operator's rights to it are installed.
async fn wait_for_crd(cluster: &Cluster, kind: &Kind) {
    let Some(informer) = cluster.informers.get(kind) else { return };
    let api = Api::<DynamicObject>::all_with(cluster.client.clone(), &informer.watch.resource);
    loop {
        let problem = match api.list_metadata(&ListParams::default().limit(1)).await {
            Ok(_) => return,
            Err(kube::Error::Api(status)) if status.code == 404 => "is not installed",
            Err(kube::Error::Api(status)) if status.code == 403 => "is not in the operator's ClusterRole",
            // The other kinds' watches report a server that does not answer.
            Err(_) => {
                tokio::time::sleep(CRD_RETRY).await;
                continue;
            }
        };
        if !informer.has_synced.send_replace(true) {
            tracing::warn!("the CRD {} {problem}; {kind} is served once it is", crd_name(&informer.watch.resource));
        }
        tokio::time::sleep(CRD_POLL_INTERVAL).await;
    }
}

/// Retries for two seconds, since a CRD that was just applied may not be established yet.
async fn is_served(client: &kube::Client, resource: &ApiResource) -> Result<bool, StartError> {
    let api = Api::<DynamicObject>::all_with(client.clone(), resource);
    let mut outcome = Ok(false);
    for _ in 0..10 {
        outcome = match api.list_metadata(&ListParams::default().limit(1)).await {
            Ok(_) => return Ok(true),
            // The watch reports missing permissions, and recovers once they are granted.
            Err(kube::Error::Api(status)) if status.code == 403 => return Ok(true),
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(false),
            Err(error) => {
                Err(StartError::Api(Error::from_api(format!("listing {}", resource.plural), &error).to_string()))
            }
        };
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    outcome
}

/// Returns the delay after which to requeue the object, if any.
async fn run_reconcile(
    engine: &dyn Reconcile,
    cluster: &Arc<Cluster>,
    id: &ObjectId,
    state: &mut ObjectState,
    metrics: &Metrics,
) -> Option<Duration> {
    let Some((mut context, object)) = Context::new(cluster, id) else {
        cluster.dependencies.retain(id, Default::default());
        *state = ObjectState::default();
        return None;
    };
    state.retry.restore(&mut context.0);
    context.0.state = Mutex::new(std::mem::take(&mut state.reconcile));

    let started = Instant::now();
    let reconcile = AssertUnwindSafe(engine.reconcile(object, &context)).catch_unwind();
    let outcome = match tokio::time::timeout(RECONCILE_TIMEOUT, reconcile).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(_)) => Err(Error::transient("InternalError", "the engine panicked")),
        Err(_) => Err(Error::transient("Timeout", "the reconcile timed out")),
    };
    metrics.record(&id.kind, &outcome, started.elapsed());
    state.retry.record(&outcome, &context);
    if cluster.get(id).is_none() {
        // The reconcile removed the last finalizer, so no event will come to clear its state.
        cluster.queue.enqueue(id);
    }
    let Context(context) = context;
    state.reconcile = context.state.into_inner();
    cluster.dependencies.retain(id, context.tracked.into_inner());
    context.requeue_delay.into_inner()
}
