//! The CSI node service.

mod admission;
mod cleanup;
mod inline_volumes;
mod late_mounts;
mod mount_roots;
mod outdated;
mod publish;
mod read_only;
mod recovery_warnings;
mod repair;
mod sessions;
mod stage;
mod stale_mounts;
#[cfg(test)]
pub mod tests;
mod wait_for_mount;
mod withdraw;

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use tokio::sync::{Mutex, watch};
use tonic::Status;

use crate::{
    Options,
    checkpoint::Checkpoint,
    cluster::Cluster,
    events::EventThrottle,
    handover::{Endpoint, Handover},
    host::Host,
    inline::Refusals,
    locks::Locks,
    mount::{MountTable, Mounter, Source},
    published::Published,
    volume::{Fuse, Volume},
};

/// Keeps no state that a restart would lose: it is all in the kernel, on the Node, in the checkpoints or with the FUSE
/// pods.
pub struct NodePlugin {
    options: Options,
    mounter: Arc<dyn Mounter>,
    cluster: Arc<dyn Cluster>,
    host: Option<Host>,
    staged: Checkpoint<Fuse>,
    published: Checkpoint<Published>,
    /// The FUSE pods that were stopped as outdated, and whose replacements are not requested yet.
    replacing: Checkpoint<Fuse>,
    endpoints: Checkpoint<Endpoint>,
    handover: Handover,
    /// The FUSE mount behind each staging path. Without it, a pod that still waits may have to ask for FUSE again.
    stagings: Mutex<HashMap<PathBuf, Fuse>>,
    /// Signals that a pod has given up its volume.
    released: watch::Sender<()>,
    /// Held for a whole call, by its target or staging path.
    calls: Locks,
    /// One lock for each FUSE mount path. Held while its labels, leftover mounts or checkpoints change, and while it is
    /// published.
    fuses: Locks,
    throttle: EventThrottle,
    refusals: Refusals,
}

impl NodePlugin {
    pub fn new(options: Options, mounter: Arc<dyn Mounter>, cluster: Arc<dyn Cluster>) -> Self {
        Self {
            host: options.host_root.clone().map(Host::new),
            staged: Checkpoint::new(options.checkpoint_dir("staged")),
            published: Checkpoint::new(options.checkpoint_dir("published")),
            replacing: Checkpoint::new(options.checkpoint_dir("replacing")),
            endpoints: Checkpoint::new(options.checkpoint_dir("endpoints")),
            handover: Handover::new(mounter.clone(), Duration::from_secs(options.handover_timeout)),
            stagings: Mutex::default(),
            released: watch::Sender::new(()),
            options,
            mounter,
            cluster,
            calls: Locks::default(),
            fuses: Locks::default(),
            throttle: EventThrottle::default(),
            refusals: Refusals::default(),
        }
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    async fn table(&self) -> Result<MountTable, Status> {
        let table = self.mounter.table().await;
        table.map_err(|error| Status::internal(format!("cannot read the mount table: {error}")))
    }

    fn source(&self, volume: &Volume, mount_id: Option<u64>) -> Source {
        let whole = Source::whole(volume.fuse.root(), &volume.fuse.path, mount_id);
        Source { sub_path: volume.sub_path.clone(), ..whole }
    }
}

fn cannot(action: &str, path: &Path, error: io::Error) -> Status {
    Status::internal(format!("cannot {action} {}: {error}", path.display()))
}
