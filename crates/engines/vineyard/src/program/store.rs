//! Asks a running vineyardd how it is.

use std::fs::{self, DirEntry};

use anyhow::{Context, Result, ensure};

use super::{etcd, ipc};
use crate::plan::{Store, Usage};

/// vineyardd keeps each session's keys apart, and this is the one that clients get by default.
const ROOT_SESSION: &str = "S0000000000000000";

pub(super) const FORGOTTEN: &str = "etcd no longer knows this vineyardd, so no other can find its objects. A master has \
    lost its data, or the pod was cut off for too long";

/// A vineyardd's entry in etcd.
pub(super) struct Registration {
    etcd: String,
    keys: String,
    /// It differs for each process, while an etcd that has lost its data gives out the same instance ids again.
    host_id: String,
}

impl Registration {
    /// Whether etcd still has it.
    pub async fn holds(&self) -> Result<bool> {
        let stored = etcd::get(&self.etcd, &format!("{}/hostid", self.keys)).await?;
        Ok(stored.as_deref() == Some(self.host_id.as_bytes()))
    }

    /// It changes every 10 seconds while vineyardd reaches etcd.
    pub async fn heartbeat(&self) -> Result<Option<Vec<u8>>> {
        etcd::get(&self.etcd, &format!("{}/timestamp", self.keys)).await
    }
}

impl Store {
    pub(super) async fn registration(&self) -> Result<Registration> {
        let (instance, cluster) = ipc::call(&self.socket, "cluster_meta").await?;
        Ok(Registration {
            etcd: self.etcd.clone(),
            keys: format!("{}/{ROOT_SESSION}/instances/i{instance}", self.prefix),
            host_id: cluster[format!("i{instance}")]["hostid"].to_string(),
        })
    }

    pub(super) async fn require_etcd(&self) -> Result<()> {
        etcd::get(&self.etcd, &self.prefix).await.map(drop)
    }

    /// Without etcd, vineyardd still answers, and from metadata that may be stale.
    pub(super) async fn require_ready(&self) -> Result<()> {
        self.require_etcd().await?;
        ensure!(self.registration().await?.holds().await?, FORGOTTEN);
        Ok(())
    }

    pub(super) async fn usage(&self) -> Result<Usage> {
        let (_, status) = ipc::call(&self.socket, "instance_status_request").await?;
        let bytes = |name: &str| status[name].as_u64().with_context(|| format!("vineyardd reports no {name}"));
        let spilled = self.spilled_files().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum();
        Ok(Usage { limit: bytes("memory_limit")?, used: bytes("memory_usage")?, spilled })
    }

    /// Each is named after its blob's number. The directory can be a volume of the user's, with other files.
    pub(super) fn spilled_files(&self) -> impl Iterator<Item = DirEntry> {
        let files = self.spill_dir.iter().filter_map(|dir| fs::read_dir(dir).ok()).flatten().flatten();
        files.filter(|file| file.file_name().to_str().and_then(|name| name.parse::<u64>().ok()).is_some_and(is_blob))
    }
}

fn is_blob(id: u64) -> bool {
    id >> 63 == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_files_of_blobs_count_as_spilled() {
        let dir = tempfile::tempdir().unwrap();
        for name in ["16767630602206707715", "2024", "notes"] {
            fs::write(dir.path().join(name), "").unwrap();
        }
        let store = Store { spill_dir: Some(dir.path().into()), ..Store::default() };
        assert_eq!(store.spilled_files().map(|file| file.file_name()).collect::<Vec<_>>(), ["16767630602206707715"]);
    }
}
