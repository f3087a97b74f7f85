//! The folder `forebay-rclone`: its lock, its record of mounts, and its two trees of files and of their metadata.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata, Permissions, TryLockError};
use std::io::{self, ErrorKind::NotFound};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;

use super::vfs_metadata::{SENT, VfsMetadata};

const NAME: &str = "forebay-rclone";
const RECORD: &str = "mounts.json";
const DATA: &str = "vfs/dataset/files";
const METADATA: &str = "vfsMeta/dataset/files";
const LOCK_POLL: Duration = Duration::from_millis(100);

/// A mount as the rclone pod recorded it.
#[derive(Clone, Deserialize)]
pub struct Recorded {
    /// Where it appeared in the Dataset.
    pub folder: Vec<String>,
    /// The identity of its source.
    pub destination: String,
    /// Only for a writable mount.
    pub upload_to: Option<RecordedSource>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RecordedSource {
    pub mount_point: String,
    /// An option from a Secret has its file as its value.
    pub options: BTreeMap<String, String>,
}

/// A file that the store lacks, or may lack.
pub struct Unsent {
    /// The position of its writable mount in [`Folder::mounts`].
    pub mount: Option<usize>,
    /// Within that mount, in rclone's spelling for a disk.
    pub path: PathBuf,
    pub data: PathBuf,
    pub metadata: Metadata,
    /// `None` if a kill erased it. Nothing on disk then says whether the file was written or only read.
    pub vfs_metadata: Option<VfsMetadata>,
    metadata_path: PathBuf,
}

/// It is locked for as long as a clone lives.
#[derive(Clone)]
pub struct Folder {
    pub mounts: Vec<Recorded>,
    root: PathBuf,
    _lock: Arc<File>,
}

impl Folder {
    /// `None` if `cache` holds no such folder. An rclone pod locks `cache` itself for all of its life.
    pub async fn take(cache: &Path, lock_timeout: Duration) -> Result<Option<Self>> {
        let root = cache.join(NAME);
        let exists = || root.try_exists().with_context(|| format!("cannot examine {}", root.display()));
        if !exists()? {
            return Ok(None);
        }
        let cannot_lock = || format!("cannot lock {}", cache.display());
        let lock = File::open(cache).with_context(cannot_lock)?;
        let began = Instant::now();
        for attempt in 0_u64.. {
            match lock.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => return Err(error).with_context(cannot_lock),
                Err(TryLockError::WouldBlock) if attempt == 0 => {
                    tracing::info!("waiting for another pod to leave {NAME}")
                }
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
            }
            ensure!(began.elapsed() < lock_timeout, "another pod still holds {NAME}, and may be uploading from it");
        }
        if !exists()? {
            return Ok(None);
        }
        let record = root.join(RECORD);
        let mounts = read(&record)?.map(|bytes| serde_json::from_slice(&bytes)).transpose().map_err(|_| {
            anyhow!("{} is damaged; save the files under {DATA} beside it, then remove its folder", record.display())
        })?;
        Ok(Some(Self { mounts: mounts.unwrap_or_default(), root, _lock: lock.into() }))
    }

    /// In the order of their paths.
    pub fn unsent(&self) -> Result<Vec<Unsent>> {
        let mut unsent = Vec::new();
        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = folders.pop() {
            let place = self.root.join(DATA).join(&folder);
            let cannot_list = || format!("cannot list {place:?}");
            let entries = unless_missing(fs::read_dir(&place)).with_context(cannot_list)?;
            for entry in entries.into_iter().flatten() {
                let entry = entry.with_context(cannot_list)?;
                let path = folder.join(entry.file_name());
                let metadata = entry.metadata().with_context(cannot_list)?;
                if metadata.is_dir() {
                    folders.push(path);
                } else if metadata.is_file() {
                    unsent.extend(self.examine(&path, metadata)?);
                }
            }
        }
        unsent.sort_by(|a, b| a.data.cmp(&b.data));
        Ok(unsent)
    }

    fn examine(&self, path: &Path, metadata: Metadata) -> Result<Option<Unsent>> {
        let data = self.root.join(DATA).join(path);
        let metadata_path = self.root.join(METADATA).join(path);
        let vfs_metadata: Option<VfsMetadata> =
            read(&metadata_path)?.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let mut writable = self.mounts.iter().enumerate().filter(|(_, mount)| mount.upload_to.is_some());
        let place = writable.find_map(|(at, mount)| Some((at, path.strip_prefix(mount.folder.join("/")).ok()?)));
        let is_unsent = vfs_metadata.as_ref().map_or(place.is_some(), |vfs_metadata| vfs_metadata.dirty);
        let (mount, within) = place.unzip();
        Ok(is_unsent.then(|| Unsent {
            mount,
            path: within.unwrap_or(path).into(),
            data,
            metadata,
            vfs_metadata,
            metadata_path,
        }))
    }

    /// So that no later attempt brings back a file that has since been changed or deleted in the store.
    pub fn mark_sent(&self, file: &Unsent, token: &str) -> Result<()> {
        let draft = self.root.join(format!("sent-{token}"));
        let mark = || {
            file.metadata_path.parent().map(fs::create_dir_all).transpose()?;
            fs::write(&draft, SENT)?;
            fs::rename(&draft, &file.metadata_path)
        };
        mark().context("it is uploaded, but that cannot be noted on the node's disk")
    }

    /// The file that names the unfinished upload of the write with this token.
    pub fn journal(&self, token: &str) -> PathBuf {
        self.root.join(format!("upload-{token}"))
    }

    pub fn remove(self) -> Result<()> {
        let remove = || {
            // The folders above the mounts are write-protected.
            for mount in &self.mounts {
                for (tree, depth) in (0..mount.folder.len()).flat_map(|depth| [(DATA, depth), (METADATA, depth)]) {
                    let above = self.root.join(tree).join(mount.folder[..depth].join("/"));
                    unless_missing(fs::set_permissions(above, Permissions::from_mode(0o700)))?;
                }
            }
            // The files go first: without its metadata, each would look as if it might be unsent.
            unless_missing(fs::remove_dir_all(self.root.join(DATA)))?;
            match fs::remove_dir_all(&self.root) {
                // A pod that is not root can only empty it. The CSI plugin removes the rest.
                Err(_) if fs::read_dir(&self.root).is_ok_and(|mut entries| entries.next().is_none()) => Ok(()),
                removed => removed,
            }
        };
        remove().with_context(|| format!("cannot remove {}", self.root.display()))?;
        tracing::info!("removed {}, in which nothing was left to upload", self.root.display());
        Ok(())
    }
}

pub fn read(file: &Path) -> Result<Option<Vec<u8>>> {
    unless_missing(fs::read(file)).with_context(|| format!("cannot read {file:?}"))
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
