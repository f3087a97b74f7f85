//! Opens the folder that a pod is to see. All later steps use the descriptor, so that neither a
//! symbolic link nor an unmount can put something else in its place.

use std::{
    io,
    os::fd::{AsRawFd, OwnedFd},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{AtFlags, FileType, Mode, OFlags, StatxFlags, open, openat, statx},
    io::Errno,
};

const PLACE_ONLY: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    pub mount_root: PathBuf,
    /// Where the FUSE pod mounts, beneath `mount_root`.
    pub path: PathBuf,
    /// The mount that must be at `path`. Without one, any folder will do, and what is mounted
    /// there later reaches the target too.
    pub mount_id: Option<u64>,
    pub sub_path: PathBuf,
}

/// Why a source cannot be used.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("{0} does not exist")]
    Missing(PathBuf),
    #[error("{0} is a file or a symbolic link, but must be a folder")]
    NotAFolder(PathBuf),
    #[error("the process behind the mount has ended")]
    Dead,
    #[error("the mount has just been removed")]
    Replaced,
    #[error("{0}")]
    Other(String),
}

impl Fault {
    pub(super) fn of(action: &str, path: &Path, error: impl Into<io::Error>) -> Self {
        let error = error.into();
        match Errno::from_io_error(&error) {
            Some(Errno::NOTCONN | Errno::CONNABORTED) => Self::Dead,
            _ => Self::Other(format!("cannot {action} {}: {error}", path.display())),
        }
    }
}

impl Source {
    /// Opens the mount, without a word to its FUSE process.
    pub(super) fn open_mount(&self) -> Result<OwnedFd, Fault> {
        let root = &self.mount_root;
        let relative = self.path.strip_prefix(root);
        let relative = relative.map_err(|_| Fault::Missing(self.path.clone()))?;
        let opened = open(root, PLACE_ONLY, Mode::empty());
        let opened = opened.map_err(|errno| Fault::of("open", root, errno))?;
        let mount = descend(opened, root, relative)?;
        if let Some(expected) = self.mount_id {
            let found = mount_id(&mount).map_err(|error| Fault::of("identify", &self.path, error))?;
            if found != Some(expected) {
                return Err(Fault::Replaced);
            }
        }
        Ok(mount)
    }

    /// Opens the sub path of a mount that has just answered.
    pub(super) fn open(&self) -> Result<OwnedFd, Fault> {
        let mount = self.open_mount()?;
        require_folder(&mount, &self.path)?;
        let folder = descend(mount, &self.path, &self.sub_path)?;
        if !self.sub_path.as_os_str().is_empty() {
            require_folder(&folder, &self.path.join(&self.sub_path))?;
        }
        Ok(folder)
    }
}

/// A path that leads to exactly what the descriptor holds.
pub(super) fn path_of(opened: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", opened.as_raw_fd()).into()
}

/// Asks the file system itself: the kernel's cached attributes outlive a FUSE process.
pub(super) fn require_folder(opened: &OwnedFd, path: &Path) -> Result<(), Fault> {
    let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_FORCE_SYNC;
    let found = statx(opened, "", flags, StatxFlags::BASIC_STATS);
    let found = found.map_err(|errno| Fault::of("stat", path, errno))?;
    match FileType::from_raw_mode(found.stx_mode.into()) {
        FileType::Directory => Ok(()),
        _ => Err(Fault::NotAFolder(path.to_owned())),
    }
}

/// Walks down one name at a time, following no link.
fn descend(mut folder: OwnedFd, start: &Path, relative: &Path) -> Result<OwnedFd, Fault> {
    let flags = PLACE_ONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW;
    let mut reached = start.to_owned();
    for name in relative {
        reached.push(name);
        folder = match openat(&folder, name, flags, Mode::empty()) {
            Ok(next) => next,
            Err(Errno::NOENT) => return Err(Fault::Missing(reached)),
            Err(Errno::NOTDIR | Errno::LOOP) => return Err(Fault::NotAFolder(reached)),
            Err(errno) => return Err(Fault::of("open", &reached, errno)),
        };
    }
    Ok(folder)
}

fn mount_id(opened: &OwnedFd) -> io::Result<Option<u64>> {
    let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", opened.as_raw_fd()))?;
    let id = info.lines().find_map(|line| line.strip_prefix("mnt_id:"));
    Ok(id.and_then(|id| id.trim().parse().ok()))
}
