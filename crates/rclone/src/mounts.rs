//! The mount table: showing the staged file system to the node, and taking it away.

use std::{
    fs,
    path::{Path, PathBuf},
};

use rustix::{
    fs::StatVfsMountFlags,
    io::Errno,
    mount::{MountFlags, UnmountFlags, mount_bind, mount_bind_recursive, mount_remount, unmount},
};

use crate::error::{Doing, Error, Result};

/// Removes every mount on `path`, dead or alive. Pods that use one keep their own bind of it.
pub(crate) fn detach(path: &Path) -> Result<()> {
    loop {
        match unmount(path, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW) {
            Ok(()) => {}
            Err(Errno::INVAL | Errno::NOENT) => return Ok(()),
            Err(cause) => return Err(cause).doing("unmount", path),
        }
    }
}

/// Makes the `guarded` folders of `stage` read-only, then binds it all at `target` in one step,
/// so that no pod can get it half made.
pub(crate) fn publish(stage: &Path, guarded: &[Vec<String>], target: &Path) -> Result<()> {
    for folder in guarded {
        let path = inside(stage, folder);
        let flags = MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV;
        mount_bind(&path, &path).doing("bind", &path)?;
        mount_remount(&path, flags, "").doing("write-protect", &path)?;
    }
    fs::create_dir_all(target).doing("create", target)?;
    mount_bind_recursive(stage, target).doing("mount on", target)
}

/// Fails unless a live FUSE file system is at `target`, with the `guarded` folders read-only.
pub(crate) fn verify(target: &Path, guarded: &[Vec<String>]) -> Result<()> {
    const FUSE_SUPER_MAGIC: rustix::fs::FsWord = 0x6573_5546;
    if rustix::fs::statfs(target).doing("reach", target)?.f_type != FUSE_SUPER_MAGIC {
        return Err(Error::new(format!("{} is not mounted", target.display())));
    }
    for folder in guarded {
        let path = inside(target, folder);
        let flags = rustix::fs::statvfs(&path).doing("reach", &path)?.f_flag;
        if !flags.contains(StatVfsMountFlags::RDONLY) {
            return Err(Error::new(format!("{} is no longer read-only", path.display())));
        }
    }
    Ok(())
}

pub(crate) fn inside(root: &Path, folder: &[String]) -> PathBuf {
    folder.iter().fold(root.to_owned(), |path, part| path.join(part))
}
