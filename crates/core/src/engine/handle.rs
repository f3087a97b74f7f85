//! A cache engine with its types erased, for data operations.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use forebay_api::Naming;
use forebay_controller::{CachedObject, Kind, ReadContext, Result, Watch};
use k8s_openapi::api::apps::v1::{DaemonSet, StatefulSet, StatefulSetSpec};
use k8s_openapi::api::core::v1::{LocalObjectReference, PersistentVolume};

use super::cache_engine::CacheEngine;
use super::data_access::DataAccess;
use super::loader::{Loader, Request};
use super::runtime::RuntimeInterface;
use crate::admin::{Admin, Redactor};
use crate::network::host_ports;
use crate::objects::workload;
use crate::pairing;
use crate::runtime_layout::Layout;
use crate::settings::Settings;
use crate::validate::binding::Binding;

/// Resolves runtimes outside their own reconciles.
#[derive(Clone)]
pub struct EngineHandle {
    kind: Kind,
    watch: Watch,
    engine: Arc<dyn ErasedEngine>,
}

type LoaderFactory = Box<dyn Fn(&Binding, &Request) -> Result<Loader> + Send + Sync>;

/// A runtime and its Dataset, validated by the runtime's engine.
pub struct ResolvedRuntime {
    /// The engine's name in labels.
    pub label_name: &'static str,
    /// The Dataset.
    pub binding: Binding,
    /// For the output of pods that get the runtime's Secrets.
    pub redactor: Redactor,
    /// The labels that a node needs to run a FUSE pod, without the one that the CSI plugin sets on demand.
    pub fuse_node_selector: BTreeMap<String, String>,
    /// Those of the FUSE pods.
    pub image_pull_secrets: Vec<LocalObjectReference>,
    /// See [`CacheEngine::data_access`].
    pub data_access: DataAccess,
    /// The service account that the runtime names.
    pub service_account: Option<String>,
    /// See [`CacheEngine::layout`].
    pub layout: Layout,
    /// See [`CacheEngine::admin`].
    pub admin: Option<Arc<dyn Admin>>,
    /// The masters' StatefulSet, as the engine builds it.
    pub masters: Option<StatefulSetSpec>,
    loader: LoaderFactory,
}

impl ResolvedRuntime {
    /// See [`CacheEngine::loader`].
    pub fn loader(&self, request: &Request) -> Result<Loader> {
        let mut loader = (self.loader)(&self.binding, request)?;
        if loader.uses_service_account {
            loader.pod.service_account_name = self.service_account.clone().or(loader.pod.service_account_name);
        }
        Ok(loader)
    }
}

impl EngineHandle {
    /// Wraps `engine`.
    pub fn new<E: CacheEngine>(engine: E) -> Self {
        Self { kind: Kind::of::<E::Runtime>(), watch: Watch::all::<E::Runtime>(), engine: Arc::new(engine) }
    }

    /// The kind of its runtimes.
    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    /// A watch of all runtimes of that kind.
    pub fn watch(&self) -> Watch {
        self.watch.clone()
    }

    /// See [`CacheEngine::serves`].
    pub async fn serves(&self, runtime: &CachedObject, context: &ReadContext) -> Result<bool> {
        self.engine.serves_cached(runtime, context).await
    }

    /// Validates the pair, and checks it against the tenant policy.
    pub async fn resolve(
        &self,
        dataset: &CachedObject,
        runtime: &CachedObject,
        settings: &Settings,
        context: &ReadContext,
    ) -> Result<ResolvedRuntime> {
        // A Dataset with no mounts may have no spec.
        let (parsed, spec) = dataset.parse_leniently()?;
        spec?;
        let mut binding = Binding::new(parsed, pairing::naming(dataset).unwrap_or(Naming::Name), settings)?;
        let kinds = [Kind::of::<StatefulSet>(), Kind::of::<DaemonSet>()];
        let workloads = kinds.iter().flat_map(|kind| context.objects_owned_by(kind, &runtime.id));
        let mut ports = workloads.map(|workload| host_ports::recorded(&workload));
        binding.ports = ports.find(|ports| !ports.is_empty()).unwrap_or_default();
        binding.keep_mount_root(&context.objects_owned_by(&Kind::of::<PersistentVolume>(), &runtime.id))?;
        self.engine.clone().resolve_cached(runtime, binding, settings, context).await
    }
}

#[async_trait]
trait ErasedEngine: Send + Sync {
    async fn serves_cached(&self, runtime: &CachedObject, context: &ReadContext) -> Result<bool>;

    async fn resolve_cached(
        self: Arc<Self>,
        runtime: &CachedObject,
        binding: Binding,
        settings: &Settings,
        context: &ReadContext,
    ) -> Result<ResolvedRuntime>;
}

#[async_trait]
impl<E: CacheEngine> ErasedEngine for E {
    async fn serves_cached(&self, runtime: &CachedObject, context: &ReadContext) -> Result<bool> {
        self.serves(&runtime.parse_leniently()?.0, context).await
    }

    async fn resolve_cached(
        self: Arc<Self>,
        runtime: &CachedObject,
        binding: Binding,
        settings: &Settings,
        context: &ReadContext,
    ) -> Result<ResolvedRuntime> {
        let runtime: E::Runtime = runtime.parse()?;
        settings.check_tenant_specs(&runtime, &binding)?;
        let model = self.resolve(&runtime, &binding, context).await?;
        let layout = self.layout(&model, &binding);
        // A loader pod has the image of one of these.
        let master = self.setup_master(&model, &binding)?;
        let workers = self.setup_workers(&model, &binding)?;
        let fuse = self.setup_fuse(&model, &binding)?;
        settings.check_tenant_pods::<E::Runtime>(
            master.iter().chain(&workers).chain(&fuse),
            &layout.mount_path,
            &binding,
        )?;

        let fuse_pod = fuse.iter().find_map(workload::pod);
        let mut fuse_node_selector = fuse_pod.and_then(|pod| pod.node_selector.clone()).unwrap_or_default();
        fuse_node_selector.remove(&binding.identity.fuse_label());
        Ok(ResolvedRuntime {
            label_name: self.label_name(),
            redactor: layout.redactor(&binding, context)?,
            data_access: self.data_access(&model, &binding),
            admin: self.admin(&model, &binding),
            masters: master.iter().find_map(|object| object.get::<StatefulSet>()?.spec.clone()),
            layout,
            binding,
            fuse_node_selector,
            image_pull_secrets: fuse_pod.and_then(|pod| pod.image_pull_secrets.clone()).unwrap_or_default(),
            service_account: runtime.service_account_name(),
            loader: Box::new(move |binding, request| self.loader(&model, binding, request)),
        })
    }
}
