//! The calls on `/dev/fuse` that need privilege. None of them sends the file system a request.

use std::ffi::{CString, c_void};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, MemfdFlags, Mode, OFlags, StatxFlags, memfd_create, statx};
use rustix::io::Errno;
use rustix::ioctl::{Ioctl, IoctlOutput, Opcode, Setter, ioctl, opcode};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, UnmountFlags};
use rustix::thread::UnshareFlags;
use serde::{Deserialize, Serialize};

/// The type of the native engine's mounts.
pub const FS_TYPE: &str = "fuse.forebay";
/// The device's path.
pub const DEVICE: &str = "/dev/fuse";
const SOURCE: &str = "forebay";
/// The kernel fetches just what a scattered read asks for only up to this size, and a read that follows a small one
/// gets this much. So it is the least that holds 1 MiB at any offset, with pages of up to 64 KiB.
pub const READ_AHEAD_KIB: u32 = 1088;

/// All that a FUSE pod may choose about its mount.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MountOptions {
    /// Whether it is mounted `rw`.
    pub is_writable: bool,
    /// Whether the kernel checks the files' modes.
    pub has_default_permissions: bool,
}

/// Opens the device, which is not mounted yet.
pub fn open() -> Result<OwnedFd, Errno> {
    rustix::fs::open(DEVICE, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())
}

/// Mounts the device for all users.
pub fn mount(device: BorrowedFd<'_>, dir: &Path, options: MountOptions) -> Result<(), Errno> {
    let uid = rustix::process::getuid().as_raw();
    let gid = rustix::process::getgid().as_raw();
    let permissions = if options.has_default_permissions { ",default_permissions" } else { "" };
    let data =
        format!("fd={},rootmode=40000,user_id={uid},group_id={gid},allow_other{permissions}", device.as_raw_fd());
    let mut flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOATIME;
    flags.set(MountFlags::RDONLY, !options.is_writable);
    rustix::mount::mount(SOURCE, dir, FS_TYPE, flags, CString::new(data).map_err(|_| Errno::INVAL)?.as_c_str())
}

/// Unmounts, and fails all requests through any mount of this file system, whoever still holds the device.
pub fn abort(dir: &Path) -> Result<(), Errno> {
    rustix::mount::unmount(dir, UnmountFlags::FORCE | UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)
}

/// The state of a session that has not begun.
pub fn new_state() -> Result<OwnedFd, Errno> {
    memfd_create("forebay-session", MemfdFlags::CLOEXEC)
}

/// The major and minor number of the file system at `dir`. The kernel answers this itself, for a dead mount too.
pub fn number_at(dir: &Path) -> Result<(u32, u32), Errno> {
    let found = statx(CWD, dir, AtFlags::STATX_DONT_SYNC, StatxFlags::empty())?;
    Ok((found.stx_dev_major, found.stx_dev_minor))
}

/// Whether the device is mounted, and its connection has neither ended nor been aborted.
#[allow(unsafe_code, reason = "rustix is built without poll")]
pub fn is_connected(device: BorrowedFd<'_>) -> bool {
    let mut polled = libc::pollfd { fd: device.as_raw_fd(), events: 0, revents: 0 };
    // SAFETY: the pointer is to one valid struct.
    unsafe { libc::poll(&raw mut polled, 1, 0) };
    polled.revents & (libc::POLLERR | libc::POLLNVAL) == 0
}

/// Raises the kernel's read-ahead for the mount at `dir`. `INIT` can only lower it from 128 KiB.
pub fn raise_read_ahead(dir: &Path) -> io::Result<()> {
    let (major, minor) = number_at(dir)?;
    let path = format!("class/bdi/{major}:{minor}/read_ahead_kb");
    let writer = std::thread::Builder::new().spawn(move || write_read_ahead(&path))?;
    Ok(writer.join().unwrap_or(Err(Errno::IO))?)
}

/// A pod's sysfs is read-only even for a privileged container, and there is one for each network namespace. So this
/// moves its thread to a new one, and mounts that one's sysfs at no path.
fn write_read_ahead(path: &str) -> Result<(), Errno> {
    #[allow(deprecated, reason = "unsound only with FILES")]
    rustix::thread::unshare(UnshareFlags::NEWNET)?;
    let context = rustix::mount::fsopen("sysfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    rustix::mount::fsconfig_create(&context)?;
    let sysfs = rustix::mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())?;
    let file = rustix::fs::openat(&sysfs, path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
    rustix::io::write(&file, READ_AHEAD_KIB.to_string().as_bytes()).map(drop)
}

/// The kernel's `fuse_backing_map`.
#[repr(C)]
struct BackingMap {
    fd: i32,
    flags: u32,
    padding: u64,
}

// SAFETY: the opcode is that of this struct, which the kernel only reads.
#[allow(unsafe_code, reason = "ioctl has no safe wrapper")]
unsafe impl Ioctl for BackingMap {
    type Output = i32;
    const IS_MUTATING: bool = false;

    fn opcode(&self) -> Opcode {
        opcode::write::<Self>(229, 1)
    }

    fn as_ptr(&mut self) -> *mut c_void {
        std::ptr::from_mut(self).cast()
    }

    unsafe fn output_from_ptr(id: IoctlOutput, _: *mut c_void) -> Result<i32, Errno> {
        Ok(id)
    }
}

/// Registers a file for passthrough, and returns its id. The kernel reopens it with the caller's credentials.
#[allow(unsafe_code, reason = "ioctl has no safe wrapper")]
pub fn open_backing(device: BorrowedFd<'_>, file: BorrowedFd<'_>) -> Result<i32, Errno> {
    // SAFETY: see `BackingMap`.
    unsafe { ioctl(device, BackingMap { fd: file.as_raw_fd(), flags: 0, padding: 0 }) }
}

/// Frees the id. Files that were opened with it stay readable.
#[allow(unsafe_code, reason = "ioctl has no safe wrapper")]
pub fn close_backing(device: BorrowedFd<'_>, id: i32) -> Result<(), Errno> {
    const BACKING_CLOSE: Opcode = opcode::write::<u32>(229, 2);
    // SAFETY: the opcode is that of a 32-bit integer, which the kernel only reads.
    unsafe { ioctl(device, Setter::<BACKING_CLOSE, i32>::new(id)) }
}
