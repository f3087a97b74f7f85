//! The Vineyard engine.

use std::sync::Arc;

use async_trait::async_trait;
use forebay_core::admin::Survey;
use forebay_core::cache::load::{Loader, Request};
use forebay_core::cache::{Binding, CacheEngine, Layout};
use forebay_core::{Desired, Reader, Result, Watch};
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::networking::v1::NetworkPolicyPort;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::api::VineyardRuntime;
use crate::build::{addresses, fuse, master, worker};
use crate::names::{ENGINE, MOUNT};
use crate::statistics::WorkerStatistics;
use crate::validate::ignored;
use crate::validate::model::Model;
use crate::validate::ports::{self, RPC};

/// Serves VineyardRuntimes.
#[derive(Clone, Debug)]
pub struct VineyardEngine {
    image: String,
}

impl VineyardEngine {
    /// `image` is Forebay's own, from which the pods copy their program.
    pub fn new(image: impl Into<String>) -> Self {
        Self { image: image.into() }
    }
}

#[async_trait]
impl CacheEngine for VineyardEngine {
    type Runtime = VineyardRuntime;
    type Model = Model;

    fn name(&self) -> &'static str {
        ENGINE
    }

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::owned::<Service>()]
    }

    fn host_ports(&self, runtime: &VineyardRuntime) -> Vec<(&'static str, Option<u16>)> {
        ports::on_host(&runtime.spec)
    }

    async fn resolve(&self, runtime: &VineyardRuntime, binding: &Binding, _reader: &dyn Reader) -> Result<Model> {
        Model::resolve(runtime, binding)
    }

    fn layout(&self, model: &Model, binding: &Binding) -> Layout {
        let mut layout = Layout::new(format!("{}/{MOUNT}", binding.mount_dir(ENGINE)), MOUNT);
        layout.holds_socket = true;
        let port = Some(IntOrString::String(RPC.name.into()));
        layout.client_ports = vec![NetworkPolicyPort { port, protocol: Some("TCP".into()), end_port: None }];
        layout.scaled_to_zero = (model.workers == 0 && model.local_store.is_none()).then(|| "spec.replicas".into());
        layout.clean_policy = model.clean_policy;
        layout.worker_tiers = [model.tiers.memory.clone()].into_iter().chain(model.tiers.spill.clone()).collect();
        layout.master_replicas = model.masters;
        layout.skips_count = true;
        layout.ignored = ignored::fields(model, binding);
        layout
    }

    fn setup_master(&self, model: &Model, binding: &Binding) -> Result<Vec<Desired>> {
        model.masters.map_or(Ok(Vec::new()), |replicas| master::objects(model, binding, replicas, &self.image))
    }

    fn setup_workers(&self, model: &Model, binding: &Binding) -> Result<Vec<Desired>> {
        worker::objects(model, binding, &self.image)
    }

    fn setup_fuse(&self, model: &Model, binding: &Binding) -> Result<Vec<Desired>> {
        Ok([addresses::config_map(model, binding)?]
            .into_iter()
            .chain(fuse::objects(model, binding, &self.image)?)
            .collect())
    }

    fn survey(&self, model: &Model, _binding: &Binding) -> Option<Arc<dyn Survey>> {
        Some(Arc::new(WorkerStatistics { replicas: model.workers.unsigned_abs().into() }))
    }

    fn loader(&self, _model: &Model, _binding: &Binding, request: &Request) -> Result<Loader> {
        Err(request.unsupported("Vineyard has no source to load from; put the objects in a DataProcess or a Job"))
    }
}
