//! What the FUSE and worker pods have in common.

use forebay_api::spec::NetworkMode;
use forebay_core::cache::{Binding, Component, RunAs, image};
use k8s_openapi::api::core::v1::{Container, EnvVar, PodSpec, Volume, VolumeMount};

use crate::api::{FuseSpec, ThinRuntimeProfileSpec, ThinRuntimeSpec};
use crate::validate::merge::{first_non_empty, merge_by};

/// A component that runs as root, with the selector that Fluid gives a thin runtime's pods.
pub(crate) fn component(suffix: &str, role: &str, pod: PodSpec, binding: &Binding) -> Component {
    let mut component = Component::new(suffix, binding.chart_selector("thin", "0.1.5", role), pod);
    component.run_as = RunAs::Root;
    component
}

/// A pod of one container. `env` and `mounts` are Forebay's own, and win over the user's.
pub(crate) fn build(
    name: &str,
    spec: FuseSpec,
    (runtime, profile): (&ThinRuntimeSpec, &ThinRuntimeProfileSpec),
    env: Vec<EnvVar>,
    mounts: Vec<(Volume, VolumeMount)>,
) -> PodSpec {
    let mut volumes = merge_by(profile.volumes.clone(), runtime.volumes.clone(), |volume| volume.name.clone());
    volumes.retain(|volume| spec.volume_mounts.iter().any(|mount| mount.name == volume.name));
    let (own_volumes, own_mounts): (Vec<Volume>, Vec<VolumeMount>) = mounts.into_iter().unzip();
    // Ours come first, so that the user's variables can refer to them.
    let users_env = spec.env.into_iter().filter(|variable| env.iter().all(|own| own.name != variable.name));
    let container = Container {
        name: name.into(),
        image: Some(image(&spec.image, &spec.image_tag)),
        image_pull_policy: Some(spec.image_pull_policy).filter(|policy| !policy.is_empty()),
        command: non_empty(spec.command),
        args: non_empty(spec.args),
        env: non_empty(env.iter().cloned().chain(users_env).collect()),
        ports: non_empty(spec.ports),
        resources: spec.resources,
        liveness_probe: spec.liveness_probe,
        readiness_probe: spec.readiness_probe,
        lifecycle: spec.lifecycle,
        volume_mounts: non_empty(merge_by(spec.volume_mounts, own_mounts, |mount| mount.mount_path.clone())),
        ..Container::default()
    };
    let pull_secrets =
        [spec.image_pull_secrets, runtime.image_pull_secrets.clone(), profile.image_pull_secrets.clone()];
    PodSpec {
        containers: vec![container],
        volumes: non_empty(merge_by(volumes, own_volumes, |volume| volume.name.clone())),
        image_pull_secrets: non_empty(first_non_empty(pull_secrets)),
        node_selector: Some(spec.node_selector),
        host_network: Some(NetworkMode::is_host(spec.network_mode)),
        ..PodSpec::default()
    }
}

fn non_empty<T>(list: Vec<T>) -> Option<Vec<T>> {
    Some(list).filter(|list| !list.is_empty())
}
