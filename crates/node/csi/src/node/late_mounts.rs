//! Gives a read-only volume that skips the mount check the mounts that appear after it was published.

use std::{
    convert::Infallible,
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::time::{sleep, timeout};
use tonic::Status;
use tracing::warn;

use super::{NodePlugin, cannot};
use crate::{
    changes::next_change,
    mount::{Mount, MountTable, Source},
    published::Published,
};

const RETRY_DELAY: Duration = Duration::from_secs(5);
/// A pod's start changes the mount table many times in a row.
const DEBOUNCE: Duration = Duration::from_millis(100);
const TIMEOUT: Duration = Duration::from_secs(10);

impl NodePlugin {
    pub async fn run_late_mount_binding(&self) -> Infallible {
        let mut mounts = self.mounter.changes();
        loop {
            let bound = self.bind_all_late_mounts().await.inspect_err(|status| warn!("{}", status.message()));
            tokio::select! {
                () = next_change(&mut mounts) => sleep(DEBOUNCE).await,
                () = sleep(RETRY_DELAY), if bound.is_err() => {}
            }
        }
    }

    async fn bind_all_late_mounts(&self) -> Result<(), Status> {
        let mut outcome = Ok(());
        for published in self.published.all()?.iter().filter(|published| published.volume.skip_mount_check) {
            if self.late_mount(published, &self.table().await?).is_some() {
                outcome = outcome.and(self.bind_late_mounts(&published.target).await);
            }
        }
        outcome
    }

    /// Binds what was mounted after a read-only volume that skips the mount check was published. Propagation would
    /// bring those mounts writable.
    async fn bind_late_mounts(&self, target: &Path) -> Result<(), Status> {
        let _call = self.calls.wait_for(target).await;
        let Some(published) = self.published.get(target) else { return Ok(()) };
        let table = self.table().await?;
        let Some((mount, node_mount)) = self.late_mount(&published, &table) else { return Ok(()) };
        if published.pvc_read_only == Some(false) && !self.make_fs_read_only(&published).await? {
            let path = mount.path.display();
            return Err(Status::failed_precondition(format!("{path} is writable, and its pod's PVC lacks readOnly")));
        }
        if node_mount != target {
            self.mounter.detach(&node_mount).await.map_err(|error| cannot("unmount", &node_mount, error))?;
        }
        let source = Source::whole(published.volume.fuse.root(), &mount.path, Some(mount.id));
        let bound = timeout(TIMEOUT, self.mounter.bind(&source, &node_mount, published.flags())).await;
        let bound = bound.map_err(|_| Status::unavailable(format!("{} does not answer", mount.path.display())))?;
        bound.map_err(|error| Status::internal(error.to_string()))
    }

    /// The outermost mount that such a volume lacks, and where it belongs.
    fn late_mount<'a>(&self, published: &Published, table: &'a MountTable) -> Option<(&'a Mount, PathBuf)> {
        let Published { volume, target, revocation, .. } = published;
        if !volume.skip_mount_check || !published.is_read_only() || revocation.is_some() {
            return None;
        }
        table.at(target)?;
        let folder = volume.fuse.path.join(&volume.sub_path);
        let late = table.visible().filter_map(|mount| {
            let node_mount = target.join(mount.path.strip_prefix(&folder).ok()?);
            let is_there = table.at(&node_mount).is_some_and(|copy| copy.device == mount.device);
            // Recovery replaces the top mount, which piles up no layers.
            let is_recovered = self.options.fuse_recovery && mount.path == volume.fuse.path;
            (!is_there && !is_recovered).then_some((mount, node_mount))
        });
        late.min_by_key(|(mount, _)| &mount.path)
    }
}
