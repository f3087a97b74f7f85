//! Runs engines with no cluster, to show what they would make.
//!
//! The engines cannot tell: each gets a real [`Pass`], whose API server is a list of objects in
//! memory. Every stage counts as ready at once, and no engine's program is called.

mod server;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use forebay_api::Condition;
use forebay_api::names::label;
use kube::Resource;
use serde_json::Value;

use self::server::Server;
use crate::reconciler::adopt;
use crate::watch::{Cluster, MANAGER, ObjectId, Stored};
use crate::{Cause, Engine, Error, ObservedStatus, Pass, Result, RuntimeInterface, Watch};

/// An object may wait for one that waits for another. No chain is this long.
const ROUNDS: usize = 8;

/// Takes engines as an [`crate::Operator`] does.
#[derive(Default)]
pub struct Preview {
    engines: Vec<(String, Box<dyn Rehearse>)>,
    watches: Vec<Watch>,
}

/// What the operator would do with some objects.
#[derive(Debug)]
#[non_exhaustive]
pub struct Previewed {
    /// The objects that it would make, in order.
    pub made: Vec<Value>,
    /// What it would say of each object that it serves, by a name like `Dataset lab/pics`: its conditions, or its fault.
    pub verdicts: BTreeMap<String, Result<Vec<Condition>, Cause>>,
    /// The objects that were needed, were not given, and were taken to exist.
    pub assumed: BTreeSet<String>,
}

impl Preview {
    /// Adds an engine. Of two for one kind, the later is asked first whether it serves an object.
    pub fn add<E: Engine>(&mut self, engine: E) {
        let served = Watch::all::<E::Runtime>();
        self.watches.extend(engine.watches());
        self.engines.push((served.resource.kind.clone(), Box::new(engine)));
        self.watches.push(served);
    }

    /// `objects` are all that the cluster has. Those with no UID get a made-up one.
    pub async fn run(self, objects: Vec<Value>) -> Previewed {
        let server = Server::new(objects);
        let cluster = Cluster::new(server.client(), self.watches, Vec::new(), crate::health::Health::new());
        let mut outcomes: BTreeMap<ObjectId, Result<Vec<Condition>>> = BTreeMap::new();
        for _ in 0..ROUNDS {
            let version = server.version();
            for id in fill_stores(&cluster, &server) {
                let engines = self.engines.iter().rev().filter(|(kind, _)| *kind == id.kind).map(|(_, it)| &**it);
                let engines: Vec<&dyn Rehearse> = engines.collect();
                if !engines.is_empty() && outcomes.get(&id).is_none_or(Result::is_err) {
                    outcomes.insert(id.clone(), rehearse(&engines, &cluster, &id).await);
                }
            }
            if server.version() == version {
                break;
            }
        }
        let unsettled = || Cause::new("InternalError", "its passes do not come to an end");
        let verdicts = outcomes
            .into_iter()
            .map(|(id, it)| (id.to_string(), it.map_err(|it| it.cause().cloned().unwrap_or_else(unsettled))));
        Previewed { made: server.made(), verdicts: verdicts.collect(), assumed: server.assumed() }
    }
}

/// Does the watches' work, and returns what they saw.
fn fill_stores(cluster: &Cluster, server: &Server) -> Vec<ObjectId> {
    let mut seen = Vec::new();
    for object in server.objects() {
        let kind = cluster.kinds.get(object["kind"].as_str().unwrap_or_default());
        let Some(kind) = kind.filter(|it| object["apiVersion"] == it.watch.resource.api_version) else { continue };
        let is_watched = !kind.watch.only_ours || object["metadata"]["labels"][label::MANAGED_BY] == MANAGER;
        if let Some(object) = serde_json::from_value(object).ok().filter(|_| is_watched) {
            let stored = Arc::new(Stored::new(&kind.watch.resource.kind, object));
            seen.push(stored.id.clone());
            kind.store.lock().server_replied(stored);
        }
    }
    seen
}

async fn rehearse(engines: &[&dyn Rehearse], cluster: &Arc<Cluster>, id: &ObjectId) -> Result<Vec<Condition>> {
    let (pass, stored) = Pass::begin(cluster, id).ok_or(Error::Conflict)?;
    for engine in engines {
        if let Some(conditions) = engine.rehearse(&stored, &pass).await? {
            return Ok(conditions);
        }
    }
    Ok(Vec::new())
}

/// An engine with its types hidden.
#[async_trait]
trait Rehearse: Send + Sync {
    /// `None` if the engine does not serve the object.
    async fn rehearse(&self, stored: &Arc<Stored>, pass: &Pass) -> Result<Option<Vec<Condition>>>;
}

#[async_trait]
impl<E: Engine> Rehearse for E {
    async fn rehearse(&self, stored: &Arc<Stored>, pass: &Pass) -> Result<Option<Vec<Condition>>> {
        let (mut runtime, spec) = stored.parse_leniently::<E::Runtime>()?;
        if !self.serves(&runtime, pass).await? {
            return Ok(None);
        }
        adopt(self, stored, pass).await?;
        spec?;
        let model = self.resolve(&runtime, pass).await?;
        for stage in self.stages(&model) {
            for object in self.setup(stage, &model)? {
                pass.apply(&object.stamp(&pass.id, &pass.reference)).await?;
            }
        }
        // Others may wait for this one, as a reference does for its source.
        let generation = runtime.meta().generation;
        runtime.status_mut().observe(generation, Condition::new(Condition::READY, true, "Ready", ""));
        self.status(&mut runtime, Some(&model), &Ok(()));
        self.publish(&runtime, Some(&model), &Ok(()), pass).await?;
        Ok(Some(runtime.status_mut().conditions().to_vec()))
    }
}
