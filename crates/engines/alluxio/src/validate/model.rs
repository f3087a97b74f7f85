//! A runtime's spec, validated against its Dataset.

use forebay_api::status::RuntimeStatus;
use forebay_core::cache::{Binding, CleanPolicy, require_replicas, reserve_memory, wants_host_pid};
use forebay_core::{Error, Reader, Result};
use k8s_openapi::api::core::v1::ResourceRequirements;

use crate::api::{AlluxioRuntime, AlluxioRuntimeSpec};
use crate::process::{Process, master_count};
use crate::validate::ports::{self, Port};
use crate::validate::restore::Restore;
use crate::validate::root_mount::RootMount;
use crate::validate::sources::Sources;
use crate::validate::spec::{check, in_field};
use crate::validate::tiered_store::Store;
use crate::validate::{FieldError, fuse_options, journal, network};

/// An AlluxioRuntime, validated.
pub struct Model {
    pub(crate) spec: AlluxioRuntimeSpec,
    /// The name of each master's pod and Service.
    pub(crate) masters: Vec<String>,
    pub(crate) ports: Vec<Port>,
    pub(crate) store: Store,
    pub(crate) sources: Sources,
    pub(crate) root: Option<RootMount>,
    pub(crate) restore: Option<Restore>,
    pub(crate) worker_resources: Option<ResourceRequirements>,
    pub(crate) ready_workers: usize,
    pub(crate) is_journal_persistent: bool,
    pub(crate) is_writable: bool,
    pub(crate) fuse_options: Vec<String>,
    pub(crate) clean_policy: CleanPolicy,
    pub(crate) host_pid: bool,
}

impl Model {
    pub(crate) async fn resolve(runtime: &AlluxioRuntime, binding: &Binding, reader: &dyn Reader) -> Result<Self> {
        let object = binding.runtime::<AlluxioRuntime>();
        let spec = &network::resolve(&runtime.spec, binding);
        let invalid = |(field, problem): FieldError| Error::invalid(&object, field, problem);
        require_replicas(&object, spec.replicas)?;
        check(spec).map_err(invalid)?;
        let fuse = spec.fuse.clone().unwrap_or_default();
        let store = Store::resolve(&object, spec.tieredstore.as_ref(), binding)?;
        let sources = Sources::resolve(&object, &spec.hadoop_config, binding, reader).await?;
        let ready_workers = |status: &RuntimeStatus| usize::try_from(status.worker_number_ready).ok();
        Ok(Self {
            masters: (0..master_count(spec)).map(|index| format!("{}-master-{index}", binding.name)).collect(),
            ports: ports::resolve(spec, binding).map_err(invalid)?,
            root: RootMount::resolve(&sources, binding, reader).await?,
            restore: Restore::resolve(spec, runtime.metadata.uid.as_deref().unwrap_or_default(), binding, reader)
                .await?,
            worker_resources: reserve_memory(
                &object,
                "worker",
                Process::Worker.settings(spec).resources,
                store.memory,
            )?,
            ready_workers: runtime.status.as_ref().and_then(ready_workers).unwrap_or(0),
            is_journal_persistent: journal::is_persistent(spec).map_err(invalid)?,
            is_writable: !binding.is_read_only(),
            fuse_options: fuse_options::resolve(&fuse.args, spec, binding)
                .map_err(in_field("spec.fuse.args"))
                .map_err(invalid)?,
            clean_policy: CleanPolicy::parse(&object, &fuse.clean_policy)?,
            host_pid: wants_host_pid(&runtime.metadata),
            spec: spec.clone(),
            store,
            sources,
        })
    }

    pub(crate) fn port(&self, process: Process, key: &str) -> u16 {
        ports::find(&self.ports, process, key).unwrap_or_default()
    }

    pub(crate) fn is_replicated(&self) -> bool {
        self.masters.len() > 1
    }

    pub(crate) fn processes(&self) -> impl Iterator<Item = Process> {
        Process::ALL.into_iter().filter(|process| process.runs(&self.spec))
    }
}
