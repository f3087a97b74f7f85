//! The pod that removes a node's cache.

use forebay_api::names::label;
use forebay_core::cache::Sweep;
use k8s_openapi::api::core::v1::{Container, PodTemplateSpec};

use crate::PROFILE;
use crate::build::fuse;
use crate::validate::{cache, resources};

/// The FUSE pod with only its cache. Nothing for another engine's pod, or for a cache that goes with its pod.
pub(crate) fn render(template: &PodTemplateSpec) -> Option<Sweep> {
    template.metadata.as_ref()?.labels.as_ref()?.get(label::ENGINE).filter(|engine| *engine == PROFILE)?;
    let mut pod = template.spec.clone()?;
    let fuse_container = pod.containers.pop()?;
    let mut mounts = fuse_container.volume_mounts?;
    mounts.retain(|mount| mount.name.starts_with(cache::VOLUME_PREFIX));
    let volumes = pod.volumes.as_mut()?;
    volumes.iter().find(|volume| volume.name.starts_with(cache::VOLUME_PREFIX) && volume.empty_dir.is_none())?;
    // In an earlier release's pod, an init container waits for the disks under the cache.
    let of_init = pod.init_containers.iter().flatten().flat_map(|init| init.volume_mounts.iter().flatten());
    volumes.retain(|volume| mounts.iter().chain(of_init.clone()).any(|mount| mount.name == volume.name));

    let folders = mounts.iter().map(|mount| mount.mount_path.as_str());
    pod.containers = vec![Container {
        name: "sweep".into(),
        command: Some(fuse::command(&["sweep"].into_iter().chain(folders).collect::<Vec<_>>())),
        image: fuse_container.image,
        image_pull_policy: fuse_container.image_pull_policy,
        resources: Some(resources::for_one_off_pod(fuse_container.resources.as_ref())),
        termination_message_policy: fuse_container.termination_message_policy,
        volume_mounts: Some(mounts),
        ..Container::default()
    }];
    Some(Sweep::new(pod, false))
}
