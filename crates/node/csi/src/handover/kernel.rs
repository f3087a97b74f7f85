//! Makes a session's mount, and checks the descriptors that a pod returns. Nothing here waits for a file system.

use std::{
    fs,
    os::fd::{AsFd, AsRawFd, BorrowedFd},
    path::Path,
};

use forebay_handover::{
    Descriptors,
    device::{self, MountOptions},
};
use rustix::fs::{AtFlags, FileType, StatxFlags, fcntl_get_seals, fstat, statx};
use tracing::warn;

use crate::mount::{MOUNTINFO, Mount, MountError, MountTable, Source, path_of};

/// The major and minor number of `/dev/fuse`.
const FUSE_DEVICE: (u32, u32) = (10, 229);
/// The state is sparse, and takes a few MiB. Its pages outlive the pod whose memory limit they counted against.
const MAX_STATE_BYTES: u64 = 2 << 30;

/// The topmost mount at `path`.
pub(super) fn mount_at(path: &Path) -> Result<Option<Mount>, MountError> {
    let table = fs::read(MOUNTINFO).map_err(|error| MountError::of("read", Path::new(MOUNTINFO), error))?;
    Ok(MountTable::parse(&table).at(path).cloned())
}

/// Creates the source's directory, and mounts a new session on it.
pub(super) fn mount(source: &Source, options: MountOptions) -> Result<Descriptors, MountError> {
    let path = &source.path;
    let dir = source.create_mount_point()?;
    let state = device::new_state().map_err(|errno| MountError::of("create the state of", path, errno))?;
    let device = device::open().map_err(|errno| MountError::of("open", Path::new(device::DEVICE), errno))?;
    device::mount(device.as_fd(), &path_of(&dir), options).map_err(|errno| MountError::of("mount on", path, errno))?;
    if let Err(error) = device::raise_read_ahead(path) {
        warn!(path = %path.display(), %error, "the kernel keeps its small read-ahead, so large reads are slower");
    }
    Ok(Descriptors { device, state })
}

pub(super) fn are_of_right_kinds(descriptors: &Descriptors) -> bool {
    let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
    let is_device = statx(&descriptors.device, "", flags, StatxFlags::TYPE).is_ok_and(|found| {
        FileType::from_raw_mode(found.stx_mode.into()).is_char_device()
            && (found.stx_rdev_major, found.stx_rdev_minor) == FUSE_DEVICE
    });
    // Only a file in memory has seals, so the `fstat` cannot block.
    is_device
        && fcntl_get_seals(&descriptors.state).is_ok()
        && fstat(&descriptors.state).is_ok_and(|state| state.st_nlink == 0)
}

/// Whether the device serves the file system with this number. An older kernel does not tell which one it serves, but
/// a pod gets no other Dataset's device.
pub(super) fn serves(device: BorrowedFd<'_>, (major, minor): (u32, u32)) -> bool {
    let info = fs::read_to_string(format!("/proc/self/fdinfo/{}", device.as_raw_fd())).unwrap_or_default();
    let connection = info.lines().find_map(|line| line.strip_prefix("fuse_connection:")?.trim().parse::<u32>().ok());
    device::is_connected(device) && connection.is_none_or(|connection| connection == (major << 20 | minor))
}

pub(super) fn have_same_state(first: &Descriptors, second: &Descriptors) -> bool {
    let identity = |descriptors: &Descriptors| fstat(&descriptors.state).map(|state| (state.st_dev, state.st_ino));
    identity(first).is_ok_and(|first| identity(second) == Ok(first))
}

pub(super) fn is_state_too_large(descriptors: &Descriptors) -> bool {
    fstat(&descriptors.state).is_ok_and(|state| state.st_blocks.unsigned_abs() > MAX_STATE_BYTES / 512)
}
