//! Names a disk, for the operator, the node agent and the gate.

use std::fmt;
use std::fmt::Debug;

use forebay_api::inline::AwaitedDisk;
use forebay_controller::digest;
use serde::{Deserialize, Serialize};

/// One mount of one NodeConfig.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Disk {
    node_config: String,
    pub(super) mount_point: String,
}

impl Disk {
    /// `mount_point` is as [`clean_path`] returns it.
    pub fn new(node_config: &str, mount_point: &str) -> Self {
        Self { node_config: node_config.into(), mount_point: mount_point.into() }
    }

    /// As the CSI plugin is told it.
    pub(super) fn awaited(&self) -> AwaitedDisk {
        AwaitedDisk { node_config: self.node_config.clone(), mount_point: self.mount_point.clone(), marker: self.key() }
    }

    /// A short name for files and volumes, the same in every release.
    pub fn key(&self) -> String {
        format!("disk-{}", digest(&format!("{}{}", self.node_config, self.mount_point)))
    }
}

impl fmt::Display for Disk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NodeConfig {} to mount {}", self.node_config, self.mount_point)
    }
}
