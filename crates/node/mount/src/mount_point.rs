//! The folder that a file system is mounted on.
//!
//! The serving process never sends its own mount a request: killed while it waits for itself, it could never end.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use forebay_handover::device::{FS_TYPE, number_at as device};
use forebay_handover::{Channel, Reply, Request};
use rustix::fs::statfs;
use rustix::io::Errno;
use rustix::mount::{UnmountFlags, unmount};
use serde::{Deserialize, Serialize};

/// More than the plugin waits for the mount, and less than the kubelet waits for `ready`.
const PLUGIN_TIMEOUT: Duration = Duration::from_secs(4);

/// A mount that this process created.
#[derive(Clone, Serialize, Deserialize)]
pub struct Mounted {
    dir: PathBuf,
    device: (u32, u32),
}

impl Mounted {
    pub fn at(dir: &Path) -> Result<Self> {
        let device = device(dir).with_context(|| format!("cannot reach {}", dir.display()))?;
        Ok(Self { dir: dir.into(), device })
    }

    /// Fails once somebody has unmounted or covered it.
    pub fn ensure_in_place(&self) -> Result<()> {
        ensure!(device(&self.dir).ok() == Some(self.device), "the mount is no longer at {}", self.dir.display());
        Ok(())
    }
}

/// Where a FUSE pod's mount can be probed.
#[derive(Clone, Serialize, Deserialize)]
pub enum Location {
    Own(Mounted),
    /// Outside the pod. This is the directory of the CSI plugin's socket.
    Plugin(PathBuf),
}

impl Location {
    /// For another process than the one that serves. It needs no store, so it succeeds during an outage.
    pub fn ensure_answers(&self) -> Result<()> {
        match self {
            Self::Own(mounted) => {
                mounted.ensure_in_place()?;
                statfs(&mounted.dir).map(drop).with_context(|| format!("{} does not answer", mounted.dir.display()))
            }
            Self::Plugin(dir) => {
                let plugin = Channel::connect(dir, Some(PLUGIN_TIMEOUT));
                match plugin.and_then(|plugin| plugin.send(&Request::Probe, &[]).and_then(|()| plugin.receive())) {
                    Ok((Reply::Wait(cause), _)) => bail!("{cause}"),
                    // The engine serves on while the plugin restarts.
                    _ => Ok(()),
                }
            }
        }
    }
}

/// Readies a FUSE pod's own folder: whatever is mounted there is a predecessor's. Readers keep their own binds.
pub fn take_over(dir: &Path) -> Result<()> {
    loop {
        match unmount(dir, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW) {
            Ok(()) => tracing::info!("removed an earlier mount from {}", dir.display()),
            // Without the right to unmount, mounting gives the better message.
            Err(Errno::INVAL | Errno::NOENT | Errno::PERM) => return create(dir),
            Err(error) => return Err(error).with_context(|| format!("cannot unmount {}", dir.display())),
        }
    }
}

/// Readies a user's folder, and returns its real path. It removes only a dead mount of Forebay's.
pub fn prepare(dir: &Path) -> Result<PathBuf> {
    // Only the mount's own folder may be unmounted, not one inside it.
    let is_top = device(dir).ok() != device(std::path::absolute(dir)?.parent().unwrap_or(dir)).ok();
    if is_top && is_ours(dir) {
        match statfs(dir) {
            Err(Errno::NOTCONN) => remove_dead(dir)?,
            _ => bail!("Forebay is already mounted at {}; end that mount, or name another folder", dir.display()),
        }
    }
    create(dir)?;
    let mut entries = fs::read_dir(dir).with_context(|| format!("cannot read {}", dir.display()))?;
    ensure!(entries.next().is_none(), "{} is not empty, and a mount would hide its files; name another", dir.display());
    Ok(fs::canonicalize(dir)?)
}

fn create(dir: &Path) -> Result<()> {
    fs::create_dir_all(dir).with_context(|| format!("cannot make the folder {}", dir.display()))
}

fn is_ours(dir: &Path) -> bool {
    let (Ok((major, minor)), Ok(table)) = (device(dir), fs::read("/proc/self/mountinfo")) else { return false };
    let device = format!("{major}:{minor}");
    String::from_utf8_lossy(&table).lines().any(|line| {
        let kind = line.split_once(" - ").and_then(|(_, rest)| rest.split(' ').next());
        line.split(' ').nth(2) == Some(&device) && kind == Some(FS_TYPE)
    })
}

fn remove_dead(dir: &Path) -> Result<()> {
    let with_helper = || Command::new("fusermount3").args(["-u", "-z", "--"]).arg(dir).status();
    let is_gone = unmount(dir, UnmountFlags::DETACH).is_ok() || with_helper().is_ok_and(|status| status.success());
    ensure!(is_gone, "{} holds a dead mount; remove it with `fusermount3 -u`", dir.display());
    Ok(())
}
