//! The file system's settings, as typed values.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The least that [`Settings::memory_bytes`] may be.
pub const MIN_MEMORY_BYTES: u64 = 64 << 20;
/// The least that a [`CacheFolder::quota`] may be.
pub const MIN_QUOTA_BYTES: u64 = 8 << 20;

/// How a file system caches and presents its mounts.
///
/// A running one takes changes of the quotas, `min_free_space`, `metadata_ttl`, `timeout` and `bytes_per_second`.
/// It reads the rest only at its start.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// Never empty. The first also holds the index.
    pub cache: Vec<CacheFolder>,
    /// What to leave free on each folder's disk.
    pub min_free_space: FreeSpace,
    /// The budget of the whole process.
    pub memory_bytes: u64,
    /// Changes in a source show within this time.
    pub metadata_ttl: Duration,
    /// A call fails with `EIO` once the store has sent nothing for this long.
    pub timeout: Duration,
    /// A limit on all downloads.
    pub bytes_per_second: Option<u64>,
    /// Whether the kernel reads complete files straight from the cache.
    pub passthrough: Passthrough,
    /// Whether it is mounted for writing. Each mount says whether it may be written.
    pub is_writable: bool,
    /// The owner of all files.
    pub uid: u32,
    /// The group of all files.
    pub gid: u32,
    /// The permission bits of files.
    pub file_mode: u32,
    /// The permission bits of folders.
    pub folder_mode: u32,
    /// Whether the kernel enforces the owner and the modes. Otherwise they are only shown.
    pub enforces_permissions: bool,
}

impl Settings {
    /// The defaults, for a cache in these folders.
    pub fn new(cache: Vec<CacheFolder>) -> Self {
        Self {
            cache,
            min_free_space: FreeSpace::Default,
            memory_bytes: 256 << 20,
            metadata_ttl: Duration::from_secs(60),
            timeout: Duration::from_secs(60),
            bytes_per_second: None,
            passthrough: Passthrough::Auto,
            is_writable: false,
            uid: 0,
            gid: 0,
            file_mode: 0o444,
            folder_mode: 0o555,
            enforces_permissions: false,
        }
    }

    /// Whether the kernel checks permissions: if the user asks, or if that would refuse nobody anything.
    ///
    /// On a writable mount it would refuse `chmod` to all but the owner, and so break `cp -p` and its like.
    pub fn has_default_permissions(&self) -> bool {
        let is_open_to_all = self.file_mode & 0o444 == 0o444
            && self.folder_mode & 0o555 == 0o555
            && matches!(self.file_mode & 0o111, 0 | 0o111);
        self.enforces_permissions || (is_open_to_all && !self.is_writable)
    }
}

/// A folder in which the file system makes its own, `forebay-native`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CacheFolder {
    /// It is created if it is missing.
    pub path: PathBuf,
    /// The most disk space to use there, in bytes.
    pub quota: u64,
}

/// The minimum free space to leave on a disk.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FreeSpace {
    /// 16% of a disk, which is above the kubelet's default thresholds; nothing of a tmpfs.
    Default,
    /// A share of the disk, from 0 to 1.
    Share(f64),
    /// In bytes.
    Bytes(u64),
}

/// The choice between the kernel's two fast paths, which exclude each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Passthrough {
    /// Passthrough, until the files turn out to be mostly small.
    Auto,
    /// Passthrough wherever the kernel has it.
    On,
    /// Never; opening a file then costs no request.
    Off,
}
