//! The user of the FUSE pod and of the source check.

use forebay_core::cache::{Component, NOBODY, RunAs, restricted};
use k8s_openapi::api::core::v1::Volume;

use crate::validate::model::Model;

/// Whether the user mounts a volume whose files Kubernetes cannot open to another user than root, such as a host
/// path, or one whose mounts go back to the node.
pub(crate) fn needs_root(model: &Model) -> bool {
    let is_the_pods_own = |volume: &Volume| {
        let Volume { secret, config_map, projected, downward_api, empty_dir, .. } = volume;
        secret.is_some() || config_map.is_some() || projected.is_some() || downward_api.is_some() || empty_dir.is_some()
    };
    model.fuse.volume_mounts.iter().any(|mount| {
        mount.mount_propagation.as_deref() == Some("Bidirectional")
            || model.runtime.volumes.iter().any(|volume| volume.name == mount.name && !is_the_pods_own(volume))
    })
}

/// Makes the pod meet the `restricted` Pod Security Standard, as far as the runtime's options let it.
pub(crate) fn restrict(component: &mut Component, model: &Model) {
    component.run_as = RunAs::ImageUser;
    for container in &mut component.pod.containers {
        container.security_context = Some(restricted(NOBODY, Some(NOBODY)));
    }
    if !model.fuse.volume_mounts.is_empty() {
        // The kubelet makes the user's files readable by this group, whatever their modes.
        component.pod.security_context.get_or_insert_default().fs_group = Some(NOBODY);
    }
}
