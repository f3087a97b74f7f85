//! The [`Mounter`] that calls the kernel.

use std::{
    collections::HashMap,
    convert::Infallible,
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use async_trait::async_trait;
use futures::{
    FutureExt, TryFutureExt,
    future::{BoxFuture, Shared},
};
use rustix::{
    io::Errno,
    mount::{MountFlags, MountPropagationFlags as Propagation, UnmountFlags, unmount},
};
use tokio::{
    io::{Interest, unix::AsyncFd},
    sync::{oneshot, watch},
};
use tracing::info;

use super::{
    Mounter,
    bind::View,
    containers::{self, Container},
    error::MountError,
    revoke::{self, Revoked, RevokedAccess, Subtree, UnrelatedMount},
    source::{Source, path_of, require_folder},
    swap::PinnedMount,
    table::{MOUNTINFO, Mount, MountTable},
};

const OWN_PROCESS: &str = "/proc/self";

type Probe = Shared<BoxFuture<'static, Result<(), MountError>>>;

pub struct SystemMounter {
    changed: watch::Sender<()>,
    /// Callers share a running probe, so that a hung mount costs one thread however often it is asked.
    probes: Mutex<HashMap<Source, Probe>>,
    hidden: Option<PathBuf>,
}

impl SystemMounter {
    pub fn new() -> Self {
        Self { changed: watch::Sender::new(()), probes: Mutex::default(), hidden: None }
    }

    /// Leaves the mounts beneath `host_root` out of the table, where each would repeat another.
    pub fn hiding(self, host_root: Option<PathBuf>) -> Self {
        Self { hidden: host_root.filter(|root| root.parent().is_some()), ..self }
    }

    /// Feeds [`Mounter::changes`], and returns only if it no longer can.
    pub async fn watch_table(&self) -> io::Error {
        let Err(error) = self.relay_changes().await;
        error
    }

    async fn relay_changes(&self) -> io::Result<Infallible> {
        #[allow(deprecated, reason = "sound for a File, which owns its descriptor")]
        let mountinfo = AsyncFd::with_interest(File::open(MOUNTINFO)?, Interest::PRIORITY)?;
        loop {
            self.changed.send_replace(());
            mountinfo.ready(Interest::PRIORITY).await?.clear_ready();
        }
    }
}

#[async_trait]
impl Mounter for SystemMounter {
    async fn table(&self) -> io::Result<MountTable> {
        let table = MountTable::parse(&tokio::fs::read(MOUNTINFO).await?);
        Ok(self.hidden.iter().fold(table, |table, hidden| table.without(hidden)))
    }

    fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    async fn probe(&self, source: &Source) -> Result<(), MountError> {
        let probe = {
            let mut probes = self.probes.lock().unwrap_or_else(PoisonError::into_inner);
            probes.retain(|_, probe| probe.clone().now_or_never().is_none());
            let start = || {
                let source = source.clone();
                enter(move || probe_apart(&source)).boxed().shared()
            };
            probes.entry(source.clone()).or_insert_with(start).clone()
        };
        probe.await
    }

    async fn bind(&self, source: &Source, target: &Path, flags: MountFlags) -> Result<(), MountError> {
        let source = source.clone();
        // Attached here, not on the thread, so that a call that was dropped never mounts later.
        enter(move || View::build(&source, flags)).await?.attach(target)
    }

    async fn detach(&self, path: &Path) -> io::Result<()> {
        let path = path.to_owned();
        let detach_all = move || loop {
            match unmount(&path, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW) {
                Ok(()) => {}
                Err(Errno::INVAL | Errno::NOENT) => return Ok(()),
                Err(errno) => return Err(errno.into()),
            }
        };
        on_own_thread(detach_all).await?
    }

    async fn detach_if_dead(&self, source: &Source) -> Result<(), MountError> {
        let source = source.clone();
        enter(move || {
            let mount = source.open_mount()?;
            if require_folder(&mount, &source.path) == Err(MountError::Dead) {
                match unmount(path_of(&mount), UnmountFlags::DETACH) {
                    Ok(()) => info!(path = %source.path.display(), "removed a dead mount"),
                    Err(Errno::INVAL) => return Err(MountError::Replaced),
                    Err(errno) => return Err(MountError::of("unmount", &source.path, errno)),
                }
            }
            Ok(())
        })
        .await
    }

    async fn containers(&self, pod_uid: &str) -> io::Result<Vec<Container>> {
        let pod_uid = pod_uid.to_owned();
        on_own_thread(move || containers::of_pod(Path::new("/proc"), &pod_uid)).await?
    }

    async fn rebind(&self, source: &Source, old: &Mount, flags: MountFlags) -> Result<(), MountError> {
        let source = source.clone();
        let old = old.clone();
        // In two steps, so that a call that was dropped while the source hung never mounts later.
        let tree = enter(move || View::build(&source, flags)?.into_tree()).await?;
        enter(move || PinnedMount::open(Path::new(OWN_PROCESS), &old)?.swap(&tree, true)).await
    }

    async fn replace_in_container(&self, node_mount: &Mount, pid: u32, old: &Mount) -> Result<(), MountError> {
        let node_mount = node_mount.clone();
        let old = old.clone();
        enter(move || {
            let propagation =
                if old.master.is_none() && old.group.is_some() { Propagation::SHARED } else { Propagation::DOWNSTREAM };
            let pinned = PinnedMount::open(Path::new(OWN_PROCESS), &node_mount)?;
            let tree = View::of(pinned.mount(), &node_mount.path, false, propagation, old.flags)?.into_tree()?;
            PinnedMount::open(&Path::new("/proc").join(pid.to_string()), &old)?.swap(&tree, true)
        })
        .await
    }

    async fn unmount_top(&self, top: &Mount) -> Result<(), MountError> {
        let top = top.clone();
        enter(move || {
            let pinned = PinnedMount::open(Path::new(OWN_PROCESS), &top)?;
            unmount(path_of(pinned.mount()), UnmountFlags::DETACH)
                .map_err(|errno| MountError::of("unmount", &top.path, errno))
        })
        .await
    }

    async fn node_table(&self) -> io::Result<MountTable> {
        Ok(MountTable::parse(&tokio::fs::read("/proc/1/mountinfo").await?))
    }

    async fn make_fs_read_only(&self, mount: &Mount) -> Result<(), MountError> {
        let mount = mount.clone();
        enter(move || PinnedMount::open(Path::new(OWN_PROCESS), &mount)?.make_fs_read_only()).await
    }

    async fn block(&self, old: &Mount) -> Result<(), MountError> {
        let old = old.clone();
        enter(move || revoke::block(Path::new(OWN_PROCESS), &old)).await
    }

    async fn block_unmounted(&self, target: &Path) -> Result<(), MountError> {
        let blocker = View::blocker(true)?;
        if target.is_symlink() {
            let replaced = std::fs::remove_file(target).and_then(|()| std::fs::create_dir(target));
            replaced.map_err(|error| MountError::of("replace", target, error))?;
        }
        blocker.attach(target)
    }

    async fn revoke(
        &self,
        pod_uid: &str,
        subtrees: &[Subtree],
        unrelated: &[UnrelatedMount],
        access: RevokedAccess,
    ) -> Result<Revoked, MountError> {
        let pod_uid = pod_uid.to_owned();
        let subtrees = subtrees.to_vec();
        let unrelated = unrelated.to_vec();
        let pids = move || Ok(containers::processes(Path::new("/proc"), &pod_uid)?.into_keys().collect());
        enter(move || revoke::revoke(pids, &subtrees, &unrelated, access)).await
    }
}

/// Probes on a thread that shares none of the plugin's descriptors.
///
/// A request that a server took before it died cannot be interrupted. If the plugin were then killed, this thread would
/// keep its `/dev/fuse` open, and so wait for itself forever.
#[allow(unsafe_code, reason = "close_range has no safe wrapper")]
fn probe_apart(source: &Source) -> Result<(), MountError> {
    let probe = || {
        // SAFETY: it closes only this thread's new copy of the table, and the probe uses no earlier descriptor.
        // Before Linux 5.9 it does nothing.
        unsafe { libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, libc::CLOSE_RANGE_UNSHARE) };
        source.open().map(drop)
    };
    let probed = std::thread::scope(|scope| std::thread::Builder::new().spawn_scoped(scope, probe).ok()?.join().ok());
    probed.unwrap_or_else(|| Err(MountError::Other("cannot run a thread".into())))
}

/// Runs work that enters a source's file system.
fn enter<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, MountError> + Send + 'static,
) -> impl Future<Output = Result<T, MountError>> {
    on_own_thread(work).unwrap_or_else(|error| Err(MountError::Other(format!("cannot run a thread: {error}"))))
}

/// Not `spawn_blocking`: the runtime waits for those threads when it ends, and these may hang.
pub async fn on_own_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
    let (done, outcome) = oneshot::channel();
    std::thread::Builder::new().spawn(move || drop(done.send(work())))?;
    outcome.await.map_err(io::Error::other)
}
