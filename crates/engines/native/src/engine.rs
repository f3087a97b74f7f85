//! The native engine, as core calls it.

use std::sync::Arc;

use async_trait::async_trait;
use forebay_core::admin::NodeSurvey;
use forebay_core::cache::load::{Loader, Request};
use forebay_core::cache::{Binding, CacheEngine, DataAccess, Layout, SourceCheck, Sweep};
use forebay_core::{Desired, Reader, Result, Watch};
use forebay_thin::{ThinRuntime, ThinRuntimeProfile, parts};
use k8s_openapi::api::core::v1::{PodTemplateSpec, Secret};

use crate::build::{data_access, fuse, load, rclone_sweep, source_check, sweep};
use crate::validate::model::{Model, is_on_host_network};
use crate::{PROFILES, report};

const MOUNT_TYPE: &str = "fuse.forebay";

/// Serves the ThinRuntimes with `profileName: native` or `rclone`. Add it after the [`forebay_thin::ThinEngine`], which
/// serves the others.
#[derive(Clone, Debug)]
pub struct NativeEngine {
    image: String,
}

impl NativeEngine {
    /// `image` is Forebay's own.
    pub fn new(image: impl Into<String>) -> Self {
        Self { image: image.into() }
    }
}

#[async_trait]
impl CacheEngine for NativeEngine {
    type Runtime = ThinRuntime;
    type Model = Model;

    fn name(&self) -> &'static str {
        parts::ENGINE
    }

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::all::<ThinRuntimeProfile>(), Watch::owned::<Secret>()]
    }

    /// A profile that someone installed under the same name wins over the built-in one.
    async fn serves(&self, runtime: &ThinRuntime, reader: &dyn Reader) -> Result<bool> {
        // A profile that cannot be parsed exists too, and the thin engine reports on it.
        let name = runtime.spec.profile_name.as_str();
        Ok(PROFILES.contains(&name) && matches!(reader.get::<ThinRuntimeProfile>("", name).await, Ok(None)))
    }

    fn host_ports(&self, runtime: &ThinRuntime) -> Vec<(&'static str, Option<u16>)> {
        let needs_port = is_on_host_network(&runtime.spec) && !runtime.spec.disable_prometheus;
        Vec::from_iter(needs_port.then_some((fuse::METRICS_PORT, None)))
    }

    async fn resolve(&self, runtime: &ThinRuntime, binding: &Binding, _reader: &dyn Reader) -> Result<Model> {
        Model::new(runtime, binding, &self.image)
    }

    fn layout(&self, model: &Model, binding: &Binding) -> Layout {
        let mut layout = Layout::new(parts::mount_path(binding), MOUNT_TYPE);
        layout.clean_policy = model.clean_policy;
        layout.fuse_node_selector = model.fuse.node_selector.clone();
        layout.ignored = model.ignored.clone();
        layout
    }

    fn setup_fuse(&self, model: &Model, binding: &Binding) -> Result<Vec<Desired>> {
        fuse::render(model, binding)
    }

    fn source_check(&self, model: &Model, binding: &Binding) -> Result<Option<SourceCheck>> {
        source_check::render(model, binding).map(Some)
    }

    fn node_survey(&self, _model: &Model, _binding: &Binding) -> Option<Arc<dyn NodeSurvey>> {
        Some(Arc::new(report::FuseReports))
    }

    fn loader(&self, model: &Model, _binding: &Binding, request: &Request) -> Result<Loader> {
        load::loader(model, request)
    }

    fn data_access(&self, model: &Model, _binding: &Binding) -> DataAccess {
        data_access::of(model)
    }

    /// The template is rclone's if the operator has just been upgraded.
    fn sweep(&self, fuse: &PodTemplateSpec) -> Option<Sweep> {
        sweep::render(fuse).or_else(|| rclone_sweep::render(fuse, &self.image))
    }
}
