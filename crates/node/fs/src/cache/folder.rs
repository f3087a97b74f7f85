//! One cache folder on disk: its lock, its format, the names of its files and its space.
//!
//! ```text
//! forebay-native/format              the format's version
//! forebay-native/index.redb          in the first folder only
//! forebay-native/data/NN/ID-NONCE    one version of an object, as a sparse file of its full size
//! ```

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;

use forebay_fs_api::settings::{CacheFolder, FreeSpace};

use crate::error::{Error, Result};
use crate::index::{Id, is_full};

const NAME: &str = "forebay-native";
const FORMAT: u32 = 1;
/// Files are spread over this many folders, since a folder's entries are limited.
const SUBFOLDERS: u64 = 16;
/// The kubelet evicts pods below 10% free on its own disk, and below 15% on that of the images.
const DEFAULT_MIN_FREE_SHARE: f64 = 0.16;
/// The kubelet evicts pods below 5% of free inodes.
const MIN_FREE_INODES_PERCENT: u64 = 6;
const TMPFS_MAGIC: u64 = 0x0102_1994;

pub struct Folder {
    /// Forebay's own folder, inside that of the settings.
    pub path: PathBuf,
    pub quota: AtomicU64,
    /// The disk space of its data files, and of the writes in progress.
    pub used: AtomicU64,
    /// The disk's unit of allocation.
    pub block_size: u64,
    /// Open for as long as the cache is, with a lock on it.
    handle: File,
    is_in_memory: bool,
}

/// What a disk has left.
pub struct DiskSpace {
    pub free: u64,
    pub min_free: u64,
    pub has_inodes: bool,
}

impl Folder {
    /// Makes and locks the folder. On a full disk it is made later.
    pub fn open(settings: &CacheFolder) -> Result<Self> {
        let path = settings.path.join(NAME);
        match create_folder(&path) {
            Err(error) if !is_full(&error) => return Err(Error::io("make", &path, error)),
            _ => {}
        }
        let existing = path.ancestors().find(|folder| folder.exists()).unwrap_or(&path);
        let handle = if existing == path { lock(&path)? } else { open_folder(existing)? };
        let disk = rustix::fs::fstatfs(&handle).map_err(|error| Error::io("examine", &path, error))?;
        let folder = Self {
            path,
            quota: AtomicU64::new(settings.quota),
            used: AtomicU64::new(0),
            block_size: (disk.f_bsize as u64).clamp(4096, 1 << 20),
            handle,
            is_in_memory: disk.f_type as u64 == TMPFS_MAGIC,
        };
        folder.check_format()?;
        Ok(folder)
    }

    fn check_format(&self) -> Result<()> {
        let path = self.path.join("format");
        match fs::read_to_string(&path).ok().and_then(|text| text.trim().parse().ok()) {
            Some(FORMAT) => Ok(()),
            Some(other) => Err(Error::Format(self.path.clone(), other)),
            None => match create_folder(&self.path).and_then(|()| fs::write(&path, format!("{FORMAT}\n"))) {
                Err(error) if !is_full(&error) => Err(Error::io("write", &path, error)),
                _ => Ok(()),
            },
        }
    }

    /// Makes what a full disk had no room for, or what somebody has deleted.
    pub fn restore(&self) {
        if let Err(error) = self.check_format() {
            tracing::debug!(%error, "the cache folder is incomplete");
        }
    }

    /// The disk space of this many blocks of a file, whose list of extents grows too.
    pub fn space_of(&self, blocks: u64) -> u64 {
        blocks * (self.block_size + 8)
    }

    pub fn file_path(&self, id: Id, nonce: u64) -> PathBuf {
        self.path.join(format!("data/{:02x}/{id:x}-{nonce:x}", id % SUBFOLDERS))
    }

    /// Makes an empty sparse file.
    pub fn create_file(&self, id: Id, nonce: u64, size: u64) -> io::Result<()> {
        let path = self.file_path(id, nonce);
        let create = || File::options().write(true).create_new(true).mode(0o600).open(&path);
        let file = match (create(), path.parent()) {
            (Err(error), Some(parent)) if error.kind() == io::ErrorKind::NotFound => {
                self.restore();
                create_folder(parent).and_then(|()| create())
            }
            (result, _) => result,
        }?;
        file.set_len(size).inspect_err(|_| self.remove_file(id, nonce))
    }

    pub fn remove_file(&self, id: Id, nonce: u64) {
        let path = self.file_path(id, nonce);
        match fs::remove_file(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                tracing::warn!(%error, path = %path.display(), "cannot remove a file of the cache");
            }
            _ => {}
        }
    }

    /// The id and nonce of each data file that is on the disk.
    pub fn files(&self) -> impl Iterator<Item = (Id, u64)> {
        let entries = |path: PathBuf| fs::read_dir(path).into_iter().flatten().flatten();
        entries(self.path.join("data")).flat_map(move |subfolder| entries(subfolder.path())).filter_map(|entry| {
            let name = entry.file_name();
            let (id, nonce) = name.to_str()?.split_once('-')?;
            Some((u64::from_str_radix(id, 16).ok()?, u64::from_str_radix(nonce, 16).ok()?))
        })
    }

    /// Syncs the whole disk, which is cheaper than syncing many files.
    pub fn sync(&self) -> io::Result<()> {
        Ok(rustix::fs::syncfs(&self.handle)?)
    }

    pub fn disk_space(&self, min_free: FreeSpace) -> io::Result<DiskSpace> {
        let disk = rustix::fs::fstatvfs(&self.handle)?;
        let share = |share: f64| ((disk.f_blocks * disk.f_frsize) as f64 * share) as u64;
        let min_free = match min_free {
            FreeSpace::Default if self.is_in_memory => 0,
            FreeSpace::Default => share(DEFAULT_MIN_FREE_SHARE),
            FreeSpace::Share(requested) => share(requested),
            FreeSpace::Bytes(bytes) => bytes,
        };
        // Some file systems report no size or no inodes, because they have no limit.
        let free = if disk.f_blocks == 0 { u64::MAX } else { disk.f_bavail * disk.f_frsize };
        let has_inodes = min_free == 0 || disk.f_favail >= disk.f_files / 100 * MIN_FREE_INODES_PERCENT;
        Ok(DiskSpace { free, min_free, has_inodes })
    }
}

/// Removes Forebay's own folder from a cache folder, unless it is in use.
pub fn remove_cache(folder: &Path) -> Result<()> {
    let path = folder.join(NAME);
    if !path.try_exists().map_err(|error| Error::io("examine", &path, error))? {
        return Ok(());
    }
    let _lock = lock(&path)?;
    match fs::remove_dir_all(&path) {
        // A pod with no privilege owns the folder, but not its parent.
        Err(_) if fs::read_dir(&path).is_ok_and(|mut entries| entries.next().is_none()) => Ok(()),
        removed => removed.map_err(|error| Error::io("remove", &path, error)),
    }
}

fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn open_folder(path: &Path) -> Result<File> {
    File::open(path).map_err(|error| Error::io("open", path, error))
}

fn lock(path: &Path) -> Result<File> {
    let handle = open_folder(path)?;
    match handle.try_lock() {
        Ok(()) => Ok(handle),
        Err(TryLockError::WouldBlock) => Err(Error::InUse(path.to_owned())),
        Err(TryLockError::Error(error)) => Err(Error::io("lock", path, error)),
    }
}
