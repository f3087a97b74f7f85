//! Mounting and unmounting: by system call, or without the right to that, by `fusermount3`.

use std::io::IoSliceMut;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

use forebay_handover::device::{self, DEVICE, MountOptions};
use rustix::io::Errno;
use rustix::mount::UnmountFlags;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};

use crate::error::{Error, Result};

const NAME: &str = "forebay";
const HELPER: &str = "fusermount3";

/// Mounts, and returns the descriptor to serve. Only a mount by root is open to other users, and reads far ahead.
pub fn mount(folder: &Path, options: MountOptions) -> Result<OwnedFd> {
    let descriptor = device::open().map_err(|error| Error::io("open", Path::new(DEVICE), error))?;
    match device::mount(descriptor.as_fd(), folder, options) {
        Ok(()) => {
            if let Err(error) = device::raise_read_ahead(folder) {
                tracing::warn!(%error, "the kernel keeps its small read-ahead, so large reads are slower");
            }
            Ok(descriptor)
        }
        Err(Errno::PERM) => {
            let access = if options.is_writable { "rw" } else { "ro" };
            let permissions = if options.has_default_permissions { ",default_permissions" } else { "" };
            mount_by_helper(folder, &format!("{access},noatime,fsname={NAME},subtype={NAME}{permissions}"))
        }
        Err(error) => Err(Error::io("mount", folder, error)),
    }
}

fn mount_by_helper(folder: &Path, options: &str) -> Result<OwnedFd> {
    let (ours, theirs) = UnixStream::pair().map_err(|error| Error::io("mount", folder, error))?;
    // It sends the descriptor over the socket that this variable names, which is its standard input.
    let mut helper = Command::new(HELPER);
    run(helper.env("_FUSE_COMMFD", "0").stdin(OwnedFd::from(theirs)).args(["-o", options]), "mount", folder)?;
    drop(helper);
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut messages = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(&ours, &mut [IoSliceMut::new(&mut [0])], &mut messages, RecvFlags::CMSG_CLOEXEC)
        .map_err(|error| Error::io("mount", folder, error))?;
    let descriptor = messages.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    descriptor.ok_or_else(|| Error::io("mount", folder, format!("{HELPER} sent no descriptor")))
}

/// Detaches the mount. It ends when its last user has left.
pub fn unmount(folder: &Path) -> Result<()> {
    match rustix::mount::unmount(folder, UnmountFlags::DETACH) {
        Ok(()) | Err(Errno::INVAL | Errno::NOENT) => Ok(()),
        Err(Errno::PERM) => run(Command::new(HELPER).args(["-u", "-z"]), "unmount", folder),
        Err(error) => Err(Error::io("unmount", folder, error)),
    }
}

fn run(helper: &mut Command, action: &str, folder: &Path) -> Result<()> {
    let missing = |error| format!("without root that takes {HELPER}, from the package fuse3: {error}");
    let output = helper.arg("--").arg(folder).output().map_err(|error| Error::io(action, folder, missing(error)))?;
    if output.status.success() {
        return Ok(());
    }
    Err(Error::io(action, folder, String::from_utf8_lossy(&output.stderr).trim()))
}
