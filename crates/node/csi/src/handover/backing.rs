//! Finds a pod's cached files for passthrough.
//!
//! The kernel reopens such a file with the plugin's credentials, so the plugin takes no descriptor from the pod. It
//! opens the file itself, beneath one of that pod's cache directories.

use std::{
    os::fd::{AsRawFd, OwnedFd},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{CWD, FileType, Mode, OFlags, ResolveFlags, fstat, open, openat2},
    io::Errno,
    mount::{OpenTreeFlags, open_tree},
};

/// The most names between a cache directory and a file in it.
const MAX_DEPTH: usize = 8;

pub(super) struct Caches<'a>(Vec<(&'a Path, Option<OwnedFd>)>);

impl<'a> Caches<'a> {
    pub fn new(dirs: &'a [PathBuf]) -> Self {
        Self(dirs.iter().map(|dir| (dir.as_path(), None)).collect())
    }

    /// Opens the regular file with this identity for reading. `path` is the pod's, so only its end counts.
    pub fn open(&mut self, path: &Path, device: u64, inode: u64) -> Result<OwnedFd, Errno> {
        let names: Vec<_> = path.iter().collect();
        let ends: Vec<PathBuf> =
            (names.len().saturating_sub(MAX_DEPTH)..names.len()).map(|start| names[start..].iter().collect()).collect();
        for (dir, root) in &mut self.0 {
            if root.is_none() {
                *root = private_copy(dir).ok();
            }
            let Some(root) = root else { continue };
            for end in &ends {
                let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
                // Only as a path at first: a FIFO would block.
                let Ok(found) = openat2(&*root, end, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), resolve) else {
                    continue;
                };
                let stat = fstat(&found)?;
                if FileType::from_raw_mode(stat.st_mode).is_file() && (stat.st_dev, stat.st_ino) == (device, inode) {
                    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
                    return open(format!("/proc/self/fd/{}", found.as_raw_fd()), flags, Mode::empty());
                }
            }
        }
        Err(Errno::NOENT)
    }
}

/// Readers keep registered files open after the pod has ended. Through the node's own mount, that would stop the
/// kubelet from unmounting the pod's volume.
fn private_copy(dir: &Path) -> Result<OwnedFd, Errno> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    open_tree(CWD, dir, flags)
}
