//! Holds a cache back until the NodeConfig mounts under it are in place, so that it does not fill the root disk.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use forebay_api::inline::{AwaitedDisk, DISK_MARKERS, DISKS_OF_NODE, Purpose};
use kube::ResourceExt;
use tonic::Status;

use super::Verified;
use crate::{host::Host, volume::is_label_name};

/// Fails with `Unavailable` while there is a disk to wait for.
pub fn require_mounted(host: &Host, Verified { pod, volume, .. }: &Verified) -> Result<(), Status> {
    let Purpose::Cache { disks, .. } = &volume.purpose else { return Ok(()) };
    if disks.is_empty() {
        return Ok(());
    }
    let of_node = pod.annotations().get(DISKS_OF_NODE);
    let Some(of_node) = of_node.and_then(|list| serde_json::from_str::<Vec<AwaitedDisk>>(list).ok()) else {
        return Err(Status::unavailable("it waits for the operator to say which NodeConfigs select this node"));
    };
    let folder = volume.cache_dir(&pod.namespace().unwrap_or_default()).unwrap_or_default();
    let is_needed = |disk: &&AwaitedDisk| {
        Path::new(&folder).starts_with(&disk.mount_point)
            && of_node.iter().any(|own| own.node_config == disk.node_config && own.mount_point == disk.mount_point)
    };
    match disks.iter().filter(is_needed).find(|disk| !is_mounted(host, disk)) {
        None => Ok(()),
        Some(AwaitedDisk { node_config, mount_point, .. }) => Err(Status::unavailable(format!(
            "it waits for NodeConfig {node_config} to mount {mount_point}; see that NodeConfig's status, \
             and if the node is not in it, add the node's taints to its tolerations"
        ))),
    }
}

/// The marker holds the mounted device's number, so one from before a reboot releases no pod.
fn is_mounted(host: &Host, disk: &AwaitedDisk) -> bool {
    let marker = || host.locate(&Path::new(DISK_MARKERS).join(&disk.marker)).and_then(fs::read_to_string);
    let device = host.locate(Path::new(&disk.mount_point)).and_then(fs::metadata).map(|found| found.dev().to_string());
    is_label_name(&disk.marker) && device.is_ok_and(|device| marker().is_ok_and(|marker| marker == device))
}
