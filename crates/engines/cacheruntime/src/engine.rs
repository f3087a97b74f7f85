//! The engine, as core calls it.

use async_trait::async_trait;
use forebay_api::ManagedResource;
use forebay_api::names::ANY_MOUNT_TYPE;
use forebay_api::status::RuntimeStatus;
use forebay_core::admin::{EngineMount, Hooks};
use forebay_core::cache::load::{Loader, Request};
use forebay_core::cache::{Binding, CacheEngine, CleanPolicy, Layout};
use forebay_core::status::{Workloads, check_master_ready_if};
use forebay_core::{Desired, Reader, Result, Watch};
use k8s_openapi::api::core::v1::Service;

use crate::api::{CacheRuntime, ClassKind, ClientCleanPolicy};
use crate::build::{config, endpoints, load, workloads};
use crate::names::{self, ENGINE, Role};
use crate::validate::ignored;
use crate::validate::model::Model;
use crate::{hooks, status};

/// Serves CacheRuntimes.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ClassEngine;

#[async_trait]
impl CacheEngine for ClassEngine {
    type Runtime = CacheRuntime;
    type Model = Model;

    fn name(&self) -> &'static str {
        ENGINE
    }

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::all::<ClassKind>(), Watch::owned::<Service>()]
    }

    async fn resolve(&self, runtime: &CacheRuntime, binding: &Binding, reader: &dyn Reader) -> Result<Model> {
        Model::resolve(runtime, binding, reader).await
    }

    fn layout(&self, model: &Model, binding: &Binding) -> Layout {
        let mut layout = Layout::new(names::mount_path(binding), ANY_MOUNT_TYPE);
        for source in &binding.sources {
            let mut mount = EngineMount::new(&source.path, &source.mount.mount_point);
            mount.options = source.options.clone();
            layout.mounts.push(mount);
        }
        if model.spec.client.as_ref().is_some_and(|client| client.clean_policy == ClientCleanPolicy::OnDemand) {
            layout.clean_policy = CleanPolicy::OnDemand;
        }
        if let Some(client) = model.part(Role::Client) {
            layout.fuse_node_selector = client.pod.spec.node_selector.clone().unwrap_or_default();
        }
        if let Some(worker) = model.part(Role::Worker) {
            layout.worker_tiers = worker.levels.iter().map(|level| level.tier.clone()).collect();
        }
        layout.master_replicas = model.part(Role::Master).and_then(|master| master.replicas);
        layout.hcfs_endpoint = endpoints::address(model, binding);
        layout.client_ports = endpoints::ports(model);
        let idle = model.parts.iter().find(|part| part.replicas == Some(0));
        layout.scaled_to_zero = idle.map(|part| format!("spec.{}.replicas", part.role.as_str()));
        layout.value_file = Some(names::config_map(binding));
        layout.other_secrets = model.secrets();
        layout.ignored = ignored::fields(model, binding);
        layout
    }

    /// All pods read the ConfigMaps, so they are created even if there is no master.
    fn setup_master(&self, model: &Model, binding: &Binding) -> Result<Vec<Desired>> {
        let mut objects = config::config_maps(model, binding)?;
        objects.extend(endpoints::config_map(model, binding)?);
        objects.extend(workloads::build(Role::Master, model, binding)?);
        Ok(objects)
    }

    /// All masters must be ready for the first binding. After it, their probes say how many are enough.
    fn check_master_ready(
        &self,
        runtime: &mut CacheRuntime,
        workloads: &dyn Workloads,
        namespace: &str,
        name: &str,
    ) -> Result<bool> {
        let status = runtime.status_mut();
        let was_bound = !status.setup_duration.is_empty();
        check_master_ready_if(status, workloads, namespace, name, |desired, ready| was_bound || ready >= desired)
    }

    fn setup_workers(&self, model: &Model, binding: &Binding) -> Result<Vec<Desired>> {
        workloads::build(Role::Worker, model, binding)
    }

    fn setup_fuse(&self, model: &Model, binding: &Binding) -> Result<Vec<Desired>> {
        workloads::build(Role::Client, model, binding)
    }

    fn hooks(&self, model: &Model, binding: &Binding) -> Option<Hooks> {
        Some(hooks::of(model, binding))
    }

    fn complete_status(&self, status: &mut RuntimeStatus) {
        status::group(status);
    }

    fn loader(&self, model: &Model, binding: &Binding, request: &Request) -> Result<Loader> {
        load::loader(model, binding, request)
    }
}
