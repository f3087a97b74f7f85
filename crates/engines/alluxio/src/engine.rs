//! The Alluxio engine, as core calls it.

use std::sync::Arc;

use async_trait::async_trait;
use forebay_core::admin::{Admin, PodClient};
use forebay_core::cache::load::{Loader, Request};
use forebay_core::cache::{Binding, CacheEngine, Layout};
use forebay_core::status::{Workloads, check_master_ready_if};
use forebay_core::{Desired, Drift, Reader, Result, Watch};
use k8s_openapi::api::core::v1::Service;

use crate::admin::backup::{self, RestoredMounts};
use crate::admin::{self, AlluxioAdmin};
use crate::api::AlluxioRuntime;
use crate::build::{config, fuse, load, servers};
use crate::names::ENGINE;
use crate::process::Process;
use crate::validate::model::Model;
use crate::validate::{ignored, network, ports};

/// Serves AlluxioRuntimes.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct AlluxioEngine;

#[async_trait]
impl CacheEngine for AlluxioEngine {
    type Runtime = AlluxioRuntime;
    type Model = Model;

    fn name(&self) -> &'static str {
        ENGINE
    }

    /// Alluxio uploads a file when the kernel releases it, which has no way to report an error.
    fn confirms_writes(&self) -> bool {
        false
    }

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::owned::<Service>()]
    }

    fn host_ports(&self, runtime: &AlluxioRuntime) -> Vec<(&'static str, Option<u16>)> {
        ports::on_host(&runtime.spec)
    }

    async fn resolve(&self, runtime: &AlluxioRuntime, binding: &Binding, reader: &dyn Reader) -> Result<Model> {
        Model::resolve(runtime, binding, reader).await
    }

    fn layout(&self, model: &Model, binding: &Binding) -> Layout {
        let spec = &model.spec;
        let management = spec.management.clone().unwrap_or_default();
        let addresses =
            |port: u16| model.masters.iter().map(move |master| format!("{master}.{}:{port}", binding.namespace));
        let masters: Vec<String> = addresses(model.port(Process::Master, "rpc")).collect();

        let mut layout = Layout::new(fuse::mount_path(binding), "fuse.alluxio-fuse");
        layout.clean_policy = model.clean_policy;
        layout.fuse_node_selector = Process::Fuse.settings(spec).node_selector;
        layout.worker_tiers = model.store.tiers.clone();
        layout.ignored = ignored::fields(model, binding);
        layout.mounts = model.sources.mounts.clone();
        layout.value_file = Some(format!("{}-{}", binding.name, config::VALUES));
        layout.hcfs_endpoint = Some(format!("alluxio://{}", masters.join(",")));
        layout.api_gateway = ports::find(&model.ports, Process::Gateway, "web").and_then(|port| addresses(port).next());
        layout.peer_proxy = network::peer_proxy(spec, binding);
        layout.master_replicas = Process::Master.settings(spec).replicas;
        layout.scaled_to_zero = (spec.replicas.unwrap_or(0) == 0).then(|| "spec.replicas".into());
        layout.metadata_backup.insert(backup::command()).owner = spec.run_as.clone();
        layout.skips_count = management.skips_count();
        layout.clean_cache_policy = management.clean_cache_policy.unwrap_or_default();
        layout
    }

    fn should_setup_master(&self, runtime: &AlluxioRuntime, drift: Drift) -> bool {
        drift != Drift::None || runtime.status.as_ref().is_none_or(|status| status.master_phase.is_empty())
    }

    fn setup_master(&self, model: &Model, binding: &Binding) -> Result<Vec<Desired>> {
        servers::masters(model, binding)
    }

    /// Masters elect a leader only while most of them are up.
    fn check_master_ready(
        &self,
        runtime: &mut AlluxioRuntime,
        workloads: &dyn Workloads,
        namespace: &str,
        name: &str,
    ) -> Result<bool> {
        let status = runtime.status.get_or_insert_default();
        check_master_ready_if(status, workloads, namespace, name, |desired, ready| ready > desired / 2)
    }

    fn setup_workers(&self, model: &Model, binding: &Binding) -> Result<Vec<Desired>> {
        Ok(vec![servers::workers(model, binding)?])
    }

    fn setup_fuse(&self, model: &Model, binding: &Binding) -> Result<Vec<Desired>> {
        Ok(vec![fuse::render(model, binding)?])
    }

    fn admin(&self, model: &Model, _binding: &Binding) -> Option<Arc<dyn Admin>> {
        Some(Arc::new(AlluxioAdmin {
            web_port: model.port(Process::Master, "web"),
            has_standbys: model.is_replicated(),
            secret_files: model.sources.secret_files.clone(),
            buckets: model.sources.buckets.clone(),
            ready_workers: model.ready_workers,
            restored: model.restore.as_ref().map(|restore| RestoredMounts {
                marker: restore.marker.clone(),
                desired: model.sources.mounts.clone(),
            }),
        }))
    }

    fn loader(&self, model: &Model, binding: &Binding, request: &Request) -> Result<Loader> {
        load::loader(model, binding, request)
    }

    async fn free_cache(&self, master: &PodClient) -> Result<()> {
        admin::free(master).await
    }
}
