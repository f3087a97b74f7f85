//! Checks of the fields that most runtimes have.

use std::collections::HashSet;
use std::path::Path;

use forebay_controller::{Error, Result};
use k8s_openapi::api::core::v1::{PodSpec, Volume, VolumeMount};

/// Checks that each of `spec.PART.volumeMounts` of `object` names one of `volumes`.
pub fn require_volumes(object: &str, part: &str, mounts: &[VolumeMount], volumes: &[Volume]) -> Result<()> {
    let Some(index) = mounts.iter().position(|mount| volumes.iter().all(|volume| volume.name != mount.name)) else {
        return Ok(());
    };
    let problem = format!("there is no volume {:?}; add it to spec.volumes", mounts[index].name);
    Err(Error::invalid(object, format!("spec.{part}.volumeMounts[{index}].name"), problem))
}

/// Checks that no volume's name or mount's path of `spec.PART` is also one that the engine has added to `pod`.
pub fn require_distinct_volumes(object: &str, part: &str, pod: &PodSpec) -> Result<()> {
    let mut names = HashSet::new();
    if let Some(Volume { name, .. }) = pod.volumes.iter().flatten().find(|volume| !names.insert(&volume.name)) {
        let problem = format!("{part} pods already have a volume {name:?}; use another name");
        return Err(Error::invalid(object, "spec.volumes", problem));
    }
    for container in pod.init_containers.iter().flatten().chain(&pod.containers) {
        let mut paths = HashSet::new();
        let mut mounts = container.volume_mounts.iter().flatten().map(|mount| &mount.mount_path);
        if let Some(path) = mounts.find(|path| !paths.insert(Path::new(*path))) {
            let problem = format!("{part} pods already have a mount at {path:?}; use another path");
            return Err(Error::invalid(object, format!("spec.{part}.volumeMounts"), problem));
        }
    }
    Ok(())
}

/// Checks `spec.replicas` of `object`.
pub fn require_replicas(object: &str, replicas: Option<i32>) -> Result<()> {
    match replicas {
        Some(..0) => Err(Error::invalid(object, "spec.replicas", "it is negative; use 0 or more")),
        _ => Ok(()),
    }
}

/// For [`crate::cache::Layout::ignored`]: those of a runtime's `volumes` that none of `mounts` names.
pub fn unmounted_volumes(kind: &str, volumes: &[Volume], mounts: &[VolumeMount]) -> Vec<String> {
    let unmounted = volumes.iter().filter(|volume| mounts.iter().all(|mount| mount.name != volume.name));
    unmounted.map(|volume| format!("{kind} volume {:?} (nothing mounts it)", volume.name)).collect()
}
