//! The system calls of the binder. They need no kernel newer than 4.11.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Component, Path};

use rustix::fs::{AtFlags, Mode, OFlags, StatxFlags, open, openat, statx, syncfs};
use rustix::io::{Errno, Result};
use rustix::mount::{
    MountFlags, MountPropagationFlags, UnmountFlags, mount_bind, mount_change, mount_remount, unmount,
};

/// Any directory of the container's own image.
const STAGE: &str = "/tmp";

pub(crate) type Device = (u32, u32);

/// The root and the device of what is mounted at `path`, alive or dead. It sends a FUSE server no request.
pub(crate) fn mounted_at(path: &Path) -> Result<Option<(OwnedFd, Device)>> {
    let open = |path: &Path| open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
    let root = open(path)?;
    let found = device(&root)?;
    Ok((found != device(open(path.parent().unwrap_or(path))?)?).then_some((root, found)))
}

fn device(file: impl AsFd) -> Result<Device> {
    let found = statx(file, "", AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC, StatxFlags::empty())?;
    Ok((found.stx_dev_major, found.stx_dev_minor))
}

/// Follows no symbolic link, since one in the data could lead to this privileged container's files.
pub(crate) fn open_beneath(root: OwnedFd, path: &Path) -> Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    path.components().try_fold(root, |dir, component| match component {
        Component::Normal(name) => openat(dir, name, flags, Mode::empty()),
        Component::RootDir | Component::CurDir => Ok(dir),
        Component::ParentDir | Component::Prefix(_) => Err(Errno::INVAL),
    })
}

/// Mounts `source` over whatever is at `target`, so that it reaches the containers that have the earlier mount.
///
/// It goes by way of a private mount. The copies on the node and in other containers then get the read-only flag too,
/// and are no peers of `source`, which would multiply later mounts.
pub(crate) fn bind(source: &OwnedFd, target: &Path, read_only: bool) -> Result<()> {
    mount_bind(link(source), STAGE)?;
    let bound = mount_change(STAGE, MountPropagationFlags::PRIVATE).and_then(|()| {
        if read_only {
            mount_remount(STAGE, MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV, "")?;
        }
        mount_bind(STAGE, target)
    });
    bound.and(unmount(STAGE, UnmountFlags::DETACH))
}

/// Detaches the mount whose root this is.
pub(crate) fn detach(root: &OwnedFd) -> Result<()> {
    unmount(link(root), UnmountFlags::DETACH)
}

/// Writes out what the kernel still holds for the file system at `path`.
pub(crate) fn sync(path: &Path) -> Result<()> {
    syncfs(open(path, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?)
}

fn link(file: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sub_path_cannot_leave_the_mount() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(dir.path().join("a/b")).unwrap();
        std::os::unix::fs::symlink("..", dir.path().join("a/link")).unwrap();
        let root = || open(dir.path(), OFlags::PATH, Mode::empty()).unwrap();
        let outcome = |path: &str| open_beneath(root(), Path::new(path)).map(drop);
        assert_eq!(["", "/a/b", "a/./b/"].map(outcome), [Ok(()); 3]);
        assert_eq!(["a/link", "a/../a", "c"].map(outcome), [Errno::NOTDIR, Errno::INVAL, Errno::NOENT].map(Err));
        assert!(mounted_at(&dir.path().join("a")).unwrap().is_none());
    }
}
