//! Runs engines: starts the watches, hands out passes, and decides when to try again.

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

use crate::health::{Health, Stage};
use crate::metrics::Metrics;
use crate::pass::Scratch;
use crate::reconciler::Reconcile;
use crate::watch::{Cluster, ObjectId};
use crate::{Engine, Error, Pass, Watch};

const CONCURRENT_PASSES: usize = 16;
/// The client has no deadline of its own.
const LONGEST_PASS: Duration = Duration::from_secs(60);
/// A shorter wait, such as a Dataset's for the runtime in the same file, costs no write.
const PATIENCE: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(30);
/// A standby waits this long for the lease.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(1);
const FIRST_CONTACT: Duration = Duration::from_secs(30);

/// Why the operator cannot start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The names of the CRDs that the cluster lacks.
    #[error("the cluster lacks these CRDs: {}. Install them with `kubectl apply --server-side -f deploy/crds`", .0.join(", "))]
    MissingCrds(Vec<String>),
    /// The API server did not answer, or refused.
    #[error("{0}. Check the kubeconfig")]
    Api(String),
}

/// A set of engines that share one queue and one watch a kind.
pub struct Operator {
    client: kube::Client,
    engines: HashMap<String, Arc<dyn Reconcile>>,
    watches: Vec<Watch>,
    metrics: Metrics,
    health: Health,
    checked: bool,
}

/// What is kept between passes over one object. Losing it costs only time.
#[derive(Default)]
struct Memory {
    /// What for, and since when.
    waiting: Option<(&'static str, Instant)>,
    failures: u32,
    scratch: Scratch,
}

impl Operator {
    /// An operator with no engines yet.
    pub fn new(client: kube::Client) -> Self {
        let health = Health::new();
        let metrics = Metrics::new(health.clone());
        Self { client, engines: HashMap::new(), watches: Vec::new(), metrics, health, checked: false }
    }

    /// Adds an engine. A cache engine goes in wrapped in [`crate::cache::Cached`].
    ///
    /// Of two engines for one kind, the later gets the objects that it [`Engine::serves`], and the earlier the rest.
    pub fn add<E: Engine>(&mut self, engine: E) {
        let served = Watch::all::<E::Runtime>();
        self.watches.extend(engine.watches());
        self.metrics.expect(&served.resource.kind);
        let earlier = self.engines.remove(&served.resource.kind);
        self.engines.insert(served.resource.kind.clone(), crate::ahead::ahead(engine, earlier));
        self.watches.push(served);
    }

    /// Adds the operator's metrics to `registry`.
    pub fn register_metrics(&self, registry: &mut Registry) {
        self.metrics.register(registry);
    }

    /// The operator's health, from now on.
    pub fn health(&self) -> Health {
        self.health.clone()
    }

    /// The kinds that have an engine.
    pub fn served(&self) -> Vec<ApiResource> {
        self.resources().into_iter().filter(|it| self.engines.contains_key(&it.kind)).cloned().collect()
    }

    fn resources(&self) -> Vec<&ApiResource> {
        let by_kind: BTreeMap<_, _> = self.watches.iter().map(|it| (&it.resource.kind, &it.resource)).collect();
        by_kind.into_values().collect()
    }

    /// Makes sure that the cluster answers and has the CRDs. [`Self::run`] does this if it has not been done.
    pub async fn check(&mut self) -> Result<(), StartError> {
        let resources = self.resources();
        let probes = resources.iter().map(|it| is_served(&self.client, it));
        let served = tokio::time::timeout(FIRST_CONTACT, futures::future::try_join_all(probes)).await;
        let served = served.map_err(|_| StartError::Api("the API server does not answer".into()))??;
        let missing = resources.iter().zip(served).filter(|(_, served)| !served);
        let missing: Vec<String> = missing.map(|(it, _)| format!("{}.{}", it.plural, it.group)).collect();
        self.checked = missing.is_empty();
        if self.checked { Ok(()) } else { Err(StartError::MissingCrds(missing)) }
    }

