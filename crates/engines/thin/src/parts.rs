//! For other engines that serve ThinRuntimes: the parts that all of them must have in common.
//!
//! With one DaemonSet and one mount point, a runtime can be edited from one engine to another under its readers.

use forebay_core::Result;
use forebay_core::cache::{Binding, Component};
use k8s_openapi::api::core::v1::{Volume, VolumeMount};

use crate::api::{FuseSpec, ThinRuntimeProfileSpec, ThinRuntimeSpec};
use crate::build::pod;
use crate::names::MOUNT_VOLUME;
use crate::validate::merge::merge;
use crate::validate::spec::check_pods;

pub use crate::names::{ENGINE, ROLE, mount_path};

/// Validates the runtime's `spec.fuse`, and merges it over `defaults`. `object` names the runtime in errors.
pub fn fuse_spec(object: &str, runtime: &ThinRuntimeSpec, defaults: FuseSpec) -> Result<FuseSpec> {
    check_pods(object, runtime.fuse.as_ref(), None, &runtime.volumes)?;
    Ok(merge(defaults, runtime.fuse.clone().unwrap_or_default()))
}

/// The volume through which the FUSE pod's mount reaches the node.
pub fn mount_volume(binding: &Binding) -> (Volume, VolumeMount) {
    binding.mount_volume(ENGINE, MOUNT_VOLUME)
}

/// A pod of one container, named [`ROLE`], with the user's volumes and `mounts`.
pub fn fuse_component(
    binding: &Binding,
    runtime: &ThinRuntimeSpec,
    mut spec: FuseSpec,
    mounts: Vec<(Volume, VolumeMount)>,
) -> Component {
    let metadata = spec.pod_metadata.take();
    let pod =
        pod::build(ROLE, spec, (runtime, &ThinRuntimeProfileSpec::default()), binding.identity_env(ENGINE), mounts);
    let mut component = pod::component("fuse", ROLE, pod, binding);
    component.add_metadata([metadata]);
    component
}
