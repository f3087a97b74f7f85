//! A component's cache as volumes, and as memory for its container.

use forebay_api::quantity;
use forebay_api::spec::Medium;
use forebay_core::cache::{Binding, host_path, mounted};
use k8s_openapi::api::core::v1::{EmptyDirVolumeSource, ResourceRequirements, Volume, VolumeMount};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use crate::validate::model::Part;
use crate::validate::store::StorageKind;

/// Where the container has folder number `index` of level number `level`.
pub(super) fn mount_path(kind: StorageKind, level: usize, index: usize) -> String {
    let suffix = match kind {
        StorageKind::ProcessMemory => return "/dev/shm".into(),
        StorageKind::EmptyDir => "emptydir",
        StorageKind::HostPath => "hostpath",
    };
    format!("/etc/fluid/mount/tiered-store/level-{level}-index-{index}-{suffix}")
}

/// The CSI plugin knows a cache on its node by these names and paths, and removes it after its runtime.
pub(super) fn volumes(part: &Part, binding: &Binding) -> Vec<(Volume, VolumeMount)> {
    let mut volumes = Vec::new();
    for (number, level) in part.levels.iter().enumerate() {
        for (index, (dir, quota)) in level.tier.dirs.iter().zip(&level.quotas).enumerate() {
            let name = format!("tiered-store-{}", volumes.len());
            let volume = match &dir.path {
                Some(base) => {
                    host_path(&name, &format!("{base}/{}/{}/{}", binding.namespace, binding.name, part.role.label()))
                }
                None => {
                    let medium = (level.tier.medium == Medium::Mem).then(|| "Memory".into());
                    let source = EmptyDirVolumeSource { medium, size_limit: Some(quota.clone()) };
                    Volume { name, empty_dir: Some(source), ..Volume::default() }
                }
            };
            volumes.push(mounted(volume, &mount_path(level.kind, number, index), false));
        }
    }
    volumes
}

/// Adds the cache in memory to the request and the limit, where those are set.
pub(super) fn add_memory(part: &Part, resources: &mut ResourceRequirements) {
    let cache = part.levels.iter().map(|level| level.tier.memory_bytes()).fold(0, u64::saturating_add);
    let lists = [&mut resources.requests, &mut resources.limits].into_iter().flatten();
    for memory in lists.filter_map(|list| list.get_mut("memory")) {
        if let Some(own) = quantity::bytes(&memory.0).ok().filter(|own| *own > 0 && cache > 0) {
            *memory = Quantity(quantity::display_exact(own.saturating_add(cache)).trim_end_matches('B').into());
        }
    }
}