    /// Runs until `shutdown` resolves. Calls `on_ready` once every watch has its first list.
    pub async fn run(mut self, on_ready: impl FnOnce(), shutdown: impl Future<Output = ()>) -> Result<(), StartError> {
        let mut shutdown = std::pin::pin!(shutdown);
        if !self.checked {
            tokio::select! {
                () = &mut shutdown => return Ok(()),
                checked = self.check() => checked?,
            }
        }
        let served = self.engines.keys().cloned().collect();
        let cluster = Cluster::new(self.client, self.watches, served, self.health.clone());
        self.metrics.observe(&cluster);
        let mut watches = JoinSet::new();
        for name in cluster.kinds.keys() {
            watches.spawn(cluster.clone().run_watch(name.clone(), self.health.duty()));
        }
        tokio::select! {
            () = &mut shutdown => {
                self.health.enter(Stage::Stopping);
                return Ok(());
            }
            () = listed(&cluster) => self.health.enter(Stage::Running),
        }
        on_ready();

        let mut memories: HashMap<ObjectId, Memory> = HashMap::new();
        let mut passes: JoinSet<(ObjectId, Option<Duration>, Option<Memory>)> = JoinSet::new();
        loop {
            tokio::select! {
                () = &mut shutdown => break,
                Some(Ok((id, again_after, memory))) = passes.join_next() => {
                    memories.extend(memory.map(|it| (id.clone(), it)));
                    cluster.queue.finish(id, again_after);
                }
                id = cluster.queue.next(), if passes.len() < CONCURRENT_PASSES => {
                    let Some(engine) = self.engines.get(&id.kind).cloned() else { continue };
                    let mut memory = memories.remove(&id).unwrap_or_default();
                    let (cluster, metrics) = (cluster.clone(), self.metrics.clone());
                    let span = tracing::info_span!("pass", object = %id);
                    passes.spawn(async move {
                        let again_after = run_pass(&*engine, cluster, &id, &mut memory, &metrics).await;
                        let needed = memory.waiting.is_some() || memory.failures > 0 || !memory.scratch.is_empty();
                        (id, again_after, needed.then_some(memory))
                    }.instrument(span));
                }
            }
        }
        self.health.enter(Stage::Stopping);
        // A pass that is cut short is safe: the next one carries on from the live state.
        let _ = tokio::time::timeout(SHUTDOWN_GRACE, passes.join_all()).await;
        Ok(())
    }
}

/// Until a store has its list, "not loaded" would read as "absent".
async fn listed(cluster: &Cluster) {
    for kind in cluster.kinds.values() {
        let _ = kind.listed.subscribe().wait_for(|listed| *listed).await;
    }
}

/// A CRD that was applied a moment ago gets two seconds to be established, and so does a server that stumbles.
async fn is_served(client: &kube::Client, resource: &ApiResource) -> Result<bool, StartError> {
    let api = Api::<DynamicObject>::all_with(client.clone(), resource);
    let mut outcome = Ok(false);
    for _ in 0..10 {
        outcome = match api.list_metadata(&ListParams::default().limit(1)).await {
            Ok(_) => return Ok(true),
            // The watch will report it, and go on once the role is mended.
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

/// Returns how long to wait for the next pass, if no watch brings one sooner.
async fn run_pass(
    engine: &dyn Reconcile,
    cluster: Arc<Cluster>,
    id: &ObjectId,
    memory: &mut Memory,
    metrics: &Metrics,
) -> Option<Duration> {
    let Some((mut pass, stored)) = Pass::begin(&cluster, id) else {
        cluster.follows.retain(id, Default::default());
        *memory = Memory::default();
        return None;
    };
    pass.awaited = memory.waiting.map(|(reason, _)| reason);
    pass.overdue = memory.waiting.filter(|(_, since)| since.elapsed() >= PATIENCE).map(|(reason, _)| reason);
    pass.scratch = Mutex::new(std::mem::take(&mut memory.scratch));

    let began = Instant::now();
    let work = AssertUnwindSafe(engine.reconcile(stored, &pass)).catch_unwind();
    let outcome = match tokio::time::timeout(LONGEST_PASS, work).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(_)) => Err(Error::transient("InternalError", "the engine panicked")),
        Err(_) => Err(Error::transient("Timeout", "the pass ran out of time")),
    };
    metrics.record(&id.kind, &outcome, began.elapsed());
    memory.schedule(&outcome, &pass);
    if cluster.get(id).is_none() {
        // The pass removed the last finalizer, so no event will come to clear what it leaves.
        cluster.queue.wake(id);
    }
    memory.scratch = pass.scratch.into_inner();
    cluster.follows.retain(id, pass.followed.into_inner());
    pass.again_after.into_inner()
}

impl Memory {
    fn schedule(&mut self, outcome: &crate::Result<()>, pass: &Pass) {
        match outcome {
            Ok(()) | Err(Error::Stalled(_)) => *self = Self::default(),
            Err(Error::Waiting(why)) => {
                self.failures = 0;
                self.waiting.take_if(|(reason, _)| *reason != why.reason);
                let (_, since) = self.waiting.get_or_insert((why.reason, Instant::now()));
                if pass.overdue != Some(why.reason) {
                    pass.run_again_after(PATIENCE.saturating_sub(since.elapsed()));
                }
            }
            Err(error @ (Error::Transient(_) | Error::Conflict)) => {
                if *error != Error::Conflict {
                    tracing::warn!(%error, "the pass failed; retrying");
                }
                pass.run_again_after(LAST_RETRY.min(FIRST_RETRY * (1 << self.failures.min(16))));
                self.failures = self.failures.saturating_add(1);
            }
        }
    }
}
