//! The kernel's read-ahead for a mount. `INIT` can only lower it from 128 KiB, so it is set in sysfs.

use std::path::Path;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, StatxFlags};
use rustix::io::Errno;
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags};
use rustix::thread::UnshareFlags;

/// The kernel fetches just what a scattered read asks for only up to this size, and a read that follows a small one
/// gets this much. So it is the least that holds 1 MiB at any offset, with pages of up to 64 KiB.
pub const KIB: u32 = 1088;

/// Raises a mount's read-ahead, with no request to it. That needs root.
pub fn raise(folder: &Path) {
    if !rustix::process::geteuid().is_root() {
        return;
    }
    let raised = rustix::fs::statx(CWD, folder, AtFlags::STATX_DONT_SYNC, StatxFlags::empty()).and_then(|found| {
        let path = format!("class/bdi/{}:{}/read_ahead_kb", found.stx_dev_major, found.stx_dev_minor);
        std::thread::spawn(move || write_to_sysfs(&path)).join().unwrap_or(Ok(()))
    });
    if let Err(error) = raised {
        tracing::warn!(%error, "the kernel keeps its small read-ahead, so large reads are slower");
    }
}

/// A pod's sysfs is read-only even for a privileged container, and there is one for each network namespace. So this
/// moves its thread to a new one, and mounts that one's sysfs at no path.
fn write_to_sysfs(path: &str) -> Result<(), Errno> {
    #[allow(deprecated, reason = "unsound only with FILES")]
    rustix::thread::unshare(UnshareFlags::NEWNET)?;
    let context = rustix::mount::fsopen("sysfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    rustix::mount::fsconfig_create(&context)?;
    let sysfs = rustix::mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())?;
    let file = rustix::fs::openat(&sysfs, path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
    rustix::io::write(&file, KIB.to_string().as_bytes()).map(drop)
}
