//! The volume that clients mount: a small tmpfs with their settings, and the directory of the node's worker's socket.
//!
//! No data passes through this process, so clients keep their connections when it restarts. A client that is root can
//! write to the tmpfs, so nothing here reads from it or follows a link in it.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{AtFlags, Mode, OFlags, open, openat, renameat, symlinkat, unlinkat};
use rustix::mount::{
    MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_bind, mount_bind_recursive, mount_change,
    mount_remount, unmount,
};

use crate::names::{LOCAL_SOCKET, MOUNT, NODE_DIR, RPC_CONF, RPC_ENDPOINT, SOCKET_DIR, VOLUME_DIR, WORKER_SOCKET};

/// The user of the tmpfs, and of the vineyardd that has its socket there.
pub(super) const OWNER: u32 = 65533;
/// The Python client looks for this file in `/var/run/vineyard`.
const CONFIG: &str = "vineyard-config.yaml";
/// A link to the socket that the settings name, for clients that do not read them.
const DEFAULT_SOCKET: &str = "vineyard.sock";
const TEMPORARY: &str = ".new";
const RESTRICTIONS: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV).union(MountFlags::NOEXEC);

pub(super) struct Volume {
    socket: &'static str,
    /// The settings that were last written.
    written: Option<String>,
}

impl Volume {
    /// Mounts it at [`VOLUME_DIR`]: the one that a predecessor has attached, or else a new one.
    pub fn open(has_local_store: bool, is_sidecar: bool) -> Result<Self> {
        for dir in [Path::new(VOLUME_DIR), &mount_point()] {
            fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
        }
        if is_attached()? {
            mount_bind(mount_point(), VOLUME_DIR).context("cannot take over the volume")?;
            mount_change(VOLUME_DIR, MountPropagationFlags::PRIVATE)?;
        } else {
            create(is_sidecar).context("cannot create the volume")?;
        }
        Ok(Self { socket: if has_local_store { LOCAL_SOCKET } else { WORKER_SOCKET }, written: None })
    }

    /// Shows it on the node, whole and in one step.
    pub fn attach(&self) -> Result<()> {
        if !is_attached()? {
            mount_bind_recursive(VOLUME_DIR, mount_point()).context("cannot attach the volume")?;
        }
        Ok(())
    }

    /// Brings the clients' settings up to date.
    pub fn refresh(&mut self) -> Result<()> {
        let source = Path::new("/").join(RPC_CONF).join(RPC_ENDPOINT);
        let workers = fs::read_to_string(&source).with_context(|| format!("cannot read {}", source.display()))?;
        // A client skips a socket that is missing, and fails on one that a killed worker has left.
        let is_stale = self.socket == WORKER_SOCKET
            && UnixStream::connect(Path::new(NODE_DIR).join(SOCKET_DIR).join(WORKER_SOCKET))
                .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused);
        let config = config(Some(self.socket).filter(|_| !is_stale), &workers);
        if self.written.as_ref() != Some(&config) {
            self.write(&config, &workers).context("cannot write the clients' settings")?;
            self.written = Some(config);
        }
        Ok(())
    }

    fn write(&self, config: &str, workers: &str) -> Result<()> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let root = open(VOLUME_DIR, flags, Mode::empty())?;
        replace_file(&root, CONFIG, config)?;
        replace_file(&openat(&root, RPC_CONF, flags, Mode::empty())?, RPC_ENDPOINT, workers)?;
        symlinkat(self.socket, &root, TEMPORARY)?;
        Ok(renameat(&root, TEMPORARY, &root, DEFAULT_SOCKET)?)
    }
}

pub(super) fn require_attached() -> Result<()> {
    ensure!(is_attached()?, "the volume is not mounted yet");
    Ok(())
}

pub(super) fn detach() -> Result<()> {
    if is_attached()? {
        unmount(mount_point(), UnmountFlags::DETACH).context("cannot unmount the volume")?;
    }
    Ok(())
}

fn mount_point() -> PathBuf {
    Path::new(NODE_DIR).join(MOUNT)
}

fn is_attached() -> Result<bool> {
    Ok(fs::metadata(mount_point())?.dev() != fs::metadata(NODE_DIR)?.dev())
}

fn create(is_sidecar: bool) -> Result<()> {
    let root = Path::new(VOLUME_DIR);
    let options = CString::new(format!("size=4m,nr_inodes=1024,mode=755,uid={OWNER},gid={OWNER}"))?;
    mount(MOUNT, root, "tmpfs", RESTRICTIONS, &*options)?;
    mount_change(root, MountPropagationFlags::PRIVATE)?;
    fs::create_dir(root.join(RPC_CONF))?;
    if is_sidecar {
        // It has no directory of the node, so its pod calls the workers over the network.
        return Ok(());
    }
    // The directory and not the socket, which is a new file after each start of the worker.
    let [on_node, in_volume] = [Path::new(NODE_DIR), root].map(|dir| dir.join(SOCKET_DIR));
    fs::create_dir_all(&on_node)?;
    fs::create_dir(&in_volume)?;
    mount_bind(&on_node, &in_volume)?;
    mount_change(&in_volume, MountPropagationFlags::PRIVATE)?;
    mount_remount(&in_volume, MountFlags::BIND | MountFlags::RDONLY | RESTRICTIONS, "")?;
    Ok(symlink(Path::new(SOCKET_DIR).join(WORKER_SOCKET), root.join(WORKER_SOCKET))?)
}

fn config(socket: Option<&str>, workers: &str) -> String {
    let socket = socket.map(|socket| format!("  IPCSocket: {socket}\n")).unwrap_or_default();
    format!("Vineyard:\n{socket}  RPCEndpoint: {workers}\n")
}

fn replace_file(dir: &OwnedFd, name: &str, text: &str) -> Result<()> {
    // There is one only if a predecessor was killed here.
    let _ = unlinkat(dir, TEMPORARY, AtFlags::empty());
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    File::from(openat(dir, TEMPORARY, flags, Mode::from_raw_mode(0o644))?).write_all(text.as_bytes())?;
    Ok(renameat(dir, TEMPORARY, dir, name)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_replaced_without_following_a_link() {
        let dir = tempfile::tempdir().unwrap();
        let path = |name: &str| dir.path().join(name);
        fs::write(path("other"), "kept").unwrap();
        for name in [CONFIG, TEMPORARY] {
            symlink("other", path(name)).unwrap();
        }
        replace_file(&File::open(dir.path()).unwrap().into(), CONFIG, &config(None, "a:1,b:1")).unwrap();
        assert_eq!(fs::read_to_string(path(CONFIG)).unwrap(), "Vineyard:\n  RPCEndpoint: a:1,b:1\n");
        assert_eq!(fs::read_to_string(path("other")).unwrap(), "kept");
    }
}
