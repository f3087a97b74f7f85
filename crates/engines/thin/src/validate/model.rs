//! Resolves a runtime against its profile.

use forebay_api::names::reason::PROFILE_NOT_FOUND;
use forebay_api::spec::NetworkMode;
use forebay_core::cache::{Binding, Tier, require_replicas, tiers, wants_host_pid};
use forebay_core::{Error, Reader, Result};

use crate::api::{FuseSpec, ThinRuntime, ThinRuntimeProfile, ThinRuntimeProfileSpec, ThinRuntimeSpec};
use crate::validate::merge::{from_worker, merge};
use crate::validate::pvc::{self, SourcePvc};
use crate::validate::spec::{check_pods, check_profile};

/// A runtime and its profile, validated and merged.
pub struct Model {
    pub(crate) runtime: ThinRuntimeSpec,
    pub(crate) profile: ThinRuntimeProfileSpec,
    pub(crate) fuse: FuseSpec,
    /// The workers' pod settings and their number.
    pub(crate) worker: Option<(FuseSpec, i32)>,
    pub(crate) tiers: Vec<Tier>,
    pub(crate) pvc: Option<SourcePvc>,
    pub(crate) host_pid: bool,
}

impl Model {
    pub(crate) async fn resolve(runtime: &ThinRuntime, binding: &Binding, reader: &dyn Reader) -> Result<Self> {
        let object = binding.runtime::<ThinRuntime>();
        let spec = &runtime.spec;
        let profile = profile(&object, &spec.profile_name, reader).await?;
        check_pods(&object, spec.fuse.as_ref(), spec.worker.as_ref(), &[&spec.volumes[..], &profile.volumes].concat())?;
        let tiers = tiers(&object, spec.tieredstore.as_ref())?;

        let own = spec.fuse.clone().unwrap_or_default();
        let pvc = pvc::resolve(binding, profile.node_publish_secret_policy, reader).await?;
        let mut fuse = with_image(&object, "fuse", merge(profile.fuse.clone().unwrap_or_default(), own))?;
        let mut worker = worker(&object, spec, &profile)?;
        // On the host network a pod has its node's cloud identity, and no NetworkPolicy could admit it to the workers.
        let needs_pod_network = worker.is_some() || !spec.service_account_name.is_empty();
        for pod in worker.iter_mut().map(|(pod, _)| pod).chain([&mut fuse]) {
            if !NetworkMode::is_host_or(pod.network_mode, binding.keeps_host_network || !needs_pod_network) {
                pod.network_mode = Some(NetworkMode::ContainerNetwork);
            }
        }
        Ok(Self {
            fuse,
            worker,
            host_pid: wants_host_pid(&runtime.metadata),
            runtime: spec.clone(),
            profile,
            tiers,
            pvc,
        })
    }
}

async fn profile(runtime: &str, name: &str, reader: &dyn Reader) -> Result<ThinRuntimeProfileSpec> {
    if name.is_empty() {
        let problem = "it is empty; name a ThinRuntimeProfile, or the built-in one: native";
        return Err(Error::invalid(runtime, "spec.profileName", problem));
    }
    let Some(profile) = reader.get::<ThinRuntimeProfile>("", name).await? else {
        let problem = format!("ThinRuntimeProfile {name:?} does not exist; create it, or use the built-in one: native");
        return Err(Error::stalled(PROFILE_NOT_FOUND, format!("{runtime}: spec.profileName: {problem}")));
    };
    check_profile(name, &profile.spec).map(|()| profile.spec)
}

fn worker(
    object: &str,
    runtime: &ThinRuntimeSpec,
    profile: &ThinRuntimeProfileSpec,
) -> Result<Option<(FuseSpec, i32)>> {
    let base = profile.worker.clone().unwrap_or_default();
    let own = runtime.worker.clone().unwrap_or_default();
    if !base.enabled && !own.enabled {
        return Ok(None);
    }
    let replicas = runtime.replicas.or(own.replicas).or(base.replicas).unwrap_or(1);
    require_replicas(object, Some(replicas))?;
    Ok(Some((with_image(object, "worker", merge(from_worker(base), from_worker(own)))?, replicas)))
}

fn with_image(object: &str, part: &str, spec: FuseSpec) -> Result<FuseSpec> {
    if spec.image.is_empty() {
        return Err(Error::invalid(
            object,
            format!("spec.{part}.image"),
            "neither the runtime nor its profile names an image; set one",
        ));
    }
    Ok(spec)
}
