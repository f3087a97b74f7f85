//! Gives a component's pod its variables and files.

use forebay_core::Result;
use forebay_core::cache::{Binding, config_map_volume, literal, mounted, require_distinct_volumes, upsert};
use k8s_openapi::api::core::v1::{EnvVar, PodSpec, Volume, VolumeMount};

use super::store;
use crate::api::CacheRuntime;
use crate::names::{self, CONFIG_DIR, ENGINE, Role};
use crate::validate::model::Part;

pub(super) fn build(part: &Part, binding: &Binding) -> Result<PodSpec> {
    let mut pod = part.pod.spec.clone();
    let service = if part.has_service { part.role.service(binding) } else { String::new() };
    let mut env = dataset_env(binding);
    env.extend([
        literal("FLUID_RUNTIME_MOUNT_PATH", &names::mount_path(binding)),
        literal("FLUID_RUNTIME_COMPONENT_TYPE", part.role.as_str()),
        literal("FLUID_RUNTIME_COMPONENT_SVC_NAME", &service),
    ]);
    let files = files(part, binding);
    for container in pod.init_containers.iter_mut().flatten().take(1).chain(pod.containers.first_mut()) {
        // Ours come first, so that the class's can refer to them.
        let own = container.env.replace(env.clone()).unwrap_or_default();
        upsert(&mut container.env, own, |variable| variable.name.clone());
        container.volume_mounts.get_or_insert_default().extend(files.iter().map(|(_, mount)| mount.clone()));
    }

    let mut of_main = store::volumes(part, binding);
    if part.mounts_secrets {
        of_main.extend(binding.secret_volumes("cache-mnt-secret-")?);
    }
    if part.role == Role::Client {
        // The folder around the mount point, since no container can start on a dead mount.
        of_main.push(binding.mount_volume(ENGINE, "fluid-cache-runtime-shared-path"));
    }
    if let Some(main) = pod.containers.first_mut() {
        main.volume_mounts.get_or_insert_default().extend(of_main.iter().map(|(_, mount)| mount.clone()));
        main.resources.iter_mut().for_each(|resources| store::add_memory(part, resources));
    }
    pod.volumes.get_or_insert_default().extend(files.into_iter().chain(of_main).map(|(volume, _)| volume));
    require_distinct_volumes(&binding.runtime::<CacheRuntime>(), part.role.as_str(), &pod)?;
    Ok(pod)
}

/// The variables that loads get too.
pub(super) fn dataset_env(binding: &Binding) -> Vec<EnvVar> {
    vec![
        literal("FLUID_DATASET_NAME", &binding.name),
        literal("FLUID_DATASET_NAMESPACE", &binding.namespace),
        literal("FLUID_RUNTIME_CONFIG_PATH", &names::config_path()),
    ]
}

/// `runtime.json`, and the class's ConfigMaps that the component depends on.
pub(super) fn files(part: &Part, binding: &Binding) -> Vec<(Volume, VolumeMount)> {
    let config = mounted(config_map_volume("fluid-runtime-config", &names::config_map(binding)), CONFIG_DIR, true);
    let of_class = part.definition.config_map_mounts().iter().enumerate().map(|(index, mount)| {
        let volume = config_map_volume(&format!("fluid-extra-{index}"), &names::class_config_map(binding, &mount.name));
        mounted(volume, &mount.mount_path, true)
    });
    [config].into_iter().chain(of_class).collect()
}
