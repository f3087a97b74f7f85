//! Makes cache pods wait for their disks: the agent writes marker files, and the pods' init container reads them.
//!
//! A marker holds the mounted device's number. The pod compares it with the device that it sees, so a marker left from
//! before a reboot releases no pod.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use forebay_core::disks::{self, Disk};

use crate::desired::DesiredState;
use crate::host::Linux;

const POLL: Duration = Duration::from_millis(250);

/// Writes a marker for each mount that is in place, and removes the others' markers.
pub(super) fn write_markers(
    host: &Linux,
    desired: &DesiredState,
    mounted: &BTreeMap<String, String>,
) -> Result<(), String> {
    let folder = host.root.locate(disks::MARKERS)?;
    let write = |point: &String| -> std::io::Result<()> {
        let marker = folder.join(Disk::new(&host.node_config, point).key());
        let number = mounted.get(point).map(fs::metadata).transpose()?.map(|metadata| metadata.rdev().to_string());
        match number {
            _ if fs::read_to_string(&marker).ok() == number => Ok(()),
            Some(number) => fs::create_dir_all(&folder).and_then(|()| fs::write(marker, number)),
            None => fs::remove_file(marker),
        }
    };
    let written = desired.mounts.iter().try_for_each(|mount| write(&mount.point));
    written.map_err(|error| format!("cannot write to {}: {error}", disks::MARKERS))
}

pub(super) async fn await_mounts(shutdown: impl Future<Output = ()>) -> Result<(), String> {
    let wait = async {
        let mut logged = String::new();
        while let Some(awaited) = awaited(Path::new(disks::GATE)) {
            if awaited != logged {
                tracing::info!("waiting for {awaited}");
                logged = awaited;
            }
            tokio::time::sleep(POLL).await;
        }
    };
    tokio::select! {
        () = wait => Ok(()),
        () = shutdown => Err("stopped before the mounts were there".into()),
    }
}

fn awaited(gate: &Path) -> Option<String> {
    let disk_list = fs::read_to_string(gate.join(disks::DISK_LIST_FILE)).ok();
    let Some(needed) = disk_list.and_then(|json| serde_json::from_str::<Vec<Disk>>(&json).ok()) else {
        return Some("the operator to say which NodeConfigs select this node".into());
    };
    let is_missing = |disk: &&Disk| {
        let marker = fs::read_to_string(gate.join(disks::MARKERS_VIEW).join(disk.key())).ok();
        let view = gate.join(disk.key());
        // A disk that the pod has no view of holds none of its folders.
        view.exists() && fs::metadata(view).ok().is_none_or(|metadata| Some(metadata.dev().to_string()) != marker)
    };
    needed.iter().find(is_missing).map(Disk::to_string)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_marker_that_matches_the_mounted_device_opens_the_gate() {
        let gate = tempfile::tempdir().unwrap();
        let gate = gate.path();
        let disk = Disk::new("fast", "/mnt/fast");
        let disk_list = gate.join(disks::DISK_LIST_FILE);
        let marker = gate.join(disks::MARKERS_VIEW).join(disk.key());
        for folder in [disk_list.parent().unwrap(), marker.parent().unwrap(), &gate.join(disk.key())] {
            fs::create_dir_all(folder).unwrap();
        }
        fs::write(&disk_list, "").unwrap();
        assert!(awaited(gate).unwrap().starts_with("the operator"));
        fs::write(&disk_list, "[]").unwrap();
        assert_eq!(awaited(gate), None);

        fs::write(&disk_list, serde_json::to_string(&[&disk]).unwrap()).unwrap();
        assert_eq!(awaited(gate).unwrap(), "NodeConfig fast to mount /mnt/fast");
        let device = fs::metadata(gate).unwrap().dev();
        fs::write(&marker, (device + 1).to_string()).unwrap();
        assert!(awaited(gate).is_some());
        fs::write(&marker, device.to_string()).unwrap();
        assert_eq!(awaited(gate), None);
    }
}
