//! The JuiceFS engine.

use std::sync::Arc;

use async_trait::async_trait;
use forebay_core::admin::Survey;
use forebay_core::cache::load::{Loader, Request};
use forebay_core::cache::{Binding, CacheEngine, DataAccess, Layout, MountAccess, Sweep};
use forebay_core::{Desired, Reader, Result};
use k8s_openapi::api::core::v1::PodTemplateSpec;

use crate::api::JuiceFSRuntime;
use crate::build::{load, pods, sweep};
use crate::names::{ENGINE, mount_path};
use crate::statistics::ClientStatistics;
use crate::validate::model::{Model, Role};
use crate::validate::{ignored, quota};

/// Serves JuiceFSRuntimes.
#[derive(Clone, Debug)]
pub struct JuiceFsEngine {
    image: String,
}

impl JuiceFsEngine {
    /// `image` is Forebay's own, from which the pods copy their launcher.
    pub fn new(image: impl Into<String>) -> Self {
        Self { image: image.into() }
    }
}

#[async_trait]
impl CacheEngine for JuiceFsEngine {
    type Runtime = JuiceFSRuntime;
    type Model = Model;

    fn name(&self) -> &'static str {
        ENGINE
    }

    fn host_ports(&self, runtime: &JuiceFSRuntime) -> Vec<(&'static str, Option<u16>)> {
        let roles = Role::ALL.into_iter().filter(|role| role.is_on_host_network(&runtime.spec));
        let on_host = roles.map(|role| (role.name(), role.settings(&runtime.spec).metrics_port()));
        on_host.filter(|(_, fixed)| fixed.is_some() || !runtime.spec.disable_prometheus).collect()
    }

    async fn resolve(&self, runtime: &JuiceFSRuntime, binding: &Binding, reader: &dyn Reader) -> Result<Model> {
        let mut model = Model::resolve(runtime, binding)?;
        quota::load_history(&mut model.volume, binding, reader).await?;
        Ok(model)
    }

    fn layout(&self, model: &Model, binding: &Binding) -> Layout {
        let mut layout = Layout::new(mount_path(binding), "JuiceFS");
        layout.clean_policy = model.clean_policy;
        layout.fuse_node_selector = Role::Fuse.settings(&model.spec).node_selector;
        layout.is_cache_per_node = !model.has_cache(Role::Worker);
        layout.worker_tiers.extend(model.has_cache(Role::Worker).then(|| model.tier.clone()));
        layout.skips_count = model.spec.management.as_ref().is_some_and(|management| management.skips_count());
        layout.refuses_writes = model.read_only;
        layout.ignored = ignored::fields(model, binding);
        layout
    }

    fn setup_workers(&self, model: &Model, binding: &Binding) -> Result<Vec<Desired>> {
        let (plan, mut workers) = pods::render(model, binding, Role::Worker, &self.image)?;
        workers.pvc_templates = model.spec.volume_claim_templates.clone();
        Ok(vec![plan, workers.worker_stateful_set(binding, model.spec.replicas.unwrap_or(0))?])
    }

    fn setup_fuse(&self, model: &Model, binding: &Binding) -> Result<Vec<Desired>> {
        let (plan, fuse) = pods::render(model, binding, Role::Fuse, &self.image)?;
        Ok(vec![plan, fuse.fuse_daemon_set(binding)?])
    }

    fn survey(&self, model: &Model, binding: &Binding) -> Option<Arc<dyn Survey>> {
        Some(Arc::new(ClientStatistics::new(model, binding)))
    }

    fn loader(&self, model: &Model, binding: &Binding, request: &Request) -> Result<Loader> {
        load::loader(model, binding, request)
    }

    /// A volume keeps each file's owner and mode, so a migration acts as the Dataset's owner, or else as root.
    fn data_access(&self, model: &Model, binding: &Binding) -> DataAccess {
        let owner = binding.dataset.spec.owner.as_ref();
        let owner = owner.and_then(|owner| u32::try_from(owner.uid).ok().zip(u32::try_from(owner.gid).ok()));
        let mut access = DataAccess::default();
        access.mounts = vec![MountAccess::new("/", !model.read_only)];
        access.user = Some(owner.unwrap_or_default());
        access
    }

    fn sweep(&self, fuse: &PodTemplateSpec) -> Option<Sweep> {
        sweep::render(fuse)
    }
}
