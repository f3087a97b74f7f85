//! The FUSE DaemonSet and its ConfigMap, by Fluid's contract with a profile's container.

use std::collections::BTreeMap;

use forebay_core::cache::{Binding, Tier, clean_path, config_map_volume, host_path, literal, mounted};
use forebay_core::{Desired, Result};
use k8s_openapi::api::core::v1::{ExecAction, Lifecycle, LifecycleHandler, Volume, VolumeMount};

use crate::build::{config, pod};
use crate::names::{ENGINE, MOUNT_VOLUME, ROLE, SECRET_VOLUME_PREFIX, mount_path};
use crate::validate::model::Model;
use crate::validate::spec::fits_in_list;

const CACHE_VOLUME: &str = "cache-dir";

const CONFIG_SUFFIX: &str = "fuse-conf";
const HOST_VOLUME_OPTION: &str = "fluid.fuse.hostvolume";

pub(crate) fn render(model: &Model, binding: &Binding) -> Result<Vec<Desired>> {
    let target = mount_path(binding);
    let options = model.runtime.fuse.as_ref().map(|fuse| fuse.options.clone()).unwrap_or_default();
    let config = config::render(binding, &target, &options, model.pvc.as_ref())?;
    let config_map = binding.config_map(CONFIG_SUFFIX, [(config::FILE.into(), config.clone())].into())?;
    let config_volume = config_map_volume("thin-conf", &format!("{}-{CONFIG_SUFFIX}", binding.name));

    let mut mounts = vec![binding.mount_volume(ENGINE, MOUNT_VOLUME), mounted(config_volume, config::DIR, true)];
    mounts.extend(binding.secret_volumes(SECRET_VOLUME_PREFIX)?);
    let mut env = binding.identity_env(ENGINE);
    env.push(literal("MOUNT_POINT", &target));

    let mut spec = model.fuse.clone();
    env.extend(mount_options(&spec.options, binding).map(|options| literal("MOUNT_OPTIONS", &options)));
    mounts.extend(cache_volume(&model.tiers));
    mounts.extend(host_volumes(binding)?);
    mounts.extend(model.pvc.as_ref().and_then(|pvc| pvc.secret.clone()));
    let unmount = LifecycleHandler {
        exec: Some(ExecAction { command: Some(vec!["umount".into(), target]) }),
        ..LifecycleHandler::default()
    };
    spec.lifecycle.get_or_insert_with(Lifecycle::default).pre_stop.get_or_insert(unmount);

    let pod_metadata = spec.pod_metadata.take().unwrap_or_default();
    let mut pod = pod::build(ROLE, spec, (&model.runtime, &model.profile), env, mounts);
    pod.host_pid = model.host_pid.then_some(true);
    let mut component = pod::component("fuse", ROLE, pod, binding);
    component.pod_metadata = pod_metadata;
    // A user's program may read its files only at startup.
    component.restart_on(&format!("{config}{}", binding.secrets_revision(|_| true)));
    Ok(vec![config_map, component.fuse_daemon_set(binding)?])
}

/// The first path of the first level, at the same path in the container.
pub(crate) fn cache_volume(tiers: &[Tier]) -> Option<(Volume, VolumeMount)> {
    let tier = tiers.first()?;
    let path = tier.dirs.first()?.path.as_deref()?;
    Some(mounted(tier.volume(CACHE_VOLUME, path), path, false))
}

fn mount_options(options: &BTreeMap<String, String>, binding: &Binding) -> Option<String> {
    let mut options = options.clone();
    options.retain(|key, value| fits_in_list(key, value));
    if binding.is_read_only() {
        options.remove("rw");
        options.insert("ro".into(), String::new());
    }
    let items = options.into_iter().map(|(key, value)| if value.is_empty() { key } else { format!("{key}={value}") });
    Some(items.collect::<Vec<_>>().join(",")).filter(|list| !list.is_empty())
}

fn host_volumes(binding: &Binding) -> Result<Vec<(Volume, VolumeMount)>> {
    let mut volumes = Vec::new();
    for (index, source) in binding.sources.iter().enumerate() {
        let Some(value) = source.options.get(HOST_VOLUME_OPTION) else { continue };
        let (host, container) = value.split_once(':').unwrap_or((value, value));
        let clean = |path: &str| {
            clean_path(path).map_err(|problem| {
                binding.invalid(format!("option {HOST_VOLUME_OPTION} of spec.mounts[{index}]"), problem)
            })
        };
        let mut volume = host_path(&format!("fluid-fuse-hostvolume-{}", volumes.len()), &clean(host)?);
        // It is the user's own file or folder, so it is never created.
        volume.host_path.iter_mut().for_each(|source| source.type_ = None);
        volumes.push(mounted(volume, &clean(container)?, binding.is_read_only()));
    }
    Ok(volumes)
}
