//! The NodeConfig engine: one DaemonSet of agents for each NodeConfig, and the status that follows from it.

mod account;
mod daemon_set;
mod rival;
mod rows;
mod status;
#[cfg(test)]
mod tests;

use async_trait::async_trait;
use forebay_core::status::RuntimeStore;
use forebay_core::{Desired, Drift, Engine, Error, Pass, Readiness, Result, Watch};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::api::{NodeConfig, NodeConfigSpec};
use crate::wanted::Wanted;

/// Where the agents run.
const NAMESPACE: &str = "forebay-node-setup";

/// Serves NodeConfigs.
#[derive(Clone, Debug)]
pub struct NodeConfigEngine {
    image: String,
}

/// A NodeConfig whose spec is valid.
#[derive(Debug)]
pub struct Model {
    name: String,
    generation: i64,
    spec: NodeConfigSpec,
    revision: daemon_set::Revision,
    /// The UID of the agents' account.
    account: String,
}

impl NodeConfigEngine {
    /// `image` is Forebay's own, which the agents run.
    pub fn new(image: impl Into<String>) -> Self {
        Self { image: image.into() }
    }
}

impl Model {
    fn new(config: &NodeConfig) -> Result<Self> {
        let name = config.name_any();
        let invalid = |field, problem: &str| Error::invalid(format!("NodeConfig {name}"), field, problem);
        if config.spec.placement.is_none() {
            return Err(invalid("spec.placement", "it is missing; set nodeSelector, which may be {} for all nodes"));
        }
        if daemon_set::name(&name).len() > 253 {
            return Err(invalid("metadata.name", "a DaemonSet is named after it; use at most 242 characters"));
        }
        Wanted::new(&name, &config.spec)?;
        let (generation, revision) =
            (config.metadata.generation.unwrap_or_default(), daemon_set::Revision::of(config)?);
        Ok(Self { name, generation, spec: config.spec.clone(), revision, account: String::new() })
    }
}

#[async_trait]
impl Engine for NodeConfigEngine {
    type Runtime = NodeConfig;
    type Model = Model;
    type Stage = ();

    /// Until the status is written, `Reconciled` would still be true.
    const HIDES_SHORT_WAITS: bool = false;

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::owned::<DaemonSet>(), Watch::owned::<Pod>()]
    }

    async fn serves(&self, config: &NodeConfig, pass: &Pass) -> Result<bool> {
        let Some(why) = rival::find(&config.name_any(), pass).await? else { return Ok(true) };
        rival::stand_back(config, &why, pass).await.map(|()| false)
    }

    async fn resolve(&self, config: &NodeConfig, pass: &Pass) -> Result<Model> {
        let model = Model::new(config)?;
        Ok(Model { account: account::ensure(pass).await?, ..model })
    }

    fn stages(&self, _model: &Model) -> Vec<()> {
        vec![()]
    }

    fn setup(&self, (): (), model: &Model) -> Result<Vec<Desired>> {
        Ok(vec![Desired::new(&daemon_set::render(model, &self.image)?)?])
    }

    fn should_setup(&self, (): (), config: &NodeConfig, drift: Drift) -> bool {
        drift != Drift::None && config.metadata.deletion_timestamp.is_none()
    }

    async fn check_ready(
        &self,
        (): (),
        model: &Model,
        store: &dyn RuntimeStore<NodeConfig>,
        pass: &Pass,
    ) -> Result<Readiness> {
        status::check(model, store, pass, &pass.owned::<Pod>()?).await
    }

    async fn observe(&self, store: &dyn RuntimeStore<NodeConfig>, pass: &Pass) -> Result<()> {
        status::observe(store, pass, &pass.owned::<Pod>()?).await
    }

    fn status(&self, config: &mut NodeConfig, _model: Option<&Model>, outcome: &Result<()>) {
        status::summarize(config.status.get_or_insert_default(), outcome);
    }
}
