//! Opens the folder that a pod is to see. All later steps use the descriptor, so that neither a
//! symbolic link nor an unmount can put something else in its place.

use std::{
    os::fd::{AsRawFd, OwnedFd},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{AtFlags, FileType, Mode, OFlags, StatxFlags, mkdirat, open, openat, statx},
    io::Errno,
};

use super::error::MountError;

const PATH_ONLY: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    pub mount_root: PathBuf,
    /// Where the FUSE pod mounts, beneath `mount_root`.
    pub path: PathBuf,
    /// The mount that must be at `path`. Without one, any folder will do, and what is mounted
    /// there later reaches a writable target too.
    pub mount_id: Option<u64>,
    pub sub_path: PathBuf,
    /// As the kubelet binds a `subPath`: it may be a file, and comes without the mounts beneath it.
    pub non_recursive: bool,
}

impl Source {
    pub fn whole(mount_root: &Path, path: &Path, mount_id: Option<u64>) -> Self {
        Self {
            mount_root: mount_root.into(),
            path: path.into(),
            mount_id,
            sub_path: PathBuf::new(),
            non_recursive: false,
        }
    }

    /// Opens the mount without a request to its FUSE process.
    pub(super) fn open_mount(&self) -> Result<OwnedFd, MountError> {
        let root = &self.mount_root;
        let relative = self.path.strip_prefix(root);
        let relative = relative.map_err(|_| MountError::Missing(self.path.clone()))?;
        let mount = descend(&open_path(root)?, root, relative, false)?;
        if let Some(expected) = self.mount_id
            && mount_id(&mount, &self.path)? != expected
        {
            return Err(MountError::Replaced);
        }
        Ok(mount)
    }

    /// Creates and opens the directory to mount on, following no link beneath the mount root.
    pub fn create_mount_point(&self) -> Result<OwnedFd, MountError> {
        let relative = self.path.strip_prefix(&self.mount_root).map_err(|_| MountError::Missing(self.path.clone()))?;
        let mut reached = self.mount_root.clone();
        let mut dir = open_path(&reached)?;
        for name in relative {
            match mkdirat(&dir, name, Mode::from_raw_mode(0o755)) {
                Ok(()) | Err(Errno::EXIST) => dir = descend(&dir, &reached, Path::new(name), false)?,
                Err(errno) => return Err(MountError::of("create", &reached.join(name), errno)),
            }
            reached.push(name);
        }
        Ok(dir)
    }

    /// Opens the sub path of a mount that has just answered.
    pub(super) fn open(&self) -> Result<OwnedFd, MountError> {
        let mount = self.open_mount()?;
        require_folder(&mount, &self.path)?;
        if self.sub_path.as_os_str().is_empty() {
            return Ok(mount);
        }
        let found = descend(&mount, &self.path, &self.sub_path, self.non_recursive)?;
        let path = self.path.join(&self.sub_path);
        match stat_uncached(&found, &path)? {
            FileType::Directory => Ok(found),
            FileType::RegularFile if self.non_recursive => Ok(found),
            _ => Err(MountError::NotAFolder(path)),
        }
    }
}

pub(super) fn open_path(path: &Path) -> Result<OwnedFd, MountError> {
    open(path, PATH_ONLY, Mode::empty()).map_err(|errno| MountError::of("open", path, errno))
}

/// A path that leads to exactly what the descriptor holds.
pub fn path_of(opened: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", opened.as_raw_fd()).into()
}

/// Bypasses the kernel's attribute cache, which outlives a FUSE process.
pub(super) fn stat_uncached(opened: &OwnedFd, path: &Path) -> Result<FileType, MountError> {
    let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_FORCE_SYNC;
    let found = statx(opened, "", flags, StatxFlags::BASIC_STATS);
    Ok(FileType::from_raw_mode(found.map_err(|errno| MountError::of("stat", path, errno))?.stx_mode.into()))
}

pub(super) fn require_folder(opened: &OwnedFd, path: &Path) -> Result<(), MountError> {
    match stat_uncached(opened, path)? {
        FileType::Directory => Ok(()),
        _ => Err(MountError::NotAFolder(path.to_owned())),
    }
}

/// Needs no answer from the file system.
pub(super) fn is_folder(opened: &OwnedFd) -> bool {
    open(path_of(opened), PATH_ONLY | OFlags::DIRECTORY, Mode::empty()).is_ok()
}

/// Walks down one name at a time, following no link. With `to_any`, the last name need not be a folder.
pub(super) fn descend(from: &OwnedFd, start: &Path, relative: &Path, to_any: bool) -> Result<OwnedFd, MountError> {
    let mut reached = start.to_owned();
    let mut folder = from.try_clone().map_err(|error| MountError::of("open", start, error))?;
    let mut names = relative.iter().peekable();
    while let Some(name) = names.next() {
        reached.push(name);
        let mut flags = PATH_ONLY | OFlags::NOFOLLOW;
        flags.set(OFlags::DIRECTORY, !to_any || names.peek().is_some());
        folder = match openat(&folder, name, flags, Mode::empty()) {
            Ok(next) => next,
            Err(Errno::NOENT) => return Err(MountError::Missing(reached)),
            Err(Errno::NOTDIR | Errno::LOOP) => return Err(MountError::NotAFolder(reached)),
            Err(errno) => return Err(MountError::of("open", &reached, errno)),
        };
    }
    Ok(folder)
}

pub(super) fn mount_id(opened: &OwnedFd, path: &Path) -> Result<u64, MountError> {
    let info = std::fs::read_to_string(format!("/proc/thread-self/fdinfo/{}", opened.as_raw_fd()));
    let info = info.map_err(|error| MountError::of("identify", path, error))?;
    let id = info.lines().find_map(|line| line.strip_prefix("mnt_id:")?.trim().parse().ok());
    id.ok_or_else(|| MountError::of("identify", path, Errno::NODATA))
}
