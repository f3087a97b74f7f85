//! The FUSE DaemonSet.

use forebay_core::cache::{Binding, field_env};
use forebay_core::{Desired, Result};
use k8s_openapi::api::core::v1::Container;

use crate::build::pod::PodBuilder;
use crate::build::properties::CLIENT_HOSTNAME;
use crate::build::uploads;
use crate::names::ENGINE;
use crate::process::Process;
use crate::upgrade;
use crate::validate::fuse_options::OPTIONS_FLAG;
use crate::validate::model::Model;

pub(crate) fn mount_path(binding: &Binding) -> String {
    format!("{}/alluxio-fuse", binding.mount_dir(ENGINE))
}

pub(crate) fn render(model: &Model, binding: &Binding) -> Result<Desired> {
    let target = mount_path(binding);
    let mut mounts = vec![binding.mount_volume(ENGINE, "alluxio-fuse-mount")];
    if model.store.is_on_host() {
        mounts.extend(model.store.volumes.clone());
    }

    let mut pod = PodBuilder::new(model, binding, Process::Fuse);
    let options = format!("{OPTIONS_FLAG}{}", model.fuse_options.join(","));
    let container = pod.add(Process::Fuse, &["fuse", &options, &target, "/"], mounts);
    container.env.get_or_insert_default().extend(binding.identity_env(ENGINE));
    // Unmounting would end a writable mount's process before its uploads.
    if !model.is_writable {
        uploads::run_before_stopping(container, &["umount", "-l", &target]);
    }

    let mut component = pod.finish(&[("release", &binding.name), ("chart", "alluxio-0.9.14"), ("heritage", "Helm")]);
    component.pod.host_pid = model.host_pid.then_some(true);
    component.pod.termination_grace_period_seconds = model.is_writable.then_some(uploads::GRACE_SECONDS);
    let (key, generation) = upgrade::FUSE_GENERATION;
    component.pod_metadata.annotations.insert(key.into(), generation.into());
    component.fuse_daemon_set(binding)
}

/// A client with its worker's host name opens that worker's block files itself. Without them, it gets another name.
pub(crate) fn adapt_sidecar(fuse: &mut Container, _mount_path: &str, has_node_cache: bool) {
    let hostname = fuse.env.iter_mut().flatten().find(|variable| variable.name == CLIENT_HOSTNAME);
    if let Some(hostname) = hostname.filter(|_| !has_node_cache) {
        *hostname = field_env(CLIENT_HOSTNAME, "metadata.uid");
    }
}
