//! The inline volumes through which the CSI plugin gives an unprivileged pod what it needs of its node.
//!
//! Whoever creates a pod chooses its attributes, so the plugin checks each against objects that they cannot write.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{CSIVolumeSource, PodSpec, Volume};
use serde::{Deserialize, Serialize};

/// The CSI driver of these volumes.
pub const DRIVER: &str = "inline.csi.forebay.io";
/// The name of a FUSE pod's [`Purpose::Socket`] volume.
pub const SOCKET_VOLUME: &str = "forebay-handover";
/// Where its container mounts that volume.
pub const SOCKET_DIR: &str = "/run/forebay-csi";
/// The start of the names of a FUSE pod's cache volumes, inline or `emptyDir`.
pub const CACHE_VOLUME_PREFIX: &str = "forebay-cache-";
/// The user of Forebay's unprivileged pods, where the platform assigns none.
pub const DEFAULT_USER: u32 = 65532;

/// On a PV: a JSON list of the roots under which its FUSE pods get a cache. Only the operator writes it.
pub const CACHE_ROOTS: &str = "forebay.io/cache-roots";
/// On a pod: a JSON list of the NodeConfig mounts under its folders that its node is meant to have.
pub const DISKS_OF_NODE: &str = "forebay.io/disks-of-node";
/// The folder on each node in which agents leave a marker file for each mount that is in place.
pub const DISK_MARKERS: &str = "/run/forebay/mounted";
/// The reason of the plugin's event on a pod whose inline volume has to wait.
pub const WAITING_EVENT: &str = "VolumeWaiting";

const DATASET: &str = "dataset";
const PURPOSE: &str = "purpose";
const ROOT: &str = "root";
const DISKS: &str = "disks";

/// One volume, for a Dataset in the pod's own namespace.
#[derive(Clone, Debug, PartialEq)]
pub struct InlineVolume {
    /// The Dataset's name.
    pub dataset: String,
    /// What the volume holds.
    pub purpose: Purpose,
}

/// What an [`InlineVolume`] holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Purpose {
    /// The socket on which the plugin hands over the FUSE device.
    Socket,
    /// The node's folder `ROOT/NAMESPACE/NAME`.
    Cache {
        /// A path of the tiered store.
        root: String,
        /// The mounts to wait for, if [`DISKS_OF_NODE`] lists them.
        disks: Vec<AwaitedDisk>,
    },
}

/// A NodeConfig's mount that a cache is on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AwaitedDisk {
    /// The NodeConfig's name.
    pub node_config: String,
    /// Where it mounts the disk.
    pub mount_point: String,
    /// The file in [`DISK_MARKERS`] that holds the device's number.
    pub marker: String,
}

impl InlineVolume {
    /// `None` for another kind of volume, and for invalid attributes.
    pub fn of(volume: &Volume) -> Option<Self> {
        let attributes = volume.csi.as_ref().filter(|source| source.driver == DRIVER)?.volume_attributes.as_ref()?;
        let purpose = match attributes.get(PURPOSE)?.as_str() {
            "socket" => Purpose::Socket,
            "cache" => Purpose::Cache {
                root: attributes.get(ROOT)?.clone(),
                disks: serde_json::from_str(attributes.get(DISKS).map_or("[]", String::as_str)).ok()?,
            },
            _ => return None,
        };
        Some(Self { dataset: attributes.get(DATASET)?.clone(), purpose })
    }

    /// All of a pod's.
    pub fn of_pod(pod: &PodSpec) -> impl Iterator<Item = Self> {
        pod.volumes.iter().flatten().filter_map(Self::of)
    }

    /// As a pod's volume of this name.
    pub fn volume(&self, name: &str) -> Volume {
        let purpose = if self.purpose == Purpose::Socket { "socket" } else { "cache" };
        let mut attributes = BTreeMap::from([(DATASET.into(), self.dataset.clone()), (PURPOSE.into(), purpose.into())]);
        if let Purpose::Cache { root, disks } = &self.purpose {
            attributes.insert(ROOT.into(), root.clone());
            if !disks.is_empty() {
                attributes.insert(DISKS.into(), serde_json::json!(disks).to_string());
            }
        }
        let source = CSIVolumeSource {
            driver: DRIVER.into(),
            volume_attributes: Some(attributes),
            ..CSIVolumeSource::default()
        };
        Volume { name: name.into(), csi: Some(source), ..Volume::default() }
    }

    /// The root of a cache.
    pub fn cache_root(&self) -> Option<&str> {
        match &self.purpose {
            Purpose::Socket => None,
            Purpose::Cache { root, .. } => Some(root),
        }
    }

    /// The node's folder that a cache volume shows to a pod in `namespace`.
    pub fn cache_dir(&self, namespace: &str) -> Option<String> {
        Some(format!("{}/{namespace}/{}", self.cache_root()?.trim_end_matches('/'), self.dataset))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn a_volume_is_read_back_as_it_was_written(dataset: String, root: Option<String>, points: Vec<String>) {
            let disks = points.into_iter().map(|mount_point| AwaitedDisk { mount_point, ..AwaitedDisk::default() });
            let purpose = root.map_or(Purpose::Socket, |root| Purpose::Cache { root, disks: disks.collect() });
            let inline = InlineVolume { dataset, purpose };
            let mut volume = inline.volume("a");
            prop_assert_eq!(InlineVolume::of(&volume), Some(inline));
            volume.csi.as_mut().unwrap().driver = "another.driver".into();
            prop_assert_eq!(InlineVolume::of(&volume), None);
        }
    }
}
