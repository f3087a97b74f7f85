//! The CSI node service.

mod publish;
mod stage;
#[cfg(test)]
pub mod tests;
mod tidy;
mod wait;

use std::{io, path::Path, sync::Arc};

use tokio::sync::watch;
use tonic::Status;

use crate::{
    Options,
    cluster::Cluster,
    ledger::Ledger,
    locks::Locks,
    mount::{MountTable, Mounter, Source},
    notices::Told,
    volume::Volume,
};

/// Holds nothing that a restart would miss: the kernel, the Node and the ledger know it all.
pub struct NodePlugin {
    options: Options,
    mounter: Arc<dyn Mounter>,
    cluster: Arc<dyn Cluster>,
    ledger: Ledger,
    /// Held for a whole call, by its target or staging path.
    calls: Locks,
    /// Held while a FUSE mount's labels, leftovers or ledger entry change, by its path.
    fuses: Locks,
    told: Told,
}

impl NodePlugin {
    pub fn new(options: Options, mounter: Arc<dyn Mounter>, cluster: Arc<dyn Cluster>) -> Self {
        Self {
            ledger: Ledger::new(options.ledger_folder()),
            options,
            mounter,
            cluster,
            calls: Locks::default(),
            fuses: Locks::default(),
            told: Told::default(),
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
        Source {
            mount_root: self.options.mount_root.clone(),
            path: volume.fuse.path.clone(),
            mount_id,
            sub_path: volume.sub_path.clone(),
        }
    }
}

fn cannot(action: &str, path: &Path, error: io::Error) -> Status {
    Status::internal(format!("cannot {action} {}: {error}", path.display()))
}

/// Waits for the next signal, and for ever if none can come.
async fn next(changes: &mut watch::Receiver<()>) {
    if changes.changed().await.is_err() {
        std::future::pending().await
    }
}
