//! Makes a backup, and takes over the mounts that a restore brings back.

use forebay_core::Result;
use forebay_core::admin::{Admin, EngineMount, MetadataBackup, PodClient};

use crate::process::Process;

const CONTAINER: &str = Process::Master.container();

/// Prints a backup of the journal. The leader makes it itself, since a standby would write it in another pod.
const PRINT_BACKUP: &str = r#"set -e
directory=$(mktemp -d /tmp/forebay-backup.XXXXXX)
trap 'rm -rf "$directory"' EXIT
if ! output=$(alluxio fsadmin backup "$directory" --local --bypass-delegation 2>&1); then
  echo "${output##*$'\r'}" >&2
  exit 1
fi
cat "$directory"/*.gz
"#;

pub(crate) fn command() -> MetadataBackup {
    MetadataBackup::new(CONTAINER, &["bash", "-c", PRINT_BACKUP, "backup"])
}

/// A backup has the mounts of its time, with their addresses, options and credentials.
pub(crate) struct RestoredMounts {
    /// See [`crate::validate::restore::Restore::marker`].
    pub marker: String,
    /// The Dataset's mounts.
    pub desired: Vec<EngineMount>,
}

impl RestoredMounts {
    /// Just after a restore, unmounts what the Dataset does not have, and returns the paths that are left.
    pub async fn prune(&self, admin: &dyn Admin, master: &PodClient) -> Result<Option<Vec<String>>> {
        let found =
            master.run(CONTAINER, &["bash", "-c", r#"[ ! -e "$1" ] || echo found"#, "exists", &self.marker]).await?;
        if found.trim().is_empty() {
            return Ok(None);
        }
        let mut kept = Vec::new();
        for (path, address) in admin.mounts(master).await? {
            let is_same = |mount: &EngineMount| {
                mount.path == path && mount.address.trim_end_matches('/') == address.trim_end_matches('/')
            };
            if self.desired.iter().any(is_same) {
                kept.push(path);
            } else {
                admin.unmount(master, &path).await?;
            }
        }
        Ok(Some(kept))
    }
}
